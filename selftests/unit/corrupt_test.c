// SPDX-License-Identifier: GPL-2.0
/* A peer that writes nonsense into shared memory costs its own connection and nothing else. */
#include <stdlib.h>
#include <sys/mman.h>

#include "link/pair.h"
#include "msg/am.h"
#include "rma/wire.h"
#include "kselftest_harness.h"
#include "kinds.h"
#include "trio.h"

FIXTURE(corrupt)
{
	struct trio trio;
	struct link *rogue;
	struct memtug_region *region; /* the victim's, in the middle of @memory */
	char memory[3][256];
};

FIXTURE_SETUP(corrupt)
{
	ASSERT_EQ(0, trio_open(&self->trio));
	ASSERT_EQ(0, trio_connect(&self->trio, &self->trio.rogue));
	ASSERT_EQ(0,
		  memtug_region_register(self->trio.victim, self->memory[1], 256,
					 MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &self->region));
	self->rogue = &self->trio.rogue.to_victim->link;
}

FIXTURE_TEARDOWN(corrupt)
{
	static const char zeroes[256];

	EXPECT_TRUE(trio_delivers(&self->trio, &self->trio.bystander));
	EXPECT_EQ(0, memcmp(self->memory[0], zeroes, sizeof(zeroes)));
	EXPECT_EQ(0, memcmp(self->memory[2], zeroes, sizeof(zeroes)));
	trio_close(&self->trio);
}

/* Writes a record of any kind, and has the victim look at it. Returns whether there was room. */
static bool forge(FIXTURE_DATA(corrupt) *self, uint8_t kind, uint8_t id, const void *data,
		  uint32_t length)
{
	bool sent = peer_send_control(self->trio.rogue.to_victim, kind, id, data, length);

	memtug_endpoint_progress(self->trio.victim);
	return sent;
}

static int rogue_status(FIXTURE_DATA(corrupt) *self)
{
	return trio_failure(&self->trio, self->trio.rogue.from_victim);
}

#define BAD_RECORD(name, kind, type, ...)                                                      \
	TEST_F(corrupt, name)                                                                  \
	{                                                                                      \
		ASSERT_TRUE(forge(self, kind, TRIO_ID, &(type){ __VA_ARGS__ }, sizeof(type))); \
		EXPECT_EQ(-EPROTO, rogue_status(self));                                        \
		EXPECT_EQ(0, self->trio.received);                                             \
	}

#define IN_FRAGMENT (AM_EAGER | RECORD_IN_FRAGMENT)

BAD_RECORD(an_unknown_kind, 0x70, uint64_t, 0)
BAD_RECORD(a_fragment_past_the_end, IN_FRAGMENT, struct fragment_ref, 1ull << 40, 8)
BAD_RECORD(a_fragment_that_wraps, IN_FRAGMENT, struct fragment_ref, -64ull, 128)
BAD_RECORD(a_fragment_too_long, IN_FRAGMENT, struct fragment_ref, 0, (1ull << 32) + 8)
BAD_RECORD(a_fragment_not_aligned, IN_FRAGMENT, struct fragment_ref, 1, 8)
BAD_RECORD(a_fragment_reference_cut_short, IN_FRAGMENT, uint64_t, 0)
BAD_RECORD(a_switch_in_a_fragment, RECORD_SWITCH | RECORD_IN_FRAGMENT, struct fragment_ref, 0, 16)
BAD_RECORD(a_switch_past_the_end, RECORD_SWITCH, struct ring_switch, 1ull << 40, 16, 1)
BAD_RECORD(a_switch_to_no_cells, RECORD_SWITCH, struct ring_switch, 0, 0, 1)
BAD_RECORD(a_switch_to_an_odd_size, RECORD_SWITCH, struct ring_switch, 0, 24, 1)
BAD_RECORD(a_switch_not_aligned, RECORD_SWITCH, struct ring_switch, 8, 16, 1)
BAD_RECORD(a_fragment_with_no_first, MSG_MIDDLE, uint64_t, 0)
BAD_RECORD(an_empty_first_fragment, AM_FIRST, struct msg_first, 0)
BAD_RECORD(an_rts_cut_short, AM_RTS, uint64_t, 1)
BAD_RECORD(a_fin_for_no_rts, RNDV_FIN, int32_t, 0)
BAD_RECORD(data_nobody_asked_for, RMA_DATA, uint64_t, 0)
BAD_RECORD(a_status_nobody_asked_for, RMA_STATUS, int32_t, 0)
BAD_RECORD(a_get_cut_short, RMA_GET, uint64_t, 1)
BAD_RECORD(a_put_cut_short, RMA_PUT, uint64_t, 1)

TEST_F(corrupt, a_record_longer_than_the_ring)
{
	fifo_commit(self->rogue, AM_EAGER, TRIO_ID, UINT16_MAX);
	EXPECT_EQ(-EPROTO, rogue_status(self));
	EXPECT_EQ(0, self->trio.received);
}

TEST_F(corrupt, more_fragments_than_announced)
{
	struct msg_first first = { .length = 4 };

	ASSERT_TRUE(forge(self, AM_FIRST, TRIO_ID, &first, sizeof(first)));
	ASSERT_TRUE(forge(self, MSG_MIDDLE, 0, "too long", 8));
	EXPECT_EQ(-EPROTO, rogue_status(self));
}

TEST_F(corrupt, a_message_longer_than_memory)
{
	struct msg_first first = { .length = UINT64_MAX };

	ASSERT_TRUE(forge(self, AM_FIRST, TRIO_ID, &first, sizeof(first)));
	EXPECT_EQ(-EPROTO, rogue_status(self));
}

TEST_F(corrupt, credit_for_what_was_never_sent)
{
	int err = 0;

	self->rogue->lane->consumed += 1000;
	for (int i = 0; i <= LANE_CELLS && !err; i++)
		err = memtug_am_try_send(self->trio.rogue.from_victim, TRIO_ID, "x", 1);
	EXPECT_EQ(-EPROTO, err);
}

TEST_F(corrupt, more_data_than_asked_for)
{
	struct memtug_request *request;
	struct memtug_region *region;
	struct memtug_remote *remote;
	static char lure[512];
	char key[MEMTUG_KEY_MAX];

	memset(lure, 0xff, sizeof(lure));
	ASSERT_EQ(0, memtug_region_register(self->trio.rogue.endpoint, lure, sizeof(lure),
					    MEMTUG_ACCESS_READ, &region));
	ASSERT_GT(memtug_region_key(region, key, sizeof(key)), 0);
	ASSERT_EQ(0, memtug_remote_open(self->trio.rogue.from_victim, key, sizeof(key), &remote));
	ASSERT_EQ(0, memtug_get(remote, 0, self->memory[1], 256, NULL, &request));
	ASSERT_TRUE(forge(self, RMA_DATA, 0, lure, 257));
	EXPECT_EQ(-EPROTO, memtug_request_wait(request, 10000));
	memtug_request_free(request);
}

TEST_F(corrupt, a_put_past_the_region_changes_nothing)
{
	const uint64_t offsets[] = { 250, 256, -8ull, 1ull << 63 };
	struct {
		struct region_ref ref;
		uint64_t data;
	} put = { { .token = self->region->key.token, .slot = self->region->key.slot }, -1ull };

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		put.ref.offset = offsets[i];
		ASSERT_TRUE(forge(self, RMA_PUT, PUT_LAST, &put, sizeof(put)));
	}
	put.ref.offset = 0;
	ASSERT_TRUE(forge(self, RMA_PUT, PUT_LAST, &put, sizeof(put)));
	EXPECT_EQ(0, self->memory[1][255]);
	EXPECT_NE(0, self->memory[1][0]);
}

TEST_F(corrupt, more_asks_than_the_window)
{
	struct get_record get = { .length = 1 };

	/* It reads none of the answers, so all but a lane of them stay due. */
	for (int i = 0; i < 10 * EMUL_DEPTH && !memtug_peer_status(self->trio.rogue.from_victim);
	     i++)
		forge(self, RMA_GET, 0, &get, sizeof(get));
	EXPECT_EQ(-EPROTO, memtug_peer_status(self->trio.rogue.from_victim));
}

TEST_F(corrupt, a_peer_has_no_doorbell_to_wipe)
{
	EXPECT_EQ(NULL, self->rogue->bell.base);
}

TEST_F(corrupt, a_peer_cannot_write_or_shrink_the_segment)
{
	struct link *link = &self->trio.bystander.from_victim->link;
	int fd;

	EXPECT_EQ(-1, mprotect(self->rogue->segment.base, 4096, PROT_READ | PROT_WRITE));
	ASSERT_EQ(0, fifo_open(link));
	fd = link->pair->segment.id.fd;
	ASSERT_GE(fd, 0);
	EXPECT_EQ(MAP_FAILED, mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, 0));
	EXPECT_EQ(-1, pwrite(fd, "x", 1, 0));
	EXPECT_EQ(-1, ftruncate(fd, 0));
	EXPECT_EQ(-1, ftruncate(self->trio.victim->host.bell_segment.id.fd, 0));
}

TEST_F(corrupt, a_failed_peer_keeps_its_lane_until_it_has_gone)
{
	const struct slots *lanes = &self->trio.victim->host.lanes;
	uint64_t start = clock_now();

	ASSERT_TRUE(forge(self, 0x70, 0, "", 0));
	ASSERT_EQ(0, memtug_peer_remove(self->trio.rogue.from_victim));
	memtug_endpoint_progress(self->trio.victim);
	EXPECT_EQ(0, lanes->idle);
	while (!lanes->idle && clock_now() - start < 10000 * NS_PER_MS)
		trio_progress(&self->trio);
	EXPECT_EQ(1, lanes->idle);
	EXPECT_EQ(-ECONNRESET, memtug_peer_status(self->trio.rogue.to_victim));
}

/* Small numbers get past the first checks, and so reach the later ones. */
static uint64_t plausible(unsigned int *seed, const struct rkey_wire *key)
{
	const uint64_t words[] = {
		0, 1, 16, 64, 255, 4096, -64ull, key->token, rand_r(seed) % 600
	};

	return words[rand_r(seed) % ARRAY_SIZE(words)];
}

TEST_F_TIMEOUT(corrupt, random_records, 300)
{
	unsigned int seed = 1, failed = 0;
	char address[MEMTUG_ADDRESS_MAX];

	ASSERT_GT(memtug_endpoint_address(self->trio.victim, address, sizeof(address)), 0);
	for (int round = 0; round < 1000; round++) {
		struct memtug_endpoint *rogue;
		struct memtug_peer *victim;

		ASSERT_EQ(0, memtug_endpoint_open(NULL, &rogue));
		ASSERT_EQ(0, memtug_peer_add(rogue, address, sizeof(address), &victim));
		for (int i = 0; i < 4; i++) {
			uint8_t kind = nth_kind(self->trio.victim, rand_r(&seed));
			uint64_t words[14];

			for (size_t w = 0; w < ARRAY_SIZE(words); w++)
				words[w] = plausible(&seed, &self->region->key);
			peer_send_control(victim,
					  kind | (rand_r(&seed) % 8 ? 0 : RECORD_IN_FRAGMENT),
					  TRIO_ID, words, rand_r(&seed) % 15 * sizeof(*words));
		}
		link_host_check_sockets(&self->trio.victim->host);
		memtug_endpoint_progress(self->trio.victim);
		link_host_check_sockets(&rogue->host);
		failed += victim->link.gone;
		memtug_endpoint_close(rogue);
	}
	EXPECT_GT(failed, 500);
	EXPECT_GT(self->trio.received, 0);
}

TEST_HARNESS_MAIN

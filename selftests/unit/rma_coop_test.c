// SPDX-License-Identifier: GPL-2.0
/*
 * Cooperative gets and puts, step by step. Both endpoints are in one thread, so the test decides
 * whether the owner serves a request before the initiator withdraws it.
 */
#include "kselftest_harness.h"
#include "mem/copy_revocable.h"
#include "rma/rma_gather.h"

#define LENGTH (1 << 20)
#define PATIENCE_MS 10000
#define READ_WRITE (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE)

static unsigned char region_bytes[LENGTH], buffer[LENGTH], expected[LENGTH];

FIXTURE(coop)
{
	struct memtug_endpoint *initiator, *owner;
	struct memtug_peer *peer;
	struct memtug_region *region;
	struct memtug_remote *remote;
	struct rma_coop *coop;
};

/* The shape of a transfer: @count blocks of @length, every @step bytes of the region. */
FIXTURE_VARIANT(coop)
{
	uint64_t length, count, step;
};

FIXTURE_VARIANT_ADD(coop, word){ 8, 1, 8 };
FIXTURE_VARIANT_ADD(coop, strided){ 8, 3000, 24 };
FIXTURE_VARIANT_ADD(coop, long_piece){ 40001, 1, 40001 };

static int open_endpoint(struct memtug_endpoint **endpoint)
{
	static const char *const settings[] = { "paths=auto", "close_timeout_ms=0", NULL };
	struct memtug_options options = { .size = sizeof(options), .settings = settings };
	int err = memtug_endpoint_open(&options, endpoint);

	if (!err)
		device_close(&(*endpoint)->device, -ENODEV);
	return err;
}

static int open_remote(FIXTURE_DATA(coop) *self)
{
	char address[MEMTUG_ADDRESS_MAX], key[MEMTUG_KEY_MAX];

	memtug_endpoint_address(self->owner, address, sizeof(address));
	memtug_region_key(self->region, key, sizeof(key));
	return memtug_peer_add(self->initiator, address, sizeof(address), &self->peer) ?:
		       memtug_remote_open(self->peer, key, sizeof(key), &self->remote);
}

/* One thread cannot answer a probe promptly, so the test vouches for a late answer. */
static bool find_owner_polling(FIXTURE_DATA(coop) *self)
{
	for (int i = 0; i < 100000 && self->coop->state != COOP_PROBING; i++) {
		memtug_endpoint_progress(self->owner);
		memtug_get(self->remote, 0, expected, 1, NULL, NULL);
		memtug_peer_flush(self->peer, PATIENCE_MS);
	}
	memtug_endpoint_progress(self->owner);
	self->coop->state = COOP_ACTIVE;
	return coop_owners_word(self->coop) == (uint64_t)self->coop->sent << 1;
}

static void fix_tuners(struct rma_coop *coop, bool by_ring)
{
	for (int i = 0; i < 2 * AUTOTUNE_SIZES; i++)
		coop->tuners[i % 2][i / 2].way = (struct autotune){ .turns = AUTOTUNE_WARMUP + 3,
								    .alternative = by_ring };
}

FIXTURE_SETUP(coop)
{
	ASSERT_EQ(0, open_endpoint(&self->initiator) ?: open_endpoint(&self->owner));
	ASSERT_EQ(0, memtug_region_register(self->owner, region_bytes, LENGTH,
					    READ_WRITE | MEMTUG_ACCESS_STABLE, &self->region));
	ASSERT_EQ(0, open_remote(self));
	if (memtug_remote_path(self->remote, MEMTUG_ACCESS_WRITE) != MEMTUG_PATH_CMA)
		SKIP(return, "needs cross-memory attach");
	if (!copy_revocable_works() || process_was_off_cpu(getpid()) < 0)
		SKIP(return, "needs restartable sequences and /proc");
	self->coop = rma_coop_create(self->peer);
	ASSERT_TRUE(find_owner_polling(self));
	fix_tuners(self->coop, true);
	for (int i = 0; i < LENGTH; i++)
		buffer[i] = i % 251 + 1;
}

FIXTURE_TEARDOWN(coop)
{
	memtug_endpoint_close(self->initiator);
	memtug_endpoint_close(self->owner);
}

/* Starts the variant's put or get, and sets what its destination should come to hold. */
static int start(FIXTURE_DATA(coop) *self, const FIXTURE_VARIANT(coop) * shape, bool write)
{
	struct memtug_stride stride = { shape->count, shape->length, shape->step };
	struct memtug_piece block = { buffer, 0, shape->length };
	int err;

	/* As in a burst, so that the call does not wait for the reply. */
	self->peer->unflushed = COOP_LONE_MAX;
	memcpy(expected, write ? region_bytes : buffer, LENGTH);
	for (uint64_t i = 0; i < shape->count; i++) {
		uint64_t local = i * shape->length, remote = i * shape->step;

		memcpy(expected + (write ? remote : local),
		       write ? buffer + local : region_bytes + remote, shape->length);
	}
	err = (write ? memtug_put_strided : memtug_get_strided)(self->remote, &block, &stride, 1,
								NULL, NULL);
	/* A batch would wait for more. */
	rma_coop_issue(self->coop);
	return err;
}

static bool is_zero(const unsigned char *bytes)
{
	return !*bytes && !memcmp(bytes, bytes + 1, LENGTH - 1);
}

#define START_PUT()                                       \
	do {                                              \
		ASSERT_EQ(0, start(self, variant, true)); \
		ASSERT_TRUE(is_zero(region_bytes));       \
	} while (0)

TEST_F(coop, an_owner_that_polls_makes_the_put)
{
	START_PUT();
	memtug_endpoint_progress(self->owner);
	EXPECT_EQ(0, memcmp(expected, region_bytes, LENGTH));
	EXPECT_EQ(0, memtug_peer_flush(self->peer, 0));
	EXPECT_EQ(COOP_ACTIVE, self->coop->state);
}

TEST_F(coop, a_get_has_its_data_whether_or_not_the_owner_polls)
{
	for (int polls = 1; polls >= 0; polls--) {
		for (int i = 0; i < LENGTH; i++)
			region_bytes[i] = i % 241 + polls;
		ASSERT_EQ(0, start(self, variant, false));
		if (polls)
			memtug_endpoint_progress(self->owner);
		EXPECT_EQ(0, memtug_peer_flush(self->peer, polls ? 0 : PATIENCE_MS));
		EXPECT_EQ(0, memcmp(expected, buffer, LENGTH));
	}
}

TEST_F(coop, a_withdrawn_put_is_made_by_cma_and_not_by_the_owner_too)
{
	START_PUT();
	EXPECT_EQ(0, memtug_peer_flush(self->peer, PATIENCE_MS));
	EXPECT_EQ(0, memcmp(expected, region_bytes, LENGTH));
	memset(region_bytes, 0, LENGTH);
	ASSERT_TRUE(find_owner_polling(self));
	EXPECT_TRUE(is_zero(region_bytes));
}

/* A fence reads no reply, so it has only the owner's word to go by. */
TEST_F(coop, a_served_put_is_not_made_again)
{
	START_PUT();
	memtug_endpoint_progress(self->owner);
	memset(region_bytes, 0, LENGTH);
	EXPECT_EQ(0, memtug_peer_fence(self->peer));
	EXPECT_EQ(0, self->peer->pending);
	EXPECT_TRUE(is_zero(region_bytes));
}

static void *keep_running(void *running)
{
	atomic_store((atomic_bool *)running, true);
	while (atomic_load((atomic_bool *)running))
		;
	return NULL;
}

TEST_F(coop, a_claimed_put_is_waited_for_while_its_owner_runs_and_holds_up_no_other)
{
	_Atomic uint64_t *word =
		&container_of(self->owner->host.all.next, struct link, all)->lane->served;
	atomic_bool running = false;
	pthread_t runner;

	START_PUT();
	*word |= COOP_CLAIMED;
	ASSERT_EQ(0, pthread_create(&runner, NULL, keep_running, &running));
	while (!running)
		sched_yield();
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 5));
	EXPECT_TRUE(is_zero(region_bytes));
	EXPECT_EQ(0, memtug_put(self->remote, LENGTH - 1, "x", 1, NULL, NULL));
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 0));
	EXPECT_EQ('x', region_bytes[LENGTH - 1]);
	running = false;
	pthread_join(runner, NULL);
	EXPECT_EQ(0, memtug_peer_flush(self->peer, PATIENCE_MS));
	EXPECT_EQ(0, memcmp(expected, region_bytes, LENGTH - 1));
}

TEST_F(coop, a_late_reply_leaves_the_buffer_alone)
{
	memset(region_bytes, 7, LENGTH);
	ASSERT_EQ(0, start(self, variant, false));
	memtug_endpoint_progress(self->owner);
	EXPECT_EQ(0, memtug_peer_fence(self->peer));
	EXPECT_EQ(0, memcmp(expected, buffer, LENGTH));
	memset(buffer, 0, LENGTH);
	memtug_endpoint_progress(self->initiator);
	EXPECT_TRUE(is_zero(buffer));
	EXPECT_EQ(0, memtug_peer_status(self->peer));
}

TEST_F(coop, a_put_on_its_way_does_not_land_after_deregistering)
{
	START_PUT();
	memtug_region_deregister(self->region);
	memtug_endpoint_progress(self->owner);
	EXPECT_EQ(-ESTALE, memtug_peer_flush(self->peer, PATIENCE_MS));
	EXPECT_TRUE(is_zero(region_bytes));
	EXPECT_EQ(-ESTALE, start(self, variant, true));
}

TEST_F(coop, neither_a_sleep_nor_a_close_leaves_a_put_behind)
{
	START_PUT();
	EXPECT_EQ(-EAGAIN, memtug_endpoint_arm(self->initiator));
	EXPECT_EQ(0, memcmp(expected, region_bytes, LENGTH));
	memset(region_bytes, 0, LENGTH);
	ASSERT_TRUE(find_owner_polling(self));
	fix_tuners(self->coop, true);
	START_PUT();
	EXPECT_EQ(0, memtug_endpoint_close(self->initiator));
	self->initiator = NULL;
	EXPECT_EQ(0, memcmp(expected, region_bytes, LENGTH));
}

TEST_F(coop, a_put_goes_on_by_the_copy_path_if_cma_has_stopped_working)
{
	START_PUT();
	self->peer->owner.cma[true] = -EPERM;
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 5));
	while (memtug_peer_flush(self->peer, 0) == -ETIMEDOUT)
		memtug_endpoint_progress(self->owner);
	EXPECT_EQ(0, memcmp(expected, region_bytes, LENGTH));
}

/* Far more than the window and the queue hold, with no progress on this side. */
TEST_F(coop, a_stream_of_puts_and_a_long_one_land_with_few_requests)
{
	uint64_t length = min_u64(variant->length, 3000);

	self->peer->unflushed = COOP_LONE_MAX;
	for (uint64_t at = 0; at + length <= LENGTH / 4; at += length) {
		ASSERT_EQ(0, memtug_put(self->remote, at, buffer + at, length, NULL, NULL));
		if (at % 1024 == 0)
			memtug_endpoint_progress(self->owner);
	}
	ASSERT_EQ(0, memtug_peer_flush(self->peer, PATIENCE_MS));
	EXPECT_EQ(0, memcmp(buffer, region_bytes, LENGTH / 4 - length));
	EXPECT_GT(100, self->initiator->requests);
	ASSERT_TRUE(self->coop->state == COOP_ACTIVE || find_owner_polling(self));
	ASSERT_EQ(0, memtug_put(self->remote, 0, buffer + 1, LENGTH - 1, NULL, NULL));
	while (memtug_endpoint_progress(self->owner),
	       memtug_peer_flush(self->peer, 0) == -ETIMEDOUT)
		;
	EXPECT_EQ(0, memcmp(buffer + 1, region_bytes, LENGTH - 1));
}

TEST_F(coop, a_long_put_goes_by_cma_where_that_is_faster)
{
	fix_tuners(self->coop, false);
	ASSERT_EQ(0, memtug_put(self->remote, 0, buffer, LENGTH, NULL, NULL));
	EXPECT_EQ(0, memcmp(buffer, region_bytes, LENGTH));
	EXPECT_EQ(COOP_ACTIVE, self->coop->state);
}

/* A round trip needs a fast box and a spare request. */
static bool prepare_round_trip(FIXTURE_DATA(coop) *self)
{
	for (int i = 0; i < 1000 && !(self->peer->link.fast_below && i); i++) {
		self->peer->unflushed = COOP_LONE_MAX;
		fix_tuners(self->coop, true);
		memtug_get(self->remote, 0, expected, COOP_ROUND_TRIP_MAX + 1, NULL, NULL);
		memtug_endpoint_progress(self->owner);
		memtug_peer_flush(self->peer, PATIENCE_MS);
	}
	return self->peer->link.fast_below && self->coop->state == COOP_ACTIVE;
}

TEST_F(coop, a_lone_put_ends_within_its_call_though_the_owner_has_left)
{
	uint32_t sent;

	ASSERT_TRUE(prepare_round_trip(self));
	sent = self->coop->sent;
	fix_tuners(self->coop, true);
	ASSERT_EQ(0, memtug_put(self->remote, 0, buffer, variant->length, NULL, NULL));
	EXPECT_NE(sent, self->coop->sent);
	EXPECT_EQ(0, memcmp(buffer, region_bytes, variant->length));
	memset(region_bytes, 0, variant->length);
	memtug_endpoint_progress(self->owner);
	EXPECT_TRUE(is_zero(region_bytes));
}

TEST_F(coop, a_lone_transfer_leaves_a_message_in_its_way_to_progress)
{
	struct link *back = container_of(self->owner->host.all.next, struct link, all);
	uint32_t tail;

	ASSERT_TRUE(prepare_round_trip(self));
	ASSERT_EQ(0, memtug_tag_send(link_peer(back), 0, "x", 1, NULL, NULL));
	tail = self->peer->link.rx.tail;
	for (int write = 1; write >= 0; write--) {
		ASSERT_EQ(0, write ? memtug_put(self->remote, 5, buffer, 8, NULL, NULL) :
				     memtug_get(self->remote, 5, expected, 8, NULL, NULL));
		EXPECT_EQ(1, self->peer->pending);
		EXPECT_EQ(tail, self->peer->link.rx.tail);
		memtug_endpoint_progress(self->owner);
		ASSERT_EQ(0,
			  write ? memtug_peer_fence(self->peer) : memtug_peer_flush(self->peer, 0));
	}
	EXPECT_EQ(0, memcmp(buffer, expected, 8));
}

TEST_F(coop, a_gathered_puts_buffer_cannot_be_freed_before_the_flush)
{
	char *memory;

	ASSERT_EQ(0, memtug_memory_alloc(self->initiator, 8, NULL, (void **)&memory));
	*memory = 'x';
	self->peer->unflushed = COOP_LONE_MAX;
	for (int i = 0; i < GATHER_PIECES / 2; i++)
		ASSERT_EQ(0, memtug_put(self->remote, i, buffer, 1, NULL, NULL));
	ASSERT_EQ(0, memtug_put(self->remote, 99, memory, 1, NULL, NULL));
	EXPECT_EQ(1, self->peer->pending);
	EXPECT_EQ(-EBUSY, memtug_memory_free(self->initiator, memory));
	EXPECT_EQ(0, memtug_peer_flush(self->peer, PATIENCE_MS));
	EXPECT_EQ('x', region_bytes[99]);
	EXPECT_EQ(0, memtug_memory_free(self->initiator, memory));
}

/* Each of these opens a batch that the next cannot join. */
TEST_F(coop, gets_and_puts_in_turn_take_few_requests)
{
	const int count = 1000;

	memset(region_bytes + count, 7, count);
	for (int i = 0; i < count; i++) {
		ASSERT_EQ(0, memtug_put(self->remote, i, buffer + i, 1, NULL, NULL));
		ASSERT_EQ(0, memtug_get(self->remote, count + i, expected + i, 1, NULL, NULL));
	}
	EXPECT_GT(100, self->initiator->requests);
	ASSERT_EQ(0, memtug_peer_flush(self->peer, PATIENCE_MS));
	EXPECT_EQ(0, memcmp(buffer, region_bytes, count));
	EXPECT_EQ(0, memcmp(expected, region_bytes + count, count));
}

static char *map_pages(void)
{
	return mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Points the fixture's remote at other memory. */
static int reach(FIXTURE_DATA(coop) *self, void *memory, unsigned int hints)
{
	return memtug_region_register(self->owner, memory, LENGTH, READ_WRITE | hints, &self->region) ?:
		       open_remote(self) ?:
		       memtug_remote_path(self->remote, MEMTUG_ACCESS_WRITE) != MEMTUG_PATH_CMA;
}

static int finish(FIXTURE_DATA(coop) *self)
{
	int err;

	do {
		memtug_endpoint_progress(self->owner);
		memtug_endpoint_progress(self->initiator);
	} while ((err = memtug_remote_test(self->remote)) == -EINPROGRESS);
	return err;
}

/* Moves the variant's blocks, with an owner that has been found to poll, and does. */
static int move(FIXTURE_DATA(coop) *self, const FIXTURE_VARIANT(coop) * shape, bool write,
		void *local)
{
	struct memtug_stride stride = { shape->count, shape->length, shape->step };
	struct memtug_piece block = { local, 0, shape->length };
	struct rows_head probe = { .number = self->coop->sent };
	int err;

	peer_send_control(self->peer, RMA_COOP, COOP_PROBE, &probe, sizeof(probe));
	memtug_endpoint_progress(self->owner);
	self->coop->done = ++self->coop->sent;
	self->coop->state = COOP_ACTIVE;
	fix_tuners(self->coop, true);
	self->peer->unflushed = 0;
	err = (write ? memtug_put_strided : memtug_get_strided)(self->remote, &block, &stride, 1,
								NULL, NULL);
	return finish(self) ?: err;
}

TEST_F(coop, an_owner_survives_transfers_to_pages_that_have_gone_or_are_read_only)
{
	char *memory = map_pages();

	ASSERT_EQ(0, reach(self, memory, 0));
	ASSERT_EQ(0, move(self, variant, true, buffer));
	EXPECT_EQ(buffer[0], memory[0]);
	ASSERT_EQ(0, mprotect(memory, LENGTH, PROT_READ));
	EXPECT_EQ(-EFAULT, move(self, variant, true, buffer));
	EXPECT_EQ(0, move(self, variant, false, expected));
	ASSERT_EQ(0, munmap(memory, getpagesize()));
	EXPECT_EQ(-EFAULT, move(self, variant, false, expected));
	EXPECT_EQ(0, memtug_peer_flush(self->peer, 0));
	self->peer->owner.cma[false] = self->peer->owner.cma[true] = -EPERM;
	EXPECT_EQ(-EFAULT, move(self, variant, true, buffer));
	EXPECT_EQ(-EFAULT, move(self, variant, false, expected));
	EXPECT_EQ(0, memtug_atomic(self->remote, &(struct memtug_update){ .width = 8 }, NULL, NULL,
				   NULL));
	EXPECT_EQ(-EFAULT, finish(self));
	munmap(memory + getpagesize(), LENGTH - getpagesize());
}

TEST_F(coop, an_owner_with_threads_copies_only_for_a_stable_region)
{
	char *memory = map_pages();
	uint64_t served = self->coop->probe.served;

	ASSERT_EQ(0, lock_create(self->owner));
	ASSERT_EQ(0, start(self, variant, true) ?: finish(self));
	EXPECT_GT(self->coop->probe.served, served);
	ASSERT_EQ(0, reach(self, memory, 0));
	ASSERT_EQ(0, start(self, variant, true));
	memtug_endpoint_progress(self->owner);
	EXPECT_EQ(0, memory[0]);
	EXPECT_EQ(0, finish(self));
	EXPECT_EQ(buffer[0], memory[0]);
	munmap(memory, LENGTH);
}

TEST_F(coop, a_stable_region_on_demand_may_have_pages_that_allow_less)
{
	char *memory = map_pages();
	unsigned char resident;

	ASSERT_EQ(0, mprotect(memory, getpagesize(), PROT_READ));
	ASSERT_EQ(0, reach(self, memory, MEMTUG_ACCESS_ON_DEMAND | MEMTUG_ACCESS_STABLE));
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(0, move(self, variant, false, expected));
		EXPECT_EQ(-EFAULT, move(self, variant, true, buffer));
	}
	ASSERT_EQ(0, mincore(memory + LENGTH / 2, 1, &resident));
	EXPECT_EQ(0, resident & 1);
	munmap(memory, LENGTH);
}

TEST_F(coop, a_bad_local_buffer_is_an_error_whoever_would_copy)
{
	uint64_t good = align_down(variant->length * variant->count - 1, getpagesize());
	char *local = map_pages();

	ASSERT_EQ(0, reach(self, region_bytes, 0));
	ASSERT_EQ(0, mprotect(local + good, getpagesize(), PROT_READ));
	EXPECT_EQ(0, move(self, variant, true, local));
	EXPECT_EQ(-EFAULT, move(self, variant, false, local));
	ASSERT_EQ(0, mprotect(local + good, getpagesize(), PROT_NONE));
	EXPECT_EQ(-EFAULT, move(self, variant, true, local));
	ASSERT_EQ(0, move(self, variant, true, buffer));
	EXPECT_EQ(-EFAULT,
		  memtug_put(self->remote, 0, local + good, 4000, NULL, NULL) ?: finish(self));
	munmap(local, LENGTH);
}

TEST_F(coop, a_bad_address_in_a_batch_fails_no_other_put)
{
	char *memory = map_pages(), *hole = memory + LENGTH / 2;

	ASSERT_EQ(0, reach(self, memory, 0));
	ASSERT_EQ(0, mprotect(hole, getpagesize(), PROT_NONE));
	for (int local = 0; local < 2; local++) {
		self->peer->unflushed = COOP_LONE_MAX;
		ASSERT_EQ(0, memtug_put(self->remote, local, "a", 1, NULL, NULL));
		ASSERT_EQ(0, memtug_put(self->remote, local ? 9 : LENGTH / 2, local ? hole : "b", 1,
					NULL, NULL));
		ASSERT_EQ(0, memtug_put(self->remote, 2 + local, "c", 1, NULL, NULL));
		EXPECT_EQ(-EFAULT, finish(self));
	}
	EXPECT_STREQ("aacc", memory);
	munmap(memory, LENGTH);
}

TEST_F(coop, a_test_of_the_remote_waits_for_its_transfers_and_for_no_message)
{
	START_PUT();
	ASSERT_EQ(0, memtug_tag_send(self->peer, 0, "x", 1,
				     &(struct memtug_op){ .size = sizeof(struct memtug_op),
							  .flags = MEMTUG_OP_SYNC },
				     NULL));
	EXPECT_EQ(0, finish(self));
	EXPECT_EQ(0, memcmp(expected, region_bytes, LENGTH));
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 0));
}

TEST_HARNESS_MAIN

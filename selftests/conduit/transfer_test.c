// SPDX-License-Identifier: GPL-2.0
/* Get, put and atomics through a conduit, and what they register. */
#include "alias.h"
#include "pair.h"

PROVIDER_FIXTURE(transfer)

static uint64_t rma_bytes(struct node *node)
{
	return conduit_info(node, NULL).rma_bytes;
}

TEST_F(transfer, short_transfers_go_as_records_and_long_ones_by_rma)
{
	struct memtug_remote *remote;
	struct target *target;

	START_PAIR("paths=cma");
	target = target_create(self->b, FROM_MALLOC, 3 * MIB, READ_WRITE);
	remote = target_open(self->a, target);
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	EXPECT_STREQ("the owner is on another node",
		     memtug_remote_obstacle(remote, MEMTUG_ACCESS_READ, MEMTUG_PATH_CMA));
	for (uint64_t length = 1; length < 128 * KIB; length = length * 7 + 1) {
		ASSERT_EQ(0, target_put(remote, target, length, length));
		ASSERT_EQ(0, target_get(remote, target, 3, length));
	}
	EXPECT_EQ(0, rma_bytes(self->a) + rma_bytes(self->b));
	ASSERT_EQ(0, target_put(remote, target, 12345, 2 * MIB));
	EXPECT_EQ(2 * MIB, rma_bytes(self->b));
	ASSERT_EQ(0, target_get(remote, target, 77, 3 * MIB - 77));
	EXPECT_EQ(3 * MIB - 77, rma_bytes(self->a));
	EXPECT_TRUE(target_intact(target));
}

TEST_F(transfer, records_and_reads_are_counted_as_the_conduits)
{
	struct memtug_traffic traffic[2] = { { .size = sizeof(*traffic) } };
	struct memtug_remote *remote;
	struct target *target;

	START_PAIR("");
	target = target_create(self->b, FROM_MALLOC, MIB, READ_WRITE);
	remote = target_open(self->a, target);
	ASSERT_EQ(0, target_put(remote, target, 0, 20 * KIB));
	ASSERT_EQ(0, target_get(remote, target, 0, 20 * KIB));
	ASSERT_EQ(0, target_get(remote, target, 0, MIB));
	ASSERT_EQ(2, memtug_traffic_read(getpid(), traffic, 2));
	EXPECT_EQ(20, traffic[1].conduit.out / KIB);
	EXPECT_EQ(1044, traffic[1].conduit.in / KIB);
	EXPECT_EQ(0, traffic[1].copy.in + traffic[1].copy.out);
}

TEST_F(transfer, a_vector_may_mix_long_and_short_pieces)
{
	unsigned char *copy = scratch(MIB), *data = noise_copy(9, MIB);
	const uint64_t cuts[] = { 0, 100, 300000, 300008, 600000, 900000, MIB };
	struct memtug_piece from[ARRAY_SIZE(cuts) - 1], to[ARRAY_SIZE(from)];
	struct memtug_remote *remote;
	struct target *target;

	START_PAIR("");
	target = target_create(self->b, FROM_ALLOCATOR, MIB, READ_WRITE);
	remote = target_open(self->a, target);
	for (size_t i = 0; i < ARRAY_SIZE(from); i++) {
		from[i] = (struct memtug_piece){ data + cuts[i], cuts[i], cuts[i + 1] - cuts[i] };
		to[i] = (struct memtug_piece){ copy + cuts[i], cuts[i], cuts[i + 1] - cuts[i] };
	}
	ASSERT_EQ(0, memtug_put_vector(remote, from, ARRAY_SIZE(from), NULL, NULL));
	ASSERT_EQ(0, memtug_peer_fence(self->peer));
	ASSERT_EQ(0, memtug_get_vector(remote, to, ARRAY_SIZE(to), NULL, NULL));
	ASSERT_EQ(0, flush(self->peer));
	EXPECT_TRUE(same(data, copy, MIB));
	memcpy(target->model, data, MIB);
	EXPECT_TRUE(target_intact(target));
	EXPECT_EQ(MIB - 108, rma_bytes(self->a));
	EXPECT_EQ(MIB - 108, rma_bytes(self->b));
}

struct board {
	struct blob key;
	uint64_t *words;
};

static void expose_flag(struct node *node, void *arg)
{
	struct board *board = arg;
	struct memtug_region *region;

	board->words = scratch(MIB + 8);
	MUST(memtug_region_register(node->endpoint, board->words, MIB + 8, READ_WRITE, &region));
	board->key = key_of(region);
}

static void await_notice(struct node *node, void *arg)
{
	const struct board *board = arg;
	uint64_t value = 0;

	MUST(memtug_word_wait(node->endpoint, board->words, 8, &value, PATIENCE_MS));
	CHECK(value == 5 && same(noise(3), board->words + 1, MIB));
}

TEST_F(transfer, a_notification_follows_its_data_and_atomics_fetch)
{
	struct memtug_update update = { .operand = 5, .op = MEMTUG_ATOMIC_ADD, .width = 8 };
	struct board *board = shared(sizeof(*board));
	struct memtug_remote *remote;
	uint64_t fetched[3];

	START_PAIR("");
	node_call(self->b, expose_flag, board);
	ASSERT_EQ(0, memtug_remote_open(self->peer, board->key.bytes, board->key.size, &remote));
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_atomic_path(remote));
	node_post(self->b, await_notice, board);
	ASSERT_EQ(0, memtug_put_notify(remote, 8, noise(3), MIB, remote, &update, NULL, NULL));
	node_wait(self->b);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, memtug_atomic(remote, &update, &fetched[i], NULL, NULL));
	ASSERT_EQ(0, flush(self->peer));
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(UINT64_C(5) * (i + 1), fetched[i]);
}

TEST_F(transfer, a_key_is_stale_once_its_region_is_deregistered)
{
	struct memtug_remote *remote;
	struct target *target;

	START_PAIR("");
	target = target_create(self->b, FROM_MALLOC, MIB, READ_WRITE);
	remote = target_open(self->a, target);
	ASSERT_EQ(0, target_get(remote, target, 0, MIB));
	EXPECT_EQ(MIB, conduit_info(self->b, NULL).cached_bytes);
	target_deregister(target);
	EXPECT_EQ(0, conduit_info(self->b, NULL).cached_bytes);
	for (uint64_t length = 8; length <= MIB; length *= 128 * KIB) {
		EXPECT_EQ(-ESTALE, target_get(remote, target, 0, length));
		EXPECT_EQ(-ESTALE, target_put(remote, target, 0, length));
	}
	EXPECT_TRUE(target_intact(target));
	node_deliver(self->a, self->b, 8);
}

/* How many registrations three puts from @buffer take. */
static uint64_t registrations_for(struct node *node, struct memtug_peer *peer,
				  struct memtug_remote *remote, const char *buffer)
{
	uint64_t before = conduit_info(node, NULL).registrations;

	for (int i = 0; i < 3; i++)
		MUST(memtug_put(remote, 0, buffer + i * KIB, 128 * KIB, NULL, NULL));
	MUST(flush(peer));
	return conduit_info(node, NULL).registrations - before;
}

TEST_F(transfer, only_regions_and_allocator_memory_are_cached_and_up_to_a_limit)
{
	char *plain = scratch(256 * KIB), *block[3], *huge;
	struct memtug_remote *remote;
	struct memtug_region *region;
	struct node *a = self->a;

	START_PAIR("conduit_cache=512K");
	remote = target_open(a, target_create(self->b, FROM_MALLOC, 128 * KIB, READ_WRITE));
	EXPECT_EQ(3, registrations_for(a, self->peer, remote, plain));
	EXPECT_EQ(0, conduit_info(a, NULL).cached_bytes);
	MUST(memtug_region_register(a->endpoint, plain, 256 * KIB, READ_WRITE, &region));
	EXPECT_EQ(1, registrations_for(a, self->peer, remote, plain));
	memtug_region_deregister(region);
	EXPECT_EQ(3, registrations_for(a, self->peer, remote, plain));

	for (int i = 0; i < 3; i++) {
		MUST(memtug_memory_alloc(a->endpoint, 256 * KIB, NULL, (void **)&block[i]));
		EXPECT_EQ(1, registrations_for(a, self->peer, remote, block[i]));
	}
	EXPECT_EQ(512 * KIB, conduit_info(a, NULL).cached_bytes);
	EXPECT_EQ(0, registrations_for(a, self->peer, remote, block[1]));
	EXPECT_EQ(1, registrations_for(a, self->peer, remote, block[0]));
	MUST(memtug_memory_free(a->endpoint, block[0]));
	EXPECT_EQ(256 * KIB, conduit_info(a, NULL).cached_bytes);
	MUST(memtug_memory_alloc(a->endpoint, MIB, NULL, (void **)&huge));
	EXPECT_EQ(3, registrations_for(a, self->peer, remote, huge));
}

/* A cached registration would let the peer read all of the allocation, and go on doing so. */
TEST_F(transfer, an_untrusted_peer_is_given_no_cached_registration)
{
	struct memtug_remote *remote;
	void *block;

	START_PAIR("trust=job");
	remote = target_open(self->a, target_create(self->b, FROM_MALLOC, 128 * KIB, READ_WRITE));
	MUST(memtug_memory_alloc(self->a->endpoint, 256 * KIB, NULL, &block));
	EXPECT_EQ(3, registrations_for(self->a, self->peer, remote, block));
	node_tell(self->a, self->b, MIB, FROM_ALLOCATOR);
	EXPECT_EQ(0, conduit_info(self->a, NULL).cached_bytes);
}

TEST_F(transfer, without_rma_everything_goes_as_records)
{
	struct target *target;

	START_PAIR("rma_threshold=never");
	target = target_create(self->b, FROM_MALLOC, MIB, READ_WRITE);
	target_exercise(self->a, target_open(self->a, target), target);
	node_deliver(self->a, self->b, MIB);
	EXPECT_EQ(0, rma_bytes(self->a) + rma_bytes(self->b));
}

/* A provider may pin what it registers. */
TEST_F(transfer, a_read_from_a_sparse_region_registers_only_its_own_bytes)
{
	struct target target = { .owner = node_local(), .model = scratch(MIB) };
	void *pages = map_pages(64 * MIB, PROT_READ);

	start_alone(self->a, variant->provider, "");
	start_alone(target.owner, variant->provider, "");
	MUST(memtug_region_register(target.owner->endpoint, pages, 64 * MIB, MEMTUG_ACCESS_READ,
				    &target.region));
	target.key = key_of(target.region);
	ASSERT_EQ(0, target_get(target_open(self->a, &target), &target, 0, MIB));
	EXPECT_EQ(MIB, rma_bytes(self->a));
	EXPECT_EQ(0, conduit_info(target.owner, NULL).cached_bytes);
}

TEST_F(transfer, a_mapping_through_the_module_serves_as_any_buffer)
{
	struct node *other = node_local();

	SKIP_IF(alias_skip_reason());
	start_alone(self->a, variant->provider, "");
	start_alone(other, variant->provider, "");
	alias_exercise(self->a, other, MIB, 1);
	EXPECT_LT(0, rma_bytes(self->a));
}

TEST_HARNESS_MAIN

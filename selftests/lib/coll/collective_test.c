// SPDX-License-Identifier: GPL-2.0
/* Every collective, in made-up topologies, with members that differ, and at the limits. */
#include <sys/mman.h>
#include <sys/prctl.h>

#include "coll_case.h"
#include "harness.h"

FIXTURE(topology){};

FIXTURE_VARIANT(topology)
{
	int size;
	int nodes;
	struct memtug_place (*place)(int rank);
};

/* Two packages of two NUMA nodes, whose ranks alternate as under round-robin binding. */
static struct memtug_place place_scattered(int rank)
{
	return (struct memtug_place){ .package = rank % 2, .numa = rank % 4, .cache = rank % 4 };
}

static struct memtug_place place_alone(int rank)
{
	return (struct memtug_place){ .node = 100 - rank };
}

FIXTURE_VARIANT_ADD(topology, two_packages){ 7, 1, place_scattered };
FIXTURE_VARIANT_ADD(topology, two_nodes){ 5, 2, place_in_threes };
FIXTURE_VARIANT_ADD(topology, interleaved_nodes){ 7, 3, place_round_robin };
FIXTURE_VARIANT_ADD(topology, six_nodes){ 16, 6, place_in_threes };
FIXTURE_VARIANT_ADD(topology, a_node_each){ 9, 9, place_alone };

FIXTURE_SETUP(topology)
{
	test_begin();
	SKIP_IF(team_skip_reason(variant->size));
}

CHECKED_TEARDOWN(topology)

static void check_in_order(struct team_member *me, uint64_t count,
			   struct memtug_endpoint *allocator)
{
	static const int kinds[] = { MEMTUG_REDUCE, MEMTUG_ALLREDUCE, MEMTUG_REDUCE_SCATTER,
				     MEMTUG_SCAN,   MEMTUG_EXSCAN,    MEMTUG_REDUCE_SCATTERV };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		MUST(coll_case_run(&(struct coll_case){ .group = me->group,
							.kind = kinds[i],
							.count = count,
							.root = me->size - 1,
							.in_place = count % 2,
							.ordered = true,
							.allocator = allocator }));
}

static void check_topology(struct team_member *me)
{
	const FIXTURE_VARIANT(topology) *variant = me->team->arg;

	CHECK_EQ(variant->nodes, group_info(me->group).nodes);
	CHECK(group_info(me->group).flags & MEMTUG_GROUP_TREE);
	coll_case_run_all(me->group, 1, NULL);
	coll_case_run_all(me->group, 10, NULL);
	coll_case_run_all(me->group, scaled(2500, 1100), me->endpoint);
	for (int root = 0; root < me->size; root++)
		for (int kind = MEMTUG_BROADCAST; kind <= MEMTUG_REDUCE; kind++)
			MUST(coll_case_run(&(struct coll_case){
				.group = me->group, .kind = kind, .count = 3, .root = root }));
	check_in_order(me, 2, NULL);
	check_in_order(me, 1201, me->endpoint);
}

TEST_F(topology, every_collective_gives_the_right_result)
{
	struct team team = { .size = variant->size,
			     .settings = COLL_SMALL_BUFFERS,
			     .place = variant->place,
			     .arg = variant };

	team_run(&team, check_topology);
}

PLAIN_FIXTURE(collective)

static void check_defaults(struct team_member *me)
{
	uint64_t count = scaled(300001, 70001);

	coll_case_run_all(me->group, count, NULL);
	coll_case_run_all(me->group, count + 1, me->endpoint);
	check_in_order(me, count / 4, me->endpoint);
	check_in_order(me, count / 4 + 1, NULL);
}

TEST_F(collective, long_buffers_work_with_staging_buffers_of_the_default_size)
{
	for (int size = 2; size <= 3; size++)
		team_run(&(struct team){ .size = size, .settings = COLL_EARLY_MAPPING },
			 check_defaults);
}

static void check_default_threshold(struct team_member *me)
{
	struct coll_case cc = { .group = me->group,
				.kind = MEMTUG_BROADCAST,
				.allocator = me->endpoint };

	for (int mapped = 0; mapped < 2; mapped++) {
		cc.count = 8 * MIB / sizeof(uint32_t) - 1 + mapped;
		MUST(coll_case_run(&cc));
		CHECK_EQ(mapped, group_info(me->group).mapped);
	}
}

TEST_F(collective, by_default_only_very_long_buffers_are_read_in_place)
{
	team_run(&(struct team){ .size = 2 }, check_default_threshold);
}

static void check_streamed(struct team_member *me)
{
	coll_case_run_all(me->group, 5001, NULL);
}

TEST_F(collective, receive_buffers_may_be_written_past_the_cache)
{
	team_run(&(struct team){ .size = 2, .settings = "streaming_threshold=1K" }, check_streamed);
}

TEST_F(collective, long_buffers_cross_nodes)
{
	team_run(&(struct team){ .size = 4, .place = place_in_threes }, check_defaults);
}

/* The slots change hands in each round, so every order of lengths and kinds must leave them right. */
static void check_random_order(struct team_member *me)
{
	uint64_t state = me->size;

	for (unsigned int i = 0; i < scaled(600, 150); i++) {
		uint64_t pick = random_next(&state), count = random_next(&state);
		bool mappable = pick >> 8 & 1 && pick >> (9 + me->rank) & 1;

		MUST(coll_case_run(
			&(struct coll_case){ .group = me->group,
					     .kind = i % 2 ? MEMTUG_ALLREDUCE : pick % COLL_KINDS,
					     .count = count % 8192 >> (pick >> 16) % 11,
					     .root = (int)(pick >> 24 & 0xff) % me->size,
					     .salt = i / 2,
					     .in_place = pick >> 32 & 1,
					     .ordered = pick >> 33 & 1,
					     .allocator = mappable ? me->endpoint : NULL }));
	}
}

TEST_F(collective, kinds_and_lengths_may_follow_each_other_in_any_order)
{
	for (int size = 2; size <= 3; size++)
		team_run(&(struct team){ .size = size, .settings = COLL_SMALL_BUFFERS },
			 check_random_order);
}

static void check_mixed(struct team_member *me)
{
	coll_case_run_all(me->group, 5000, me->rank == 1 ? NULL : me->endpoint);
	CHECK(group_info(me->group).mapped > 0);
}

TEST_F(collective, members_may_differ_in_their_kind_of_memory)
{
	team_run(&(struct team){ .size = 3, .settings = COLL_SMALL_BUFFERS }, check_mixed);
}

static void differ_in_settings(int rank)
{
	SYS(setenv("MEMTUG_PATHS", rank == 2 ? "copy" : "auto", 1));
	SYS(setenv("MEMTUG_GROUP_BUFFER_SIZE", rank ? "16K" : "1M", 1));
	SYS(setenv("MEMTUG_GROUP_MAP_THRESHOLD", text("%d", 100 << rank), 1));
}

static void check_unmapped(struct team_member *me)
{
	coll_case_run_all(me->group, 70, me->endpoint);
	coll_case_run_all(me->group, 9001, me->endpoint);
	CHECK_EQ(0, group_info(me->group).mapped);
}

TEST_F(collective, members_may_differ_in_their_settings_and_one_may_refuse_to_map)
{
	team_run(&(struct team){ .size = 3, .before_joining = differ_in_settings }, check_unmapped);
}

static void hide_descriptors(int rank)
{
	drop_capabilities();
	SYS(prctl(PR_SET_DUMPABLE, 0));
}

static void check_hidden(struct team_member *me)
{
	coll_case_run_all(me->group, 5000, me->endpoint);
	CHECK(group_info(me->group).mapped > 0);
	SYS(prctl(PR_SET_DUMPABLE, 1));
}

TEST_F(collective, memory_is_mapped_even_where_proc_hides_descriptors)
{
	team_run(&(struct team){ .size = 3,
				 .settings = COLL_SMALL_BUFFERS,
				 .before_joining = hide_descriptors },
		 check_hidden);
}

#define BEYOND_32_BITS (4 * GIB + 4 * MIB)
#define TILE (4 * MIB)

/* One tile of memory, again and again, and then a tile of its own. */
static char *tiled_buffer(void)
{
	char *buffer = map_pages(BEYOND_32_BITS, PROT_NONE);
	int fd = (int)SYS(memfd_create("tiles", 0));

	SYS(ftruncate(fd, 2 * TILE));
	for (uint64_t at = 0; at < BEYOND_32_BITS; at += TILE)
		SYS(mmap(buffer + at, TILE, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, at < 4 * GIB ? 0 : TILE));
	close(fd);
	return buffer;
}

static void reduce_beyond_32_bits(struct team_member *me)
{
	char *send = tiled_buffer(), *receive = me->rank ? NULL : tiled_buffer();

	memset(send, 1 + me->rank, TILE);
	memset(send + 4 * GIB, 20 + me->rank, TILE);
	MUST(memtug_reduce(me->group, send, receive, BEYOND_32_BITS - 1, MEMTUG_UINT8, MEMTUG_SUM,
			   0));
	SYS(munmap(send, BEYOND_32_BITS));
	if (!receive)
		return;
	CHECK(receive[0] == 3 && same(receive, receive + 1, TILE - 1));
	CHECK(receive[4 * GIB] == 41 && same(receive + 4 * GIB, receive + 4 * GIB + 1, TILE - 2));
	CHECK_EQ(0, receive[BEYOND_32_BITS - 1]);
	SYS(munmap(receive, BEYOND_32_BITS));
}

TEST_F(collective, a_count_may_need_more_than_32_bits)
{
	SKIP_IF(scaled(100, 1) < 100 || SANITIZED ? "it is too slow for this run" : NULL);
	team_run(&(struct team){ .size = 2, .settings = "group_buffer_size=4M" },
		 reduce_beyond_32_bits);
}

static void check_once(struct team_member *me)
{
	MUST(coll_case_run(
		&(struct coll_case){ .group = me->group, .kind = MEMTUG_ALLREDUCE, .count = 300 }));
	MUST(coll_case_run(
		&(struct coll_case){ .group = me->group, .kind = MEMTUG_ALLTOALL, .count = 1 }));
}

static struct memtug_place place_in_hundreds(int rank)
{
	return (struct memtug_place){ .node = rank < 270 ? rank / 10 : -1, .numa = rank % 2 };
}

TEST_F(collective, three_hundred_ranks_overflow_no_table)
{
	SKIP_IF(team_skip_reason(300) ?:
			SANITIZED     ? "it takes too much memory in this build" :
					NULL);
	team_run(&(struct team){ .size = 300,
				 .settings = COLL_SMALL_BUFFERS,
				 .place = place_in_hundreds },
		 check_once);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Shared segments. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "coll_case.h"
#include "harness.h"

PLAIN_FIXTURE(segment)

static uint64_t length_of(int rank)
{
	return rank == 1 ? 0 : 5000 * (uint64_t)(rank % 4 + 1);
}

/* Each member fills the next one's part, and then all check all. */
static void check_sharing(struct team_member *me, struct memtug_segment *segment,
			  uint64_t alignment)
{
	int next = (me->rank + 1) % me->size;
	struct memtug_part part = segment_part(segment, next);

	CHECK(all_zero(part.data, part.length) && all_zero(part.control, part.control_length));
	memcpy(part.data, noise(next), part.length);
	memset(part.control, 1 + next, part.control_length);
	MUST(memtug_barrier(me->group));
	for (int rank = 0; rank < me->size; rank++) {
		part = segment_part(segment, rank);
		CHECK_EQ(length_of(rank), part.length);
		CHECK_EQ(0, (uintptr_t)part.data % alignment);
		CHECK_EQ(0, (uintptr_t)part.control % page_size());
		CHECK(same(noise(rank), part.data, part.length));
		CHECK_EQ(1 + rank, ((char *)part.control)[part.control_length - 1]);
	}
	MUST(memtug_barrier(me->group));
}

static void check_same_addresses(struct team_member *me, struct memtug_segment *segment)
{
	void *own = segment_part(segment, me->rank).data, *all[TEAM_MAX];

	MUST(memtug_allgather(me->group, &own, all, sizeof(own)));
	for (int rank = 0; rank < me->size; rank++)
		CHECK(all[rank] == segment_part(segment, rank).data);
}

static void share_parts(struct team_member *me)
{
	const struct memtug_segment_options *options = me->team->arg;
	struct memtug_segment *segment;
	struct resources before = resources_count();

	/* So that the members' address spaces differ, though they were forked. */
	map_pages((1 + me->rank) * 3 * MIB, PROT_NONE);
	MUST(memtug_segment_create(me->group, length_of(me->rank), options, &segment));
	CHECK_EQ(options && options->control_length ? options->control_length : 4096,
		 segment_part(segment, 0).control_length);
	check_sharing(me, segment,
		      options && options->alignment ? options->alignment : page_size());
	if (options && options->flags)
		check_same_addresses(me, segment);
	MUST(memtug_segment_destroy(segment));
	CHECK(resources_unchanged(&before));
	team_barrier(me, me->size);
}

static void run_with(int size, const char *settings, const struct memtug_segment_options *options)
{
	noise(0);
	team_run(&(struct team){ .size = size, .settings = settings, .arg = options }, share_parts);
}

TEST_F(segment, every_member_reads_and_writes_every_part)
{
	static const int sizes[] = { 1, 2, 3, 7 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		run_with(sizes[i], "", NULL);
}

TEST_F(segment, every_member_of_a_large_group_does_too)
{
	SKIP_IF(team_skip_reason(64));
	run_with(16, "", NULL);
	run_with(64, "", NULL);
}

TEST_F(segment, is_mapped_whatever_the_paths_setting_says)
{
	run_with(3, "paths=copy", NULL);
}

TEST_F(segment, data_is_aligned_in_every_member)
{
	struct memtug_segment_options options = { .size = sizeof(options), .alignment = 64 * MIB };

	options.control_length = 10000;
	run_with(3, "", &options);
}

TEST_F(segment, parts_can_lie_at_the_same_address_in_every_member)
{
	struct memtug_segment_options options = { .size = sizeof(options) };

	options.flags = MEMTUG_SEGMENT_SAME_ADDRESS;
	run_with(7, "", &options);
	options.alignment = 4 * MIB;
	run_with(2, "", &options);
}

TEST_F(segment, huge_parts_can_too)
{
	struct memtug_memory_options memory = { .size = sizeof(memory),
						.flags = MEMTUG_MEMORY_HUGE };
	struct memtug_segment_options options = { .size = sizeof(options), .memory = &memory };

	SKIP_IF(proc_number("/proc/meminfo", "HugePages_Free") < 3 ? "needs 3 huge pages" : NULL);
	options.flags = MEMTUG_SEGMENT_SAME_ADDRESS;
	run_with(3, "", &options);
}

/* Rank 1 takes all that lies near the top of the address space, where rank 0 proposes first. */
static void occupy_addresses(struct team_member *me)
{
	struct memtug_segment_options options = { .size = sizeof(options) };
	struct memtug_segment *segment;
	uint64_t before = group_info(me->group).collectives;

	if (me->rank)
		map_pages(64 * GIB, PROT_NONE);
	options.flags = MEMTUG_SEGMENT_SAME_ADDRESS;
	MUST(memtug_segment_create(me->group, 1, &options, &segment));
	CHECK(group_info(me->group).collectives - before > 4);
	check_same_addresses(me, segment);
}

TEST_F(segment, addresses_that_one_member_has_taken_are_passed_over)
{
	SKIP_IF(sizeof(void *) < 8 || SANITIZED ? "needs a large, plain address space" : NULL);
	team_run(&(struct team){ .size = 2 }, occupy_addresses);
}

static void reduce_from_parts(struct team_member *me)
{
	struct memtug_segment *segment;
	struct memtug_region *region;
	uint64_t count = 50000;
	int32_t *words;

	MUST(memtug_segment_create(me->group, count * sizeof(*words), me->team->arg, &segment));
	words = segment_part(segment, me->rank).data;
	for (uint64_t i = 0; i < count; i++)
		words[i] = (int32_t)i + me->rank;
	MUST(memtug_allreduce(me->group, words, words, count, MEMTUG_INT32, MEMTUG_SUM));
	for (uint64_t i = 0; i < count; i++)
		CHECK_EQ(2 * i + 1, words[i]);
	CHECK_EQ(1, group_info(me->group).mapped);
	MUST(memtug_region_register(me->endpoint, words, 4, READ_WRITE, &region));
	CHECK_EQ(-EBUSY, memtug_segment_destroy(segment));
	memtug_region_deregister(region);
	MUST(memtug_segment_destroy(segment));
}

TEST_F(segment, a_part_is_allocator_memory_wherever_it_lies)
{
	struct memtug_segment_options options = { .size = sizeof(options) };

	team_run(&(struct team){ .size = 2, .settings = COLL_EARLY_MAPPING, .arg = &options },
		 reduce_from_parts);
	options.flags = MEMTUG_SEGMENT_SAME_ADDRESS;
	team_run(&(struct team){ .size = 2, .settings = COLL_EARLY_MAPPING, .arg = &options },
		 reduce_from_parts);
}

static void share_between_groups(struct team_member *me)
{
	struct memtug_segment *whole, *halved, *again;
	struct memtug_group *half;
	struct resources bare, before;
	int other = me->rank ^ 2;
	char *theirs;

	MUST(memtug_group_split(me->group, me->rank % 2, 0, &half));
	bare = resources_count();
	MUST(memtug_segment_create(me->group, 100, me->team->arg, &whole));
	*(char *)segment_part(whole, me->rank).data = (char)(10 + me->rank);
	theirs = segment_part(whole, other).data;
	before = resources_count();
	MUST(memtug_segment_share(half, whole, &halved));
	CHECK(resources_unchanged(&before));
	CHECK(theirs == segment_part(halved, other / 2).data);
	MUST(memtug_segment_destroy(whole));
	CHECK_EQ(before.mappings - 2, resources_count().mappings);
	MUST(memtug_barrier(me->group));
	CHECK_EQ(10 + other, *theirs);
	MUST(memtug_segment_share(me->group, halved, &again));
	for (int rank = 0; rank < me->size; rank++)
		CHECK_EQ(10 + rank, *(char *)segment_part(again, rank).data);
	MUST(memtug_barrier(me->group));
	MUST(memtug_segment_destroy(halved));
	MUST(memtug_segment_destroy(again));
	CHECK(resources_unchanged(&bare));
	team_barrier(me, me->size);
}

TEST_F(segment, mappings_are_counted_and_reused_between_groups)
{
	struct memtug_segment_options options = { .size = sizeof(options) };

	team_run(&(struct team){ .size = 4, .arg = &options }, share_between_groups);
	options.flags = MEMTUG_SEGMENT_SAME_ADDRESS;
	team_run(&(struct team){ .size = 4, .arg = &options }, share_between_groups);
}

static void outlive_the_owners(struct team_member *me)
{
	struct memtug_segment *segment;
	struct resources before = resources_count();

	MUST(memtug_segment_create(me->group, 5000, me->team->arg, &segment));
	memcpy(segment_part(segment, me->rank).data, noise(me->rank), 5000);
	MUST(memtug_barrier(me->group));
	if (me->rank == 1) {
		MUST(memtug_segment_destroy(segment));
		CHECK(resources_unchanged(&before));
	}
	team_barrier(me, me->size);
	if (me->rank)
		team_leave(me);
	team_barrier(me, 2 * me->size);
	for (int rank = 0; !me->rank && rank < me->size; rank++)
		CHECK(same(noise(rank), segment_part(segment, rank).data, 5000));
}

TEST_F(segment, a_part_outlives_its_owners_destroy_or_close)
{
	struct memtug_segment_options options = { .size = sizeof(options) };

	noise(0);
	team_run(&(struct team){ .size = 3, .arg = &options }, outlive_the_owners);
	options.flags = MEMTUG_SEGMENT_SAME_ADDRESS;
	team_run(&(struct team){ .size = 3, .arg = &options }, outlive_the_owners);
}

static void hold_more_than_descriptors(struct team_member *me)
{
	uint64_t limit = set_limit(RLIMIT_NOFILE, 64);
	struct memtug_segment *segment, *again;
	struct memtug_group *copy;
	char *control;
	int status;

	for (int i = 0; i < 70; i++) {
		MUST(memtug_group_duplicate(me->group, &copy));
		MUST(memtug_segment_create(copy, length_of(me->rank), NULL, &segment));
	}
	check_sharing(me, segment, page_size());
	control = segment_part(segment, me->rank).control;
	if (!SYS(fork())) {
		*control = 0;
		_exit(control[1] != 1 + me->rank);
	}
	SYS(wait(&status));
	CHECK_EQ(0, status);
	CHECK_EQ(1 + me->rank, *control);
	CHECK_ERROR(-EMFILE, "", memtug_segment_share(me->group, segment, &again));
	set_limit(RLIMIT_NOFILE, limit);
}

TEST_F(segment, groups_and_segments_may_outnumber_the_descriptors)
{
	noise(0);
	team_run(&(struct team){ .size = 2, .settings = COLL_SMALL_BUFFERS },
		 hold_more_than_descriptors);
}

static void fail_to_make(struct team_member *me, uint64_t length,
			 const struct memtug_segment_options *options, int err)
{
	struct resources before = resources_count();
	struct memtug_segment *segment;

	CHECK_EQ(err, memtug_segment_create(me->group, length, options, &segment));
	CHECK(resources_unchanged(&before));
	CHECK_EQ(0, memtug_group_status(me->group));
	MUST(memtug_barrier(me->group));
}

static void fail_in_one_member(struct team_member *me)
{
	struct memtug_segment_options options = { .size = sizeof(options) };
	bool odd = me->rank == 1;

	fail_to_make(me, odd ? UINT64_C(1) << 45 : 1, NULL, -ENOMEM);
	fail_to_make(me, odd ? UINT64_MAX : 1, NULL, -ENOMEM);
	options.alignment = odd ? 3000 : 0;
	fail_to_make(me, 1, &options, -EINVAL);
	options.alignment = 0;
	options.flags = odd ? MEMTUG_SEGMENT_SAME_ADDRESS : 0;
	fail_to_make(me, 1, &options, -EINVAL);
	options.flags = odd ? 2 : 0;
	fail_to_make(me, 1, &options, -EINVAL);
	team_barrier(me, me->size);
}

TEST_F(segment, if_one_member_fails_all_do_and_nothing_stays_mapped)
{
	team_run(&(struct team){ .size = 3 }, fail_in_one_member);
}

/* Rank 1 has room for its own part and rank 0's, and so fails last, when the others have all. */
static void run_out_of_address_space(struct team_member *me)
{
	uint64_t limit = 0;

	if (me->rank == 1)
		limit = set_limit(RLIMIT_AS, process_status("VmSize") * KIB + 50 * MIB);
	fail_to_make(me, 20 * MIB, NULL, -ENOMEM);
	if (limit)
		set_limit(RLIMIT_AS, limit);
	team_barrier(me, me->size);
}

TEST_F(segment, if_one_member_runs_out_of_address_space_all_fail)
{
	SKIP_IF(SANITIZED ? "the sanitizer cannot run short of address space" : NULL);
	team_run(&(struct team){ .size = 3 }, run_out_of_address_space);
}

static void share_within_nodes(struct team_member *me)
{
	struct memtug_segment_options options = { .size = sizeof(options) };
	struct memtug_part part = { .size = sizeof(part) };
	struct memtug_segment *segment;

	options.flags = MEMTUG_SEGMENT_SAME_ADDRESS;
	MUST(memtug_segment_create(me->group, 8, &options, &segment));
	*(int *)segment_part(segment, me->rank).data = me->rank;
	MUST(memtug_barrier(me->group));
	for (int rank = 0; rank < me->size; rank++) {
		if (rank % 3 == me->rank % 3)
			CHECK_EQ(rank, *(int *)segment_part(segment, rank).data);
		else
			CHECK_EQ(-EREMOTE, memtug_segment_part(segment, rank, &part));
	}
	CHECK_EQ(-EINVAL, memtug_segment_part(segment, me->size, &part));
	MUST(memtug_barrier(me->group));
}

TEST_F(segment, is_shared_within_each_node)
{
	team_run(&(struct team){ .size = 5, .place = place_round_robin }, share_within_nodes);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* How the making, shrinking and ending of a group can fail, and what each leaves behind. */
#include <sys/mman.h>

#include "coll_case.h"
#include "harness.h"

PLAIN_FIXTURE(ending)

/* Rank 2 is the second node's leader. It dies when it has given its part, and before the result. */
static void die_between_nodes(struct team_member *me)
{
	struct memtug_collective barrier = { .size = sizeof(barrier) };
	struct memtug_group *survivors;
	struct memtug_request *request;

	MUST(memtug_barrier(me->group));
	if (me->rank == 2) {
		team_barrier(me, 2);
		MUST(memtug_collective_start(me->group, &barrier, NULL, &request));
		team_barrier(me, 5);
		team_die(me);
	}
	MUST(memtug_collective_start(me->group, &barrier, NULL, &request));
	if (me->rank == 3)
		team_barrier(me, 2);
	CHECK_EQ(me->rank == 3 ? -ECONNRESET : 0, memtug_request_wait(request, PATIENCE_MS));
	memtug_request_free(request);
	if (me->rank < 2)
		team_barrier(me, 5);
	MUST(memtug_group_shrink(me->group, &survivors));
	CHECK_EQ(1, group_info(me->group).collectives);
}

TEST_F(ending, survivors_at_different_steps_agree_on_the_lower_count)
{
	team_run(&(struct team){ .size = 4, .place = place_in_pairs }, die_between_nodes);
}

static void shrink_a_larger_group(struct team_member *me)
{
	MUST(memtug_group_create(me->job, &me->rank, 1, NULL, &me->group));
	MUST(memtug_group_create(me->job, NULL, 0, NULL, &me->group));
	MUST(memtug_group_set_timeout(me->group, PATIENCE_MS));
	shrink_until_usable(me->group, me->size);
}

TEST_F(ending, a_group_that_is_larger_than_any_before_can_be_shrunk)
{
	SKIP_IF(team_skip_reason(9));
	team_run(&(struct team){ .size = 9, .ungrouped = true }, shrink_a_larger_group);
}

static void say_how(struct team_member *me)
{
	struct memtug_segment *segment;
	struct memtug_group *group;
	double words[3] = {};

	MUST(memtug_group_duplicate(me->group, &group));
	CHECK_EQ(-EBADE,
		 me->rank ? memtug_broadcast(group, words, 5, 1) :
			    memtug_allreduce(group, words, words, 3, MEMTUG_DOUBLE, MEMTUG_MIN));
	CHECK(strstr(memtug_last_error(), "allreduce(3 double, min)"));
	CHECK(strstr(memtug_last_error(), "broadcast(5 uint8, root 1)"));
	CHECK_ERROR(-EBADE, "the making of a segment",
		    me->rank ? memtug_group_duplicate(me->group, &group) :
			       memtug_segment_create(me->group, 1, NULL, &segment));
}

TEST_F(ending, a_disagreement_is_put_into_words)
{
	team_run(&(struct team){ .size = 2 }, say_how);
}

static void miss_the_bootstrap(struct team_member *me)
{
	struct memtug_group_options options = { .size = sizeof(options), .timeout_ms = 30 };
	struct memtug_group *group;

	if (me->rank == 3)
		team_barrier(me, 4);
	CHECK_EQ(-ETIME, memtug_group_create(me->job, NULL, 0, &options, &group));
	if (me->rank != 3)
		team_barrier(me, 4);
	MUST(memtug_group_create(me->job, NULL, 0, NULL, &group));
	MUST(memtug_barrier(group));
}

TEST_F(ending, making_a_group_times_out_on_all_and_can_be_repeated)
{
	team_run(&(struct team){ .size = 4, .ungrouped = true }, miss_the_bootstrap);
}

static void time_out_by_setting(struct team_member *me)
{
	if (!me->rank)
		CHECK_ERROR(-ETIME, "20 ms for member 1",
			    memtug_group_create(me->job, NULL, 0, NULL, &me->group));
	team_barrier(me, 2);
}

TEST_F(ending, the_setting_gives_the_default_time_out)
{
	team_run(&(struct team){ .size = 2, .settings = "group_timeout_ms=20", .ungrouped = true },
		 time_out_by_setting);
}

static void die_before_the_bootstrap(struct team_member *me)
{
	team_barrier(me, me->size);
	if (me->rank == 3)
		team_die(me);
	CHECK_EQ(-ECONNRESET, memtug_group_create(me->job, NULL, 0, NULL, &me->group));
}

TEST_F(ending, making_a_group_with_a_dead_member_fails_on_all)
{
	team_run(&(struct team){ .size = 6, .ungrouped = true }, die_before_the_bootstrap);
}

static void remove_the_dead(struct team_member *me)
{
	struct memtug_peer *peer = member_info(me->group, 1).peer;
	struct memtug_segment *segment;

	MUST(memtug_segment_create(me->group, 1, NULL, &segment));
	*(char *)segment_part(segment, me->rank).data = 9;
	if (me->rank)
		team_die(me);
	CHECK_EQ(-ECONNRESET, memtug_barrier(me->group));
	CHECK(!member_info(me->group, 1).peer);
	MUST(memtug_peer_remove(peer));
	CHECK_EQ(9, *(char *)segment_part(segment, 1).data);
	shrink_until_usable(me->group, 1);
	MUST(memtug_segment_destroy(segment));
}

TEST_F(ending, a_dead_members_peer_can_be_removed_and_its_part_stays)
{
	team_run(&(struct team){ .size = 2 }, remove_the_dead);
}

/* Each of these groups could leave 64 bytes or more. */
#define MANY_GROUPS 200
#define HEAP_SLACK (MANY_GROUPS * 64 / 4)

static void make_with_tag(struct team_member *me, const int *ranks, int count, uint64_t tag)
{
	struct memtug_group_options options = {
		.size = sizeof(options),
		.tag = tag,
		.timeout_ms = PATIENCE_MS,
	};
	struct memtug_group *group;

	MUST(memtug_group_create(me->job, ranks, count, &options, &group));
	memtug_group_destroy(group);
}

static void remove_when_dead(struct team_member *me, int rank)
{
	struct memtug_peer *peer = member_info(me->group, rank).peer;

	CHECK_EQ(-ECONNRESET, memtug_barrier(me->group));
	MUST(memtug_peer_remove(peer));
}

static void use_many_tags(struct team_member *me)
{
	int64_t before = heap_in_use();

	for (int tag = 1; tag <= MANY_GROUPS; tag++)
		make_with_tag(me, NULL, 0, tag);
	CHECK(heap_in_use() - before < HEAP_SLACK);
}

TEST_F(ending, nothing_is_kept_of_a_tag)
{
	SKIP_IF(heap_skip_reason());
	team_run(&(struct team){ .size = 2 }, use_many_tags);
}

/* One rank tries groups to which the other, which waits in a barrier, never comes. */
static void fail_many_groups(struct team_member *me)
{
	struct memtug_group_options options = { .size = sizeof(options), .timeout_ms = 1 };
	int64_t before = heap_in_use();
	struct memtug_group *group;

	for (int trier = 0; trier < 2; trier++) {
		for (int i = 0; me->rank == trier && i < MANY_GROUPS; i++) {
			options.tag++;
			CHECK_EQ(-ETIME, memtug_group_create(me->job, NULL, 0, &options, &group));
		}
		MUST(memtug_barrier(me->group));
		options.tag = MANY_GROUPS;
	}
	CHECK(heap_in_use() - before < 4 * HEAP_SLACK);
}

TEST_F(ending, little_is_kept_of_groups_that_could_not_be_made)
{
	SKIP_IF(heap_skip_reason());
	team_run(&(struct team){ .size = 2 }, fail_many_groups);
}

/* Rank 1 sends up the tree of leaders, where the group has gone. */
static void send_to_destroyed_groups(struct team_member *me)
{
	int64_t before = 0;

	for (int i = 0; i < MANY_GROUPS; i++) {
		struct memtug_group *copy;

		MUST(memtug_group_duplicate(me->group, &copy));
		if (me->rank)
			CHECK_EQ(-ECONNABORTED, memtug_barrier(copy));
		memtug_group_destroy(copy);
		MUST(memtug_barrier(me->group));
		before = before ?: heap_in_use();
	}
	CHECK(heap_in_use() - before < HEAP_SLACK);
}

TEST_F(ending, messages_for_a_group_that_has_gone_are_dropped)
{
	SKIP_IF(heap_skip_reason());
	team_run(&(struct team){ .size = 2, .place = place_round_robin }, send_to_destroyed_groups);
}

/* Only rank 0 removes the dead one, so it would fall out of step if it forgot too much. */
static void outlive_a_stranger(struct team_member *me)
{
	static const int pair[] = { 0, 1 };

	if (me->rank < 2)
		make_with_tag(me, pair, 2, 0);
	team_barrier(me, 3);
	if (me->rank == 2)
		team_die(me);
	if (!me->rank)
		remove_when_dead(me, 2);
	make_with_tag(me, pair, 2, 0);
}

TEST_F(ending, removing_a_peer_does_not_disturb_groups_without_it)
{
	team_run(&(struct team){ .size = 3 }, outlive_a_stranger);
}

static void shrink_copies(struct team_member *me)
{
	int64_t before = heap_in_use();

	for (int i = 0; i < MANY_GROUPS; i++) {
		struct memtug_group *copy;

		MUST(memtug_group_duplicate(me->group, &copy));
		memtug_group_destroy(shrink_until_usable(copy, me->size));
	}
	CHECK(heap_in_use() - before < HEAP_SLACK);
}

TEST_F(ending, a_shrink_leaves_nothing_once_its_groups_are_destroyed)
{
	SKIP_IF(heap_skip_reason());
	team_run(&(struct team){ .size = 1 }, shrink_copies);
}

/* Rank 0 gives the first group up between the two shrinks, and rank 1 keeps it. */
static void shrink_twice(struct team_member *me)
{
	struct memtug_group *second, *third;

	MUST(memtug_group_set_timeout(me->group, PATIENCE_MS));
	MUST(memtug_group_shrink(me->group, &second));
	if (!me->rank)
		memtug_group_destroy(me->group);
	MUST(memtug_group_shrink(second, &third));
	MUST(memtug_barrier(third));
}

TEST_F(ending, members_may_destroy_a_shrunk_group_at_different_times)
{
	team_run(&(struct team){ .size = 2 }, shrink_twice);
}

/* Calls @visit on each mapped control block that is, or is not, writable. Returns how many. */
static int visit_ctrl_blocks(bool writable, void (*visit)(char *ctrl))
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	int count = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, "memtug-ctrl") && writable == !!strstr(line, " rw-s ")) {
			visit((char *)strtoul(line, NULL, 16));
			count++;
		}
	}
	fclose(maps);
	return count;
}

static void try_to_write(char *ctrl)
{
	CHECK_EQ(-1, mprotect(ctrl, page_size(), PROT_READ | PROT_WRITE));
}

static void fill_with_noise(char *ctrl)
{
	memcpy(ctrl, noise(0), page_size());
}

static void corrupt_own_ctrl_block(struct team_member *me)
{
	CHECK_EQ(me->size - 1, visit_ctrl_blocks(false, try_to_write));
	if (me->rank == 1)
		CHECK_EQ(1, visit_ctrl_blocks(true, fill_with_noise));
	team_barrier(me, me->size);
	if (me->rank != 1) {
		CHECK_ERROR(-EPROTO, "member 1", memtug_barrier(me->group));
		shrink_until_usable(me->group, me->size - 1);
	}
	team_barrier(me, 2 * me->size);
}

TEST_F(ending, a_member_can_corrupt_only_its_own_ctrl_block_and_is_then_left_out)
{
	team_run(&(struct team){ .size = 3 }, corrupt_own_ctrl_block);
}

static void note_status(int status, void *arg)
{
	*(int *)arg = status;
}

/* Rank 0 has a mapped collective half done and two queued, and a region in its segment. */
static void end_with_everything_open(struct team_member *me)
{
	bool by_close = me->team->arg;
	struct memtug_collective args = { .size = sizeof(args), .kind = MEMTUG_ALLREDUCE };
	int status = 1;
	struct memtug_op op = { .size = sizeof(op), .done = note_status, .arg = &status };
	struct memtug_request *requests[2];
	struct memtug_segment *segment;
	struct memtug_region *region;

	args.count = 100000;
	MUST(memtug_segment_create(me->group, args.count, NULL, &segment));
	args.send = args.receive = segment_part(segment, me->rank).data;
	if (me->rank) {
		team_barrier(me, 2);
		CHECK_EQ(by_close ? -ECONNRESET : -ECONNABORTED,
			 memtug_collective_run(me->group, &args));
		return;
	}
	MUST(memtug_region_register(me->endpoint, args.receive, 1, READ_WRITE, &region));
	MUST(memtug_collective_start(me->group, &args, NULL, &requests[0]));
	MUST(memtug_collective_start(me->group, &args, &op, NULL));
	MUST(memtug_collective_start(me->group, &args, NULL, &requests[1]));
	CHECK_EQ(-EOPNOTSUPP, memtug_request_cancel(requests[0]));
	if (!by_close) {
		memtug_group_destroy(me->group);
		MUST(memtug_endpoint_flush(me->endpoint, PATIENCE_MS));
	}
	team_leave(me);
	team_barrier(me, 2);
	CHECK_EQ(-ECANCELED, status);
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(-ECANCELED, memtug_request_status(requests[i]));
		memtug_request_free(requests[i]);
	}
}

TEST_F(ending, closing_an_endpoint_ends_its_collectives_groups_and_segments)
{
	team_run(&(struct team){ .size = 2, .settings = COLL_EARLY_MAPPING, .arg = "close" },
		 end_with_everything_open);
	team_run(&(struct team){ .size = 2, .place = place_round_robin, .arg = "close" },
		 end_with_everything_open);
}

TEST_F(ending, destroying_a_group_ends_its_collectives)
{
	team_run(&(struct team){ .size = 2, .settings = COLL_EARLY_MAPPING },
		 end_with_everything_open);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Members that die, stall, leave or disagree, and what the others can do next. */
#include <sys/mman.h>

#include "coll_case.h"
#include "harness.h"

FIXTURE(broken)
{
	struct team team;
};

FIXTURE_VARIANT(broken)
{
	int size;
	struct memtug_place (*place)(int rank);
};

static struct memtug_place place_in_a_chain(int rank)
{
	return (struct memtug_place){ .package = rank / 4, .numa = rank / 2, .cache = rank / 2 };
}

static struct memtug_place place_in_pairs(int rank)
{
	return (struct memtug_place){ .node = rank / 2 };
}

FIXTURE_VARIANT_ADD(broken, flat){ 3, NULL };
FIXTURE_VARIANT_ADD(broken, tree){ 7, place_in_a_chain };
FIXTURE_VARIANT_ADD(broken, nodes){ 7, place_in_pairs };

FIXTURE_SETUP(broken)
{
	test_begin();
	self->team = (struct team){ .size = variant->size, .settings = COLL_SMALL_BUFFERS };
	self->team.place = variant->place;
}

CHECKED_TEARDOWN(broken)

static int check_one(struct memtug_group *group, int kind, uint64_t count,
		     struct memtug_endpoint *allocator)
{
	return coll_case_run(&(struct coll_case){
		.group = group, .kind = kind, .count = count, .allocator = allocator });
}

/* Shrinks until @size members have got through a collective together. */
static struct memtug_group *shrink_until_usable(struct memtug_group *group, int size)
{
	for (;;) {
		struct memtug_group *survivors;

		MUST(memtug_group_shrink(group, &survivors));
		memtug_group_destroy(group);
		group = survivors;
		while (memtug_group_size(group) > size && !memtug_barrier(group))
			;
		if (memtug_group_size(group) <= size)
			break;
	}
	CHECK_EQ(size, memtug_group_size(group));
	MUST(check_one(group, MEMTUG_ALLREDUCE, 1000, NULL));
	return group;
}

static void die_while_awaited(struct team_member *me)
{
	int victim = *(const int *)me->team->arg;
	struct memtug_group *survivors;

	if (me->rank == victim) {
		team_barrier(me, me->size);
		team_die(me);
	}
	team_barrier(me, me->size);
	CHECK_ERROR(-ECONNRESET, text("member %d", victim), memtug_barrier(me->group));
	CHECK_EQ(-ECONNRESET, check_one(me->group, MEMTUG_ALLTOALL, 1000, NULL));
	CHECK_EQ(-ECONNRESET, memtug_group_status(me->group));
	survivors = shrink_until_usable(me->group, me->size - 1);
	CHECK_EQ(me->rank - (me->rank > victim), memtug_group_rank(survivors));
}

TEST_F(broken, by_any_members_death_and_the_survivors_go_on)
{
	for (int victim = 0; victim < variant->size; victim += 1 + (victim > 2) * 2) {
		self->team.arg = &victim;
		team_run(&self->team, die_while_awaited);
	}
}

/* No collective may claim success for a wrong result, however far it had got. */
static void die_at_any_moment(struct team_member *me)
{
	uint64_t state = *(const uint64_t *)me->team->arg;
	int first = (int)(random_next(&state) % me->size), err = 0;
	int second = (first + 1 + (int)(random_next(&state) % 2)) % me->size;
	int64_t us = 1 + (int64_t)(random_next(&state) % 20000);

	MUST(memtug_barrier(me->group));
	team_barrier(me, me->size);
	/* The second dies while the rest are recovering, or near enough. */
	if (me->rank == first || me->rank == second)
		team_die_in(me, us + (me->rank == second) * (random_next(&state) % 3000));
	for (int i = 0; !err; i++)
		err = check_one(me->group, i % COLL_KINDS, 3000, i % 2 ? me->endpoint : NULL);
	CHECK_EQ(-ECONNRESET, err);
	shrink_until_usable(me->group, me->size - 2);
}

TEST_F(broken, by_two_deaths_at_any_moment_and_the_survivors_agree)
{
	for (uint64_t seed = 0; seed < scaled(12, 2); seed++) {
		self->team.arg = &seed;
		team_run(&self->team, die_at_any_moment);
	}
}

static void die_when_done(struct team_member *me)
{
	MUST(check_one(me->group, MEMTUG_ALLGATHER, 5000, me->endpoint));
	team_die(me);
}

TEST_F(broken, not_by_a_member_that_dies_as_soon_as_it_has_finished)
{
	for (uint64_t i = 0; i < scaled(5, 1); i++)
		team_run(&self->team, die_when_done);
}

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

static void leave_instead_of_shrinking(struct team_member *me)
{
	if (me->rank == 1) {
		memtug_group_destroy(me->group);
	} else {
		MUST(memtug_group_set_timeout(me->group, PATIENCE_MS));
		shrink_until_usable(me->group, me->size - 1);
	}
	MUST(memtug_group_create(me->job, NULL, 0, NULL, &me->group));
}

TEST_F(broken, by_a_member_that_leaves_and_is_not_waited_for_in_a_shrink)
{
	team_run(&self->team, leave_instead_of_shrinking);
}

static int wait_in_call(struct team_member *me, int call)
{
	struct memtug_group *group;

	if (call == 0)
		return check_one(me->group, MEMTUG_ALLREDUCE, 3000, me->endpoint);
	return call == 1 ? memtug_group_create(me->job, NULL, 0, NULL, &group) :
			   memtug_group_shrink(me->group, &group);
}

/* The last rank comes to each call only once rank 0 has been interrupted in it. */
static void interrupt_each_call(struct team_member *me)
{
	int *interrupted = (int *)me->team->arg;

	for (int call = 0; call < 3; call++) {
		if (!me->rank) {
			memtug_endpoint_interrupt(me->endpoint);
			CHECK_EQ(-EINTR, wait_in_call(me, call));
			INCREMENT(*interrupted);
			continue;
		}
		if (me->rank == me->size - 1)
			IDLE_UNTIL(LOAD(*interrupted) > call);
		CHECK_ERROR(-ECONNABORTED, "member 0 had an error of its own: Interrupted",
			    wait_in_call(me, call));
	}
	shrink_until_usable(me->group, me->size);
}

TEST_F(broken, by_an_interrupt_in_a_collective_a_creation_or_a_shrink)
{
	self->team.arg = shared(sizeof(int));
	team_run(&self->team, interrupt_each_call);
}

static void come_late_to_a_shrink(struct team_member *me)
{
	struct memtug_group *survivors;

	MUST(memtug_group_set_timeout(me->group, me->rank ? PATIENCE_MS : 30));
	if (me->rank == 1)
		team_barrier(me, 2);
	CHECK_ERROR(-ETIME, "member", memtug_group_shrink(me->group, &survivors));
	if (!me->rank)
		team_barrier(me, 2);
	MUST(memtug_group_set_timeout(me->group, PATIENCE_MS));
	shrink_until_usable(me->group, me->size);
}

TEST_F(broken, and_a_shrink_times_out_on_all_and_can_be_repeated)
{
	team_run(&self->team, come_late_to_a_shrink);
}

/* Only one member has a short time-out, and the late one comes after it has given up. */
static void come_late(struct team_member *me)
{
	int late = *(const int *)me->team->arg, impatient = late ? 0 : me->size - 1;

	if (me->rank == impatient)
		MUST(memtug_group_set_timeout(me->group, 30));
	if (me->rank == late)
		team_barrier(me, 2);
	CHECK_ERROR(-ETIME, "member", check_one(me->group, MEMTUG_ALLREDUCE, 1, NULL));
	if (me->rank == impatient)
		team_barrier(me, 2);
	MUST(memtug_group_set_timeout(me->group, PATIENCE_MS));
	shrink_until_usable(me->group, me->size);
}

TEST_F(broken, by_one_members_time_out_even_for_the_late_one)
{
	int late = variant->size - 1;

	self->team.arg = &late;
	team_run(&self->team, come_late);
}

static void never_come(struct team_member *me)
{
	struct memtug_collective barrier = { .size = sizeof(barrier) };
	struct memtug_request *request;
	struct memtug_group *group;
	int ranks[TEAM_MAX];

	if (!me->rank) {
		team_barrier(me, me->size);
		return;
	}
	MUST(memtug_group_set_timeout(me->group, 30));
	MUST(memtug_collective_start(me->group, &barrier, NULL, &request));
	CHECK_EQ(-ETIME, memtug_request_wait(request, MEMTUG_FOREVER));
	memtug_request_free(request);
	for (int i = 1; i < me->size; i++)
		ranks[i - 1] = i;
	MUST(memtug_group_create(me->job, ranks, me->size - 1, NULL, &group));
	MUST(check_one(group, MEMTUG_ALLTOALL, 100, NULL));
	team_barrier(me, me->size);
}

TEST_F(broken, by_a_stalled_leader_and_the_others_go_on_without_it)
{
	team_run(&self->team, never_come);
}

static void disagree_once(struct team_member *me, int odd, uint64_t count, int how)
{
	struct memtug_collective collective = {
		.size = sizeof(collective),
		.kind = how == 4 ? MEMTUG_REDUCE : MEMTUG_ALLREDUCE,
		.send = noise(0),
		.receive = scratch(2 * count * sizeof(int32_t) * me->size),
		.count = count,
		.type = MEMTUG_INT32,
	};
	struct memtug_group *group;

	if (me->rank == odd) {
		collective.kind = how == 0 ? MEMTUG_ALLGATHER :
				  how == 5 ? MEMTUG_BARRIER :
					     collective.kind;
		collective.count += how == 1 ? count : 0;
		collective.type = how == 2 ? MEMTUG_FLOAT : collective.type;
		collective.reduction = how == 3 ? MEMTUG_MAX : MEMTUG_SUM;
		collective.root = how == 4;
	}
	MUST(memtug_group_duplicate(me->group, &group));
	CHECK_EQ(-EBADE, memtug_collective_run(group, &collective));
	CHECK(all_zero(collective.receive, count * sizeof(int32_t)));
	CHECK_EQ(-EBADE, memtug_barrier(group));
	memtug_group_destroy(group);
}

static void check_mismatches(struct team_member *me)
{
	for (int how = 0; how < 6; how++) {
		disagree_once(me, how % me->size, 1, how);
		disagree_once(me, me->size - 1 - how % me->size, 3000, how);
	}
	MUST(memtug_barrier(me->group));
}

TEST_F(broken, by_members_that_disagree_on_kind_count_type_operation_or_root)
{
	noise(0);
	team_run(&self->team, check_mismatches);
}

static void destroy_early(struct team_member *me)
{
	MUST(memtug_barrier(me->group));
	if (me->rank == me->size - 2) {
		memtug_group_destroy(me->group);
		/* What it has queued for other nodes still has to go. */
		MUST(memtug_endpoint_flush(me->endpoint, PATIENCE_MS));
	} else {
		CHECK_ERROR(-ECONNABORTED, "left", memtug_barrier(me->group));
	}
	team_barrier(me, me->size);
}

TEST_F(broken, by_a_member_that_destroys_its_group_early)
{
	self->team.size -= variant->place == place_in_pairs;
	team_run(&self->team, destroy_early);
}

PLAIN_FIXTURE(ending)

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
	team_run(&(struct team){ .size = 2, .arg = "close" }, end_with_everything_open);
	team_run(&(struct team){ .size = 2, .place = place_round_robin, .arg = "close" },
		 end_with_everything_open);
}

TEST_F(ending, destroying_a_group_ends_its_collectives)
{
	team_run(&(struct team){ .size = 2 }, end_with_everything_open);
}

TEST_HARNESS_MAIN

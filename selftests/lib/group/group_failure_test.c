// SPDX-License-Identifier: GPL-2.0
/* Members that die, stall, leave or disagree, and what the others can do next. */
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

TEST_HARNESS_MAIN

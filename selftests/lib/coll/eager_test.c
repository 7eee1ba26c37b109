// SPDX-License-Identifier: GPL-2.0
/* Eager groups, in which a sender does not wait for its readers. */
#include "coll_case.h"
#include "harness.h"
#include "noise.h"

/* As group.h has them: what a root may end while a reader has yet to start the first of those. */
#define AHEAD_MIN 31
#define AHEAD 61

FIXTURE(eager)
{
	struct team team;
};

FIXTURE_VARIANT(eager)
{
	int size;
	struct memtug_place (*place)(int rank);
};

FIXTURE_VARIANT_ADD(eager, pair){ 2, NULL };
FIXTURE_VARIANT_ADD(eager, flat){ 3, NULL };
FIXTURE_VARIANT_ADD(eager, tree){ 5, place_in_a_chain };

FIXTURE_SETUP(eager)
{
	test_begin();
	self->team = (struct team){ .size = variant->size,
				    .place = variant->place,
				    .group_flags = MEMTUG_GROUP_EAGER };
}

CHECKED_TEARDOWN(eager)

static void run_in_any_order(struct team_member *me)
{
	static const int rooted[] = { MEMTUG_BROADCAST, MEMTUG_BROADCAST, MEMTUG_SCATTER,
				      MEMTUG_GATHER,	MEMTUG_REDUCE,	  MEMTUG_SCAN,
				      MEMTUG_EXSCAN };
	uint64_t state = me->size;
	int kind = 0, root = 0;

	for (unsigned int i = 0; i < scaled(2000, 400); i++) {
		uint64_t pick = random_next(&state);

		/* Long runs from one root let it get as far ahead as it may. */
		if (i % 100 < 50) {
			kind = pick % 16 ? rooted[pick % ARRAY_SIZE(rooted)] :
					   (int)(pick >> 4 & 0xff) % COLL_KINDS;
			root = (int)(pick >> 12 & 0xff) % me->size;
		}
		if (i % 25 == 0 && (int)(pick >> 20 & 0xff) % me->size == me->rank)
			usleep(2000);
		MUST(coll_case_run(
			&(struct coll_case){ .group = me->group,
					     .kind = kind,
					     .root = root,
					     .salt = i,
					     .count = (pick >> 32) % 1200 >> (pick >> 28 & 15) % 10,
					     .in_place = pick >> 62 & 1 }));
	}
	coll_case_run_all(me->group, 9, NULL);
}

TEST_F(eager, every_collective_gives_the_right_result_in_any_order)
{
	team_run(&self->team, run_in_any_order);
}

static struct coll_case numbered_broadcast(struct memtug_group *group, unsigned int number)
{
	return (struct coll_case){ .group = group,
				   .kind = MEMTUG_BROADCAST,
				   .count = number % 2 ? 2 : 1024,
				   .salt = number };
}

static int broadcast_number(struct memtug_group *group, unsigned int number)
{
	struct coll_case cc = numbered_broadcast(group, number);

	return coll_case_run(&cc);
}

/* Starts a case, and leaves it unfinished during the team's barriers from @first to 2. */
static void run_with_a_pause(struct team_member *me, struct coll_case *cc, int first)
{
	struct memtug_request *request;

	coll_case_prepare(cc);
	/* The others' blocking calls count bytes. */
	cc->args.type = MEMTUG_UINT8;
	cc->args.count *= sizeof(uint32_t);
	MUST(memtug_collective_start(me->group, &cc->args, NULL, &request));
	CHECK_EQ(-EINPROGRESS, memtug_request_status(request));
	for (int barrier = first; barrier <= 2; barrier++)
		team_barrier(me, barrier * me->size);
	MUST(coll_case_finish(cc, memtug_request_wait(request, PATIENCE_MS)));
	memtug_request_free(request);
}

/*
 * The last member stops in case @stop, having arrived but not read. The others go on to case @last,
 * in which they must wait for it.
 */
static void stall_a_reader(struct team_member *me, struct coll_case *cases, int stop, int last)
{
	bool stalls = me->rank == me->size - 1;

	for (int i = 0; i <= last; i++) {
		if (i == stop && !stalls)
			team_barrier(me, me->size);
		if (i == (stalls ? stop : last))
			run_with_a_pause(me, &cases[i], stalls ? 1 : 2);
		else
			MUST(coll_case_run(&cases[i]));
	}
}

static void stall_among_broadcasts(struct team_member *me)
{
	struct coll_case cases[AHEAD + AHEAD_MIN + 1];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cases[i] = numbered_broadcast(me->group, i);
	stall_a_reader(me, cases, AHEAD_MIN - 1, ARRAY_SIZE(cases) - 1);
}

TEST_F(eager, a_root_stops_before_it_overwrites_what_a_reader_has_yet_to_read)
{
	team_run(&self->team, stall_among_broadcasts);
}

static void keep_a_lead(struct team_member *me)
{
	int lead = me->rank ? 0 : AHEAD_MIN - 1;

	for (int i = 0; i < lead; i++)
		MUST(broadcast_number(me->group, i));
	/* The others start each broadcast only once the root has ended one that is 30 later. */
	for (int i = 0; i < 2 * AHEAD; i++) {
		if (!me->rank)
			MUST(broadcast_number(me->group, i + lead));
		team_barrier(me, (i + 1) * me->size);
		if (me->rank)
			MUST(broadcast_number(me->group, i));
	}
}

TEST_F(eager, a_root_never_waits_for_a_reader_that_is_not_far_behind)
{
	team_run(&self->team, keep_a_lead);
}

static void scan_in_turn(struct team_member *me)
{
	int sum = 1;

	for (int rank = 0; rank < me->size; rank++) {
		if (rank == me->rank)
			MUST(memtug_scan(me->group, &sum, &sum, 1, MEMTUG_INT32, MEMTUG_SUM));
		team_barrier(me, (rank + 1) * me->size);
	}
	CHECK_EQ(me->rank + 1, sum);
}

TEST_F(eager, a_scan_waits_for_no_higher_rank)
{
	team_run(&self->team, scan_in_turn);
}

static void stall_between_allgathers(struct team_member *me)
{
	struct coll_case cases[] = {
		{ .group = me->group, .kind = MEMTUG_ALLGATHER, .count = 50 },
		numbered_broadcast(me->group, 1),
		{ .group = me->group, .kind = MEMTUG_ALLGATHER, .count = 50, .salt = 2 },
	};

	stall_a_reader(me, cases, 0, 2);
}

TEST_F(eager, an_eager_round_frees_no_staging_buffer)
{
	team_run(&self->team, stall_between_allgathers);
}

static void come_after_the_root_has_gone(struct team_member *me)
{
	struct memtug_peer *root = member_info(me->group, 0).peer;
	struct memtug_group *survivors;

	if (me->rank) {
		team_barrier(me, me->size);
		while (member_info(me->group, 0).peer == root)
			memtug_endpoint_wait(me->endpoint, 10);
	}
	for (int i = 0; i < AHEAD; i++)
		MUST(broadcast_number(me->group, i));
	if (!me->rank) {
		team_barrier(me, me->size);
		team_die(me);
	}
	CHECK_EQ(-ECONNRESET, broadcast_number(me->group, 0));
	MUST(memtug_group_shrink(me->group, &survivors));
	CHECK_EQ(AHEAD, group_info(me->group).collectives);
	CHECK(group_info(survivors).flags & MEMTUG_GROUP_EAGER);
}

TEST_F(eager, what_a_root_has_sent_ahead_outlasts_it)
{
	team_run(&self->team, come_after_the_root_has_gone);
}

static void lose_a_reader(struct team_member *me)
{
	struct memtug_group *survivors;
	int count = 0;

	if (me->rank == me->size - 1)
		team_die(me);
	while (!broadcast_number(me->group, count))
		count++;
	CHECK_EQ(-ECONNRESET, memtug_group_status(me->group));
	CHECK(count <= AHEAD);
	MUST(memtug_group_shrink(me->group, &survivors));
	CHECK(group_info(me->group).collectives <= (uint64_t)count);
	count = (int)group_info(me->group).collectives;
	MUST(memtug_allreduce(survivors, &count, &count, 1, MEMTUG_INT32, MEMTUG_MAX));
	CHECK_EQ(count, group_info(me->group).collectives);
}

TEST_F(eager, a_root_soon_hears_of_a_dead_reader_and_the_survivors_agree)
{
	team_run(&self->team, lose_a_reader);
}

/* Each takes itself for the root, so nobody reads anything. */
static void broadcast_from_all(struct team_member *me)
{
	int word = me->rank, err = memtug_broadcast(me->group, &word, sizeof(word), me->rank);

	CHECK_ERROR(-EBADE, "disagree", err ?: memtug_barrier(me->group));
	team_barrier(me, me->size);
}

TEST_F(eager, a_disagreement_that_nobody_reads_fails_a_later_collective)
{
	team_run(&self->team, broadcast_from_all);
}

/* In the tree, the last member waits for a release that its parent sees no need for. */
static void wait_in_a_barrier_alone(struct team_member *me)
{
	int word = 0, err = me->rank == me->size - 1 ?
				    0 :
				    memtug_broadcast(me->group, &word, sizeof(word), 0);

	CHECK_EQ(-EBADE, err ?: memtug_barrier(me->group));
	team_barrier(me, me->size);
}

TEST_F(eager, a_member_in_another_collective_does_not_hang)
{
	team_run(&self->team, wait_in_a_barrier_alone);
}

static void ask_for_it_on_some(struct team_member *me)
{
	struct memtug_group_options options = { .size = sizeof(options),
						.flags = me->rank ? MEMTUG_GROUP_EAGER : 0 };
	struct memtug_group *group;
	int word = 0;

	MUST(memtug_group_create(me->job, NULL, 0, &options, &group));
	CHECK(!(group_info(group).flags & MEMTUG_GROUP_EAGER));
	team_barrier(me, me->size);
	if (me->rank == 1) {
		MUST(memtug_group_set_timeout(group, 20));
		CHECK_EQ(-ETIME, memtug_broadcast(group, &word, sizeof(word), 1));
	}
	team_barrier(me, 2 * me->size);
}

TEST_F(eager, a_broadcast_is_a_barrier_unless_all_ask_otherwise)
{
	team_run(&self->team, ask_for_it_on_some);
}

TEST_HARNESS_MAIN

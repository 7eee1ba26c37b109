// SPDX-License-Identifier: GPL-2.0
/* The fast path of short blocking collectives must behave exactly as the slow path does. */
#include "harness.h"
#include "team.h"

#define WORDS 9 /* one more than a flag holds */

PLAIN_FIXTURE(fastpath)

static int allreduce_by_slow_path(struct memtug_group *group, const int32_t *send, int32_t *receive,
				  int count)
{
	return memtug_collective_run(group, &(struct memtug_collective){
						    .size = sizeof(struct memtug_collective),
						    .kind = MEMTUG_ALLREDUCE,
						    .send = send,
						    .receive = receive,
						    .count = count,
						    .type = MEMTUG_INT32 });
}

static void take_turns(struct team_member *me)
{
	int ids = me->size * (me->size - 1) / 2;

	for (int turn = 0; turn < 500; turn++) {
		int32_t mine[WORDS], sum[WORDS + 1] = { 0 };
		int count = turn % WORDS + 1, root = turn % me->size;

		for (int i = 0; i < count; i++)
			mine[i] = turn + i + me->rank;
		/* The others run out of polls. */
		if (turn % 50 == me->rank)
			usleep(1000);
		MUST(turn >> me->rank & 1 ? allreduce_by_slow_path(me->group, mine, sum, count) :
					    memtug_allreduce(me->group, mine, sum, count,
							     MEMTUG_INT32, MEMTUG_SUM));
		MUST(memtug_broadcast(me->group, mine, count * sizeof(*mine), root));
		for (int i = 0; i < count; i++) {
			CHECK_EQ(me->size * (turn + i) + ids, sum[i]);
			CHECK_EQ(turn + i + root, mine[i]);
		}
		CHECK_EQ(0, sum[count]);
	}
}

TEST_F(fastpath, members_may_mix_it_with_the_slow_path)
{
	for (int size = 1; size <= 3; size++)
		team_run(&(struct team){ .size = size }, take_turns);
}

static int call_with_difference(struct memtug_group *group, int how, int32_t *words)
{
	int32_t ones[2] = { 1, 1 };

	switch (how) {
	case 0:
		return memtug_barrier(group);
	case 1:
	case 2:
		return memtug_broadcast(group, words, sizeof(*words), how - 1);
	default:
		return memtug_allreduce(group, ones, words, 1 + (how == 4),
					how == 5 ? MEMTUG_UINT32 : MEMTUG_INT32,
					how == 6 ? MEMTUG_MAX : MEMTUG_SUM);
	}
}

static void check_mismatches(struct team_member *me)
{
	static const int pairs[][2] = { { 0, 3 }, { 1, 2 }, { 3, 4 }, { 3, 5 }, { 3, 6 } };

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct memtug_group *group;
		int32_t words[2] = { 0 };

		MUST(memtug_group_duplicate(me->group, &group));
		CHECK_EQ(-EBADE, call_with_difference(group, pairs[i][me->rank], words));
		CHECK(all_zero(words, sizeof(words)));
		memtug_group_destroy(group);
	}
}

TEST_F(fastpath, any_disagreement_is_an_error)
{
	team_run(&(struct team){ .size = 2 }, check_mismatches);
}

static int call_wrongly(struct memtug_group *group, int how)
{
	int64_t words[3] = { 0 };

	switch (how) {
	case 0:
		return memtug_broadcast(group, words, 8, -1);
	case 1:
		return memtug_broadcast(group, words, 8, 1);
	case 2:
		return memtug_allreduce(group, words, words + 1, 2, MEMTUG_INT64, MEMTUG_SUM);
	case 3:
		return memtug_allreduce(group, words, words, 1, MEMTUG_DOUBLE, MEMTUG_AND);
	case 4:
		return memtug_allreduce(group, words, words, 1, MEMTUG_INT64, MEMTUG_USER);
	case 5:
		return memtug_allreduce(group, words, words, 1, -1, MEMTUG_SUM);
	case 6:
		return memtug_allreduce(group, words, NULL, 1, MEMTUG_INT64, MEMTUG_SUM);
	default:
		return memtug_broadcast(group, NULL, 8, 0);
	}
}

static void pass_bad_arguments(struct team_member *me)
{
	for (int how = 0; how < 8; how++) {
		struct memtug_group *group;

		MUST(memtug_group_create(me->job, NULL, 0, NULL, &group));
		CHECK_EQ(how < 6 ? -EINVAL : -EFAULT, call_wrongly(group, how));
		memtug_group_destroy(group);
	}
}

TEST_F(fastpath, bad_arguments_are_refused)
{
	team_run(&(struct team){ .size = 1 }, pass_bad_arguments);
}

TEST_HARNESS_MAIN

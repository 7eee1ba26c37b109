// SPDX-License-Identifier: GPL-2.0
/* Collectives whose blocks differ in length: members that disagree on them, and bad arguments. */
#include "coll_case.h"
#include "harness.h"
#include "noise.h"

#define SIZE 3

PLAIN_FIXTURE(uneven)

/* The text of the error, of whichever member has found it first. */
static void check_disagreement(struct team_member *me, int err, const char *words)
{
	int *found = (int *)me->team->arg;

	CHECK_EQ(-EBADE, err);
	if (strstr(memtug_last_error(), words))
		INCREMENT(*found);
	MUST(memtug_barrier(me->group));
	CHECK(LOAD(*found));
	MUST(memtug_barrier(me->group));
	STORE(*found, 0);
	MUST(memtug_barrier(me->group));
}

static void disagree_on_lengths(struct team_member *me)
{
	static const char *const words[] = {
		"member 2 sends 3 bytes more than member 1 expects",
		"member 0 sends 7 bytes fewer than member 1 expects",
		"several blocks",
	};

	for (size_t how = 0; how < ARRAY_SIZE(words); how++) {
		uint64_t out[SIZE] = { 5, 5, 5 }, in[SIZE] = { 5, 5, 5 };
		char received[64] = { 0 };
		struct memtug_group *group;

		out[1] += (how != 1 && me->rank == 2) * 3;
		in[0] += me->rank == 1 ? how == 1 ? 7 : (how == 2) * 3 : 0;
		MUST(memtug_group_duplicate(me->group, &group));
		check_disagreement(me,
				   memtug_alltoallv(group, noise(0), out, NULL, received, in, NULL),
				   words[how]);
		CHECK(all_zero(received, sizeof(received)));
		memtug_group_destroy(group);
	}
}

static void disagree_on_the_rest(struct team_member *me)
{
	uint64_t counts[SIZE] = { 1, 2, 3 };
	struct memtug_group *groups[4];
	int32_t received[8] = { 0 };
	bool odd = me->rank == 1;

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		MUST(memtug_group_duplicate(me->group, &groups[i]));
	check_disagreement(me,
			   memtug_gatherv(groups[0], noise(0), counts[me->rank], received, counts,
					  NULL, odd),
			   "gatherv, root 1");
	check_disagreement(me,
			   odd ? memtug_allgather(groups[1], noise(0), received, 2) :
				 memtug_allgatherv(groups[1], noise(0), counts[me->rank], received,
						   counts, NULL),
			   "allgather(2 uint8)");
	check_disagreement(me,
			   memtug_reduce_scatterv(groups[2], noise(0), received, counts,
						  MEMTUG_INT32, odd ? MEMTUG_MIN : MEMTUG_SUM),
			   "reduce-scatterv(int32, min)");
	counts[2] += odd;
	check_disagreement(me,
			   memtug_reduce_scatterv(groups[3], noise(0), received, counts,
						  MEMTUG_INT32, MEMTUG_SUM),
			   "member 1 sends 4 bytes more than member 2");
	CHECK(all_zero(received, sizeof(received)));
}

static void disagree(struct team_member *me)
{
	disagree_on_lengths(me);
	disagree_on_the_rest(me);
}

TEST_F(uneven, a_disagreement_is_named_and_writes_nothing)
{
	struct team team = { .size = SIZE, .arg = shared(sizeof(int)) };

	noise(0);
	team_run(&team, disagree);
	team.place = place_round_robin;
	team_run(&team, disagree);
}

static void pass_bad_blocks(struct team_member *me)
{
	const struct {
		uint64_t out_at[2], in[2], in_at[2];
		int err;
	} cases[] = {
		{ { 0, 4 }, { 4, 4 }, { 8, 11 }, -EINVAL },
		{ { 0, 4 }, { 4, 4 }, { 11, 8 }, -EINVAL },
		{ { 0, 4 }, { 4, 4 }, { 4, 0 }, -EINVAL },
		{ { 0, 4 }, { 4, 4 }, { 7, 12 }, -EINVAL },
		{ { 0, 0 }, { 4, 4 }, { 0, 8 }, -EINVAL },
		{ { 0, 4 }, { 4, 4 }, { 8, UINT64_MAX - 2 }, -EOVERFLOW },
		{ { 0, 4 }, { UINT64_MAX, 4 }, { 8, 12 }, -EOVERFLOW },
		{ { 0, 8 }, { 4, 4 }, { 12, 4 }, 0 },
		{ { 0, 0 }, { 4, 4 }, { 8, 4 }, 0 },
		{ { 0, 8 }, { 4, 4 }, { 0, 4 }, 0 },
	};
	const uint64_t fours[2] = { 4, 4 };
	struct memtug_group *group;
	char bytes[16] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		MUST(memtug_group_duplicate(me->group, &group));
		CHECK_EQ(cases[i].err, memtug_alltoallv(group, bytes, fours, cases[i].out_at, bytes,
							cases[i].in, cases[i].in_at));
		memtug_group_destroy(group);
	}
	CHECK_ERROR(-EINVAL, "overlaps another",
		    memtug_allgatherv(me->group, "four", 4, bytes, fours, (uint64_t[]){ 3, 0 }));
	CHECK_ERROR(-EFAULT, "receive buffer's counts",
		    memtug_allgatherv(me->group, bytes, 1, bytes + 1, NULL, NULL));
	CHECK_ERROR(-EFAULT, "send buffer is null",
		    memtug_alltoallv(me->group, NULL, fours, NULL, bytes, fours, NULL));
}

TEST_F(uneven, blocks_may_interleave_but_not_overlap_one_that_is_received)
{
	team_run(&(struct team){ .size = 2 }, pass_bad_blocks);
}

static void change_counts_after_the_start(struct team_member *me)
{
	uint64_t counts[2] = { 1, 2 }, offsets[2] = { 2, 0 };
	struct memtug_request *request;
	char received[4] = "";

	if (me->rank)
		team_barrier(me, 2);
	MUST(memtug_collective_start(me->group,
				     &(struct memtug_collective){
					     .size = sizeof(struct memtug_collective),
					     .kind = MEMTUG_ALLGATHERV,
					     .send = me->rank ? "ab" : "c",
					     .receive = received,
					     .count = counts[me->rank],
					     .receive_counts = counts,
					     .receive_offsets = offsets },
				     NULL, &request));
	memset(counts, 0xff, sizeof(counts));
	memset(offsets, 0xff, sizeof(offsets));
	if (!me->rank)
		team_barrier(me, 2);
	MUST(memtug_request_wait(request, PATIENCE_MS));
	memtug_request_free(request);
	CHECK(!strcmp("abc", received));
}

TEST_F(uneven, counts_and_offsets_are_copied_at_the_start)
{
	team_run(&(struct team){ .size = 2 }, change_counts_after_the_start);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Members that disagree about a new group, or cannot do their part in making it. */
#include <pthread.h>
#include <sys/resource.h>

#include "harness.h"
#include "team.h"

PLAIN_FIXTURE(join)

/* What one rank asks for. A count of 0 is a duplicate of the team's group. */
struct wish {
	int count;
	int ranks[3];
	uint64_t tag;
};

static int create_with(struct team_member *me, const struct wish *wish, struct memtug_group **group)
{
	struct memtug_group_options options = {
		.size = sizeof(options),
		.tag = wish->tag,
		.timeout_ms = PATIENCE_MS,
	};

	if (!wish->count)
		return memtug_group_duplicate(me->group, group);
	return memtug_group_create(me->job, wish->ranks, wish->count, &options, group);
}

/* Nobody leaves before all have their error, and then the right list works at the first try. */
static void try_again(struct team_member *me)
{
	struct memtug_group *group;

	team_barrier(me, me->size);
	MUST(create_with(me, &(struct wish){ me->size, { 0, 1, 2 }, 0 }, &group));
	MUST(memtug_barrier(group));
}

static void disagree(struct team_member *me)
{
	const struct wish *wishes = me->team->arg;
	struct memtug_group *group;

	/* No rank is then so late that the others have found the cycle without it. */
	MUST(memtug_barrier(me->group));
	CHECK_ERROR(-EBADE, "disagree on a new group", create_with(me, &wishes[me->rank], &group));
	try_again(me);
}

#define DISAGREE(name, flags, ...)                                   \
	TEST_F(join, name)                                           \
	{                                                            \
		static const struct wish wishes[] = { __VA_ARGS__ }; \
		team_run(&(struct team){ .size = ARRAY_SIZE(wishes), \
					 .endpoint_flags = (flags),  \
					 .arg = wishes },            \
			 disagree);                                  \
	}

DISAGREE(fails_if_each_lists_itself_first, 0, { 2, { 0, 1 }, 0 }, { 2, { 1, 0 }, 0 })
DISAGREE(fails_if_each_lists_the_other_first_on_shared_endpoints, MEMTUG_ENDPOINT_SHARED,
	 { 2, { 1, 0 }, 0 }, { 2, { 0, 1 }, 0 })
DISAGREE(fails_if_one_tag_differs, 0, { 3, { 0, 1, 2 }, 0 }, { 3, { 0, 1, 2 }, 0 },
	 { 3, { 0, 1, 2 }, 1 })
DISAGREE(fails_if_one_list_is_shorter, 0, { 3, { 0, 1, 2 }, 0 }, { 2, { 0, 1 }, 0 },
	 { 3, { 0, 1, 2 }, 0 })
DISAGREE(fails_if_the_lists_form_a_ring, 0, { 2, { 0, 1 }, 0 }, { 2, { 1, 2 }, 0 },
	 { 2, { 2, 0 }, 0 })
DISAGREE(fails_if_one_splits_instead, 0, { 0 }, { 3, { 0, 1, 2 }, 0 }, { 3, { 0, 1, 2 }, 0 })

TEST_F(join, fails_if_a_tag_differs_on_shared_endpoints_that_have_one_thread)
{
	static const struct wish wishes[] = { { 2, { 0, 1 }, 0 }, { 2, { 0, 1 }, 1 } };

	SKIP_IF(one_thread_skip_reason());
	team_run(&(struct team){ .size = 2,
				 .endpoint_flags = MEMTUG_ENDPOINT_PROGRESS_THREAD,
				 .arg = wishes },
		 disagree);
}

/* Ranks 0 and 1 wait in different groups, and for long enough to look, but only for rank 2. */
static void wait_in_a_chain(struct team_member *me)
{
	struct memtug_group *group;

	if (me->rank == 2)
		usleep(800000);
	if (me->rank)
		MUST(create_with(me, &(struct wish){ 2, { 1, 2 }, 0 }, &group));
	MUST(create_with(me, &(struct wish){ 3, { 0, 1, 2 }, 0 }, &group));
}

TEST_F(join, a_slow_member_is_no_disagreement)
{
	team_run(&(struct team){ .size = 3 }, wait_in_a_chain);
}

static void pass_bad_options(struct team_member *me)
{
	int odd = *(const int *)me->team->arg;
	struct memtug_group_options options = { .size = sizeof(options), .flags = me->rank == odd };
	struct memtug_group *group;

	CHECK_ERROR(me->rank == odd ? -EINVAL : -ECONNABORTED,
		    me->rank == odd ? "flags" : text("member %d had an error", odd),
		    memtug_group_create(me->job, NULL, 0, &options, &group));
	try_again(me);
}

TEST_F(join, one_members_bad_options_are_an_error_on_all)
{
	for (int odd = 0; odd < 2; odd++)
		team_run(&(struct team){ .size = 3, .ungrouped = true, .arg = &odd },
			 pass_bad_options);
}

static void pass_a_bad_list(struct team_member *me)
{
	static const struct wish good = { 3, { 0, 1, 2 }, 0 };
	const struct wish *bad = me->team->arg;
	int odd = bad->ranks[0] == 7 ? 0 : 2;
	struct memtug_group *group;

	if (me->rank == odd)
		CHECK_EQ(-EINVAL, create_with(me, bad, &group));
	else
		CHECK_ERROR(-EBADE, text("member %d had an error", odd),
			    create_with(me, &good, &group));
	try_again(me);
}

TEST_F(join, one_members_invalid_list_is_an_error_on_all)
{
	static const struct wish bad[] = { { 3, { 7, 1, 2 }, 0 }, { 3, { 0, 1, 1 }, 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		team_run(&(struct team){ .size = 3, .ungrouped = true, .arg = &bad[i] },
			 pass_a_bad_list);
}

static void all_pass_a_bad_list(struct team_member *me)
{
	struct memtug_group *group;

	CHECK_EQ(-EINVAL, create_with(me, &(struct wish){ 3, { 0, 1, 1 }, 0 }, &group));
	if (me->rank)
		usleep(700000);
	MUST(create_with(me, &(struct wish){ 2, { 0, 1 }, 0 }, &group));
}

TEST_F(join, an_invalid_list_that_all_pass_does_not_fail_the_next_call)
{
	team_run(&(struct team){ .size = 2, .ungrouped = true }, all_pass_a_bad_list);
}

static void *create_when_cancelled(void *me)
{
	struct memtug_group *group;

	CHECK_EQ(0, pthread_cancel(pthread_self()));
	create_with(me, &(struct wish){ 2, { 0, 1 }, 0 }, &group);
	return NULL;
}

static void *barrier_when_cancelled(void *me)
{
	CHECK_EQ(0, pthread_cancel(pthread_self()));
	memtug_barrier(((struct team_member *)me)->group);
	return NULL;
}

static void cancel_threads(struct team_member *me)
{
	void *(*const bodies[])(void *) = { create_when_cancelled, barrier_when_cancelled };
	struct memtug_group *group;
	void *exit_value;
	pthread_t thread;

	for (size_t i = 0; me->rank && i < ARRAY_SIZE(bodies); i++) {
		CHECK_EQ(0, pthread_create(&thread, NULL, bodies[i], me));
		CHECK_EQ(0, pthread_join(thread, &exit_value));
		CHECK(exit_value == PTHREAD_CANCELED);
	}
	team_barrier(me, me->size);
	CHECK_EQ(me->rank ? -EINTR : -ECONNABORTED, memtug_barrier(me->group));
	if (!me->rank)
		CHECK_EQ(-ECONNABORTED, create_with(me, &(struct wish){ 2, { 0, 1 }, 0 }, &group));
	MUST(create_with(me, &(struct wish){ 2, { 0, 1 }, 0 }, &group));
	MUST(memtug_barrier(group));
}

TEST_F(join, a_thread_can_be_cancelled_in_it_or_in_a_collective)
{
	SKIP_IF(SANITIZED ? "cancelling leaves the sanitizer's marks on the stack that cleans up" :
			    NULL);
	team_run(&(struct team){ .size = 2 }, cancel_threads);
	team_run(&(struct team){ .size = 2, .endpoint_flags = MEMTUG_ENDPOINT_SHARED },
		 cancel_threads);
}

static void run_out_of_descriptors(struct team_member *me)
{
	uint64_t limit = me->rank == 1 ? set_limit(RLIMIT_NOFILE, 3) : 0;
	struct memtug_group *group;

	CHECK_ERROR(me->rank == 1 ? -EMFILE : -ECONNABORTED,
		    me->rank == 1 ? "" : "member 1 had an error of its own: Too many open files",
		    memtug_group_create(me->job, NULL, 0, NULL, &group));
	if (limit)
		set_limit(RLIMIT_NOFILE, limit);
	try_again(me);
}

TEST_F(join, all_hear_that_one_member_has_no_descriptors)
{
	team_run(&(struct team){ .size = 3 }, run_out_of_descriptors);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Making, dividing and ending groups, and the trees that they build. */
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include "coll_case.h"
#include "harness.h"

PLAIN_FIXTURE(group)

static int sum_over(struct memtug_group *group, int value)
{
	MUST(memtug_allreduce(group, &value, &value, 1, MEMTUG_INT32, MEMTUG_SUM));
	return value;
}

static void check_members(struct team_member *me, struct memtug_group *group, const int *ranks,
			  int count)
{
	int seen[TEAM_MAX];

	CHECK_EQ(count, memtug_group_size(group));
	CHECK_EQ(me->rank, ranks[memtug_group_rank(group)]);
	MUST(memtug_allgather(group, &me->rank, seen, sizeof(int)));
	for (int i = 0; i < count; i++) {
		CHECK_EQ(ranks[i], seen[i]);
		CHECK_EQ(ranks[i], memtug_job_rank_of(me->job, member_info(group, i).peer));
	}
	MUST(memtug_barrier(group));
}

static void make_subset(struct team_member *me)
{
	static const int ranks[] = { 4, 0, 3 };
	struct memtug_group *group;

	if (me->rank == 1 || me->rank == 2)
		return;
	for (int i = 0; i < 3; i++) {
		MUST(memtug_group_create(me->job, ranks, 3, NULL, &group));
		check_members(me, group, ranks, 3);
		if (i)
			memtug_group_destroy(group);
	}
}

TEST_F(group, a_subset_in_any_order_needs_nothing_of_the_other_ranks)
{
	team_run(&(struct team){ .size = 5, .ungrouped = true }, make_subset);
}

static void make_of_peers(struct team_member *me)
{
	static const int ranks[] = { 1, 0 };
	struct memtug_peer *peers[2];
	struct memtug_group *group;

	for (int i = 0; i < 2; i++)
		MUST(memtug_job_peer(me->job, ranks[i], &peers[i]));
	MUST(memtug_group_of_peers(me->endpoint, peers, 2, NULL, &group));
	check_members(me, group, ranks, 2);
}

TEST_F(group, can_be_made_of_peers)
{
	team_run(&(struct team){ .size = 2, .ungrouped = true }, make_of_peers);
}

static void split_in_turn(struct team_member *me)
{
	static const int evens[] = { 4, 2, 0 }, odds[] = { 1, 3, 5 };
	int color = me->rank == 6 ? MEMTUG_NO_COLOR : me->rank % 2 * 1000;
	struct memtug_group *part = me->group, *alone, *copy;

	MUST(memtug_group_split(me->group, color, color ? 7 : -me->rank, &part));
	MUST(memtug_group_duplicate(me->group, &copy));
	memtug_group_destroy(me->group);
	CHECK_EQ(21, sum_over(copy, me->rank));
	CHECK_EQ(me->rank, memtug_group_rank(copy));
	CHECK_EQ(me->rank == 6, !part);
	if (!part)
		return;
	check_members(me, part, color ? odds : evens, 3);
	MUST(memtug_group_split(part, me->rank, 0, &alone));
	check_members(me, alone, &me->rank, 1);
}

TEST_F(group, splits_by_color_and_key_and_its_parts_outlive_it)
{
	team_run(&(struct team){ .size = 7 }, split_in_turn);
}

TEST_F(group, splits_across_nodes)
{
	team_run(&(struct team){ .size = 7, .place = place_in_threes }, split_in_turn);
}

/* Each pair of three is a group, and each rank starts with another: blocking calls would hang. */
static void run_overlapping_groups(struct team_member *me)
{
	struct memtug_counter *counter;
	struct coll_case cases[3] = {};

	MUST(memtug_counter_create(me->endpoint, &counter));
	for (int out = 0; out < 3; out++)
		MUST(memtug_group_split(me->group, me->rank == out ? MEMTUG_NO_COLOR : 0, 0,
					&cases[out].group));
	for (int i = 1; i < 3; i++) {
		struct memtug_op op = { .size = sizeof(op), .counter = counter };
		struct coll_case *cc = &cases[(me->rank + i) % 3];

		cc->kind = MEMTUG_ALLREDUCE;
		cc->count = 100000;
		cc->salt = cc - cases;
		coll_case_prepare(cc);
		MUST(memtug_collective_start(cc->group, &cc->args, &op, NULL));
	}
	MUST(memtug_counter_wait(counter, 2, MEMTUG_FOREVER));
	for (int i = 1; i < 3; i++)
		coll_case_finish(&cases[(me->rank + i) % 3], 0);
	memtug_counter_destroy(counter);
}

TEST_F(group, overlapping_groups_run_independently)
{
	team_run(&(struct team){ .size = 3 }, run_overlapping_groups);
}

static void *work_in_thread(void *arg)
{
	static int tags;
	struct team_member *me = arg;
	struct memtug_group_options options = {
		.size = sizeof(options),
		.tag = __atomic_fetch_add(&tags, 1, __ATOMIC_RELAXED),
	};
	struct memtug_group *group;

	MUST(memtug_group_create(me->job, NULL, 0, &options, &group));
	for (uint64_t i = 0; i < scaled(200, 20); i++)
		CHECK_EQ(me->size * (i + options.tag), sum_over(group, (int)(i + options.tag)));
	coll_case_run_all(group, 20000, me->endpoint);
	memtug_group_destroy(group);
	return NULL;
}

static void work_in_threads(struct team_member *me)
{
	pthread_t threads[3];

	for (int i = 0; i < 3; i++)
		CHECK_EQ(0, pthread_create(&threads[i], NULL, work_in_thread, me));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(0, pthread_join(threads[i], NULL));
}

TEST_F(group, threads_of_a_shared_endpoint_each_have_their_own)
{
	team_run(&(struct team){ .size = 2,
				 .settings = COLL_EARLY_MAPPING,
				 .endpoint_flags = MEMTUG_ENDPOINT_SHARED },
		 work_in_threads);
}

static void leave_it_to_the_thread(struct team_member *me)
{
	struct coll_case cc = { .group = me->group, .kind = MEMTUG_ALLREDUCE, .count = 300000 };
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct memtug_request *request;

	coll_case_prepare(&cc);
	MUST(memtug_collective_start(me->group, &cc.args, NULL, &request));
	while (memtug_request_status(request) == -EINPROGRESS && now_ms() < deadline)
		usleep(1000);
	MUST(coll_case_finish(&cc, memtug_request_status(request)));
	memtug_request_free(request);
}

TEST_F(group, a_progress_thread_runs_collectives)
{
	team_run(&(struct team){ .size = 3, .endpoint_flags = MEMTUG_ENDPOINT_PROGRESS_THREAD },
		 leave_it_to_the_thread);
}

static void hold_back(struct team_member *me)
{
	int *arrivals = (int *)me->team->arg;

	for (int turn = 0; turn < me->size; turn++) {
		if (me->rank == turn)
			usleep(5000);
		__atomic_fetch_add(&arrivals[turn], 1, __ATOMIC_RELAXED);
		MUST(memtug_barrier(me->group));
		CHECK_EQ(me->size, __atomic_load_n(&arrivals[turn], __ATOMIC_RELAXED));
	}
}

TEST_F(group, a_barrier_holds_all_until_the_last_comes)
{
	team_run(&(struct team){ .size = 3, .arg = shared(64) }, hold_back);
	team_run(&(struct team){ .size = 7, .place = place_round_robin, .arg = shared(64) },
		 hold_back);
}

/* Ranks 0 to 5 are on one package, and 6 on the other. Of the first, 1, 3 and 5 share a cache. */
static struct memtug_place place_unevenly(int rank)
{
	return (struct memtug_place){ .package = rank == 6, .numa = rank == 6, .cache = rank % 2 };
}

static void check_tree(struct team_member *me)
{
	static const int parents[] = { -1, 0, 0, 1, 0, 1, 0 };
	struct memtug_group *copy;

	MUST(memtug_group_duplicate(me->group, &copy));
	CHECK(group_info(copy).flags & MEMTUG_GROUP_TREE);
	for (int rank = 0; rank < me->size; rank++) {
		CHECK_EQ(parents[rank], member_info(copy, rank).parent);
		CHECK_EQ(rank % 2, member_info(copy, rank).place.cache);
	}
}

TEST_F(group, its_tree_follows_a_made_up_topology)
{
	team_run(&(struct team){ .size = 7, .place = place_unevenly }, check_tree);
}

static void bind_to_one_cpu(int rank)
{
	cpu_set_t cpus;
	int cpu = 0;

	SYS(sched_getaffinity(0, sizeof(cpus), &cpus));
	while (!CPU_ISSET(cpu, &cpus))
		cpu++;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	SYS(sched_setaffinity(0, sizeof(cpus), &cpus));
}

static int64_t cpu_time_ms(void)
{
	struct timespec used;

	SYS(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used));
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

/* Spinning, the seven would share all of the second between them. */
static void wait_for_a_sleeper(struct team_member *me)
{
	long slept = process_status("voluntary_ctxt_switches");
	int64_t used = cpu_time_ms();

	CHECK(group_info(me->group).flags & MEMTUG_GROUP_CROWDED);
	CHECK(member_info(me->group, me->rank).place.package >= 0);
	if (!me->rank)
		sleep(1);
	MUST(memtug_barrier(me->group));
	CHECK(cpu_time_ms() - used < 100);
	CHECK(sum_over(me->group, process_status("voluntary_ctxt_switches") > slept) > 1);
}

TEST_F(group, eight_members_on_one_core_sleep_while_they_wait)
{
	team_run(&(struct team){ .size = 8, .before_joining = bind_to_one_cpu },
		 wait_for_a_sleeper);
}

/* A lost wake-up would cost a second, until the endpoint's housekeeping. */
static void sleep_in_every_round(struct team_member *me)
{
	for (int i = 0; i < 300; i++)
		CHECK_EQ(i * me->size, sum_over(me->group, i));
}

TEST_F(group, members_that_never_spin_are_always_woken)
{
	int64_t start = now_ms();

	team_run(&(struct team){ .size = 3, .settings = "spin_us=0" }, sleep_in_every_round);
	team_run(&(struct team){ .size = 7, .settings = "spin_us=0", .place = place_unevenly },
		 sleep_in_every_round);
	EXPECT_LT(now_ms() - start, PATIENCE_MS);
}

static void make_and_destroy(struct team_member *me)
{
	struct resources before = {};

	for (int i = 0; i < 20; i++) {
		struct memtug_group *copy;

		MUST(memtug_group_duplicate(me->group, &copy));
		CHECK_EQ(me->size, sum_over(copy, 1));
		memtug_group_destroy(copy);
		if (!i)
			before = resources_count();
	}
	CHECK(resources_unchanged(&before));
	MUST(memtug_barrier(me->group));
}

TEST_F(group, leaves_nothing_behind_and_harms_no_slower_member)
{
	team_run(&(struct team){ .size = 3 }, make_and_destroy);
	team_run(&(struct team){ .size = 4, .place = place_in_threes }, make_and_destroy);
}

static void fork_and_release(struct team_member *me)
{
	struct memtug_segment *segment;
	int status;

	MUST(memtug_segment_create(me->group, 1, NULL, &segment));
	*(char *)segment_part(segment, me->rank).data = 7;
	if (!SYS(fork())) {
		memtug_group_destroy(me->group);
		_exit(memtug_segment_destroy(segment));
	}
	SYS(wait(&status));
	CHECK_EQ(0, status);
	CHECK_EQ(2, sum_over(me->group, 1));
	CHECK_EQ(7, *(char *)segment_part(segment, !me->rank).data);
	MUST(memtug_barrier(me->group));
}

TEST_F(group, a_forked_child_may_release_its_copy)
{
	team_run(&(struct team){ .size = 2 }, fork_and_release);
}

static void pass_bad_lists(struct team_member *me)
{
	struct memtug_group_options options = { .size = sizeof(options), .flags = 1 };
	struct memtug_member_info info = { .size = sizeof(info) };
	struct memtug_group *group;
	int rank = me->rank;

	CHECK_ERROR(-EINVAL, "twice",
		    memtug_group_create(me->job, (int[]){ rank, rank }, 2, NULL, &group));
	CHECK_ERROR(-EINVAL, "not among",
		    memtug_group_create(me->job, (int[]){ !rank }, 1, NULL, &group));
	CHECK_EQ(-EINVAL, memtug_group_create(me->job, (int[]){ rank, 2 }, 2, NULL, &group));
	CHECK_EQ(-EINVAL, memtug_group_create(me->job, &rank, 0, NULL, &group));
	CHECK_EQ(-EINVAL, memtug_group_create(me->job, NULL, 2, NULL, &group));
	CHECK_EQ(-EINVAL, memtug_group_create(me->job, NULL, 0, NULL, NULL));
	CHECK_ERROR(-EINVAL, "flags", memtug_group_create(me->job, NULL, 0, &options, &group));
	options = (struct memtug_group_options){ .size = sizeof(options), .timeout_ms = -2 };
	CHECK_ERROR(-EINVAL, "time-out", memtug_group_create(me->job, NULL, 0, &options, &group));
	CHECK_ERROR(-EINVAL, "no peer",
		    memtug_group_of_peers(me->endpoint, (struct memtug_peer *[]){ NULL }, 1, NULL,
					  &group));
	CHECK_EQ(-EINVAL, memtug_group_set_timeout(me->group, 0));
	CHECK_EQ(-EINVAL, memtug_group_member(me->group, 2, &info));
	CHECK_EQ(-EINVAL, memtug_barrier(NULL));
	memtug_group_destroy(NULL);
	MUST(memtug_group_create(me->job, NULL, 0, NULL, &group));
	CHECK_EQ(2, sum_over(group, 1));
}

TEST_F(group, bad_arguments_are_refused_and_change_nothing)
{
	team_run(&(struct team){ .size = 2 }, pass_bad_lists);
}

static void wait_in_callback(int status, void *arg)
{
	static const struct memtug_collective barrier = { .size = sizeof(barrier) };
	struct team_member *me = arg;
	struct memtug_request **request = (struct memtug_request **)me->team->arg + me->rank;
	struct memtug_segment *segment;
	struct memtug_group *group;

	CHECK_EQ(0, status);
	CHECK_EQ(-EDEADLK, memtug_barrier(me->group));
	CHECK_EQ(-EDEADLK, memtug_group_duplicate(me->group, &group));
	CHECK_EQ(-EDEADLK, memtug_group_shrink(me->group, &group));
	CHECK_EQ(-EDEADLK, memtug_group_create(me->job, NULL, 0, NULL, &group));
	CHECK_EQ(-EDEADLK, memtug_segment_create(me->group, 1, NULL, &segment));
	MUST(memtug_collective_start(me->group, &barrier, NULL, request));
}

static void call_back(struct team_member *me)
{
	struct memtug_request **request = (struct memtug_request **)me->team->arg + me->rank;
	struct memtug_op op = { .size = sizeof(op), .done = wait_in_callback, .arg = me };
	struct memtug_collective barrier = { .size = sizeof(barrier) };

	MUST(memtug_collective_start(me->group, &barrier, &op, NULL));
	while (!*request)
		MUST(memtug_endpoint_wait(me->endpoint, PATIENCE_MS));
	/* This one queues behind the callback's. */
	CHECK_EQ(2, sum_over(me->group, 1));
	CHECK_EQ(0, memtug_request_status(*request));
	memtug_request_free(*request);
}

TEST_F(group, a_callback_may_start_a_collective_but_not_wait_for_one)
{
	team_run(&(struct team){ .size = 2, .arg = shared(64) }, call_back);
}

TEST_HARNESS_MAIN

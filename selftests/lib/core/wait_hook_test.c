// SPDX-License-Identifier: GPL-2.0
/* The function that a wait calls while it is idle. */
#include <sched.h>
#include <signal.h>

#include "harness.h"
#include "team.h"

FIXTURE(hook)
{
	struct team team;
};

FIXTURE_VARIANT(hook)
{
	unsigned int flags;
	const char *settings;
};

FIXTURE_VARIANT_ADD(hook, exclusive){ 0, "" };
FIXTURE_VARIANT_ADD(hook, sleeping){ 0, "spin_us=0" };
FIXTURE_VARIANT_ADD(hook, shared){ MEMTUG_ENDPOINT_SHARED, "spin_us=0" };

FIXTURE_SETUP(hook)
{
	test_begin();
	self->team = (struct team){ .size = 2,
				    .endpoint_flags = variant->flags,
				    .settings = variant->settings };
}

CHECKED_TEARDOWN(hook)

#define CALLS 100 /* a second's sleep between two would outlast the test */

static int calls;

static int release_the_other(void *arg)
{
	struct team_member *me = arg;

	CHECK(memtug_endpoint_progress(me->endpoint) >= 0);
	if (++calls == 1)
		ualarm(3000, 3000);
	if (calls == CALLS) {
		ualarm(0, 0);
		team_barrier(me, 2);
	}
	return 0;
}

static void ignore(int signal)
{
}

static void depend_on_the_hook(struct team_member *me)
{
	SYS(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
	if (me->rank)
		team_barrier(me, 2);
	else
		MUST(memtug_endpoint_set_wait_hook(me->endpoint, release_the_other, me));
	MUST(memtug_barrier(me->group));

	MUST(memtug_endpoint_set_wait_hook(me->endpoint, NULL, NULL));
	calls = 0;
	if (me->rank)
		usleep(5000);
	MUST(memtug_barrier(me->group));
	CHECK_EQ(0, calls);
	CHECK_EQ(-EINVAL, memtug_endpoint_set_wait_hook(NULL, NULL, NULL));
}

TEST_F(hook, runs_while_a_collective_waits_until_it_is_removed)
{
	team_run(&self->team, depend_on_the_hook);
}

static int find_nothing(void *arg)
{
	return 0;
}

static void share_one_cpu(int rank)
{
	cpu_set_t cpus, first;
	int cpu = 0;

	SYS(sched_getaffinity(0, sizeof(cpus), &cpus));
	while (!CPU_ISSET(cpu, &cpus))
		cpu++;
	CPU_ZERO(&first);
	CPU_SET(cpu, &first);
	SYS(sched_setaffinity(0, sizeof(first), &first));
}

static void make_a_second_group(struct team_member *me)
{
	struct memtug_group *second;

	CHECK(group_info(me->group).flags & MEMTUG_GROUP_TREE);
	MUST(memtug_endpoint_set_wait_hook(me->endpoint, find_nothing, NULL));
	MUST(memtug_group_duplicate(me->group, &second));
	CHECK(!(group_info(second).flags & MEMTUG_GROUP_TREE));
	MUST(memtug_barrier(second));
}

TEST_F(hook, members_that_share_a_cpu_do_without_a_tree)
{
	self->team.size = 5;
	self->team.place = place_in_a_chain;
	self->team.before_joining = share_one_cpu;
	team_run(&self->team, make_a_second_group);
}

TEST_HARNESS_MAIN

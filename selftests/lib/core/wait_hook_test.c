// SPDX-License-Identifier: GPL-2.0
/* The function that a wait calls while it is idle. */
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

TEST_HARNESS_MAIN

// SPDX-License-Identifier: BSD-2-Clause
/* Learning from a wait's yields whether its CPU is oversubscribed, and when it should sleep. */
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "util/spin.h"

#define SWITCH_NS 2000 /* a yield that is quicker has run nobody else */
#define CONTENDED_YIELDS 2 /* in a row, before the CPU counts as oversubscribed */
#define REVIEW_YIELDS 16 /* after which it must have been contended as often again */
#define YIELDS_MAX 8 /* on such a CPU: a hand-over is cheaper than a sleep, if it comes soon */
#define HOG_NS NS_PER_MS /* from a thread that keeps the CPU this long, a sleeper gets it sooner */
#define HOG_WAITS 16

void spin_init(struct spin_policy *policy, uint64_t spin_us)
{
	*policy = (struct spin_policy){ .spin_us = spin_us };
	spin_set_oversubscribed(policy, false);
}

bool spin_should_sleep(struct spin_policy *policy, struct spin_wait *wait, uint64_t now)
{
	if (!wait->idle_since)
		*wait = (struct spin_wait){ .idle_since = now };
	if (policy->spin_us == UINT64_MAX)
		return false;
	if (policy->sleep_at_once) {
		policy->sleep_at_once--;
		return true;
	}
	if ((now - wait->idle_since) / 1000 >= policy->spin_us ||
	    (policy->oversubscribed && wait->yields >= YIELDS_MAX))
		return true;
	wait->yields++;
	return false;
}

uint64_t spin_yield(uint64_t now)
{
	sched_yield();
	return clock_now() - now;
}

/* How often others have had the CPU since the last call. */
static long count_switches(struct spin_policy *policy)
{
	long before = policy->switches;
	struct rusage usage;

	if (getrusage(RUSAGE_THREAD, &usage))
		return REVIEW_YIELDS;
	policy->switches = usage.ru_nivcsw;
	return labs(policy->switches - before);
}

/*
 * The scheduler often hands a contended CPU straight back, and a burst then would hold up the thread
 * that is being waited for. So one quick yield proves nothing, and they are judged in groups.
 */
static void review_oversubscribed(struct spin_policy *policy, uint64_t took)
{
	bool contended;

	if (took >= HOG_NS) {
		contended = count_switches(policy);
		policy->sleep_at_once = contended ? HOG_WAITS : 0;
	} else if (++policy->yields >= REVIEW_YIELDS) {
		contended = count_switches(policy) >= CONTENDED_YIELDS;
	} else {
		return;
	}
	policy->yields = 0;
	spin_set_oversubscribed(policy, contended);
}

void spin_yielded(struct spin_policy *policy, uint64_t took)
{
	if (policy->oversubscribed) {
		review_oversubscribed(policy, took);
	} else if (took < SWITCH_NS || !count_switches(policy)) {
		policy->yields = 0;
	} else if (++policy->yields == CONTENDED_YIELDS) {
		policy->yields = 0;
		spin_set_oversubscribed(policy, true);
	}
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The policy of every wait: spin, then yield, then sleep.
 *
 * An answer is usually microseconds away, so a wait first polls in bursts. It yields between two
 * bursts, which also shows whether other threads want the CPU. If they do, the CPU is oversubscribed:
 * bursts stop, and the wait sleeps after a few yields. Otherwise it goes on for @spin_us.
 *
 * The caller polls, sleeps and locks. Only spin_yield() may be called with its lock dropped.
 */
#ifndef UTIL_SPIN_H
#define UTIL_SPIN_H

#include "util/clock.h"
#include "util/util.h"

#define SPIN_BURST 2048 /* in loads from a cached line: a few microseconds */

/* What one poll costs, in the same unit. */
enum spin_cost {
	SPIN_LOAD = 1,
	SPIN_PAUSED_LOAD = 8, /* with cpu_relax() */
	SPIN_PROGRESS = 8, /* an idle progress call */
	SPIN_BUSY_PROGRESS = 128, /* one that retries the sends to many peers */
};

struct spin_policy {
	unsigned int burst; /* SPIN_BURST, or 0 while spinning would be wasted */
	bool oversubscribed;
	unsigned int yields; /* contended ones in a row; if oversubscribed, any since the review */
	unsigned int sleep_at_once; /* for this many more waits */
	long switches; /* the thread's involuntary context switches, as last read */
	uint64_t spin_us; /* UINT64_MAX for never to sleep */
};

/* One wait, since it last found work. Start it as all zeroes. */
struct spin_wait {
	uint64_t idle_since;
	unsigned int yields;
};

void spin_init(struct spin_policy *policy, uint64_t spin_us);

/* For a caller that knows before any yield could show it. The next yields may overrule this. */
static inline void spin_set_oversubscribed(struct spin_policy *policy, bool oversubscribed)
{
	policy->oversubscribed = oversubscribed;
	policy->burst = oversubscribed || !policy->spin_us ? 0 : SPIN_BURST;
}

/* How many polls make a burst now. With 0, poll once. */
static force_inline unsigned int spin_polls(const struct spin_policy *policy, enum spin_cost cost)
{
	return policy->burst / cost;
}

/*
 * When the program runs the loop, a few empty polls are no sign that it waits: it reads a queue until
 * that is empty, or tests between computations. So such a loop is judged only in steps of this many.
 */
#define SPIN_STEP 8

/* How many empty progress calls of the program's own loop come before a yield. */
static inline unsigned int spin_program_polls(const struct spin_policy *policy)
{
	return max_u64(spin_polls(policy, SPIN_PROGRESS), SPIN_STEP);
}

/* After a burst that found nothing. If this returns false, yield and poll again. */
bool spin_should_sleep(struct spin_policy *policy, struct spin_wait *wait, uint64_t now);

/* Yields the CPU, and returns how long that took, for spin_yielded(). */
uint64_t spin_yield(uint64_t now);
void spin_yielded(struct spin_policy *policy, uint64_t took);

/* Between two loads of a line that another CPU is about to write, so as not to take it back. */
static force_inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

#endif

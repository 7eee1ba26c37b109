/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing at run time between two ways to move data: the usual one, and an alternative.
 *
 * Which is faster depends on the CPU, the kernel and where the processes run, and a virtual machine
 * hides all three. So the caller times transfers that it makes anyway. The two ways alternate at
 * first. After that the faster one is used, and the slower one is tried again now and then.
 *
 * The caller locks. All zeroes is a tuner that knows nothing.
 */
#ifndef UTIL_AUTOTUNE_H
#define UTIL_AUTOTUNE_H

#include "util/util.h"

#define AUTOTUNE_WARMUP 6 /* turns that alternate, since page faults spoil the first times */
#define AUTOTUNE_SIZES 12

struct autotune {
	uint32_t cost[2]; /* nanoseconds a MiB, indexed by "alternative"; 0 until it is timed */
	uint32_t turns;
	bool alternative; /* it is the faster way */
};

/* An index below AUTOTUNE_SIZES, for each power of two from 64 KiB. */
static inline unsigned int autotune_size_class(uint64_t length)
{
	return min_u64(63 - __builtin_clzll(length >> 16 | 1), AUTOTUNE_SIZES - 1);
}

/* For transfers too short to time them all: whether the next is one of the 1 in @period to time. */
static inline bool autotune_wants_sample(const struct autotune *tuner, uint32_t period)
{
	return tuner->turns < AUTOTUNE_WARMUP || tuner->turns % period == 0;
}

/* Returns whether the next transfer takes the alternative. One in @period takes the slower way. */
static inline bool autotune_choose(struct autotune *tuner, uint32_t period)
{
	uint32_t turn = tuner->turns++;

	return turn < AUTOTUNE_WARMUP ? turn % 2 : tuner->alternative != (turn % period == 0);
}

void autotune_record(struct autotune *tuner, bool alternative, uint64_t length, uint64_t ns);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* Monotonic time in nanoseconds. Neither clock enters the kernel. */
#ifndef UTIL_CLOCK_H
#define UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec clock_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / (1000 * NS_PER_MS)),
				  (long)(ns % (1000 * NS_PER_MS)) };
}

/* Changes once a scheduler tick, 1 to 10 ms, and is cheap enough for every progress call. */
static inline uint64_t clock_coarse(void)
{
	return clock_read(CLOCK_MONOTONIC_COARSE);
}

#endif

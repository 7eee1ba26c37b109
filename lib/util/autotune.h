/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which is faster for a long message between private buffers, when both sides work on it: a kernel
 * path, or the copy pipeline. That differs between CPUs and kernels by a fifth either way, so the
 * receiver times the messages that it gets anyway, and now and then tries the loser again.
 */
#ifndef UTIL_AUTOTUNE_H
#define UTIL_AUTOTUNE_H

#include "util/util.h"

#define GAUGE_CLASSES 12 /* each twice as long as the one before, from 64 KiB */

/* Arrays of two are indexed by "pipeline". All zeroes knows nothing. */
struct gauge {
	struct gauge_class {
		uint32_t cost[2]; /* nanoseconds a MiB */
		uint32_t turns;
	} class[GAUGE_CLASSES];
};

bool gauge_prefers_pipeline(struct gauge *gauge, uint64_t length);
void gauge_record(struct gauge *gauge, uint64_t length, bool pipeline, uint64_t ns);

/* Adds a measurement to a cost in nanoseconds a MiB, which is 0 if it is the first. */
void gauge_blend(uint32_t *cost, uint64_t length, uint64_t ns);

#endif

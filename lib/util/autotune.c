// SPDX-License-Identifier: BSD-2-Clause
/* Keeping the costs of two ways to move data, from timed transfers. */
#include "util/autotune.h"

void autotune_record(struct autotune *tuner, bool alternative, uint64_t length, uint64_t ns)
{
	uint64_t sample = min_u64(ns * 1024 / max_u64(length / 1024, 1) + 1, UINT32_MAX);
	uint32_t *cost = &tuner->cost[alternative];

	/* Noise only ever adds time. So a cost falls at once, and rises more slowly. */
	if (!*cost || sample < *cost)
		*cost = sample;
	else
		*cost += min_u64(sample - *cost, *cost) / 4;
	tuner->alternative = tuner->cost[true] &&
			     (!tuner->cost[false] || tuner->cost[true] <= tuner->cost[false]);
}

// SPDX-License-Identifier: BSD-2-Clause
/* Timing the two ways to move a long message between private buffers. */
#include "util/autotune.h"

#define FIRST_TURNS 6 /* the two ways alternate at first, when page faults spoil some times */
#define RETRY_TURNS 32

static struct gauge_class *class_of(struct gauge *gauge, uint64_t length)
{
	unsigned int class = 63 - __builtin_clzll(length >> 16 | 1);

	return &gauge->class[min_u64(class, GAUGE_CLASSES - 1)];
}

bool gauge_prefers_pipeline(struct gauge *gauge, uint64_t length)
{
	struct gauge_class *class = class_of(gauge, length);
	uint32_t turn = class->turns++;
	bool faster;

	if (turn < FIRST_TURNS)
		return turn % 2 == 0;
	/* A way that has no time was never helped by its sender. The pipeline loses nothing then. */
	faster = !class->cost[false] ||
		 (class->cost[true] && class->cost[true] < class->cost[false]);
	return turn % RETRY_TURNS ? faster : !faster;
}

/* Noise only ever adds time. So a cost falls at once, and rises more slowly. */
void gauge_blend(uint32_t *cost, uint64_t length, uint64_t ns)
{
	uint64_t sample = min_u64(ns * 1024 / max_u64(length / 1024, 1) + 1, UINT32_MAX);

	if (!*cost || sample < *cost)
		*cost = sample;
	else
		*cost += min_u64(sample - *cost, *cost) / 4;
}

void gauge_record(struct gauge *gauge, uint64_t length, bool pipeline, uint64_t ns)
{
	gauge_blend(&class_of(gauge, length)->cost[pipeline], length, ns);
}

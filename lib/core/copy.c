// SPDX-License-Identifier: BSD-2-Clause
/* Timing plain and non-temporal stores against each other. */
#include <stdatomic.h>

#include "util/autotune.h"
#include "core/copy.h"
#include "util/clock.h"

#define FIRST_TURNS 8 /* the two kinds alternate at first */
#define TIMED_TURNS 8
#define RETRY_TURNS 64

struct stores_trial stores_begin(struct stores *stores)
{
	uint32_t turn = stores->turns++;
	bool other = turn < FIRST_TURNS ? turn % 2 : turn % RETRY_TURNS == 0;

	return (struct stores_trial){
		.start = turn < FIRST_TURNS || turn % TIMED_TURNS == 0 ? clock_now() : 0,
		.streaming = stores->streaming != other,
	};
}

void stores_end(struct stores *stores, struct stores_trial trial, uint64_t length)
{
	if (!trial.start)
		return;
	atomic_thread_fence(memory_order_seq_cst);
	gauge_blend(&stores->cost[trial.streaming], length, clock_now() - trial.start);
	/* The reader pays for streaming too, and that is not seen from here. */
	if (stores->turns >= FIRST_TURNS)
		stores->streaming = (uint64_t)stores->cost[true] * 3 / 2 < stores->cost[false];
}

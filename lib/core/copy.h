/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which kind of store to use for data that a peer will read.
 *
 * A plain store has to take its line from the peer's cache, and the peer has to take it back. Where
 * two CPUs share no cache, that is up to four times slower than going through memory with
 * non-temporal stores. Where they share one, it is faster. Processes move, and a virtual machine hides
 * where they are. So the writer times some of the copies that it makes anyway.
 */
#ifndef CORE_COPY_H
#define CORE_COPY_H

#include <stdatomic.h>

#include "util/autotune.h"
#include "util/clock.h"

/* A shorter copy is too quick to time, and gains too little. */
#define STORES_MIN 2048

#define STORES_SAMPLE_PERIOD 8
#define STORES_RETRY_PERIOD 64

struct stores_trial {
	uint64_t start; /* 0 if this copy is not timed */
	bool streaming;
};

/* These two go around a copy. */
static inline struct stores_trial stores_begin(struct autotune *tuner)
{
	uint64_t start = autotune_wants_sample(tuner, STORES_SAMPLE_PERIOD) ? clock_now() : 0;

	return (struct stores_trial){ start, autotune_choose(tuner, STORES_RETRY_PERIOD) };
}

static inline void stores_end(struct autotune *tuner, struct stores_trial trial, uint64_t length)
{
	uint64_t ns;

	if (!trial.start)
		return;
	atomic_thread_fence(memory_order_seq_cst);
	ns = clock_now() - trial.start;
	/* The reader pays for non-temporal stores too, and that is not seen from here. */
	autotune_record(tuner, trial.streaming, length, trial.streaming ? ns * 3 / 2 : ns);
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A doorbell: one bit for each of many writers, which one reader watches through a single word.
 *
 * A writer publishes its data, sets its bit, then sets the summary bit of that bit's word. The
 * reader clears in the opposite order, so it loses no ring. No step can block another writer. But
 * any writer can scribble on it, or die half-way, so the reader takes it as a hint.
 */
#ifndef SHM_DOORBELL_H
#define SHM_DOORBELL_H

#include <stdatomic.h>

#include "util/util.h"

struct doorbell {
	_Atomic uint64_t summary; /* bit n stands for words n, n + 64, ... */
	_Atomic uint64_t words[];
};

static inline uint64_t doorbell_size(uint64_t bits)
{
	return sizeof(struct doorbell) + align_up(bits, 64) / 8;
}

static inline void doorbell_ring(struct doorbell *bell, uint32_t bit)
{
	atomic_fetch_or_explicit(&bell->words[bit / 64], UINT64_C(1) << bit % 64,
				 memory_order_release);
	atomic_fetch_or_explicit(&bell->summary, UINT64_C(1) << bit / 64 % 64,
				 memory_order_release);
}

static inline bool doorbell_rung(const struct doorbell *bell)
{
	return atomic_load_explicit(&bell->summary, memory_order_relaxed);
}

/* Clears the bits below @bits that are set, and calls @answer for each. */
void doorbell_drain(struct doorbell *bell, uint32_t bits, void (*answer)(void *arg, uint32_t bit),
		    void *arg);

#endif

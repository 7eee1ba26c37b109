// SPDX-License-Identifier: BSD-2-Clause
/* The reader's side of a doorbell. */
#include "shm/doorbell.h"

static uint32_t take_lowest(uint64_t *bits)
{
	uint32_t lowest = __builtin_ctzll(*bits);

	*bits &= *bits - 1;
	return lowest;
}

void doorbell_drain(struct doorbell *bell, uint32_t bits, void (*answer)(void *arg, uint32_t bit),
		    void *arg)
{
	uint64_t summary = atomic_exchange_explicit(&bell->summary, 0, memory_order_acquire);

	while (summary) {
		for (uint32_t word = take_lowest(&summary); word * 64 < bits; word += 64) {
			uint64_t rung = atomic_exchange_explicit(&bell->words[word], 0,
								 memory_order_acquire);

			while (rung) {
				uint32_t bit = word * 64 + take_lowest(&rung);

				if (bit < bits)
					answer(arg, bit);
			}
		}
	}
}

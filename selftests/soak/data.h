/* SPDX-License-Identifier: GPL-2.0 */
/* Random choices, and data that its receiver can work out for itself from a 64-bit name. */
#ifndef SOAK_DATA_H
#define SOAK_DATA_H

#include "state.h"

#define LENGTH_MAX (17 * MIB)

uint64_t mix(uint64_t a, uint64_t b);

/* One sequence for each process, for its main thread alone. */
void random_seed(uint64_t seed);
uint64_t random_below(uint64_t sides);

static inline bool one_in(uint64_t sides)
{
	return !random_below(sides);
}

/* Mostly short, and often next to a power of two, where the thresholds lie. */
uint64_t length_of(uint64_t name, uint64_t most);

uint64_t pattern_word(uint64_t name, uint64_t index);
void pattern_fill(void *data, uint64_t name, uint64_t offset, uint64_t length);

/* These return the place of the first wrong byte, or @length. */
uint64_t pattern_compare(const void *data, uint64_t name, uint64_t offset, uint64_t length);
uint64_t bytes_compare(const void *data, const void *expected, uint64_t length);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* Data that every process can recompute from a seed, so that a misplaced byte shows. */
#ifndef SELFTESTS_NOISE_H
#define SELFTESTS_NOISE_H

#include "check.h"

#define NOISE_MAX (5 * MIB)

/* The next number of the sequence that *@state stands for. Any state will do. */
uint64_t random_next(uint64_t *state);

/* NOISE_MAX read-only bytes, at any alignment. */
const unsigned char *noise(uint64_t seed);

/* A copy of the first @length of them, from scratch(). */
unsigned char *noise_copy(uint64_t seed, size_t length);

/* Compare, and report the first difference. */
bool same(const void *expected, const void *seen, size_t length);

bool all_zero(const void *data, size_t length);

#endif

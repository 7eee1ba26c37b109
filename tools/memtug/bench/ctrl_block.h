/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that all ranks share. It starts zeroed, and only its own rank writes to a slot. */
#ifndef CTRL_BLOCK_H
#define CTRL_BLOCK_H

#include <stdatomic.h>

#include "rank.h"

/* Some CPUs fetch cache lines in pairs. */
#define CACHE_PAIR 128

struct rank_slot {
	_Alignas(CACHE_PAIR) atomic_uint barriers;
	_Alignas(CACHE_PAIR) atomic_uint line;
	_Alignas(CACHE_PAIR) char published[PUBLISH_MAX];
};

struct ctrl_block {
	bool has_parent; /* which will print the failure */
	atomic_int status; /* of the first failure */
	char failure[768];

	_Alignas(CACHE_PAIR) atomic_uint arrivals; /* at rank_barrier_all() */
	atomic_uint generation;

	_Alignas(CACHE_PAIR) char broadcast[PUBLISH_MAX];
	struct rank_slot slots[];
};

static inline size_t ctrl_block_size(unsigned int ranks)
{
	return sizeof(struct ctrl_block) + ranks * sizeof(struct rank_slot);
}

#endif

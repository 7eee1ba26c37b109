/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moving parts of a transfer by a DMA engine.
 */
#ifndef MEMTUG_OFFLOAD_H
#define MEMTUG_OFFLOAD_H

#include <linux/sizes.h>

#include "side.h"

/* Fewer bytes in a row than this are left to the CPU. */
#define MEMTUG_OFFLOAD_MIN_BYTES SZ_16K

/* All zeroes is a transfer that uses no engine. */
struct memtug_offload {
	u64 resume; /* the engine is tried while no more than this is left to move */
	u64 bytes; /* that engines have moved */
	bool failed; /* an engine reported an error, or hung */
	struct memtug_offload_step *step;
};

size_t memtug_offload_move(struct memtug_offload *offload, const struct memtug_side *target,
			   const struct memtug_side *source, u64 left);
void memtug_offload_end(struct memtug_offload *offload);

/* Whether the segments are, on average, long enough for an engine. */
static inline bool memtug_offload_suits(const struct memtug_vec *vec)
{
	return vec->length && vec->length >= (u64)vec->nr_segments * MEMTUG_OFFLOAD_MIN_BYTES;
}

static inline bool memtug_offload_is_due(const struct memtug_offload *offload, u64 left)
{
	return left <= offload->resume && left >= MEMTUG_OFFLOAD_MIN_BYTES;
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* Packing kernels: copies of evenly spaced blocks, with a loop for each class of block size. */
#ifndef MEM_PACK_H
#define MEM_PACK_H

#include "util/util.h"

/*
 * Copies @count blocks of @size bytes, first to last. A step is the distance from the start of one
 * block to the start of the next, so it equals @size on a side that is packed. No byte between the
 * blocks is read or written, and nothing need be aligned.
 */
void copy_blocks(void *to, uint64_t to_step, const void *from, uint64_t from_step, uint64_t size,
		 uint64_t count);

#endif

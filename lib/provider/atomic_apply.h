/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic of libfabric's atomics, as the owner of the memory does it. */
#ifndef PROVIDER_ATOMIC_APPLY_H
#define PROVIDER_ATOMIC_APPLY_H

#include "provider.h"

/* The size of one element, or 0 unless @op is defined on @type. Either may be any number. */
size_t atomic_width(unsigned int type, unsigned int op);

/* Whether the operation takes a value to compare with, or a mask. */
static inline bool atomic_compares(unsigned int op)
{
	return op >= FI_CSWAP;
}

/*
 * Changes one element at @target, and leaves its old value in @old. The operation must be defined,
 * and no pointer need be aligned.
 */
void atomic_apply(unsigned int type, unsigned int op, void *target, const void *operand,
		  const void *compare, void *old);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cross-memory attach.
 *
 * The kernel knows nothing of regions, and a pid outlives exec and can be reused. So a move also
 * reads a guard: a word of the owner's that holds a random token for as long as the region is
 * registered. A get reads it after the data, in the same call. A put reads it first.
 *
 * That costs half as much as a short move, or more. A caller that sees the token through a mapping
 * needs the guard only for the pid. Once it has read it, the owner's lifeline shows at the same two
 * moments that the pid is still the owner's: see shm/lifeline.h.
 *
 * Errors are -ESTALE if the guard has changed or gone, -EFAULT for a bad address on either side,
 * and otherwise the kernel's refusal. These functions leave the error text to their callers.
 */
#ifndef MEM_CMA_H
#define MEM_CMA_H

#include <sys/types.h>

#include "mem/device.h"

/* The most bytes in one move: the kernel stops short a little below 2 GiB. */
#define MOVE_MAX (UINT64_C(1) << 30)

struct cma_target {
	pid_t pid;
	uint64_t address;
	uint64_t guard;
	uint64_t token;
};

/* Tries the direction without changing anything. */
int cma_probe(const struct cma_target *target, bool write);

int cma_check_guard(const struct cma_target *target);

/* Unless it is @guarded, this reads the guard only to tell the cause of a failure. */
int cma_move(const struct cma_target *target, bool write, const struct memtug_piece *pieces,
	     unsigned int count, bool guarded);

/* What a refusal means, for a person to read. */
const char *cma_explain(int err);

#endif

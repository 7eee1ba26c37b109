/* SPDX-License-Identifier: BSD-2-Clause */
/* A fence on behalf of other processes, so that their fast paths can do without one. */
#ifndef UTIL_BARRIER_H
#define UTIL_BARRIER_H

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/util.h"

/* Makes this process subject to membarrier_global(). Returns false if that is denied. */
static inline bool membarrier_register(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);
}

/* Has every running thread of the registered processes pass a full fence. */
static inline bool membarrier_global(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
}

#endif

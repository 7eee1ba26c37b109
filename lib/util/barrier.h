/* SPDX-License-Identifier: BSD-2-Clause */
/* A fence on behalf of other processes, so that their fast paths can do without one. */
#ifndef UTIL_BARRIER_H
#define UTIL_BARRIER_H

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/util.h"

/* Lets barrier_everywhere() reach this process. Returns false if that is denied. */
static inline bool barrier_enrol(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);
}

/* Has every running thread of the enrolled processes pass a full fence. */
static inline bool barrier_everywhere(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
}

#endif

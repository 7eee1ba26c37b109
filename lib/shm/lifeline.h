/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lifeline: a word in shared memory that shows, with no system call, that its owner has neither
 * exited nor called exec.
 *
 * It is a robust mutex that the owner's main thread holds, and that nobody ever waits for. The
 * kernel takes the thread's id out of it when the thread ends, and in exec before the address space
 * is replaced. A line that is not held proves nothing: the thread alone may have ended.
 */
#ifndef SHM_LIFELINE_H
#define SHM_LIFELINE_H

#include <linux/futex.h>
#include <stdatomic.h>

#include "util/util.h"

#define LIFELINE_SIZE CACHE_LINE

struct lifeline;

/* Holds the zeroed line at @offset of a file, or returns null if that cannot be done here. */
struct lifeline *lifeline_hold(int fd, uint64_t offset);

/* Any thread may call this, but no forked child. @lifeline may be null. */
void lifeline_release(struct lifeline *lifeline);

/* For a peer, which has mapped the line. */
static force_inline bool lifeline_is_held(const void *line)
{
	return atomic_load_explicit((const _Atomic uint32_t *)line, memory_order_acquire) &
	       FUTEX_TID_MASK;
}

#endif

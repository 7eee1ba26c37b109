/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Hazard words: how an owner waits out the puts that the kernel cannot cut off.
 *
 * A writer stores the region's token in its word, checks that the owner's table still holds that
 * token, writes, and makes the word idle. The owner clears the token, and then waits while any word
 * holds it. So either the writer sees that the region has gone, or the owner sees the writer.
 *
 * That takes a fence on each side. The writer leaves its own out where the owner can supply it with
 * membarrier, which the owner calls only if some word has been armed.
 */
#ifndef SHM_HAZARD_H
#define SHM_HAZARD_H

#include <stdatomic.h>

#include "util/util.h"

#define HAZARD_UNARMED 0
#define HAZARD_IDLE 1 /* which is no token */

/* Once, before the first hazard_enter() that does not fence. */
static inline void hazard_arm(_Atomic uint64_t *word)
{
	atomic_store_explicit(word, HAZARD_IDLE, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
}

static force_inline void hazard_enter(_Atomic uint64_t *word, uint64_t token, bool fence)
{
	atomic_store_explicit(word, token, memory_order_relaxed);
	if (unlikely(fence))
		atomic_thread_fence(memory_order_seq_cst);
	atomic_signal_fence(memory_order_seq_cst);
}

static force_inline void hazard_leave(_Atomic uint64_t *word)
{
	atomic_store_explicit(word, HAZARD_IDLE, memory_order_release);
}

#endif

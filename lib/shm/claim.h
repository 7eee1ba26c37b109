/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two processes share out the chunks of one copy: its owner from the front, a helper from the back.
 *
 * A counter that both could write would have to lie where every peer can write. So each side has a
 * word of its own, which the other only reads. Each stores its claim, fences, and then loads the
 * other's. If the claims meet, at least one side sees it. The helper then backs off, and the owner
 * waits to learn whether it did.
 *
 * The words name the copy by a serial number, so a helper that comes late finds nothing to claim.
 */
#ifndef SHM_CLAIM_H
#define SHM_CLAIM_H

#include <stdatomic.h>

#include "util/util.h"

#define CLAIM_CHUNKS_MAX (UINT32_C(1) << 30)
#define CLAIM_BUSY (UINT32_C(1) << 31) /* the helper has claimed one more than it has landed */

/* One side's view. */
struct claims {
	_Atomic uint64_t *own;
	const _Atomic uint64_t *other;
	uint32_t serial;
	uint32_t total;
	uint32_t done; /* chunks that this side has copied */
};

static inline void claims_publish(const struct claims *claims, uint32_t value)
{
	atomic_store_explicit(claims->own, (uint64_t)claims->serial << 32 | value,
			      memory_order_release);
}

/* Publishes @value. Returns the other side's, or @if_stale if that is about another copy. */
static inline uint32_t claims_exchange(const struct claims *claims, uint32_t value,
				       uint32_t if_stale)
{
	uint64_t word = (uint64_t)claims->serial << 32 | value;

	/* An owner that waits comes here again and again, and must not keep taking the line. */
	if (atomic_load_explicit(claims->own, memory_order_relaxed) != word)
		claims_publish(claims, value);
	atomic_thread_fence(memory_order_seq_cst);
	word = atomic_load_explicit(claims->other, memory_order_acquire);
	return word >> 32 == claims->serial ? (uint32_t)word : if_stale;
}

enum claim {
	CLAIM_GRANTED, /* copy chunk number @done, and count it */
	CLAIM_WAIT, /* the helper may have it */
	CLAIM_FINISHED, /* every chunk has landed */
};

static inline enum claim claim_front(const struct claims *claims)
{
	uint32_t helper = claims_exchange(claims, claims->done + 1, 0);
	uint64_t landed = (uint64_t)claims->done + (helper & ~CLAIM_BUSY);

	if (landed >= claims->total)
		return CLAIM_FINISHED;
	return (helper & CLAIM_BUSY) && landed + 1 == claims->total ? CLAIM_WAIT : CLAIM_GRANTED;
}

/* The owner gives up. Returns whether the helper is done writing; call it again until it is. */
static inline bool claims_close(const struct claims *claims)
{
	return !(claims_exchange(claims, claims->total, 0) & CLAIM_BUSY);
}

/* Whether the helper may copy the last chunk that it has not. Follow it with claim_release(). */
static inline bool claim_back(const struct claims *claims)
{
	uint32_t owner = claims_exchange(claims, claims->done | CLAIM_BUSY, claims->total);

	return (uint64_t)owner + claims->done < claims->total;
}

static inline void claim_release(struct claims *claims, bool landed)
{
	claims->done += landed;
	claims_publish(claims, claims->done);
}

#endif

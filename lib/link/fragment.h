/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fragments: buffers in the sender's segment for payloads that are too long for a ring.
 *
 * A peer frees them just by returning credit, so it cannot damage the pool. The credits setting
 * caps how many one peer can have, so that a slow one cannot take them all.
 *
 * A line is much cheaper to write again once it has left its reader's own cache. So free fragments
 * are taken oldest first, and short payloads go round all the room in each.
 */
#ifndef LINK_FRAGMENT_H
#define LINK_FRAGMENT_H

#include "config/config.h"
#include "shm/slots.h"
#include "util/list.h"

struct link;

/* A cap on the fragments that some links have between them. */
struct fragment_quota {
	uint32_t cap;
	uint32_t used;
	struct list users; /* the links that have any */
};

struct fragment {
	uint32_t next; /* the one sent after it to the same peer, or freed after it */
	uint32_t until; /* it is free once the peer has consumed this position */
	uint32_t start; /* where its payload lies in it */
	uint32_t end;
};

/* Every peer that is sent one of a pool's fragments can read them all. */
struct fragment_pool {
	struct slots slots;
	struct fragment *fragment; /* by slot */
	struct fragment_quota *quota;
	uint32_t idle; /* how many are free; they are chained from oldest to newest */
	uint32_t oldest_idle;
	uint32_t newest_idle;
};

void fragment_quota_init(struct fragment_quota *quota, uint32_t cap);

/* The room that each takes. */
uint64_t fragment_size(const struct config *config);

/* As slots_init(). Release with fragment_pool_destroy(), even after a failure. */
int fragment_pool_init(struct fragment_pool *pool, struct fragment_quota *quota,
		       const struct segment *segment, uint64_t *offset, uint64_t size,
		       uint32_t count);
void fragment_pool_destroy(struct fragment_pool *pool);

/* Returns a slot, or NO_SLOT. One that is not sent goes back with fragment_put(). */
int fragment_get(struct link *link);
void fragment_put(struct link *link, int slot);

/* Finds room for @length bytes in a fragment. The second gives its offset in the pool's segment. */
void fragment_place(struct fragment_pool *pool, int slot, uint64_t length);

static inline uint64_t fragment_offset(const struct fragment_pool *pool, int slot)
{
	return slots_offset(&pool->slots, slot) + pool->fragment[slot].start;
}

/*
 * Returns a slot in which @length bytes have been placed, or NO_SLOT. That is the peer's newest if it
 * has room, so it must be sent before any credit is taken.
 */
int fragment_append(struct link *link, uint64_t length);

/* How many more the peer could get, with none taken back first. */
uint64_t fragment_spare(const struct link *link);

/* Whether the peer has none, because other peers have them all. */
bool fragment_starved(const struct link *link);

/* Whether such a peer could get one now. */
bool fragment_available(struct link *link);

/* Keeps @slot in use until the peer has read everything written so far. */
void fragment_sent(struct link *link, int slot);

/* Takes back those that the peer's credit covers. */
void fragment_reclaim(struct link *link);

/* Takes back every fragment of a peer that has gone. */
void fragment_release_all(struct link *link);

#endif

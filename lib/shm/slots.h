/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool of equal slots in a segment, which takes memory as it grows to its cap.
 *
 * The slot freed last is the next one out, since it is the likeliest to be cached. The book-keeping
 * is private, so that nothing a peer does can damage it.
 */
#ifndef SHM_SLOTS_H
#define SHM_SLOTS_H

#include "shm/segment.h"

struct slots {
	const struct segment *segment;
	uint64_t start;
	uint64_t stride;
	uint64_t backed; /* the segment has memory up to here */
	uint32_t cap;
	uint32_t made; /* slots below this have been handed out at some time */
	uint32_t idle;
	uint32_t *stack; /* the idle slots */
};

/*
 * Lays a pool out at *@offset, and moves that past it. The segment need not exist yet. If it is
 * null, the slots are mere numbers.
 */
int slots_init(struct slots *slots, const struct segment *segment, uint64_t *offset,
	       uint64_t stride, uint32_t cap);
void slots_destroy(struct slots *slots);

/* Returns a slot's index, -ENOSPC at the cap, or -ENOMEM. */
int slots_get(struct slots *slots);

static inline void slots_put(struct slots *slots, uint32_t index)
{
	slots->stack[slots->idle++] = index;
}

static inline uint64_t slots_offset(const struct slots *slots, uint32_t index)
{
	return slots->start + index * slots->stride;
}

static inline void *slots_address(const struct slots *slots, uint32_t index)
{
	return slots->segment->base + slots_offset(slots, index);
}

#endif

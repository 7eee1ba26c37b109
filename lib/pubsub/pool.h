/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A publisher's buffers and its ring: see pubsub/wire.h.
 *
 * A look at the cursors takes their lines from the subscribers. So the pool first grows to one more
 * buffer than the ring holds, and then looks only when none is free, which frees many at once.
 */
#ifndef PUBSUB_POOL_H
#define PUBSUB_POOL_H

#include "pubsub/wire.h"
#include "shm/slots.h"

enum buffer_state {
	BUFFER_FREE,
	BUFFER_BORROWED,
	BUFFER_PUBLISHED,
};

struct pool_buffer {
	enum buffer_state state;
	bool held; /* by a cursor, in the look that is under way */
	uint64_t sequence;
	uint64_t length;
	uint64_t dirty; /* the bytes from here on are zero */
};

struct pool {
	struct segment segment;
	struct pool_head *head;
	struct pool_layout layout;
	struct slots slots;
	struct pool_buffer *buffers; /* by slot */
	uint64_t max_length;
	uint64_t published;
	uint64_t wanted; /* no subscriber wants an earlier sample, as last seen */
	uint32_t borrowed;
	uint32_t ring_index; /* of the next sample */
};

/* @layout has no start and no stride yet. Release with pool_destroy(), even after a failure. */
int pool_create(struct pool *pool, uint64_t max_length, const struct pool_layout *layout);
void pool_destroy(struct pool *pool);

/* Whether one more sample can be borrowed and published without dropping any, as last seen. */
static inline bool pool_has_room(const struct pool *pool)
{
	return pool->published + pool->borrowed - pool->wanted < pool->layout.queue_length;
}

static inline bool pool_needs_look(const struct pool *pool)
{
	return !pool->slots.idle && pool->slots.made > pool->layout.queue_length;
}

/* A look at the cursors: the first call, the second for each cursor, and the third. */
void pool_look_begin(struct pool *pool);
void pool_look_at(struct pool *pool, const struct cursor *cursor);
void pool_look_end(struct pool *pool);

int pool_borrow(struct pool *pool, uint64_t length, void **address);

/* Returns the slot of a borrowed buffer, or -EINVAL. */
int pool_find_borrowed(const struct pool *pool, const void *address);

/* Ends with a fence. */
void pool_publish(struct pool *pool, int slot, uint64_t length);
void pool_discard(struct pool *pool, int slot);

/* Zeroes all that is neither borrowed nor part of a sample in use, before a new subscriber looks. */
void pool_wipe(struct pool *pool);

#endif

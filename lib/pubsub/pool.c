// SPDX-License-Identifier: BSD-2-Clause
/* Lending, publishing and taking back a publisher's buffers. */
#include <stdlib.h>

#include "pubsub/pool.h"
#include "util/error.h"
#include "util/system.h"

int pool_create(struct pool *pool, uint64_t max_length, const struct pool_layout *layout)
{
	uint64_t ring_end = sizeof(struct pool_head) +
			    layout->queue_length * sizeof(struct descriptor);
	uint64_t size = align_up(ring_end, page_size());
	int err;

	*pool = (struct pool){ .layout = *layout, .max_length = max_length };
	if (max_length > PTRDIFF_MAX / 4 / layout->buffers)
		return fail(-ENOMEM, "%u buffers of %ju bytes are more than can be mapped",
			    layout->buffers, (uintmax_t)max_length);
	pool->layout.start = size;
	pool->layout.stride = align_up(max_length,
				       max_length < page_size() ? LINE_PAIR : page_size());
	pool->buffers = calloc(layout->buffers, sizeof(*pool->buffers));
	if (!pool->buffers)
		return fail(-ENOMEM, "no memory for a pool of %u buffers", layout->buffers);
	err = slots_init(&pool->slots, &pool->segment, &size, pool->layout.stride, layout->buffers);
	if (!err)
		err = segment_create(&pool->segment, "memtug-pool", size, 0);
	if (!err)
		err = segment_populate(&pool->segment, 0, ring_end);
	if (err)
		return err;
	pool->head = (struct pool_head *)pool->segment.base;
	pool->head->layout = pool->layout;
	return 0;
}

void pool_destroy(struct pool *pool)
{
	segment_destroy(&pool->segment);
	slots_destroy(&pool->slots);
	free(pool->buffers);
}

void pool_look_begin(struct pool *pool)
{
	pool->wanted = pool->published;
}

/* A subscriber shows its hazard word before it moves on, so the words are read second. */
void pool_look_at(struct pool *pool, const struct cursor *cursor)
{
	uint64_t next = atomic_load_explicit(&cursor->next, memory_order_acquire);
	uint64_t oldest = pool->published - min_u64(pool->published, pool->layout.queue_length);

	pool->wanted = min_u64(pool->wanted, max_u64(next, oldest));
	for (uint32_t i = 0; i < pool->layout.max_held; i++) {
		uint32_t slot = atomic_load_explicit(&cursor->held[i], memory_order_acquire) - 1;

		if (slot < pool->slots.made)
			pool->buffers[slot].held = true;
	}
}

static void free_buffer(struct pool *pool, int slot)
{
	pool->buffers[slot].state = BUFFER_FREE;
	pool->buffers[slot].length = 0;
	slots_put(&pool->slots, slot);
}

void pool_look_end(struct pool *pool)
{
	for (uint32_t slot = 0; slot < pool->slots.made; slot++) {
		struct pool_buffer *buffer = &pool->buffers[slot];

		if (buffer->state == BUFFER_PUBLISHED && buffer->sequence < pool->wanted &&
		    !buffer->held)
			free_buffer(pool, (int)slot);
		buffer->held = false;
	}
}

int pool_borrow(struct pool *pool, uint64_t length, void **address)
{
	int slot = slots_get(&pool->slots);
	struct pool_buffer *buffer;

	if (slot < 0)
		return slot;
	buffer = &pool->buffers[slot];
	buffer->state = BUFFER_BORROWED;
	buffer->length = length;
	buffer->dirty = max_u64(buffer->dirty, length);
	pool->borrowed++;
	*address = slots_address(&pool->slots, slot);
	return 0;
}

int pool_find_borrowed(const struct pool *pool, const void *address)
{
	uint64_t offset = (uintptr_t)address - (uintptr_t)slots_address(&pool->slots, 0);
	uint64_t slot = offset / pool->layout.stride;

	if (slot >= pool->slots.made || offset % pool->layout.stride ||
	    pool->buffers[slot].state != BUFFER_BORROWED)
		return fail(-EINVAL, "%p is no buffer that is borrowed from this publisher",
			    address);
	return (int)slot;
}

void pool_publish(struct pool *pool, int slot, uint64_t length)
{
	struct descriptor *descriptor = &pool->head->ring[pool->ring_index];
	uint64_t stamp = stamp_of(pool->published);

	atomic_store_explicit(&descriptor->stamp, stamp - 1, memory_order_relaxed);
	atomic_thread_fence(memory_order_release);
	atomic_store_explicit(&descriptor->length, length, memory_order_relaxed);
	atomic_store_explicit(&descriptor->buffer, slot, memory_order_relaxed);
	atomic_store_explicit(&descriptor->stamp, stamp, memory_order_release);

	pool->buffers[slot].state = BUFFER_PUBLISHED;
	pool->buffers[slot].sequence = pool->published++;
	pool->buffers[slot].length = length;
	pool->borrowed--;
	if (++pool->ring_index == pool->layout.queue_length)
		pool->ring_index = 0;
	/* A subscriber has read the next buffer's first line, and the next borrower will write it. */
	if (pool->slots.idle)
		prefetch_to_write(
			slots_address(&pool->slots, (int)pool->slots.stack[pool->slots.idle - 1]));
	atomic_thread_fence(memory_order_seq_cst);
}

void pool_discard(struct pool *pool, int slot)
{
	pool->borrowed--;
	free_buffer(pool, slot);
}

void pool_wipe(struct pool *pool)
{
	for (uint32_t slot = 0; slot < pool->slots.made; slot++) {
		struct pool_buffer *buffer = &pool->buffers[slot];

		memset((char *)slots_address(&pool->slots, (int)slot) + buffer->length, 0,
		       buffer->dirty - buffer->length);
		buffer->dirty = buffer->length;
	}
}

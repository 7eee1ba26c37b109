// SPDX-License-Identifier: BSD-2-Clause
/* The parts of a ring's writer that are off the fast path. */
#include "shm/ring.h"

void ring_writer_init(struct ring_writer *ring, void *cells, uint32_t count, uint32_t position)
{
	*ring = (struct ring_writer){
		.cells = cells,
		.mask = count - 1,
		.head = position,
		.limit = position + count,
		.dirty = position,
	};
	/* Any value is some position's stamp, so give each cell that of the lap before. */
	for (uint32_t i = 0; i < count; i++)
		atomic_store_explicit(ring_header(cells, ring->mask, position + i),
				      position + i - count, memory_order_relaxed);
}

bool ring_wrap(struct ring_writer *ring, uint32_t length)
{
	uint32_t room = ring->mask + 1 - (ring->head & ring->mask);

	if (ring_cells(length) <= room || ring->limit - ring->head < room)
		return false;
	/* The cells that the pad skips keep whatever they hold for another lap. */
	ring->dirty = ring->head + room + ring->mask + 1;
	ring_publish(ring, room, RING_PAD);
	return true;
}

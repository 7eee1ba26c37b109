/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A ring of records with one writer and one reader, on any memory.
 *
 * The ring is a power of two of cells, each a cache line. A record takes whole cells: an 8-byte
 * header, then its payload, unbroken. So a payload of up to 56 bytes costs one line transfer.
 *
 * Both sides count cells in a 32-bit position that wraps. A header's stamp is its position, and the
 * reader waits for the stamp that it expects. The writer stores the header last, with release
 * order, and the reader loads it once, with acquire order. The reader never writes to the ring:
 * how its position gets back to the writer, as credit, is up to the layer above.
 *
 * Invariant: the first word of the cell at the writer's position never holds that position's
 * stamp. An old header cannot, but old payload can, so ring_publish() looks before it moves on.
 */
#ifndef SHM_RING_H
#define SHM_RING_H

#include <stdatomic.h>

#include "util/util.h"

#define RING_CELL CACHE_LINE
#define RING_CELLS_MIN 16
#define RING_HEADER sizeof(uint64_t)

#define RING_SHORT_MAX (RING_CELL - RING_HEADER) /* the longest payload of one cell */

/* A record of this kind fills the ring to its end. Other kinds are the user's. */
#define RING_PAD 0

struct ring_writer {
	char *cells;
	uint32_t mask;
	uint32_t head; /* the position of the next record */
	uint32_t limit; /* the first position for which there is no credit */
	uint32_t dirty; /* cells at positions before this may start with old payload */
};

struct ring_reader {
	const char *cells;
	uint32_t mask;
	uint32_t tail; /* the position of the next record */
};

struct ring_record {
	const void *data;
	uint32_t length;
	uint32_t cells;
	uint8_t kind;
	uint8_t id;
};

static inline bool ring_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline uint32_t ring_cells(uint32_t length)
{
	return (RING_HEADER + length + RING_CELL - 1) / RING_CELL;
}

static inline _Atomic uint64_t *ring_header(const char *cells, uint32_t mask, uint32_t position)
{
	return (_Atomic uint64_t *)(cells + (size_t)(position & mask) * RING_CELL);
}

/* Starts an empty ring at @position, with credit for all of it. Nobody may be reading it. */
void ring_writer_init(struct ring_writer *ring, void *cells, uint32_t count, uint32_t position);

/*
 * The longest payload. A record takes at most half the ring, so that the reader may sit on up to a
 * quarter of the credit without ever blocking the writer.
 */
static inline uint32_t ring_max_length(const struct ring_writer *ring)
{
	return min_u64((ring->mask + 1) / 2 * RING_CELL - RING_HEADER, UINT16_MAX);
}

/* The reader has finished with everything before @position, which may predate this ring. */
static inline void ring_credit(struct ring_writer *ring, uint32_t position)
{
	if (ring_before(ring->limit, position + ring->mask + 1))
		ring->limit = position + ring->mask + 1;
}

/* Where the payload of the next record goes. */
static inline void *ring_room(const struct ring_writer *ring)
{
	return (void *)(ring_header(ring->cells, ring->mask, ring->head) + 1);
}

/* Returns room for a payload of at most ring_max_length(), or null: then try ring_wrap(). */
static force_inline void *ring_reserve(struct ring_writer *ring, uint32_t length)
{
	uint32_t cells = ring_cells(length);

	if (unlikely(ring->limit - ring->head < cells))
		return NULL;
	if (cells > 1) {
		if (unlikely((ring->head & ring->mask) + cells > ring->mask + 1))
			return NULL;
		ring->dirty = ring->head + cells + ring->mask + 1;
	}
	return ring_room(ring);
}

/* Pads to the ring's end if a payload of @length would cross it. Returns whether it did. */
bool ring_wrap(struct ring_writer *ring, uint32_t length);

static force_inline void ring_publish(struct ring_writer *ring, uint32_t cells, uint32_t fields)
{
	_Atomic uint64_t *header = ring_header(ring->cells, ring->mask, ring->head);
	uint32_t stamp = ring->head, next = stamp + cells;

	if (unlikely(ring_before(next, ring->dirty))) {
		_Atomic uint64_t *after = ring_header(ring->cells, ring->mask, next);

		if ((uint32_t)atomic_load_explicit(after, memory_order_relaxed) == next)
			atomic_store_explicit(after, next - 1, memory_order_relaxed);
	}
	ring->head = next;
	atomic_store_explicit(header, (uint64_t)fields << 32 | stamp, memory_order_release);
}

/* The upper half of a header. */
static force_inline uint32_t ring_fields(uint8_t kind, uint8_t id, uint32_t length)
{
	return length << 16 | (uint32_t)id << 8 | kind;
}

/* Hands the reader a record of at most the length reserved. */
static force_inline void ring_commit(struct ring_writer *ring, uint8_t kind, uint8_t id,
				     uint32_t length)
{
	ring_publish(ring, ring_cells(length), ring_fields(kind, id, length));
}

/* Returns 1 with the next record, 0 if there is none, or -1 if it would run out of the ring. */
static force_inline int ring_peek(const struct ring_reader *ring, struct ring_record *record)
{
	_Atomic uint64_t *cell = ring_header(ring->cells, ring->mask, ring->tail);
	uint64_t header = atomic_load_explicit(cell, memory_order_acquire);
	uint32_t room = ring->mask + 1 - (ring->tail & ring->mask);

	if ((uint32_t)header != ring->tail)
		return 0;
	record->data = (const void *)(cell + 1);
	record->kind = (uint8_t)(header >> 32);
	record->id = (uint8_t)(header >> 40);
	record->length = header >> 48;
	record->cells = record->kind == RING_PAD ? room : ring_cells(record->length);
	return likely(record->cells <= room) ? 1 : -1;
}

/* Whether ring_peek() would find anything. */
static force_inline bool ring_ready(const struct ring_reader *ring)
{
	return (uint32_t)atomic_load_explicit(ring_header(ring->cells, ring->mask, ring->tail),
					      memory_order_relaxed) == ring->tail;
}

/*
 * Walks a run of records that have one kind and id, and take one cell each. It must stop at the
 * ring's end, which is also the only place where a position can wrap. It consumes nothing.
 */
struct ring_cursor {
	const char *cell;
	uint64_t header; /* that the cell would have, with the shortest payload */
};

static force_inline struct ring_cursor ring_cursor(const struct ring_reader *ring, uint8_t kind,
						   uint8_t id, uint32_t shortest)
{
	return (struct ring_cursor){
		.cell = (const char *)ring_header(ring->cells, ring->mask, ring->tail),
		.header = (uint64_t)ring_fields(kind, id, shortest) << 32 | ring->tail,
	};
}

/*
 * Returns by how much the payload is longer than the shortest. The result is more than
 * RING_SHORT_MAX if the cell holds no record yet, or one of another kind or id, or a shorter one.
 */
static force_inline uint64_t ring_cursor_peek(const struct ring_cursor *cursor)
{
	uint64_t header = atomic_load_explicit((_Atomic uint64_t *)cursor->cell,
					       memory_order_acquire);
	uint64_t difference = header - cursor->header;

	return difference << 16 | difference >> 48;
}

static force_inline void ring_cursor_next(struct ring_cursor *cursor)
{
	cursor->cell += RING_CELL;
	cursor->header++;
}

static inline uint32_t ring_cells_to_end(const struct ring_reader *ring)
{
	return ring->mask + 1 - (ring->tail & ring->mask);
}

/*
 * For a reader that has the next record's length already: whether it lies in the ring, and where.
 */
static inline bool ring_holds(const struct ring_reader *ring, uint32_t cells)
{
	return (ring->tail & ring->mask) + cells - 1 <= ring->mask;
}

static inline const void *ring_payload(const struct ring_reader *ring)
{
	return (const void *)(ring_header(ring->cells, ring->mask, ring->tail) + 1);
}

static inline void ring_consume(struct ring_reader *ring, const struct ring_record *record)
{
	ring->tail += record->cells;
}

#endif

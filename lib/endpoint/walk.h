/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cursor over the pieces of a contiguous, vectored or strided transfer.
 *
 * Everything is checked when it is set up. It never writes to the array that it reads, so a copy of
 * the struct is a place to come back to.
 */
#ifndef ENDPOINT_WALK_H
#define ENDPOINT_WALK_H

#include "os/error.h"

struct walk {
	struct memtug_piece piece; /* what is left of the present one; empty only at the end */
	uint64_t next; /* the number of the piece after it */
	uint64_t total;
	const void *array; /* of pieces or strides, or null */
	size_t array_size;
	bool strided;
	bool owns_array;
	struct memtug_piece first; /* if strided: the first block, */
	struct memtug_piece block; /* the present one, */
	uint64_t row_left; /* and how many follow it in the innermost dimension */
};

int walk_reject_piece(const struct memtug_piece *piece, uint64_t size);

/* @size is the region's. */
static force_inline int walk_check_piece(const struct memtug_piece *piece, uint64_t size)
{
	if (likely(range_within(piece->offset, piece->length, size) &&
		   (piece->buffer || !piece->length) &&
		   piece->length <= UINTPTR_MAX - (uintptr_t)piece->buffer))
		return 0;
	return walk_reject_piece(piece, size);
}

/* @piece has been checked. */
static inline void walk_one(struct walk *walk, const struct memtug_piece *piece)
{
	*walk = (struct walk){ .piece = *piece };
}

int walk_vector(struct walk *walk, const struct memtug_piece *pieces, size_t count, uint64_t size);
int walk_strided(struct walk *walk, const struct memtug_piece *block,
		 const struct memtug_stride *strides, size_t count, uint64_t size);

/* Copies the caller's array, for a transfer that outlasts the call. Undo with walk_release(). */
int walk_keep(struct walk *walk);
void walk_release(struct walk *walk);

static inline bool walk_done(const struct walk *walk)
{
	return !walk->piece.length;
}

/* Moves on by at most the present piece's length. */
void walk_advance(struct walk *walk, uint64_t length);

/* Whether nothing would be left after that. */
bool walk_ends_after(const struct walk *walk, uint64_t length);

/* Takes up to PIECES_MAX pieces of up to *@bytes in all, and sets that to their sum. */
unsigned int walk_take(struct walk *walk, struct memtug_piece *pieces, uint64_t *bytes);

#endif

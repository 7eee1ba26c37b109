/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cursor over the pieces of a contiguous, vectored or strided transfer.
 *
 * Everything is checked when it is set up. It never writes to the array that it reads, so a copy of
 * the struct is a place to come back to.
 */
#ifndef MEM_IOV_ITER_H
#define MEM_IOV_ITER_H

#include "util/error.h"

struct iov_iter {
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

int iov_iter_reject_piece(const struct memtug_piece *piece, uint64_t size);

/* @size is the region's. */
static force_inline int iov_iter_check_piece(const struct memtug_piece *piece, uint64_t size)
{
	if (likely(range_within(piece->offset, piece->length, size) &&
		   (piece->buffer || !piece->length) &&
		   piece->length <= UINTPTR_MAX - (uintptr_t)piece->buffer))
		return 0;
	return iov_iter_reject_piece(piece, size);
}

/* @piece has been checked. */
static inline void iov_iter_one(struct iov_iter *iter, const struct memtug_piece *piece)
{
	/* To clear the members for strides too takes a string instruction that is slow to start. */
	iter->piece = *piece;
	iter->next = iter->total = 0;
	iter->array = NULL;
	iter->array_size = 0;
	iter->strided = iter->owns_array = false;
}

int iov_iter_vector(struct iov_iter *iter, const struct memtug_piece *pieces, size_t count,
		    uint64_t size);
int iov_iter_strided(struct iov_iter *iter, const struct memtug_piece *block,
		     const struct memtug_stride *strides, size_t count, uint64_t size);

/*
 * Copies the caller's array, for a transfer that outlasts the call. Undo with iov_iter_release().
 */
int iov_iter_keep(struct iov_iter *iter);
void iov_iter_release(struct iov_iter *iter);

static inline bool iov_iter_done(const struct iov_iter *iter)
{
	return !iter->piece.length;
}

/* Whether no piece follows the present one. */
static inline bool iov_iter_is_last(const struct iov_iter *iter)
{
	return iter->next == iter->total;
}

/* For a strided transfer: whether its blocks are apart in the region. */
static inline bool iov_iter_has_gaps(const struct iov_iter *iter)
{
	return ((const struct memtug_stride *)iter->array)->remote != iter->first.length;
}

/*
 * Turns a transfer of one piece into a vector with room for @capacity, or returns false for want of
 * memory. Undo with iov_iter_release().
 */
bool iov_iter_make_vector(struct iov_iter *iter, size_t capacity);

/* Adds a checked piece that is not empty to such a vector, and returns how many it has. */
static inline uint64_t iov_iter_append(struct iov_iter *iter, const struct memtug_piece *piece)
{
	((struct memtug_piece *)iter->array)[iter->total] = *piece;
	iter->array_size += sizeof(*piece);
	return ++iter->total;
}

/* Moves on by at most the present piece's length. */
void iov_iter_advance(struct iov_iter *iter, uint64_t length);

/* For a strided one: goes back or forward to @position bytes from its start, short of its end. */
void iov_iter_seek(struct iov_iter *iter, uint64_t position);

/* Whether nothing would be left after that. */
bool iov_iter_ends_after(const struct iov_iter *iter, uint64_t length);

/* Whether any local byte that is left lies in the range. */
bool iov_iter_meets(struct iov_iter iter, struct range range);

/* Blocks of one size that are evenly spaced on both sides, as copy_blocks() wants them. */
struct block_row {
	struct memtug_piece first;
	struct memtug_stride stride;
};

/*
 * Takes as many whole blocks of the innermost dimension as fit in @bytes, which is not 0. If that is
 * none, or the transfer is not strided, it takes what fits of the present piece, as a row of one.
 * Returns the bytes taken.
 */
uint64_t iov_iter_take_row(struct iov_iter *iter, struct block_row *row, uint64_t bytes);

#endif

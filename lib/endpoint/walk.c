// SPDX-License-Identifier: BSD-2-Clause
/* Checking and walking the pieces of a transfer. */
#include <stdlib.h>

#include "copy/device.h"
#include "endpoint/walk.h"

int walk_reject_piece(const struct memtug_piece *piece, uint64_t size)
{
	if (!range_within(piece->offset, piece->length, size))
		return fail(-ERANGE, "%ju bytes at offset %ju lie outside a region of %ju",
			    (uintmax_t)piece->length, (uintmax_t)piece->offset, (uintmax_t)size);
	if (!piece->buffer)
		return fail(-EFAULT, "the local buffer is null");
	return fail(-EOVERFLOW, "%ju bytes at %p wrap around", (uintmax_t)piece->length,
		    piece->buffer);
}

static void shift(struct memtug_piece *block, const struct memtug_stride *stride, uint64_t times)
{
	block->buffer = (char *)block->buffer + stride->local * times;
	block->offset += stride->remote * times;
}

/* Dividing is slow, so it is done once a row. */
static struct memtug_piece next_block(struct walk *walk)
{
	const struct memtug_stride *strides = walk->array;
	uint64_t row = walk->next;

	if (walk->row_left) {
		walk->row_left--;
		shift(&walk->block, strides, 1);
		return walk->block;
	}
	walk->block = walk->first;
	walk->row_left = strides[0].count - 1;
	for (size_t i = 1; i < walk->array_size / sizeof(*strides); i++) {
		row /= strides[i - 1].count;
		shift(&walk->block, &strides[i], row % strides[i].count);
	}
	return walk->block;
}

void walk_advance(struct walk *walk, uint64_t length)
{
	if (length) {
		walk->piece.buffer = (char *)walk->piece.buffer + length;
		walk->piece.offset += length;
		walk->piece.length -= length;
	}
	for (; !walk->piece.length && walk->next < walk->total; walk->next++)
		walk->piece = walk->strided ?
				      next_block(walk) :
				      ((const struct memtug_piece *)walk->array)[walk->next];
}

bool walk_ends_after(const struct walk *walk, uint64_t length)
{
	return length == walk->piece.length && walk->next == walk->total;
}

int walk_vector(struct walk *walk, const struct memtug_piece *pieces, size_t count, uint64_t size)
{
	size_t used = 0;

	if (count && !pieces)
		return fail(-EFAULT, "the array of pieces is null");
	if (count > PTRDIFF_MAX / sizeof(*pieces))
		return fail(-EOVERFLOW, "%zu pieces are more than memory holds", count);
	for (size_t i = 0; i < count; i++) {
		int err = walk_check_piece(&pieces[i], size);

		if (err)
			return fail(err, "piece %zu: %s", i, memtug_last_error());
		if (pieces[i].length)
			used = i + 1;
	}
	/* With the empty ones at the end left out, the last piece is the last to move. */
	*walk = (struct walk){ .total = used,
			       .array = pieces,
			       .array_size = used * sizeof(*pieces) };
	walk_advance(walk, 0);
	return 0;
}

/* Adds the reach of one dimension to *@span. A sum that overflows sticks at the maximum. */
static void extend(uint64_t *span, uint64_t step, uint64_t count)
{
	if (__builtin_mul_overflow(step, count - 1, &step) ||
	    __builtin_add_overflow(*span, step, span))
		*span = UINT64_MAX;
}

int walk_strided(struct walk *walk, const struct memtug_piece *block,
		 const struct memtug_stride *strides, size_t count, uint64_t size)
{
	uint64_t local, remote, total = 1;
	bool empty, countless = false;
	int err;

	if (count > MEMTUG_STRIDES_MAX)
		return fail(-EINVAL, "%zu dimensions are more than %u", count, MEMTUG_STRIDES_MAX);
	if (!block || (count && !strides))
		return fail(-EFAULT, "the block or the array of strides is null");
	local = block->length;
	remote = block->length;
	empty = !block->length;
	for (size_t i = 0; i < count; i++) {
		empty |= !strides[i].count;
		countless |= __builtin_mul_overflow(total, strides[i].count, &total);
		extend(&local, strides[i].local, strides[i].count);
		extend(&remote, strides[i].remote, strides[i].count);
	}
	walk_one(walk,
		 &(struct memtug_piece){ block->buffer, block->offset, empty ? 0 : block->length });
	err = walk_check_piece(&walk->piece, size);
	if (err || empty || !count)
		return err;
	if (!range_within(block->offset, remote, size))
		return fail(-ERANGE, "the last block lies outside a region of %ju bytes",
			    (uintmax_t)size);
	if (countless || local > UINTPTR_MAX - (uintptr_t)block->buffer)
		return fail(-EOVERFLOW, "the blocks are too many, or their local addresses wrap");
	*walk = (struct walk){
		.total = total,
		.array = strides,
		.array_size = count * sizeof(*strides),
		.strided = true,
		.first = *block,
	};
	walk_advance(walk, 0);
	return 0;
}

int walk_keep(struct walk *walk)
{
	void *copy;

	if (walk->next == walk->total)
		return 0;
	copy = malloc(walk->array_size);
	if (!copy)
		return fail(-ENOMEM, "no memory to queue the transfer");
	walk->array = memcpy(copy, walk->array, walk->array_size);
	walk->owns_array = true;
	return 0;
}

void walk_release(struct walk *walk)
{
	if (walk->owns_array)
		free((void *)walk->array);
	walk->owns_array = false;
}

unsigned int walk_take(struct walk *walk, struct memtug_piece *pieces, uint64_t *bytes)
{
	unsigned int count = 0;
	uint64_t taken = 0;

	for (; count < PIECES_MAX && taken < *bytes && !walk_done(walk); count++) {
		pieces[count] = walk->piece;
		pieces[count].length = min_u64(walk->piece.length, *bytes - taken);
		taken += pieces[count].length;
		walk_advance(walk, pieces[count].length);
	}
	*bytes = taken;
	return count;
}

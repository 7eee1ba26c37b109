// SPDX-License-Identifier: BSD-2-Clause
/* Checking and iterating over the pieces of a transfer. */
#include <stdlib.h>

#include "mem/iov_iter.h"

int iov_iter_reject_piece(const struct memtug_piece *piece, uint64_t size)
{
	if (!range_within(piece->offset, piece->length, size))
		return fail(-ERANGE, "%ju bytes at offset %ju lie outside a region of %ju",
			    (uintmax_t)piece->length, (uintmax_t)piece->offset, (uintmax_t)size);
	if (!piece->buffer)
		return fail(-EFAULT, "the local buffer is null");
	return fail(-EOVERFLOW, "%ju bytes at %p wrap around", (uintmax_t)piece->length,
		    piece->buffer);
}

static void shift_block(struct memtug_piece *block, const struct memtug_stride *stride,
			uint64_t times)
{
	block->buffer = (char *)block->buffer + stride->local * times;
	block->offset += stride->remote * times;
}

/* Dividing is slow, so it is done once a row. */
static struct memtug_piece next_block(struct iov_iter *iter)
{
	const struct memtug_stride *strides = iter->array;
	uint64_t row = iter->next;

	if (iter->row_left) {
		iter->row_left--;
		shift_block(&iter->block, strides, 1);
		return iter->block;
	}
	iter->block = iter->first;
	iter->row_left = strides[0].count - 1;
	for (size_t i = 1; i < iter->array_size / sizeof(*strides); i++) {
		row /= strides[i - 1].count;
		shift_block(&iter->block, &strides[i], row % strides[i].count);
	}
	return iter->block;
}

void iov_iter_advance(struct iov_iter *iter, uint64_t length)
{
	if (length) {
		iter->piece.buffer = (char *)iter->piece.buffer + length;
		iter->piece.offset += length;
		iter->piece.length -= length;
	}
	for (; !iter->piece.length && iter->next < iter->total; iter->next++)
		iter->piece = iter->strided ?
				      next_block(iter) :
				      ((const struct memtug_piece *)iter->array)[iter->next];
}

void iov_iter_seek(struct iov_iter *iter, uint64_t position)
{
	const struct memtug_stride *strides = iter->array;
	uint64_t number = position / iter->first.length, in_row = number % strides->count;

	iter->next = number - in_row;
	iter->row_left = 0;
	next_block(iter);
	shift_block(&iter->block, strides, in_row);
	iter->row_left -= in_row;
	iter->next = number + 1;
	iter->piece = iter->block;
	iov_iter_advance(iter, position % iter->first.length);
}

bool iov_iter_ends_after(const struct iov_iter *iter, uint64_t length)
{
	return length == iter->piece.length && iov_iter_is_last(iter);
}

int iov_iter_vector(struct iov_iter *iter, const struct memtug_piece *pieces, size_t count,
		    uint64_t size)
{
	size_t used = 0;

	if (count && !pieces)
		return fail(-EFAULT, "the array of pieces is null");
	if (count > PTRDIFF_MAX / sizeof(*pieces))
		return fail(-EOVERFLOW, "%zu pieces are more than memory holds", count);
	for (size_t i = 0; i < count; i++) {
		int err = iov_iter_check_piece(&pieces[i], size);

		if (err)
			return fail(err, "piece %zu: %s", i, memtug_last_error());
		if (pieces[i].length)
			used = i + 1;
	}
	/* With the empty ones at the end left out, the last piece is the last to move. */
	*iter = (struct iov_iter){ .total = used,
				   .array = pieces,
				   .array_size = used * sizeof(*pieces) };
	iov_iter_advance(iter, 0);
	return 0;
}

/* Adds the extent of one dimension to *@span. A sum that overflows sticks at the maximum. */
static void extend_span(uint64_t *span, uint64_t step, uint64_t count)
{
	if (__builtin_mul_overflow(step, count - 1, &step) ||
	    __builtin_add_overflow(*span, step, span))
		*span = UINT64_MAX;
}

/* Whether a dimension leaves no gap after blocks of @length bytes, on either side. */
static bool stride_is_dense(const struct memtug_stride *stride, uint64_t length)
{
	return stride->count == 1 || (stride->local == length && stride->remote == length);
}

int iov_iter_strided(struct iov_iter *iter, const struct memtug_piece *block,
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
		extend_span(&local, strides[i].local, strides[i].count);
		extend_span(&remote, strides[i].remote, strides[i].count);
	}
	iov_iter_one(iter, &(struct memtug_piece){ block->buffer, block->offset,
						   empty ? 0 : block->length });
	err = iov_iter_check_piece(&iter->piece, size);
	if (err || empty || !count)
		return err;
	if (!range_within(block->offset, remote, size))
		return fail(-ERANGE, "the last block lies outside a region of %ju bytes",
			    (uintmax_t)size);
	if (countless || local > UINTPTR_MAX - (uintptr_t)block->buffer)
		return fail(-EOVERFLOW, "the blocks are too many, or their local addresses wrap");
	/* Longer blocks are quicker on every path. */
	for (; count && stride_is_dense(strides, iter->piece.length); strides++, count--) {
		iter->piece.length *= strides->count;
		total /= strides->count;
	}
	if (!count)
		return 0;
	*iter = (struct iov_iter){
		.total = total,
		.array = strides,
		.array_size = count * sizeof(*strides),
		.strided = true,
		.first = iter->piece,
	};
	iov_iter_advance(iter, 0);
	return 0;
}

int iov_iter_keep(struct iov_iter *iter)
{
	void *copy;

	if (iov_iter_is_last(iter) && !iter->strided)
		return 0;
	copy = malloc(iter->array_size);
	if (!copy)
		return fail(-ENOMEM, "no memory to queue the transfer");
	iter->array = memcpy(copy, iter->array, iter->array_size);
	iter->owns_array = true;
	return 0;
}

bool iov_iter_make_vector(struct iov_iter *iter, size_t capacity)
{
	iter->array = malloc(capacity * sizeof(iter->piece));
	if (!iter->array)
		return false;
	iter->owns_array = true;
	iter->next = iov_iter_append(iter, &iter->piece);
	return true;
}

void iov_iter_release(struct iov_iter *iter)
{
	if (iter->owns_array)
		free((void *)iter->array);
	iter->owns_array = false;
}

bool iov_iter_meets(struct iov_iter iter, struct range range)
{
	for (; !iov_iter_done(&iter); iov_iter_advance(&iter, iter.piece.length))
		if (range_meets(range, iter.piece.buffer, iter.piece.length))
			return true;
	return false;
}

uint64_t iov_iter_take_row(struct iov_iter *iter, struct block_row *row, uint64_t bytes)
{
	uint64_t length = min_u64(iter->piece.length, bytes), more;

	*row = (struct block_row){ .first = iter->piece, .stride.count = 1 };
	row->first.length = length;
	if (iter->strided && length == iter->first.length) {
		/* The blocks may overlap, so their sum may not fit in 64 bits. */
		if (__builtin_mul_overflow(iter->row_left, length, &more) || more > bytes - length)
			more = bytes / length - 1;
		else
			more = iter->row_left;
		row->stride = *(const struct memtug_stride *)iter->array;
		row->stride.count = more + 1;
		shift_block(&iter->block, &row->stride, more);
		iter->row_left -= more;
		iter->next += more;
	}
	iov_iter_advance(iter, length);
	return length * row->stride.count;
}

// SPDX-License-Identifier: BSD-2-Clause
/* Checking a user's iovecs or strides, and making a buffer of them. */
#include <stdlib.h>

#include "mem/runs.h"

static int fail_too_long(void)
{
	return fail(-EOVERFLOW, "the buffers' lengths add up to more than 64 bits");
}

/*
 * Copies the dimensions, with their distances in the message, and returns how many are left: one that
 * only continues the one before is merged into it, since long rows are quicker to pack.
 */
static size_t lay_out_strides(struct memtug_stride *to, const struct memtug_stride *from,
			      size_t count, uint64_t length)
{
	size_t used = 0;

	for (; count; length *= from++->count, count--) {
		uint64_t span;

		if (from->count == 1)
			continue;
		if (used &&
		    !__builtin_mul_overflow(to[used - 1].local, to[used - 1].count, &span) &&
		    span == from->local)
			to[used - 1].count *= from->count;
		else
			to[used++] = (struct memtug_stride){ from->count, from->local, length };
	}
	return used;
}

/* @buffer has its total length, which is not 0. Blocks that leave no gaps make it contiguous. */
static int set_strides(struct buffer *buffer, const void *data, uint64_t block,
		       const struct memtug_stride *strides, size_t count)
{
	struct runs *runs = malloc(sizeof(*runs));
	struct iov_iter iter;
	int err;

	if (!runs)
		return fail(-ENOMEM, "no memory to describe the blocks");
	count = lay_out_strides(runs->strides, strides, count, block);
	err = iov_iter_strided(&iter, &(struct memtug_piece){ (void *)data, 0, block },
			       runs->strides, count, buffer->length);
	if (err || !iter.strided) {
		buffer->base = (char *)data;
		free(runs);
		return err;
	}
	runs->iter = iter;
	runs->mean_length = iter.first.length;
	runs->pack = NULL;
	runs->strided = true;
	buffer->runs = runs;
	return 0;
}

int buffer_init_strided(struct buffer *buffer, const void *data, uint64_t block,
			const struct memtug_stride *strides, size_t count)
{
	bool empty = !block, too_long = false;

	*buffer = (struct buffer){ .length = block };
	if (count > MEMTUG_STRIDES_MAX)
		return fail(-EINVAL, "%zu dimensions are more than %u", count, MEMTUG_STRIDES_MAX);
	if (count && !strides)
		return fail(-EFAULT, "the array of strides is null");
	for (size_t i = 0; i < count; i++) {
		empty |= !strides[i].count;
		too_long |= __builtin_mul_overflow(buffer->length, strides[i].count,
						   &buffer->length);
	}
	if (empty)
		return 0;
	return too_long ? fail_too_long() : set_strides(buffer, data, block, strides, count);
}

/* Whether the iovecs have one length, and rise by one step that leaves gaps. Sets @stride if so. */
static bool vector_is_strided(const struct iovec *iov, size_t count, struct memtug_stride *stride)
{
	uintptr_t address = (uintptr_t)iov[0].iov_base, step = (uintptr_t)iov[1].iov_base - address;
	uintptr_t span;

	if (!address || !iov->iov_len || step <= iov->iov_len ||
	    __builtin_mul_overflow(step, count, &span) || span > UINTPTR_MAX - address)
		return false;
	for (size_t i = 1; i < count; i++) {
		address += step;
		if ((uintptr_t)iov[i].iov_base != address || iov[i].iov_len != iov->iov_len)
			return false;
	}
	*stride = (struct memtug_stride){ .count = count, .local = step };
	return true;
}

/* Sets @buffer to the total length, at the last iovec that is not empty, and counts those. */
static int check_vector(struct buffer *buffer, const struct iovec *iov, size_t count, size_t *used)
{
	struct buffer all = { 0 }, one;
	size_t found = 0;

	for (size_t i = 0; i < count; i++) {
		int err = buffer_init(&one, iov[i].iov_base, iov[i].iov_len);

		if (err)
			return err;
		if (__builtin_add_overflow(all.length, one.length, &all.length))
			return fail_too_long();
		if (one.length) {
			all.base = one.base;
			found++;
		}
	}
	*buffer = all;
	*used = found;
	return 0;
}

static int set_list(struct buffer *buffer, const struct iovec *iov, size_t count, size_t used)
{
	struct runs *runs = malloc(sizeof(*runs) + (used + 1) * sizeof(*runs->run));
	uint64_t end = 0;
	struct run *run;

	if (!runs)
		return fail(-ENOMEM, "no memory for a list of %zu buffers", used);
	runs->mean_length = buffer->length / used;
	runs->pack = NULL;
	runs->strided = false;
	runs->last = 1;
	run = runs->run;
	*run++ = (struct run){ 0 };
	for (size_t i = 0; i < count; i++) {
		end += iov[i].iov_len;
		if (iov[i].iov_len)
			*run++ = (struct run){ iov[i].iov_base, end };
	}
	buffer->base = NULL;
	buffer->runs = runs;
	return 0;
}

int buffer_init_vector(struct buffer *buffer, const struct iovec *iov, size_t count)
{
	struct memtug_stride stride;
	size_t used = 0;
	int err;

	*buffer = (struct buffer){ 0 };
	if (!iov && count)
		return fail(-EFAULT, "the array of buffers is null");
	if (count > 1 && vector_is_strided(iov, count, &stride))
		return buffer_init_strided(buffer, iov->iov_base, iov->iov_len, &stride, 1);
	err = check_vector(buffer, iov, count, &used);
	return err || used < 2 ? err : set_list(buffer, iov, count, used);
}

int buffer_init_generic(struct buffer *buffer, memtug_pack_fn pack, void *arg, uint64_t length)
{
	struct runs *runs;

	*buffer = (struct buffer){ .length = length };
	if (!pack)
		return fail_null("function that packs or unpacks");
	runs = malloc(sizeof(*runs));
	if (!runs)
		return fail(-ENOMEM, "no memory to describe the message");
	runs->mean_length = 0;
	runs->pack = pack;
	runs->strided = false;
	runs->pack_arg = arg;
	buffer->runs = runs;
	return 0;
}

void buffer_free_runs(struct buffer *buffer)
{
	free(buffer->runs);
	buffer->runs = NULL;
}

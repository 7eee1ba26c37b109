// SPDX-License-Identifier: BSD-2-Clause
/* Reading, writing and probing the local bytes of a message, at any offset in it. */
#include "mem/copy.h"
#include "mem/pack.h"
#include "mem/runs.h"
#include "util/system.h"

#define SHORT_RUN_BELOW 1024

/* Each streaming copy ends with a fence. So shorter runs than this are first packed together. */
#define STAGE_SIZE 8192

int buffer_reject(const void *data, uint64_t length)
{
	if (!data)
		return fail(-EFAULT, "the message's data is null");
	return fail(-EOVERFLOW, "%ju bytes at %p wrap around", (uintmax_t)length, data);
}

bool buffer_has_short_runs(const struct buffer *buffer)
{
	return buffer->runs && buffer->runs->mean_length < SHORT_RUN_BELOW;
}

static const struct run *find_run(struct runs *runs, uint64_t offset)
{
	const struct run *run = &runs->run[runs->last];

	while (offset < run[-1].end)
		run--;
	while (offset >= run->end)
		run++;
	runs->last = run - runs->run;
	return run;
}

/* The cursor of strided @runs, at @offset. */
static struct iov_iter *iter_at(struct runs *runs, uint64_t offset)
{
	if (runs->iter.piece.offset != offset || iov_iter_done(&runs->iter))
		iov_iter_seek(&runs->iter, offset);
	return &runs->iter;
}

char *buffer_seek(const struct buffer *buffer, uint64_t offset, uint64_t *length)
{
	const struct memtug_piece *piece;
	const struct run *run;

	if (likely(!buffer->runs))
		return buffer->base + offset;
	if (buffer->runs->strided) {
		piece = &iter_at(buffer->runs, offset)->piece;
		*length = min_u64(*length, piece->length);
		return piece->buffer;
	}
	run = find_run(buffer->runs, offset);
	*length = min_u64(*length, run->end - offset);
	return run->base + (offset - run[-1].end);
}

/* Finds the row of blocks, or else the run, that starts at @offset. Returns its bytes, up to @most. */
static uint64_t buffer_row(const struct buffer *buffer, uint64_t offset, uint64_t most,
			   struct block_row *row)
{
	if (buffer->runs && buffer->runs->strided)
		return iov_iter_take_row(iter_at(buffer->runs, offset), row, most);
	*row = (struct block_row){ .first.length = most, .stride.count = 1 };
	row->first.buffer = buffer_seek(buffer, offset, &row->first.length);
	return row->first.length;
}

static force_inline void copy_rows(struct iov_iter *iter, char *packed, uint64_t length, bool pack)
{
	while (length) {
		struct block_row row;
		uint64_t bytes = iov_iter_take_row(iter, &row, length), size = row.first.length;

		if (pack)
			copy_blocks(packed, size, row.first.buffer, row.stride.local, size,
				    row.stride.count);
		else
			copy_blocks(row.first.buffer, row.stride.local, packed, size, size,
				    row.stride.count);
		packed += bytes;
		length -= bytes;
	}
}

static force_inline void copy_list(struct runs *runs, uint64_t offset, char *packed,
				   uint64_t length, bool pack)
{
	const struct run *run = find_run(runs, offset);
	char *user = run->base + (offset - run[-1].end);

	for (uint64_t end = offset + length;; user = (++run)->base) {
		uint64_t size = min_u64(run->end, end) - offset;

		copy_bytes(pack ? packed : user, pack ? user : packed, size);
		packed += size;
		offset += size;
		if (offset == end)
			break;
	}
	runs->last = run - runs->run;
}

/* Copies @length bytes, at least one, from @runs to @packed, or else back. */
static force_inline void copy_runs(struct runs *runs, uint64_t offset, char *packed,
				   uint64_t length, bool pack)
{
	if (runs->pack)
		runs->pack(packed, offset, length, runs->pack_arg);
	else if (runs->strided)
		copy_rows(iter_at(runs, offset), packed, length, pack);
	else
		copy_list(runs, offset, packed, length, pack);
}

static void pack_runs(struct runs *runs, uint64_t offset, char *to, uint64_t length)
{
	copy_runs(runs, offset, to, length, true);
}

static noinline void stream_staged(struct runs *runs, uint64_t offset, char *to, uint64_t length)
{
	_Alignas(CACHE_LINE) char stage[STAGE_SIZE];

	for (uint64_t done = 0, step; done < length; done += step) {
		/* No line is to be written in two parts. */
		step = min_u64(length - done, STAGE_SIZE - (uintptr_t)(to + done) % CACHE_LINE);
		pack_runs(runs, offset + done, stage, step);
		copy_streaming(to + done, stage, step);
	}
}

static void stream_runs(const struct buffer *buffer, uint64_t offset, char *packed, uint64_t length,
			bool pack)
{
	for (uint64_t done = 0, step; done < length; done += step) {
		char *user;

		step = length - done;
		user = buffer_seek(buffer, offset + done, &step);
		copy_streaming(pack ? packed + done : user, pack ? user : packed + done, step);
	}
}

static bool streams_run_by_run(const struct buffer *buffer)
{
	return !buffer->runs || buffer->runs->mean_length >= STAGE_SIZE;
}

void buffer_read(const struct buffer *buffer, uint64_t offset, void *to, uint64_t length,
		 bool streaming)
{
	if (!length)
		return;
	if (streaming && streams_run_by_run(buffer))
		stream_runs(buffer, offset, to, length, true);
	else if (streaming)
		stream_staged(buffer->runs, offset, to, length);
	else if (buffer->runs)
		pack_runs(buffer->runs, offset, to, length);
	else
		copy_bytes(to, buffer->base + offset, length);
}

void buffer_write(const struct buffer *buffer, uint64_t offset, const void *from, uint64_t length,
		  bool streaming)
{
	length = offset < buffer->length ? min_u64(length, buffer->length - offset) : 0;
	if (!length)
		return;
	if (streaming && streams_run_by_run(buffer))
		stream_runs(buffer, offset, (char *)from, length, false);
	else if (buffer->runs)
		copy_runs(buffer->runs, offset, (char *)from, length, false);
	else
		copy_bytes(buffer->base + offset, from, length);
}

/* From the start of a row's first block to the end of its last. */
static uint64_t row_span(const struct block_row *row)
{
	return (row->stride.count - 1) * row->stride.local + row->first.length;
}

static char *row_block(const struct block_row *row, uint64_t number)
{
	return (char *)row->first.buffer + number * row->stride.local;
}

static bool row_is_bad(const struct block_row *row, bool write)
{
	uint64_t size = row->first.length;

	/* With no whole page in any gap, the span has just the pages of the blocks. */
	if (row->stride.local < size + page_size())
		return memory_probe(row->first.buffer, row_span(row), write) == -EFAULT;
	for (uint64_t i = 0; i < row->stride.count && size >= SHORT_RUN_BELOW; i++)
		if (memory_probe(row_block(row, i), size, write) == -EFAULT)
			return true;
	return false;
}

static bool buffer_has_addresses(const struct buffer *buffer)
{
	return !buffer->runs || !buffer->runs->pack;
}

bool buffer_is_bad(const struct buffer *buffer, uint64_t length, bool write)
{
	struct block_row row;

	for (uint64_t done = 0; done < length && buffer_has_addresses(buffer);) {
		done += buffer_row(buffer, done, length - done, &row);
		if (row_is_bad(&row, write))
			return true;
	}
	return false;
}

static bool row_meets(const struct block_row *row, struct range range)
{
	if (!range_meets(range, row->first.buffer, row_span(row)))
		return false;
	for (uint64_t i = 0; i < row->stride.count; i++)
		if (range_meets(range, row_block(row, i), row->first.length))
			return true;
	return false;
}

bool buffer_meets(const struct buffer *buffer, struct range range)
{
	struct block_row row;

	for (uint64_t done = 0; done < buffer->length && buffer_has_addresses(buffer);) {
		done += buffer_row(buffer, done, buffer->length - done, &row);
		if (row_meets(&row, range))
			return true;
	}
	return false;
}

// SPDX-License-Identifier: BSD-2-Clause
/* The local bytes of a message. */
#include <stdlib.h>

#include "mem/buffer.h"
#include "util/system.h"

struct run {
	char *base;
	uint64_t start; /* its place in the message */
	uint64_t end;
};

struct runs {
	size_t last; /* the one found last, which the next is likely to be near */
	struct run run[];
};

int buffer_reject(const void *data, uint64_t length)
{
	if (!data)
		return fail(-EFAULT, "the message's data is null");
	return fail(-EOVERFLOW, "%ju bytes at %p wrap around", (uintmax_t)length, data);
}

/* Leaves in @buffer the total length, and the address of the last run that is not empty. */
static int check_vector(struct buffer *buffer, const struct iovec *iov, size_t count, size_t *used)
{
	*buffer = (struct buffer){ 0 };
	if (!iov && count)
		return fail(-EFAULT, "the array of buffers is null");
	for (size_t i = 0; i < count; i++) {
		struct buffer one;
		int err = buffer_init(&one, iov[i].iov_base, iov[i].iov_len);

		if (err)
			return err;
		if (__builtin_add_overflow(buffer->length, one.length, &buffer->length))
			return fail(-EOVERFLOW, "the buffers' lengths add up to more than 64 bits");
		if (one.length) {
			buffer->base = one.base;
			++*used;
		}
	}
	return 0;
}

int buffer_init_vector(struct buffer *buffer, const struct iovec *iov, size_t count)
{
	uint64_t start = 0;
	size_t used = 0;
	struct run *run;
	int err = check_vector(buffer, iov, count, &used);

	if (err || used < 2)
		return err;
	buffer->base = NULL;
	buffer->runs = malloc(sizeof(*buffer->runs) + used * sizeof(*run));
	if (!buffer->runs)
		return fail(-ENOMEM, "no memory for a list of %zu buffers", used);
	buffer->runs->last = 0;
	run = buffer->runs->run;
	for (size_t i = 0; i < count; start += iov[i++].iov_len)
		if (iov[i].iov_len)
			*run++ = (struct run){ iov[i].iov_base, start, start + iov[i].iov_len };
	return 0;
}

void buffer_free_runs(struct buffer *buffer)
{
	free(buffer->runs);
	buffer->runs = NULL;
}

char *buffer_seek(const struct buffer *buffer, uint64_t offset, uint64_t *length)
{
	struct runs *runs = buffer->runs;
	const struct run *run;

	if (likely(!runs))
		return buffer->base + offset;
	for (run = &runs->run[runs->last]; offset < run->start; run--)
		;
	while (offset >= run->end)
		run++;
	runs->last = run - runs->run;
	*length = min_u64(*length, run->end - offset);
	return run->base + (offset - run->start);
}

static void buffer_copy_range(void *to, const void *from, uint64_t length, bool streaming)
{
	if (streaming)
		copy_streaming(to, from, length);
	else
		copy_bytes(to, from, length);
}

void buffer_read(const struct buffer *buffer, uint64_t offset, void *to, uint64_t length,
		 bool streaming)
{
	for (uint64_t done = 0, step; done < length; done += step) {
		const char *from;

		step = length - done;
		from = buffer_seek(buffer, offset + done, &step);
		buffer_copy_range((char *)to + done, from, step, streaming);
	}
}

void buffer_write(const struct buffer *buffer, uint64_t offset, const void *from, uint64_t length,
		  bool streaming)
{
	length = offset < buffer->length ? min_u64(length, buffer->length - offset) : 0;
	for (uint64_t done = 0, step; done < length; done += step) {
		char *to;

		step = length - done;
		to = buffer_seek(buffer, offset + done, &step);
		buffer_copy_range(to, (const char *)from + done, step, streaming);
	}
}

bool buffer_is_bad(const struct buffer *buffer, uint64_t length, bool write)
{
	for (uint64_t done = 0, step; done < length; done += step) {
		char *start;

		step = length - done;
		start = buffer_seek(buffer, done, &step);
		if (memory_probe(start, step, write) == -EFAULT)
			return true;
	}
	return false;
}

bool buffer_meets(const struct buffer *buffer, struct range range)
{
	for (uint64_t done = 0, step; done < buffer->length; done += step) {
		const char *start;

		step = buffer->length - done;
		start = buffer_seek(buffer, done, &step);
		if (range_meets(range, start, step))
			return true;
	}
	return false;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The local bytes of a message: one run, or the user's iovecs laid end to end. */
#ifndef MEM_BUFFER_H
#define MEM_BUFFER_H

#include <sys/uio.h>

#include "mem/copy.h"
#include "util/error.h"

struct buffer {
	char *base; /* if it is one run */
	uint64_t length;
	struct runs *runs; /* otherwise */
};

int buffer_reject(const void *data, uint64_t length);

static force_inline int buffer_init(struct buffer *buffer, const void *data, uint64_t length)
{
	*buffer = (struct buffer){ .base = (char *)data, .length = length };
	if (likely((data || !length) && length <= UINTPTR_MAX - (uintptr_t)data))
		return 0;
	return buffer_reject(data, length);
}

/* Copies the array. Undo with buffer_release(), unless this fails. */
int buffer_init_vector(struct buffer *buffer, const struct iovec *iov, size_t count);
void buffer_free_runs(struct buffer *buffer);

static inline void buffer_release(struct buffer *buffer)
{
	if (unlikely(buffer->runs))
		buffer_free_runs(buffer);
}

/* The address of the byte at @offset. Lowers *@length to what is contiguous from there. */
char *buffer_seek(const struct buffer *buffer, uint64_t offset, uint64_t *length);

void buffer_read(const struct buffer *buffer, uint64_t offset, void *to, uint64_t length,
		 bool streaming);

/* Drops what lies beyond the buffer's end. */
void buffer_write(const struct buffer *buffer, uint64_t offset, const void *from, uint64_t length,
		  bool streaming);

/* Whether some of the first @length bytes are not there to be read, or written. */
bool buffer_is_bad(const struct buffer *buffer, uint64_t length, bool write);

bool buffer_meets(const struct buffer *buffer, struct range range);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* The local bytes of a message: one run, the user's iovecs or strided blocks, or what a function packs. */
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

/* These copy any array. Undo with buffer_release(), unless they fail. */
int buffer_init_vector(struct buffer *buffer, const struct iovec *iov, size_t count);
int buffer_init_strided(struct buffer *buffer, const void *data, uint64_t block,
			const struct memtug_stride *strides, size_t count);
int buffer_init_generic(struct buffer *buffer, memtug_pack_fn pack, void *arg, uint64_t length);
void buffer_free_runs(struct buffer *buffer);

static inline void buffer_release(struct buffer *buffer)
{
	if (unlikely(buffer->runs))
		buffer_free_runs(buffer);
}

/* Whether its runs are so short that to hand each to the kernel would cost more than to pack them. */
bool buffer_has_short_runs(const struct buffer *buffer);

/* The address of the byte at @offset. Lowers *@length to what is contiguous from there. The runs must not be short. */
char *buffer_seek(const struct buffer *buffer, uint64_t offset, uint64_t *length);

void buffer_read(const struct buffer *buffer, uint64_t offset, void *to, uint64_t length,
		 bool streaming);

/* Drops what lies beyond the buffer's end. */
void buffer_write(const struct buffer *buffer, uint64_t offset, const void *from, uint64_t length,
		  bool streaming);

/*
 * Whether some of the first @length bytes are not there to be read, or written. It passes over short
 * blocks that lie pages apart, which would take a system call each and are never given to the kernel.
 */
bool buffer_is_bad(const struct buffer *buffer, uint64_t length, bool write);

bool buffer_meets(const struct buffer *buffer, struct range range);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* Buffers from malloc, mmap or the library's allocator, with guard bytes on both sides. */
#ifndef SOAK_BUFFER_H
#define SOAK_BUFFER_H

#include <sys/uio.h>

#include "state.h"

#define PARTS_MAX 4

struct buffer {
	char *data; /* null if there is none */
	uint64_t length;
	char *block;
	uint64_t block_length;
	enum {
		FROM_MALLOC,
		FROM_MMAP,
		FROM_ALLOCATOR
	} source;
};

/* @alignment is 1 or 8. */
void buffer_make(struct buffer *buffer, uint64_t length, unsigned int alignment);
void buffer_make_filled(struct buffer *buffer, uint64_t length, uint64_t name);

/* Checks the guards, and spoils the data so that whoever still reads it gets wrong bytes. */
void buffer_free(struct buffer *buffer);

/* Takes over a buffer that nobody may write any more, and checks some time later that nobody has. */
void buffer_quarantine(struct buffer *buffer, const char *what);
void quarantine_clear(void);

/* Cuts it at random places, and returns the number of parts. */
size_t buffer_split(const struct buffer *buffer, struct iovec parts[PARTS_MAX]);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A test's buffers in one rank. Rank 0, the origin, keeps the time. For gets, puts and atomics it
 * operates on the first buffer of rank 1, the owner, which registers that as a region.
 */
#ifndef BUFFERS_H
#define BUFFERS_H

#include "rank.h"

enum {
	ORIGIN,
	OWNER
};

enum memory {
	MEMORY_MALLOC,
	MEMORY_SHARED, /* from the library's allocator */
	MEMORY_KINDS,
};

enum operation {
	GET,
	PUT,
	FETCH_ADD,
};

extern const char *const memory_names[MEMORY_KINDS];

struct buffers {
	struct rank *rank;
	enum memory memory;
	unsigned char *data;
	uint64_t size; /* of one buffer */
	uint64_t stride; /* from one to the next */
	uint64_t transfers;
	bool registered;
};

static inline void *buffer_at(const struct buffers *buffers, unsigned int index)
{
	return buffers->data + index * buffers->stride;
}

/* The measuring ranks make each of these calls together. */
void buffers_alloc(struct buffers *buffers, struct rank *rank, enum memory memory, uint64_t size,
		   unsigned int buffer_count);
void buffers_free(struct buffers *buffers);

/*
 * Registers the region. Both ranks get 0, or -EOPNOTSUPP if no allowed path reaches it; the origin's
 * memtug_last_error() then says why.
 */
int buffers_register(struct buffers *buffers);
void buffers_deregister(struct buffers *buffers);

/* Moves fresh data and checks it. In the origin, returns how long the move took in ns. */
uint64_t buffers_transfer(struct buffers *buffers, enum operation operation, enum waiting owner);

#endif

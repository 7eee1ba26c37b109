/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers in each rank. The owner's first can be a region, which the origin operates on. */
#ifndef WINDOW_H
#define WINDOW_H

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

struct window {
	struct rank *rank;
	enum memory memory;
	unsigned char *data;
	uint64_t size; /* of one buffer */
	uint64_t stride; /* from one to the next */
	uint64_t transfers;
	bool exposed;
};

static inline void *window_buffer(const struct window *window, unsigned int index)
{
	return window->data + index * window->stride;
}

/* The measuring ranks make each of these calls together. */
void window_open(struct window *window, struct rank *rank, enum memory memory, uint64_t size,
		 unsigned int buffers);
void window_close(struct window *window);

/*
 * Makes the region. Both ranks get 0, or -EOPNOTSUPP if no allowed path reaches it; the origin's
 * memtug_last_error() then says why.
 */
int window_expose(struct window *window);
void window_withdraw(struct window *window);

/* Moves fresh data and checks it. In the origin, returns how long the move took in ns. */
uint64_t window_transfer(struct window *window, enum operation operation, enum waiting owner);

#endif

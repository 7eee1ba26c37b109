/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer in each rank. The owner's is a region, which the origin gets from and puts to. */
#ifndef WINDOW_H
#define WINDOW_H

#include "rank.h"

enum {
	ORIGIN,
	OWNER
};

enum memory {
	MEMORY_MALLOC,
	MEMORY_SHARED, /* from memtug_memory_alloc() */
	MEMORY_KINDS,
};

extern const char *const memory_names[MEMORY_KINDS];

struct window {
	struct rank *rank;
	enum memory memory;
	void *data;
	uint64_t size;
	uint64_t transfers;
	struct memtug_region *region; /* in the owner */
	struct memtug_remote *remote; /* in the origin */
};

/*
 * Both ranks make each of these calls together, and get the same result.
 *
 * Opening returns 0, or -EOPNOTSUPP if no allowed path reaches the region; the origin's
 * memtug_last_error() then says why. Either way, close the window.
 */
int window_open(struct window *window, struct rank *rank, enum memory memory, uint64_t size);
void window_close(struct window *window);

/* Withdraws the region and keeps the buffers. */
void window_withdraw(struct window *window);

/* The path that a transfer would take now. @access is MEMTUG_ACCESS_READ for a get. */
int window_path(struct window *window, unsigned int access);

/* Moves fresh data and checks it. In the origin, returns how long the move took in ns. */
uint64_t window_transfer(struct window *window, unsigned int access, enum waiting owner);

#endif

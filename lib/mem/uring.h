/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copies by the module that run in the background, as io_uring commands.
 *
 * The ring is made on first use, so a program that never asks for one never calls io_uring. If
 * io_uring is denied, then or later, the ring is given up for good and callers use ioctls.
 */
#ifndef MEM_URING_H
#define MEM_URING_H

#include "mem/device.h"

/* The status of a copy that the ring could not finish, and that an ioctl may. */
#define URING_REDO 1

/* @status is 0, -ESTALE, -EFAULT or URING_REDO. */
typedef void (*uring_done_fn)(void *tag, int status);

/* All zeroes is a ring that has not been made. */
struct uring {
	struct uring_state *state;
	uring_done_fn done; /* set it before the first copy is queued */
	uint64_t dma_threshold; /* likewise: copies from this length ask for a DMA engine */
	unsigned int busy; /* copies whose buffers the kernel may still use */
	int error; /* why it has been given up */
};

/* Returns how many more copies can be queued, or why none ever can. */
int uring_room(struct uring *uring, const struct device *device);

/* Needs room. Nothing happens until uring_run(), and nothing at all if this returns false. */
bool uring_queue(struct uring *uring, const struct device *device,
		 const struct device_target *target, bool write, const struct memtug_piece *piece,
		 void *tag);

/* Submits all that is queued with one system call, and reports what has ended. Returns how many. */
int uring_run(struct uring *uring);

/* Like uring_run(), but first waits a moment if nothing has ended. */
void uring_wait(struct uring *uring);

/* Asks the kernel to stop every copy. Each is still reported. */
void uring_cancel(struct uring *uring);

/* It must not be busy. */
void uring_destroy(struct uring *uring);

#endif

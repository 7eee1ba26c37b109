/* SPDX-License-Identifier: GPL-2.0 */
/* As much of io_uring as the tests need, by system calls alone. */
#ifndef SELFTESTS_MODULE_RING_H
#define SELFTESTS_MODULE_RING_H

#include <linux/io_uring.h>
#include <stdbool.h>

#include "device.h"

#define RING_ENTRIES 128

struct ring {
	int fd;
	struct io_uring_params params;
	char *queues;
	size_t queues_size;
	char *entries;
	size_t entry_size;
	unsigned int tail;
};

/* Whether this process may use io_uring, and the module takes commands from it. */
bool rings_work(const struct memtug_ioc_info *info);

/* @flags are IORING_SETUP_* bits. Returns 0 or -errno. */
int ring_open(struct ring *ring, unsigned int flags);
void ring_close(struct ring *ring);

/* The next entry, zeroed. It may be changed until it is submitted. */
struct io_uring_sqe *ring_queue(struct ring *ring);

/* Queue a copy, with its address as the entry's user data. */
struct io_uring_sqe *ring_queue_copy(struct ring *ring, int device, struct memtug_ioc_copy *copy);

/* In one system call, submit what is queued and wait for @completions. Returns how many went in. */
int ring_submit(struct ring *ring, unsigned int completions);

/* Take a completion if there is one, with no system call. */
bool ring_peek(struct ring *ring, struct io_uring_cqe *completion);

/* Submit what is queued, and wait for one completion. Returns its result. */
int ring_wait(struct ring *ring);

/* Queue a copy and wait for it. Returns the completion's result. */
int ring_copy(struct ring *ring, int device, struct memtug_ioc_copy *copy);

#endif

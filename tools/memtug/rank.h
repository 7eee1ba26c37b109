/* SPDX-License-Identifier: BSD-2-Clause */
/* Two processes, connected to each other, under a parent that ends both if either fails. */
#ifndef RANK_H
#define RANK_H

#include "cli.h"

#define RANKS 2

struct board;

struct rank {
	unsigned int id;
	bool shares_cpu; /* so spinning would only keep the other rank waiting */
	unsigned int idle_calls;
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;
	struct board *board;
};

enum waiting {
	WAIT_IDLE, /* leave the library alone */
	WAIT_SERVING, /* make progress */
};

/* Runs @body in each rank, pinned to the first CPUs that are allowed. Reports any failure. */
enum status ranks_run(const char *const *settings, void (*body)(struct rank *, void *), void *arg);

/* Ends the run. Only the first failure is shown: the other rank's is its echo. */
_Noreturn void rank_fail(const struct rank *rank, enum status status, const char *format, ...)
	printf_like(3, 4);

/* Passes on the result of a library call, or ends the run if it is an error. */
int rank_check(const struct rank *rank, int result, const char *doing);

void rank_barrier(struct rank *rank, enum waiting waiting);

/* Copies at most MEMTUG_KEY_MAX bytes from rank @root to the other. Both serve meanwhile. */
void rank_broadcast(struct rank *rank, unsigned int root, void *data, size_t size);

void rank_idle(struct rank *rank);

/* One turn of a loop that waits for the library. */
static inline void rank_progress(struct rank *rank)
{
	if (memtug_endpoint_progress(rank->endpoint) <= 0)
		rank_idle(rank);
}

uint64_t now_ns(void);

/* Zeroed memory that ranks started later share with this process. Exits on failure. */
void *shared_alloc(size_t size);

#endif

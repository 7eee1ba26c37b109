/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A job, as this layer and the group layer see it.
 *
 * Nothing in it changes after the join, so any thread may read it with no lock. It holds only an
 * address for each rank; the endpoint makes a peer of that when it is first asked for.
 */
#ifndef JOB_JOB_H
#define JOB_JOB_H

#include "job/node.h"
#include "job/addr_table.h"

struct memtug_job {
	struct memtug_endpoint *endpoint;
	int rank;
	int ranks;
	int ranks_gone; /* those below this have gone, or the endpoint would hear if they did */
	bool one_node; /* it may not span nodes */
	uint64_t id; /* random, not secret, and the same on every rank */
	void *groups; /* the group layer's own; null at first */
	const char *launcher;
	void (*release_launcher)(void); /* optional */
	int claim; /* the socket that shows that this rank is taken, or negative */
	struct addr_table addr_table;
	struct nodes nodes;
};

#endif

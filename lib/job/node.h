/* SPDX-License-Identifier: BSD-2-Clause */
/* Which ranks of a job share a node. */
#ifndef JOB_NODE_H
#define JOB_NODE_H

#include "util/error.h"

struct locality {
	int node;
	int local_rank;
};

/* A job on one node needs no tables, and has none. */
struct nodes {
	int count;
	struct locality *locality; /* by rank */
	int *rank_list; /* the ranks, node by node */
	int *start; /* by node, and one more: where its ranks start in @rank_list */
};

/* @id holds the node of each rank. Release with nodes_destroy(), even after a failure. */
int nodes_init(struct nodes *nodes, const uint64_t *id, int ranks);
void nodes_destroy(struct nodes *nodes);

#endif

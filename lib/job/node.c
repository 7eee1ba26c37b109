// SPDX-License-Identifier: BSD-2-Clause
/* The tables of a job that spans several nodes. */
#include <stdlib.h>

#include "job/node.h"

static int compare_ranks(const void *a, const void *b, void *ids)
{
	int left = *(const int *)a, right = *(const int *)b;
	const uint64_t *id = ids;

	if (id[left] != id[right])
		return id[left] < id[right] ? -1 : 1;
	return left - right;
}

/* Sets each rank's local rank and, in place of its node, that node's lowest rank. */
static void find_leaders(struct nodes *nodes, const uint64_t *id, int ranks)
{
	int *sorted = nodes->member;
	int first = 0;

	for (int rank = 0; rank < ranks; rank++)
		sorted[rank] = rank;
	qsort_r(sorted, ranks, sizeof(*sorted), compare_ranks, (void *)id);
	for (int i = 0; i < ranks; i++) {
		if (id[sorted[i]] != id[sorted[first]])
			first = i;
		nodes->place[sorted[i]] = (struct place){ sorted[first], i - first };
	}
}

static void number_nodes(struct nodes *nodes, int ranks)
{
	struct place *place = nodes->place;

	nodes->count = 0;
	for (int rank = 0; rank < ranks; rank++) {
		place[rank].node = place[rank].local_rank ? place[place[rank].node].node :
							    nodes->count++;
		nodes->start[place[rank].node + 1]++;
	}
	for (int node = 0; node < nodes->count; node++)
		nodes->start[node + 1] += nodes->start[node];
	for (int rank = 0; rank < ranks; rank++)
		nodes->member[nodes->start[place[rank].node] + place[rank].local_rank] = rank;
}

int nodes_init(struct nodes *nodes, const uint64_t *id, int ranks)
{
	nodes->place = calloc(ranks, sizeof(*nodes->place));
	nodes->member = calloc(ranks, sizeof(*nodes->member));
	nodes->start = calloc(ranks + 1, sizeof(*nodes->start));
	if (!nodes->place || !nodes->member || !nodes->start)
		return fail(-ENOMEM, "no memory for the places of %d ranks", ranks);
	find_leaders(nodes, id, ranks);
	number_nodes(nodes, ranks);
	return 0;
}

void nodes_destroy(struct nodes *nodes)
{
	free(nodes->place);
	free(nodes->member);
	free(nodes->start);
}

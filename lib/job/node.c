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
	int *sorted = nodes->rank_list;
	int first = 0;

	for (int rank = 0; rank < ranks; rank++)
		sorted[rank] = rank;
	qsort_r(sorted, ranks, sizeof(*sorted), compare_ranks, (void *)id);
	for (int i = 0; i < ranks; i++) {
		if (id[sorted[i]] != id[sorted[first]])
			first = i;
		nodes->locality[sorted[i]] = (struct locality){ sorted[first], i - first };
	}
}

static void number_nodes(struct nodes *nodes, int ranks)
{
	struct locality *locality = nodes->locality;

	nodes->count = 0;
	for (int rank = 0; rank < ranks; rank++) {
		locality[rank].node = locality[rank].local_rank ?
					      locality[locality[rank].node].node :
					      nodes->count++;
		nodes->start[locality[rank].node + 1]++;
	}
	for (int node = 0; node < nodes->count; node++)
		nodes->start[node + 1] += nodes->start[node];
	for (int rank = 0; rank < ranks; rank++)
		nodes->rank_list[nodes->start[locality[rank].node] + locality[rank].local_rank] =
			rank;
}

int nodes_init(struct nodes *nodes, const uint64_t *id, int ranks)
{
	nodes->locality = calloc(ranks, sizeof(*nodes->locality));
	nodes->rank_list = calloc(ranks, sizeof(*nodes->rank_list));
	nodes->start = calloc(ranks + 1, sizeof(*nodes->start));
	if (!nodes->locality || !nodes->rank_list || !nodes->start)
		return fail(-ENOMEM, "no memory for the localities of %d ranks", ranks);
	find_leaders(nodes, id, ranks);
	number_nodes(nodes, ranks);
	return 0;
}

void nodes_destroy(struct nodes *nodes)
{
	free(nodes->locality);
	free(nodes->rank_list);
	free(nodes->start);
}

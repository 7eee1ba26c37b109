// SPDX-License-Identifier: BSD-2-Clause
/*
 * Opening the node's job. The ranks vote before the join, so that none waits for a rank that will
 * not come, and after it, since its last steps can fail on one rank alone.
 */
#include <stdio.h>
#include <stdlib.h>

#include "mpi/node.h"
#include "mpi/summary.h"

struct vote {
	int32_t world_rank;
	uint32_t parts;
	char obstacle[NODE_REASON_MAX - 24]; /* empty if the rank can go on */
};

struct mpi_node mpi_node;

static bool node_refuse(const char *reason)
{
	snprintf(mpi_node.obstacle, sizeof(mpi_node.obstacle), "%s", reason);
	return false;
}

/* Returns whether no rank has an obstacle. */
static bool node_vote(const struct node_options *options, const char *obstacle, struct vote *votes)
{
	struct vote mine = { .world_rank = options->world_rank, .parts = options->parts };

	snprintf(mine.obstacle, sizeof(mine.obstacle), "%s", obstacle ?: "");
	if (options->allgather(&mine, votes, sizeof(mine), options->allgather_arg))
		return node_refuse("the MPI's own transport failed during start-up");
	mpi_node.parts = options->parts;
	for (int rank = 0; rank < options->size; rank++) {
		if (*votes[rank].obstacle) {
			snprintf(mpi_node.obstacle, sizeof(mpi_node.obstacle), "rank %d: %s",
				 votes[rank].world_rank, votes[rank].obstacle);
			return false;
		}
		mpi_node.parts &= votes[rank].parts;
	}
	return true;
}

/* Returns why it failed, or null. */
static const char *node_join(const struct node_options *options)
{
	const char *settings[16] = { "conduits=" };
	const struct memtug_options endpoint = {
		.size = sizeof(endpoint),
		.flags = options->threads ? MEMTUG_ENDPOINT_NO_CANCEL : 0,
		.settings = settings,
	};
	const struct memtug_job_options job = {
		.size = sizeof(job),
		.flags = MEMTUG_JOB_ONE_NODE,
		.endpoint = &endpoint,
		.allgather = options->allgather,
		.allgather_arg = options->allgather_arg,
		.rank = options->rank,
		.ranks = options->size,
	};

	for (size_t i = 0; options->settings && options->settings[i]; i++)
		if (i + 2 < sizeof(settings) / sizeof(*settings))
			settings[i + 1] = options->settings[i];
	return memtug_job_join(&job, &mpi_node.job) ? memtug_last_error() : NULL;
}

bool node_open(const struct node_options *options)
{
	/* A rank must vote even if it has no memory, or the others would wait for ever. */
	struct vote *votes = __builtin_alloca(options->size * sizeof(*votes));
	const char *obstacle = options->obstacle;

	if (options->size < 2)
		return node_refuse("no other rank runs on this node");
	mpi_node.world_ranks = calloc(options->size, sizeof(*mpi_node.world_ranks));
	if (!mpi_node.world_ranks)
		obstacle = "out of memory";
	if (!node_vote(options, obstacle, votes) || !mpi_node.world_ranks ||
	    !node_vote(options, node_join(options), votes)) {
		node_close();
		return false;
	}
	for (int rank = 0; rank < options->size; rank++)
		mpi_node.world_ranks[rank] = votes[rank].world_rank;
	mpi_node.endpoint = memtug_job_endpoint(mpi_node.job);
	mpi_node.rank = options->rank;
	mpi_node.size = options->size;
	mpi_node.threads = options->threads;
	return true;
}

void node_close(void)
{
	if (mpi_node.endpoint)
		summary_send();
	mpi_node.endpoint = NULL;
	mpi_node.size = 0;
	mpi_node.parts = 0;
	memtug_job_leave(mpi_node.job);
	mpi_node.job = NULL;
	free(mpi_node.world_ranks);
	mpi_node.world_ranks = NULL;
}

static int compare_ints(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

int node_rank_of(int world_rank)
{
	const int *found;

	if (!mpi_node.size)
		return -1;
	found = bsearch(&world_rank, mpi_node.world_ranks, mpi_node.size, sizeof(int),
			compare_ints);
	return found ? (int)(found - mpi_node.world_ranks) : -1;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The process's one endpoint, and the job of the MPI ranks on its node.
 *
 * Point-to-point and windows use it. It never opens a conduit: traffic between
 * nodes stays with the MPI. It is open on all of the node's ranks or on none.
 *
 * Only node_open() and node_close() change it, during MPI_Init and MPI_Finalize, so any thread may
 * read it with no lock.
 */
#ifndef MPI_NODE_H
#define MPI_NODE_H

#include <stdbool.h>

#include <memtug.h>

/* The users of the endpoint divide its tag spaces so. */
#define NODE_SPACE_PML 0
#define NODE_SPACE_OSC 1
#define NODE_SPACE_PML_ACK 2

#define NODE_REASON_MAX 160

struct node_options {
	int rank; /* among the ranks of this node */
	int size;
	int world_rank; /* rises with @rank */
	bool threads; /* the MPI provides MPI_THREAD_MULTIPLE */
	unsigned int parts; /* bits of the caller's choice: what this rank is able to do */
	const char *obstacle; /* why this rank cannot use memtug, or null */
	const char *const *settings; /* as in struct memtug_options */
	memtug_allgather_fn allgather; /* over the MPI's own transport */
	void *allgather_arg;
};

struct mpi_node {
	struct memtug_endpoint *endpoint; /* null unless it is open */
	struct memtug_job *job;
	int rank;
	int size;
	bool threads; /* the endpoint is shared */
	unsigned int parts; /* the bits that every rank gave */
	int *world_ranks; /* of each rank of the job */
	char obstacle[NODE_REASON_MAX]; /* why node_open() failed */
};

extern struct mpi_node mpi_node __attribute__((__visibility__("hidden")));

/*
 * Every rank of the node calls this, even one with an obstacle. All get the same answer: true, or
 * false with the first failing rank's reason in mpi_node.obstacle.
 */
bool node_open(const struct node_options *options);

/* Does nothing unless it is open. Groups, regions and requests must have been released. */
void node_close(void);

/* The rank in the job of a rank of MPI_COMM_WORLD, or -1 if that is on another node. */
int node_rank_of(int world_rank);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * MPI's blocking collectives on memtug's. The coll component of Open MPI and the profiling layer
 * both call these, and each supplies the functions of mpi/coll_host.h.
 *
 * Every rank of a communicator must choose alike between memtug and the MPI's own code. So the choice
 * rests only on what MPI makes the same on all: the kind of call, its length in bytes, a reduction's
 * type and operation, and the calls before it. What one rank alone knows, such as the layout of its
 * datatypes, is packed away if the call is short, and put to a vote if it is long.
 *
 * MPI lets only one thread at a time be in a communicator's collectives, and each communicator has
 * an endpoint of its own, so none of this takes a lock.
 */
#ifndef MPI_COLL_H
#define MPI_COLL_H

#include <mpi.h>

#include <memtug.h>

#include "util/util.h"

/*
 * The calls below return this if the caller is to run the MPI's own collective. That is also what
 * reports bad arguments. Any other result is the program's, and host_error() has seen it.
 */
#define COLL_PASS (-1)

/* What memtug keeps for a communicator. */
struct mpi_coll {
	struct memtug_group *group; /* null until it pays */
	const char *obstacle; /* why every call stays with the MPI, or null */
	MPI_Comm comm;
	int rank;
	int size;
	unsigned int calls; /* that the group has served */
	unsigned int pinned; /* kinds whose sums of floats stay with the MPI: see coll_comm.c */
	uint64_t scratch_size;
	char *scratch[2]; /* for what is sent and what is received */

	/* See coll_uneven.c. */
	uint64_t *lengths; /* four arrays, with an entry for each rank */
	uint32_t slot[2];
	uint32_t passes[2];

	struct coll_tuner *tuner; /* at rank 0 only */
	struct tuned_class *timed; /* of the call that is under way, if it is being timed */

	uint64_t traffic; /* about the microseconds of the calls that came before the group */
	uint64_t vote_at;
	int local_rank; /* among the members on this node, who form the group */
	int local_size;
	struct memtug_job *job;
};

/* A buffer with a block of its own length for each rank. */
struct coll_blocks {
	const void *base;
	const void *counts; /* of int, or of MPI_Count if @large */
	const void *offsets; /* of int, or of MPI_Aint if @large */
	MPI_Datatype type;
	bool large;
};

/* Once, before any other call. */
void coll_types_init(void);

/* For an intracommunicator of several ranks. It makes no MPI call. */
void coll_init(struct mpi_coll *coll, MPI_Comm comm, int rank, int size);

/* These release a communicator's group, or every group. They wait for no other rank. */
void coll_close(struct mpi_coll *coll);
void coll_close_all(void);

int coll_barrier(struct mpi_coll *coll);
int coll_bcast(struct mpi_coll *coll, void *base, int64_t count, MPI_Datatype type, int root);

int coll_gather(struct mpi_coll *coll, const void *send, int64_t send_count, MPI_Datatype send_type,
		void *receive, int64_t receive_count, MPI_Datatype receive_type, int root);
int coll_scatter(struct mpi_coll *coll, const void *send, int64_t send_count,
		 MPI_Datatype send_type, void *receive, int64_t receive_count,
		 MPI_Datatype receive_type, int root);
int coll_allgather(struct mpi_coll *coll, const void *send, int64_t send_count,
		   MPI_Datatype send_type, void *receive, int64_t receive_count,
		   MPI_Datatype receive_type);
int coll_alltoall(struct mpi_coll *coll, const void *send, int64_t send_count,
		  MPI_Datatype send_type, void *receive, int64_t receive_count,
		  MPI_Datatype receive_type);

int coll_scatterv(struct mpi_coll *coll, const struct coll_blocks *send, void *receive,
		  int64_t count, MPI_Datatype type, int root);
int coll_allgatherv(struct mpi_coll *coll, const void *send, int64_t count, MPI_Datatype type,
		    const struct coll_blocks *receive);
int coll_alltoallv(struct mpi_coll *coll, const struct coll_blocks *send,
		   const struct coll_blocks *receive);

int coll_reduce(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
		MPI_Datatype type, MPI_Op op, int root);
int coll_allreduce(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
		   MPI_Datatype type, MPI_Op op);
int coll_scan(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
	      MPI_Datatype type, MPI_Op op);
int coll_exscan(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
		MPI_Datatype type, MPI_Op op);
int coll_reduce_scatter_block(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
			      MPI_Datatype type, MPI_Op op);
int coll_reduce_scatter(struct mpi_coll *coll, const struct coll_blocks *send, void *receive,
			MPI_Op op);

static inline int64_t blocks_count(const struct coll_blocks *blocks, int rank)
{
	return blocks->large ? ((const MPI_Count *)blocks->counts)[rank] :
			       ((const int *)blocks->counts)[rank];
}

static inline int64_t blocks_offset(const struct coll_blocks *blocks, int rank)
{
	return blocks->large ? ((const MPI_Aint *)blocks->offsets)[rank] :
			       ((const int *)blocks->offsets)[rank];
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the code of mpi/coll.h needs from the MPI. The coll component defines these with Open MPI's
 * internals, and the profiling layer with MPI's own calls. Those that return int give an MPI error
 * that is ready to be returned to the program.
 */
#ifndef MPI_COLL_HOST_H
#define MPI_COLL_HOST_H

#include "mpi/coll.h"
#include "mpi/coll_types.h"

/*
 * Why the members cannot vote on a group, or null. It must give all that run memtug the same answer,
 * without a message, since a member that lacks memtug would never reply.
 */
const char *host_obstacle(struct mpi_coll *coll);

/* After a vote has passed: sets @local_rank and @local_size, or gives all members an obstacle. */
const char *host_find_locals(struct mpi_coll *coll);

/* The MPI's own collectives: the greatest of all members' values, and an allgather on this node. */
int host_maximum(struct mpi_coll *coll, int64_t *value);
int host_allgather(struct mpi_coll *coll, const void *mine, void *all, int length);

/* Makes the MPI's own progress, as a memtug_wait_hook_fn. It does not yield the CPU. */
int host_progress(void *coll);

/* Returns @class, having seen to it that the communicator's error handler is called. */
int host_error(struct mpi_coll *coll, int class);

/* Whether the MPI's own call fails if @count elements are in place without MPI_IN_PLACE. */
bool host_refuses_alias(enum memtug_collective_kind kind, int64_t count);

/* Fills in the layout of a predefined type, or checks a derived one and fills in its layout. */
void host_measure_type(MPI_Datatype type, struct coll_type *layout);
int host_inspect_type(struct mpi_coll *coll, MPI_Datatype type, struct coll_type *layout);

/* @count elements of @type at @base, to or from the @length bytes at @packed. */
int host_pack(struct mpi_coll *coll, const void *base, int count, MPI_Datatype type, void *packed,
	      int length);
int host_unpack(struct mpi_coll *coll, void *base, int count, MPI_Datatype type, const void *packed,
		int length);

/* As MPI_Reduce_local(), for a predefined operation that applies to @type. */
void host_combine(const void *in, void *in_out, int count, MPI_Datatype type, MPI_Op op);

#endif

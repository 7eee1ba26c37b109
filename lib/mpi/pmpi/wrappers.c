// SPDX-License-Identifier: BSD-2-Clause
/*
 * The functions that a program's collectives reach. A call with large counts may meet an ordinary
 * one on another rank, so each macro here defines both.
 */
#include "mpi/pmpi/layer.h"

/* The body of a wrapper: memtug's @call, or else the MPI's own with the remaining arguments. */
#define SERVE(kind, name, call, ...)                         \
	struct mpi_coll *coll = comm_find(comm);             \
	int result;                                          \
	if (!coll || coll_stands_aside(coll, MEMTUG_##kind)) \
		return STOCK(name)(__VA_ARGS__);             \
	result = (call);                                     \
	return coll_finish(coll, result != COLL_PASS ? result : STOCK(name)(__VA_ARGS__))

/* The type of the offsets that go with each type of count. */
#define offset_int int
#define offset_MPI_Count MPI_Aint

#define IS_LARGE(count_t) (sizeof(count_t) > sizeof(int))

#define BOTH_SIDES send, send_count, send_type, receive, receive_count, receive_type
#define SENT send, send_counts, send_offsets, send_type
#define RECEIVED receive, receive_counts, receive_offsets, receive_type
#define OPERANDS send, receive, count, type, op

static int wrap_Barrier(MPI_Comm comm)
{
	SERVE(BARRIER, Barrier, coll_barrier(coll), comm);
}

#define WRAP_BCAST(name, count_t, kind, ours)                                                 \
	static int wrap_##name(void *buffer, count_t count, MPI_Datatype type, int root,      \
			       MPI_Comm comm)                                                 \
	{                                                                                     \
		SERVE(kind, name, ours(coll, buffer, count, type, root), buffer, count, type, \
		      root, comm);                                                            \
	}

#define WRAP_ROOTED(name, count_t, kind, ours)                                                  \
	static int wrap_##name(const void *send, count_t send_count, MPI_Datatype send_type,    \
			       void *receive, count_t receive_count, MPI_Datatype receive_type, \
			       int root, MPI_Comm comm)                                         \
	{                                                                                       \
		SERVE(kind, name, ours(coll, BOTH_SIDES, root), BOTH_SIDES, root, comm);        \
	}

#define WRAP_TO_ALL(name, count_t, kind, ours)                                                  \
	static int wrap_##name(const void *send, count_t send_count, MPI_Datatype send_type,    \
			       void *receive, count_t receive_count, MPI_Datatype receive_type, \
			       MPI_Comm comm)                                                   \
	{                                                                                       \
		SERVE(kind, name, ours(coll, BOTH_SIDES), BOTH_SIDES, comm);                    \
	}

#define WRAP_SCATTERV(name, count_t, kind, ours)                                               \
	static int wrap_##name(const void *send, const count_t *send_counts,                   \
			       const offset_##count_t *send_offsets, MPI_Datatype send_type,   \
			       void *receive, count_t count, MPI_Datatype type, int root,      \
			       MPI_Comm comm)                                                  \
	{                                                                                      \
		const struct coll_blocks out = { SENT, IS_LARGE(count_t) };                    \
		SERVE(kind, name, ours(coll, &out, receive, count, type, root), SENT, receive, \
		      count, type, root, comm);                                                \
	}

#define WRAP_ALLGATHERV(name, count_t, kind, ours)                                                 \
	static int wrap_##name(const void *send, count_t count, MPI_Datatype type, void *receive,  \
			       const count_t *receive_counts,                                      \
			       const offset_##count_t *receive_offsets, MPI_Datatype receive_type, \
			       MPI_Comm comm)                                                      \
	{                                                                                          \
		const struct coll_blocks in = { RECEIVED, IS_LARGE(count_t) };                     \
		SERVE(kind, name, ours(coll, send, count, type, &in), send, count, type, RECEIVED, \
		      comm);                                                                       \
	}

#define WRAP_ALLTOALLV(name, count_t, kind, ours)                                                  \
	static int wrap_##name(const void *send, const count_t *send_counts,                       \
			       const offset_##count_t *send_offsets, MPI_Datatype send_type,       \
			       void *receive, const count_t *receive_counts,                       \
			       const offset_##count_t *receive_offsets, MPI_Datatype receive_type, \
			       MPI_Comm comm)                                                      \
	{                                                                                          \
		const struct coll_blocks out = { SENT, IS_LARGE(count_t) };                        \
		const struct coll_blocks in = { RECEIVED, IS_LARGE(count_t) };                     \
		SERVE(kind, name, ours(coll, &out, &in), SENT, RECEIVED, comm);                    \
	}

#define WRAP_REDUCE(name, count_t, kind, ours)                                                    \
	static int wrap_##name(const void *send, void *receive, count_t count, MPI_Datatype type, \
			       MPI_Op op, int root, MPI_Comm comm)                                \
	{                                                                                         \
		SERVE(kind, name, ours(coll, OPERANDS, root), OPERANDS, root, comm);              \
	}

#define WRAP_REDUCTION(name, count_t, kind, ours)                                                 \
	static int wrap_##name(const void *send, void *receive, count_t count, MPI_Datatype type, \
			       MPI_Op op, MPI_Comm comm)                                          \
	{                                                                                         \
		SERVE(kind, name, ours(coll, OPERANDS), OPERANDS, comm);                          \
	}

#define WRAP_REDUCE_SCATTER(name, count_t, kind, ours)                                            \
	static int wrap_##name(const void *send, void *receive, const count_t *counts,            \
			       MPI_Datatype type, MPI_Op op, MPI_Comm comm)                       \
	{                                                                                         \
		const struct coll_blocks out = { send, counts, NULL, type, IS_LARGE(count_t) };   \
		SERVE(kind, name, ours(coll, &out, receive, op), send, receive, counts, type, op, \
		      comm);                                                                      \
	}

#define ENTRY(name) { CALL_##name, (any_fn)wrap_##name },

#if MPI_VERSION >= 4
#define WRAP(shape, name, ...) \
	WRAP_##shape(name, int, __VA_ARGS__) WRAP_##shape(name##_c, MPI_Count, __VA_ARGS__)
#define ENTRIES(name, ...) ENTRY(name) ENTRY(name##_c)
#else
#define WRAP(shape, name, ...) WRAP_##shape(name, int, __VA_ARGS__)
#define ENTRIES(name, ...) ENTRY(name)
#endif

WRAP(BCAST, Bcast, BROADCAST, coll_bcast)
WRAP(ROOTED, Gather, GATHER, coll_gather)
WRAP(ROOTED, Scatter, SCATTER, coll_scatter)
WRAP(TO_ALL, Allgather, ALLGATHER, coll_allgather)
WRAP(TO_ALL, Alltoall, ALLTOALL, coll_alltoall)
WRAP(SCATTERV, Scatterv, SCATTERV, coll_scatterv)
WRAP(ALLGATHERV, Allgatherv, ALLGATHERV, coll_allgatherv)
WRAP(ALLTOALLV, Alltoallv, ALLTOALLV, coll_alltoallv)
WRAP(REDUCE, Reduce, REDUCE, coll_reduce)
WRAP(REDUCTION, Allreduce, ALLREDUCE, coll_allreduce)
WRAP(REDUCTION, Scan, SCAN, coll_scan)
WRAP(REDUCTION, Exscan, EXSCAN, coll_exscan)
WRAP(REDUCTION, Reduce_scatter_block, REDUCE_SCATTER, coll_reduce_scatter_block)
WRAP(REDUCE_SCATTER, Reduce_scatter, REDUCE_SCATTERV, coll_reduce_scatter)

static const struct {
	enum call_id call;
	any_fn function;
} wrappers[] = { ENTRY(Barrier) FOR_EACH_COUNTED_CALL(ENTRIES) };

void wrappers_install(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++)
		layer_calls->target[wrappers[i].call] = wrappers[i].function;
}

// SPDX-License-Identifier: BSD-2-Clause
/* The functions that Open MPI calls, once it has checked a collective's arguments. */
#include "mpi/ompi/coll_module.h"

#include <stdlib.h>

/* The body of a function whose module is @base: memtug's @call, or else the stock one. */
#define SERVE(kind, name, call, ...)                                              \
	struct coll_module *module = (struct coll_module *)base;                  \
	struct mpi_coll *coll = &module->coll;                                    \
	int result = coll_stands_aside(coll, MEMTUG_##kind) ? COLL_PASS : (call); \
	return coll_finish(coll,                                                  \
			   result != COLL_PASS ? result : CALL_STOCK(module, name, __VA_ARGS__))

static int module_barrier(MPI_Comm comm, mca_coll_base_module_t *base)
{
	SERVE(BARRIER, barrier, module->spans_nodes ? nodes_barrier(module) : coll_barrier(coll),
	      comm);
}

static int module_bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm,
			mca_coll_base_module_t *base)
{
	SERVE(BROADCAST, bcast, coll_bcast(coll, buffer, count, type, root), buffer, count, type,
	      root, comm);
}

#define BOTH_SIDES send, send_count, send_type, receive, receive_count, receive_type

static int module_gather(const void *send, int send_count, MPI_Datatype send_type, void *receive,
			 int receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm,
			 mca_coll_base_module_t *base)
{
	SERVE(GATHER, gather, coll_gather(coll, BOTH_SIDES, root), BOTH_SIDES, root, comm);
}

static int module_scatter(const void *send, int send_count, MPI_Datatype send_type, void *receive,
			  int receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm,
			  mca_coll_base_module_t *base)
{
	SERVE(SCATTER, scatter, coll_scatter(coll, BOTH_SIDES, root), BOTH_SIDES, root, comm);
}

static int module_allgather(const void *send, int send_count, MPI_Datatype send_type, void *receive,
			    int receive_count, MPI_Datatype receive_type, MPI_Comm comm,
			    mca_coll_base_module_t *base)
{
	SERVE(ALLGATHER, allgather, coll_allgather(coll, BOTH_SIDES), BOTH_SIDES, comm);
}

static int module_alltoall(const void *send, int send_count, MPI_Datatype send_type, void *receive,
			   int receive_count, MPI_Datatype receive_type, MPI_Comm comm,
			   mca_coll_base_module_t *base)
{
	SERVE(ALLTOALL, alltoall, coll_alltoall(coll, BOTH_SIDES), BOTH_SIDES, comm);
}

#define SENT send, send_counts, send_offsets, send_type
#define RECEIVED receive, receive_counts, receive_offsets, receive_type

static int module_scatterv(const void *send, const int *send_counts, const int *send_offsets,
			   MPI_Datatype send_type, void *receive, int count, MPI_Datatype type,
			   int root, MPI_Comm comm, mca_coll_base_module_t *base)
{
	const struct coll_blocks out = { SENT, false };

	SERVE(SCATTERV, scatterv, coll_scatterv(coll, &out, receive, count, type, root), SENT,
	      receive, count, type, root, comm);
}

static int module_allgatherv(const void *send, int count, MPI_Datatype type, void *receive,
			     const int *receive_counts, const int *receive_offsets,
			     MPI_Datatype receive_type, MPI_Comm comm, mca_coll_base_module_t *base)
{
	const struct coll_blocks in = { RECEIVED, false };

	SERVE(ALLGATHERV, allgatherv, coll_allgatherv(coll, send, count, type, &in), send, count,
	      type, RECEIVED, comm);
}

static int module_alltoallv(const void *send, const int *send_counts, const int *send_offsets,
			    MPI_Datatype send_type, void *receive, const int *receive_counts,
			    const int *receive_offsets, MPI_Datatype receive_type, MPI_Comm comm,
			    mca_coll_base_module_t *base)
{
	const struct coll_blocks out = { SENT, false }, in = { RECEIVED, false };

	SERVE(ALLTOALLV, alltoallv, coll_alltoallv(coll, &out, &in), SENT, RECEIVED, comm);
}

#define OPERANDS send, receive, count, type, op

static int module_reduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
			 int root, MPI_Comm comm, mca_coll_base_module_t *base)
{
	SERVE(REDUCE, reduce, coll_reduce(coll, OPERANDS, root), OPERANDS, root, comm);
}

static int module_allreduce(const void *send, void *receive, int count, MPI_Datatype type,
			    MPI_Op op, MPI_Comm comm, mca_coll_base_module_t *base)
{
	SERVE(ALLREDUCE, allreduce,
	      module->spans_nodes ? nodes_allreduce(module, OPERANDS) :
				    coll_allreduce(coll, OPERANDS),
	      OPERANDS, comm);
}

static int module_scan(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
		       MPI_Comm comm, mca_coll_base_module_t *base)
{
	SERVE(SCAN, scan, coll_scan(coll, OPERANDS), OPERANDS, comm);
}

static int module_exscan(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
			 MPI_Comm comm, mca_coll_base_module_t *base)
{
	SERVE(EXSCAN, exscan, coll_exscan(coll, OPERANDS), OPERANDS, comm);
}

static int module_reduce_scatter_block(const void *send, void *receive, int count,
				       MPI_Datatype type, MPI_Op op, MPI_Comm comm,
				       mca_coll_base_module_t *base)
{
	SERVE(REDUCE_SCATTER, reduce_scatter_block, coll_reduce_scatter_block(coll, OPERANDS),
	      OPERANDS, comm);
}

static int module_reduce_scatter(const void *send, void *receive, const int *counts,
				 MPI_Datatype type, MPI_Op op, MPI_Comm comm,
				 mca_coll_base_module_t *base)
{
	const struct coll_blocks out = { send, counts, NULL, type, false };

	SERVE(REDUCE_SCATTERV, reduce_scatter, coll_reduce_scatter(coll, &out, receive, op), send,
	      receive, counts, type, op, comm);
}

#define FOR_EACH_COLLECTIVE(do_it)                                                     \
	do_it(barrier), do_it(bcast), do_it(gather), do_it(scatter), do_it(allgather), \
		do_it(alltoall), do_it(scatterv), do_it(allgatherv), do_it(alltoallv), \
		do_it(reduce), do_it(allreduce), do_it(scan), do_it(exscan),           \
		do_it(reduce_scatter_block), do_it(reduce_scatter)
#define HAS_STOCK(name) (!!comm->c_coll->coll_##name)
#define INSTALL(name) (module->super.coll_##name = module_##name)

/* Open MPI enables modules from the lowest priority up, and installs each one's functions after. */
static int module_enable(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
	struct coll_module *module = (struct coll_module *)base;
	const bool found[] = { FOR_EACH_COLLECTIVE(HAS_STOCK) };

	module->stock = *comm->c_coll;
	return memchr(found, false, sizeof(found)) ? OMPI_ERR_NOT_FOUND : OMPI_SUCCESS;
}

static void module_construct(struct coll_module *module)
{
	memset(&module->coll, 0, sizeof(*module) - offsetof(struct coll_module, coll));
}

static void module_destruct(struct coll_module *module)
{
	coll_close(&module->coll);
	free(module->locals);
}

typedef struct coll_module coll_module_t;
static OBJ_CLASS_INSTANCE(coll_module_t, mca_coll_base_module_t, module_construct, module_destruct);

mca_coll_base_module_t *coll_module_new(ompi_communicator_t *comm, bool spans_nodes)
{
	struct coll_module *module = OBJ_NEW(coll_module_t);

	if (!module)
		return NULL;
	coll_init(&module->coll, comm, ompi_comm_rank(comm), ompi_comm_size(comm));
	module->spans_nodes = spans_nodes;
	module->super.coll_module_enable = module_enable;
	module->super.coll_barrier = module_barrier;
	module->super.coll_allreduce = module_allreduce;
	if (!spans_nodes)
		FOR_EACH_COLLECTIVE(INSTALL);
	return &module->super;
}

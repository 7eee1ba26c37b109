/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The coll component's module: one for each communicator. It lies over the module that Open MPI
 * would have used without it, which runs whatever memtug leaves.
 */
#ifndef MPI_OMPI_COLL_MODULE_H
#define MPI_OMPI_COLL_MODULE_H

#include "mpi/ompi/base.h"

#include "ompi/mca/coll/coll.h"

#include "mpi/coll_comm.h"

struct coll_module {
	mca_coll_base_module_t super;
	struct mpi_coll coll;
	/* The communicator's list of modules holds those of this table for as long as this one. */
	mca_coll_base_comm_coll_t stock;

	/* For a communicator that spans nodes. The lists are of its ranks, in order. */
	bool spans_nodes;
	int *locals; /* the members on this node */
	int *leaders; /* the first of each node, in the same allocation */
	int nodes;
	int node;
};

#define CALL_STOCK(module, name, ...) \
	(module)->stock.coll_##name(__VA_ARGS__, (module)->stock.coll_##name##_module)

static inline struct coll_module *module_of(struct mpi_coll *coll)
{
	return container_of(coll, struct coll_module, coll);
}

/* coll_module.c: null if there is no memory. */
mca_coll_base_module_t *coll_module_new(ompi_communicator_t *comm, bool spans_nodes);

/* coll_nodes.c: these stand in for those of mpi/coll_host.h and mpi/coll.h. */
const char *nodes_find_locals(struct coll_module *module);
int nodes_allgather_locally(struct coll_module *module, const void *mine, void *all, int length);
int nodes_barrier(struct coll_module *module);
int nodes_allreduce(struct coll_module *module, const void *send, void *receive, int count,
		    MPI_Datatype type, MPI_Op op);

#endif

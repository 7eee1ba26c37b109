/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The profiling layer: MPI's collectives on memtug's, for a communicator within one node.
 *
 * It calls the MPI by PMPI_ names, so no tool sees what it does. For the collectives those names lead
 * back to it, so it takes the MPI's own from the preloaded object's table.
 */
#ifndef MPI_PMPI_LAYER_H
#define MPI_PMPI_LAYER_H

#include <stdatomic.h>

#include "mpi/coll_comm.h"
#include "mpi/pmpi/calls.h"

#define COMM_CACHE_BITS 6

/* The thread that is in a communicator's collective is the only one to look at @coll for it. */
struct comm_cache_entry {
	_Atomic uintptr_t comm; /* or 0 */
	struct mpi_coll *coll;
};

#pragma GCC visibility push(hidden)

extern struct call_table *layer_calls;
extern struct comm_cache_entry comm_cache[1 << COMM_CACHE_BITS];

#define STOCK(name) ((__typeof__(&PMPI_##name))layer_calls->stock[CALL_##name])

/* comms.c: what the layer keeps for a communicator, as an attribute. Null for MPI_COMM_NULL. */
int comms_init(void);
struct mpi_coll *comm_look_up(MPI_Comm comm);

/* host.c: once MPI_Init has returned. */
void host_init(void);

/* wrappers.c: sends the program's calls to the layer. */
void wrappers_install(void);

#pragma GCC visibility pop

static force_inline struct comm_cache_entry *comm_cache_entry(MPI_Comm comm)
{
	return &comm_cache[(uintptr_t)comm * UINT64_C(0x9e3779b97f4a7c15) >>
			   (64 - COMM_CACHE_BITS)];
}

static force_inline struct mpi_coll *comm_find(MPI_Comm comm)
{
	const struct comm_cache_entry *entry = comm_cache_entry(comm);

	if (likely(comm &&
		   atomic_load_explicit(&entry->comm, memory_order_relaxed) == (uintptr_t)comm))
		return entry->coll;
	return comm_look_up(comm);
}

#endif

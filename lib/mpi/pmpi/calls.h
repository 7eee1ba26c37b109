/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the preloaded object and the profiling layer share. The first is the same for every MPI, and
 * includes no <mpi.h>. The second is built for each MPI's binary interface, and loaded at MPI_Init.
 */
#ifndef MPI_PMPI_CALLS_H
#define MPI_PMPI_CALLS_H

#include <stdbool.h>

/* Each with the number of its arguments. All but the barrier also have a form for large counts. */
#define FOR_EACH_COUNTED_CALL(do_it)                                                              \
	do_it(Bcast, 5) do_it(Gather, 8) do_it(Scatter, 8) do_it(Allgather, 7) do_it(Alltoall, 7) \
		do_it(Scatterv, 9) do_it(Allgatherv, 8) do_it(Alltoallv, 9) do_it(Reduce, 7)      \
			do_it(Allreduce, 6) do_it(Scan, 6) do_it(Exscan, 6)                       \
				do_it(Reduce_scatter_block, 6) do_it(Reduce_scatter, 6)

#define CALL_IDS(name, ...) CALL_##name, CALL_##name##_c,

enum call_id {
	FOR_EACH_COUNTED_CALL(CALL_IDS) CALL_Barrier,
	CALL_Init,
	CALL_Init_thread,
	CALL_Session_init,
	CALLS,
};

typedef void (*any_fn)(void);

struct call_table {
	any_fn stock[CALLS]; /* the MPI's own functions; null for one that it lacks */
	any_fn target[CALLS]; /* where a program's call goes: at first, to the same */
	bool has_session; /* the program has called MPI_Session_init before MPI_Init */
};

/* The layer exports just this, under the name "memtug_pmpi_layer". */
struct pmpi_layer {
	/* Before the MPI's own MPI_Init. If it returns false, the layer stands aside. */
	bool (*prepare)(struct call_table *calls);
	/* After that has succeeded: it may now change the targets. */
	void (*start)(void);
};

#endif

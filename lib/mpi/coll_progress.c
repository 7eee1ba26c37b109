// SPDX-License-Identifier: BSD-2-Clause
/* Open MPI's progress, which the component and the profiling layer reach by the same two symbols. */
#include "mpi/coll_host.h"
#include "mpi/ompi_symbols.h"

#ifdef OPEN_MPI
/*
 * memtug's wait yields by itself, and a call that does not wait should not. Only a thread that has
 * seen the flag set writes it, so it always ends as it began.
 */
int host_progress(void *coll)
{
	bool yields = __atomic_load_n(&opal_progress_yield_when_idle, __ATOMIC_RELAXED);

	if (yields)
		__atomic_store_n(&opal_progress_yield_when_idle, false, __ATOMIC_RELAXED);
	opal_progress();
	if (yields)
		__atomic_store_n(&opal_progress_yield_when_idle, true, __ATOMIC_RELAXED);
	return 0;
}
#endif

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The coll component, which offers a module for each intracommunicator of several ranks.
 *
 * Its priority is just above those of the components that Open MPI picks by itself. So one that a
 * site has installed or raised, such as hcoll or han, keeps its collectives.
 */
#include "mpi/ompi/coll_module.h"

#define PRIORITY 40

/* Before a vote, each rank looks up every other. That must stay a small part of a job's start. */
#define SPANNING_RANKS_MAX 1024

static int component_open(void)
{
	return base_open(BASE_COLL);
}

static int component_close(void)
{
	coll_close_all();
	base_close();
	return OMPI_SUCCESS;
}

static int component_init(bool progress_threads, bool mpi_threads)
{
	coll_types_init();
	return OMPI_SUCCESS;
}

static mca_coll_base_module_t *component_query(ompi_communicator_t *comm, int *priority)
{
	bool spans_nodes;

	if (OMPI_COMM_IS_INTER(comm) || ompi_comm_size(comm) < 2)
		return NULL;
	spans_nodes = ompi_group_have_remote_peers(comm->c_local_group);
	/* From release 5, Open MPI's own han divides such collectives by node. */
	if (spans_nodes && (OMPI_MAJOR_VERSION >= 5 || ompi_comm_size(comm) > SPANNING_RANKS_MAX))
		return NULL;
	if (comm == MPI_COMM_WORLD)
		summary_active("collectives");
	*priority = PRIORITY;
	return coll_module_new(comm, spans_nodes);
}

COMPONENT_EXPORT mca_coll_base_component_t mca_coll_memtug_component = {
	.collm_version = {
#if OMPI_MAJOR_VERSION >= 5
		MCA_COLL_BASE_VERSION_2_4_0,
#else
		MCA_COLL_BASE_VERSION_2_0_0,
#endif
		.mca_component_name = "memtug",
		MCA_BASE_MAKE_VERSION(component, MEMTUG_VERSION_MAJOR, MEMTUG_VERSION_MINOR, 0),
		.mca_open_component = component_open,
		.mca_close_component = component_close,
	},
	.collm_init_query = component_init,
	.collm_comm_query = component_query,
};

// SPDX-License-Identifier: BSD-2-Clause
/* Deciding, as each communicator is made, which of its peers are reached through memtug. */
#include "mpi/ompi/pml.h"

struct memtug_peer *pml_peer_find(int node_rank)
{
	struct memtug_peer *peer;

	if (memtug_job_peer(mpi_node.job, node_rank, &peer))
		return NULL;
	atomic_store_explicit(&pml.peers[node_rank], peer, memory_order_release);
	return peer;
}

static int count_in_node(ompi_group_t *group)
{
	int count = 0;

	for (int rank = 0; rank < group->grp_proc_count; rank++)
		count += base_node_rank(group, rank) >= 0;
	return count;
}

static bool is_in_node(ompi_group_t *group)
{
	return count_in_node(group) == group->grp_proc_count;
}

/* Any two of the node's ranks that can talk on @comm get the same answer. */
static bool needs_route(ompi_communicator_t *comm)
{
	/* In an intracommunicator, one of the peers is this rank itself. */
	int others = count_in_node(comm->c_remote_group) - !OMPI_COMM_IS_INTER(comm);

	return pml_context_id(comm) < PML_CONTEXTS && others > 0 &&
	       (pml.may_mix ||
		(is_in_node(comm->c_local_group) && is_in_node(comm->c_remote_group)));
}

static int route_add(ompi_communicator_t *comm)
{
	ompi_group_t *peers = comm->c_remote_group;
	size_t count = peers->grp_proc_count;
	struct pml_route *route;

	if (!needs_route(comm))
		return OMPI_SUCCESS;
	route = calloc(1, sizeof(*route) + (count + mpi_node.size) * sizeof(int));
	if (!route)
		return OMPI_ERR_OUT_OF_RESOURCE;
	route->context = (uint64_t)pml_context_id(comm) << PML_CONTEXT_SHIFT;
	route->send_bits = route->context | (uint64_t)mpi_node.rank << PML_SENDER_SHIFT;
	route->comm_ranks = route->node_ranks + count;
	for (int rank = 0; rank < peers->grp_proc_count; rank++) {
		int node_rank = base_node_rank(peers, rank);

		route->node_ranks[rank] = node_rank;
		if (node_rank < 0)
			route->mixed = true;
		else
			route->comm_ranks[node_rank] = rank;
	}
	pml.routes[pml_context_id(comm)] = route;
	return OMPI_SUCCESS;
}

int pml_add_comm(ompi_communicator_t *comm)
{
	int err = pml.stock.pml_add_comm(comm);

	if (err)
		return err;
	err = route_add(comm);
	if (err)
		pml.stock.pml_del_comm(comm);
	return err;
}

/* The next communicator with this context id must not get what the program never received. */
static void route_drop_messages(const struct pml_route *route)
{
	uint64_t ignore = (UINT64_C(1) << PML_CONTEXT_SHIFT) - 1;
	struct memtug_claim *claim;

	while (!memtug_tag_probe(mpi_node.endpoint, NULL, route->context, ignore, NULL, 0, &claim))
		memtug_claim_receive(claim, NULL, 0, NULL, NULL);
}

int pml_del_comm(ompi_communicator_t *comm)
{
	const struct pml_route *route = pml_route_of(comm);

	if (route) {
		route_drop_messages(route);
		pml.routes[pml_context_id(comm)] = NULL;
		free((void *)route);
	}
	return pml.stock.pml_del_comm(comm);
}

/* Other communicators that exist already, such as the one to a spawning parent, get no route. */
int pml_routes_start(void)
{
	pml.routes = calloc(PML_CONTEXTS, sizeof(struct pml_route *));
	pml.peers = calloc(mpi_node.size, sizeof(*pml.peers));
	return pml.routes && pml.peers ? route_add(MPI_COMM_WORLD) : OMPI_ERR_OUT_OF_RESOURCE;
}

void pml_routes_stop(void)
{
	for (int id = 0; id < PML_CONTEXTS; id++)
		if (pml.routes[id])
			free(pml.routes[id]);
	free(pml.routes);
	free(pml.peers);
}

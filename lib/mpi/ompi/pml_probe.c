// SPDX-License-Identifier: BSD-2-Clause
/* The pml's probes. A claimed message keeps its communicator until it is received. */
#include "mpi/ompi/pml_request.h"

#include "ompi/message/message.h"

static int message_create(ompi_communicator_t *comm, struct memtug_claim *claim,
			  const ompi_status_public_t *status, ompi_message_t **result)
{
	ompi_message_t *message = ompi_message_alloc();

	if (!message)
		return OMPI_ERR_OUT_OF_RESOURCE;
	OBJ_RETAIN(comm);
	message->comm = comm;
	message->req_ptr = claim;
	message->peer = status->MPI_SOURCE;
	message->count = status->_ucount;
	*result = message;
	return OMPI_SUCCESS;
}

/* Looks among memtug's messages, and claims what it finds unless @message is null. */
static int probe_ours(int rank, int tag, ompi_communicator_t *comm, int *found,
		      ompi_message_t **message, ompi_status_public_t *result)
{
	const struct pml_route *route = pml_route_of(comm);
	struct pml_pattern from = pml_pattern(route, rank, tag);
	struct memtug_envelope envelope = { .size = sizeof(envelope) };
	const struct memtug_op op = { .size = sizeof(op), .envelope = &envelope };
	ompi_status_public_t status;
	struct memtug_claim *claim;
	int err = memtug_tag_probe(mpi_node.endpoint, from.source, from.tag, from.ignore, &op, 0,
				   message ? &claim : NULL);

	*found = !err;
	if (err)
		return err == -ETIMEDOUT || err == -EDEADLK ? MPI_SUCCESS : pml_error(err);
	atomic_store_explicit(&pml.has_probed, !message, memory_order_relaxed);
	pml_status_set(&status, route, &envelope);
	if (result != MPI_STATUS_IGNORE)
		OMPI_COPY_STATUS(result, status, false);
	return message ? message_create(comm, claim, &status, message) : MPI_SUCCESS;
}

static int probe_stock(int rank, int tag, ompi_communicator_t *comm, int *found,
		       ompi_message_t **message, ompi_status_public_t *status)
{
	return message ? pml.stock.pml_improbe(rank, tag, comm, found, message, status) :
			 pml.stock.pml_iprobe(rank, tag, comm, found, status);
}

/* A probe that finds nothing makes progress, as the stock pml's does. */
static int probe_once(int rank, int tag, ompi_communicator_t *comm, int *found,
		      ompi_message_t **message, ompi_status_public_t *status)
{
	const struct pml_route *route = pml_route_from(comm, rank);
	int err;

	if (!route || (rank == MPI_ANY_SOURCE && route->mixed)) {
		err = probe_stock(rank, tag, comm, found, message, status);
		return err || *found || !route ?
			       err :
			       probe_ours(rank, tag, comm, found, message, status);
	}
	err = probe_ours(rank, tag, comm, found, message, status);
	if (*found)
		return err;
	if (message)
		*message = MPI_MESSAGE_NULL;
	if (!pml_skips_progress())
		opal_progress();
	return err;
}

static int probe_until_found(int rank, int tag, ompi_communicator_t *comm, ompi_message_t **message,
			     ompi_status_public_t *status)
{
	int err, found;

	for (;;) {
		err = probe_once(rank, tag, comm, &found, message, status);
		if (err || found)
			return err;
		if (!opal_progress_yield_when_idle)
			memtug_endpoint_poll(mpi_node.endpoint, true);
	}
}

int pml_iprobe(int rank, int tag, ompi_communicator_t *comm, int *found,
	       ompi_status_public_t *status)
{
	return probe_once(rank, tag, comm, found, NULL, status);
}

int pml_improbe(int rank, int tag, ompi_communicator_t *comm, int *found, ompi_message_t **message,
		ompi_status_public_t *status)
{
	return probe_once(rank, tag, comm, found, message, status);
}

int pml_probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
	if (!pml_route_from(comm, rank))
		return pml.stock.pml_probe(rank, tag, comm, status);
	return probe_until_found(rank, tag, comm, NULL, status);
}

int pml_mprobe(int rank, int tag, ompi_communicator_t *comm, ompi_message_t **message,
	       ompi_status_public_t *status)
{
	if (!pml_route_from(comm, rank))
		return pml.stock.pml_mprobe(rank, tag, comm, message, status);
	return probe_until_found(rank, tag, comm, message, status);
}

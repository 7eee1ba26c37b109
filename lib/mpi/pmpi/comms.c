// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finding a communicator's state. It is an attribute, so the MPI says when the communicator goes.
 *
 * Reading an attribute costs a good part of a barrier, so a cache comes first. A communicator that is
 * predefined or has a group claims its entry there if that is free, and keeps it until it goes.
 */
#include <stdlib.h>

#include "mpi/pmpi/layer.h"

struct comm_cache_entry comm_cache[1 << COMM_CACHE_BITS];

static int keyval;

static int comm_deleted(MPI_Comm comm, int key, void *coll, void *arg)
{
	struct comm_cache_entry *entry = comm_cache_entry(comm);

	if (entry->comm == (uintptr_t)comm)
		entry->comm = 0;
	coll_close(coll);
	free(coll);
	return MPI_SUCCESS;
}

int comms_init(void)
{
	return PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, comm_deleted, &keyval, NULL);
}

static struct mpi_coll *comm_attach(MPI_Comm comm)
{
	struct mpi_coll *coll = malloc(sizeof(*coll));
	int rank = 0, size = 0, inter = 0;

	/* Going on without it would leave the other ranks waiting for this one's vote. */
	if (!coll) {
		PMPI_Comm_call_errhandler(comm, MPI_ERR_NO_MEM);
		return NULL;
	}
	PMPI_Comm_test_inter(comm, &inter);
	PMPI_Comm_rank(comm, &rank);
	PMPI_Comm_size(comm, &size);
	coll_init(coll, comm, rank, size);
	if (inter || size < 2)
		coll->obstacle = inter ? "an intercommunicator" : "a communicator of one rank";
	if (!PMPI_Comm_set_attr(comm, keyval, coll))
		return coll;
	free(coll);
	return NULL;
}

struct mpi_coll *comm_look_up(MPI_Comm comm)
{
	struct comm_cache_entry *entry = comm_cache_entry(comm);
	struct mpi_coll *coll;
	uintptr_t none = 0;
	int found;

	if (!comm || comm == MPI_COMM_NULL || PMPI_Comm_get_attr(comm, keyval, &coll, &found))
		return NULL;
	if (!found)
		coll = comm_attach(comm);
	if (!coll || !(coll->group || comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF))
		return coll;
	if (!entry->comm && atomic_compare_exchange_strong(&entry->comm, &none, (uintptr_t)comm))
		entry->coll = coll;
	return coll;
}

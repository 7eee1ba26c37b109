// SPDX-License-Identifier: BSD-2-Clause
/* The pool of the pml's requests. */
#include "mpi/ompi/pml_request.h"

#include "ompi/runtime/mpiruntime.h"

opal_free_list_t pml_requests;

/*
 * Releasing a request may destroy its communicator, and with it a group of memtug's, which no
 * callback may do. So those that end with no other holder wait here for the next idle moment.
 */
static struct pml_request *_Atomic orphans;

int pml_error(int err)
{
	if (err == -EMSGSIZE)
		return MPI_ERR_TRUNCATE;
	if (err == -EFAULT || err == -EOVERFLOW)
		return MPI_ERR_BUFFER;
	if (err == -ENOMEM || err == -EAGAIN)
		return MPI_ERR_NO_MEM;
	/* A receive may have been left posted, and its peer be quicker to finalize. */
	if (ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_STARTED)
		opal_output(0, "memtug: a message failed: %s", memtug_last_error());
	return MPI_ERR_OTHER;
}

static void request_release(struct pml_request *request)
{
	ompi_communicator_t *comm = request->ompi.req_mpi_object.comm;

	if (request->handle)
		memtug_request_free(request->handle);
	request->handle = NULL;
	if (unlikely(request->wildcard.type))
		pml_wildcard_release(request);
	if (unlikely(request->buffer.type)) {
		opal_datatype_t *type = (opal_datatype_t *)request->buffer.type;

		OBJ_RELEASE(type);
	}
	OMPI_REQUEST_FINI(&request->ompi);
	if (mpi_node.threads)
		opal_free_list_return_mt(&pml_requests, &request->ompi.super);
	else
		opal_free_list_return_st(&pml_requests, &request->ompi.super);
	OBJ_RELEASE(comm);
}

int pml_request_free(ompi_request_t **pointer)
{
	struct pml_request *request = pml_request_of(*pointer);

	*pointer = MPI_REQUEST_NULL;
	if (likely(atomic_load_explicit(&request->holders, memory_order_acquire) == 1) ||
	    !pml_request_add_holders(request, -1))
		request_release(request);
	return OMPI_SUCCESS;
}

void pml_request_orphan(struct pml_request *request)
{
	request->next_orphan = atomic_load(&orphans);
	while (!atomic_compare_exchange_weak(&orphans, &request->next_orphan, request))
		;
}

static int orphans_release(void)
{
	struct pml_request *request, *next;

	if (likely(!atomic_load_explicit(&orphans, memory_order_relaxed)))
		return 0;
	for (request = atomic_exchange(&orphans, NULL); request; request = next) {
		next = request->next_orphan;
		request_release(request);
	}
	return 0;
}

static void request_construct(struct pml_request *request)
{
	request->ompi.req_type = OMPI_REQUEST_PML;
	request->ompi.req_free = pml_request_free;
	request->handle = NULL;
	request->op = (struct memtug_op){ .size = sizeof(request->op),
					  .done = pml_recv_done,
					  .arg = request,
					  .envelope = &request->envelope };
	request->envelope = (struct memtug_envelope){ .size = sizeof(request->envelope) };
	request->wildcard = (struct pml_wildcard){ 0 };
}

typedef struct pml_request pml_request_t;
static OBJ_CLASS_INSTANCE(pml_request_t, ompi_request_t, request_construct, NULL);

int pml_requests_start(void)
{
	OBJ_CONSTRUCT(&pml_requests, opal_free_list_t);
	return opal_free_list_init(&pml_requests, sizeof(struct pml_request), CACHE_LINE, OBJ_CLASS(pml_request_t), 0, 0, 0, -1, 64, NULL, 0, NULL, NULL, NULL) ?:
		       opal_progress_register_lp(orphans_release);
}

/* The pool stays: receives that the program left posted are memtug's until its endpoint closes. */
void pml_requests_stop(void)
{
	opal_progress_unregister(orphans_release);
}

/* Other components start requests through the pml, and they may be the stock pml's. */
int pml_start(size_t count, ompi_request_t **requests)
{
	int err = OMPI_SUCCESS;

	for (size_t i = 0; i < count && !err; i++)
		if (requests[i] && requests[i]->req_type == OMPI_REQUEST_PML)
			err = requests[i]->req_start(1, &requests[i]);
	return err;
}

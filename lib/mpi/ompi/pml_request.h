/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The requests of the pml.
 *
 * One is held by the program until it frees it, and by each operation that it has under way. The
 * last to let go returns it to the pool. It keeps its communicator, and any datatype that is not
 * contiguous, until then.
 */
#ifndef MPI_OMPI_PML_REQUEST_H
#define MPI_OMPI_PML_REQUEST_H

#include "mpi/ompi/pml.h"

#include "opal/runtime/opal_progress.h"

/* A receive from any source that the stock pml has too: see pml_wildcard.c. */
struct pml_wildcard {
	void *data;
	size_t count;
	ompi_datatype_t *type;
	ompi_request_t *stock;
	atomic_int events;
	bool withdrawn; /* from the stock pml */
	int status; /* of memtug's receive */
};

struct pml_request {
	ompi_request_t ompi;
	atomic_int holders;
	int rank;
	int tag;
	mca_pml_base_send_mode_t mode;
	bool is_long_receive;
	const struct pml_route *route;
	struct memtug_request *handle; /* of a receive, to cancel it by */
	struct memtug_op op; /* for a receive, whose callback and envelope never change */
	struct memtug_envelope envelope;
	struct pml_buffer buffer;
	struct pml_wildcard wildcard;
	struct pml_request *next_orphan;
};

extern opal_free_list_t pml_requests __attribute__((__visibility__("hidden")));

int pml_requests_start(void);
void pml_requests_stop(void);

static force_inline struct pml_request *pml_request_of(ompi_request_t *request)
{
	return container_of(request, struct pml_request, ompi);
}

/* Returns null if there is no memory. The caller sets req_start, req_cancel and is_long_receive. */
static force_inline struct pml_request *pml_request_new(const void *data, size_t count,
							ompi_datatype_t *type, int rank, int tag,
							ompi_communicator_t *comm,
							const struct pml_route *route,
							bool persistent)
{
	struct pml_request *request = (void *)(mpi_node.threads ?
						       opal_free_list_get_mt(&pml_requests) :
						       opal_free_list_get_st(&pml_requests));

	if (unlikely(!request))
		return NULL;
	OMPI_REQUEST_INIT(&request->ompi, persistent);
	request->ompi.req_mpi_object.comm = comm;
	OBJ_RETAIN(comm);
	atomic_store_explicit(&request->holders, 1, memory_order_relaxed);
	request->rank = rank;
	request->tag = tag;
	request->route = route;
	pml_buffer_init(&request->buffer, data, count, type);
	if (unlikely(request->buffer.type))
		OBJ_RETAIN(type);
	return request;
}

/* Returns how many hold it now. */
static force_inline int pml_request_add_holders(struct pml_request *request, int change)
{
	int holders;

	if (mpi_node.threads)
		return atomic_fetch_add(&request->holders, change) + change;
	holders = atomic_load_explicit(&request->holders, memory_order_relaxed) + change;
	atomic_store_explicit(&request->holders, holders, memory_order_relaxed);
	return holders;
}

/* Before its operation starts. Follow it with pml_request_complete(), even after a failure. */
static force_inline void pml_request_activate(struct pml_request *request)
{
	request->ompi.req_complete = REQUEST_PENDING;
	request->ompi.req_state = OMPI_REQUEST_ACTIVE;
	/* Only a persistent request can still be held by the thread that ended its last operation. */
	if (request->ompi.req_persistent)
		pml_request_add_holders(request, 1);
	else
		atomic_store_explicit(&request->holders, 2, memory_order_relaxed);
	if (unlikely(request->is_long_receive))
		base_long_receives++;
}

/* For a request that the program has freed before its operation ended. */
void pml_request_orphan(struct pml_request *request);

/* The rest of its status has been set. @error is one of MPI's codes. */
static force_inline void pml_request_complete(struct pml_request *request, int error)
{
	if (unlikely(request->is_long_receive))
		base_long_receives--;
	request->ompi.req_status.MPI_ERROR = error;
	ompi_request_complete(&request->ompi, true);
	if (unlikely(!pml_request_add_holders(request, -1)))
		pml_request_orphan(request);
}

int pml_request_free(ompi_request_t **pointer);
int pml_start(size_t count, ompi_request_t **requests);

/* pml_wait.c */
void pml_waits_start(void);
void pml_waits_stop(void);

/* Without threads: waits for an operation of memtug's, frees it, and returns how it ended. */
int pml_wait(struct memtug_request *handle);

/* Waits for a request, copies its status unless that is ignored, and frees it. Returns its error. */
int pml_request_finish(ompi_request_t *request, ompi_status_public_t *status);

/* For a test or a probe that has found nothing: whether to leave out opal_progress() this time. */
bool pml_skips_progress(void);

/* pml_recv.c: these two start and end the receive in memtug. */
int pml_recv_post(struct pml_request *request, const struct memtug_op *op);
void pml_recv_done(int status, void *arg);

/* pml_wildcard.c */
void pml_wildcard_init(struct pml_request *request, void *data, size_t count,
		       ompi_datatype_t *type);
void pml_wildcard_release(struct pml_request *request);
int pml_wildcard_start(struct pml_request *request);
int pml_wildcard_match(void *arg);

#endif

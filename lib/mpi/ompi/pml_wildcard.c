// SPDX-License-Identifier: BSD-2-Clause
/*
 * A receive from any source, on a communicator that has peers both on this node and elsewhere.
 *
 * It is posted with the stock pml and with memtug, so it has its place in both queues. The stock pml
 * decides which of them gets a message: memtug asks before it matches, and may go on only if the
 * stock receive can be cancelled, which ob1 settles within the call. When the stock receive ends,
 * memtug's is cancelled. The request is complete once both have ended.
 *
 * The endpoint's lock comes before ob1's matching lock, which is not held while a receive ends.
 */
#include "mpi/ompi/pml_request.h"

/* These may come in any order, each in any thread. */
enum wildcard_event {
	WILDCARD_POSTED = 1 << 0, /* with memtug */
	WILDCARD_STOCK_ENDING = 1 << 1,
	WILDCARD_STOCK_ENDED = 1 << 2,
	WILDCARD_OURS_ENDED = 1 << 3,
	WILDCARD_STARTED = 1 << 4,
	WILDCARD_ALL = (1 << 5) - 1,
};

void pml_wildcard_init(struct pml_request *request, void *data, size_t count, ompi_datatype_t *type)
{
	request->wildcard = (struct pml_wildcard){ .data = data, .count = count, .type = type };
	OMPI_DATATYPE_RETAIN(type);
}

static void wildcard_free_stock(struct pml_wildcard *wildcard)
{
	if (wildcard->stock)
		ompi_request_free(&wildcard->stock);
	wildcard->stock = NULL;
}

void pml_wildcard_release(struct pml_request *request)
{
	wildcard_free_stock(&request->wildcard);
	OMPI_DATATYPE_RELEASE(request->wildcard.type);
	request->wildcard.type = NULL;
}

/* Completes the request if @event is its last. The caller may not touch it afterwards. */
static void wildcard_note(struct pml_request *request, enum wildcard_event event)
{
	struct pml_wildcard *wildcard = &request->wildcard;

	if ((atomic_fetch_or(&wildcard->events, event) | event) != WILDCARD_ALL || pml.stopped)
		return;
	atomic_store_explicit(&pml.wildcard_was_remote, !wildcard->withdrawn, memory_order_relaxed);
	if (wildcard->withdrawn) {
		pml_recv_done(wildcard->status, request);
		return;
	}
	request->ompi.req_status = wildcard->stock->req_status;
	pml_request_complete(request, request->ompi.req_status.MPI_ERROR);
}

int pml_wildcard_match(void *arg)
{
	struct pml_wildcard *wildcard = &((struct pml_request *)arg)->wildcard;

	ompi_request_cancel(wildcard->stock);
	return wildcard->withdrawn;
}

static void wildcard_ours_done(int status, void *arg)
{
	struct pml_request *request = arg;

	request->wildcard.status = status;
	wildcard_note(request, WILDCARD_OURS_ENDED);
}

/* Returns 1, so that Open MPI leaves the stock request alone from here on. */
static int wildcard_stock_done(ompi_request_t *stock)
{
	struct pml_request *request = stock->req_complete_cb_data;
	struct pml_wildcard *wildcard = &request->wildcard;

	if (stock->req_status._cancelled)
		wildcard->withdrawn = true;
	if ((atomic_fetch_or(&wildcard->events, WILDCARD_STOCK_ENDING) & WILDCARD_POSTED) &&
	    !stock->req_status._cancelled) {
		memtug_request_cancel(request->handle);
		/* Its callback would otherwise wait for another turn of the network's system calls. */
		memtug_endpoint_progress(mpi_node.endpoint);
	}
	wildcard_note(request, WILDCARD_STOCK_ENDED);
	return 1;
}

/* Only a persistent request can be given its callback before it starts. */
static int wildcard_post_stock(struct pml_request *request)
{
	struct pml_wildcard *wildcard = &request->wildcard;
	int err;

	wildcard_free_stock(wildcard);
	atomic_store_explicit(&wildcard->events, 0, memory_order_relaxed);
	wildcard->withdrawn = false;
	err = pml.stock.pml_irecv_init(wildcard->data, wildcard->count, wildcard->type,
				       MPI_ANY_SOURCE, request->tag,
				       request->ompi.req_mpi_object.comm, &wildcard->stock);
	if (err)
		return err;
	wildcard->stock->req_complete_cb = wildcard_stock_done;
	wildcard->stock->req_complete_cb_data = request;
	return pml.stock.pml_start(1, &wildcard->stock);
}

static void wildcard_post_ours(struct pml_request *request)
{
	struct pml_wildcard *wildcard = &request->wildcard;
	const struct memtug_op op = { .size = sizeof(op),
				      .flags = MEMTUG_OP_CONDITIONAL,
				      .done = wildcard_ours_done,
				      .arg = request,
				      .envelope = &request->envelope };
	int err = atomic_load(&wildcard->events) & WILDCARD_STOCK_ENDING ?
			  -ECANCELED :
			  pml_recv_post(request, &op);

	if (err) {
		ompi_request_cancel(wildcard->stock);
		wildcard_ours_done(err, request);
		atomic_fetch_or(&wildcard->events, WILDCARD_POSTED);
	} else if (atomic_fetch_or(&wildcard->events, WILDCARD_POSTED) & WILDCARD_STOCK_ENDING) {
		if (!wildcard->withdrawn)
			memtug_request_cancel(request->handle);
	}
}

int pml_wildcard_start(struct pml_request *request)
{
	int err = wildcard_post_stock(request);

	if (err)
		return err;
	pml_request_activate(request);
	wildcard_post_ours(request);
	wildcard_note(request, WILDCARD_STARTED);
	return OMPI_SUCCESS;
}

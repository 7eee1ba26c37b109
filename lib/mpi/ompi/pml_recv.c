// SPDX-License-Identifier: BSD-2-Clause
/* The pml's receives: blocking, non-blocking, persistent, and of a message that a probe has claimed. */
#include "mpi/ompi/pml_request.h"

#include "ompi/message/message.h"

#include "util/spin.h"

#define PATIENCE_NS 200000 /* enough for a sender to copy its chunk of a long message */

static noinline int post_derived(struct pml_pattern from, struct pml_buffer *buffer,
				 const struct memtug_op *op, struct memtug_request **handle)
{
	struct pml_strides blocks;

	if (pml_buffer_strides(buffer, &blocks))
		return memtug_tag_receive_strided(mpi_node.endpoint, from.source, from.tag,
						  from.ignore, blocks.first, blocks.block,
						  blocks.strides, blocks.count, op, handle);
	return memtug_tag_receive_generic(mpi_node.endpoint, from.source, from.tag, from.ignore,
					  pml_unpack, buffer, buffer->length, op, handle);
}

static force_inline int post(struct pml_pattern from, struct pml_buffer *buffer,
			     const struct memtug_op *op, struct memtug_request **handle)
{
	if (unlikely(buffer->type))
		return post_derived(from, buffer, op, handle);
	return memtug_tag_receive(mpi_node.endpoint, from.source, from.tag, from.ignore,
				  buffer->base, buffer->length, op, handle);
}

/* For a receive that has ended with @err. Returns MPI's code. */
static force_inline int recv_end(int err, const struct pml_route *route,
				 const struct memtug_envelope *envelope,
				 ompi_status_public_t *status)
{
	if (likely(!err || err == -EMSGSIZE)) {
		if (unlikely(envelope->flags & MEMTUG_ENVELOPE_IMMEDIATE))
			pml_acknowledge(envelope);
		if (status != MPI_STATUS_IGNORE)
			pml_status_set(status, route, envelope);
	} else if (status != MPI_STATUS_IGNORE) {
		OMPI_COPY_STATUS(status, ompi_status_empty, false);
		status->_cancelled = err == -ECANCELED;
	}
	return likely(!err) || err == -ECANCELED ? MPI_SUCCESS : pml_error(err);
}

void pml_recv_done(int status, void *arg)
{
	struct pml_request *request = arg;

	if (likely(!pml.stopped))
		pml_request_complete(request, recv_end(status, request->route, &request->envelope,
						       &request->ompi.req_status));
}

int pml_recv_post(struct pml_request *request, const struct memtug_op *op)
{
	return post(pml_pattern(request->route, request->rank, request->tag), &request->buffer, op,
		    &request->handle);
}

/*
 * For a receive that has matched. Its sender may be waiting for it to end, and the program may compute
 * for long now. The stock pml would have ended it, if its data is contiguous.
 */
static noinline void recv_hasten(struct pml_request *request)
{
	uint64_t deadline = 0;

	atomic_store_explicit(&pml.has_probed, false, memory_order_relaxed);
	for (int rounds = 0; rounds < BASE_LONG_ROUNDS && !REQUEST_COMPLETE(&request->ompi);) {
		int done = memtug_endpoint_progress(mpi_node.endpoint);

		if (done > 0) {
			rounds++;
			deadline = 0;
		} else if (done || request->buffer.type || (deadline && clock_now() > deadline)) {
			return;
		} else if (!deadline) {
			deadline = clock_now() + PATIENCE_NS;
		}
	}
}

/* Without a probe, a program cannot know that a long message has come, and gains by the overlap. */
static force_inline void recv_posted(struct pml_request *request, int err)
{
	const struct memtug_envelope *envelope = &request->envelope;

	if (unlikely(err))
		pml_recv_done(err, request);
	else if (unlikely(__atomic_load_n(&envelope->flags, __ATOMIC_RELAXED)) ||
		 (unlikely(atomic_load_explicit(&pml.has_probed, memory_order_relaxed)) &&
		  __atomic_load_n(&envelope->length, __ATOMIC_RELAXED)))
		recv_hasten(request);
}

static force_inline int recv_start(struct pml_request *request, bool cancellable)
{
	int err;

	request->envelope.flags = 0;
	request->envelope.length = 0;
	if (unlikely(request->wildcard.type)) {
		err = pml_wildcard_start(request);
		if (!err)
			recv_posted(request, 0);
		return err;
	}
	pml_request_activate(request);
	err = post(pml_pattern(request->route, request->rank, request->tag), &request->buffer,
		   &request->op, cancellable ? &request->handle : NULL);
	recv_posted(request, err);
	return OMPI_SUCCESS;
}

static int recv_restart(size_t count, ompi_request_t **requests)
{
	int err = OMPI_SUCCESS;

	for (size_t i = 0; i < count && !err; i++) {
		struct pml_request *request = pml_request_of(requests[i]);

		memtug_request_free(request->handle);
		request->handle = NULL;
		err = recv_start(request, true);
	}
	return err;
}

static int recv_cancel(ompi_request_t *ompi, int complete)
{
	struct pml_request *request = pml_request_of(ompi);

	if (!request->handle || memtug_request_cancel(request->handle))
		return OMPI_SUCCESS;
	if (request->wildcard.type)
		ompi_request_cancel(request->wildcard.stock);
	/* Programs free the request at once, or test it only once. */
	memtug_endpoint_progress(mpi_node.endpoint);
	return OMPI_SUCCESS;
}

static force_inline bool is_wildcard(const struct pml_route *route, int rank)
{
	return rank == MPI_ANY_SOURCE && unlikely(route->mixed);
}

static force_inline struct pml_request *recv_create(void *data, size_t count, ompi_datatype_t *type,
						    int rank, int tag, ompi_communicator_t *comm,
						    const struct pml_route *route, bool persistent)
{
	struct pml_request *request = pml_request_new(data, count, type, rank, tag, comm, route,
						      persistent);

	if (unlikely(!request))
		return NULL;
	request->ompi.req_start = recv_restart;
	request->ompi.req_cancel = recv_cancel;
	request->is_long_receive = request->buffer.length > BASE_LONG_MIN;
	if (is_wildcard(route, rank))
		pml_wildcard_init(request, data, count, type);
	return request;
}

static noinline int irecv_any(void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
			      ompi_communicator_t *comm, ompi_request_t **result)
{
	const struct pml_route *route = pml_route_from(comm, rank);
	struct pml_request *request;

	if (unlikely(!route))
		return pml.stock.pml_irecv(data, count, type, rank, tag, comm, result);
	request = recv_create(data, count, type, rank, tag, comm, route, false);
	if (unlikely(!request))
		return OMPI_ERR_OUT_OF_RESOURCE;
	*result = &request->ompi;
	return recv_start(request, true);
}

/* The commonest receive has its own copy of irecv_any(), in which the compiler knows every answer. */
int pml_irecv(void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	      ompi_communicator_t *comm, ompi_request_t **result)
{
	const struct pml_route *route = pml_route_from(comm, rank);
	size_t length = count * type->super.size;
	struct pml_request *request;
	struct pml_pattern from;

	if (unlikely(!route || mpi_node.threads || is_wildcard(route, rank) ||
		     !(type->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS) ||
		     length - 1 >= BASE_LONG_MIN))
		return irecv_any(data, count, type, rank, tag, comm, result);
	from = pml_pattern(route, rank, tag);
	request = (void *)opal_free_list_get_st(&pml_requests);
	if (unlikely(!request))
		return OMPI_ERR_OUT_OF_RESOURCE;
	OMPI_REQUEST_INIT(&request->ompi, false);
	request->ompi.req_state = OMPI_REQUEST_ACTIVE;
	request->ompi.req_cancel = recv_cancel;
	request->ompi.req_mpi_object.comm = comm;
	OBJ_RETAIN(comm);
	atomic_store_explicit(&request->holders, 2, memory_order_relaxed);
	request->route = route;
	request->is_long_receive = false;
	request->buffer.type = NULL;
	request->envelope.flags = 0;
	request->envelope.length = 0;
	*result = &request->ompi;
	recv_posted(request, memtug_tag_receive(mpi_node.endpoint, from.source, from.tag,
						from.ignore, pml_address(data, type->super.true_lb),
						length, &request->op, &request->handle));
	return OMPI_SUCCESS;
}

int pml_irecv_init(void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
		   ompi_communicator_t *comm, ompi_request_t **result)
{
	const struct pml_route *route = pml_route_from(comm, rank);
	struct pml_request *request;

	if (!route)
		return pml.stock.pml_irecv_init(data, count, type, rank, tag, comm, result);
	request = recv_create(data, count, type, rank, tag, comm, route, true);
	if (!request)
		return OMPI_ERR_OUT_OF_RESOURCE;
	*result = &request->ompi;
	return OMPI_SUCCESS;
}

static noinline int recv_by_request(void *data, size_t count, ompi_datatype_t *type, int rank,
				    int tag, ompi_communicator_t *comm,
				    ompi_status_public_t *status)
{
	struct pml_request *request = recv_create(data, count, type, rank, tag, comm,
						  pml_route_of(comm), false);

	if (!request)
		return OMPI_ERR_OUT_OF_RESOURCE;
	return recv_start(request, false) ?: pml_request_finish(&request->ompi, status);
}

/* A try spins for a few microseconds. Now and then it fails, which gives other nodes their turn. */
static force_inline bool may_try(const struct pml_buffer *buffer, const struct pml_route *route,
				 int rank)
{
	return likely(!buffer->type && !opal_progress_yield_when_idle) &&
	       !(is_wildcard(route, rank) &&
		 atomic_load_explicit(&pml.wildcard_was_remote, memory_order_relaxed));
}

int pml_recv(void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	     ompi_communicator_t *comm, ompi_status_public_t *status)
{
	const struct pml_route *route = pml_route_from(comm, rank);
	struct memtug_envelope envelope = { .size = sizeof(envelope) };
	const struct memtug_op op = { .size = sizeof(op), .envelope = &envelope };
	struct memtug_request *handle;
	struct pml_buffer buffer;
	struct pml_pattern from;
	int err;

	if (unlikely(!route))
		return pml.stock.pml_recv(data, count, type, rank, tag, comm, status);
	if (mpi_node.threads)
		return recv_by_request(data, count, type, rank, tag, comm, status);
	pml_buffer_init(&buffer, data, count, type);
	from = pml_pattern(route, rank, tag);
	if (may_try(&buffer, route, rank) &&
	    !memtug_tag_try_receive(mpi_node.endpoint, from.source, from.tag, from.ignore,
				    buffer.base, buffer.length, &op))
		return recv_end(0, route, &envelope, status);
	if (is_wildcard(route, rank))
		return recv_by_request(data, count, type, rank, tag, comm, status);
	err = post(from, &buffer, &op, &handle) ?: pml_wait(handle);
	return recv_end(err, route, &envelope, status);
}

static int receive_claim(struct pml_request *request, struct memtug_claim *claim)
{
	const struct memtug_op *op = &request->op;
	struct pml_buffer *buffer = &request->buffer;

	if (buffer->type)
		return memtug_claim_receive_generic(claim, pml_unpack, buffer, buffer->length, op,
						    NULL);
	return memtug_claim_receive(claim, buffer->base, buffer->length, op, NULL);
}

int pml_imrecv(void *data, size_t count, ompi_datatype_t *type, ompi_message_t **message,
	       ompi_request_t **result)
{
	ompi_communicator_t *comm = (*message)->comm;
	const struct pml_route *route = pml_route_to(comm, (*message)->peer);
	struct pml_request *request;
	int err;

	if (!route)
		return pml.stock.pml_imrecv(data, count, type, message, result);
	request = recv_create(data, count, type, (*message)->peer, MPI_ANY_TAG, comm, route, false);
	if (!request)
		return OMPI_ERR_OUT_OF_RESOURCE;
	*result = &request->ompi;
	pml_request_activate(request);
	err = receive_claim(request, (*message)->req_ptr);
	if (err)
		pml_recv_done(err, request);
	else
		recv_hasten(request);
	ompi_message_return(*message);
	*message = MPI_MESSAGE_NULL;
	OBJ_RELEASE(comm);
	return OMPI_SUCCESS;
}

int pml_mrecv(void *data, size_t count, ompi_datatype_t *type, ompi_message_t **message,
	      ompi_status_public_t *status)
{
	ompi_request_t *request;

	if (!pml_route_to((*message)->comm, (*message)->peer))
		return pml.stock.pml_mrecv(data, count, type, message, status);
	return pml_imrecv(data, count, type, message, &request) ?:
								  pml_request_finish(request, status);
}

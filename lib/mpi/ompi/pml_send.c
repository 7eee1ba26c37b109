// SPDX-License-Identifier: BSD-2-Clause
/*
 * The pml's sends, in all modes.
 *
 * Cost rule: a short message that finds room takes no request, neither memtug's nor MPI's.
 *
 * A short synchronous one goes the same way, with a number as its immediate data. The receiver sends
 * that back as the tag of an empty message, so the data need not wait for the match.
 */
#include "mpi/ompi/pml_request.h"

#include "ompi/mca/pml/base/pml_base_bsend.h"

#define STAGE_MAX 2048 /* up to this, packing on the stack costs less than describing the blocks */
#define BSEND_POLLS 4

#if OMPI_MAJOR_VERSION >= 5 && MPI_VERSION >= 4
#define SENT_REQUEST (&ompi_request_empty_send)
#else
#define SENT_REQUEST (&ompi_request_empty)
#endif

/* Where a message goes. */
struct target {
	struct memtug_peer *peer;
	uint64_t tag;
};

static force_inline struct target target_of(const struct pml_route *route, int rank, int tag)
{
	return (struct target){ pml_peer(route, rank), route->send_bits | (uint32_t)tag };
}

static force_inline void count_send(const ompi_datatype_t *type, size_t count, bool ours)
{
	if (likely(!summary_counting))
		return;
	if (!ours)
		summary_bypass("sends",
			       "to a process outside this node's ranks, or with none beside",
			       count * type->super.size);
	else
		summary_through("sends",
				pml_is_contiguous(type, count) ? "contiguous" : "derived datatypes",
				count * type->super.size);
}

static noinline bool try_send_staged(struct target to, struct pml_buffer *buffer,
				     const struct memtug_op *op)
{
	char stage[STAGE_MAX];

	if (buffer->length > STAGE_MAX)
		return false;
	pml_pack(stage, 0, buffer->length, buffer);
	return !memtug_tag_try_send(to.peer, to.tag, stage, buffer->length, op);
}

/* Sends all of the message now, or returns false. */
static force_inline bool try_send(struct target to, struct pml_buffer *buffer,
				  const struct memtug_op *op)
{
	if (unlikely(buffer->length > pml.try_max))
		return false;
	if (unlikely(buffer->type))
		return try_send_staged(to, buffer, op);
	return !memtug_tag_try_send(to.peer, to.tag, buffer->base, buffer->length, op);
}

static int start_send(struct target to, struct pml_buffer *buffer, const struct memtug_op *op,
		      struct memtug_request **handle)
{
	struct pml_strides blocks;

	if (likely(!buffer->type))
		return memtug_tag_send(to.peer, to.tag, buffer->base, buffer->length, op, handle);
	if (pml_buffer_strides(buffer, &blocks))
		return memtug_tag_send_strided(to.peer, to.tag, blocks.first, blocks.block,
					       blocks.strides, blocks.count, op, handle);
	return memtug_tag_send_generic(to.peer, to.tag, pml_pack, buffer, buffer->length, op,
				       handle);
}

/* Sends a short synchronous message now, and sets *@number for its acknowledgement. */
static bool try_send_synchronous(struct target to, struct pml_buffer *buffer, uint64_t *number)
{
	static _Atomic uint64_t numbers;
	struct memtug_op op = { .size = sizeof(op), .flags = MEMTUG_OP_IMMEDIATE };

	*number = op.immediate = atomic_fetch_add_explicit(&numbers, 1, memory_order_relaxed);
	return try_send(to, buffer, &op);
}

void pml_acknowledge(const struct memtug_envelope *envelope)
{
	const struct memtug_op op = { .size = sizeof(op), .space = NODE_SPACE_PML_ACK };

	memtug_tag_send(envelope->peer, envelope->immediate, &op, 0, &op, NULL);
}

/* Starts a send that is not buffered. @op has only the means of reporting its end. */
static int start_unbuffered(struct target to, struct pml_buffer *buffer,
			    mca_pml_base_send_mode_t mode, struct memtug_op *op,
			    struct memtug_request **handle)
{
	uint64_t number;

	if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS && try_send_synchronous(to, buffer, &number)) {
		op->space = NODE_SPACE_PML_ACK;
		return memtug_tag_receive(mpi_node.endpoint, to.peer, number, 0, NULL, 0, op,
					  handle);
	}
	if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS)
		op->flags |= MEMTUG_OP_SYNC;
	return start_send(to, buffer, op, handle);
}

static void bsend_done(int status, void *copy)
{
	if (!pml.stopped)
		mca_pml_base_bsend_request_free(copy);
}

/*
 * Sends from a copy in the attached buffer. Each failure to find room makes progress, which frees
 * the room of messages that have gone.
 */
static int bsend(struct target to, struct pml_buffer *buffer)
{
	struct memtug_op op = { .size = sizeof(op),
				.flags = MEMTUG_OP_BACKGROUND,
				.done = bsend_done };
	int err;

	for (int i = 0; i < BSEND_POLLS && !op.arg && buffer->length; i++)
		op.arg = mca_pml_base_bsend_request_alloc_buf(buffer->length);
	if (!op.arg)
		return MPI_ERR_BUFFER;
	if (buffer->type)
		pml_pack(op.arg, 0, buffer->length, buffer);
	else
		memcpy(op.arg, buffer->base, buffer->length);
	err = memtug_tag_send(to.peer, to.tag, op.arg, buffer->length, &op, NULL);
	if (err)
		mca_pml_base_bsend_request_free(op.arg);
	return err ? pml_error(err) : MPI_SUCCESS;
}

/*
 * Returns whether a buffered send has ended, with *@error. The stock pml needs no attached buffer for
 * a short message, so one that finds no room goes on as a standard send.
 */
static bool bsend_ends(struct target to, struct pml_buffer *buffer, int *error)
{
	*error = bsend(to, buffer);
	return *error != MPI_ERR_BUFFER || buffer->length > base_eager_limit();
}

static void send_done(int status, void *arg)
{
	struct pml_request *request = arg;

	if (unlikely(pml.stopped))
		return;
	request->ompi.req_status = (ompi_status_public_t){
		.MPI_SOURCE = request->ompi.req_mpi_object.comm->c_my_rank,
		.MPI_TAG = request->tag,
		._ucount = request->buffer.length,
	};
	pml_request_complete(request, likely(!status) ? MPI_SUCCESS : pml_error(status));
}

/* As with the stock pml, a send is never cancelled. */
static int send_cancel(ompi_request_t *request, int complete)
{
	return OMPI_SUCCESS;
}

/* A failure to start is the request's error too. */
static void send_start(struct pml_request *request)
{
	struct memtug_op op = { .size = sizeof(op), .done = send_done, .arg = request };
	struct target to = target_of(request->route, request->rank, request->tag);
	int err;

	pml_request_activate(request);
	if (request->mode == MCA_PML_BASE_SEND_BUFFERED && bsend_ends(to, &request->buffer, &err)) {
		request->ompi.req_status = (ompi_status_public_t){ 0 };
		pml_request_complete(request, err);
		return;
	}
	if (request->buffer.length > pml.try_max)
		op.flags = MEMTUG_OP_BACKGROUND;
	err = start_unbuffered(to, &request->buffer, request->mode, &op, NULL);
	if (unlikely(err))
		send_done(err, request);
}

static int send_restart(size_t count, ompi_request_t **requests)
{
	for (size_t i = 0; i < count; i++) {
		struct pml_request *request = pml_request_of(requests[i]);

		summary_through("sends", "persistent", request->buffer.length);
		if (request->mode != MCA_PML_BASE_SEND_SYNCHRONOUS &&
		    try_send(target_of(request->route, request->rank, request->tag),
			     &request->buffer, NULL)) {
			pml_request_activate(request);
			send_done(0, request);
		} else {
			send_start(request);
		}
	}
	return OMPI_SUCCESS;
}

static int send_create(const void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
		       mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, bool persistent,
		       ompi_request_t **result)
{
	struct pml_request *request = pml_request_new(data, count, type, rank, tag, comm,
						      pml_route_of(comm), persistent);

	if (unlikely(!request))
		return OMPI_ERR_OUT_OF_RESOURCE;
	request->ompi.req_start = send_restart;
	request->ompi.req_cancel = send_cancel;
	request->is_long_receive = false;
	request->mode = mode;
	*result = &request->ompi;
	if (!persistent)
		send_start(request);
	return OMPI_SUCCESS;
}

static noinline int send_and_wait(const void *data, size_t count, ompi_datatype_t *type, int rank,
				  int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
	struct memtug_op op = { .size = sizeof(op) };
	struct memtug_request *handle;
	struct pml_buffer buffer;
	ompi_request_t *request;
	int err;

	if (mpi_node.threads || mode == MCA_PML_BASE_SEND_BUFFERED)
		return send_create(data, count, type, rank, tag, mode, comm, false, &request) ?:
			       pml_request_finish(request, MPI_STATUS_IGNORE);
	pml_buffer_init(&buffer, data, count, type);
	err = start_unbuffered(target_of(pml_route_of(comm), rank, tag), &buffer, mode, &op, &handle) ?:
		      pml_wait(handle);
	return err ? pml_error(err) : MPI_SUCCESS;
}

static force_inline bool send_now(const void *data, size_t count, ompi_datatype_t *type, int rank,
				  int tag, mca_pml_base_send_mode_t mode,
				  const struct pml_route *route)
{
	struct pml_buffer buffer;

	pml_buffer_init(&buffer, data, count, type);
	return likely(mode != MCA_PML_BASE_SEND_SYNCHRONOUS) &&
	       try_send(target_of(route, rank, tag), &buffer, NULL);
}

int pml_send(const void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	     mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
	const struct pml_route *route = pml_route_to(comm, rank);

	count_send(type, count, route);
	if (unlikely(!route))
		return pml.stock.pml_send(data, count, type, rank, tag, mode, comm);
	if (likely(send_now(data, count, type, rank, tag, mode, route)))
		return MPI_SUCCESS;
	return send_and_wait(data, count, type, rank, tag, mode, comm);
}

int pml_isend(const void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	      mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **result)
{
	const struct pml_route *route = pml_route_to(comm, rank);

	count_send(type, count, route);
	if (unlikely(!route))
		return pml.stock.pml_isend(data, count, type, rank, tag, mode, comm, result);
	if (unlikely(!send_now(data, count, type, rank, tag, mode, route)))
		return send_create(data, count, type, rank, tag, mode, comm, false, result);
	*result = SENT_REQUEST;
	return MPI_SUCCESS;
}

int pml_isend_init(const void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
		   mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
		   ompi_request_t **result)
{
	if (!pml_route_to(comm, rank))
		return pml.stock.pml_isend_init(data, count, type, rank, tag, mode, comm, result);
	return send_create(data, count, type, rank, tag, mode, comm, true, result);
}

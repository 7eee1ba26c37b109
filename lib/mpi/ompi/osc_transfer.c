// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gets and puts. A target that this process can address is copied to within the call. Any other takes
 * memtug's contiguous, strided or vectored operations, which end by the next synchronisation.
 *
 * Cost rule: a contiguous operation with no request takes no atomic here, and no allocation but
 * its target's first.
 */
#include "mpi/ompi/osc_transfer.h"

#include <errno.h>

#include "ompi/request/request.h"

#include "mpi/summary.h"

#define PIECES_PER_CALL 256
#define BOUNCE_MAX 256
#define BOUNCE_SIZE 8192

/* The request of an MPI_Rget or MPI_Rput that needs its target. Any other ends within its call. */
struct osc_request {
	ompi_request_t request;
	atomic_int parts; /* operations that have not ended, and the call that starts them */
	struct memtug_op op;
};

static int request_free(ompi_request_t **request)
{
	if (!REQUEST_COMPLETE(*request))
		return MPI_ERR_REQUEST;
	OMPI_REQUEST_FINI(*request);
	OBJ_DESTRUCT(*request);
	free(*request);
	*request = MPI_REQUEST_NULL;
	return OMPI_SUCCESS;
}

static int request_cancel(ompi_request_t *request, int complete)
{
	return MPI_ERR_REQUEST;
}

static void request_part_done(int status, void *arg)
{
	struct osc_request *own = arg;

	if (status)
		own->request.req_status.MPI_ERROR = ompi_errcode_get_mpi_code(osc_error(status));
	if (atomic_fetch_sub(&own->parts, 1) == 1)
		ompi_request_complete(&own->request, true);
}

static struct osc_request *request_create(ompi_win_t *win)
{
	struct osc_request *own = calloc(1, sizeof(*own));

	if (!own)
		return NULL;
	OBJ_CONSTRUCT(&own->request, ompi_request_t);
	OMPI_REQUEST_INIT(&own->request, false);
	own->request.req_type = OMPI_REQUEST_WIN;
	own->request.req_state = OMPI_REQUEST_ACTIVE;
	own->request.req_status = ompi_status_empty;
	own->request.req_mpi_object.win = win;
	own->request.req_free = request_free;
	own->request.req_cancel = request_cancel;
	atomic_init(&own->parts, 1);
	own->op = (struct memtug_op){ .size = sizeof(own->op),
				      .done = request_part_done,
				      .arg = own };
	return own;
}

/* One of memtug's operations: a vector of @count pieces, or with @strides, one piece so repeated. */
struct operation {
	const struct memtug_piece *pieces;
	const struct memtug_stride *strides;
	size_t count;
};

static force_inline int operation_try(struct memtug_remote *remote, bool write,
				      struct operation operation, const struct memtug_op *op)
{
	const struct memtug_piece *piece = operation.pieces;

	if (operation.strides)
		return (write ? memtug_put_strided : memtug_get_strided)(remote, piece,
									 operation.strides,
									 operation.count, op, NULL);
	if (operation.count > 1)
		return (write ? memtug_put_vector : memtug_get_vector)(remote, piece,
								       operation.count, op, NULL);
	if (write)
		return memtug_put(remote, piece->offset, piece->buffer, piece->length, op, NULL);
	return memtug_get(remote, piece->offset, piece->buffer, piece->length, op, NULL);
}

static force_inline int operation_start(struct osc_target *target, bool write,
					struct operation operation, struct osc_request *request)
{
	struct memtug_remote *remote = atomic_load_explicit(&target->remote, memory_order_relaxed);
	unsigned int polls = 0;
	int err;

	if (request)
		atomic_fetch_add(&request->parts, 1);
	while (unlikely((err = operation_try(remote, write, operation,
					     request ? &request->op : NULL)) == -EAGAIN))
		osc_poll(&polls);
	if (likely(!err))
		return OMPI_SUCCESS;
	if (request)
		atomic_fetch_sub(&request->parts, 1);
	return osc_error(err);
}

static force_inline void copy_contiguous(char *to, const char *from, uint64_t length)
{
	if (likely(length == sizeof(uint64_t)))
		memcpy(to, from, sizeof(uint64_t));
	else
		memtug_copy(to, from, length);
}

/*
 * Open MPI reads a put's buffer within the call, and networks do so for short ones. So programs get
 * away with putting from a variable that they then change, and a put that is gathered needs a copy.
 */
static force_inline int start_bounced_put(struct osc_target *target, struct memtug_piece piece)
{
	int err = OMPI_SUCCESS;

	OPAL_THREAD_LOCK(&target->mutex);
	if (unlikely(!target->bounce))
		target->bounce = malloc(BOUNCE_SIZE);
	if (unlikely(piece.length > BOUNCE_SIZE - target->bounce_used)) {
		err = target_wait(target);
		target->bounce_used = 0;
	}
	if (likely(target->bounce)) {
		copy_contiguous(target->bounce + target->bounce_used, piece.buffer, piece.length);
		piece.buffer = target->bounce + target->bounce_used;
		target->bounce_used += piece.length;
	}
	err = err ?: operation_start(target, true, (struct operation){ &piece, NULL, 1 }, NULL);
	OPAL_THREAD_UNLOCK(&target->mutex);
	return err;
}

/* Copies the blocks of the innermost @dimensions. */
static void copy_strided(const struct strided_layout *layout, size_t dimensions, bool write,
			 char *local, char *remote)
{
	const struct memtug_stride *stride = &layout->strides[dimensions - 1];
	uint64_t length = layout->block.length;

	if (dimensions > 1)
		for (uint64_t i = 0; i < stride->count; i++)
			copy_strided(layout, dimensions - 1, write, local + i * stride->local,
				     remote + i * stride->remote);
	else if (write)
		memtug_copy_strided(remote, stride->remote, local, stride->local, length,
				    stride->count);
	else
		memtug_copy_strided(local, stride->local, remote, stride->remote, length,
				    stride->count);
}

static int copy_irregular(char *base, bool write, struct osc_data local, struct osc_data remote)
{
	struct osc_data mapped = { base + (intptr_t)remote.at, remote.count, remote.type };
	struct osc_data from = write ? local : mapped, to = write ? mapped : local;

	return ompi_datatype_sndrcv(from.at, from.count, from.type, to.at, to.count, to.type);
}

static noinline int start_irregular(struct osc_target *target, bool write, struct osc_data local,
				    struct osc_data remote, struct osc_request *request)
{
	struct memtug_piece pieces[PIECES_PER_CALL];
	struct operation operation = { .pieces = pieces };
	struct piece_iter iter;
	int err = OMPI_SUCCESS;

	piece_iter_init(&iter, local, remote);
	while (!err && (operation.count = piece_iter_next(&iter, pieces, PIECES_PER_CALL)))
		err = operation_start(target, write, operation, request);
	piece_iter_destroy(&iter);
	return err;
}

static noinline int start_derived(struct osc_target *target, bool write, struct osc_data local,
				  struct osc_data remote, struct osc_request *request)
{
	struct strided_layout layout;

	if (data_length(local) != data_length(remote) ||
	    !layout_find_strided(&layout, local, remote))
		return target->base ? copy_irregular(target->base, write, local, remote) :
				      start_irregular(target, write, local, remote, request);
	if (!target->base)
		return operation_start(target, write,
				       (struct operation){ &layout.block, layout.strides,
							   layout.dimensions },
				       request);
	copy_strided(&layout, layout.dimensions, write, layout.block.buffer,
		     target->base + layout.block.offset);
	return OMPI_SUCCESS;
}

/* As with a message, the source may be shorter than the destination. */
static force_inline int transfer_start(struct osc_target *target, bool write, struct osc_data local,
				       struct osc_data remote, struct osc_request *request)
{
	struct memtug_piece piece = { data_start(local), (uintptr_t)data_start(remote),
				      data_length(write ? local : remote) };

	if (unlikely(!data_is_contiguous(local) || !data_is_contiguous(remote)))
		return start_derived(target, write, local, remote, request);
	if (!target->base)
		return operation_start(target, write, (struct operation){ &piece, NULL, 1 },
				       request);
	if (write)
		copy_contiguous(target->base + piece.offset, piece.buffer, piece.length);
	else
		copy_contiguous(piece.buffer, target->base + piece.offset, piece.length);
	return OMPI_SUCCESS;
}

int transfer_and_wait(struct osc_target *target, bool write, struct osc_data local,
		      struct osc_data remote)
{
	int err = transfer_start(target, write, local, remote, NULL);

	return target->base ? err : target_wait(target) ?: err;
}

static int transfer_start_request(ompi_win_t *win, struct osc_target *target, bool write,
				  struct osc_data local, struct osc_data remote,
				  ompi_request_t **result)
{
	struct osc_request *own = request_create(win);
	ompi_request_t *request;
	int err;

	if (!own)
		return OMPI_ERR_OUT_OF_RESOURCE;
	request = &own->request;
	err = transfer_start(target, write, local, remote, own);
	request_part_done(0, own);
	if (err) {
		ompi_request_wait_completion(request);
		request_free(&request);
	}
	*result = request;
	return err;
}

static force_inline int transfer(ompi_win_t *win, bool write, struct osc_data local, int rank,
				 ptrdiff_t disp, struct osc_data remote, ompi_request_t **request)
{
	struct osc_window *window = window_of(win);
	struct osc_target *target = &window->targets[rank];
	uint64_t length = data_length(write ? local : remote);
	int err;

	if (request)
		*request = &ompi_request_empty;
	if (unlikely(!data_length(local) || !data_length(remote)))
		return OMPI_SUCCESS;
	if (unlikely(length > data_length(write ? remote : local)))
		return MPI_ERR_TRUNCATE;
	err = target_admit(window, rank, disp, &remote);
	if (unlikely(err))
		return err;
	summary_through(write ? "MPI_Put" : "MPI_Get", target_way(target), length);
	if (request && !target->base && target->path == MEMTUG_PATH_COPY)
		return transfer_start_request(win, target, write, local, remote, request);
	if (request)
		return transfer_start(target, write, local, remote, NULL) ?:
			       target->base				  ? OMPI_SUCCESS :
									    target_wait(target);
	if (write && !target->base && length <= BOUNCE_MAX && target->path != MEMTUG_PATH_MAPPED &&
	    data_is_contiguous(local) && data_is_contiguous(remote))
		return start_bounced_put(target, (struct memtug_piece){
							 data_start(local),
							 (uintptr_t)data_start(remote), length });
	return transfer_start(target, write, local, remote, NULL);
}

int osc_put(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	    int target_count, ompi_datatype_t *target_type, ompi_win_t *win)
{
	return transfer(win, true, (struct osc_data){ (char *)origin, count, type }, rank, disp,
			(struct osc_data){ NULL, target_count, target_type }, NULL);
}

int osc_get(void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	    int target_count, ompi_datatype_t *target_type, ompi_win_t *win)
{
	return transfer(win, false, (struct osc_data){ origin, count, type }, rank, disp,
			(struct osc_data){ NULL, target_count, target_type }, NULL);
}

int osc_rput(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	     int target_count, ompi_datatype_t *target_type, ompi_win_t *win,
	     ompi_request_t **request)
{
	return transfer(win, true, (struct osc_data){ (char *)origin, count, type }, rank, disp,
			(struct osc_data){ NULL, target_count, target_type }, request);
}

int osc_rget(void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	     int target_count, ompi_datatype_t *target_type, ompi_win_t *win,
	     ompi_request_t **request)
{
	return transfer(win, false, (struct osc_data){ origin, count, type }, rank, disp,
			(struct osc_data){ NULL, target_count, target_type }, request);
}

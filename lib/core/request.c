// SPDX-License-Identifier: BSD-2-Clause
/* The pool of requests, and the reporting of an operation's end. */
#include <stdlib.h>

#include "core/request.h"
#include "core/send.h"
#include "link/remote.h"
#include "util/abi.h"

static int request_table_grow(struct memtug_endpoint *endpoint)
{
	uint64_t count = endpoint->requests;
	struct memtug_request **table;

	/* Its size is the next power of two. */
	if (count & (count - 1))
		return 0;
	table = reallocarray(endpoint->request_table, max_u64(2 * count, 1),
			     sizeof(struct memtug_request *));
	if (!table)
		return -ENOMEM;
	endpoint->request_table = table;
	return 0;
}

int requests_grow(struct memtug_endpoint *endpoint, uint64_t most)
{
	struct memtug_request *request;

	if (endpoint->requests >= most)
		return -EAGAIN;
	request = request_table_grow(endpoint) ?
			  NULL :
			  aligned_alloc(CACHE_LINE, align_up(endpoint->request_size, CACHE_LINE));
	if (!request)
		return fail(-ENOMEM, "no memory for a request");
	request->endpoint = endpoint;
	request->id = 0;
	request->live = request->held = false;
	request->index = endpoint->requests;
	request->next_spare = endpoint->spare_requests;
	endpoint->spare_requests = request;
	endpoint->request_table[endpoint->requests++] = request;
	return 0;
}

void requests_free_all(struct memtug_endpoint *endpoint)
{
	for (uint64_t i = 0; i < endpoint->requests; i++)
		free(endpoint->request_table[i]);
	free(endpoint->request_table);
}

int op_read(struct memtug_op *copy, const struct memtug_endpoint *endpoint,
	    const struct memtug_op *op)
{
	int err = abi_read(copy, sizeof(*copy), op, size_through(struct memtug_op, arg));

	if (err)
		return err;
	if ((copy->flags & ~OP_FLAGS) || copy->reserved)
		return fail(-EINVAL, "operation flags %#x are unknown, or a reserved member is set",
			    copy->flags);
	if (copy->space >= MEMTUG_TAG_SPACES)
		return fail(-EINVAL, "tag space %u is not below %u", copy->space,
			    MEMTUG_TAG_SPACES);
	if (copy->counter && copy->counter->endpoint != endpoint)
		return fail(-EINVAL, "the counter belongs to another endpoint");
	if (copy->conduit && conduit_owner(copy->conduit) != &endpoint->host.contact)
		return fail(-EINVAL, "the conduit belongs to another endpoint");
	return copy->conduit ? conduit_number(copy->conduit) : 0;
}

int op_fail(struct op_ctx *ctx, int err)
{
	if (ctx->request)
		request_recycle(ctx->request);
	return err;
}

void op_queue(struct op_ctx *ctx, struct memtug_peer *peer, const struct request_type *type)
{
	struct memtug_request *request = ctx->request;
	bool first = list_empty(&peer->queue);
	int64_t budget = BUDGET;

	op_start(ctx, peer, type);
	list_append(&peer->queue, &request->node);
	if (first && type->step(request, &budget) == STEP_LEFT)
		return;
	peer_schedule_send(peer);
}

bool requests_step_queue(struct memtug_peer *peer, int64_t *budget)
{
	while (!list_empty(&peer->queue)) {
		struct memtug_request *request = request_of(peer->queue.next);
		int64_t before = *budget;

		if (before <= 0 || request->type->step(request, budget) == STEP_BLOCKED) {
			peer->queue_moves += *budget != before;
			return false;
		}
		peer->queue_moves++;
	}
	return true;
}

/* The request's end has been reported in every way. */
static force_inline void request_retire(struct memtug_request *request)
{
	if (request->peer)
		request->peer->pending--;
	request->endpoint->pending -= request->flushable;
	request->endpoint->events++;
	request->live = false;
	if (!request->held)
		request_recycle(request);
}

static noinline void keep_flush_error(const struct memtug_request *request)
{
	struct memtug_peer *peer = request->peer;

	if (peer->flush_error ||
	    (request->status == -ECANCELED && request->type && request->type->orders_only))
		return;
	peer->flush_error = request->status;
	list_append(&peer->endpoint->faulty, &peer->faulty);
}

void request_end(struct memtug_request *request, int status)
{
	list_remove(&request->node);
	if (request->type)
		request->type->release(request);
	request->status = status;
	if (request->counter) {
		counter_add(request->counter, status);
		counter_put(request->counter);
	} else if (unlikely(status) && request->peer && !request->held && !request->done) {
		keep_flush_error(request);
	}
	if (!request->done) {
		request_retire(request);
		return;
	}
	list_insert(&request->endpoint->ended, &request->node);
	request->endpoint->events++;
}

void requests_end_all(struct list *requests, int status)
{
	while (!list_empty(requests))
		request_end(request_of(list_pop(requests)), status);
}

int requests_call_back(struct memtug_endpoint *endpoint, unsigned int budget)
{
	unsigned int count = 0;

	for (; count < budget && !list_empty(&endpoint->ended); count++) {
		struct memtug_request *request = request_of(list_pop(&endpoint->ended));
		int status = request->status ? status_error(request->status) : 0;
		unsigned int depth = endpoint_drop_lock(endpoint);

		request->done(status, request->arg);
		endpoint_retake_lock(endpoint, depth);
		request_retire(request);
	}
	return (int)count;
}

void requests_disown(struct memtug_peer *peer)
{
	list_for_each(node, &peer->endpoint->ended) {
		struct memtug_request *request = request_of(node);

		if (request->peer == peer) {
			request->peer = NULL;
			peer->pending--;
		}
	}
}

int status_error(int status)
{
	switch (status) {
	case 0:
	case -EINPROGRESS:
		return status;
	case -ECANCELED:
		return fail(status,
			    "the operation was cancelled, or the endpoint closed before it ended");
	case -EMSGSIZE:
		return fail(status, "the message was longer than the receive's buffer");
	case -EREMOTEIO:
		return fail(status, "the sender's buffer has a bad address");
	case -ECONNRESET:
		return fail(status, "the peer went before the operation ended");
	case -ESTALE:
		return fail(status, "the region was deregistered before the operation ended");
	case -EOPNOTSUPP:
		return fail(status,
			    "no path reaches the region; memtug_remote_obstacle() says why");
	default:
		return fail(status, "the operation failed: %s", error_name(status));
	}
}

/* A program tests, waits for and frees each request, and most have succeeded by then. */
static force_inline bool request_is_exclusive(const struct memtug_request *request)
{
	return likely(request && endpoint_is_exclusive(request->endpoint));
}

static noinline int request_status_guarded(const struct memtug_request *request)
{
	if (!request)
		return fail_null("request");
	guard_endpoint(request->endpoint, return fail_inherited());
	return status_error(request->status);
}

int memtug_request_status(const struct memtug_request *request)
{
	if (request_is_exclusive(request) && (!request->status || request->status == -EINPROGRESS))
		return request->status;
	return request_status_guarded(request);
}

bool request_has_ended(const void *request)
{
	return ((const struct memtug_request *)request)->status != -EINPROGRESS;
}

static noinline int request_wait_guarded(struct memtug_request *request, int timeout_ms)
{
	int err = request ? check_timeout(timeout_ms) : fail_null("request");

	if (err)
		return err;
	guard_endpoint(request->endpoint, return fail_inherited());
	if (!request_has_ended(request))
		err = endpoint_wait_for_peers(request->endpoint, timeout_ms, request_has_ended,
					      request);
	/* Another thread may have ended it just as the wait gave up. */
	return request_has_ended(request) ? status_error(request->status) : err;
}

int memtug_request_wait(struct memtug_request *request, int timeout_ms)
{
	if (request_is_exclusive(request) && !request->status && timeout_ms >= MEMTUG_FOREVER)
		return 0;
	return request_wait_guarded(request, timeout_ms);
}

int memtug_request_cancel(struct memtug_request *request)
{
	if (!request)
		return fail_null("request");
	guard_endpoint(request->endpoint, return fail_inherited());
	if (request_has_ended(request))
		return fail(-EALREADY, "the operation has ended");
	if (!request->type->cancel)
		return fail(-EOPNOTSUPP, "only sends and receives can be cancelled");
	return request->type->cancel(request);
}

void request_free(struct memtug_request *request)
{
	request->held = false;
	if (!request->live)
		request_recycle(request);
	endpoint_put(request->endpoint);
}

static noinline void request_free_guarded(struct memtug_request *request)
{
	if (!request || endpoint_inherited(request->endpoint))
		return;
	guard_own_endpoint(request->endpoint);
	request_free(request);
}

void memtug_request_free(struct memtug_request *request)
{
	if (request_is_exclusive(request))
		request_free(request);
	else
		request_free_guarded(request);
}

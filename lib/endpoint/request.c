// SPDX-License-Identifier: BSD-2-Clause
/* The pool of requests, and the reporting of an operation's end. */
#include <stdlib.h>

#include "endpoint/counter.h"
#include "endpoint/request.h"
#include "os/abi.h"

static int grow_pool(struct memtug_endpoint *endpoint)
{
	struct memtug_request *request;

	if (endpoint->requests == endpoint->config.max_requests)
		return -EAGAIN;
	request = malloc(sizeof(*request));
	if (!request)
		return fail(-ENOMEM, "no memory for a request");
	request->endpoint = endpoint;
	list_init(&request->node);
	list_append(&endpoint->spare_requests, &request->node);
	endpoint->requests++;
	return 0;
}

int report_need_request(struct report *report, struct memtug_endpoint *endpoint)
{
	int err;

	if (report->request)
		return 0;
	err = list_empty(&endpoint->spare_requests) ? grow_pool(endpoint) : 0;
	if (err)
		return err;
	report->request = request_of(list_pop(&endpoint->spare_requests));
	endpoint->users++;
	return 0;
}

static void recycle(struct memtug_request *request)
{
	struct memtug_endpoint *endpoint = request->endpoint;

	/* At the front, since it is the likeliest to be cached. */
	list_append(endpoint->spare_requests.next, &request->node);
	endpoint_put(endpoint);
}

void requests_free_spare(struct memtug_endpoint *endpoint)
{
	while (!list_empty(&endpoint->spare_requests))
		free(request_of(list_pop(&endpoint->spare_requests)));
}

int report_prepare(struct report *report, struct memtug_endpoint *endpoint,
		   const struct memtug_op *op)
{
	struct memtug_op copy;

	if (op && op->size != sizeof(copy)) {
		int err = abi_read(&copy, sizeof(copy), op, size_through(struct memtug_op, arg));

		if (err)
			return err;
		op = &copy;
	}
	if (op) {
		if (op->flags & ~MEMTUG_OP_BACKGROUND)
			return fail(-EINVAL, "operation flags %#x are unknown", op->flags);
		if (op->counter && op->counter->endpoint != endpoint)
			return fail(-EINVAL, "the counter belongs to another endpoint");
		report->flags = op->flags;
		report->counter = op->counter;
		report->done = op->done;
		report->arg = op->arg;
	}
	return report->handle || report->done ? report_need_request(report, endpoint) : 0;
}

int report_drop(struct report *report, int err)
{
	if (report->request)
		recycle(report->request);
	return err;
}

void report_start(struct report *report, struct memtug_peer *peer, const struct request_type *type)
{
	struct memtug_request *request = report->request;

	request->peer = peer;
	request->type = type;
	request->status = -EINPROGRESS;
	request->held = report->handle;
	request->counter = counter_get(report->counter);
	request->done = report->done;
	request->arg = report->arg;
	peer->pending++;
	peer->endpoint->pending++;
	if (report->handle)
		*report->handle = request;
}

void report_deliver(struct report *report, struct memtug_peer *peer)
{
	if (report->request) {
		report_start(report, peer, NULL);
		request_end(report->request, 0);
	} else {
		counter_add(report->counter, 0);
	}
}

void report_queue(struct report *report, struct memtug_peer *peer, const struct request_type *type)
{
	struct memtug_request *request = report->request;
	bool first = list_empty(&peer->queue);
	int64_t budget = BUDGET;

	report_start(report, peer, type);
	list_append(&peer->queue, &request->node);
	if (first && !peer->link.reserved && type->step(request, &budget) == STEP_LEFT)
		return;
	peer_wants_to_send(peer);
}

/* The request's end has been reported in every way. */
static void retire(struct memtug_request *request)
{
	if (request->peer)
		request->peer->pending--;
	request->endpoint->pending--;
	request->peer = NULL;
	request->done = NULL;
	if (!request->held)
		recycle(request);
}

void request_end(struct memtug_request *request, int status)
{
	struct memtug_peer *peer = request->peer;

	list_remove(&request->node);
	if (request->type)
		request->type->release(request);
	request->status = status;
	if (request->counter) {
		counter_add(request->counter, status);
		counter_put(request->counter);
	} else if (status && !request->held && !request->done && !peer->flush_error) {
		peer->flush_error = status;
		list_append(&peer->endpoint->faulty, &peer->faulty);
	}
	if (request->done)
		list_append(&peer->endpoint->ended, &request->node);
	else
		retire(request);
}

int requests_call_back(struct memtug_endpoint *endpoint, unsigned int budget)
{
	unsigned int count = 0;

	for (; count < budget && !list_empty(&endpoint->ended); count++) {
		struct memtug_request *request = request_of(list_pop(&endpoint->ended));

		request->done(status_error(request->status), request->arg);
		retire(request);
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
		return fail(status, "the endpoint closed before the operation ended");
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

int memtug_request_status(const struct memtug_request *request)
{
	return request ? status_error(request->status) : fail_null("request");
}

static bool has_ended(const void *request)
{
	return ((const struct memtug_request *)request)->status != -EINPROGRESS;
}

int memtug_request_wait(struct memtug_request *request, int timeout_ms)
{
	int err;

	if (!request)
		return fail_null("request");
	err = has_ended(request) ? 0 :
				   endpoint_wait(request->endpoint, timeout_ms, has_ended, request);
	return err ? err : status_error(request->status);
}

void memtug_request_free(struct memtug_request *request)
{
	if (!request)
		return;
	request->held = false;
	if (!request->peer && !request->done)
		recycle(request);
}

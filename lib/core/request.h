/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Operations, from their start to the report of their end.
 *
 * An operation starts as a struct op_ctx on the stack. It takes a request from the pool only if it
 * has to be queued, or if the user wants a request or a callback. A protocol keeps its own state in
 * a struct that starts with the request; the pool makes every request large enough.
 */
#ifndef CORE_REQUEST_H
#define CORE_REQUEST_H

#include "core/counter.h"

/* What the user has said about an operation, and how its end is to be reported. */
struct op_ctx {
	struct memtug_counter *counter;
	memtug_done_fn done;
	void *arg;
	struct memtug_request **handle;
	struct memtug_request *request;
	unsigned int flags;
	uint16_t space;
	uint8_t via; /* the number of the conduit that was named, or 0 */
	uint64_t immediate;
	struct memtug_envelope *envelope;
};

enum step {
	STEP_BLOCKED, /* it stays at the head of the queue */
	STEP_LEFT, /* it has left the queue, and perhaps ended */
};

struct request_type {
	/* Moves the request at the head of the queue on. */
	enum step (*step)(struct memtug_request *request, int64_t *budget);
	/* Lets go of what the request holds, as it ends. */
	void (*release)(struct memtug_request *request);
	/* As memtug_request_cancel(), for one that has not ended. Null if it cannot be. */
	int (*cancel)(struct memtug_request *request);
	/* Whether one that has not ended may yet touch the range. Null if it has no buffer. */
	bool (*uses_memory)(struct memtug_request *request, struct range range);
	/* It only orders others, so a close neither waits for it nor counts it as lost. */
	bool orders_only;
};

/* It starts a cache line, so that a receive takes three. */
struct memtug_request {
	union {
		struct list node; /* in the list that it waits in, or the ended list */
		struct memtug_request *next_spare;
	};
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer; /* whose flush waits for it, if any */
	const struct request_type *type;
	int status;
	bool held; /* the user has the handle */
	bool live; /* its end has yet to be reported in some way */
	bool flushable; /* the endpoint's flush waits for it */
	struct memtug_counter *counter;
	memtug_done_fn done;
	void *arg;
	void *owner; /* for a client's own use */
	uint64_t id; /* by which its peer can name it, or 0; cleared by its release function */
	uint32_t index; /* in the endpoint's table */
};

static inline struct memtug_request *request_of(struct list *node)
{
	return container_of(node, struct memtug_request, node);
}

/* The id that request_take_id() will give. Its serial keeps a late answer from the request's next use. */
static inline uint64_t request_next_id(const struct memtug_request *request)
{
	return (request->endpoint->request_ids << 1 | 1) << 32 | request->index;
}

static inline void request_take_id(struct memtug_request *request)
{
	request->id = request_next_id(request);
	request->endpoint->request_ids++;
}

/* The request on @peer that has @id, or null. The id is the peer's word. */
static inline struct memtug_request *request_find(const struct memtug_peer *peer, uint64_t id)
{
	const struct memtug_endpoint *endpoint = peer->endpoint;
	struct memtug_request *request;

	if (!id || (uint32_t)id >= endpoint->requests)
		return NULL;
	request = endpoint->request_table[(uint32_t)id];
	return request->id == id && request->peer == peer ? request : NULL;
}

/* Returns the number of the conduit that @op names, 0, or an error. */
int op_read(struct memtug_op *copy, const struct memtug_endpoint *endpoint,
	    const struct memtug_op *op);

/* Adds a spare request, unless @most have been made. */
int requests_grow(struct memtug_endpoint *endpoint, uint64_t most);
void request_end(struct memtug_request *request, int status);
void requests_end_all(struct list *requests, int status);

#define OP_FLAGS \
	(MEMTUG_OP_BACKGROUND | MEMTUG_OP_IMMEDIATE | MEMTUG_OP_SYNC | MEMTUG_OP_CONDITIONAL)

static force_inline bool op_is_plain(const struct memtug_op *op,
				     const struct memtug_endpoint *endpoint)
{
	return op->size == sizeof(*op) && !(op->flags & ~OP_FLAGS) && !op->reserved &&
	       !op->conduit && op->space < MEMTUG_TAG_SPACES &&
	       (!op->counter || op->counter->endpoint == endpoint);
}

static force_inline void op_copy(struct op_ctx *ctx, const struct memtug_op *op)
{
	ctx->flags = op->flags;
	ctx->counter = op->counter;
	ctx->done = op->done;
	ctx->arg = op->arg;
	ctx->space = op->space;
	ctx->immediate = op->immediate;
	ctx->envelope = op->envelope;
}

/* Checks the user's arguments, and takes nothing. */
static force_inline int op_init(struct op_ctx *ctx, const struct memtug_endpoint *endpoint,
				const struct memtug_op *op, struct memtug_request **handle)
{
	*ctx = (struct op_ctx){ .handle = handle };
	if (!op)
		return 0;
	if (unlikely(!op_is_plain(op, endpoint))) {
		struct memtug_op copy;
		int via = op_read(&copy, endpoint, op);

		if (via < 0)
			return via;
		op_copy(ctx, &copy);
		ctx->via = via;
		return 0;
	}
	op_copy(ctx, op);
	return 0;
}

/* There must be a spare one. */
static force_inline struct memtug_request *request_take(struct memtug_endpoint *endpoint)
{
	struct memtug_request *request = endpoint->spare_requests;

	endpoint->spare_requests = request->next_spare;
	return request;
}

static force_inline void request_recycle(struct memtug_request *request)
{
	struct memtug_endpoint *endpoint = request->endpoint;

	request->next_spare = endpoint->spare_requests;
	endpoint->spare_requests = request;
}

/* Makes sure that @ctx has a request. After a failure, op_fail() is not needed. */
static force_inline int op_need_request(struct op_ctx *ctx, struct memtug_endpoint *endpoint)
{
	if (ctx->request)
		return 0;
	if (unlikely(!endpoint->spare_requests)) {
		int err = requests_grow(endpoint, endpoint->config.max_requests);

		if (err)
			return err;
	}
	ctx->request = request_take(endpoint);
	list_init(&ctx->request->node);
	return 0;
}

/* Checks the user's arguments. Follow it with one of op_complete(), op_start(), op_queue(), op_fail(). */
static force_inline int op_begin(struct op_ctx *ctx, struct memtug_endpoint *endpoint,
				 const struct memtug_op *op, struct memtug_request **handle)
{
	int err = op_init(ctx, endpoint, op, handle);

	return !err && (handle || ctx->done) ? op_need_request(ctx, endpoint) : err;
}

/* The operation has failed within its call. Returns @err. */
int op_fail(struct op_ctx *ctx, int err);

/* Makes the operation's request a live one, that is in no list. No flush waits for one with no peer. */
static force_inline void op_start(struct op_ctx *ctx, struct memtug_peer *peer,
				  const struct request_type *type)
{
	struct memtug_request *request = ctx->request;

	request->peer = peer;
	request->type = type;
	request->status = -EINPROGRESS;
	request->held = ctx->handle;
	request->live = true;
	request->flushable = peer;
	request->counter = counter_get(ctx->counter);
	request->done = ctx->done;
	request->arg = ctx->arg;
	if (peer) {
		peer->pending++;
		peer->endpoint->pending++;
	}
	if (ctx->handle) {
		*ctx->handle = request;
		request->endpoint->users++;
	}
}

/* Makes a request that is not live the user's, for an operation that has succeeded. */
static force_inline struct memtug_request *request_hold_succeeded(struct memtug_request *request)
{
	request->status = 0;
	request->held = true;
	request->endpoint->users++;
	return request;
}

/* Whether op_report_success() can do all that the user asks for. The endpoint has no lock. */
static force_inline bool op_is_quick(const struct memtug_op *op,
				     const struct memtug_endpoint *endpoint,
				     struct memtug_request **handle)
{
	return likely((!op || (op_is_plain(op, endpoint) && !op->done)) &&
		      (!handle || endpoint->spare_requests));
}

/* Such an operation has succeeded within its call. */
static force_inline void op_report_success(struct memtug_endpoint *endpoint,
					   struct memtug_counter *counter,
					   struct memtug_request **handle)
{
	if (counter)
		counter_add(counter, 0);
	if (handle)
		*handle = request_hold_succeeded(request_take(endpoint));
}

/* The operation has succeeded within its call. */
static force_inline void op_complete(struct op_ctx *ctx, struct memtug_peer *peer)
{
	if (ctx->request && (ctx->done || !ctx->handle)) {
		op_start(ctx, peer, NULL);
		request_end(ctx->request, 0);
		return;
	}
	if (ctx->request)
		*ctx->handle = request_hold_succeeded(ctx->request);
	if (ctx->counter) {
		counter_add(ctx->counter, 0);
		peer->endpoint->events++;
	}
}

/*
 * request_end() with status 0, within progress, for a request that has no peer and nothing to release.
 * The caller takes it out of its list, and has seen that it is not its counter's last user.
 */
static force_inline void request_succeed(struct memtug_request *request)
{
	struct memtug_counter *counter = request->counter;

	request->status = 0;
	if (counter) {
		counter_add(counter, 0);
		counter->users--;
	}
	if (unlikely(request->done)) {
		list_insert(&request->endpoint->ended, &request->node);
		return;
	}
	request->live = false;
	if (!request->held)
		request_recycle(request);
}

/* Queues the operation's request, whose own part has been filled in, and moves it on if it is first. */
void op_queue(struct op_ctx *ctx, struct memtug_peer *peer, const struct request_type *type);

/* Moves the requests of the peer's queue on, in order. This is a peer_send_fn. */
bool requests_step_queue(struct memtug_peer *peer, int64_t *budget);

/* Runs up to @budget callbacks, and returns how many. */
int requests_call_back(struct memtug_endpoint *endpoint, unsigned int budget);

/* Lets the callbacks that are due run without their peer. */
void requests_disown(struct memtug_peer *peer);

void requests_free_all(struct memtug_endpoint *endpoint);

/* A condition for endpoint_wait(). */
bool request_has_ended(const void *request);

/* The body of memtug_request_free(), for a caller with the lock. */
void request_free(struct memtug_request *request);

/* Returns @status, with a text to match. */
int status_error(int status);

#endif

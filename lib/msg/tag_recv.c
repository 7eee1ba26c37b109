// SPDX-License-Identifier: BSD-2-Clause
/* The user's receives and probes. */
#include "util/abi.h"
#include "msg/tag.h"

static void release_receive(struct memtug_request *request)
{
	struct tag_recv *receive = tag_recv(request);

	if (unlikely(receive->entry))
		posted_unindex(&tag_endpoint(request->endpoint)->spaces[receive->space]->posted,
			       request);
	buffer_release(&receive->buffer);
}

static int cancel_receive(struct memtug_request *request)
{
	if (tag_recv(request)->matched) {
		overtake_cancel(request);
		return fail(-EALREADY, "the receive has matched a message");
	}
	request_end(request, -ECANCELED);
	return 0;
}

static bool receive_uses_memory(struct memtug_request *request, struct range range)
{
	const struct tag_recv *receive = tag_recv(request);

	return buffer_meets(&receive->buffer, range) || range_meets(range, receive->envelope, 1);
}

static const struct request_type receive_type = {
	.release = release_receive,
	.cancel = cancel_receive,
	.uses_memory = receive_uses_memory,
};

bool tag_recv_is_from(struct memtug_request *request, const struct memtug_peer *peer)
{
	return request->type == &receive_type && tag_recv(request)->matched &&
	       tag_recv(request)->sender == peer;
}

/* Sends that wait for their peers must not keep the program from receiving, so they do not count. */
static int recv_need_request(struct op_ctx *ctx, struct memtug_endpoint *endpoint)
{
	int err = endpoint->spare_requests ? 0 :
					     requests_grow(endpoint, endpoint->config.max_requests +
									     endpoint->pending);

	return err ? err : op_need_request(ctx, endpoint);
}

static force_inline int check_envelope(const struct memtug_envelope *envelope)
{
	if (likely(envelope_is_plain(envelope)))
		return 0;
	return abi_check(envelope, size_through(struct memtug_envelope, reserved));
}

static int fail_unreported(void)
{
	return fail(-EINVAL, "a receive needs a request, a counter or a callback");
}

static force_inline bool recv_is_reported(const struct op_ctx *ctx)
{
	return ctx->handle || ctx->counter || ctx->done;
}

/* Checks what receives and probes have in common, and makes their space. */
static force_inline int recv_prepare(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				     const struct op_ctx *ctx)
{
	if (unlikely(source && source->endpoint != endpoint))
		return fail(-EINVAL, "the source is a peer of another endpoint");
	if (unlikely(endpoint->closed))
		return fail(-ECANCELED, "the endpoint is closing");
	if (unlikely(!space_get(tag_endpoint(endpoint), ctx->space)))
		return fail(-ENOMEM, "no memory for a tag space");
	/* Without a connection, the source's death would go unseen. */
	if (unlikely(source && !source->link.lane))
		link_connect(&source->link);
	/* A thread that sleeps may have to read on now. */
	endpoint->events += tag_endpoint(endpoint)->stalled;
	tag_endpoint(endpoint)->stalled = false;
	return check_envelope(ctx->envelope);
}

static force_inline struct memtug_request *recv_start(struct op_ctx *ctx,
						      const struct buffer *buffer)
{
	struct tag_recv *receive = tag_recv(ctx->request);

	receive->buffer = *buffer;
	receive->envelope = ctx->envelope;
	receive->entry = NULL;
	receive->space = ctx->space;
	receive->matched = false;
	receive->conditional = (ctx->flags & MEMTUG_OP_CONDITIONAL) && ctx->done;
	op_start(ctx, NULL, &receive_type);
	return ctx->request;
}

/* @ctx has been initialised. If this fails, @buffer is still the caller's. */
static int recv_post(struct memtug_endpoint *endpoint, const struct tag_pattern *pattern,
		     const struct buffer *buffer, struct op_ctx *ctx)
{
	struct memtug_claim *message = NULL;
	struct memtug_request *request;
	struct tag_space *space;
	int err;

	if (unlikely(!recv_is_reported(ctx)))
		return fail_unreported();
	err = recv_prepare(endpoint, pattern->source, ctx);
	if (unlikely(err))
		return err;
	space = tag_endpoint(endpoint)->spaces[ctx->space];
	if (!list_empty(&space->unexpected.messages))
		message = unexpected_find(&space->unexpected,
					  &(struct tag_pattern){ pattern->source, pattern->tag,
								 pattern->ignore });
	if (unlikely(!message && pattern->source && pattern->source->link.error))
		return link_error(&pattern->source->link);
	err = recv_need_request(ctx, endpoint);
	if (unlikely(err))
		return err;
	request = recv_start(ctx, buffer);
	tag_recv(request)->pattern = *pattern;
	if (!message)
		posted_add(&space->posted, request);
	else if (!recv_declines(request))
		tag_match_unexpected(request, message);
	return 0;
}

int tag_receive_held(struct memtug_endpoint *endpoint, const struct tag_pattern *pattern,
		     const struct buffer *buffer, struct op_ctx ctx,
		     struct memtug_request **request)
{
	ctx.request = NULL;
	ctx.handle = request;
	return recv_post(endpoint, pattern, buffer, &ctx);
}

static noinline int recv_post_slow(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				   uint64_t tag, uint64_t ignore, void *data, uint64_t length,
				   const struct memtug_op *op, struct memtug_request **request)
{
	struct tag_pattern pattern = { source, tag & ~ignore, ignore };
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (unlikely(!endpoint))
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	err = buffer_init(&buffer, data, length);
	if (!err)
		err = op_init(&ctx, endpoint, op, request);
	return err ? err : recv_post(endpoint, &pattern, &buffer, &ctx);
}

/* A routine receive, in a space that has unexpected messages. */
static noinline int recv_unexpected(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				    uint64_t tag, uint64_t ignore, void *data, uint64_t length,
				    const struct memtug_op *given, struct memtug_request **handle)
{
	const struct memtug_op *op = given ? given : &op_defaults;
	struct tag_space *space = tag_endpoint(endpoint)->spaces[op->space];
	struct memtug_counter *counter = op->counter;

	if (op->done || !tag_take_oldest(&space->unexpected,
					 &(struct tag_pattern){ source, tag & ~ignore, ignore },
					 data, length, op->envelope))
		return recv_post_slow(endpoint, source, tag, ignore, data, length, given, handle);
	op_report_success(endpoint, counter, handle);
	return 0;
}

static force_inline int recv_post_fast(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				       uint64_t tag, uint64_t ignore, void *data, uint64_t length,
				       const struct memtug_op *given,
				       struct memtug_request **handle)
{
	const struct memtug_op *op = given ? given : &op_defaults;
	struct op_ctx ctx = { .handle = handle };
	struct tag_space *space;
	struct tag_recv *receive;

	if (unlikely(!recv_is_routine(endpoint, source, data, length, op) ||
		     !endpoint->spare_requests || !(op->counter || op->done || handle)))
		return recv_post_slow(endpoint, source, tag, ignore, data, length, given, handle);
	space = tag_endpoint(endpoint)->spaces[op->space];
	if (unlikely(!space))
		return recv_post_slow(endpoint, source, tag, ignore, data, length, given, handle);
	if (unlikely(!list_empty(&space->unexpected.messages)))
		return recv_unexpected(endpoint, source, tag, ignore, data, length, given, handle);
	/* The arguments are stored before the options are loaded, so that registers suffice. */
	ctx.request = request_take(endpoint);
	receive = tag_recv(ctx.request);
	receive->pattern = (struct tag_pattern){ source, tag & ~ignore, ignore };
	receive->buffer = (struct buffer){ data, length, NULL };
	posted_add(&space->posted, ctx.request);
	atomic_signal_fence(memory_order_seq_cst);
	op_copy(&ctx, op);
	recv_start(&ctx, &receive->buffer);
	return 0;
}

int memtug_tag_receive(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		       uint64_t ignore, void *data, uint64_t length, const struct memtug_op *op,
		       struct memtug_request **handle)
{
	/* Two copies of the fast path, so that the second need not look at options. */
	if (op)
		return recv_post_fast(endpoint, source, tag, ignore, data, length, op, handle);
	return recv_post_fast(endpoint, source, tag, ignore, data, length, NULL, handle);
}

static int recv_post_locked(struct memtug_endpoint *endpoint, const struct tag_pattern *pattern,
			    const struct buffer *buffer, struct op_ctx *ctx)
{
	guard_endpoint(endpoint, return fail_inherited());
	return recv_post(endpoint, pattern, buffer, ctx);
}

/* Takes @buffer, even if it fails. */
static int post_runs(struct memtug_endpoint *endpoint, const struct tag_pattern *pattern,
		     struct buffer *buffer, struct op_ctx *ctx)
{
	int err = recv_post_locked(endpoint, pattern, buffer, ctx);

	if (err)
		buffer_release(buffer);
	return err;
}

static int post_vector(struct memtug_endpoint *endpoint, const struct tag_pattern *pattern,
		       const struct iovec *iov, size_t count, struct op_ctx *ctx)
{
	struct buffer buffer;

	return buffer_init_vector(&buffer, iov, count) ?:
							 post_runs(endpoint, pattern, &buffer, ctx);
}

int memtug_tag_receive_vector(struct memtug_endpoint *endpoint, struct memtug_peer *source,
			      uint64_t tag, uint64_t ignore, const struct iovec *iov, size_t count,
			      const struct memtug_op *op, struct memtug_request **request)
{
	struct tag_pattern pattern = { source, tag & ~ignore, ignore };
	struct op_ctx ctx;
	int err = endpoint ? op_init(&ctx, endpoint, op, request) : fail_null("endpoint");

	return err ? err : post_vector(endpoint, &pattern, iov, count, &ctx);
}

int memtug_tag_receive_strided(struct memtug_endpoint *endpoint, struct memtug_peer *source,
			       uint64_t tag, uint64_t ignore, void *data, uint64_t length,
			       const struct memtug_stride *strides, size_t count,
			       const struct memtug_op *op, struct memtug_request **request)
{
	struct tag_pattern pattern = { source, tag & ~ignore, ignore };
	struct buffer buffer;
	struct op_ctx ctx;
	int err = endpoint ? op_init(&ctx, endpoint, op, request) : fail_null("endpoint");

	if (!err)
		err = buffer_init_strided(&buffer, data, length, strides, count);
	return err ? err : post_runs(endpoint, &pattern, &buffer, &ctx);
}

int memtug_tag_receive_generic(struct memtug_endpoint *endpoint, struct memtug_peer *source,
			       uint64_t tag, uint64_t ignore, memtug_pack_fn unpack, void *arg,
			       uint64_t length, const struct memtug_op *op,
			       struct memtug_request **request)
{
	struct tag_pattern pattern = { source, tag & ~ignore, ignore };
	struct buffer buffer;
	struct op_ctx ctx;
	int err = endpoint ? op_init(&ctx, endpoint, op, request) : fail_null("endpoint");

	if (!err)
		err = buffer_init_generic(&buffer, unpack, arg, length);
	return err ? err : post_runs(endpoint, &pattern, &buffer, &ctx);
}

int memtug_endpoint_set_match_handler(struct memtug_endpoint *endpoint, memtug_match_fn handler)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	tag_endpoint(endpoint)->on_match = handler;
	return 0;
}

int tag_internal_receive(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
			 uint64_t ignore, const struct iovec *iov, size_t count,
			 const struct memtug_op *op, struct memtug_request **request)
{
	struct tag_pattern pattern = { source, tag & ~ignore, ignore };
	struct op_ctx ctx;
	int err = op_init(&ctx, endpoint, op, request);

	ctx.space = TAG_INTERNAL_SPACE;
	return err ? err : post_vector(endpoint, &pattern, iov, count, &ctx);
}

struct probe {
	struct memtug_endpoint *endpoint;
	struct unexpected_queue *queue;
	unsigned int space;
	struct tag_pattern pattern;
};

static bool probe_over(const void *arg)
{
	const struct probe *probe = arg;
	const struct memtug_peer *source = probe->pattern.source;

	if (unexpected_find(probe->queue, &probe->pattern) || (source && source->link.error))
		return true;
	if (unlikely(!list_empty(&tag_endpoint(probe->endpoint)->throttled)))
		hold_want(probe->endpoint, probe->space, &probe->pattern);
	return false;
}

static void probe_end(const void *arg)
{
	tag_endpoint(((const struct probe *)arg)->endpoint)->probes--;
}

static int probe_wait(struct memtug_endpoint *endpoint, struct probe *probe, int timeout_ms)
{
	int err;

	tag_endpoint(endpoint)->probes++;
	err = endpoint_wait_as(endpoint,
			       &(struct waiter){ .over = probe_over,
						 .arg = probe,
						 .timeout_ms = timeout_ms,
						 .flags = WAIT_CANCELLABLE | WAIT_FOR_PEERS,
						 .undo = probe_end });
	probe_end(probe);
	return err;
}

int memtug_tag_probe(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		     uint64_t ignore, const struct memtug_op *op, int timeout_ms,
		     struct memtug_claim **claim)
{
	struct probe probe = { .endpoint = endpoint, .pattern = { source, tag & ~ignore, ignore } };
	struct memtug_claim *message;
	struct op_ctx ctx;
	int err = endpoint ? op_init_inline(&ctx, endpoint, op) : fail_null("endpoint");

	if (!err)
		err = check_timeout(timeout_ms);
	if (err)
		return err;
	guard_endpoint(endpoint, return fail_inherited());
	err = recv_prepare(endpoint, source, &ctx);
	if (err)
		return err;
	probe.queue = &tag_endpoint(endpoint)->spaces[ctx.space]->unexpected;
	probe.space = ctx.space;
	err = probe_over(&probe) ? 0 : probe_wait(endpoint, &probe, timeout_ms);
	if (err)
		return err;
	message = unexpected_find(probe.queue, &probe.pattern);
	if (!message)
		return memtug_peer_status(source);
	if (ctx.envelope)
		envelope_fill(ctx.envelope, message->peer, &message->header);
	if (claim) {
		unexpected_claim(message);
		*claim = message;
	}
	return 0;
}

static int take_claim(struct memtug_claim *claim, const struct buffer *buffer,
		      const struct memtug_op *op, struct memtug_request **request)
{
	struct op_ctx ctx;
	int err;

	if (!claim)
		return fail_null("claim");
	guard_endpoint(claim->endpoint, return fail_inherited());
	err = op_init(&ctx, claim->endpoint, op, request);
	if (!err && buffer->length && !recv_is_reported(&ctx))
		err = fail_unreported();
	if (!err)
		err = check_envelope(ctx.envelope);
	if (!err)
		err = recv_need_request(&ctx, claim->endpoint);
	if (!err)
		tag_match_unexpected(recv_start(&ctx, buffer), claim);
	return err;
}

int memtug_claim_receive(struct memtug_claim *claim, void *data, uint64_t length,
			 const struct memtug_op *op, struct memtug_request **request)
{
	struct buffer buffer;
	int err = buffer_init(&buffer, data, length);

	return err ? err : take_claim(claim, &buffer, op, request);
}

/* Takes @buffer, even if it fails. */
static int take_claim_runs(struct memtug_claim *claim, struct buffer *buffer,
			   const struct memtug_op *op, struct memtug_request **request)
{
	int err = take_claim(claim, buffer, op, request);

	if (err)
		buffer_release(buffer);
	return err;
}

int memtug_claim_receive_vector(struct memtug_claim *claim, const struct iovec *iov, size_t count,
				const struct memtug_op *op, struct memtug_request **request)
{
	struct buffer buffer;
	int err = buffer_init_vector(&buffer, iov, count);

	return err ? err : take_claim_runs(claim, &buffer, op, request);
}

int memtug_claim_receive_strided(struct memtug_claim *claim, void *data, uint64_t length,
				 const struct memtug_stride *strides, size_t count,
				 const struct memtug_op *op, struct memtug_request **request)
{
	struct buffer buffer;
	int err = buffer_init_strided(&buffer, data, length, strides, count);

	return err ? err : take_claim_runs(claim, &buffer, op, request);
}

int memtug_claim_receive_generic(struct memtug_claim *claim, memtug_pack_fn unpack, void *arg,
				 uint64_t length, const struct memtug_op *op,
				 struct memtug_request **request)
{
	struct buffer buffer;
	int err = buffer_init_generic(&buffer, unpack, arg, length);

	return err ? err : take_claim_runs(claim, &buffer, op, request);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls that send tagged messages.
 *
 * A message is a rendezvous if it is long enough for a single copy, or synchronous, or if the
 * receiver has throttled its payload. A rendezvous holds no later message back.
 *
 * Cost rule: a message that fits a fast box takes no request, unless the user asks for one.
 */
#include "msg/tag.h"

#define MAY_BE_RNDV (MEMTUG_OP_SYNC | MEMTUG_OP_BACKGROUND) /* even if it is short */

/* Taking credit is what sets the flag, so nothing else would clear it. */
static enum throttle throttle_of(struct link *link)
{
	if (unlikely(link->throttled))
		fifo_refresh(link);
	return link->throttled;
}

static bool payload_is_throttled(struct link *link, uint64_t length)
{
	uint64_t exempt = link->host->config->unexpected_exempt;
	enum throttle throttle = throttle_of(link);

	return unlikely(throttle) && throttle != THROTTLE_READING && (!exempt || length > exempt);
}

static bool tag_wants_rkey(const struct memtug_peer *peer, const struct buffer *buffer)
{
	const struct memtug_endpoint *endpoint = peer->endpoint;
	const struct config *config = &endpoint->config;

	if (buffer->runs)
		return false;
	return rndv_wants_rkey(peer, buffer->length) ||
	       (peer->link.trusted && buffer->length >= config->mapped_threshold &&
		config->paths.path[0] == MEMTUG_PATH_MAPPED &&
		heap_find(&endpoint->registry.heap, buffer->base, buffer->length));
}

/* Whether a message in the background would be left waiting for its sender, unless it has an rkey. */
static bool tag_would_stall(struct memtug_peer *peer, const struct msg *msg)
{
	uint64_t length = msg->buffer.length;

	if (!msg->background || !length || msg->buffer.runs || peer->link.remote ||
	    peer->endpoint->config.paths.path[0] == MEMTUG_PATH_COPY)
		return false;
	return msg->sync || payload_is_throttled(&peer->link, length) ||
	       !peer_takes_at_once(peer, length);
}

/* Whether fragments could stand in for a rendezvous, since the sender will be there for them all. */
static bool tag_could_fragment(struct memtug_peer *peer, const struct msg *msg)
{
	uint64_t length = msg->buffer.length;

	return !msg->sync && !peer->link.remote && length <= MSG_FRAGMENTED_MAX &&
	       !payload_is_throttled(&peer->link, length) &&
	       (msg->blocking || peer_takes_at_once(peer, length));
}

static enum msg_rndv tag_select_rndv(struct memtug_peer *peer, const struct msg *msg)
{
	const struct config *config = &peer->endpoint->config;
	uint64_t length = msg->buffer.length;

	if (tag_wants_rkey(peer, &msg->buffer) && tag_could_fragment(peer, msg))
		return MSG_RNDV_OPTIONAL;
	if (tag_wants_rkey(peer, &msg->buffer) || tag_would_stall(peer, msg))
		return msg->detachable && peer->link.remote ? MSG_RNDV_PIPELINE : MSG_RNDV_RKEY;
	if (msg->sync || payload_is_throttled(&peer->link, length) || length > MSG_FRAGMENTED_MAX ||
	    (length > config->eager_threshold && length >= config->single_copy_threshold))
		return MSG_RNDV_PIPELINE;
	return MSG_RNDV_NO;
}

static const struct msg_class tag_class = {
	.protocol = TAG_PROTOCOL,
	.eager_max = PIECE_MIN,
	.select_rndv = tag_select_rndv,
	.is_held = hold_is_held,
};

static force_inline uint8_t tag_record_id(const struct op_ctx *ctx)
{
	return ctx->space | (ctx->flags & MEMTUG_OP_IMMEDIATE ? TAG_IMMEDIATE : 0);
}

static force_inline struct msg tag_describe(uint64_t tag, struct buffer buffer,
					    const struct op_ctx *ctx)
{
	return (struct msg){
		.class = &tag_class,
		.buffer = buffer,
		.tag = tag,
		.immediate = ctx->flags & MEMTUG_OP_IMMEDIATE ? ctx->immediate : 0,
		.id = tag_record_id(ctx),
		.trailer = tag_trailer_size(tag_record_id(ctx)),
		.via = ctx->via,
		.sync = ctx->flags & MEMTUG_OP_SYNC,
		.background = ctx->flags & MEMTUG_OP_BACKGROUND,
		.internal = ctx->space == TAG_INTERNAL_SPACE,
	};
}

static force_inline bool tag_send_fast(struct memtug_peer *peer, uint64_t tag, const void *data,
				       uint64_t length, const struct op_ctx *ctx)
{
	uint8_t id = tag_record_id(ctx);

	return likely(!peer->link.throttled) &&
	       msg_send_fast(peer, TAG_EAGER, id, data, length, tag_trailer_size(id), tag,
			     ctx->immediate);
}

/* Whether the options and the peer let a message be eager, and end within its call. */
static force_inline bool tag_is_quick(const struct memtug_peer *peer, const struct memtug_op *op,
				      struct memtug_request **handle)
{
	return likely(!peer->link.throttled) && op_is_quick(op, peer->endpoint, handle) &&
	       likely(!op || !(op->flags & MAY_BE_RNDV));
}

/* As msg_is_short(), with the options. @handle is the caller's, if it reports by a request. */
static force_inline bool tag_is_short(const struct memtug_peer *peer, const void *data,
				      uint64_t length, const struct memtug_op *op,
				      struct memtug_request **handle)
{
	return msg_is_short(peer, data, length, tag_trailer_size(op ? TAG_IMMEDIATE : 0)) &&
	       tag_is_quick(peer, op, handle);
}

static force_inline int tag_send_short(struct memtug_peer *peer, uint64_t tag, const void *data,
				       uint64_t length, const struct memtug_op *op)
{
	if (op && (op->flags & MEMTUG_OP_IMMEDIATE))
		msg_send_short(peer, TAG_EAGER, op->space | TAG_IMMEDIATE, data, length,
			       tag_trailer_size(TAG_IMMEDIATE), tag, op->immediate);
	else
		msg_send_short(peer, TAG_EAGER, op ? op->space : 0, data, length,
			       tag_trailer_size(0), tag, 0);
	return 0;
}

/* The same for a message of several cells, if they are free. Returns whether it has sent it. */
static force_inline bool tag_send_cells(struct memtug_peer *peer, uint64_t tag, const void *data,
					uint64_t length, const struct memtug_op *op,
					struct memtug_request **handle)
{
	struct op_ctx ctx = { 0 };

	if (!msg_is_routine(peer, data, length) || !tag_is_quick(peer, op, handle))
		return false;
	if (op)
		op_copy(&ctx, op);
	return tag_send_fast(peer, tag, data, length, &ctx);
}

bool tag_send_now(struct memtug_peer *peer, uint64_t tag, const struct buffer *buffer,
		  const struct op_ctx *ctx)
{
	return !(ctx->flags & MAY_BE_RNDV) &&
	       tag_send_fast(peer, tag, buffer->base, buffer->length, ctx);
}

static noinline int tag_send_slow(struct memtug_peer *peer, uint64_t tag, struct buffer buffer,
				  struct op_ctx ctx)
{
	struct msg msg = tag_describe(tag, buffer, &ctx);

	return msg_send(peer, &msg, &ctx);
}

static noinline int tag_send_buffer(struct memtug_peer *peer, uint64_t tag, const void *data,
				    uint64_t length, const struct memtug_op *op,
				    struct memtug_request **request)
{
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (unlikely(!peer))
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	err = buffer_init(&buffer, data, length);
	if (!err)
		err = op_begin(&ctx, peer->endpoint, op, request);
	if (unlikely(err))
		return err;
	if (unlikely((ctx.flags & MAY_BE_RNDV) || !tag_send_fast(peer, tag, data, length, &ctx)))
		return tag_send_slow(peer, tag, buffer, ctx);
	op_complete(&ctx, peer);
	return 0;
}

static noinline int tag_send_long(struct memtug_peer *peer, uint64_t tag, const void *data,
				  uint64_t length, const struct memtug_op *op,
				  struct memtug_request **request)
{
	if (!tag_send_cells(peer, tag, data, length, op, request))
		return tag_send_buffer(peer, tag, data, length, op, request);
	op_report_success(peer->endpoint, op ? op->counter : NULL, request);
	return 0;
}

/* Each call has two copies of its fast path, so that the one need not look at options. */
static force_inline int tag_send(struct memtug_peer *peer, uint64_t tag, const void *data,
				 uint64_t length, const struct memtug_op *op,
				 struct memtug_request **request)
{
	if (!tag_is_short(peer, data, length, op, request))
		return tag_send_long(peer, tag, data, length, op, request);
	op_report_success(peer->endpoint, op ? op->counter : NULL, request);
	return tag_send_short(peer, tag, data, length, op);
}

int memtug_tag_send(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
		    const struct memtug_op *op, struct memtug_request **request)
{
	if (op)
		return tag_send(peer, tag, data, length, op, request);
	return tag_send(peer, tag, data, length, NULL, request);
}

/* For an endpoint with no lock. A call that may not wait is refused even if it would not have to. */
static force_inline bool may_wait(const struct memtug_peer *peer, int timeout_ms)
{
	return likely(timeout_ms >= MEMTUG_FOREVER && !peer->endpoint->in_callback);
}

static noinline int tag_send_wait_long(struct memtug_peer *peer, uint64_t tag, const void *data,
				       uint64_t length, const struct memtug_op *op, int timeout_ms,
				       struct memtug_request **handle)
{
	if (!op && msg_is_routine(peer, data, length) && may_wait(peer, timeout_ms) &&
	    tag_send_cells(peer, tag, data, length, NULL, NULL))
		return 0;
	return tag_send_wait(peer, tag, data, length, op, timeout_ms, handle);
}

int memtug_tag_send_wait(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
			 const struct memtug_op *op, int timeout_ms, struct memtug_request **handle)
{
	if (!op && tag_is_short(peer, data, length, NULL, NULL) && may_wait(peer, timeout_ms))
		return tag_send_short(peer, tag, data, length, NULL);
	if (op && tag_is_short(peer, data, length, op, NULL) && !op->counter &&
	    may_wait(peer, timeout_ms))
		return tag_send_short(peer, tag, data, length, op);
	return tag_send_wait_long(peer, tag, data, length, op, timeout_ms, handle);
}

int tag_send_held(struct memtug_peer *peer, uint64_t tag, const struct buffer *buffer,
		  struct op_ctx ctx, bool detachable, struct memtug_request **request)
{
	struct msg msg = tag_describe(tag, *buffer, &ctx);
	int err = op_need_request(&ctx, peer->endpoint);

	ctx.handle = request;
	msg.blocking = true;
	msg.detachable = detachable;
	return err ? err : msg_send(peer, &msg, &ctx);
}

static int tag_send_runs_locked(struct memtug_peer *peer, uint64_t tag, struct buffer *buffer,
				const struct memtug_op *op, struct memtug_request **request,
				bool internal)
{
	struct buffer taken = *buffer;
	struct op_ctx ctx;
	int err;

	guard_endpoint(peer->endpoint, return fail_inherited());
	err = op_begin(&ctx, peer->endpoint, op, request);
	if (err)
		return err;
	if (internal)
		ctx.space = TAG_INTERNAL_SPACE;
	buffer->runs = NULL;
	return tag_send_slow(peer, tag, taken, ctx);
}

/* Takes @buffer, even if it fails. */
static int tag_send_runs(struct memtug_peer *peer, uint64_t tag, struct buffer *buffer,
			 const struct memtug_op *op, struct memtug_request **request, bool internal)
{
	int err = peer ? tag_send_runs_locked(peer, tag, buffer, op, request, internal) :
			 fail_null("peer");

	buffer_release(buffer);
	return err;
}

static int tag_send_vector(struct memtug_peer *peer, uint64_t tag, const struct iovec *iov,
			   size_t count, const struct memtug_op *op,
			   struct memtug_request **request, bool internal)
{
	struct buffer buffer;
	int err = buffer_init_vector(&buffer, iov, count);

	return err ? err : tag_send_runs(peer, tag, &buffer, op, request, internal);
}

int memtug_tag_send_vector(struct memtug_peer *peer, uint64_t tag, const struct iovec *iov,
			   size_t count, const struct memtug_op *op,
			   struct memtug_request **request)
{
	return tag_send_vector(peer, tag, iov, count, op, request, false);
}

int memtug_tag_send_strided(struct memtug_peer *peer, uint64_t tag, const void *data,
			    uint64_t length, const struct memtug_stride *strides, size_t count,
			    const struct memtug_op *op, struct memtug_request **request)
{
	struct buffer buffer;
	int err = buffer_init_strided(&buffer, data, length, strides, count);

	return err ? err : tag_send_runs(peer, tag, &buffer, op, request, false);
}

int memtug_tag_send_generic(struct memtug_peer *peer, uint64_t tag, memtug_pack_fn pack, void *arg,
			    uint64_t length, const struct memtug_op *op,
			    struct memtug_request **request)
{
	struct buffer buffer;
	int err = buffer_init_generic(&buffer, pack, arg, length);

	return err ? err : tag_send_runs(peer, tag, &buffer, op, request, false);
}

int tag_internal_send(struct memtug_peer *peer, uint64_t tag, const struct iovec *iov, size_t count,
		      const struct memtug_op *op, struct memtug_request **request)
{
	return tag_send_vector(peer, tag, iov, count, op, request, true);
}

static noinline int tag_try_send_slow(struct memtug_peer *peer, struct msg msg)
{
	int err = msg_check_try_send(peer, msg.buffer.length);

	if ((!err || err == -EAGAIN) && throttle_of(&peer->link)) {
		err = msg_no_room(peer);
		return err == -EAGAIN ? -ENOBUFS : err;
	}
	return err ? err : msg_try_send(peer, &msg);
}

static noinline int tag_try_send_buffer(struct memtug_peer *peer, uint64_t tag, const void *data,
					uint64_t length, const struct memtug_op *op)
{
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (unlikely(!peer))
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	err = buffer_init(&buffer, data, length);
	if (!err)
		err = op_init_inline(&ctx, peer->endpoint, op);
	if (unlikely(err))
		return err;
	if (unlikely(ctx.flags & MEMTUG_OP_SYNC))
		return fail(-EINVAL, "a synchronous send cannot end within its call");
	if (likely(tag_send_fast(peer, tag, data, length, &ctx)))
		return 0;
	return tag_try_send_slow(peer, tag_describe(tag, buffer, &ctx));
}

static noinline int tag_try_send_long(struct memtug_peer *peer, uint64_t tag, const void *data,
				      uint64_t length, const struct memtug_op *op)
{
	if (!op && tag_send_cells(peer, tag, data, length, NULL, NULL))
		return 0;
	return tag_try_send_buffer(peer, tag, data, length, op);
}

int memtug_tag_try_send(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
			const struct memtug_op *op)
{
	if (!op && tag_is_short(peer, data, length, NULL, NULL))
		return tag_send_short(peer, tag, data, length, NULL);
	if (op && tag_is_short(peer, data, length, op, NULL) && !op->counter)
		return tag_send_short(peer, tag, data, length, op);
	return tag_try_send_long(peer, tag, data, length, op);
}

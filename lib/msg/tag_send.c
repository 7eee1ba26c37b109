// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending tagged messages.
 *
 * A short one goes whole, and a longer one in parts, so that the two copies overlap. It is offered
 * instead if it is long enough for a single copy, or synchronous, or if the receiver has throttled
 * us. An offer leaves the queue as soon as it is made, so it holds no later message back.
 *
 * Cost rule: a message that fits a fast box takes no request, unless the user asks for one.
 */
#include "rndv/rndv_send.h"
#include "msg/am_send.h"
#include "msg/tag.h"

static force_inline uint8_t id_of(const struct op_ctx *ctx)
{
	return ctx->space | (ctx->flags & MEMTUG_OP_IMMEDIATE ? TAGGED_IMMEDIATE : 0);
}

static force_inline uint64_t record_size(uint64_t length, uint8_t id)
{
	return length + (id & TAGGED_IMMEDIATE ? 16 : 8);
}

/* The tag comes last, which leaves the payload aligned. */
static force_inline void write_trailer(char *end, uint8_t id, uint64_t tag, uint64_t immediate)
{
	if (id & TAGGED_IMMEDIATE)
		memcpy(end - 16, &immediate, 8);
	memcpy(end - 8, &tag, 8);
}

static force_inline bool send_fast(struct memtug_peer *peer, uint64_t tag, const void *data,
				   uint64_t length, const struct op_ctx *ctx)
{
	uint8_t id = id_of(ctx);
	uint64_t size = record_size(length, id);
	char *room;

	if (unlikely(!send_may_go_now(peer) || peer->link.throttled || size < length))
		return false;
	room = fifo_reserve_fast(&peer->link, size);
	if (unlikely(!room))
		return false;
	send_copy(peer, room, data, length);
	write_trailer(room + size, id, tag, ctx->immediate);
	fifo_commit_fast(&peer->link, RECORD_TAGGED, id, size);
	return true;
}

/* The same, with every check, for the commonest message: one that takes one cell and no request. */
static force_inline bool send_short(struct memtug_peer *peer, uint64_t tag, const void *data,
				    uint64_t length, const struct memtug_op *op)
{
	struct op_ctx ctx = { 0 };

	if (unlikely(!peer || peer->endpoint->lock || !data || length > RING_SHORT_MAX - 16 ||
		     (uintptr_t)data + length < length))
		return false;
	if (op) {
		if (unlikely(!op_is_plain(op, peer->endpoint) || (op->flags & MEMTUG_OP_SYNC) ||
			     op->done))
			return false;
		op_copy(&ctx, op);
	}
	return send_fast(peer, tag, data, length, &ctx);
}

static bool send_whole(struct link *link, const struct outgoing *message)
{
	uint64_t size = record_size(message->buffer.length, message->id);
	char *room = fifo_reserve(link_via(link, message->via), size);

	if (!room)
		return false;
	send_fill(link_peer(link), room, &message->buffer, 0, message->buffer.length);
	write_trailer(room + size, message->id, message->tag, message->immediate);
	fifo_commit(link, RECORD_TAGGED, message->id, size);
	return true;
}

/* Taking credit is what sets the flag, so nothing else would clear it. */
static bool throttled(struct link *link)
{
	if (unlikely(link->throttled))
		fifo_refresh(link);
	return link->throttled;
}

static bool wants_key(const struct memtug_peer *peer, const struct buffer *buffer)
{
	const struct memtug_endpoint *endpoint = peer->endpoint;
	const struct config *config = &endpoint->config;

	if (buffer->runs)
		return false;
	return offer_wants_key(peer, buffer->length) ||
	       (!peer->link.remote && buffer->length >= config->mapped_threshold &&
		config->paths.path[0] == MEMTUG_PATH_MAPPED &&
		heap_find(&endpoint->registry.heap, buffer->base, buffer->length));
}

static bool must_offer(struct memtug_peer *peer, const struct outgoing *message)
{
	const struct config *config = &peer->endpoint->config;
	uint64_t length = message->buffer.length;

	return message->sync || throttled(&peer->link) || length > TAGGED_PARTS_MAX ||
	       (length > config->eager_threshold && length >= config->single_copy_threshold) ||
	       wants_key(peer, &message->buffer);
}

static bool fits_whole(const struct memtug_peer *peer, const struct outgoing *message)
{
	return message->buffer.length <= peer->endpoint->config.eager_threshold &&
	       (message->buffer.length <= PIECE_MIN || peer->link.remote);
}

static enum step step_offer(struct memtug_request *request, int64_t *budget)
{
	struct outgoing *message = &request->message;
	struct tagged_offer_record record = { message->tag, message->immediate, { 0 } };
	struct memtug_peer *peer = request->peer;
	uint32_t size = offsetof(struct tagged_offer_record, offer);

	if (wants_key(peer, &message->buffer) && offer_register(request, 0)) {
		budget_spend(budget, 0);
		request_end(request, -EFAULT);
		return STEP_LEFT;
	}
	size += offer_describe(request, &record.offer);
	link_via(&peer->link, message->via);
	if (!peer_send_control(peer, RECORD_TAGGED_OFFER, message->id, &record, size))
		return STEP_BLOCKED;
	offer_made(request);
	list_append(&peer->offers, &request->node);
	budget_spend(budget, 0);
	return STEP_LEFT;
}

/* Sends the begin of a message, or all of it, if there is room. */
static bool announce(struct memtug_peer *peer, struct outgoing *message)
{
	struct tagged_record begin = { message->tag, message->immediate, message->buffer.length };

	if (fits_whole(peer, message)) {
		if (send_whole(&peer->link, message)) {
			message->sent = begin.length;
			return true;
		}
		/* Room will come, unless it is fragments that are wanted and other peers have them. */
		if (!begin.length ||
		    !fifo_starved(&peer->link, record_size(begin.length, message->id)))
			return false;
	}
	link_via(&peer->link, message->via);
	return peer_send_control(peer, RECORD_TAGGED_BEGIN, message->id, &begin, sizeof(begin));
}

static enum step step_message(struct memtug_request *request, int64_t *budget)
{
	struct outgoing *message = &request->message;

	if (!message->announced) {
		if (must_offer(request->peer, message))
			return step_offer(request, budget);
		if (!announce(request->peer, message))
			return STEP_BLOCKED;
		message->announced = true;
		budget_spend(budget, message->sent);
	}
	return send_parts(request, RECORD_TAGGED_PART, budget);
}

static int cancel_message(struct memtug_request *request)
{
	return request->offer ? offer_withdraw(request) : send_cancel(request);
}

static const struct request_type message_type = { step_message, offer_release, cancel_message };

static struct outgoing describe(uint64_t tag, const struct buffer *buffer,
				const struct op_ctx *ctx)
{
	return (struct outgoing){
		.buffer = *buffer,
		.tag = tag,
		.immediate = ctx->flags & MEMTUG_OP_IMMEDIATE ? ctx->immediate : 0,
		.id = id_of(ctx),
		.via = ctx->via,
		.sync = ctx->flags & MEMTUG_OP_SYNC,
	};
}

/* @ctx has begun. This takes @buffer, whatever it returns. */
static noinline int send_slowly(struct memtug_peer *peer, uint64_t tag, struct buffer buffer,
				struct op_ctx ctx)
{
	struct outgoing message = describe(tag, &buffer, &ctx);
	int err = 0;

	if (send_may_go_now(peer) && fits_whole(peer, &message) && !must_offer(peer, &message) &&
	    send_whole(&peer->link, &message)) {
		op_complete(&ctx, peer);
	} else {
		err = send_prepare_to_queue(peer, &ctx);
		if (!err) {
			ctx.request->message = message;
			op_queue(&ctx, peer, &message_type);
			return 0;
		}
	}
	buffer_release(&buffer);
	return err;
}

static noinline int send_buffer(struct memtug_peer *peer, uint64_t tag, const void *data,
				uint64_t length, const struct memtug_op *op,
				struct memtug_request **request)
{
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (unlikely(!peer))
		return fail_null("peer");
	guard_endpoint(peer->endpoint);
	err = buffer_init(&buffer, data, length);
	if (!err)
		err = op_begin(&ctx, peer->endpoint, op, request);
	if (unlikely(err))
		return err;
	if (unlikely((ctx.flags & MEMTUG_OP_SYNC) ||
		     !send_fast(peer, tag, data, length, &ctx)))
		return send_slowly(peer, tag, buffer, ctx);
	op_complete(&ctx, peer);
	return 0;
}

int memtug_tag_send(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
		    const struct memtug_op *op, struct memtug_request **request)
{
	if (request || !send_short(peer, tag, data, length, op))
		return send_buffer(peer, tag, data, length, op, request);
	if (op && op->counter)
		counter_add(op->counter, 0);
	return 0;
}

static int send_vector(struct memtug_peer *peer, uint64_t tag, const struct iovec *iov,
		       size_t count, const struct memtug_op *op, struct memtug_request **request,
		       bool own)
{
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint);
	err = op_begin(&ctx, peer->endpoint, op, request);
	if (err)
		return err;
	if (own)
		ctx.space = TAG_INTERNAL_SPACE;
	err = buffer_init_vector(&buffer, iov, count);
	return err ? op_fail(&ctx, err) : send_slowly(peer, tag, buffer, ctx);
}

int memtug_tag_send_vector(struct memtug_peer *peer, uint64_t tag, const struct iovec *iov,
			   size_t count, const struct memtug_op *op,
			   struct memtug_request **request)
{
	return send_vector(peer, tag, iov, count, op, request, false);
}

int tag_internal_send(struct memtug_peer *peer, uint64_t tag, const struct iovec *iov, size_t count,
		 const struct memtug_op *op, struct memtug_request **request)
{
	return send_vector(peer, tag, iov, count, op, request, true);
}

/* For a send that cannot queue. Returns false if it has sent nothing, or the link has failed. */
static bool send_parts_at_once(struct memtug_peer *peer, const struct outgoing *message)
{
	struct tagged_record begin = { message->tag, message->immediate, message->buffer.length };
	struct link *link = &peer->link;

	if (begin.length <= PIECE_MIN ||
	    !fifo_has_room(link, 2 + (begin.length - 1) / PIECE_MIN, PIECE_MIN) ||
	    !peer_send_control(peer, RECORD_TAGGED_BEGIN, message->id, &begin, sizeof(begin)))
		return false;
	for (uint64_t sent = 0; sent < begin.length; sent += PIECE_MIN) {
		uint64_t size = min_u64(begin.length - sent, PIECE_MIN);
		void *room = fifo_reserve(link, size);

		if (!room)
			return false;
		send_fill(peer, room, &message->buffer, sent, size);
		fifo_commit(link, RECORD_TAGGED_PART, 0, size);
	}
	return true;
}

static noinline int try_slowly(struct memtug_peer *peer, struct outgoing message)
{
	int err = send_check_immediate(peer, message.buffer.length);

	if ((!err || err == -EAGAIN) && throttled(&peer->link)) {
		err = send_no_room(peer);
		return err == -EAGAIN ? -ENOBUFS : err;
	}
	if (err)
		return err;
	if (send_parts_at_once(peer, &message) || send_whole(&peer->link, &message))
		return 0;
	return send_no_room(peer);
}

static noinline int try_buffer(struct memtug_peer *peer, uint64_t tag, const void *data,
			       uint64_t length, const struct memtug_op *op)
{
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (unlikely(!peer))
		return fail_null("peer");
	guard_endpoint(peer->endpoint);
	err = buffer_init(&buffer, data, length);
	if (!err)
		err = op_init_inline(&ctx, peer->endpoint, op);
	if (unlikely(err))
		return err;
	if (unlikely(ctx.flags & MEMTUG_OP_SYNC))
		return fail(-EINVAL, "a synchronous send cannot end within its call");
	if (likely(send_fast(peer, tag, data, length, &ctx)))
		return 0;
	return try_slowly(peer, describe(tag, &buffer, &ctx));
}

int memtug_tag_try_send(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
			const struct memtug_op *op)
{
	/* Two copies of the fast path, so that the first need not look at options. */
	if (op ? op->size == sizeof(*op) && !op->counter &&
			    send_short(peer, tag, data, length, op) :
		 send_short(peer, tag, data, length, NULL))
		return 0;
	return try_buffer(peer, tag, data, length, op);
}

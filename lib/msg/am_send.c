// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending active messages.
 *
 * A message goes whole if it fits a fragment, and otherwise in parts. From single_copy_threshold up
 * it is offered instead, for the receiver to fetch. It holds the head of the queue until
 * it has been taken, which is what keeps later messages behind it.
 */
#include "rndv/rndv_send.h"
#include "msg/am_send.h"

void send_fill(struct memtug_peer *peer, void *room, const struct buffer *buffer, uint64_t offset,
	       uint64_t length)
{
	struct stores_trial trial = { 0 };

	if (length >= STORES_MIN && !peer->link.remote && !buffer->runs &&
	    peer->endpoint->config.streaming_threshold != UINT64_MAX)
		trial = stores_begin(&peer->record_stores);
	buffer_read(buffer, offset, room, length, trial.streaming);
	stores_end(&peer->record_stores, trial, length);
}

static force_inline bool send_fast(struct link *link, unsigned int id, const void *data,
				   uint64_t length)
{
	void *room = fifo_reserve_fast(link, length);

	if (unlikely(!room))
		return false;
	send_copy(link_peer(link), room, data, length);
	fifo_commit_fast(link, RECORD_MESSAGE, id, length);
	return true;
}

static bool send_whole(struct link *link, unsigned int id, const void *data, uint64_t length,
		       uint8_t via)
{
	void *room = fifo_reserve(link_via(link, via), length);

	if (!room)
		return false;
	send_copy(link_peer(link), room, data, length);
	fifo_commit(link, RECORD_MESSAGE, id, length);
	return true;
}

static int check_id(const struct memtug_peer *peer, unsigned int id)
{
	if (!peer)
		return fail_null("peer");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	return 0;
}

static int check_message(const struct memtug_peer *peer, unsigned int id, const void *data,
			 uint64_t length)
{
	if (!data && length)
		return fail(-EFAULT, "the message's data is null");
	return check_id(peer, id);
}

uint64_t memtug_endpoint_eager_limit(const struct memtug_endpoint *endpoint)
{
	return endpoint ? endpoint->config.eager_threshold : 0;
}

int send_check_immediate(struct memtug_peer *peer, uint64_t length)
{
	uint64_t limit = peer->endpoint->config.eager_threshold;

	if (length > limit)
		return fail(-EMSGSIZE, "%ju bytes are more than eager_threshold (%ju)",
			    (uintmax_t)length, (uintmax_t)limit);
	if (peer->link.error)
		return link_error(&peer->link);
	if (peer->link.reserved)
		return fail_reserved();
	return list_empty(&peer->queue) ? 0 : -EAGAIN;
}

int send_no_room(struct memtug_peer *peer)
{
	int err = link_refusal(&peer->link);

	if (err)
		return err;
	fifo_block(&peer->link);
	return -EAGAIN;
}

static noinline int try_send_slowly(struct memtug_peer *peer, unsigned int id, const void *data,
				    uint64_t length)
{
	int err = check_message(peer, id, data, length);

	if (err)
		return err;
	guard_endpoint(peer->endpoint);
	err = send_check_immediate(peer, length);
	if (err)
		return err;
	return send_whole(&peer->link, id, data, length, 0) ? 0 : send_no_room(peer);
}

int memtug_am_try_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length)
{
	if (likely(peer && id < MEMTUG_AM_IDS && (data || !length) && !peer->endpoint->lock &&
		   send_may_go_now(peer) && send_fast(&peer->link, id, data, length)))
		return 0;
	return try_send_slowly(peer, id, data, length);
}

int memtug_am_reserve(struct memtug_peer *peer, uint64_t length, void **data)
{
	void *room;
	int err;

	if (!peer || !data)
		return fail_null("peer or the result pointer");
	guard_endpoint(peer->endpoint);
	err = send_check_immediate(peer, length);
	if (err)
		return err;
	room = fifo_reserve_fast(&peer->link, length);
	if (!room)
		room = fifo_reserve(&peer->link, length);
	if (!room)
		return send_no_room(peer);
	fifo_hold(&peer->link);
	peer->reserved_length = length;
	*data = room;
	return 0;
}

int memtug_am_commit(struct memtug_peer *peer, unsigned int id, uint64_t length)
{
	int err = check_id(peer, id);

	if (err)
		return err;
	guard_endpoint(peer->endpoint);
	if (!peer->link.reserved)
		return fail(-EINVAL, "nothing is reserved on the peer");
	if (length > peer->reserved_length)
		return fail(-EMSGSIZE, "%ju bytes are more than the %ju reserved",
			    (uintmax_t)length, (uintmax_t)peer->reserved_length);
	if (peer->link.error) {
		fifo_abort(&peer->link);
		return link_error(&peer->link);
	}
	fifo_commit(&peer->link, RECORD_MESSAGE, id, length);
	return 0;
}

void memtug_am_abort(struct memtug_peer *peer)
{
	if (!peer)
		return;
	guard_endpoint(peer->endpoint);
	fifo_abort(&peer->link);
}

static bool send_offer(struct memtug_request *request)
{
	struct offer_record record;
	uint32_t length = offer_describe(request, &record);

	if (!peer_send_control(request->peer, RECORD_OFFER, request->message.id, &record, length))
		return false;
	offer_made(request);
	return true;
}

/* Sends the first record of a long message, or all of a short one, if there is room. */
static bool announce(struct memtug_request *request)
{
	struct outgoing *message = &request->message;
	const struct buffer *buffer = &message->buffer;
	struct memtug_peer *peer = request->peer;

	link_via(&peer->link, message->via);
	if (message->region || message->pin)
		return send_offer(request);
	if (buffer->length <= peer->endpoint->config.eager_threshold) {
		if (send_whole(&peer->link, message->id, buffer->base, buffer->length,
			       message->via)) {
			message->sent = buffer->length;
			return true;
		}
		/* Room will come, unless it is fragments that are wanted and other peers have them. */
		if (!fifo_starved(&peer->link, buffer->length))
			return false;
	}
	return peer_send_control(peer, RECORD_BEGIN, message->id, &buffer->length,
				 sizeof(buffer->length));
}

enum step send_parts(struct memtug_request *request, uint8_t kind, int64_t *budget)
{
	struct outgoing *message = &request->message;
	uint64_t length = message->buffer.length;

	while (message->sent < length)
		if (*budget <= 0 ||
		    !outgoing_send_part(request->peer, message, length, kind, budget))
			return STEP_BLOCKED;
	request_end(request, 0);
	return STEP_LEFT;
}

/* Only the message at the head of the queue is registered. One that cannot be goes in parts. */
static enum step step_message(struct memtug_request *request, int64_t *budget)
{
	struct outgoing *message = &request->message;

	if (!message->announced) {
		if (offer_wants_key(request->peer, message->buffer.length) &&
		    offer_register(request, BUFFER_PROBED)) {
			budget_spend(budget, 0);
			request_end(request, -EFAULT);
			return STEP_LEFT;
		}
		if (!announce(request))
			return STEP_BLOCKED;
		message->announced = true;
		budget_spend(budget, message->sent);
	}
	return request->offer ? STEP_BLOCKED : send_parts(request, RECORD_PART, budget);
}

int send_cancel(struct memtug_request *request)
{
	if (request->message.announced)
		return fail(-EALREADY, "part of the message has been sent");
	request_end(request, -ECANCELED);
	return 0;
}

static const struct request_type message_type = { step_message, offer_release, send_cancel };

int memtug_am_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length,
		   const struct memtug_op *op, struct memtug_request **request)
{
	struct buffer buffer;
	struct op_ctx ctx;
	int err = buffer_init(&buffer, data, length);

	if (!err)
		err = check_id(peer, id);
	if (unlikely(err))
		return err;
	guard_endpoint(peer->endpoint);
	err = op_begin(&ctx, peer->endpoint, op, request);
	if (unlikely(err))
		return err;
	if (send_may_go_now(peer) && (send_fast(&peer->link, id, data, length) ||
				      (length <= peer->endpoint->config.eager_threshold &&
				       send_whole(&peer->link, id, data, length, ctx.via)))) {
		op_complete(&ctx, peer);
		return 0;
	}
	err = send_prepare_to_queue(peer, &ctx);
	if (err)
		return err;
	ctx.request->message =
		(struct outgoing){ .buffer = buffer, .id = id, .via = ctx.via };
	op_queue(&ctx, peer, &message_type);
	return 0;
}

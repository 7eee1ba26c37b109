// SPDX-License-Identifier: BSD-2-Clause
/* Sending a message of any class: eager, in fragments or by rendezvous. */
#include <stdlib.h>

#include "core/server.h"
#include "link/remote.h"
#include "msg/msg.h"

_Static_assert(sizeof(struct msg_rts) <= FIFO_CONTROL_MAX, "an RTS fits any ring");

static struct msg_send *msg_send_of(struct memtug_request *request)
{
	return container_of(request, struct msg_send, rndv.request);
}

static uint8_t msg_kind(const struct msg *msg, enum msg_record record)
{
	return RECORD_KIND(msg->class->protocol, record);
}

static bool msg_is_eager(const struct memtug_peer *peer, const struct msg *msg)
{
	return msg->buffer.length <= peer->endpoint->config.eager_threshold &&
	       (msg->buffer.length <= msg->class->eager_max || peer->link.remote);
}

/*
 * Whether a long message follows another with no answer between them, and passes none on; or crosses
 * one of the peer's. Neither side then waits for the other, and short pieces would only cost records.
 */
static bool msg_continues_stream(struct memtug_peer *peer)
{
	uint32_t before = msg_peer(peer)->heard;

	msg_peer(peer)->heard = peer->link.rx.tail + msg_endpoint(peer->endpoint)->long_arrivals;
	return msg_peer(peer)->heard == before || ring_ready(&peer->link.rx);
}

static void msg_release(struct msg *msg)
{
	buffer_release(&msg->buffer);
	if (unlikely(msg->owned))
		free(msg->buffer.base);
}

/* These three return false if there is no room. */
static bool msg_send_eager(struct memtug_peer *peer, const struct msg *msg)
{
	uint64_t length = msg->buffer.length, size = length + msg->trailer;
	char *room = fifo_reserve_message(link_via(&peer->link, msg->via), size);

	if (!room)
		return false;
	if (length < TUNED_COPY_MIN && !msg->buffer.runs)
		copy_bytes(room, msg->buffer.base, length);
	else
		peer_pack(peer, room, &msg->buffer, 0, length);
	msg_write_trailer(room + size, msg->trailer, msg->tag, msg->immediate);
	fifo_commit(&peer->link, msg_kind(msg, MSG_EAGER), msg->id, size);
	return true;
}

static bool msg_send_first(struct memtug_peer *peer, const struct msg *msg)
{
	struct msg_first first = { msg->tag, msg->immediate, msg->buffer.length };

	link_via(&peer->link, msg->via);
	return peer_send_control(peer, msg_kind(msg, MSG_FIRST), msg->id, &first, sizeof(first));
}

static bool msg_send_rts(struct memtug_peer *peer, struct msg_send *send)
{
	const struct msg *msg = &send->msg;
	struct msg_rts record;
	uint32_t size = offsetof(struct msg_rts, rts) +
			rndv_send_pack_rts(&send->rndv, &record.rts);

	record.tag = msg->tag;
	record.immediate = msg->immediate;
	link_via(&peer->link, msg->via);
	if (!peer_send_control(peer, msg_kind(msg, MSG_RTS), msg->id, &record, size))
		return false;
	rndv_send_rts_sent(&send->rndv);
	return true;
}

/* Sends all of the message or its FIRST. Returns false if there is no room. */
static bool msg_start_copy(struct memtug_peer *peer, struct msg_send *send)
{
	const struct msg *msg = &send->msg;

	send->in_stream = !msg_is_eager(peer, msg) && msg_continues_stream(peer);
	if (msg_is_eager(peer, msg) ||
	    (send->in_stream && !msg->background &&
	     msg->buffer.length <= peer->endpoint->config.eager_threshold)) {
		if (msg_send_eager(peer, msg)) {
			send->sent = msg->buffer.length;
			return true;
		}
		/* Room will come, unless it is fragments that are wanted and other peers have them. */
		if (!msg->buffer.length ||
		    !fifo_starved(&peer->link, msg->buffer.length + msg->trailer))
			return false;
	}
	return msg_send_first(peer, msg);
}

/* Sends the message's first record. Returns 0, -EAGAIN if there is no room, or -EFAULT. */
static int msg_start(struct memtug_peer *peer, struct msg_send *send)
{
	const struct msg_class *class = send->msg.class;
	enum msg_rndv rndv = class->select_rndv(peer, &send->msg);

	send->rndv.optional = rndv == MSG_RNDV_OPTIONAL;
	if (send->rndv.optional)
		rndv = rndv_may_skip(peer) ? MSG_RNDV_NO : MSG_RNDV_RKEY;
	/* Fragments would meet a bad address with a signal, so a message that may need them looks. */
	if (rndv == MSG_RNDV_RKEY &&
	    rndv_send_register(&send->rndv, class->ordered ? BUFFER_PROBED : 0))
		return -EFAULT;
	if (class->ordered ? rndv_send_has_rkey(&send->rndv) ||
				     send->msg.buffer.length > MSG_FRAGMENTED_MAX :
			     rndv != MSG_RNDV_NO)
		return msg_send_rts(peer, send) ? 0 : -EAGAIN;
	return msg_start_copy(peer, send) ? 0 : -EAGAIN;
}

static enum step msg_send_step(struct memtug_request *request, int64_t *budget)
{
	struct msg_send *send = msg_send_of(request);
	struct memtug_peer *peer = request->peer;
	const struct msg *msg = &send->msg;
	int err = 0;

	if (!send->started) {
		if (unlikely(peer->link.throttled) && msg->class->is_held &&
		    msg->class->is_held(peer, msg))
			return STEP_BLOCKED;
		err = msg_start(peer, send);
		if (err == -EAGAIN)
			return STEP_BLOCKED;
		send->started = true;
		budget_spend(budget, send->sent);
	}
	if (request->id) {
		if (msg->class->ordered)
			return STEP_BLOCKED;
		rndv_send_dequeue(&send->rndv);
		return STEP_LEFT;
	}
	while (!err && send->sent < msg->buffer.length) {
		if (*budget <= 0)
			return STEP_BLOCKED;
		link_via(&peer->link, msg->via);
		if (!peer_send_piece(peer, MSG_MIDDLE, &msg->buffer, &send->sent,
				     msg->buffer.length,
				     send->in_stream || ring_ready(&peer->link.rx), budget))
			return STEP_BLOCKED;
	}
	request_end(request, err);
	return STEP_LEFT;
}

static void msg_send_release(struct memtug_request *request)
{
	struct msg_send *send = msg_send_of(request);

	if (unlikely(send->msg.self_copy))
		request->endpoint->self_copies--;
	if (unlikely(send->msg.owed)) {
		guard_settle(request->peer, send->msg.buffer.length);
		request->peer->client->copied_sends--;
	}
	rndv_send_release(&send->rndv);
	msg_release(&send->msg);
}

static int msg_send_cancel(struct memtug_request *request)
{
	struct msg_send *send = msg_send_of(request);

	if (request->id && !send->msg.class->ordered)
		return rndv_send_cancel(&send->rndv);
	if (send->started)
		return fail(-EALREADY, "part of the message has been sent");
	request_end(request, -ECANCELED);
	return 0;
}

static bool msg_send_uses_memory(struct memtug_request *request, struct range range)
{
	return buffer_meets(&msg_send_of(request)->msg.buffer, range);
}

static const struct request_type msg_send_type = {
	.step = msg_send_step,
	.release = msg_send_release,
	.cancel = msg_send_cancel,
	.uses_memory = msg_send_uses_memory,
};

struct msg *msg_of_request(struct memtug_request *request)
{
	return request->type == &msg_send_type ? &msg_send_of(request)->msg : NULL;
}

void msg_release_queue(struct memtug_peer *peer)
{
	struct msg *last = list_empty(&peer->queue) ? NULL :
						      msg_of_request(request_of(peer->queue.prev));

	if (last)
		last->hold = MSG_RELEASED;
}

bool msg_send_detach(struct memtug_request *request)
{
	struct msg_send *send = msg_send_of(request);
	struct msg *msg = &send->msg;
	uint64_t length = msg->buffer.length;
	char *copy = length <= PTRDIFF_MAX ? malloc(length + !length) : NULL;

	if (!copy || !rndv_send_revoke(&send->rndv)) {
		free(copy);
		return false;
	}
	buffer_read(&msg->buffer, 0, copy, length, false);
	msg_release(msg);
	msg->buffer = (struct buffer){ copy, length, NULL };
	msg->owned = true;
	msg->owed = request->peer->link.guarded;
	if (msg->owed) {
		guard_owe(request->peer, length);
		request->peer->client->copied_sends++;
	}
	return true;
}

uint64_t msg_send_position(struct memtug_request *request)
{
	return request->id ? msg_send_of(request)->rndv.sent : msg_send_of(request)->sent;
}

bool msg_send_detach_self(struct memtug_request *request)
{
	if (!msg_send_detach(request))
		return false;
	msg_send_of(request)->msg.self_copy = true;
	request->endpoint->self_copies++;
	return true;
}

static void msg_track_unacked(struct memtug_peer *peer, const struct msg *msg)
{
	if (!msg->internal)
		peer->unacked = true;
	else if (!peer->pending && link_flushed(&peer->link))
		peer->unacked = false;
}

static void msg_add_to_queue(struct memtug_peer *peer, struct msg *msg, struct op_ctx *ctx)
{
	struct msg_send *send = msg_send_of(ctx->request);

	send->msg = *msg;
	send->sent = 0;
	send->started = false;
	rndv_send_init(&send->rndv, &send->msg.buffer, msg->via);
	op_queue(ctx, peer, &msg_send_type);
}

void msg_enqueue(struct memtug_peer *peer, struct msg *msg, struct op_ctx *ctx)
{
	msg_track_unacked(peer, msg);
	msg_add_to_queue(peer, msg, ctx);
}

static noinline int msg_queue(struct memtug_peer *peer, struct msg *msg, struct op_ctx *ctx)
{
	int err = link_connect(&peer->link);

	/* Receives may have made the pool larger than max_requests. */
	if (!err && peer->endpoint->pending >= peer->endpoint->config.max_requests)
		err = -EAGAIN;
	err = err ? op_fail(ctx, err) : op_need_request(ctx, peer->endpoint);
	if (err) {
		msg_release(msg);
		return err;
	}
	msg_add_to_queue(peer, msg, ctx);
	return 0;
}

int msg_send(struct memtug_peer *peer, struct msg *msg, struct op_ctx *ctx)
{
	msg_track_unacked(peer, msg);
	/* An ordered message that is short enough to be eager is never a rendezvous. */
	if (!peer_may_send_now(peer) || !msg_is_eager(peer, msg) ||
	    (!msg->class->ordered && msg->class->select_rndv(peer, msg) != MSG_RNDV_NO) ||
	    !msg_send_eager(peer, msg))
		return msg_queue(peer, msg, ctx);
	op_complete(ctx, peer);
	msg_release(msg);
	return 0;
}

int msg_check_try_send(struct memtug_peer *peer, uint64_t length)
{
	uint64_t limit = peer->endpoint->config.eager_threshold;

	if (length > limit)
		return fail(-EMSGSIZE, "%ju bytes are more than eager_threshold (%ju)",
			    (uintmax_t)length, (uintmax_t)limit);
	if (peer->link.error)
		return link_error(&peer->link);
	if (list_empty(&peer->queue))
		return 0;
	return peer->reserved ? fail_reserved() : -EAGAIN;
}

int msg_no_room(struct memtug_peer *peer)
{
	int err = link_status(&peer->link);

	if (err)
		return err;
	fifo_block(&peer->link);
	return -EAGAIN;
}

/* Returns false if it has sent nothing, or the link has failed. */
static bool msg_send_fragments_now(struct memtug_peer *peer, const struct msg *msg)
{
	uint64_t length = msg->buffer.length;

	if (length > MSG_FRAGMENTED_MAX ||
	    !fifo_has_room(&peer->link, 2 + (length - 1) / PIECE_MIN, PIECE_MIN) ||
	    !msg_send_first(peer, msg))
		return false;
	for (uint64_t sent = 0; sent < length; sent += PIECE_MIN) {
		uint64_t size = min_u64(length - sent, PIECE_MIN);
		void *room = fifo_reserve_part(&peer->link, &size);

		if (!room)
			return false;
		peer_pack(peer, room, &msg->buffer, sent, size);
		fifo_commit(&peer->link, MSG_MIDDLE, 0, size);
	}
	return true;
}

int msg_try_send(struct memtug_peer *peer, const struct msg *msg)
{
	msg_track_unacked(peer, msg);
	if (msg->buffer.length > msg->class->eager_max && !msg_continues_stream(peer) &&
	    msg_send_fragments_now(peer, msg))
		return 0;
	return msg_send_eager(peer, msg) ? 0 : msg_no_room(peer);
}

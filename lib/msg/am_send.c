// SPDX-License-Identifier: BSD-2-Clause
/* The calls that send active messages. */
#include <stdlib.h>

#include "msg/am.h"

static enum msg_rndv am_select_rndv(struct memtug_peer *peer, const struct msg *msg)
{
	return rndv_wants_rkey(peer, msg->buffer.length) ? MSG_RNDV_RKEY : MSG_RNDV_NO;
}

static const struct msg_class am_class = {
	.protocol = AM_PROTOCOL,
	.eager_max = UINT64_MAX,
	.ordered = true,
	.select_rndv = am_select_rndv,
};

static force_inline struct msg am_describe(unsigned int id, const void *data, uint64_t length)
{
	return (struct msg){ .class = &am_class, .buffer = { (char *)data, length }, .id = id };
}

static force_inline bool am_send_fast(struct memtug_peer *peer, unsigned int id, const void *data,
				      uint64_t length)
{
	return msg_send_fast(peer, AM_EAGER, id, data, length, 0, 0, 0);
}

/* The same, with every check, for the commonest message: one that takes one cell. */
static force_inline bool am_send_short(struct memtug_peer *peer, unsigned int id, const void *data,
				       uint64_t length)
{
	return likely(length <= RING_SHORT_MAX && peer && id < MEMTUG_AM_IDS && data &&
		      (uintptr_t)data + length >= length &&
		      endpoint_is_exclusive(peer->endpoint)) &&
	       am_send_fast(peer, id, data, length);
}

static int am_check_target(const struct memtug_peer *peer, unsigned int id)
{
	if (!peer)
		return fail_null("peer");
	return id < MEMTUG_AM_IDS ? 0 : fail_handler_id(id);
}

static noinline int am_send_slow(struct memtug_peer *peer, unsigned int id, const void *data,
				 uint64_t length, struct op_ctx ctx)
{
	struct msg msg = am_describe(id, data, length);

	msg.via = ctx.via;
	return msg_send(peer, &msg, &ctx);
}

static noinline int am_send_buffer(struct memtug_peer *peer, unsigned int id, const void *data,
				   uint64_t length, const struct memtug_op *op,
				   struct memtug_request **request)
{
	struct buffer buffer;
	struct op_ctx ctx;
	int err = buffer_init(&buffer, data, length);

	if (!err)
		err = am_check_target(peer, id);
	if (unlikely(err))
		return err;
	guard_endpoint(peer->endpoint);
	err = op_begin(&ctx, peer->endpoint, op, request);
	if (unlikely(err))
		return err;
	if (!am_send_fast(peer, id, data, length))
		return am_send_slow(peer, id, data, length, ctx);
	op_complete(&ctx, peer);
	return 0;
}

int memtug_am_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length,
		   const struct memtug_op *op, struct memtug_request **request)
{
	if (!op && !request && am_send_short(peer, id, data, length))
		return 0;
	return am_send_buffer(peer, id, data, length, op, request);
}

static noinline int am_try_send_slow(struct memtug_peer *peer, unsigned int id, const void *data,
				     uint64_t length)
{
	int err = !data && length ? fail(-EFAULT, "the message's data is null") :
				    am_check_target(peer, id);
	struct msg msg;

	if (err)
		return err;
	guard_endpoint(peer->endpoint);
	msg = am_describe(id, data, length);
	return msg_check_try_send(peer, length) ?: msg_try_send(peer, &msg);
}

static noinline int am_try_send_long(struct memtug_peer *peer, unsigned int id, const void *data,
				     uint64_t length)
{
	if (likely(peer && id < MEMTUG_AM_IDS && data && endpoint_is_exclusive(peer->endpoint) &&
		   am_send_fast(peer, id, data, length)))
		return 0;
	return am_try_send_slow(peer, id, data, length);
}

int memtug_am_try_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length)
{
	if (am_send_short(peer, id, data, length))
		return 0;
	return am_try_send_long(peer, id, data, length);
}

/* Whether a message could be sent now. It leaves the ring as it was. */
static bool am_has_room(struct link *link, uint64_t length)
{
	if (fifo_reserve_fast(link, length))
		return true;
	if (!fifo_reserve(link, length))
		return false;
	fifo_abort(link);
	return true;
}

/* Room in the ring itself would hold up every other record for as long as the user kept it. */
int memtug_am_reserve(struct memtug_peer *peer, uint64_t length, void **data)
{
	struct am_peer *state;
	int err;

	if (!peer || !data)
		return fail_null("peer or the result pointer");
	guard_endpoint(peer->endpoint);
	state = am_peer(peer);
	err = msg_check_try_send(peer, length);
	if ((!err || err == -EAGAIN) && state->reserved)
		return fail(-EBUSY, "a reservation is open on the peer");
	if (err)
		return err;
	if (!am_has_room(&peer->link, length))
		return msg_no_room(peer);
	if (length >= state->room_size) {
		free(state->room);
		state->room = malloc(length + 1);
		state->room_size = state->room ? length + 1 : 0;
	}
	if (!state->room)
		return fail(-ENOMEM, "no memory for a message of %ju bytes", (uintmax_t)length);
	state->reserved = true;
	state->reserved_length = length;
	*data = state->room;
	return 0;
}

/* Other messages have taken the room that there was, so the queue takes the buffer over. */
static int am_queue_reserved(struct memtug_peer *peer, struct msg *msg)
{
	struct am_peer *state = am_peer(peer);
	struct op_ctx ctx = { 0 };
	int err = peer->endpoint->pending < peer->endpoint->config.max_requests ?
			  op_need_request(&ctx, peer->endpoint) :
			  -EAGAIN;

	if (err)
		return err;
	msg->owned = true;
	state->room = NULL;
	state->room_size = 0;
	state->reserved = false;
	return msg_send(peer, msg, &ctx);
}

int memtug_am_commit(struct memtug_peer *peer, unsigned int id, uint64_t length)
{
	int err = am_check_target(peer, id);
	struct am_peer *state;
	struct msg msg;

	if (err)
		return err;
	guard_endpoint(peer->endpoint);
	state = am_peer(peer);
	if (!state->reserved)
		return fail(-EINVAL, "nothing is reserved on the peer");
	if (length > state->reserved_length)
		return fail(-EMSGSIZE, "%ju bytes are more than the %ju reserved",
			    (uintmax_t)length, (uintmax_t)state->reserved_length);
	msg = am_describe(id, state->room, length);
	if (!am_send_fast(peer, id, state->room, length))
		err = msg_check_try_send(peer, length) ?: msg_try_send(peer, &msg);
	if (err == -EAGAIN)
		return am_queue_reserved(peer, &msg);
	state->reserved = false;
	return err;
}

void memtug_am_abort(struct memtug_peer *peer)
{
	if (!peer || endpoint_inherited(peer->endpoint))
		return;
	guard_own_endpoint(peer->endpoint);
	am_peer(peer)->reserved = false;
}

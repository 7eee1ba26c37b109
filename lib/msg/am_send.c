// SPDX-License-Identifier: BSD-2-Clause
/* The calls that send active messages. */
#include "msg/am.h"

static enum msg_rndv am_select_rndv(struct memtug_peer *peer, const struct msg *msg)
{
	return rndv_wants_rkey(peer, msg->buffer.length) ? MSG_RNDV_RKEY : MSG_RNDV_NO;
}

const struct msg_class am_class = {
	.protocol = AM_PROTOCOL,
	.eager_max = UINT64_MAX,
	.ordered = true,
	.select_rndv = am_select_rndv,
};

static force_inline bool am_send_fast(struct memtug_peer *peer, unsigned int id, const void *data,
				      uint64_t length)
{
	return msg_send_fast(peer, AM_EAGER, id, data, length, 0, 0, 0);
}

static force_inline bool am_is_short(const struct memtug_peer *peer, unsigned int id,
				     const void *data, uint64_t length)
{
	return likely(id < MEMTUG_AM_IDS) && msg_is_short(peer, data, length, 0);
}

static force_inline int am_send_short(struct memtug_peer *peer, unsigned int id, const void *data,
				      uint64_t length)
{
	msg_send_short(peer, AM_EAGER, id, data, length, 0, 0, 0);
	return 0;
}

/* The same for a message of several cells, if they are free. Returns whether it has sent it. */
static force_inline bool am_send_cells(struct memtug_peer *peer, unsigned int id, const void *data,
				       uint64_t length)
{
	return likely(id < MEMTUG_AM_IDS) && msg_is_routine(peer, data, length) &&
	       am_send_fast(peer, id, data, length);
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
	guard_endpoint(peer->endpoint, return fail_inherited());
	err = op_begin(&ctx, peer->endpoint, op, request);
	if (unlikely(err))
		return err;
	if (!am_send_fast(peer, id, data, length))
		return am_send_slow(peer, id, data, length, ctx);
	op_complete(&ctx, peer);
	return 0;
}

static noinline int am_send_long(struct memtug_peer *peer, unsigned int id, const void *data,
				 uint64_t length, const struct memtug_op *op,
				 struct memtug_request **request)
{
	if (!msg_is_routine(peer, data, length) || !op_is_quick(op, peer->endpoint, request) ||
	    !am_send_cells(peer, id, data, length))
		return am_send_buffer(peer, id, data, length, op, request);
	op_report_success(peer->endpoint, op ? op->counter : NULL, request);
	return 0;
}

int memtug_am_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length,
		   const struct memtug_op *op, struct memtug_request **request)
{
	if (!am_is_short(peer, id, data, length) || !op_is_quick(op, peer->endpoint, request))
		return am_send_long(peer, id, data, length, op, request);
	op_report_success(peer->endpoint, op ? op->counter : NULL, request);
	return am_send_short(peer, id, data, length);
}

static noinline int am_try_send_slow(struct memtug_peer *peer, unsigned int id, const void *data,
				     uint64_t length)
{
	int err = !data && length ? fail(-EFAULT, "the message's data is null") :
				    am_check_target(peer, id);
	struct msg msg;

	if (err)
		return err;
	guard_endpoint(peer->endpoint, return fail_inherited());
	msg = am_describe(id, data, length);
	msg_release_queue(peer);
	return msg_check_try_send(peer, length) ?: msg_try_send(peer, &msg);
}

static noinline int am_try_send_long(struct memtug_peer *peer, unsigned int id, const void *data,
				     uint64_t length)
{
	if (am_send_cells(peer, id, data, length))
		return 0;
	return am_try_send_slow(peer, id, data, length);
}

int memtug_am_try_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length)
{
	if (am_is_short(peer, id, data, length))
		return am_send_short(peer, id, data, length);
	return am_try_send_long(peer, id, data, length);
}

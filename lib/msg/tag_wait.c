// SPDX-License-Identifier: BSD-2-Clause
/* Sends and receives that wait, and what they leave behind when the time is up. */
#include "msg/tag.h"

static force_inline int blocking_check(struct op_ctx *ctx, const struct memtug_endpoint *endpoint,
				       const struct memtug_op *op)
{
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	return op_init_inline(ctx, endpoint, op);
}

static noinline int blocking_time_out(struct memtug_request *request,
				      struct memtug_request **handle)
{
	int status;

	/* Cancelling a rendezvous needs the receiver, so it is for a caller with no other choice. */
	if (!request->id || !handle)
		request->type->cancel(request);
	if (request->status == -EINPROGRESS && handle) {
		*handle = request;
		return -EINPROGRESS;
	}
	status = request_wait(request, MEMTUG_FOREVER);
	request_free(request);
	return status == -ECANCELED ? -ETIMEDOUT : status;
}

static int blocking_finish(struct memtug_request *request, int timeout_ms,
			   struct memtug_request **handle)
{
	int status = request_wait(request, timeout_ms);

	if (unlikely(request->status == -EINPROGRESS))
		return blocking_time_out(request, handle);
	/* Another thread may have ended it just as the time ran out. */
	if (unlikely(status))
		status = status_error(request->status);
	request_free(request);
	return status;
}

int memtug_tag_send_wait(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
			 const struct memtug_op *op, int timeout_ms, struct memtug_request **handle)
{
	struct memtug_request *request;
	struct op_ctx ctx;
	int err;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint);
	err = blocking_check(&ctx, peer->endpoint, op);
	if (err || tag_send_now(peer, tag, data, length, op))
		return err;
	err = memtug_tag_send(peer, tag, data, length, op, &request);
	return err ? err : blocking_finish(request, timeout_ms, handle);
}

int memtug_tag_receive_wait(struct memtug_endpoint *endpoint, struct memtug_peer *source,
			    uint64_t tag, uint64_t ignore, void *buffer, uint64_t length,
			    const struct memtug_op *op, int timeout_ms,
			    struct memtug_request **handle)
{
	struct memtug_request *request;
	struct op_ctx ctx;
	struct buffer room;
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	err = blocking_check(&ctx, endpoint, op);
	if (!err)
		err = buffer_init(&room, buffer, length);
	if (err)
		return err;
	if (source && source->endpoint == endpoint && timeout_ms && !endpoint->lock &&
	    (!ctx.envelope || ctx.envelope->size == sizeof(*ctx.envelope)) &&
	    tag_recv_fastpath(&(struct tag_pattern){ source, tag & ~ignore, ignore }, &room, &ctx))
		return 0;
	err = memtug_tag_receive(endpoint, source, tag, ignore, buffer, length, op, &request);
	return err ? err : blocking_finish(request, timeout_ms, handle);
}

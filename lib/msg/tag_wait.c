// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends and receives that wait, and what they leave behind when they give up.
 *
 * A peer may be in the middle of a message then. With no request to hand back, the call must let go of
 * the user's buffer without that peer's help: a send goes on from a copy, and a receive puts its
 * message back among the unexpected ones.
 */
#include "core/server.h"
#include "msg/tag.h"

#define GRACE_MS 250 /* for a peer that is running to finish, or to answer a CANCEL */
#define SELF_POLLS 64

static force_inline int blocking_check(struct op_ctx *ctx, const struct memtug_endpoint *endpoint,
				       const struct memtug_op *op, int timeout_ms)
{
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	return op_init_inline(ctx, endpoint, op) ?: check_timeout(timeout_ms);
}

/* Waits until the request has ended, or has let go of the user's buffer. */
static void blocking_let_go(struct memtug_request *request, int grace_ms)
{
	for (;; grace_ms = GRACE_MS) {
		if (!request_has_ended(request))
			endpoint_wait_as(request->endpoint,
					 &(struct waiter){ .over = request_has_ended,
							   .arg = request,
							   .timeout_ms = grace_ms,
							   .flags = WAIT_UNINTERRUPTIBLE });
		if (request_has_ended(request) ||
		    (request->peer ? msg_send_detach(request) : tag_unmatch(request)))
			break;
	}
	/* This copy cannot be refused, but the budget still costs late clients their connections. */
	if (!request_has_ended(request) && request->peer && request->peer->link.guarded) {
		guard_may_owe(request->peer);
		backlog_update(request->peer);
	}
}

/* A guarded client must not be able to make each timed call last much longer. */
static int grace_for(struct memtug_request *request)
{
	const struct memtug_peer *peer = request->peer;

	if (request_has_ended(request))
		return 0;
	return (peer ?: tag_recv(request)->message.peer)->link.guarded ? SLOW_MS : GRACE_MS;
}

/* The wait has ended with @err. Returns that if nothing was sent or received. */
static noinline int blocking_give_up(struct memtug_request *request, int err,
				     struct memtug_request **handle)
{
	char reason[ERROR_TEXT_MAX];
	int status;

	memcpy(reason, memtug_last_error(), sizeof(reason));
	/* Cancelling a rendezvous needs the receiver, so it is for a caller with no other choice. */
	if (!request->id || !handle)
		request->type->cancel(request);
	if (!request_has_ended(request) && handle) {
		*handle = request;
		return fail(-EINPROGRESS, "%s", reason);
	}
	blocking_let_go(request, grace_for(request));
	status = request->status;
	request_free(request);
	if (status == -ECANCELED || status == -EINPROGRESS)
		return fail(status == -ECANCELED ? err : status, "%s", reason);
	return status_error(status);
}

static void blocking_undo(const void *request)
{
	struct memtug_request *own = (struct memtug_request *)request;

	if (request_has_ended(own))
		request_free(own);
	else
		blocking_give_up(own, -ECANCELED, NULL);
}

/*
 * Returns @result. If the wait ended with an interrupt and the call then finished after all, that
 * interrupt is left for the next wait. @taken is the endpoint's count from before the wait.
 */
static int keep_interrupt(struct memtug_endpoint *endpoint, unsigned int taken, int err, int result)
{
	if (err == -EINTR && result != -EINTR && result != -EINPROGRESS)
		endpoint->interrupts_taken = taken;
	return result;
}

#define BLOCKING_WAITER(request, timeout)                              \
	(&(struct waiter){ .over = request_has_ended,                  \
			   .arg = (request),                           \
			   .timeout_ms = (timeout),                    \
			   .flags = WAIT_CANCELLABLE | WAIT_FOR_PEERS, \
			   .undo = blocking_undo })

static force_inline int blocking_wait(struct memtug_request *request, int timeout_ms)
{
	if (request_has_ended(request))
		return 0;
	return endpoint_wait_as(request->endpoint, BLOCKING_WAITER(request, timeout_ms));
}

/* The wait has ended with @status. @taken is as for keep_interrupt(). */
static force_inline int blocking_end(struct memtug_request *request, unsigned int taken, int status,
				     struct memtug_request **handle)
{
	struct memtug_endpoint *endpoint = request->endpoint;

	/* Another thread may have ended it just as the wait gave up. */
	if (unlikely(!request_has_ended(request)))
		return keep_interrupt(endpoint, taken, status,
				      blocking_give_up(request, status, handle));
	status = request->status;
	request_free(request);
	return likely(!status) ? 0 : status_error(status);
}

static int blocking_finish(struct memtug_request *request, int timeout_ms,
			   struct memtug_request **handle)
{
	unsigned int taken = request->endpoint->interrupts_taken;

	return blocking_end(request, taken, blocking_wait(request, timeout_ms), handle);
}

/* A client that is slow may be left a copy: see tag_backlog.c. */
static noinline int blocking_finish_guarded(struct memtug_request *request, int timeout_ms,
					    struct memtug_request **handle)
{
	unsigned int taken = request->endpoint->interrupts_taken;
	int status = 0;

	if (!request_has_ended(request))
		status = guard_wait(request->endpoint, BLOCKING_WAITER(request, timeout_ms),
				    backlog_copy_send);
	if (status || request_has_ended(request))
		return blocking_end(request, taken, status, handle);
	request_free(request);
	return 0;
}

/* Gives a send to the endpoint itself some time to find its receive; or all that it can use. */
static void poll_self(const struct memtug_request *request, bool until_idle)
{
	guard_cancel();
	for (int polls = 0; polls < SELF_POLLS && !request_has_ended(request);)
		polls += !endpoint_progress(request->endpoint) || !until_idle;
}

/* The receive may be the caller's next call, so a message that finds none cannot wait for one. */
static noinline int blocking_finish_self(struct memtug_request *request, bool sync, int timeout_ms,
					 struct memtug_request **handle)
{
	bool may_wait = !endpoint_is_exclusive(request->endpoint) || timeout_ms >= 0;

	poll_self(request, sync && !may_wait);
	if (request_has_ended(request))
		return blocking_finish(request, 0, handle);
	if (!sync && msg_send_detach_self(request)) {
		request_free(request);
		return 0;
	}
	if (may_wait)
		return blocking_finish(request, timeout_ms, handle);
	return blocking_give_up(
		request, fail(-EDEADLK, "no receive is posted for a send to the endpoint itself"),
		NULL);
}

int tag_send_wait(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
		  const struct memtug_op *op, int timeout_ms, struct memtug_request **handle)
{
	struct memtug_request *request;
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	err = blocking_check(&ctx, peer->endpoint, op, timeout_ms) ?:
		      buffer_init(&buffer, data, length);
	if (err || tag_send_now(peer, tag, &buffer, &ctx))
		return err;
	err = tag_send_held(peer, tag, &buffer, ctx, timeout_ms >= 0 && !handle, &request);
	if (err)
		return err;
	if (unlikely(link_is_self(&peer->link)))
		return blocking_finish_self(request, ctx.flags & MEMTUG_OP_SYNC, timeout_ms,
					    handle);
	if (unlikely(peer->link.guarded) && !(ctx.flags & MEMTUG_OP_SYNC))
		return blocking_finish_guarded(request, timeout_ms, handle);
	return blocking_finish(request, timeout_ms, handle);
}

int tag_receive_wait(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		     uint64_t ignore, void *data, uint64_t room, const struct memtug_op *op,
		     int timeout_ms, struct memtug_request **handle)
{
	struct memtug_request *request;
	struct buffer buffer;
	struct op_ctx ctx;
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	err = blocking_check(&ctx, endpoint, op, timeout_ms) ?: buffer_init(&buffer, data, room);
	if (err)
		return err;
	/* A client's backlog could otherwise keep the program from ever hearing of the others. */
	if (unlikely(!list_empty(&endpoint->guarded_clients)) &&
	    clock_coarse() != endpoint->host.ticked)
		endpoint_progress(endpoint);
	err = tag_receive_held(endpoint, &(struct tag_pattern){ source, tag & ~ignore, ignore },
			       &buffer, ctx, &request);
	return err ? err : blocking_finish(request, timeout_ms, handle);
}

int memtug_send(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length)
{
	return memtug_tag_send_wait(peer, tag, data, length, NULL, MEMTUG_FOREVER, NULL);
}

int64_t memtug_receive(struct memtug_peer *source, uint64_t tag, void *buffer, uint64_t room)
{
	struct memtug_envelope found = MEMTUG_INIT(found);
	struct memtug_op op = MEMTUG_INIT(op, .envelope = &found);
	int err;

	if (!source)
		return fail_null("source");
	err = memtug_tag_receive_wait(source->endpoint, source, tag, 0, buffer, room, &op,
				      MEMTUG_FOREVER, NULL);
	return err ? err : (int64_t)found.length;
}

struct send_receive {
	struct memtug_request *send;
	struct memtug_request *receive;
};

/* A send that has failed ends the call, since the message that it waits for may be the reply. */
static bool send_receive_over(const void *arg)
{
	const struct send_receive *both = arg;

	return request_has_ended(both->send) &&
	       (both->send->status || request_has_ended(both->receive));
}

/* The wait has ended with @err. The send is never withdrawn, so that its fate is certain. */
static int send_receive_end(const struct send_receive *both, int err)
{
	int sent, received;

	if (!request_has_ended(both->send))
		blocking_let_go(both->send, 0);
	sent = both->send->status;
	request_free(both->send);
	received = request_has_ended(both->receive) ? blocking_finish(both->receive, 0, NULL) :
						      blocking_give_up(both->receive, err, NULL);
	if (sent == -EINPROGRESS)
		return received ? received : sent;
	return sent ? status_error(sent) : received;
}

static void send_receive_undo(const void *both)
{
	send_receive_end(both, -ECANCELED);
}

/* The receive may take its message at once, and after that it is too late for -EAGAIN. */
static int hold_send_request(struct op_ctx *ctx, struct memtug_endpoint *endpoint)
{
	if (endpoint->pending >= endpoint->config.max_requests)
		return -EAGAIN;
	return op_need_request(ctx, endpoint);
}

/*
 * Whether nothing could keep a receive from starting. Then a send that can go at once may go first,
 * and the receive is an ordinary blocking one.
 */
static bool receive_will_start(const struct memtug_endpoint *endpoint,
			       const struct memtug_peer *source, const void *data, uint64_t room,
			       const struct memtug_op *op)
{
	return recv_is_routine(endpoint, source, data, room, op) && endpoint->spare_requests &&
	       tag_endpoint(endpoint)->spaces[op->space];
}

int memtug_tag_send_receive(struct memtug_peer *peer, uint64_t send_tag, const void *data,
			    uint64_t length, struct memtug_peer *source, uint64_t tag,
			    uint64_t ignore, void *buffer, uint64_t room,
			    const struct memtug_op *op, int timeout_ms)
{
	struct send_receive both;
	struct buffer out, in;
	unsigned int taken;
	struct op_ctx ctx;
	int err;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	err = blocking_check(&ctx, peer->endpoint, op, timeout_ms) ?:
								     buffer_init(&out, data, length);
	if (err)
		return err;
	if (receive_will_start(peer->endpoint, source, buffer, room, op ? op : &op_defaults) &&
	    tag_send_now(peer, send_tag, &out, &ctx))
		return memtug_tag_receive_wait(peer->endpoint, source, tag, ignore, buffer, room,
					       op, timeout_ms, NULL);
	err = link_connect(&peer->link) ?: buffer_init(&in, buffer, room);
	if (!err)
		err = hold_send_request(&ctx, peer->endpoint);
	if (!err)
		err = tag_receive_held(peer->endpoint,
				       &(struct tag_pattern){ source, tag & ~ignore, ignore }, &in,
				       ctx, &both.receive);
	if (err)
		return op_fail(&ctx, err);
	err = tag_send_held(peer, send_tag, &out, ctx, timeout_ms >= 0, &both.send);
	if (err) {
		blocking_undo(both.receive);
		return status_error(err);
	}
	taken = peer->endpoint->interrupts_taken;
	if (!send_receive_over(&both))
		err = endpoint_wait_as(peer->endpoint,
				       &(struct waiter){ .over = send_receive_over,
							 .arg = &both,
							 .timeout_ms = timeout_ms,
							 .flags = WAIT_CANCELLABLE | WAIT_FOR_PEERS,
							 .undo = send_receive_undo });
	return keep_interrupt(peer->endpoint, taken, err, send_receive_end(&both, err));
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Building an active message in room that the library gives.
 *
 * Room in the ring itself would hold up every answer to the peer for as long as the user kept it. So
 * the room is a buffer, and a request at the head of the peer's queue keeps the message's place.
 */
#include <stdlib.h>

#include "msg/am.h"

#define PLACE_KEPT_NS (500 * NS_PER_MS) /* from when something first waits behind it */

static enum step place_step(struct memtug_request *request, int64_t *budget)
{
	struct am_peer *state = request->owner;

	if (!state->overtaken_at)
		state->overtaken_at = clock_coarse() + PLACE_KEPT_NS;
	if (clock_coarse() < state->overtaken_at)
		return STEP_BLOCKED;
	request_end(request, 0);
	return STEP_LEFT;
}

static void place_release(struct memtug_request *request)
{
	struct am_peer *state = request->owner;

	state->peer->reserved = false;
}

static const struct request_type place_type = { .step = place_step, .release = place_release };

/* The queue is empty. No flush waits for this request. */
static int place_take(struct memtug_peer *peer)
{
	struct op_ctx ctx = { 0 };
	int err = op_need_request(&ctx, peer->endpoint);

	if (err)
		return err;
	op_start(&ctx, NULL, &place_type);
	ctx.request->owner = am_peer(peer);
	list_append(&peer->queue, &ctx.request->node);
	peer->reserved = true;
	am_peer(peer)->overtaken_at = 0;
	return 0;
}

static void reservation_end(struct memtug_peer *peer)
{
	if (peer->reserved)
		request_end(request_of(peer->queue.next), 0);
	am_peer(peer)->reserved = false;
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

int memtug_am_reserve(struct memtug_peer *peer, uint64_t length, void **data)
{
	struct am_peer *state;
	int err;

	if (!peer || !data)
		return fail_null("peer or the result pointer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	state = am_peer(peer);
	msg_release_queue(peer);
	err = msg_check_try_send(peer, length);
	if ((!err || err == -EAGAIN) && state->reserved)
		return fail_reserved();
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
	err = place_take(peer);
	if (err)
		return err;
	state->reserved = true;
	state->reserved_length = length;
	*data = state->room;
	return 0;
}

/*
 * Other records have taken the room that there was, so the queue takes the buffer over. One message
 * for each peer may go beyond max_requests, or those that wait behind it could keep it out.
 */
static int am_queue_reserved(struct memtug_peer *peer, struct msg *msg)
{
	struct memtug_endpoint *endpoint = peer->endpoint;
	struct am_peer *state = am_peer(peer);
	struct op_ctx ctx = { 0 };
	int err = endpoint->spare_requests ? 0 : requests_grow(endpoint, UINT32_MAX);

	if (err)
		return err;
	op_need_request(&ctx, endpoint);
	msg->owned = true;
	state->room = NULL;
	state->room_size = 0;
	msg_enqueue(peer, msg, &ctx);
	if (peer->reserved) {
		list_remove(&ctx.request->node);
		list_insert(peer->queue.next->next, &ctx.request->node);
	}
	reservation_end(peer);
	return 0;
}

int memtug_am_commit(struct memtug_peer *peer, unsigned int id, uint64_t length)
{
	int err = am_check_target(peer, id);
	struct am_peer *state;
	struct msg msg;

	if (err)
		return err;
	guard_endpoint(peer->endpoint, return fail_inherited());
	state = am_peer(peer);
	if (!state->reserved)
		return fail(-EINVAL, "nothing is reserved on the peer");
	if (length > state->reserved_length)
		return fail(-EMSGSIZE, "%ju bytes are more than the %ju reserved",
			    (uintmax_t)length, (uintmax_t)state->reserved_length);
	msg = am_describe(id, state->room, length);
	if (peer->link.error)
		err = link_error(&peer->link);
	else
		err = peer->reserved || peer_may_send_now(peer) ? msg_try_send(peer, &msg) :
								  -EAGAIN;
	if (err == -EAGAIN)
		return am_queue_reserved(peer, &msg);
	reservation_end(peer);
	return err;
}

void memtug_am_abort(struct memtug_peer *peer)
{
	if (!peer || endpoint_inherited(peer->endpoint))
		return;
	guard_own_endpoint(peer->endpoint);
	reservation_end(peer);
}

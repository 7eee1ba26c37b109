// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending: records cut into frames, control messages, and the frames that keep a route going.
 *
 * A record is reserved only while the send queue is empty and its route has credit, so at most one
 * waits here. What the provider has no room for puts its channel on the wait list. Retries come at
 * lengthening intervals, and the time-out bounds them.
 */
#include <stdlib.h>

#include "mem/copy.h"
#include "net/channel.h"

#define RETRY_MAX_NS (100 * NS_PER_MS)
#define HAND_OVER_POLLS 64
#define IN_PLACE_MIN 2048 /* a shorter payload is quicker to copy than to send as a second iovec */

/* What follows a frame's header. */
struct payload {
	const void *data;
	size_t length;
	void *block; /* if not null, it holds @data, and passes to the driver with the frame */
};

#define NO_PAYLOAD ((struct payload){ 0 })

/* @frame is followed by the rest of a header of @size bytes. Returns 0, -EAGAIN or an error. */
static int frame_send(struct route *route, struct frame *frame, size_t size, struct payload payload)
{
	const struct iovec parts[] = { { frame, size }, { (void *)payload.data, payload.length } };
	struct channel *channel = route->channel;
	const struct net *net = channel->net;
	int err;

	frame->key = frame_key(&channel->contact, net->job_key);
	if (frame->type != FRAME_HELLO)
		frame->key ^= channel->peer_epoch;
	frame->sender = net->contact->id;
	frame->acked = channel->expected;
	frame->credit = route->consumed;
	frame->conduit = route->conduit->addr.number;
	if (payload.block)
		err = net->driver->send_in_place(route->conduit, &route->address, parts,
						 payload.block);
	else
		err = net->driver->send(route->conduit, &route->address, parts);
	if (err)
		return err;
	channel->ack_sent = channel->expected;
	route->returned = route->consumed;
	route->last_tx = net->clock;
	route->blocked = 0;
	return 0;
}

/* If the peer has died, the provider may still have frames from it. So fail after the next polls. */
void net_send_failed(struct port_address *to)
{
	struct route *route = container_of(to, struct route, address);
	struct channel *channel = route->channel;

	if (route->state != ROUTE_UP || channel->send_failure)
		return;
	channel->send_failure = strdup(memtug_last_error());
	if (!channel->send_failure)
		channel_fail(channel, -ECONNRESET);
}

/* Returns whether the frame went. If not, the channel may have failed. */
static bool frame_send_or_back_off(struct route *route, struct frame *frame, size_t size,
				   struct payload payload)
{
	uint64_t now;
	int err;

	if (route->blocked && clock_now() < route->retry)
		return false;
	err = frame_send(route, frame, size, payload);
	if (!err)
		return true;
	now = clock_now();
	route->blocked = route->blocked ?: now;
	route->retry = now + min_u64((now - route->blocked) / 8, RETRY_MAX_NS);
	route->conduit->info.retries++;
	if (err != -EAGAIN)
		net_send_failed(&route->address);
	return false;
}

void route_abort(struct route *route, int err)
{
	struct frame frame = { .type = FRAME_ABORT, .kind = RELEASE, .id = -err };

	frame_send(route, &frame, sizeof(frame), NO_PAYLOAD);
}

static bool send_hello(struct route *route, struct frame *frame)
{
	const struct net *net = route->channel->net;
	const struct net_hello hello = {
		.release = RELEASE,
		.window = route->conduit->info.window,
		.timeout_ms = net->setup.config->conduit_timeout_ms,
		.contact = *net->contact,
	};

	frame->sequence = route->channel->epoch;
	frame->id = route->channel->on_hold;
	if (!frame_send_or_back_off(route, frame, sizeof(*frame),
				    (struct payload){ &hello, sizeof(hello), NULL }))
		return false;
	route->hello_sent = true;
	return true;
}

static bool send_pending_frame(struct route *route)
{
	struct frame frame = { .type = route->pending_frame };

	if (route->pending_frame == FRAME_ACK ?
		    frame_send_or_back_off(route, &frame, sizeof(frame), NO_PAYLOAD) :
		    route->pending_frame && send_hello(route, &frame))
		route->pending_frame = 0;
	return !route->pending_frame;
}

void route_schedule_frame(struct route *route, enum frame_type type)
{
	struct channel *channel = route->channel;

	/* A hello says all that an acknowledgement would. */
	if (type != FRAME_ACK || !route->pending_frame)
		route->pending_frame = type;
	if (!channel->error && !send_pending_frame(route) && !channel->error)
		list_include(&channel->net->waiting, &channel->waiting);
}

static bool has_credit(const struct route *route)
{
	return route && route->channel->admitted && route->spent - route->credited < route->window;
}

/* Closing a conduit takes control messages both ways, even if there is no other to carry them. */
static struct route *route_for_ctrl(struct channel *channel, const struct net_msg *msg)
{
	struct route *found = NULL;

	list_for_each(node, &channel->routes) {
		struct route *route = route_of(node);

		if (route->state == ROUTE_UP)
			return route;
		if (route->state == ROUTE_CLOSING && route->window &&
		    ((msg->kind == CTRL_CONDUIT_CLOSE && route->conduit->addr.number == msg->id) ||
		     (msg->kind == CTRL_CONDUIT_CLOSE_ACK && route->remote_number == msg->id)))
			found = route;
	}
	return found ? found : route_choose(channel, 0);
}

static bool assign_route(struct channel *channel, struct net_msg *msg, struct route *route)
{
	if (msg->ctrl ? !route : !has_credit(route))
		return false;
	msg->route = route;
	msg->sequence = channel->next++;
	route->sent_until = channel->next;
	if (!msg->ctrl) {
		route->spent += net_msg_cost(msg);
		route->conduit->info.sent++;
		channel->records_until = channel->next;
	}
	return true;
}

/* These three return whether all of @msg has gone. It is then off its queue, and not to be used. */
static bool send_whole(struct net_msg *msg, struct frame frame)
{
	bool in_place = msg->length >= IN_PLACE_MIN && msg->route->conduit->sends_in_place;

	frame.type = msg->ctrl ? FRAME_CTRL : FRAME_RECORD;
	if (!frame_send_or_back_off(msg->route, &frame, sizeof(frame),
				    (struct payload){ msg->data, msg->length,
						      in_place ? msg : NULL }))
		return false;
	list_remove(&msg->node);
	if (!in_place)
		free(msg);
	return true;
}

static bool send_parts(struct net_msg *msg, struct frame frame, uint32_t room)
{
	struct {
		struct frame frame;
		struct frame_part part;
	} header = { frame, { .length = msg->length } };

	header.frame.type = FRAME_PART;
	while (msg->moved < msg->length) {
		uint32_t length = min_u64(room, msg->length - msg->moved);

		header.part.offset = msg->moved;
		if (!frame_send_or_back_off(msg->route, &header.frame, sizeof(header),
					    (struct payload){ msg->data + msg->moved, length,
							      NULL }))
			return false;
		msg->moved += length;
	}
	list_remove(&msg->node);
	free(msg);
	return true;
}

static bool send_msg(struct net_msg *msg)
{
	const struct frame frame = { .sequence = msg->sequence, .kind = msg->kind, .id = msg->id };
	uint32_t room = msg->route->conduit->frame_max - sizeof(frame) - sizeof(struct frame_part);

	return msg->length <= room ? send_whole(msg, frame) : send_parts(msg, frame, room);
}

static bool drain_tx_queue(struct channel *channel)
{
	while (!list_empty(&channel->tx_queue)) {
		struct net_msg *msg = net_msg_of(channel->tx_queue.next);

		if (!msg->route) {
			struct route *route = msg->ctrl ? route_for_ctrl(channel, msg) :
							  route_choose(channel, msg->via);

			if (channel->error || !assign_route(channel, msg, route))
				return false;
		}
		if (!send_msg(msg))
			return false;
	}
	return true;
}

void channel_progress_tx(struct channel *channel)
{
	bool held_up = list_linked(&channel->waiting) && !list_empty(&channel->tx_queue);
	bool done = true;

	list_for_each(node, &channel->routes)
		done &= channel->error || send_pending_frame(route_of(node));
	if (!drain_tx_queue(channel))
		done = false;
	else if (held_up)
		channel_post_event(channel);
	if (done || channel->error)
		list_remove(&channel->waiting);
	else
		list_append(&channel->net->waiting, &channel->waiting);
}

static struct net_msg *net_msg_create(uint32_t length)
{
	struct net_msg *msg = malloc(sizeof(*msg) + length);

	if (msg) {
		*msg = (struct net_msg){ .length = length };
		list_init(&msg->node);
	}
	return msg;
}

void channel_send_ctrl(struct channel *channel, enum ctrl_type ctrl, uint8_t id, const void *data,
		       uint32_t length)
{
	struct net_msg *msg = channel->error ? NULL : net_msg_create(length);

	/* A close must go on to deliver, and the peer is told when the channel is freed. */
	if (!msg && ctrl != CTRL_DISCONNECT)
		channel_fail(channel, fail(-ENOMEM, "no memory for a frame"));
	if (!msg)
		return;
	msg->ctrl = true;
	msg->kind = ctrl;
	msg->id = id;
	if (length)
		copy_bytes(msg->data, data, length);
	list_append(&channel->tx_queue, &msg->node);
	channel_progress_tx(channel);
}

struct net_msg *channel_reserve(struct channel *channel, uint64_t length, uint8_t via)
{
	net_guard(channel->net);
	struct net_msg *msg;

	if (!list_empty(&channel->tx_queue))
		channel_progress_tx(channel);
	if (!list_empty(&channel->tx_queue) || !has_credit(route_choose(channel, via)))
		return NULL;
	msg = net_msg_create(length);
	if (msg)
		msg->via = via;
	else
		channel_fail(channel, fail(-ENOMEM, "no memory for a frame"));
	return msg;
}

/*
 * The send is about to count as complete, and the process may then end with no further call. A
 * provider that has no room often lacks only a poll, to release the sends that it has finished.
 */
static void hand_over_tx_queue(struct channel *channel)
{
	channel_progress_tx(channel);
	for (int polls = 0; polls < HAND_OVER_POLLS && !list_empty(&channel->tx_queue); polls++)
		if (!net_progress(channel->net))
			break;
}

void channel_commit(struct channel *channel, struct net_msg *msg)
{
	net_guard(channel->net);

	if (!channel->disconnected)
		list_include(&channel->net->unacked, &channel->unacked);
	if (channel->error) {
		free(msg);
		return;
	}
	list_append(&channel->tx_queue, &msg->node);
	hand_over_tx_queue(channel);
}

void channel_throttle(struct channel *channel, bool on)
{
	net_guard(channel->net);

	if (!channel->error)
		channel_send_ctrl(channel, CTRL_THROTTLE, on, NULL, 0);
}

static bool request_ack(struct channel *channel)
{
	if (!list_linked(&channel->unacked))
		return true;
	if (!channel->error && list_empty(&channel->tx_queue) &&
	    channel->synced_until != channel->records_until) {
		channel->synced_until = channel->records_until;
		channel_send_ctrl(channel, CTRL_FLUSH, 0, NULL, 0);
	}
	return false;
}

bool channel_flushed(struct channel *channel)
{
	net_guard(channel->net);

	return request_ack(channel);
}

bool net_flushed(struct net *net)
{
	net_guard(net);

	list_for_each(node, &net->unacked)
		request_ack(container_of(node, struct channel, unacked));
	return list_empty(&net->unacked);
}

bool channel_discard_unacked(struct channel *channel)
{
	net_guard(channel->net);
	bool lost = list_linked(&channel->unacked);

	list_remove(&channel->unacked);
	return lost;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receiving: checking frames, and putting records back together and in order.
 *
 * A frame without the key is counted and dropped. One with the key that makes no sense fails the
 * channel that it names. Payloads are copied out, so a record that waits for its handler never
 * keeps a receive buffer from the provider, and the window bounds what a peer can make us hold.
 */
#include <stdlib.h>

#include "mem/copy.h"
#include "net/channel.h"

/* A record may start on the last byte of the window, and control messages need no credit. */
#define WINDOW_SLACK (RECORD_MAX + (1u << 20))

struct arrival {
	struct frame frame;
	const char *payload;
	size_t length;
};

static int fail_frame(const char *what)
{
	return fail(-EPROTO, "the peer sent %s", what);
}

/* Whether a hello with @epoch starts afresh, so that the peer is done with @channel. */
static bool is_reconnection(const struct channel *channel, uint32_t epoch)
{
	return channel->connected ? serial_before(channel->peer_epoch, epoch) : channel->error;
}

static void route_mark_connected(struct route *route, const struct net_hello *hello)
{
	struct channel *channel = route->channel;
	const struct net *net = channel->net;

	route->window = hello->window;
	route->hello_sent = true;
	route->pending_frame = route->pending_frame == FRAME_HELLO ? 0 : route->pending_frame;
	if (route->state == ROUTE_CONNECTING)
		route->state = ROUTE_UP;
	route->last_rx = net->clock;
	if (hello->timeout_ms / 4 < channel->heartbeat / NS_PER_MS)
		channel->heartbeat = hello->timeout_ms / 4 * NS_PER_MS;
	channel->connected = true;
	channel_post_event(channel);
}

/* Answers a hello without allocating a channel or a route. */
static void refuse_for_memory(struct memtug_conduit *conduit, const struct contact *contact,
			      const struct conduit_addr *addr, uint32_t epoch)
{
	struct channel channel = {
		.contact = *contact,
		.net = conduit->net,
		.peer_epoch = epoch,
		.expected = FIRST_SEQUENCE,
	};
	struct route route = { .channel = &channel, .conduit = conduit };
	const struct driver *driver = conduit->net->driver;

	if (driver->resolve(conduit, addr, &route.address))
		return;
	route_abort(&route, -ENOMEM);
	driver->unresolve(conduit, &route.address);
}

/* Makes a route to the conduit that sent @frame, and a channel for it if @channel is null. */
static struct route *accept_route(struct memtug_conduit *conduit, struct channel *channel,
				  const struct contact *contact, const struct frame *frame)
{
	struct conduit_addr addr;
	struct route *route;

	if (conduit->closing || !contact_find(contact, frame->conduit, &addr) ||
	    addr.protocol != conduit->addr.protocol || addr.length != conduit->addr.length)
		return NULL;
	if (channel)
		return route_create(channel, conduit, &addr);
	channel = channel_create(conduit->net, contact);
	route = channel ? route_create(channel, conduit, &addr) : NULL;
	if (route) {
		channel->on_hold = channel_may_be_refused(channel);
		return route;
	}
	if (channel)
		channel_free(channel);
	refuse_for_memory(conduit, contact, &addr, frame->sequence);
	return NULL;
}

/* Returns false if it is to be dropped. */
static bool handle_hello(struct memtug_conduit *conduit, const struct arrival *in)
{
	struct net *net = conduit->net;
	bool is_request = in->frame.type == FRAME_HELLO;
	uint32_t epoch = in->frame.sequence;
	struct net_hello hello;
	struct channel *channel;
	struct route *route;

	if (!read_once(&hello, sizeof(hello), in->payload, in->length) ||
	    hello.contact.id != in->frame.sender || hello.contact.id == net->contact->id ||
	    hello.window < WINDOW_MIN || hello.window > WINDOW_MAX)
		return false;
	channel = channel_find(net, in->frame.sender);
	if (channel &&
	    memcmp(channel->contact.secret, hello.contact.secret, sizeof(hello.contact.secret)))
		return false;
	if (channel && is_request && is_reconnection(channel, epoch)) {
		channel_end(channel, fail(-ECONNRESET, "the peer has connected anew"));
		channel = NULL;
	}
	if (channel &&
	    (channel->error || (channel->connected && serial_before(epoch, channel->peer_epoch))))
		return false;
	route = channel ? route_find(channel, conduit, in->frame.conduit) : NULL;
	if (!route && is_request)
		route = accept_route(conduit, channel, &hello.contact, &in->frame);
	if (!route)
		return false;
	channel = route->channel;
	channel->peer_epoch = epoch;
	channel->admitted |= !in->frame.id;
	memcpy(channel->contact.conduits, hello.contact.conduits, CONDUIT_ADDRS_SIZE);
	route_mark_connected(route, &hello);
	if (release_check(hello.release, "the peer"))
		channel_fail(channel, -EPROTONOSUPPORT);
	else if (!channel->user && net->channel_count > net->setup.config->max_peers)
		channel_fail(channel, fail(-EUSERS, "this endpoint has max_peers already"));
	else if (is_request)
		route_schedule_frame(route, FRAME_HELLO_ACK);
	return true;
}

static void handle_abort(struct channel *channel, const struct frame *frame)
{
	int err = -frame->id;

	if (err == -EPROTONOSUPPORT && release_check(frame->kind, "the peer"))
		channel_end(channel, err);
	else if (err == -EUSERS)
		channel_end(channel, fail(err, "the peer has max_peers connections already"));
	else if (err == -ENOMEM && !channel->admitted)
		channel_end(channel, fail(err, "the peer has no memory for a connection"));
	else if (err == -ECONNREFUSED)
		channel_end(channel,
			    fail(err, "the peer still has a failed handle of this endpoint"));
	else if (err == -ENETUNREACH)
		channel_end(channel, fail(err, "no conduit to the peer is left open"));
	else
		channel_end(channel, fail(-ECONNRESET, "the peer gave the connection up: %s",
					  error_name(err)));
}

/* Frames overtake each other, so either count may be out of date. */
static int handle_ack_and_credit(struct route *route, const struct frame *frame)
{
	struct channel *channel = route->channel;

	if (serial_before(route->credited, frame->credit)) {
		if (frame->credit - route->credited > route->spent - route->credited)
			return fail_frame("credit that it never had");
		if (route->spent - route->credited >= route->window)
			channel_post_event(channel);
		route->credited = frame->credit;
	}
	if (!serial_before(channel->acked, frame->acked))
		return 0;
	if (frame->acked - channel->acked > channel->next - channel->acked)
		return fail_frame("an acknowledgement of what was never sent");
	channel->acked = frame->acked;
	channel->acked_at = channel->net->clock;
	if (!list_linked(&channel->unacked) ||
	    serial_before(channel->acked, channel->records_until))
		return 0;
	list_for_each(node, &channel->tx_queue)
		if (!net_msg_of(node)->ctrl)
			return 0;
	list_remove(&channel->unacked);
	if (channel->synced_until == channel->records_until)
		channel_post_event(channel);
	return 0;
}

static int handle_conduit_close(struct channel *channel, const struct net_msg *ctrl)
{
	if (!read_once(channel->contact.conduits, CONDUIT_ADDRS_SIZE, ctrl->data, ctrl->length))
		return fail_frame("a conduit close with no addresses");
	list_for_each(node, &channel->routes)
		if (route_of(node)->remote_number == ctrl->id)
			route_start_close(route_of(node));
	channel_send_ctrl(channel, CTRL_CONDUIT_CLOSE_ACK, ctrl->id, NULL, 0);
	channel_post_event(channel);
	return 0;
}

static int handle_revoke_ack(struct channel *channel, const struct net_msg *ctrl)
{
	uint32_t until;

	if (!read_once(&until, sizeof(until), ctrl->data, ctrl->length) ||
	    until - channel->revoked_until > channel->rkey_generation - channel->revoked_until)
		return fail_frame("an answer to a revocation that was never sent");
	channel->revoked_until = until;
	return 0;
}

static int handle_ctrl(struct route *route, const struct net_msg *ctrl)
{
	struct channel *channel = route->channel;

	switch (ctrl->kind) {
	case CTRL_THROTTLE:
		channel->throttled = ctrl->id;
		channel_post_event(channel);
		return 0;
	case CTRL_CONDUIT_CLOSE:
		return handle_conduit_close(channel, ctrl);
	case CTRL_CONDUIT_CLOSE_ACK:
		list_for_each(node, &channel->routes)
			if (route_of(node)->conduit->addr.number == ctrl->id)
				route_of(node)->close_acked = true;
		break;
	case CTRL_DISCONNECT:
		route_schedule_frame(route, FRAME_ACK);
		/* As on one node, a peer that closes may have had all that it wanted. */
		channel->disconnected = true;
		list_remove(&channel->unacked);
		channel_end(channel, fail(-ECONNRESET, "the peer has closed its endpoint"));
		return 0;
	case CTRL_ADMIT:
		channel->admitted = true;
		channel_post_event(channel);
		break;
	case CTRL_REVOKE:
		reads_handle_revoke(channel);
		return 0;
	case CTRL_REVOKE_ACK:
		return handle_revoke_ack(channel, ctrl);
	case CTRL_FLUSH:
		break;
	default:
		return fail_frame("a control message of an unknown kind");
	}
	route_schedule_frame(route, FRAME_ACK);
	return 0;
}

/* Passes on what is whole and has its turn. @route brought the frame that may have allowed that. */
static int deliver_in_order(struct route *route)
{
	struct channel *channel = route->channel;
	int err = 0;

	while (!err && !list_empty(&channel->reorder_queue)) {
		struct net_msg *msg = net_msg_of(channel->reorder_queue.next);

		if (msg->sequence != channel->expected || msg->moved != msg->length)
			break;
		channel->expected++;
		list_pop(&channel->reorder_queue);
		if (msg->ctrl) {
			if (msg->route)
				msg->route->held -= net_msg_cost(msg);
			err = handle_ctrl(route, msg);
			free(msg);
		} else {
			list_append(&channel->rx_queue, &msg->node);
			channel_post_event(channel);
		}
	}
	return err;
}

/* Puts a new message after @before. */
static int reorder_queue_insert(struct route *route, const struct frame *frame, uint32_t length,
				struct list *before)
{
	struct net_msg *msg;

	if (length > RECORD_MAX ||
	    route->held + length > route->conduit->info.window + WINDOW_SLACK)
		return fail_frame("more than its window");
	/* Parts that overlap would leave a gap, which must not show old memory. */
	msg = frame->type == FRAME_PART ? calloc(1, sizeof(*msg) + length) :
					  malloc(sizeof(*msg) + length);
	if (!msg)
		return fail(-ENOMEM, "no memory for a record of %u bytes", length);
	*msg = (struct net_msg){
		.route = route,
		.sequence = frame->sequence,
		.length = length,
		.ctrl = frame->type == FRAME_CTRL,
		.kind = frame->kind,
		.id = frame->id,
	};
	list_init(&msg->node);
	list_append(before->next, &msg->node);
	route->held += net_msg_cost(msg);
	route->conduit->info.received += !msg->ctrl;
	return 0;
}

static int handle_sequenced(struct route *route, struct arrival *in)
{
	struct channel *channel = route->channel;
	struct frame_part part = { .length = in->length };
	struct list *node = channel->reorder_queue.prev;
	uint32_t sequence = in->frame.sequence;
	struct net_msg *msg;

	if (in->frame.type == FRAME_PART) {
		if (!read_once(&part, sizeof(part), in->payload, in->length))
			return fail_frame("a part with no header");
		in->payload += sizeof(part);
		in->length -= sizeof(part);
	}
	if (serial_before(sequence, channel->expected))
		return fail_frame("a record twice");
	while (node != &channel->reorder_queue &&
	       serial_before(sequence, net_msg_of(node)->sequence))
		node = node->prev;
	if (node == &channel->reorder_queue || net_msg_of(node)->sequence != sequence) {
		int err = reorder_queue_insert(route, &in->frame, part.length, node);

		if (err)
			return err;
		node = node->next;
	}
	msg = net_msg_of(node);
	if (!range_within(part.offset, in->length, msg->length) ||
	    in->length > msg->length - msg->moved)
		return fail_frame("a part that lies outside its record");
	copy_bytes(msg->data + part.offset, in->payload, in->length);
	msg->moved += in->length;
	return deliver_in_order(route);
}

static int handle_frame(struct route *route, struct arrival *in)
{
	int err = handle_ack_and_credit(route, &in->frame);

	route->last_rx = route->channel->net->clock;
	if (err)
		return err;
	switch (in->frame.type) {
	case FRAME_ACK:
		return 0;
	case FRAME_ABORT:
		handle_abort(route->channel, &in->frame);
		return 0;
	case FRAME_RECORD:
	case FRAME_PART:
	case FRAME_CTRL:
		return handle_sequenced(route, in);
	default:
		return fail_frame("a frame of an unknown type");
	}
}

/* Another release may know nothing of epochs, and must still be able to refuse us. */
static bool has_key(const struct net *net, const struct channel *channel, const struct frame *frame)
{
	uint64_t epoch = frame->key ^ frame_key(net->contact, net->job_key);

	if (frame->type == FRAME_HELLO ||
	    (frame->type == FRAME_ABORT && frame->id == EPROTONOSUPPORT && !epoch))
		return !epoch;
	return channel && epoch == channel->epoch;
}

static bool accept_frame(struct memtug_conduit *conduit, struct arrival *in)
{
	struct net *net = conduit->net;
	struct channel *channel = channel_find(net, in->frame.sender);
	struct route *route;
	int err;

	if (!has_key(net, channel, &in->frame))
		return false;
	if (in->frame.type == FRAME_HELLO || in->frame.type == FRAME_HELLO_ACK)
		return handle_hello(conduit, in);
	route = channel && !channel->error ? route_find(channel, conduit, in->frame.conduit) : NULL;
	if (!route)
		return false;
	err = handle_frame(route, in);
	if (err)
		channel_fail(channel, err);
	return true;
}

void net_received(struct memtug_conduit *conduit, const void *bytes, size_t length)
{
	struct arrival in;

	if (length <= FRAME_MAX && read_once(&in.frame, sizeof(in.frame), bytes, length)) {
		in.payload = (const char *)bytes + sizeof(in.frame);
		in.length = length - sizeof(in.frame);
		if (accept_frame(conduit, &in))
			return;
	}
	conduit->info.dropped++;
}

const struct net_msg *channel_consume(struct channel *channel)
{
	net_guard(channel->net);
	struct net_msg *msg = net_msg_of(list_pop(&channel->rx_queue));
	struct route *route = msg->route;

	if (route) {
		route->held -= net_msg_cost(msg);
		route->consumed += net_msg_cost(msg);
		if (route->consumed - route->returned >= route->conduit->info.window / 4 &&
		    route->state == ROUTE_UP)
			route_schedule_frame(route, FRAME_ACK);
	}
	free(msg);
	return channel_next_record(channel);
}

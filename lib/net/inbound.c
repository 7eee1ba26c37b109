// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receiving: checking frames, and putting records back together and in order.
 *
 * A frame without the key is counted and dropped. One with the key that makes no sense fails the
 * channel that it names. Payloads are copied out, so a record that waits for its handler never keeps
 * a receive buffer from the provider, and the window bounds what a peer can make us hold.
 */
#include <stdlib.h>

#include "net/channel.h"

/* A record may start on the last byte of the window, and notes need no credit. */
#define OVERDRAFT (RECORD_MAX + (1u << 20))

struct arrival {
	struct frame frame;
	const char *payload;
	size_t length;
};

static int fail_frame(const char *what)
{
	return fail(-EPROTO, "the peer sent %s", what);
}

static struct channel *channel_for(struct net *net, const struct contact *contact)
{
	struct channel *channel = channel_find(net, contact->id);

	if (!channel)
		return channel_create(net, contact);
	if (channel->error ||
	    memcmp(channel->contact.secret, contact->secret, sizeof(contact->secret)))
		return NULL;
	memcpy(channel->contact.cards, contact->cards, CARDS_SIZE);
	return channel;
}

static void come_up(struct route *route, const struct greeting *greeting)
{
	struct channel *channel = route->channel;
	const struct net *net = channel->net;

	route->window = greeting->window;
	route->hello_sent = true;
	route->owed = route->owed == FRAME_HELLO ? 0 : route->owed;
	if (route->state == ROUTE_CALLING)
		route->state = ROUTE_UP;
	route->heard = net->clock;
	if (greeting->timeout_ms / 4 < channel->heartbeat / NS_PER_MS)
		channel->heartbeat = greeting->timeout_ms / 4 * NS_PER_MS;
	channel->connected = true;
	channel_announce(channel);
}

/* Returns false if it is to be dropped. */
static bool take_greeting(struct memtug_conduit *conduit, const struct arrival *in)
{
	struct net *net = conduit->net;
	bool hello = in->frame.type == FRAME_HELLO;
	struct greeting greeting;
	struct channel *channel;
	struct route *route;
	struct net_card card;

	if (!read_once(&greeting, sizeof(greeting), in->payload, in->length) ||
	    greeting.contact.id != in->frame.sender || greeting.contact.id == net->contact->id ||
	    greeting.window < WINDOW_MIN || greeting.window > WINDOW_MAX)
		return false;
	channel = channel_find(net, in->frame.sender);
	route = channel ? route_find(channel, conduit, in->frame.conduit) : NULL;
	if (!route && (!hello || conduit->closing ||
		       !contact_find(&greeting.contact, in->frame.conduit, &card) ||
		       card.protocol != conduit->card.protocol))
		return false;
	channel = channel_for(net, &greeting.contact);
	if (channel && !route)
		route = route_create(channel, conduit, &card);
	if (!channel || !route)
		return false;
	come_up(route, &greeting);
	if (release_check(greeting.release, "the peer"))
		channel_fail(channel, -EPROTONOSUPPORT);
	else if (!channel->user && net->channel_count > net->setup.config->max_peers)
		channel_fail(channel, fail(-EUSERS, "this endpoint has max_peers already"));
	else if (hello)
		route_owe(route, FRAME_WELCOME);
	return true;
}

static void take_abort(struct channel *channel, const struct frame *frame)
{
	int err = -frame->id;

	if (err == -EPROTONOSUPPORT && release_check(frame->kind, "the peer"))
		channel_end(channel, err);
	else if (err == -EUSERS)
		channel_end(channel, fail(err, "the peer has max_peers connections already"));
	else if (err == -ENETUNREACH)
		channel_end(channel, fail(err, "no conduit to the peer is left open"));
	else
		channel_end(channel, fail(-ECONNRESET, "the peer gave the connection up: %s",
					  error_name(err)));
}

/* Frames overtake each other, so either count may be out of date. */
static int take_counts(struct route *route, const struct frame *frame)
{
	struct channel *channel = route->channel;

	if (serial_before(route->credited, frame->credit)) {
		if (frame->credit - route->credited > route->spent - route->credited)
			return fail_frame("credit that it never had");
		if (route->spent - route->credited >= route->window)
			channel_announce(channel);
		route->credited = frame->credit;
	}
	if (!serial_before(channel->acked, frame->acked))
		return 0;
	if (frame->acked - channel->acked > channel->next - channel->acked)
		return fail_frame("an acknowledgement of what was never sent");
	channel->acked = frame->acked;
	channel->acked_at = channel->net->clock;
	if (!list_linked(&channel->unsettled) ||
	    serial_before(channel->acked, channel->records_until))
		return 0;
	list_for_each(node, &channel->outbox)
		if (!parcel_of(node)->note)
			return 0;
	list_remove(&channel->unsettled);
	if (channel->synced_until == channel->records_until)
		channel_announce(channel);
	return 0;
}

static int take_withdrawal(struct channel *channel, const struct parcel *note)
{
	if (!read_once(channel->contact.cards, CARDS_SIZE, note->data, note->length))
		return fail_frame("a withdrawal with no cards");
	list_for_each(node, &channel->routes)
		if (route_of(node)->far == note->id)
			route_retire(route_of(node));
	channel_note(channel, NOTE_WITHDRAWN, note->id, NULL, 0);
	channel_announce(channel);
	return 0;
}

static int take_note(struct route *route, const struct parcel *note)
{
	struct channel *channel = route->channel;

	switch (note->kind) {
	case NOTE_THROTTLE:
		channel->throttled = note->id;
		channel_announce(channel);
		return 0;
	case NOTE_WITHDRAW:
		return take_withdrawal(channel, note);
	case NOTE_WITHDRAWN:
		list_for_each(node, &channel->routes)
			if (route_of(node)->conduit->card.number == note->id)
				route_of(node)->withdrawn = true;
		break;
	case NOTE_BYE:
		route_owe(route, FRAME_ACK);
		/* As on one node, a peer that closes may have had all that it wanted. */
		list_remove(&channel->unsettled);
		channel_end(channel, fail(-ECONNRESET, "the peer has closed its endpoint"));
		return 0;
	case NOTE_SYNC:
		break;
	default:
		return fail_frame("a note of an unknown kind");
	}
	route_owe(route, FRAME_ACK);
	return 0;
}

/* Passes on what is whole and has its turn. @route brought the frame that may have allowed that. */
static int release(struct route *route)
{
	struct channel *channel = route->channel;
	int err = 0;

	while (!err && !list_empty(&channel->early)) {
		struct parcel *parcel = parcel_of(channel->early.next);

		if (parcel->sequence != channel->expected || parcel->moved != parcel->length)
			break;
		channel->expected++;
		list_pop(&channel->early);
		if (parcel->note) {
			if (parcel->route)
				parcel->route->held -= parcel_cost(parcel);
			err = take_note(route, parcel);
			free(parcel);
		} else {
			list_append(&channel->inbox, &parcel->node);
			channel_announce(channel);
		}
	}
	return err;
}

/* Puts a new parcel after @before. */
static int admit(struct route *route, const struct frame *frame, uint32_t length,
		 struct list *before)
{
	struct parcel *parcel;

	if (length > RECORD_MAX || route->held + length > route->conduit->info.window + OVERDRAFT)
		return fail_frame("more than its window");
	/* Parts that overlap would leave a gap, which must not show old memory. */
	parcel = frame->type == FRAME_PART ? calloc(1, sizeof(*parcel) + length) :
					     malloc(sizeof(*parcel) + length);
	if (!parcel)
		return fail(-ENOMEM, "no memory for a record of %u bytes", length);
	*parcel = (struct parcel){
		.route = route,
		.sequence = frame->sequence,
		.length = length,
		.note = frame->type == FRAME_NOTE,
		.kind = frame->kind,
		.id = frame->id,
	};
	list_init(&parcel->node);
	list_append(before->next, &parcel->node);
	route->held += parcel_cost(parcel);
	route->conduit->info.received += !parcel->note;
	return 0;
}

static int take_sequenced(struct route *route, struct arrival *in)
{
	struct channel *channel = route->channel;
	struct frame_part part = { .length = in->length };
	struct list *node = channel->early.prev;
	uint32_t sequence = in->frame.sequence;
	struct parcel *parcel;

	if (in->frame.type == FRAME_PART) {
		if (!read_once(&part, sizeof(part), in->payload, in->length))
			return fail_frame("a part with no header");
		in->payload += sizeof(part);
		in->length -= sizeof(part);
	}
	if (serial_before(sequence, channel->expected))
		return fail_frame("a record twice");
	while (node != &channel->early && serial_before(sequence, parcel_of(node)->sequence))
		node = node->prev;
	if (node == &channel->early || parcel_of(node)->sequence != sequence) {
		int err = admit(route, &in->frame, part.length, node);

		if (err)
			return err;
		node = node->next;
	}
	parcel = parcel_of(node);
	if (!range_within(part.offset, in->length, parcel->length) ||
	    in->length > parcel->length - parcel->moved)
		return fail_frame("a part that lies outside its record");
	memcpy(parcel->data + part.offset, in->payload, in->length);
	parcel->moved += in->length;
	return release(route);
}

static int take_frame(struct route *route, struct arrival *in)
{
	int err = take_counts(route, &in->frame);

	route->heard = route->channel->net->clock;
	if (err)
		return err;
	switch (in->frame.type) {
	case FRAME_ACK:
		return 0;
	case FRAME_ABORT:
		take_abort(route->channel, &in->frame);
		return 0;
	case FRAME_RECORD:
	case FRAME_PART:
	case FRAME_NOTE:
		return take_sequenced(route, in);
	default:
		return fail_frame("a frame of an unknown type");
	}
}

static bool accept_frame(struct memtug_conduit *conduit, struct arrival *in)
{
	struct net *net = conduit->net;
	struct channel *channel;
	struct route *route;
	int err;

	if (in->frame.key != frame_key(net->contact, net->job_key))
		return false;
	if (in->frame.type == FRAME_HELLO || in->frame.type == FRAME_WELCOME)
		return take_greeting(conduit, in);
	channel = channel_find(net, in->frame.sender);
	route = channel && !channel->error ? route_find(channel, conduit, in->frame.conduit) : NULL;
	if (!route)
		return false;
	err = take_frame(route, in);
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

struct parcel *channel_peek(struct channel *channel)
{
	net_guard(channel->net);

	return list_empty(&channel->inbox) ? NULL : parcel_of(channel->inbox.next);
}

bool channel_consume(struct channel *channel)
{
	net_guard(channel->net);
	struct parcel *parcel = parcel_of(list_pop(&channel->inbox));
	struct route *route = parcel->route;

	if (route) {
		route->held -= parcel_cost(parcel);
		route->consumed += parcel_cost(parcel);
		if (route->consumed - route->returned >= route->conduit->info.window / 4 &&
		    route->state == ROUTE_UP)
			route_owe(route, FRAME_ACK);
	}
	free(parcel);
	return !list_empty(&channel->inbox);
}

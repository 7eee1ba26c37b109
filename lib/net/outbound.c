// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending: records cut into frames, notes, and the frames that keep a route going.
 *
 * A record is reserved only while the outbox is empty and its route has credit, so at most one waits
 * here. What the provider has no room for puts its channel on the wait list. Retries come at
 * lengthening intervals, and the time-out bounds them.
 */
#include <stdlib.h>

#include "net/channel.h"

#define RETRY_MAX_NS (100 * NS_PER_MS)

/* @frame is followed by the rest of a header of @size bytes. Returns 0, -EAGAIN or an error. */
static int transmit(struct route *route, struct frame *frame, size_t size, const void *payload,
		    size_t length)
{
	const struct iovec parts[] = { { frame, size }, { (void *)payload, length } };
	struct channel *channel = route->channel;
	const struct net *net = channel->net;
	int err;

	frame->key = frame_key(&channel->contact, net->job_key);
	frame->sender = net->contact->id;
	frame->acked = channel->expected;
	frame->credit = route->consumed;
	frame->conduit = route->conduit->card.number;
	err = net->driver->send(route->conduit, &route->address, parts);
	if (err)
		return err;
	channel->told = channel->expected;
	route->returned = route->consumed;
	route->spoke = net->clock;
	route->blocked = 0;
	return 0;
}

void net_send_failed(struct port_address *to)
{
	struct route *route = container_of(to, struct route, address);

	if (route->state == ROUTE_UP)
		channel_fail(route->channel,
			     fail(-ECONNRESET, "the connection to the peer broke: %s",
				  memtug_last_error()));
}

/* Returns whether the frame went. If not, the channel may have failed. */
static bool attempt(struct route *route, struct frame *frame, size_t size, const void *payload,
		    size_t length)
{
	uint64_t now;
	int err;

	if (route->blocked && clock_now() < route->retry)
		return false;
	err = transmit(route, frame, size, payload, length);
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

	transmit(route, &frame, sizeof(frame), NULL, 0);
}

static bool send_greeting(struct route *route, struct frame *frame)
{
	const struct net *net = route->channel->net;
	const struct greeting greeting = {
		.release = RELEASE,
		.window = route->conduit->info.window,
		.timeout_ms = net->setup.config->conduit_timeout_ms,
		.contact = *net->contact,
	};

	if (!attempt(route, frame, sizeof(*frame), &greeting, sizeof(greeting)))
		return false;
	route->hello_sent = true;
	return true;
}

static bool pay(struct route *route)
{
	struct frame frame = { .type = route->owed };

	if (route->owed == FRAME_ACK ? attempt(route, &frame, sizeof(frame), NULL, 0) :
				       route->owed && send_greeting(route, &frame))
		route->owed = 0;
	return !route->owed;
}

void route_owe(struct route *route, enum frame_type type)
{
	struct channel *channel = route->channel;

	/* A greeting says all that an acknowledgement would. */
	if (type != FRAME_ACK || !route->owed)
		route->owed = type;
	if (!channel->error && !pay(route) && !channel->error)
		list_include(&channel->net->waiting, &channel->waiting);
}

static bool has_credit(const struct route *route)
{
	return route && route->spent - route->credited < route->window;
}

/* Closing a conduit takes notes both ways, even if there is no other to carry them. */
static struct route *route_for_note(struct channel *channel, const struct parcel *parcel)
{
	struct route *found = NULL;

	list_for_each(node, &channel->routes) {
		struct route *route = route_of(node);

		if (route->state == ROUTE_UP)
			return route;
		if (route->state == ROUTE_RETIRED && route->window &&
		    ((parcel->kind == NOTE_WITHDRAW && route->conduit->card.number == parcel->id) ||
		     (parcel->kind == NOTE_WITHDRAWN && route->far == parcel->id)))
			found = route;
	}
	return found ? found : route_choose(channel, 0);
}

static bool dispatch(struct channel *channel, struct parcel *parcel, struct route *route)
{
	if (parcel->note ? !route : !has_credit(route))
		return false;
	parcel->route = route;
	parcel->sequence = channel->next++;
	route->sent_until = channel->next;
	if (!parcel->note) {
		route->spent += parcel_cost(parcel);
		route->conduit->info.sent++;
		channel->records_until = channel->next;
	}
	return true;
}

static bool send_parcel(struct parcel *parcel)
{
	struct route *route = parcel->route;
	struct {
		struct frame frame;
		struct frame_part part;
	} header = {
		.frame = { .sequence = parcel->sequence, .kind = parcel->kind, .id = parcel->id },
		.part = { .length = parcel->length },
	};
	uint32_t room = route->conduit->frame_max - sizeof(header);

	header.frame.type = parcel->note ? FRAME_NOTE : FRAME_RECORD;
	if (parcel->length <= room)
		return attempt(route, &header.frame, sizeof(header.frame), parcel->data,
			       parcel->length);
	header.frame.type = FRAME_PART;
	while (parcel->moved < parcel->length) {
		uint32_t length = min_u64(room, parcel->length - parcel->moved);

		header.part.offset = parcel->moved;
		if (!attempt(route, &header.frame, sizeof(header), parcel->data + parcel->moved,
			     length))
			return false;
		parcel->moved += length;
	}
	return true;
}

static bool empty_outbox(struct channel *channel)
{
	while (!list_empty(&channel->outbox)) {
		struct parcel *parcel = parcel_of(channel->outbox.next);

		if (!parcel->route) {
			struct route *route = parcel->note ? route_for_note(channel, parcel) :
							     route_choose(channel, parcel->via);

			if (channel->error || !dispatch(channel, parcel, route))
				return false;
		}
		if (!send_parcel(parcel))
			return false;
		free(parcel_of(list_pop(&channel->outbox)));
	}
	return true;
}

void channel_pump(struct channel *channel)
{
	bool held_up = list_linked(&channel->waiting) && !list_empty(&channel->outbox);
	bool done = true;

	list_for_each(node, &channel->routes)
		done &= channel->error || pay(route_of(node));
	if (!empty_outbox(channel))
		done = false;
	else if (held_up)
		channel_announce(channel);
	if (done || channel->error)
		list_remove(&channel->waiting);
	else
		list_append(&channel->net->waiting, &channel->waiting);
}

static struct parcel *parcel_create(uint32_t length)
{
	struct parcel *parcel = malloc(sizeof(*parcel) + length);

	if (parcel) {
		*parcel = (struct parcel){ .length = length };
		list_init(&parcel->node);
	}
	return parcel;
}

void channel_note(struct channel *channel, enum note note, uint8_t id, const void *data,
		  uint32_t length)
{
	struct parcel *parcel = channel->error ? NULL : parcel_create(length);

	if (!parcel) {
		channel_fail(channel, fail(-ENOMEM, "no memory for a frame"));
		return;
	}
	parcel->note = true;
	parcel->kind = note;
	parcel->id = id;
	if (length)
		memcpy(parcel->data, data, length);
	list_append(&channel->outbox, &parcel->node);
	channel_pump(channel);
}

struct parcel *channel_reserve(struct channel *channel, uint64_t length, uint8_t via)
{
	net_guard(channel->net);
	struct parcel *parcel;

	if (!list_empty(&channel->outbox))
		channel_pump(channel);
	if (!list_empty(&channel->outbox) || !has_credit(route_choose(channel, via)))
		return NULL;
	parcel = parcel_create(length);
	if (parcel)
		parcel->via = via;
	else
		channel_fail(channel, fail(-ENOMEM, "no memory for a frame"));
	return parcel;
}

void channel_commit(struct channel *channel, struct parcel *parcel)
{
	net_guard(channel->net);

	if (channel->error != -ECONNRESET)
		list_include(&channel->net->unsettled, &channel->unsettled);
	if (channel->error) {
		free(parcel);
		return;
	}
	list_append(&channel->outbox, &parcel->node);
	channel_pump(channel);
}

void channel_throttle(struct channel *channel, bool on)
{
	net_guard(channel->net);

	if (!channel->error)
		channel_note(channel, NOTE_THROTTLE, on, NULL, 0);
}

static bool hurry(struct channel *channel)
{
	if (!list_linked(&channel->unsettled))
		return true;
	if (!channel->error && list_empty(&channel->outbox) &&
	    channel->synced_until != channel->records_until) {
		channel->synced_until = channel->records_until;
		channel_note(channel, NOTE_SYNC, 0, NULL, 0);
	}
	return false;
}

bool channel_settled(struct channel *channel)
{
	net_guard(channel->net);

	return hurry(channel);
}

bool net_settled(struct net *net)
{
	net_guard(net);

	list_for_each(node, &net->unsettled)
		hurry(container_of(node, struct channel, unsettled));
	return list_empty(&net->unsettled);
}

bool channel_write_off(struct channel *channel)
{
	net_guard(channel->net);
	bool lost = list_linked(&channel->unsettled);

	list_remove(&channel->unsettled);
	return lost;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * How a channel is found, watched and ended.
 *
 * No provider reports a peer's death to a reliable-datagram endpoint, so silence is the only sign.
 * A channel that has ended stays until the layer above lets go, and drops what still comes.
 */
#include <search.h>
#include <stdlib.h>

#include "net/channel.h"

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

struct channel *channel_find(struct net *net, uint64_t id)
{
	uint64_t **entry;

	if (net->recent && net->recent->contact.id == id)
		return net->recent;
	entry = tfind(&id, &net->by_id, compare_ids);
	net->recent = entry ? container_of(*entry, struct channel, contact.id) : NULL;
	return net->recent;
}

struct channel *channel_create(struct net *net, const struct contact *contact)
{
	struct channel *channel = malloc(sizeof(*channel));

	if (!channel)
		return NULL;
	*channel = (struct channel){
		.contact = *contact,
		.net = net,
		.heartbeat = net->timeout / 4,
		.routed = net->clock,
		.next = FIRST_SEQUENCE,
		.acked = FIRST_SEQUENCE,
		.records_until = FIRST_SEQUENCE,
		.synced_until = FIRST_SEQUENCE,
		.expected = FIRST_SEQUENCE,
		.told = FIRST_SEQUENCE,
	};
	if (!tsearch(&channel->contact.id, &net->by_id, compare_ids)) {
		free(channel);
		return NULL;
	}
	list_init(&channel->routes);
	list_init(&channel->outbox);
	list_init(&channel->early);
	list_init(&channel->inbox);
	list_init(&channel->node);
	list_init(&channel->news);
	list_init(&channel->waiting);
	list_init(&channel->unsettled);
	list_append(&net->channels, &channel->node);
	net->channel_count++;
	return channel;
}

void parcels_free(struct list *parcels)
{
	while (!list_empty(parcels))
		free(parcel_of(list_pop(parcels)));
}

void channel_end(struct channel *channel, int err)
{
	if (channel->error)
		return;
	channel->error = err;
	channel->reason = strdup(memtug_last_error());
	channel->net->channel_count--;
	parcels_free(&channel->outbox);
	parcels_free(&channel->early);
	list_remove(&channel->waiting);
	channel_announce(channel);
}

void channel_fail(struct channel *channel, int err)
{
	if (channel->error)
		return;
	channel_end(channel, err);
	list_for_each(node, &channel->routes)
		if (route_of(node)->state != ROUTE_CALLING)
			route_abort(route_of(node), err);
}

void channel_free(struct channel *channel)
{
	struct net *net = channel->net;

	if (!channel->error)
		channel_fail(channel, fail(-ECONNRESET, "the channel was closed"));
	parcels_free(&channel->inbox);
	list_for_each(node, &channel->routes)
		route_destroy(route_of(node));
	list_remove(&channel->node);
	list_remove(&channel->news);
	list_remove(&channel->unsettled);
	tdelete(&channel->contact.id, &net->by_id, compare_ids);
	net->recent = NULL;
	free(channel->reason);
	free(channel);
}

static void time_out(struct channel *channel, const char *what)
{
	channel_fail(channel, fail(-EHOSTUNREACH, "%s within conduit_timeout_ms (%ju ms)", what,
				   (uintmax_t)(channel->net->timeout / NS_PER_MS)));
}

static void route_tick(struct route *route)
{
	struct channel *channel = route->channel;
	const struct net *net = channel->net;

	if (route->state == ROUTE_CALLING && net->clock - route->born > net->timeout)
		route->owed = 0;
	if (route->state != ROUTE_UP)
		return;
	channel->routed = net->clock;
	if (net->clock - route->heard > net->timeout)
		time_out(channel, "the peer is dead, stopped or cut off: nothing came from it");
	else if (channel->told != channel->expected || route->returned != route->consumed ||
		 net->clock - route->spoke >= channel->heartbeat)
		route_owe(route, FRAME_ACK);
}

void channel_tick(struct channel *channel)
{
	const struct net *net = channel->net;

	list_for_each(node, &channel->routes)
		if (!channel->error)
			route_tick(route_of(node));
	if (channel->error)
		return;
	if (channel->acked == channel->next)
		channel->acked_at = net->clock;
	if (net->clock - channel->routed > net->timeout)
		time_out(channel,
			 "the peer has gone, is cut off or has another job key: no answer");
	else if (net->clock - channel->acked_at > net->timeout)
		time_out(channel, "what was sent to the peer did not arrive");
	else if (channel->routed == net->clock || route_choose(channel, 0))
		return;
	else if (list_empty(&channel->outbox) && !conduits_reach(net, &channel->contact))
		channel_fail(channel, fail(-ENETUNREACH, "no conduit to the peer is left open"));
}

int channel_open(struct net *net, const struct contact *contact, void *user,
		 struct channel **result)
{
	net_guard(net);
	struct channel *channel = channel_find(net, contact->id);

	if (channel && memcmp(channel->contact.secret, contact->secret, sizeof(contact->secret)))
		return fail(-EACCES, "another endpoint has called with the peer's id");
	if (!channel && net->channel_count >= net->setup.config->max_peers)
		return fail(-EUSERS, "this endpoint has max_peers (%ju) connections already",
			    (uintmax_t)net->channel_count);
	if (!channel)
		channel = channel_create(net, contact);
	if (!channel)
		return fail(-ENOMEM, "no memory for a connection");
	channel->user = user;
	route_choose(channel, 0);
	*result = channel;
	return 0;
}

void channel_adopt(struct channel *channel, void *user)
{
	net_guard(channel->net);

	channel->user = user;
}

void channel_destroy(struct channel *channel)
{
	net_guard(channel->net);

	channel_free(channel);
}

void channel_abort(struct channel *channel, int err)
{
	net_guard(channel->net);

	channel_fail(channel, err);
}

void channel_contact(struct channel *channel, struct contact *contact)
{
	net_guard(channel->net);

	*contact = channel->contact;
}

const char *channel_reason(const struct channel *channel)
{
	return channel->reason ? channel->reason : error_name(channel->error);
}

struct memtug_conduit *channel_conduit(struct channel *channel)
{
	net_guard(channel->net);
	const struct route *route = route_choose(channel, 0);

	return route ? route->conduit : NULL;
}

bool net_news(struct net *net, struct channel_news *news)
{
	net_guard(net);
	struct channel *channel;

	if (list_empty(&net->news))
		return false;
	channel = container_of(list_pop(&net->news), struct channel, news);
	*news = (struct channel_news){
		.channel = channel,
		.user = channel->user,
		.connected = channel->connected,
		.readable = !list_empty(&channel->inbox),
		.throttled = channel->throttled,
		.error = channel->error,
	};
	return true;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which of the peer's conduits to call from which of ours, and which route a record takes.
 *
 * Routes are tried one at a time, best first. One that has not answered within its patience stays
 * open in case it does, while the next is tried.
 */
#include <stdlib.h>

#include "net/channel.h"

#define PATIENCE_NS (2000 * NS_PER_MS)

struct route *route_find(const struct channel *channel, const struct memtug_conduit *conduit,
			 uint8_t far)
{
	list_for_each(node, &channel->routes)
		if (route_of(node)->conduit == conduit && route_of(node)->far == far)
			return route_of(node);
	return NULL;
}

struct route *route_create(struct channel *channel, struct memtug_conduit *conduit,
			   const struct net_card *card)
{
	const struct net *net = channel->net;
	struct route *route = malloc(sizeof(*route));

	if (!route)
		return NULL;
	*route = (struct route){
		.channel = channel,
		.conduit = conduit,
		.far = card->number,
		.born = net->clock,
		.sent_until = channel->acked,
	};
	if (card->length != conduit->card.length ||
	    net->driver->resolve(conduit, card, &route->address)) {
		free(route);
		return NULL;
	}
	list_init(&route->node);
	list_append(&channel->routes, &route->node);
	return route;
}

static void detach(struct list *parcels, const struct route *route)
{
	list_for_each(node, parcels)
		if (parcel_of(node)->route == route)
			parcel_of(node)->route = NULL;
}

void route_retire(struct route *route)
{
	route->state = ROUTE_RETIRED;
	reads_abandon(route->channel->net, route);
}

void route_destroy(struct route *route)
{
	struct channel *channel = route->channel;

	if (!list_empty(&channel->outbox) && parcel_of(channel->outbox.next)->route == route)
		channel_fail(channel,
			     fail(-ENETUNREACH, "a conduit closed with a record half sent"));
	route_retire(route);
	detach(&channel->early, route);
	detach(&channel->inbox, route);
	channel->net->driver->unresolve(route->conduit, &route->address);
	list_remove(&route->node);
	free(route);
}

bool conduits_reach(const struct net *net, const struct contact *contact)
{
	struct net_card card;

	for (size_t at = 0; contact_next(contact, &at, &card);)
		list_for_each(node, &net->conduits)
			if (conduit_of(node)->card.protocol == card.protocol)
				return true;
	return false;
}

bool net_reaches(struct net *net, const struct contact *contact)
{
	net_guard(net);

	return conduits_reach(net, contact);
}

/* Calls the next of the peer's cards that are on the conduit's own network, or that are not. */
static struct route *call(struct channel *channel, struct memtug_conduit *conduit, bool near)
{
	struct net_card card;

	for (size_t at = 0; contact_next(&channel->contact, &at, &card);) {
		struct route *route;

		if (card.protocol != conduit->card.protocol ||
		    (card.network == conduit->card.network) != near ||
		    route_find(channel, conduit, card.number))
			continue;
		route = route_create(channel, conduit, &card);
		if (route) {
			route_owe(route, FRAME_HELLO);
			return route;
		}
	}
	return NULL;
}

/* The conduit's route that is up, or else one that is worth waiting for. */
static struct route *route_through(struct channel *channel, struct memtug_conduit *conduit,
				   bool near)
{
	const struct net *net = channel->net;
	struct route *calling = NULL;

	if (conduit->closing)
		return NULL;
	list_for_each(node, &channel->routes) {
		struct route *route = route_of(node);

		if (route->conduit != conduit)
			continue;
		if (route->state == ROUTE_UP)
			return route;
		if (route->state == ROUTE_CALLING &&
		    net->clock - route->born < min_u64(PATIENCE_NS, net->timeout / 4))
			calling = route;
	}
	return calling ? calling : call(channel, conduit, near);
}

/* A peer that shares a network with one conduit is not called through a router by another. */
static struct route *best_route(struct channel *channel, uint8_t via)
{
	const struct list *conduits = &channel->net->conduits;
	struct route *route = NULL;

	list_for_each(node, conduits)
		if (conduit_of(node)->card.number == via)
			route = route_through(channel, conduit_of(node), true) ?:
					route_through(channel, conduit_of(node), false);
	for (int near = 1; near >= 0 && !route; near--)
		for (struct list *node = conduits->next; node != conduits && !route;
		     node = node->next)
			route = route_through(channel, conduit_of(node), near);
	return route;
}

struct route *route_choose(struct channel *channel, uint8_t via)
{
	struct route *route = channel->error ? NULL : best_route(channel, via);

	return route && route->state == ROUTE_UP ? route : NULL;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which of our conduits to connect to which of the peer's, and which route a record takes.
 *
 * Routes are tried one at a time, best first. One that has not answered in time stays open in case
 * it does, while the next is tried.
 */
#include <stdlib.h>

#include "net/channel.h"

#define CONNECT_WAIT_NS (2000 * NS_PER_MS)

struct route *route_find(const struct channel *channel, const struct memtug_conduit *conduit,
			 uint8_t remote_number)
{
	list_for_each(node, &channel->routes)
		if (route_of(node)->conduit == conduit &&
		    route_of(node)->remote_number == remote_number)
			return route_of(node);
	return NULL;
}

struct route *route_create(struct channel *channel, struct memtug_conduit *conduit,
			   const struct conduit_addr *addr)
{
	const struct net *net = channel->net;
	struct route *route = malloc(sizeof(*route));

	if (!route)
		return NULL;
	*route = (struct route){
		.channel = channel,
		.conduit = conduit,
		.remote_number = addr->number,
		.created = net->clock,
		.sent_until = channel->acked,
	};
	if (addr->length != conduit->addr.length ||
	    net->driver->resolve(conduit, addr, &route->address)) {
		free(route);
		return NULL;
	}
	list_init(&route->node);
	list_append(&channel->routes, &route->node);
	return route;
}

static void detach_route_msgs(struct list *msgs, const struct route *route)
{
	list_for_each(node, msgs)
		if (net_msg_of(node)->route == route)
			net_msg_of(node)->route = NULL;
}

void route_start_close(struct route *route)
{
	route->state = ROUTE_CLOSING;
	reads_abort(route->channel->net, route);
}

void route_destroy(struct route *route)
{
	struct channel *channel = route->channel;

	if (!list_empty(&channel->tx_queue) && net_msg_of(channel->tx_queue.next)->route == route)
		channel_fail(channel,
			     fail(-ENETUNREACH, "a conduit closed with a record half sent"));
	route_start_close(route);
	detach_route_msgs(&channel->reorder_queue, route);
	detach_route_msgs(&channel->rx_queue, route);
	channel->net->driver->unresolve(route->conduit, &route->address);
	list_remove(&route->node);
	free(route);
}

bool conduits_reach(const struct net *net, const struct contact *contact)
{
	struct conduit_addr addr;

	for (size_t at = 0; contact_next(contact, &at, &addr);)
		list_for_each(node, &net->conduits)
			if (conduit_of(node)->addr.protocol == addr.protocol)
				return true;
	return false;
}

bool net_reaches(struct net *net, const struct contact *contact)
{
	net_guard(net);

	return channel_find(net, contact->id) || conduits_reach(net, contact);
}

/* Connects to the peer's next conduit that is on this one's network, or that is not. */
static struct route *connect_next_route(struct channel *channel, struct memtug_conduit *conduit,
					bool near)
{
	struct conduit_addr addr;

	for (size_t at = 0; contact_next(&channel->contact, &at, &addr);) {
		struct route *route;

		if (addr.protocol != conduit->addr.protocol ||
		    (addr.network == conduit->addr.network) != near ||
		    route_find(channel, conduit, addr.number))
			continue;
		route = route_create(channel, conduit, &addr);
		if (route) {
			route_schedule_frame(route, FRAME_HELLO);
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
	struct route *connecting = NULL;

	if (conduit->closing)
		return NULL;
	list_for_each(node, &channel->routes) {
		struct route *route = route_of(node);

		if (route->conduit != conduit)
			continue;
		if (route->state == ROUTE_UP)
			return route;
		if (route->state == ROUTE_CONNECTING &&
		    net->clock - route->created < min_u64(CONNECT_WAIT_NS, net->timeout / 4))
			connecting = route;
	}
	return connecting ? connecting : connect_next_route(channel, conduit, near);
}

/* A peer that shares a network with one conduit is not reached through a router by another. */
static struct route *best_route(struct channel *channel, uint8_t via)
{
	const struct list *conduits = &channel->net->conduits;
	struct route *route = NULL;

	list_for_each(node, conduits)
		if (conduit_of(node)->addr.number == via)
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

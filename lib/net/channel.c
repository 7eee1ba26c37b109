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
	uint64_t **entry;

	if (!channel)
		return NULL;
	*channel = (struct channel){
		.contact = *contact,
		.net = net,
		.heartbeat = net->timeout / 4,
		.routed = net->clock,
		.acked_at = net->clock,
		.epoch = net->epoch,
		.next = FIRST_SEQUENCE,
		.acked = FIRST_SEQUENCE,
		.records_until = FIRST_SEQUENCE,
		.synced_until = FIRST_SEQUENCE,
		.expected = FIRST_SEQUENCE,
		.ack_sent = FIRST_SEQUENCE,
	};
	entry = tsearch(&channel->contact.id, &net->by_id, compare_ids);
	if (!entry) {
		free(channel);
		return NULL;
	}
	if (*entry != &channel->contact.id) {
		channel->older = container_of(*entry, struct channel, contact.id);
		channel->older->newer = channel;
		*entry = &channel->contact.id;
	}
	net->recent = channel;
	list_init(&channel->routes);
	list_init(&channel->tx_queue);
	list_init(&channel->reorder_queue);
	list_init(&channel->rx_queue);
	list_init(&channel->node);
	list_init(&channel->event);
	list_init(&channel->waiting);
	list_init(&channel->unacked);
	list_append(&net->channels, &channel->node);
	net->channel_count++;
	return channel;
}

void net_hold_peer(struct net *net, const uint64_t *id)
{
	net_guard(net);

	/* If there is no memory for this, channel_refuse() still loses nothing. */
	tsearch(id, &net->on_hold, compare_ids);
}

void net_unhold_peer(struct net *net, const uint64_t *id)
{
	net_guard(net);

	tdelete(id, &net->on_hold, compare_ids);
}

/* An older channel ends in a failed handle, which the program may keep. */
bool channel_may_be_refused(const struct channel *channel)
{
	return channel->older || tfind(&channel->contact.id, &channel->net->on_hold, compare_ids);
}

void net_msg_free_list(struct list *msgs)
{
	while (!list_empty(msgs))
		free(net_msg_of(list_pop(msgs)));
}

void channel_end(struct channel *channel, int err)
{
	if (channel->error)
		return;
	channel->error = err;
	channel->reason = strdup(memtug_last_error());
	channel->net->channel_count--;
	channel->net->epoch++;
	net_msg_free_list(&channel->tx_queue);
	net_msg_free_list(&channel->reorder_queue);
	list_remove(&channel->waiting);
	channel_post_event(channel);
}

void channel_fail(struct channel *channel, int err)
{
	if (channel->error)
		return;
	channel_end(channel, err);
	list_for_each(node, &channel->routes)
		if (route_of(node)->state != ROUTE_CONNECTING)
			route_abort(route_of(node), err);
}

static void unlink_by_id(struct channel *channel)
{
	struct channel *older = channel->older, *newer = channel->newer;
	struct net *net = channel->net;

	if (older)
		older->newer = newer;
	if (newer) {
		newer->older = older;
		channel_post_event(newer);
	} else if (older) {
		*(uint64_t **)tfind(&older->contact.id, &net->by_id,
				    compare_ids) = &older->contact.id;
	} else {
		tdelete(&channel->contact.id, &net->by_id, compare_ids);
	}
	net->recent = NULL;
}

void channel_free(struct channel *channel)
{
	if (!channel->error)
		channel_fail(channel, fail(-ECONNRESET, "the channel was closed"));
	net_msg_free_list(&channel->rx_queue);
	list_for_each(node, &channel->routes)
		route_destroy(route_of(node));
	list_remove(&channel->node);
	list_remove(&channel->event);
	list_remove(&channel->unacked);
	unlink_by_id(channel);
	free(channel->reason);
	free(channel->send_failure);
	free(channel);
}

static void time_out(struct channel *channel, const char *what)
{
	channel_fail(channel, fail(-EHOSTUNREACH, "%s within conduit_timeout_ms (%ju ms)", what,
				   (uintmax_t)(channel->net->timeout / NS_PER_MS)));
}

/* A peer may pause just before a heartbeat is due, and still has the whole of the time-out. */
static bool route_is_silent(const struct route *route)
{
	const struct channel *channel = route->channel;
	uint64_t silence = channel->net->clock - route->last_rx;

	return silence > channel->heartbeat && silence - channel->heartbeat > channel->net->timeout;
}

static void route_tick(struct route *route)
{
	struct channel *channel = route->channel;
	const struct net *net = channel->net;

	if (route->state == ROUTE_CONNECTING && net->clock - route->created > net->timeout)
		route->pending_frame = 0;
	if (route->state != ROUTE_UP)
		return;
	channel->routed = net->clock;
	if (route_is_silent(route))
		time_out(channel, "the peer is dead, stopped or cut off: nothing came from it");
	else if (channel->ack_sent != channel->expected || route->returned != route->consumed ||
		 net->clock - route->last_tx >= channel->heartbeat)
		route_schedule_frame(route, FRAME_ACK);
}

void channel_tick(struct channel *channel)
{
	const struct net *net = channel->net;

	if (!channel->user && !list_empty(&channel->rx_queue))
		channel_post_event(channel);
	if (channel->send_failure && !channel->error)
		channel_fail(channel, fail(-ECONNRESET, "the connection to the peer broke: %s",
					   channel->send_failure));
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
	else if (list_empty(&channel->tx_queue) && !conduits_reach(net, &channel->contact))
		channel_fail(channel, fail(-ENETUNREACH, "no conduit to the peer is left open"));
}

static void set_user(struct channel *channel, void *user)
{
	channel->user = user;
	if (!channel->on_hold || channel->error)
		return;
	channel->on_hold = false;
	channel_send_ctrl(channel, CTRL_ADMIT, 0, NULL, 0);
}

int channel_open(struct net *net, const struct contact *contact, void *user,
		 struct channel **result)
{
	net_guard(net);
	struct channel *channel = channel_find(net, contact->id);

	while (channel && channel->older)
		channel = channel->older;
	if (channel && memcmp(channel->contact.secret, contact->secret, sizeof(contact->secret)))
		return fail(-EACCES, "another endpoint has connected with the peer's id");
	if (!channel && net->channel_count >= net->setup.config->max_peers)
		return fail(-EUSERS, "this endpoint has max_peers (%ju) connections already",
			    (uintmax_t)net->channel_count);
	if (!channel)
		channel = channel_create(net, contact);
	if (!channel)
		return fail(-ENOMEM, "no memory for a connection");
	set_user(channel, user);
	route_choose(channel, 0);
	*result = channel;
	return 0;
}

void channel_adopt(struct channel *channel, void *user)
{
	net_guard(channel->net);

	set_user(channel, user);
}

void channel_refuse(struct channel *channel, int err)
{
	net_guard(channel->net);

	if (!list_empty(&channel->rx_queue))
		return;
	channel_fail(channel, err);
	channel_free(channel);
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

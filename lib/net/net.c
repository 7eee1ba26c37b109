// SPDX-License-Identifier: BSD-2-Clause
/*
 * Making a net, and opening and closing its conduits.
 *
 * A provider may drop what it still holds when it closes, so both kinds of close wait to hear from
 * the peers. Those answer on arrival, with no need of their programs, and so do we meanwhile.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "config/text.h"
#include "net/channel.h"
#include "util/fd.h"

#define DISCONNECT_WAIT_NS (250 * NS_PER_MS) /* for a peer that lacks only the disconnect */

static int init_poller(struct net *net)
{
	struct epoll_event event = { .events = EPOLLIN };

	net->setup.poller = fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
	net->alarm = fd_above_stdio(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	if (net->setup.poller < 0 || net->alarm < 0 ||
	    epoll_ctl(net->setup.poller, EPOLL_CTL_ADD, net->alarm, &event))
		return fail_epoll("making the conduits' descriptor");
	return 0;
}

int net_create(struct net **result, const struct config *config, const struct driver *driver,
	       struct contact *contact)
{
	struct net *net = malloc(sizeof(*net));
	int err;

	if (!net)
		return fail(-ENOMEM, "no memory for conduits");
	*net = (struct net){
		.driver = driver,
		.setup.config = config,
		.contact = contact,
		.timeout = min_u64(config->conduit_timeout_ms, UINT64_MAX / NS_PER_MS) * NS_PER_MS,
		.ticked = clock_coarse(),
		.async_stop_fd = -1,
	};
	net_mutex_init(&net->lock);
	list_init(&net->conduits);
	list_init(&net->channels);
	list_init(&net->events);
	list_init(&net->waiting);
	list_init(&net->unacked);
	list_init(&net->reads);
	list_init(&net->finished);
	net_exit_register(net);
	if (config->job_key)
		net_set_job_key(net, config->job_key, strlen(config->job_key));
	err = init_poller(net);
	if (err)
		net_destroy(net);
	else
		*result = net;
	return err;
}

void net_destroy(struct net *net)
{
	net_exit_unregister(net);
	net_async_stop(net);
	list_for_each(node, &net->channels)
		channel_free(channel_of(node));
	list_for_each(node, &net->conduits)
		net->driver->close(conduit_of(node));
	net->driver->release(&net->setup);
	fd_close(&net->alarm);
	fd_close(&net->setup.poller);
	pthread_mutex_destroy(&net->lock);
	free(net);
}

int net_set_job_key(struct net *net, const void *key, size_t size)
{
	net_guard(net);

	if (!list_empty(&net->channels))
		return fail(-EBUSY, "a peer on another node has started to connect");
	net->job_key = size ? hash_more(HASH_START, key, size) : 0;
	return 0;
}

int net_transport(struct net *net, unsigned int index, struct memtug_transport_info *info)
{
	net_guard(net);

	return net->driver->transport(&net->setup, index, info);
}

static int add_conduit(struct net *net, struct memtug_conduit *conduit,
		       const struct attributes *attributes)
{
	struct list *after = net->conduits.next;
	int err = net_async_start(net);

	conduit->addr.number = net->last_number + 1;
	if (!err)
		err = contact_add(net->contact, &conduit->addr);
	if (err)
		return err;
	net->last_number++;
	conduit->net = net;
	conduit->info.window = attributes->window ?: net->setup.config->conduit_window;
	if (attributes->priority != UINT64_MAX)
		conduit->info.priority = (int32_t)attributes->priority;
	while (after != &net->conduits &&
	       conduit_of(after)->info.priority >= conduit->info.priority)
		after = after->next;
	list_init(&conduit->node);
	list_append(after, &conduit->node);
	return 0;
}

static struct memtug_conduit *conduit_at(const struct net *net, unsigned int index)
{
	list_for_each(node, &net->conduits)
		if (!index--)
			return conduit_of(node);
	return NULL;
}

int net_open(struct net *net, const char *text, size_t length, struct memtug_conduit **result)
{
	net_guard(net);
	struct memtug_conduit *conduit;
	struct attributes attributes;
	struct excerpt excerpt;
	int err;

	if (attributes_parse(&attributes, text, length))
		return fail(-EINVAL, "\"%s\" %s", text_excerpt(text, &excerpt),
			    memtug_last_error());
	if (conduit_at(net, MEMTUG_CONDUITS_MAX - 1))
		return fail(-ENOSPC, "%u conduits are open already", MEMTUG_CONDUITS_MAX);
	/* Peers remember a number, so none is used twice. */
	if (net->last_number == UINT8_MAX)
		return fail(-ENOSPC, "an endpoint can open only %u conduits in all", UINT8_MAX);
	err = net->driver->open(&net->setup, &attributes, &conduit);
	if (err)
		return err;
	err = add_conduit(net, conduit, &attributes);
	if (err)
		net->driver->close(conduit);
	else if (result)
		*result = conduit;
	return err;
}

struct memtug_conduit *net_conduit(struct net *net, unsigned int index)
{
	net_guard(net);

	return conduit_at(net, index);
}

struct contact *conduit_owner(const struct memtug_conduit *conduit)
{
	return conduit->net->contact;
}

uint8_t conduit_number(const struct memtug_conduit *conduit)
{
	return conduit->addr.number;
}

void net_query(struct memtug_conduit *conduit, struct memtug_conduit_info *info)
{
	net_guard(conduit->net);

	*info = conduit->info;
	list_for_each(node, &conduit->net->channels) {
		bool up = false;

		list_for_each(entry, &channel_of(node)->routes)
			up |= route_of(entry)->conduit == conduit &&
			      route_of(entry)->state == ROUTE_UP;
		info->peers += up && !channel_of(node)->error;
	}
}

/* Makes progress until no live channel is @busy, or for about conduit_timeout_ms. */
static void progress_until_idle(struct net *net,
				bool (*busy)(const struct channel *channel, const void *arg),
				const void *arg)
{
	const struct timespec nap = { .tv_nsec = 200000 };
	uint64_t start = net->clock;
	bool waiting = true;

	while (waiting && !net->exited && net->clock - start <= net->timeout) {
		if (!net_progress(net))
			nanosleep(&nap, NULL);
		waiting = false;
		list_for_each(node, &net->channels)
			waiting |= !channel_of(node)->error && busy(channel_of(node), arg);
	}
}

static bool uses_conduit(const struct channel *channel, const void *conduit)
{
	list_for_each(node, &channel->routes) {
		const struct route *route = route_of(node);

		if (route->conduit == conduit &&
		    (!route->close_acked || serial_before(channel->acked, route->sent_until)))
			return true;
	}
	return false;
}

static void send_conduit_close(struct channel *channel, const struct memtug_conduit *conduit)
{
	bool known = false;

	list_for_each(node, &channel->routes) {
		struct route *route = route_of(node);

		if (route->conduit != conduit)
			continue;
		/* A route that the peer has closed needs no further handshake. */
		if (!route->hello_sent || route->state == ROUTE_CLOSING)
			route->close_acked = true;
		known |= !route->close_acked;
		route_start_close(route);
	}
	if (known)
		channel_send_ctrl(channel, CTRL_CONDUIT_CLOSE, conduit->addr.number,
				  channel->net->contact->conduits, CONDUIT_ADDRS_SIZE);
}

static void drop_conduit_routes(struct channel *channel, const struct memtug_conduit *conduit)
{
	if (!channel->error && uses_conduit(channel, conduit))
		channel_fail(channel,
			     fail(-EHOSTUNREACH, "the peer did not answer while a conduit closed"));
	list_for_each(node, &channel->routes)
		if (route_of(node)->conduit == conduit)
			route_destroy(route_of(node));
	channel_tick(channel);
	channel_post_event(channel);
}

/* Returns whether it was the last. */
static bool close_conduit(struct memtug_conduit *conduit)
{
	struct net *net = conduit->net;

	net_guard(net);
	conduit->closing = true;
	contact_remove(net->contact, conduit->addr.number);
	list_for_each(node, &net->channels)
		if (!channel_of(node)->error)
			send_conduit_close(channel_of(node), conduit);
	progress_until_idle(net, uses_conduit, conduit);
	list_remove(&conduit->node);
	list_for_each(node, &net->channels)
		drop_conduit_routes(channel_of(node), conduit);
	net->driver->close(conduit);
	return list_empty(&net->conduits);
}

void net_close(struct memtug_conduit *conduit)
{
	struct net *net = conduit->net;

	if (close_conduit(conduit))
		net_async_stop(net);
}

static bool disconnect_pending(const struct channel *channel, const void *start)
{
	if (list_linked(&channel->unacked))
		return true;
	return (channel->acked != channel->next || !list_empty(&channel->tx_queue)) &&
	       channel->net->clock - *(const uint64_t *)start < DISCONNECT_WAIT_NS;
}

void net_disconnect_locked(struct net *net)
{
	uint64_t start = net->clock;

	list_for_each(node, &net->conduits)
		conduit_of(node)->closing = true;
	list_for_each(node, &net->channels)
		if (channel_of(node)->connected && !channel_of(node)->error)
			channel_send_ctrl(channel_of(node), CTRL_DISCONNECT, 0, NULL, 0);
	progress_until_idle(net, disconnect_pending, &start);
}

void net_disconnect_all(struct net *net)
{
	net_guard(net);

	net_disconnect_locked(net);
}

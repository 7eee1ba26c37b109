// SPDX-License-Identifier: BSD-2-Clause
/*
 * Links to other nodes.
 *
 * A poll of the net costs a system call on some providers, as much as a whole exchange on one node.
 * So it comes with every progress call only while the net has lately been busy. After that the gaps
 * grow with the silence, which keeps the delay of the next record to a small part of it.
 */
#include <stdlib.h>
#include <sys/epoll.h>

#include "link/stats.h"
#include "link/remote.h"
#include "net/ofi/ofi.h"

#define HOT_POLLS 512
#define GAP_MAX 2048 /* progress calls */

_Static_assert(offsetof(struct contact, node) == sizeof(struct address) &&
		       offsetof(struct contact, secret) == offsetof(struct address, secret),
	       "a contact starts with an address");

/* A ring whose one cell holds, at position 0, a record that only fifo_peek() deals with. */
static const _Alignas(RING_CELL) uint64_t waiting[RING_CELL / sizeof(uint64_t)] = {
	(uint64_t)RECORD_SWITCH << 32
};

static void set_next_record(struct link *link, const struct net_msg *msg)
{
	link->remote->next_record = msg;
	if (!link->rx_closed)
		link->rx = (struct ring_reader){ .cells = (const char *)waiting, .tail = !msg };
}

/* With no sign of conduits on either side, the socket is tried, and says what is in the way. */
static bool is_remote(const struct link_host *host, const struct contact *contact)
{
	return contact->node != host->contact.node && contact->id != host->contact.id &&
	       (contact->conduits[0] || host->contact.conduits[0] || host->config->node);
}

int link_find_contact(struct link_host *host, const struct contact *contact, struct link **result)
{
	struct address address;
	struct link *link;
	int err;

	memcpy(&address, contact, sizeof(address));
	err = link_find(host, &address, result);
	if (err)
		return err;
	link = *result;
	if (link->lane || link->error || (!link->remote && !is_remote(host, contact)))
		return 0;
	if (!link->remote)
		link->remote = calloc(1, sizeof(*link->remote));
	if (!link->remote)
		return fail(-ENOMEM, "no memory for a peer");
	link->remote->contact = *contact;
	link->trusted = false;
	return 0;
}

int link_host_need_net(struct link_host *host)
{
	const struct driver *driver = OFI_DRIVER;
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = &host->net };
	struct net *net;
	int err;

	if (host->net)
		return 0;
	if (!driver)
		return fail(-ELIBACC, "this library was built without libfabric");
	err = net_create(&net, host->config, driver, &host->contact);
	if (err)
		return err;
	if (epoll_ctl(host->poller, EPOLL_CTL_ADD, net_fd(net), &event)) {
		err = fail_epoll("watching the conduits");
		net_destroy(net);
		return err;
	}
	host->net = net;
	list_for_each(node, &host->all) {
		const struct link *link = container_of(node, struct link, all);

		if (link->error)
			net_hold_peer(net, &link->address.id);
	}
	link_host_poll_net_soon(host);
	return 0;
}

/* The provider has new work, which a thread that is already asleep would not poll for. */
static void request_net_poll(struct link_host *host)
{
	link_host_poll_net_soon(host);
	if (link_host_armed(host))
		link_host_signal(host);
}

static int fail_unreachable(const struct link_host *host, const struct contact *contact)
{
	if (!host->contact.conduits[0])
		return fail(-ENETUNREACH,
			    "the peer is on another node, and no conduit is open here");
	return fail(-ENETUNREACH, "the peer is on another node, and its address has %s",
		    contact->conduits[0] ? "no conduit that ours can reach" : "no conduit");
}

static int open_channel(struct link *link)
{
	struct link_host *host = link->host;
	struct remote_link *remote = link->remote;

	if (!host->net || !net_reaches(host->net, &remote->contact))
		return fail_unreachable(host, &remote->contact);
	request_net_poll(host);
	return channel_open(host->net, &remote->contact, link, &remote->channel);
}

void remote_link_connect(struct link *link)
{
	int err = link->remote->channel || link->error ? 0 : open_channel(link);

	if (err)
		link_fail(link, err);
}

bool link_read(struct link *link, struct net_read *read)
{
	request_net_poll(link->host);
	if (link->error || !channel_read(link->remote->channel, read))
		return false;
	link_count(link, STATS_CONDUIT, STATS_IN, read->span.length);
	return true;
}

void remote_link_fail(struct link *link, int err)
{
	if (link->remote->channel)
		channel_abort(link->remote->channel, err);
}

bool link_discard_unacked(const struct link *link)
{
	struct remote_link *remote = link->remote;
	bool lost;

	if (!remote)
		return false;
	lost = (remote->channel && channel_discard_unacked(remote->channel)) || remote->unacked;
	remote->unacked = false;
	return lost;
}

void remote_link_release(struct link *link)
{
	struct remote_link *remote = link->remote;

	remote_link_abort(link);
	remote->unacked = link_discard_unacked(link);
	if (remote->channel)
		channel_destroy(remote->channel);
	remote->channel = NULL;
	remote->next_record = NULL;
}

void link_host_disconnect_net(struct link_host *host)
{
	if (!host->net)
		return;
	net_disconnect_all(host->net);
	list_for_each(node, &host->all) {
		struct link *link = container_of(node, struct link, all);

		if (!link->error && !link_flushed(link))
			link_fail(link,
				  fail(-EHOSTUNREACH,
				       "the peer did not acknowledge all that was sent to it"));
	}
}

static struct link *adopt_channel(struct link_host *host, struct channel *channel)
{
	struct contact contact;
	struct link *link;
	int err;

	channel_contact(channel, &contact);
	err = link_find_contact(host, &contact, &link);
	if (!err && link->error)
		err = fail(-ECONNREFUSED, "the peer's failed handle has not been removed");
	else if (!err && !link->remote)
		err = fail(-EPROTO, "a peer on this node has used a conduit");
	if (err) {
		channel_refuse(channel, err);
		return NULL;
	}
	link->remote->channel = channel;
	channel_adopt(channel, link);
	return link;
}

static void handle_channel_event(struct link_host *host, const struct channel_event *event)
{
	struct link *link = event->user ? event->user : adopt_channel(host, event->channel);

	if (!link)
		return;
	link->hello_sent = link->hello_received = event->connected;
	link_publish_flags(link);
	link->throttled = event->throttled;
	link->credited++;
	if (event->error) {
		link->remote->error = event->error;
		link->gone = true;
	}
	set_next_record(link, event->record);
	if (event->record || event->error)
		link_activate(link);
}

static int end_finished_reads(struct net *net)
{
	struct net_read *read;
	int count = 0;

	for (; count < NET_EVENTS_MAX && (read = net_finished(net)); count++)
		read->end(read);
	return count;
}

int link_host_poll_net(struct link_host *host)
{
	struct net_events events;

	if (!host->net) {
		host->net_countdown = UINT32_MAX;
		return 0;
	}
	net_poll(host->net, &events);
	if (events.busy)
		host->net_quiet = 0;
	else if (host->net_quiet < HOT_POLLS + GAP_MAX)
		host->net_quiet++;
	host->net_countdown = host->net_quiet > HOT_POLLS ? host->net_quiet - HOT_POLLS : 1;
	for (unsigned int i = 0; i < events.count; i++)
		handle_channel_event(host, &events.channels[i]);
	return (int)events.count + (events.reads_finished ? end_finished_reads(host->net) : 0);
}

void *remote_link_reserve(struct link *link, uint64_t length)
{
	struct remote_link *remote = link->remote;
	uint8_t via = link->via;

	link->via = 0;
	remote_link_connect(link);
	if (link->error || link->gone)
		return NULL;
	remote->building = channel_reserve(remote->channel, length, via);
	if (remote->building)
		return remote->building->data;
	link->host->net_countdown = 1;
	return NULL;
}

void remote_link_commit(struct link *link, uint8_t kind, uint8_t id, uint64_t length)
{
	struct net_msg *msg = link->remote->building;

	msg->kind = kind;
	msg->id = id;
	msg->length = length;
	link->remote->building = NULL;
	channel_commit(link->remote->channel, msg);
	link_count(link, STATS_CONDUIT, STATS_OUT, length);
	request_net_poll(link->host);
}

void remote_link_abort(struct link *link)
{
	free(link->remote->building);
	link->remote->building = NULL;
}

bool remote_link_peek(struct link *link, struct fifo_record *record)
{
	const struct net_msg *msg = link->rx.tail ? NULL : link->remote->next_record;

	if (!msg)
		return false;
	if (msg->kind < RECORD_FIRST_USER) {
		link_fail(link, fail(-EPROTO, "the peer sent a record of kind %u", msg->kind));
		return false;
	}
	record->in_fragment = false;
	record->ring = (struct ring_record){
		.data = msg->data,
		.length = msg->length,
		.kind = msg->kind,
		.id = msg->id,
	};
	return true;
}

void remote_link_consume(struct link *link)
{
	set_next_record(link, channel_consume(link->remote->channel));
}

void remote_link_throttle(struct link *link, bool throttle)
{
	struct remote_link *remote = link->remote;

	if (remote->channel && remote->throttling != throttle)
		channel_throttle(remote->channel, throttle);
	remote->throttling = throttle;
}

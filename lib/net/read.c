// SPDX-License-Identifier: BSD-2-Clause
/*
 * RMA. The side whose memory is to be written always starts it, as a read.
 *
 * So no peer is ever given the right to write, and a buffer can always be taken back, by stopping
 * the conduit's reads. A read may fail for any reason: its caller then moves the bytes as records.
 *
 * The owner of the memory cannot stop a read: a provider may go on with one that has begun, and may
 * cache a registration that has been closed. So to take a buffer back early, it asks the reader's
 * net, which starts no more pieces and answers when those that it has posted have ended.
 */
#include "net/channel.h"

#define STALL_MAX_NS (10000 * NS_PER_MS)

#define read_of(entry) container_of(entry, struct net_read, node)

struct net_mr *channel_register_mr(struct channel *channel, const struct mem_span *span,
				   uint8_t via, struct net_rkey *rkey)
{
	net_guard(channel->net);
	const struct route *route = route_choose(channel, via);
	struct net_mr *mr;

	if (!route || !route->conduit->rma)
		return NULL;
	*rkey = (struct net_rkey){ .conduit = route->conduit->addr.number,
				   .generation = channel->rkey_generation };
	return channel->net->driver->mr_reg(route->conduit, span, rkey, &mr) ? NULL : mr;
}

void net_mr_release(struct net *net, struct net_mr *mr)
{
	net_guard(net);

	net->driver->mr_dereg(mr);
}

bool channel_revoke_rkey(struct channel *channel, const struct net_rkey *rkey)
{
	net_guard(channel->net);

	if (rkey->generation == channel->rkey_generation && !channel->error) {
		channel->rkey_generation++;
		channel_send_ctrl(channel, CTRL_REVOKE, 0, NULL, 0);
	}
	return serial_before(rkey->generation, channel->revoked_until);
}

void net_mr_invalidate(void *arg, void *enclosing, uint64_t length)
{
	struct net *net = arg;

	net_guard(net);
	list_for_each(node, &net->conduits)
		net->driver->mr_invalidate(conduit_of(node), enclosing, length);
}

static bool read_is_revoked(const struct net_read *read)
{
	return read->rkey.generation != read->route->channel->peer_rkey_generation;
}

static void ack_revoke_if_drained(struct channel *channel)
{
	list_for_each(node, &channel->net->reads)
		if (read_of(node)->route->channel == channel && read_is_revoked(read_of(node)))
			return;
	channel->revoke_ack_due = false;
	channel_send_ctrl(channel, CTRL_REVOKE_ACK, 0, &channel->peer_rkey_generation,
			  sizeof(channel->peer_rkey_generation));
}

void reads_handle_revoke(struct channel *channel)
{
	channel->peer_rkey_generation++;
	channel->revoke_ack_due = true;
	ack_revoke_if_drained(channel);
}

static void read_complete(struct net_read *read, int status)
{
	struct channel *channel = read->route->channel;
	struct net *net = channel->net;

	if (read->mr)
		net->driver->mr_dereg(read->mr);
	read->mr = NULL;
	read->route = NULL;
	read->posted = 0;
	read->status = status;
	list_append(&net->finished, &read->node);
	if (channel->revoke_ack_due)
		ack_revoke_if_drained(channel);
}

static void read_post_piece(struct net_read *read)
{
	struct route *route = read->route;
	const struct driver *driver = route->channel->net->driver;
	int err = read_is_revoked(read) ? -ECANCELED :
					  driver->read(route->conduit, &route->address, read);

	if (err == -EAGAIN) {
		route->conduit->info.retries++;
	} else if (err) {
		route->no_rma |= err != -ECANCELED;
		read_complete(read, err);
	}
}

void net_read_piece_ended(struct net_read *read, int status)
{
	if (!status) {
		read->route->conduit->info.rma_bytes += read->posted;
		read->moved += read->posted;
		read->since = read->route->channel->net->clock;
	}
	read->posted = 0;
	if (status || read->moved == read->span.length)
		read_complete(read, status);
}

void reads_progress(struct net *net)
{
	list_for_each(node, &net->reads)
		if (!read_of(node)->posted)
			read_post_piece(read_of(node));
}

/* No provider can cancel one read alone. */
static void stop_conduit_reads(struct net_read *read)
{
	struct memtug_conduit *conduit = read->route->conduit;
	struct net *net = conduit->net;

	if (!read->posted) {
		read_complete(read, -ECANCELED);
		return;
	}
	net->driver->stop_reads(conduit);
	list_for_each(node, &net->reads)
		if (read_of(node)->route->conduit == conduit && read_of(node)->posted)
			read_complete(read_of(node), -ECANCELED);
}

void reads_abort(struct net *net, const struct route *route)
{
	for (struct list *node = net->reads.next; node != &net->reads;) {
		if (read_of(node)->route == route) {
			stop_conduit_reads(read_of(node));
			node = &net->reads;
		}
		node = node->next;
	}
}

/* Later reads may be queued behind the oldest, so only that can be said to have stalled. */
void reads_tick(struct net *net)
{
	struct net_read *oldest = list_empty(&net->reads) ? NULL : read_of(net->reads.next);

	list_for_each(node, &net->reads)
		if (read_of(node) != oldest)
			read_of(node)->since = net->clock;
	if (!oldest || net->clock - oldest->since <= min_u64(net->timeout, STALL_MAX_NS))
		return;
	/* If it never started, the next would not either. */
	oldest->route->no_rma |= !oldest->posted;
	reads_abort(net, oldest->route);
}

static struct route *route_to(const struct channel *channel, uint32_t remote_number)
{
	list_for_each(node, &channel->routes) {
		struct route *route = route_of(node);

		if (route->state == ROUTE_UP && route->conduit->rma && !route->no_rma &&
		    (!remote_number || route->remote_number == remote_number) && !channel->error)
			return route;
	}
	return NULL;
}

bool channel_can_read(struct channel *channel)
{
	net_guard(channel->net);

	return route_to(channel, 0);
}

bool channel_read(struct channel *channel, struct net_read *read)
{
	struct net *net = channel->net;

	net_guard(net);
	read->route = route_to(channel, read->rkey.conduit);
	if (!read->route || net->driver->mr_reg(read->route->conduit, &read->span, NULL, &read->mr))
		return false;
	read->moved = 0;
	read->posted = 0;
	read->since = net->clock;
	list_init(&read->node);
	list_append(&net->reads, &read->node);
	read_post_piece(read);
	return true;
}

struct net_read *net_finished(struct net *net)
{
	net_guard(net);

	return list_empty(&net->finished) ? NULL : read_of(list_pop(&net->finished));
}

void net_cancel_read(struct net *net, struct net_read *read)
{
	net_guard(net);

	if (read->route)
		stop_conduit_reads(read);
	list_remove(&read->node);
}

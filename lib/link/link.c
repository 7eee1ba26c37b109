// SPDX-License-Identifier: BSD-2-Clause
/* How a link is found, and how it ends. */
#include <inttypes.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "link/stats.h"
#include "link/remote.h"
#include "link/handshake.h"
#include "link/named.h"
#include "link/node.h"
#include "util/system.h"
#include "shm/socket.h"

#define PAUSE_US 100

static const char gone_reason[] = "the peer has closed its endpoint, exited or called exec";

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = ((const struct address *)a)->id, y = ((const struct address *)b)->id;

	return (x > y) - (x < y);
}

static bool is_trusted(const struct link *link)
{
	const struct link_host *host = link->host;

	if (link->remote || link->foreign)
		return false;
	return link_is_self(link) || host->config->trust == TRUST_USER ||
	       (host->is_member && host->is_member(host->job, &link->address));
}

void link_host_set_job(struct link_host *host, link_member_fn *is_member, const void *job)
{
	host->is_member = is_member;
	host->job = job;
	list_for_each(node, &host->all) {
		struct link *link = container_of(node, struct link, all);

		/* One that has connected already cannot be a rank, whatever it says. */
		if (!link->lane)
			link->trusted = is_trusted(link);
	}
}

struct link *link_create(struct link_host *host, const struct address *address, uint64_t id,
			 const struct connection *caller)
{
	struct link *link = host->ops->create(host, id, caller);

	if (!link)
		return NULL;
	link->host = host;
	link->address = *address;
	link->rank = NO_RANK;
	link->trusted = is_trusted(link);
	link->socket = -1;
	list_init(&link->active);
	list_init(&link->unsent);
	list_init(&link->changed);
	list_init(&link->all);
	list_append(&host->all, &link->all);
	link_count_open(link, id);
	fifo_init(link);
	return link;
}

int link_find(struct link_host *host, const struct address *address, struct link **link)
{
	const struct address **entry;

	entry = tsearch(address, &host->by_id, compare_ids);
	if (!entry)
		return fail(-ENOMEM, "no memory for a peer");
	if (*entry != address) {
		*link = container_of(*entry, struct link, address);
		if (!secret_equal((*entry)->secret, address->secret))
			return fail(-EBADMSG, "the address has the wrong secret");
		return 0;
	}
	*link = link_create(host, address, address->id, NULL);
	if (!*link) {
		tdelete(address, &host->by_id, compare_ids);
		return fail(-ENOMEM, "no memory for a peer");
	}
	*entry = &(*link)->address;
	return 0;
}

static void link_release_socket(struct link *link)
{
	link_host_unwatch(link->host, link->socket);
	if (link->named && link->named->connection) {
		connection_close(link->named->connection);
		link->named->connection = NULL;
		link->socket = -1;
	}
	socket_close(&link->socket);
}

static void link_release_resources(struct link *link)
{
	link_release_socket(link);
	fifo_release(link);
	if (link_is_rank(link))
		node_release(link);
	if (link->remote)
		remote_link_release(link);
	view_unmap(&link->segment);
	view_unmap(&link->bell);
	list_remove(&link->active);
	list_remove(&link->blocked);
}

static void set_error(struct link *link, int err, const char *reason, enum memtug_log_level level)
{
	list_include(&link->host->changed, &link->changed);
	if (link->error)
		return;
	link->error = err;
	link->reason = strdup(reason);
	if (link->host->net)
		net_hold_peer(link->host->net, &link->address.id);
	link->fast_below = 0;
	link_publish_flags(link);
	list_remove(&link->unsent);
	if (link->lane && !link->hello_received)
		link->host->awaiting_hello--;
	log_print(&link->host->config->log, level, "peer %016" PRIx64 ": %s", link->address.id,
		  reason);
}

void link_close(struct link *link)
{
	fifo_stop_reading(link);
	set_error(link, -ECANCELED, "the endpoint is closing", MEMTUG_LOG_DEBUG);
	link->gone = true;
	link_release_resources(link);
}

void link_destroy(struct link *link)
{
	link_close(link);
	if (link->host->net)
		net_unhold_peer(link->host->net, &link->address.id);
	list_remove(&link->changed);
	list_remove(&link->all);
	if (!link->named)
		tdelete(&link->address, &link->host->by_id, compare_ids);
	stats_row_put(&link->host->stats, link->row);
	free(link->reason);
	free(link->remote);
	free(link->named);
}

void link_give_up(struct link *link, int err, enum memtug_log_level level)
{
	fifo_stop_reading(link);
	set_error(link, err, memtug_last_error(), level);
	if (link->remote)
		remote_link_fail(link, err);
	if (link_is_rank(link))
		node_close(link, link->hello_sent ? 0 : err);
	/* The peer reads what is left and closes its end. It reads only after our hello. */
	if (link->hello_sent && link->socket >= 0)
		shutdown(link->socket, SHUT_WR);
	else if (!link->hello_sent || !link_is_rank(link))
		link->gone = true;
}

/* A pair's memory serves no other link, so nothing is reused under a peer that reads on. */
void link_drop(struct link *link, int err, enum memtug_log_level level)
{
	link_give_up(link, err, level);
	link->gone |= link->socket >= 0;
}

void link_fail(struct link *link, int err)
{
	link_give_up(link, err, MEMTUG_LOG_ERROR);
	link->gone |= link->guarded;
}

void link_mark_gone(struct link *link)
{
	/* The socket stays open: its close tells a living peer that we have finished reading. */
	link_host_unwatch(link->host, link->socket);
	list_remove(&link->unsent);
	link->gone = true;
	link->fast_below = 0;
	if (link->hello_received && !link->rx_closed)
		link_activate(link);
	else
		link_finish(link, true);
}

static int fail_gone(const struct link *link)
{
	const struct remote_link *remote = link->remote;

	return remote && remote->error ?
		       fail(remote->error, "%s", channel_reason(remote->channel)) :
		       fail(-ECONNRESET, "%s", gone_reason);
}

void link_finish(struct link *link, bool drained)
{
	int err = link->error ? link->error : fail_gone(link);

	if (drained)
		fifo_stop_reading(link);
	if (drained || !link->error)
		set_error(link, err, memtug_last_error(),
			  err == -ECONNRESET ? MEMTUG_LOG_INFO : MEMTUG_LOG_ERROR);
}

bool link_try_release(struct link *link)
{
	if (!link->gone || !link->rx_closed)
		return false;
	link_release_resources(link);
	return true;
}

int link_error(const struct link *link)
{
	if (!link->error)
		return 0;
	return fail(link->error, "%s", link->reason ? link->reason : error_name(link->error));
}

int link_status(const struct link *link)
{
	return link->gone && !link->error ? fail_gone(link) : link_error(link);
}

int link_probe(struct link *link)
{
	struct pollfd end = { .fd = link->socket, .events = POLLRDHUP };

	if (link->error || link->gone)
		return link_status(link);
	if (link_is_rank(link)) {
		node_probe(link->host->node, link->rank);
		node_update(link);
	} else if (!link->remote && poll(&end, 1, 0) > 0) {
		handshake_handle_event(link);
	}
	link->probed = clock_coarse();
	return link_status(link);
}

void link_pause(struct link *link)
{
	usleep(PAUSE_US);
	link_host_check_sockets(link->host);
	handshake_check_process(link);
}

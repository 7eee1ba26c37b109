// SPDX-License-Identifier: BSD-2-Clause
/*
 * Incoming connections, from accept() until their hello says which link they belong to.
 *
 * When descriptors run out, connections wait for SHORTAGE_NS. After that they are accepted with the
 * host's spare descriptors, so that both sides can be told.
 */
#include <poll.h>
#include <stdlib.h>

#include "link/handshake.h"
#include "link/node.h"
#include "link/sleep.h"
#include "util/system.h"
#include "shm/socket_foreign.h"

struct pending_accept {
	struct list node;
	int fd;
	pid_t pid;
};

static void refuse_connection(const struct link_host *host, int *fd, int err)
{
	struct packet packet = handshake_refusal(err);

	log_print(&host->config->log, MEMTUG_LOG_WARNING, "refused a connection: %s",
		  memtug_last_error());
	socket_send(*fd, &packet, sizeof(packet), NULL);
	if (err == -EACCES)
		socket_discard(fd);
	else
		socket_close(fd);
}

/* Returns 0, or -EAGAIN if no connection waits. */
static int accept_one(struct link_host *host)
{
	struct pending_accept *pending = malloc(sizeof(*pending));
	int err;

	if (!pending)
		return -ENOMEM;
	pending->fd = socket_accept(host->listener);
	if (pending->fd < 0) {
		err = pending->fd;
		free(pending);
		return err;
	}
	pending->pid = socket_peer(pending->fd);
	err = pending->pid < 0 ? pending->pid : link_host_watch(host, pending->fd, NULL);
	if (err) {
		refuse_connection(host, &pending->fd, err);
		free(pending);
		return 0;
	}
	list_init(&pending->node);
	list_append(&host->pending_accepts, &pending->node);
	return 0;
}

/* Fails the link to a peer that could not connect, for whatever waits for that peer. */
static int fail_sender(struct link *link, int err)
{
	if (link->hello_received || link->remote || node_lane_for(link) != NO_RANK)
		return err;
	link_fail(link, err);
	return link_error(link);
}

static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}

static int attach_to_link(struct link_host *host, const struct pending_accept *pending,
			  const struct packet *packet, struct socket_fds *fds)
{
	bool refusal = packet->type == PACKET_REFUSE;
	struct link *link;
	int err = refusal ? handshake_check_sender(host, &packet->hello) :
			    handshake_check(host, packet, fds);

	if (!err)
		err = link_find(host, &packet->hello.sender, &link);
	if (err)
		return err;
	if (refusal)
		return fail_sender(link, handshake_refused(packet));
	/* A peer that has gone cannot be told, but it needs its socket only until it has been read. */
	if (host->refusing && !has_hung_up(pending->fd))
		return fail_sender(link, fail_out_of_fds());
	return handshake_attach(link, pending->fd, pending->pid, packet, fds);
}

/* Ranks keep no connection to each other, so each of their packets has its own. */
static bool take_ranks_packet(struct link_host *host, const struct packet *packet,
			      struct socket_fds *fds)
{
	int rank = node_rank_of(host, &packet->hello.sender);
	struct link *link;

	if (!host->node || packet->type == PACKET_HELLO || packet->type == PACKET_REFUSE ||
	    handshake_check_sender(host, &packet->hello))
		return false;
	if (packet->type == PACKET_NODE) {
		node_take_file(host, packet, fds);
		return true;
	}
	if (rank == NO_RANK || packet->hello.job_key != node_key_for(host, &packet->hello.sender))
		return false;
	sleep_interrupt(host);
	link = node_link(host, rank);
	if (link && !link->gone)
		handshake_handle_packet(link, packet, fds);
	return true;
}

/*
 * Returns 1 if the connection is now a link's or has done its job, 0 if it was dropped, or socket_receive()'s reason to
 * wait.
 */
static int read_hello(struct link_host *host, struct pending_accept *pending)
{
	struct socket_fds fds;
	struct packet packet;
	int err = socket_receive(pending->fd, &packet, sizeof(packet), &fds);

	if (err == -EMFILE || (err == -EAGAIN && !host->refusing))
		return err;
	link_host_unwatch(host, pending->fd);
	if (err == -EAGAIN) {
		refuse_connection(host, &pending->fd, fail_out_of_fds());
	} else if (err < 0) {
		socket_close(&pending->fd);
	} else if (take_ranks_packet(host, &packet, &fds)) {
		socket_close(&pending->fd);
		err = 0;
	} else {
		err = attach_to_link(host, pending, &packet, &fds);
		if (err)
			refuse_connection(host, &pending->fd, err);
	}
	socket_fds_close(&fds);
	list_remove(&pending->node);
	free(pending);
	return !err;
}

/* Reads the hellos of the connections that come after @last on the list. */
static int read_hellos_after(struct link_host *host, struct list *last, bool *starved)
{
	int connected = 0;

	for (struct list *node = last->next, *next; node != &host->pending_accepts; node = next) {
		int result;

		next = node->next;
		result = read_hello(host, container_of(node, struct pending_accept, node));
		*starved |= result == -EMFILE;
		connected += result > 0;
	}
	return connected;
}

/* Adds to *@connected. Returns -EAGAIN if nothing waits any more, or 0 if the budget ran out. */
static int accept_some(struct link_host *host, unsigned int budget, int *connected)
{
	bool starved = false;
	int err = 0;

	*connected += read_hellos_after(host, &host->pending_accepts, &starved);
	/* Read each hello at once: a socket is no use without room for its descriptors. */
	while (budget-- && !starved && !err) {
		struct list *last = host->pending_accepts.prev;

		err = accept_one(host);
		*connected += read_hellos_after(host, last, &starved);
	}
	return starved ? -EMFILE : err;
}

static int accept_with_spares(struct link_host *host, unsigned int budget, int *connected)
{
	int err;

	link_host_release_spares(host);
	host->refusing = true;
	err = accept_some(host, budget, connected);
	host->refusing = false;
	link_host_take_spares(host);
	return err;
}

int handshake_accept(struct link_host *host, unsigned int budget, bool *thorough)
{
	int connected = 0, err;

	link_host_take_spares(host);
	err = accept_some(host, budget, &connected);
	if (err != -EMFILE || connected)
		host->starved_since = 0;
	else if (shortage_has_lasted(&host->starved_since))
		err = accept_with_spares(host, budget, &connected);
	if (err == -EAGAIN)
		host->starved_since = 0;
	host->sockets_stalled |= err && err != -EAGAIN;
	if (thorough)
		*thorough = err == -EAGAIN;
	return connected;
}

void handshake_drop_pending(struct link_host *host)
{
	while (!list_empty(&host->pending_accepts)) {
		struct pending_accept *pending = container_of(list_pop(&host->pending_accepts),
							      struct pending_accept, node);

		socket_close(&pending->fd);
		free(pending);
	}
}

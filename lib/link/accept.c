// SPDX-License-Identifier: BSD-2-Clause
/*
 * Incoming connections, from accept() until their hello says which link they belong to.
 *
 * Running out of descriptors or memory here refuses nobody: the caller waits for the next look.
 */
#include <stdlib.h>

#include "link/handshake.h"
#include "util/system.h"

struct caller {
	struct list node;
	int fd;
	pid_t pid;
};

static void refuse(const struct link_host *host, int *fd, int err)
{
	struct packet packet = { .type = PACKET_REFUSE, .error = err, .hello.release = RELEASE };

	log_print(&host->config->log, MEMTUG_LOG_WARNING, "refused a connection: %s",
		  memtug_last_error());
	socket_send(*fd, &packet, sizeof(packet), NULL);
	socket_close(fd);
}

/* Returns 0, or -EAGAIN if nobody is calling. */
static int accept_one(struct link_host *host)
{
	struct caller *caller = malloc(sizeof(*caller));
	int err;

	if (!caller)
		return -ENOMEM;
	caller->fd = socket_accept(host->listener);
	if (caller->fd < 0) {
		err = caller->fd;
		free(caller);
		return err;
	}
	caller->pid = socket_peer(caller->fd);
	err = caller->pid < 0 ? caller->pid : link_host_watch(host, caller->fd, NULL);
	if (err) {
		refuse(host, &caller->fd, err);
		free(caller);
		return 0;
	}
	list_init(&caller->node);
	list_append(&host->callers, &caller->node);
	return 0;
}

static int introduce(struct link_host *host, const struct caller *caller,
		     const struct packet *packet, struct socket_fds *fds)
{
	struct link *link;
	int err = handshake_check(host, packet, fds);

	if (err)
		return err;
	err = link_find(host, &packet->hello.sender, &link);
	if (err)
		return err;
	return handshake_answer(link, caller->fd, caller->pid, &packet->hello, fds);
}

/* Returns 1 if the caller is now a link, 0 if it was dropped, or socket_receive()'s reason to wait. */
static int hear(struct link_host *host, struct caller *caller)
{
	struct socket_fds fds;
	struct packet packet;
	int err = socket_receive(caller->fd, &packet, sizeof(packet), &fds);

	if (err == -EAGAIN || err == -EMFILE)
		return err;
	link_host_unwatch(host, caller->fd);
	if (err < 0) {
		socket_close(&caller->fd);
	} else {
		err = introduce(host, caller, &packet, &fds);
		if (err)
			refuse(host, &caller->fd, err);
	}
	socket_fds_close(&fds);
	list_remove(&caller->node);
	free(caller);
	return !err;
}

/* Hears the callers that come after @last on the list. */
static int hear_after(struct link_host *host, struct list *last, bool *starved)
{
	int connected = 0;

	for (struct list *node = last->next, *next; node != &host->callers; node = next) {
		int result;

		next = node->next;
		result = hear(host, container_of(node, struct caller, node));
		*starved |= result == -EMFILE;
		connected += result > 0;
	}
	return connected;
}

int handshake_admit(struct link_host *host, unsigned int budget, bool *thorough)
{
	bool starved = false;
	int connected = hear_after(host, &host->callers, &starved);
	int err = 0;

	/* Hear each as it comes: a socket with no room for its hello's descriptors is no use. */
	while (budget-- && !starved) {
		struct list *last = host->callers.prev;

		err = accept_one(host);
		if (err)
			break;
		connected += hear_after(host, last, &starved);
	}
	host->choked |= starved || (err && err != -EAGAIN);
	if (thorough)
		*thorough = err == -EAGAIN && !starved;
	return connected;
}

void handshake_drop_callers(struct link_host *host)
{
	while (!list_empty(&host->callers)) {
		struct caller *caller = container_of(list_pop(&host->callers), struct caller, node);

		socket_close(&caller->fd);
		free(caller);
	}
}

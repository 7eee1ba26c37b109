// SPDX-License-Identifier: BSD-2-Clause
/*
 * The side of a link that looks a name up: see link/named.h.
 *
 * A call that has not been answered stays with the host, so that the user can come back for it.
 */
#include <stdlib.h>
#include <sys/epoll.h>

#include "link/fifo.h"
#include "link/handshake.h"
#include "link/named.h"
#include "link/pair.h"
#include "util/system.h"

#define ABANDONED_PERIODS 50 /* of about 100 ms, counted only while the endpoint makes progress */

struct call {
	struct list node;
	struct name name;
	int fd;
	pid_t pid;
	unsigned int idle_periods;
};

static bool is_name(const struct name *name, const char *text, uid_t user)
{
	return name->user == user && !strcmp(name->text, text);
}

static bool is_own_name(const struct link_host *host, const struct name *name)
{
	list_for_each(node, &host->names->servers)
		if (is_name(&container_of(node, struct link_server, node)->listener.name,
			    name->text, name->user))
			return true;
	return false;
}

static struct link *find_live_link(struct link_host *host, const struct name *name)
{
	list_for_each(node, &host->all) {
		struct link *link = container_of(node, struct link, all);

		if (!link->named || link->error || link->gone ||
		    !is_name(name, link->named->name, link->named->uid))
			continue;
		handshake_check_process(link);
		if (!link_probe(link))
			return link;
	}
	return NULL;
}

static struct call *find_call(const struct link_host *host, const struct name *name)
{
	list_for_each(node, &host->names->calls) {
		struct call *call = container_of(node, struct call, node);

		if (is_name(&call->name, name->text, name->user))
			return call;
	}
	return NULL;
}

static void call_destroy(struct link_host *host, struct call *call)
{
	link_host_unwatch(host, call->fd);
	socket_close(&call->fd);
	list_remove(&call->node);
	free(call);
}

void lookup_drop_calls(struct link_host *host, bool all)
{
	list_for_each(node, &host->names->calls) {
		struct call *call = container_of(node, struct call, node);

		if (all || ++call->idle_periods > ABANDONED_PERIODS)
			call_destroy(host, call);
	}
}

/* Only the user's next call reads the answer, so the poller reports it just once. */
static int call_create(struct link_host *host, const struct name *name, struct call **result)
{
	struct epoll_event event = { EPOLLIN | EPOLLONESHOT, .data.ptr = &host->names };
	struct call *call = malloc(sizeof(*call));
	struct ucred peer = { 0 };
	int err;

	if (!call)
		return fail(-ENOMEM, "no memory for a lookup");
	*call = (struct call){ .name = *name };
	list_insert(&host->names->calls, &call->node);
	call->fd = name_call(name, host->address.id, pair_lent_size(host->config));
	err = call->fd < 0 ? call->fd : socket_credentials(call->fd, &peer);
	if (!err && epoll_ctl(host->poller, EPOLL_CTL_ADD, call->fd, &event))
		err = fail_epoll("watching a socket");
	if (err) {
		call_destroy(host, call);
		return err;
	}
	call->pid = peer.pid;
	*result = call;
	return 0;
}

/* The server reads a segment that it has lent, and so needs no hello. */
static int open_lent_lane(struct link *link, int fd, uint64_t size)
{
	int err = fifo_open_lent(link, fd, size);

	link->hello_sent = !err;
	return err;
}

/* Takes the call's socket. */
static int connect_server(struct link *link, struct call *call, const struct name_packet *answer,
			  const struct socket_fds *fds)
{
	int err;

	link->named->uid = call->name.user;
	link->pid = call->pid;
	link->foreign = fds->count || call->name.user != geteuid();
	link->trusted &= !link->foreign;
	link_host_unwatch(link->host, call->fd);
	err = named_link_watch(link, call->fd);
	call->fd = -1;
	if (!err)
		err = fds->count ? open_lent_lane(link, fds->fd[0], answer->size) : fifo_open(link);
	if (err) {
		link_drop(link, err, MEMTUG_LOG_ERROR);
		return link_error(link);
	}
	handshake_flush(link);
	if (!link->error)
		handshake_handle_event(link);
	return 0;
}

static int read_answer(struct link_host *host, struct call *call, struct link **link)
{
	struct name_packet answer;
	struct socket_fds fds;
	int err = name_read_answer(&call->name, call->fd, &answer, &fds);

	call->idle_periods = 0;
	if (err == -EAGAIN && !socket_peer_has_exited(call->fd, call->pid))
		return -EINPROGRESS;
	if (!err)
		err = named_link_create(host, answer.id, call->name.text, NULL, link);
	if (!err)
		err = connect_server(*link, call, &answer, &fds);
	socket_fds_close(&fds);
	call_destroy(host, call);
	return err == -EPIPE ? -EAGAIN : err;
}

int link_host_lookup(struct link_host *host, const char *text, uid_t user, struct link **link)
{
	struct call *call;
	struct name name;
	int err = name_init(&name, host->directory, NAME_SERVER, text, user) ?: named_init(host);

	if (err)
		return err;
	if (is_own_name(host, &name))
		return link_find(host, &host->address, link);
	*link = find_live_link(host, &name);
	if (*link)
		return 0;
	call = find_call(host, &name);
	if (!call)
		err = call_create(host, &name, &call);
	return err ? err : read_answer(host, call, link);
}

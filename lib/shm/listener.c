// SPDX-License-Identifier: BSD-2-Clause
/* Accepting the connections to a name, and checking their users and their quotas. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "shm/listener.h"
#include "shm/socket_foreign.h"
#include "util/system.h"

#define PENDING_MAX 32
#define SHARED_QUOTA_MIN 8 /* one process may have all of a smaller quota */

static struct connection *connection_of(struct list *node)
{
	return container_of(node, struct connection, node);
}

static void connection_free(struct connection *connection)
{
	if (connection->foreign)
		socket_discard(&connection->fd);
	else
		socket_close(&connection->fd);
	list_remove(&connection->node);
	free(connection);
}

void connection_close(struct connection *connection)
{
	shutdown(connection->fd, SHUT_RDWR);
	if (connection->foreign && socket_has_unread_output(connection->fd))
		list_append(&connection->all->closing, &connection->node);
	else
		connection_free(connection);
}

void connections_init(struct connections *connections, int poller, void *watch)
{
	*connections = (struct connections){ .poller = poller, .watch = watch };
	list_init(&connections->open);
	list_init(&connections->closing);
}

void connections_sweep(struct connections *connections)
{
	list_for_each(node, &connections->closing)
		if (!socket_has_unread_output(connection_of(node)->fd))
			connection_free(connection_of(node));
}

void connections_destroy(struct connections *connections)
{
	list_for_each(node, &connections->closing)
		connection_free(connection_of(node));
}

int admission_check(const struct admission *admission)
{
	if (admission->uid && !(admission->flags & MEMTUG_ALLOW_USER))
		return fail(-EINVAL, "the options have a uid, but not MEMTUG_ALLOW_USER");
	if (admission->gid && !(admission->flags & MEMTUG_ALLOW_GROUP))
		return fail(-EINVAL, "the options have a gid, but not MEMTUG_ALLOW_GROUP");
	if (admission->uid == (uid_t)-1 || admission->gid == (gid_t)-1)
		return fail(-EINVAL, "-1 is no user, and no group");
	return 0;
}

static int check_user(const struct listener *listener, struct connection *connection)
{
	const struct admission *admission = &listener->admission;
	struct ucred peer;
	int err = socket_credentials(connection->fd, &peer);
	bool own;

	if (err)
		return err;
	own = user_is(peer.uid, listener->name.user);
	connection->pid = peer.pid;
	connection->uid = peer.uid;
	/* The process may have changed its user since it took the name. */
	connection->foreign = !own || peer.uid != geteuid() ||
			      (admission->flags & MEMTUG_LISTEN_DISTRUST);
	if (own || (admission->flags & MEMTUG_ALLOW_ANYONE) ||
	    ((admission->flags & MEMTUG_ALLOW_USER) && user_is(peer.uid, admission->uid)) ||
	    ((admission->flags & MEMTUG_ALLOW_GROUP) &&
	     socket_peer_in_group(connection->fd, peer.gid, admission->gid)))
		return 0;
	return fail(-EACCES, "it does not allow user %u", peer.uid);
}

/* The connections that share a quota with a new one. */
struct rivals {
	uint32_t all; /* that are foreign if it is, and otherwise not */
	uint32_t of_user;
	uint32_t of_process;
};

static void count_rivals(const struct list *list, const struct connection *new,
			 struct rivals *rivals)
{
	list_for_each(node, list) {
		const struct connection *other = connection_of(node);

		if (other->foreign != new->foreign)
			continue;
		rivals->all++;
		rivals->of_user += other->uid == new->uid;
		rivals->of_process += other->pid == new->pid &&new->pid;
	}
}

static int check_quota(const struct listener *listener, const struct connection *connection)
{
	const struct admission *admission = &listener->admission;
	struct rivals rivals = { 0 };

	if (!connection->foreign && admission->max_own == UINT32_MAX)
		return 0;
	count_rivals(&listener->connections->open, connection, &rivals);
	count_rivals(&listener->connections->closing, connection, &rivals);
	if (rivals.of_user >= (connection->foreign ? admission->max_per_user : admission->max_own))
		return fail(-EUSERS, "it has %u connections of this user already", rivals.of_user);
	if (!connection->foreign)
		return 0;
	if (rivals.of_process >= max_u64(admission->max_per_user / 2, SHARED_QUOTA_MIN))
		return fail(-EUSERS, "it has %u connections of this process already",
			    rivals.of_process);
	if (rivals.all >= admission->max_foreign)
		return fail(-EUSERS, "it has %u connections of other users already", rivals.all);
	return 0;
}

/* Takes @fd. The result counts as foreign until its user has been checked. */
static struct connection *connection_create(struct listener *listener, int fd)
{
	struct connection *connection = malloc(sizeof(*connection));

	if (!connection) {
		socket_discard(&fd);
		return NULL;
	}
	*connection =
		(struct connection){ .all = listener->connections, .fd = fd, .foreign = true };
	list_init(&connection->node);
	return connection;
}

static void connection_refuse(struct connection *connection, int err)
{
	name_refuse(connection->fd, err);
	connection_free(connection);
}

struct connection *listener_adopt(struct listener *listener, int fd)
{
	struct connection *connection = connection_create(listener, fd);
	int err;

	if (!connection)
		return NULL;
	err = check_user(listener, connection) ?: check_quota(listener, connection);
	if (err) {
		connection_refuse(connection, err);
		return NULL;
	}
	list_append(&listener->connections->open, &connection->node);
	return connection;
}

static int watch_socket(const struct listener *listener, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = listener->connections->watch };

	if (epoll_ctl(listener->connections->poller, EPOLL_CTL_ADD, fd, &event))
		return fail_epoll("watching a socket");
	return 0;
}

static void end_pending(struct listener *listener, struct connection *connection)
{
	if (!list_linked(&connection->node))
		return;
	epoll_ctl(listener->connections->poller, EPOLL_CTL_DEL, connection->fd, NULL);
	list_remove(&connection->node);
	listener->pending_count--;
}

static void drop_pending(struct listener *listener, struct list *node)
{
	end_pending(listener, connection_of(node));
	connection_free(connection_of(node));
}

/* Returns false if the request has yet to come. Otherwise the connection is no longer the caller's. */
static bool read_request(struct listener *listener, struct connection *connection,
			 listener_serve_fn *serve)
{
	struct name_packet request;
	int err = socket_receive_plain(connection->fd, &request, sizeof(request));

	if (err == -EAGAIN)
		return false;
	end_pending(listener, connection);
	if (err < 0) {
		connection_free(connection);
		return true;
	}
	err = name_check_packet(&listener->name, &request) ?: check_quota(listener, connection);
	if (err) {
		connection_refuse(connection, err);
		return true;
	}
	list_append(&listener->connections->open, &connection->node);
	serve(listener, connection, &request);
	return true;
}

static void handle_accepted(struct listener *listener, int fd, listener_serve_fn *serve)
{
	struct connection *connection = connection_create(listener, fd);
	int err;

	if (!connection)
		return;
	err = check_user(listener, connection);
	if (!err && read_request(listener, connection, serve))
		return;
	if (!err)
		err = watch_socket(listener, fd);
	if (err) {
		connection_refuse(connection, err);
		return;
	}
	list_append(&listener->pending, &connection->node);
	if (++listener->pending_count > PENDING_MAX)
		drop_pending(listener, listener->pending.next);
}

bool listener_poll(struct listener *listener, unsigned int budget, listener_serve_fn *serve)
{
	connections_sweep(listener->connections);
	if (listener->socket.fd < 0)
		return true;
	list_for_each(node, &listener->pending)
		read_request(listener, connection_of(node), serve);
	while (budget--) {
		int fd = socket_accept(listener->socket.fd);

		if (fd < 0) {
			listener->connections->stalled |= fd != -EAGAIN;
			return true;
		}
		handle_accepted(listener, fd, serve);
	}
	return false;
}

int listener_open(struct listener *listener, const struct name *name,
		  const struct admission *admission, struct connections *connections)
{
	int err;

	*listener = (struct listener){ *name, .admission = *admission, .connections = connections };
	list_init(&listener->pending);
	err = name_claim(name, &listener->socket) ?: watch_socket(listener, listener->socket.fd);
	if (err)
		name_release(name, &listener->socket);
	return err;
}

void listener_close(struct listener *listener)
{
	if (listener->socket.fd < 0)
		return;
	list_for_each(node, &listener->pending)
		drop_pending(listener, node);
	epoll_ctl(listener->connections->poller, EPOLL_CTL_DEL, listener->socket.fd, NULL);
	name_release(&listener->name, &listener->socket);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The holder of a name: whom it lets in, and how many. Servers and publishers share this.
 *
 * A connection's user is checked as it is accepted, and it is pending until its request comes. Few
 * may be pending: the oldest gives way, and an honest caller then calls again.
 *
 * A foreign connection counts against its user's quota until it has been closed and the other end
 * has read or dropped all that was sent. Until then the descriptors that it was sent are in flight,
 * and the kernel limits those for this whole user.
 *
 * The caller serializes all calls on the listeners that share a struct connections.
 */
#ifndef SHM_LISTENER_H
#define SHM_LISTENER_H

#include "shm/name.h"
#include "util/list.h"

#define ALLOW_FLAGS (MEMTUG_ALLOW_USER | MEMTUG_ALLOW_GROUP | MEMTUG_ALLOW_ANYONE)

struct admission {
	uint32_t flags; /* ALLOW_FLAGS, and MEMTUG_LISTEN_DISTRUST */
	uid_t uid;
	gid_t gid;
	uint32_t max_own; /* connections that are not foreign */
	uint32_t max_per_user; /* of the others */
	uint32_t max_foreign;
};

/* Those that some listeners have let in. The quotas count them together. */
struct connections {
	struct list open;
	struct list closing;
	int poller; /* an epoll instance */
	void *watch; /* what that reports when listener_poll() has work */
	bool stalled; /* it does, but descriptors are short */
};

struct connection {
	struct list node;
	struct connections *all;
	int fd;
	pid_t pid; /* 0 if it is not visible from this pid namespace */
	uid_t uid;
	bool foreign;
};

struct listener {
	struct name name;
	struct name_socket socket;
	struct admission admission;
	struct connections *connections;
	struct list pending;
	unsigned int pending_count;
};

void connections_init(struct connections *connections, int poller, void *watch);

/* Closes those that no longer count. Call it now and then. */
void connections_sweep(struct connections *connections);

/* Every connection must have been through connection_close(). */
void connections_destroy(struct connections *connections);

/* The poller must no longer be watching its socket. */
void connection_close(struct connection *connection);

/* Checks what the user has asked for. */
int admission_check(const struct admission *admission);

/* Claims the name. Unless this fails, release with listener_close(), which may be repeated. */
int listener_open(struct listener *listener, const struct name *name,
		  const struct admission *admission, struct connections *connections);
void listener_close(struct listener *listener);

/* Takes a connection that has been let in and has asked for the name, and answers or closes it. */
typedef void listener_serve_fn(struct listener *listener, struct connection *connection,
			       const struct name_packet *request);

/* Accepts up to @budget connections, and reads requests. Returns false if more may be waiting. */
bool listener_poll(struct listener *listener, unsigned int budget, listener_serve_fn *serve);

/* Lets in a socket that the holder has connected itself, or closes it and returns null. */
struct connection *listener_adopt(struct listener *listener, int fd);

#endif

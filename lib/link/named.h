/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Links that are made by name: the server's side, and the side that looks the name up.
 *
 *      client                                   server
 *        |-- request: name, id, size ------------>|  checks the user and its quota
 *        |<-- answer: id, [a segment to write] ---|
 *        |<-- hello ------------------------------|
 *        |-- [hello] ---------------------------->|
 *
 * The kernel vouches for both users, so no secret crosses, and neither side learns the other's
 * address. The id that a peer gives could be anybody's. It serves only to match the peer's keys, and
 * the link has a random one of its own. So such a link is never found by address, or taken for a
 * rank's, and each connection is a new one.
 *
 * A foreign client sends no hello, and no descriptor at all. The server lends it the segment that it
 * writes, and so knows that memory's size and kind.
 */
#ifndef LINK_NAMED_H
#define LINK_NAMED_H

#include "link/link.h"
#include "shm/listener.h"

/* One of the host's names. */
struct link_server {
	struct listener listener;
	struct link_host *host;
	struct list node;
	uint32_t timeout_s; /* 0 for none; this and the next are for the layer above */
	uint64_t max_message;
};

struct named_link {
	struct link_server *server; /* null on the side that looked the name up */
	struct connection *connection; /* with @server, until the link lets go of its socket */
	uid_t uid;
	char name[]; /* without @server */
};

/* Made for a host when it first listens or looks up. */
struct link_names {
	struct list servers;
	struct list calls; /* lookups that wait for an answer */
	struct connections connections;
	uint64_t polls; /* changes when a call may have been answered */
};

/* Gives up every name. The clients that have connected stay. */
void link_host_unlisten(struct link_host *host);

/* The server lasts as long as the host. */
int link_host_listen(struct link_host *host, const char *text, const struct admission *admission,
		     struct link_server **result);

/*
 * Takes a lookup as far as it can go now. Returns 0 with the link; -EINPROGRESS if the server has
 * yet to answer; -ENOENT if there is none; -EAGAIN if it is too busy; or an error.
 */
int link_host_lookup(struct link_host *host, const char *text, uid_t user, struct link **link);

/* The rest is for this layer. */

int named_init(struct link_host *host);
void named_destroy(struct link_host *host);

/* The poller has reported a name's socket. Returns whether it has served all that wait. */
bool named_poll(struct link_host *host);

/* Once a period. */
void named_review(struct link_host *host);

/* Makes a link to the endpoint that calls itself @id. It has no lane and no socket yet. */
int named_link_create(struct link_host *host, uint64_t id, const char *name,
		      const struct connection *caller, struct link **result);

/* Gives the link its socket. */
int named_link_watch(struct link *link, int fd);

/* lookup.c: ends the calls that nobody has come back for, or all. */
void lookup_drop_calls(struct link_host *host, bool all);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint that listens keeps for its clients: who has come or gone, and what each costs.
 *
 * A foreign client is guarded. It may be hostile, so nothing here relies on its help:
 *
 * - Memory. Messages that wait for a receive or a handler count against the client and its user, and
 *   not against unexpected_limit, which would hold other peers up. At its share the client is left
 *   unread. What a user's clients leave behind has a budget too, beyond which the most is dropped.
 * - Answers. While many operations on a client have not ended, few more of its messages are read.
 *   Copies of messages to it, from sends that could not wait, have a share too.
 * - Time. A client is disconnected if the oldest thing that some protocol needs from it stands still.
 *
 * shm/listener.h limits its connections, and link/named.h its descriptors and shared memory.
 * The endpoint's lock covers everything here.
 */
#ifndef CORE_SERVER_H
#define CORE_SERVER_H

#include "core/endpoint.h"
#include "link/named.h"

/* A long transfer has moved on once it has covered this much. */
#define PROGRESS_UNIT (UINT64_C(64) << 10)

/* Sums over the guarded clients of one user, whether they are there or have gone. */
struct user_account {
	struct list node;
	uid_t uid;
	uint32_t clients;
	uint64_t held;
	uint64_t owed;
	uint64_t arriving; /* buffers of long active messages */
};

/* What one protocol has been waiting for, and for how many housekeepings. */
struct stall {
	uint64_t mark;
	uint32_t seconds;
};

struct server_client {
	struct memtug_peer *peer;
	struct list event; /* on the endpoint's list while there is something to report */
	bool arrival_reported;
	bool departed;

	/* The rest is for a guarded one. */
	struct user_account *user;
	struct list guarded;
	uint64_t held; /* bytes of messages that wait for a receive or a handler */
	uint64_t owed; /* and of copies of messages to it */
	uint32_t backlog_messages; /* read since its pending operations became many */
	struct stall stalls[PROTOCOLS_MAX]; /* by protocol number; the first is the peer's queue */
};

/* server.c */

void server_init(struct memtug_endpoint *endpoint);

/* As in struct link_ops. */
int server_check_client(struct link *link);
void server_client_arrived(struct link *link);

/* These three take any peer: when it is first found failed, when the user lets go, and last. */
void server_peer_failed(struct memtug_peer *peer);
void server_peer_removed(struct memtug_peer *peer);
void server_peer_destroy(struct memtug_peer *peer);

static inline bool server_has_event(const struct memtug_peer *peer)
{
	return peer->client && list_linked(&peer->client->event);
}

/* guard.c, for guarded peers alone. */

int guard_open(struct server_client *client);
void guard_close(struct server_client *client);

/* Whether to read a record that starts a message. */
bool guard_admits_message(struct memtug_peer *peer);

/* How much the client may hold now. */
uint64_t guard_share(const struct memtug_peer *peer);

/* Whether one more message may be kept. This may fail a peer that has gone. */
bool guard_may_hold(struct memtug_peer *peer);

static inline void guard_charge(struct memtug_peer *peer, uint64_t bytes)
{
	peer->client->held += bytes;
	peer->client->user->held += bytes;
}

static inline void guard_uncharge(struct memtug_peer *peer, uint64_t bytes)
{
	peer->client->held -= bytes;
	peer->client->user->held -= bytes;
}

/* A copy of a message of @length is kept for the client; or has been freed. */
void guard_owe(struct memtug_peer *peer, uint64_t length);
void guard_settle(struct memtug_peer *peer, uint64_t length);

/* Whether those copies are beyond its share; and whether there may be one more all the same. */
bool guard_owes_too_much(const struct memtug_peer *peer);
bool guard_may_owe(const struct memtug_peer *peer);

static inline uint64_t guard_max_message(const struct memtug_peer *peer)
{
	return peer->link.named->server->max_message;
}

/* After a client has gone: brings what its user has left behind within the budget. */
void guard_trim_leftovers(struct memtug_peer *peer);

/* Once a second: disconnects the clients that have kept the endpoint waiting. */
void guard_check_stalls(struct memtug_endpoint *endpoint);

#endif

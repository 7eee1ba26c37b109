/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint that listens keeps for its clients: who has come or gone, and what each costs.
 *
 * A program that only answers never removes a handle, and one that has a handle may use it at any time.
 * So the handle of a client that has gone is not freed behind the program's back. After thousands more of
 * that user's have gone it is given to a new one, and from then on it is never freed at all.
 *
 * A foreign client is guarded. It may be hostile, so nothing here relies on its help:
 *
 * - Memory. Messages that wait for a receive or a handler count against the client and its user, and
 *   not against unexpected_limit, which would hold other peers up. At its share the client is left
 *   unread. What a user's clients leave behind has a budget too, beyond which the most is dropped.
 * - Answers. While many operations on a client have not ended, few more of its messages are read.
 * - Time. A message that is slow, either way, moves to a copy while other work waits, and the program
 *   goes on. Those copies have a budget for each user, beyond which clients that are slow to finish
 *   them are disconnected. So is a client if the oldest thing that some protocol needs from it stands still.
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

/* A message is slow once it has taken this long, and as long again as a copy of what has moved. */
#define SLOW_MS 5

static inline uint64_t guard_patience_ns(uint64_t moved)
{
	return SLOW_MS * NS_PER_MS + moved;
}

/* The clients of one user, whether they are there or have gone. The sums are over guarded ones. */
struct user_account {
	struct list node;
	uid_t uid;
	uint32_t clients;
	struct list past; /* those that have gone, least recently used first */
	uint64_t departures;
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
	struct user_account *user;
	struct list past;
	uint64_t last_use; /* its user's departures then */
	struct list event; /* on the endpoint's list while there is something to report */
	bool arrival_reported;
	bool departed;

	/* The rest is for a guarded one. */
	struct list guarded; /* on the endpoint's list, until it has gone and holds nothing */
	uint64_t held; /* bytes of messages that wait for a receive or a handler */
	uint64_t owed; /* and of copies of unfinished messages, to it and from it */
	uint64_t due; /* by clock_now(): after this it is late with those */
	uint64_t copied_sends; /* among the peer's pending requests */
	uint32_t closing_seconds;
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

/* The peer has gone and its handle stays, or has been used again. This too takes any peer. */
void server_keep_handle(struct memtug_peer *peer);

/* The handle of a past client that a new one of @uid's may have, or null. */
struct memtug_peer *server_find_handle(struct memtug_endpoint *endpoint, uid_t uid);

/* While a close waits for some clients, this lets the others go. */
void server_dismiss_clients(struct memtug_endpoint *endpoint);

static inline bool server_has_event(const struct memtug_peer *peer)
{
	return peer->client && list_linked(&peer->client->event);
}

/* guard.c, for guarded peers alone. */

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

/* Whether those copies are beyond its share. */
bool guard_owes_too_much(const struct memtug_peer *peer);

/* Whether its user may have one more. If not, this disconnects the clients that are late with theirs. */
bool guard_may_owe(const struct memtug_peer *peer);

/* Whether the program has anything to turn to, apart from the messages of @peer, which may be null. */
bool guard_others_wait(const struct memtug_endpoint *endpoint, const struct memtug_peer *peer);

/*
 * As endpoint_wait_as(), for a wait that guarded clients may hold up. It also returns 0 once
 * @give_way, which gets the waiter's argument and the time so far, has found another way on.
 */
int guard_wait(struct memtug_endpoint *endpoint, const struct waiter *waiter,
	       bool (*give_way)(const void *arg, uint64_t waited_ns));

static inline uint64_t guard_max_message(const struct memtug_peer *peer)
{
	return peer->link.named->server->max_message;
}

/* After a client has gone: brings what its user has left behind within the budget. */
void guard_trim_leftovers(struct memtug_peer *peer);

/* Once a second: disconnects the clients that have kept the endpoint waiting. */
void guard_check_stalls(struct memtug_endpoint *endpoint);

#endif

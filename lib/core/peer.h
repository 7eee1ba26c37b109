/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer: a link, the requests that wait to go out on it, and each protocol's state for it.
 *
 * Requests that cannot finish at once wait in @queue, in the order started. What the peer itself has
 * asked for is sent by the protocols, apart from that queue, so two peers whose queues wait for each
 * other still get on.
 */
#ifndef CORE_PEER_H
#define CORE_PEER_H

#include "core/protocol.h"
#include "mem/rkey.h"
#include "util/autotune.h"

struct memtug_peer {
	struct link link;
	struct list queue;
	struct memtug_endpoint *endpoint;
	/* Work that a protocol wants done before the peer's next record. It clears this itself. */
	enum rx_status (*deferred)(struct memtug_peer *peer);
	bool known; /* the user has the handle, so it is theirs to remove */
	bool failure_reported; /* to the endpoint's clients */
	bool handler_told; /* of the failure, since the user was given the handle */
	bool failure_seen; /* by the user, so the close need not tell of it */
	bool unacked; /* a message of the user's may still be on its way to another node */
	bool reused; /* a past client had this handle: see core/server.h */
	bool reserved; /* the head of the queue keeps the place of a message that is being built */
	void *state[PROTOCOLS_MAX]; /* by protocol number */
	void *context;
	uint64_t pending; /* requests that have not ended, or not had their callback */
	uint64_t fences; /* in the queue: while there are any, no operation may overtake it */
	struct autotune
		record_stores[2]; /* by "gathered"; the alternative is non-temporal stores */
	unsigned int first_sender; /* which of the endpoint's senders goes first next time */
	int flush_error;
	uint32_t flushed_head; /* where the link's tx stood at the last flush */
	uint32_t unflushed; /* contiguous gets and puts by cma since then */

	struct list sending; /* on the endpoint's lists of these names */
	struct list faulty;
	struct rkey_owner owner;
	struct server_client *client; /* null unless it looked this endpoint up by name */
	uid_t own_uid; /* this process's when it made the handle, and so any unnamed peer's */
	uint64_t queue_moves; /* changes whenever the head of @queue gets any further */
};

static inline struct memtug_peer *link_peer(const struct link *link)
{
	return container_of(link, struct memtug_peer, link);
}

static inline int fail_reserved(void)
{
	return fail(-EBUSY, "a reservation is open on the peer");
}

extern const struct link_ops peer_link_ops;

/* As memtug_peer_add(), but the handle does not become the user's. */
int peer_find(struct memtug_endpoint *endpoint, const void *address, size_t size,
	      struct memtug_peer **peer);

/* Connects, so that the peer's end is seen. Returns whether it can still send. */
bool peer_watch(struct memtug_peer *peer);

/* Whether any peer, connected or not, can still send. */
bool peers_remain(struct memtug_endpoint *endpoint);

/*
 * A protocol has let go of the peer. If that has failed, it can be freed; or else the user has just
 * been given its handle, and has yet to hear of the failure.
 */
static inline void peer_release(struct memtug_peer *peer)
{
	if (peer->link.error && (!peer->handler_told || peer->client))
		list_include(&peer->link.host->changed, &peer->link.changed);
}

/* flush.c: returns the error that the next flush would, and forgets it. */
int peer_take_flush_error(struct memtug_peer *peer);

/* Ends every operation of a peer whose link has failed. */
void peer_cancel(struct memtug_peer *peer);

/* Cancels, reports the failure, releases what can be, and frees a peer that the user never had. */
void peer_reap(struct memtug_peer *peer);
void peer_destroy(struct memtug_peer *peer);

/* Whether a protocol has something of the peer's for the user. */
bool peer_is_referenced(struct memtug_peer *peer);

/* As memtug_peer_disconnect(), with @err and memtug_last_error() as the peer's failure. */
void peer_disconnect(struct memtug_peer *peer, int err);

/* Whether the peer may still be writing to a user's buffer, on a path that cannot be cut off. */
bool peer_may_write(struct memtug_peer *peer);

/* Whether the peer may map this side's arenas, and write by paths that cannot be cut off. */
bool peer_may_map(const struct memtug_peer *peer);

/* Like the link's own flag, but also for a peer on another node. */
bool peer_is_trusted(const struct memtug_peer *peer);

/* A buffer for another node to read. Only a trusted peer gets a cached, and so wider, registration. */
struct mem_span peer_exposed_span(const struct memtug_peer *peer, void *start, uint64_t length);

/* Connects, so that the owner's pid is known, and then does as rkey_open(). */
int peer_open_rkey(struct memtug_peer *peer, struct rkey *rkey, const struct rkey_wire *key,
		   bool once);

/* The error to report for @err from a region of the peer's: the peer's own, if it has gone. */
int peer_map_error(struct memtug_peer *peer, int err);

#endif

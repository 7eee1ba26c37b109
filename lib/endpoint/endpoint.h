/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Endpoints and peers, as the files of this layer share them.
 *
 * Nothing here takes a lock: an endpoint belongs to one thread at a time. The user's code runs only
 * from progress and from close, with @in_callback set. It may start operations, so nothing that it
 * could be holding is freed under it: a failure only marks a link, and progress clears up later.
 *
 * A peer's operations that cannot finish at once wait in one queue, in the order started. What the
 * peer itself has asked for is answered from elsewhere, ahead of that queue, so two peers whose
 * queues wait for each other still get on.
 */
#ifndef ENDPOINT_ENDPOINT_H
#define ENDPOINT_ENDPOINT_H

#include "copy/uring.h"
#include "link/fifo.h"
#include "region/reach.h"

struct handler {
	memtug_handler_fn fn;
	void *arg;
};

/* Kept from the last long message, so that the next takes no page faults. */
struct spare_buffer {
	char *data;
	uint64_t size;
	bool used; /* since the last chores */
};

struct memtug_endpoint {
	struct link_host host;
	bool in_callback;
	bool closed;
	struct list sending; /* peers that have something to send */
	struct list ended; /* requests whose callbacks have yet to run */
	struct list faulty; /* peers that have an error for the next flush */
	uint64_t pending; /* operations that have not ended, or not had their callback */
	uint64_t chores_due;
	struct uring uring;
	struct spare_buffer spare;
	struct list spare_requests;
	uint64_t requests; /* made so far, spare or not */
	uint64_t users; /* the handle itself, requests in use and counters: they outlive a close */
	struct config config;
	struct device device;
	struct registry registry;
	struct holder holder;
	struct handler handlers[MEMTUG_AM_IDS];
	bool warned[MEMTUG_AM_IDS]; /* of a message that waits for the handler */
	char obstacle[ERROR_TEXT_MAX];
};

struct memtug_peer {
	struct link link;
	struct list queue;
	struct memtug_endpoint *endpoint;
	struct inbox *inbox; /* a long message on its way in */
	bool known; /* the user has the handle, so it is theirs to remove */
	void *context;
	uint64_t reserved_length;
	uint64_t pending;
	uint64_t transfers; /* gets and puts among those */
	uint64_t transfers_out; /* of which, those that have left the queue */
	uint64_t fences; /* in the queue */
	struct relay *relay; /* the copy path, once it is used */
	bool owes_taken; /* the peer waits to hear how its offer ended: @taken */
	int32_t taken;
	unsigned int first_source; /* which kind of traffic to it goes first */
	int flush_error;
	struct list sending;
	struct list faulty;
	struct list remotes;
	struct owner owner;
};

struct memtug_remote {
	struct reach reach;
	struct memtug_peer *peer;
	uint64_t users; /* the handle itself, and queued transfers */
	struct list node;
};

/*
 * What a peer may still send in this progress call, in bytes. A record or a batch of pieces costs
 * at least STEP_COST, and one that overdraws the budget still goes.
 */
#define BUDGET (INT64_C(512) << 10)
#define STEP_COST 4096

static inline void budget_spend(int64_t *budget, uint64_t bytes)
{
	*budget -= (int64_t)max_u64(bytes, STEP_COST);
}

/* What became of an incoming record. */
enum verdict {
	VERDICT_DONE,
	VERDICT_WAIT, /* leave it where it is, and look again later */
	VERDICT_CORRUPT,
};

static inline struct memtug_peer *link_peer(const struct link *link)
{
	return container_of(link, struct memtug_peer, link);
}

static inline void peer_wants_to_send(struct memtug_peer *peer)
{
	list_include(&peer->endpoint->sending, &peer->sending);
}

/* endpoint.c */
void endpoint_put(struct memtug_endpoint *endpoint);

static inline int fail_in_callback(void)
{
	return fail(-EDEADLK, "a handler or a callback cannot wait, make progress or close");
}

static inline int fail_handler_id(unsigned int id)
{
	return fail(-EINVAL, "handler id %u is not below %u", id, MEMTUG_AM_IDS);
}

static inline int fail_reserved(void)
{
	return fail(-EBUSY, "a reservation is open on the peer");
}

static force_inline int remote_check_right(const struct memtug_remote *remote, bool write)
{
	if (likely(remote->reach.key.access & (write ? MEMTUG_ACCESS_WRITE : MEMTUG_ACCESS_READ)))
		return 0;
	return fail(-EACCES, "the region was not registered for %s", write ? "put" : "get");
}

/* chores.c */
#define CHORES_NS (1000 * NS_PER_MS)
void endpoint_do_chores(struct memtug_endpoint *endpoint);

/* peer.c */
extern const struct link_ops peer_link_ops;
void peer_destroy(struct memtug_peer *peer);

/* Ends every operation of a peer whose link has failed. */
void peer_cancel(struct memtug_peer *peer);

/* Cancels, releases what can be, and frees a peer that nobody knows. */
void peer_clear_up(struct memtug_peer *peer);

/* Sends a record of at most FIFO_CONTROL_MAX bytes, if there is room. */
bool peer_send_control(struct memtug_peer *peer, uint8_t kind, uint8_t id, const void *data,
		       uint32_t length);

/* Connects, so that the owner's pid is known, and opens @reach. */
int peer_reach(struct memtug_peer *peer, struct reach *reach, const struct key *key, bool brief);

/* The error to report for @err from a region of the peer's: the peer's own, if it has gone. */
int peer_blame(struct memtug_peer *peer, int err);

/* remote.c */
void remote_put(struct memtug_remote *remote);

/* wait.c: makes progress until @over says so. Returns 0, -ETIMEDOUT or -EDEADLK. */
int endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms, bool (*over)(const void *arg),
		  const void *arg);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Endpoints and peers, as the files of this layer share them.
 *
 * Every public call opens with guard_endpoint(), which does nothing unless the endpoint is shared.
 * The user's code runs only from progress and from close, with @in_callback set. It may start
 * operations, so nothing that it could be holding is freed under it: a failure only marks a link,
 * and progress clears up later.
 *
 * A peer's operations that cannot finish at once wait in one queue, in the order started. What the
 * peer itself has asked for is answered from elsewhere, ahead of that queue, so two peers whose
 * queues wait for each other still get on.
 */
#ifndef CORE_ENDPOINT_H
#define CORE_ENDPOINT_H

#include "mem/uring.h"
#include "core/client.h"
#include "util/autotune.h"
#include "core/lock.h"
#include "core/copy.h"
#include "link/fifo.h"
#include "util/fd.h"
#include "mem/rkey.h"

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
	struct endpoint_lock *lock; /* null unless threads may share it */
	bool in_callback;
	bool closed;
	bool peers_skipped; /* a progress call has left some peers for the next */
	struct list sending; /* peers that have something to send */
	struct list ended; /* requests whose callbacks have yet to run */
	struct list busy_clients;
	uint64_t pending; /* operations on peers that have not ended, or not had their callback */
	uint64_t events; /* changes whenever something happens that a thread may be waiting for */
	uint64_t productive_runs; /* progress calls that did something */
	uint64_t housekeeping_due;
	struct tagged *tagged;
	struct memtug_request
		*spare_requests; /* a stack, since the last is likeliest to be cached */
	uint64_t users; /* the handle itself, held requests and counters: they outlive a close */
	struct uring uring;
	unsigned int watchers; /* clients and waits that look at words which peers write */
	unsigned int pollers; /* waits among those for a word that anybody may write */
	struct config config;

	struct memtug_request **request_table; /* all that were made, spare or not */
	uint64_t requests;
	uint64_t offers_made;
	struct list faulty; /* peers that have an error for the next flush */
	struct list clients;
	struct list bulk_puts; /* from other nodes, being read into regions */
	memtug_failure_fn on_failure;
	void *failure_arg;
	struct spare_buffer spare;
	struct autotune_by_size gauges[2]; /* indexed by "exchange" */
	struct device device;
	struct registry registry;
	struct rkey_context rkeys;
	struct handler handlers[MEMTUG_AM_IDS];
	bool in_place[MEMTUG_AM_IDS];
	bool warned[MEMTUG_AM_IDS]; /* of a message that waits for the handler */
};

/* A peer's offered messages, by state: see fetch.h. */
struct fetches {
	struct list offered; /* they have no buffer yet */
	struct list started; /* the first is being chosen for, or is shared */
	struct list pulls; /* in the order asked */
	struct list reachable; /* pulls that this side could copy for itself */
	struct list hauls; /* being read from another node */
	struct list answers; /* ended, but the peer has yet to be told */
	void *by_id; /* a search tree of some that are offered */
	uint64_t silent_since; /* when pushes were first found wanting, or 0 */
	uint32_t serial; /* of the last invitation */
};

/* A tagged message that is coming in parts, to a receive or else to the unexpected queue. */
struct tagged_arrival {
	struct memtug_request *receive;
	struct memtug_claim *message;
	uint64_t filled;
	uint64_t length;
};

struct memtug_peer {
	struct link link;
	struct list queue;
	struct memtug_endpoint *endpoint;
	struct inbox *inbox; /* a long active message on its way in */
	struct tagged_arrival arrival;
	bool known; /* the user has the handle, so it is theirs to remove */
	bool failure_reported; /* its failure has been reported */
	void *context;
	uint64_t reserved_length;
	uint64_t pending;
	uint64_t transfers; /* gets, puts and atomics among those */
	uint64_t transfers_out; /* of which, those that have left the queue */
	uint64_t fences; /* in the queue */
	struct relay *relay; /* the copy path, once it is used */
	struct fetches fetches;
	struct list offers; /* tagged sends that wait for their receive */
	struct list duties; /* offers for which there is something to send */
	struct assist *assist; /* the offer that this side is helping to copy */
	struct autotune record_stores;
	struct autotune assist_stores;
	unsigned int first_source; /* which kind of traffic to it goes first */
	int flush_error;
	struct list sending;
	struct list faulty;
	struct list throttled;
	struct list remotes;
	struct rkey_owner owner;
};

struct memtug_remote {
	struct rkey rkey;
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
#define PEERS_MAX 64 /* in one stage of a progress call */

static inline void budget_spend(int64_t *budget, uint64_t bytes)
{
	*budget -= (int64_t)max_u64(bytes, STEP_COST);
}

/* What became of an incoming record. */
enum rx_status {
	RX_DONE,
	RX_RETRY, /* leave it where it is, and look again later */
	RX_CORRUPT,
};

static inline struct memtug_peer *link_peer(const struct link *link)
{
	return container_of(link, struct memtug_peer, link);
}

static inline void peer_schedule_send(struct memtug_peer *peer)
{
	list_include(&peer->endpoint->sending, &peer->sending);
}

static force_inline struct memtug_endpoint *endpoint_lock(const struct memtug_endpoint *endpoint)
{
	if (likely(!endpoint->lock))
		return NULL;
	lock_acquire((struct memtug_endpoint *)endpoint);
	return (struct memtug_endpoint *)endpoint;
}

static force_inline void endpoint_unlock(struct memtug_endpoint *const *locked)
{
	if (unlikely(*locked))
		lock_release(*locked);
}

/* Holds a shared endpoint's lock until the end of the scope. */
#define guard_endpoint(endpoint)             \
	struct memtug_endpoint *const locked \
		__attribute__((cleanup(endpoint_unlock), unused)) = endpoint_lock(endpoint)

/* These two go around the user's code, and around a sleep. */
static force_inline unsigned int endpoint_drop_lock(struct memtug_endpoint *endpoint)
{
	return unlikely(endpoint->lock) ? lock_drop(endpoint) : 0;
}

static force_inline void endpoint_retake_lock(struct memtug_endpoint *endpoint, unsigned int depth)
{
	if (unlikely(depth))
		lock_retake(endpoint, depth);
}

/* Whether the caller is a handler or a callback, as opposed to another thread that runs one. */
static inline bool endpoint_in_callback(const struct memtug_endpoint *endpoint)
{
	return endpoint->in_callback &&
	       (!endpoint->lock || pthread_equal(endpoint->lock->runner, pthread_self()));
}

static inline bool endpoint_in_own_thread(const struct memtug_endpoint *endpoint)
{
	return endpoint->lock->has_thread &&
	       pthread_equal(endpoint->lock->thread, pthread_self());
}

/* Whether this is a forked child, in which a thread that is not there may hold the lock. */
static inline bool endpoint_lock_is_lost(const struct memtug_endpoint *endpoint)
{
	return unlikely(endpoint->lock) && endpoint->lock->generation != fork_generation();
}

static inline void endpoint_disarm(struct memtug_endpoint *endpoint)
{
	if (endpoint->lock)
		lock_disarm(endpoint);
	else
		link_host_disarm(&endpoint->host);
}

/* endpoint.c */
void endpoint_free(struct memtug_endpoint *endpoint);

/* A shared endpoint is freed by the unlock that follows. */
static inline void endpoint_put(struct memtug_endpoint *endpoint)
{
	if (unlikely(!--endpoint->users) && !endpoint->lock)
		endpoint_free(endpoint);
}

/* Waits until no other thread is in progress. Returns -EDEADLK if this one is. */
int endpoint_quiesce(struct memtug_endpoint *endpoint);

/* progress.c: the body of a progress call. The caller holds the lock, and is no callback. */
int endpoint_progress(struct memtug_endpoint *endpoint);

/* The same, when nobody else is in progress, without disarming. */
int endpoint_run(struct memtug_endpoint *endpoint);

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
	if (likely(remote->rkey.key.access & (write ? MEMTUG_ACCESS_WRITE : MEMTUG_ACCESS_READ)))
		return 0;
	return fail(-EACCES, "the region was not registered for %s", write ? "put" : "get");
}

/* chores.c */
#define HOUSEKEEPING_NS (1000 * NS_PER_MS)
void endpoint_housekeeping(struct memtug_endpoint *endpoint);

/* conduit.c: opens those that the settings name. */
int conduits_open(struct memtug_endpoint *endpoint);

/* The number by which a link knows a conduit of the endpoint's, or -EINVAL. */
int conduit_via(const struct memtug_endpoint *endpoint, const struct memtug_conduit *conduit);

/* peer.c */
extern const struct link_ops peer_link_ops;
void peer_destroy(struct memtug_peer *peer);

/* Ends every operation of a peer whose link has failed. */
void peer_cancel(struct memtug_peer *peer);

/* Cancels, reports the failure, releases what can be, and frees a peer that nobody knows. */
void peer_reap(struct memtug_peer *peer);

/* Sends a record of at most FIFO_CONTROL_MAX bytes, if there is room. */
bool peer_send_control(struct memtug_peer *peer, uint8_t kind, uint8_t id, const void *data,
		       uint32_t length);

/* Connects, so that the owner's pid is known, and opens @rkey. */
int peer_open_rkey(struct memtug_peer *peer, struct rkey *rkey, const struct rkey_wire *key, bool brief);

/* The error to report for @err from a region of the peer's: the peer's own, if it has gone. */
int peer_map_error(struct memtug_peer *peer, int err);

/* remote.c */
void remote_put(struct memtug_remote *remote);

/* For text that a call hands out: this thread's own, of ERROR_TEXT_MAX bytes. */
char *obstacle_text(void);

/*
 * wait.c: makes progress, and sleeps, until @over says so. That runs with the lock held, which the
 * caller must have taken. Returns 0, -ETIMEDOUT or -EDEADLK.
 */
int endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms, bool (*over)(const void *arg),
		  const void *arg);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint: its links, its memory, its requests, and the protocols that run on them.
 *
 * Every public call opens with guard_endpoint(), which locks a shared endpoint and refuses a forked
 * child. The user's code runs only from progress and from close, with @in_callback set. It may start
 * operations, so nothing that it could be holding is freed under it: a failure only marks a link,
 * and progress cleans up later.
 */
#ifndef CORE_ENDPOINT_H
#define CORE_ENDPOINT_H

#include "core/client.h"
#include "core/lock.h"
#include "core/peer.h"
#include "core/wait.h"
#include "mem/uring.h"
#include "util/cancel.h"
#include "util/fd.h"
#include "util/fork.h"
#include "util/signals.h"

#define PEERS_MAX 64 /* served by one stage of a progress call */
#define HOUSEKEEPING_NS (1000 * NS_PER_MS)

struct memtug_endpoint {
	struct link_host host;
	struct endpoint_lock *lock; /* null unless threads may share it */
	unsigned int exclusive_in; /* the generation that made it, unless it has a lock */
	bool in_callback;
	bool closing; /* it still sends, but takes no more messages */
	bool closed;
	bool peers_skipped; /* a progress call has left some peers for the next */
	struct list sending; /* peers that have something to send */
	struct list ended; /* requests whose callbacks have yet to run */
	struct list busy_clients;
	uint64_t pending; /* what a flush waits for: mostly the sum of the peers' counts */
	uint64_t events; /* changes whenever something happens that a thread may be waiting for */
	uint64_t productive_runs; /* progress calls that did something */
	uint64_t housekeeping_due;
	/* A stack, since the last is likeliest to be cached. */
	struct memtug_request *spare_requests;
	uint64_t users; /* the handle itself, held requests and counters: they outlive a close */
	struct uring uring;
	unsigned int watchers; /* clients and waits that look at words which peers write */
	unsigned int pollers; /* waits among those for a word that anybody may write */
	void *state[PROTOCOLS_MAX]; /* by protocol number */
	struct config config;

	struct memtug_request **request_table; /* all that were made, spare or not */
	uint64_t requests;
	uint64_t request_size;
	uint64_t request_ids; /* how many have been given out */
	struct list faulty; /* peers that have an error for the next flush */
	struct list clients;
	memtug_failure_fn on_failure;
	void *failure_arg;
	memtug_wait_hook_fn wait_hook;
	void *wait_hook_arg;
	unsigned int handlers; /* that the user has set for messages */
	unsigned int short_polls; /* left before memtug_endpoint_poll() must do all its work */
	unsigned int waits; /* calls that are in endpoint_wait_as() */
	uint64_t self_copies; /* pending sends to itself that the user was told had ended */
	unsigned int memory_holds; /* see memtug_memory_hold(); each is also among @users */
	bool memory_kept; /* the close has ended, and left the memory to those holds */
	bool address_given; /* to the user, so that anybody may connect */
	struct list client_events; /* these four are for core/server.h */
	struct list guarded_clients;
	struct list user_accounts;
	bool client_events_wanted;
	bool lost_peer; /* some peer has failed */
	/* For a job: connects to one more rank, and returns false once none is left. */
	bool (*watch_next_peer)(void *arg);
	void *watch_arg;

	atomic_uint interrupts; /* calls of memtug_endpoint_interrupt(), which takes no lock */
	unsigned int interrupts_taken; /* those that have ended a wait */
	int interrupt_fd;
	struct signal_filter signals;

	struct list open; /* among the process's endpoints: see exit.c */
	pthread_t thread; /* that opened it */
	bool changed_threads; /* another has made progress on it */

	struct device device;
	struct registry registry;
	struct rkey_context rkeys;

	const struct protocol *const *protocols; /* ends with null */
	peer_send_fn senders[PROTOCOLS_MAX + 1]; /* the protocols', and then the peer's queue */
	unsigned int sender_count;
	const struct record_handler *records[RECORD_KINDS];
	record_batch_fn batches[UINT8_MAX + 1]; /* by any kind that a ring can hold */
};

/* endpoint.c. Release with memtug_endpoint_close(). It has no conduit and no thread yet. */
int endpoint_create(const struct memtug_options *options, const struct protocol *const *protocols,
		    struct memtug_endpoint **result);
void endpoint_free(struct memtug_endpoint *endpoint);

/* A shared endpoint is freed by the unlock that follows. */
static inline void endpoint_put(struct memtug_endpoint *endpoint)
{
	if (unlikely(!--endpoint->users) && !endpoint->lock)
		endpoint_free(endpoint);
}

/* Waits until no other thread is in progress. Returns -EDEADLK if this one is. */
int endpoint_quiesce(struct memtug_endpoint *endpoint);

/* close.c: stops taking messages, and finishes the operations that only a flush would report. */
void endpoint_drain(struct memtug_endpoint *endpoint, uint64_t limit_ms);
bool endpoint_needs_drain(const struct memtug_endpoint *endpoint);

/* close.c: the first error of an operation that has been reported in no other way, or 0. */
int endpoint_take_loss(struct memtug_endpoint *endpoint);

/* exit.c: whether exit() is to drain the endpoint. The caller does not hold its lock. */
void endpoint_exit_register(struct memtug_endpoint *endpoint);
void endpoint_exit_unregister(struct memtug_endpoint *endpoint);

/* protocol.c: enters the protocols in the endpoint's tables. */
void protocols_register(struct memtug_endpoint *endpoint, const struct protocol *const *protocols);

/*
 * Each allocates a zeroed object, with the state of every protocol behind it, or returns null. The
 * second uses the memory of @old, if there is one.
 */
struct memtug_endpoint *protocols_alloc_endpoint(const struct protocol *const *protocols);
struct memtug_peer *protocols_alloc_peer(const struct protocol *const *protocols,
					 struct memtug_peer *old);

/* progress.c: the body of a progress call. The caller holds the lock, and is no callback. */
int endpoint_progress(struct memtug_endpoint *endpoint);

/* The same, when nobody else is in progress, without disarming. */
int endpoint_run(struct memtug_endpoint *endpoint);

/* housekeeping.c */
void endpoint_housekeeping(struct memtug_endpoint *endpoint);

/* Opens the module if the endpoint lacks it, and it has been loaded meanwhile. */
void endpoint_seek_module(struct memtug_endpoint *endpoint);

static inline bool endpoint_is_interrupted(const struct memtug_endpoint *endpoint)
{
	return atomic_load_explicit(&endpoint->interrupts, memory_order_relaxed) !=
	       endpoint->interrupts_taken;
}

/* Whether a call needs no lock and no refusal. A path with no guard_endpoint() must ask this. */
static force_inline bool endpoint_is_exclusive(const struct memtug_endpoint *endpoint)
{
	return generation_is_current(endpoint->exclusive_in);
}

/* Whether this is a forked child, which lacks the endpoint's mappings and must leave it alone. */
static inline bool endpoint_inherited(const struct memtug_endpoint *endpoint)
{
	return registry_inherited(&endpoint->registry);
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
#define guard_own_endpoint(endpoint)         \
	struct memtug_endpoint *const locked \
		__attribute__((cleanup(endpoint_unlock), unused)) = endpoint_lock(endpoint)

/* The same, but in a forked child it runs the statement @refuse, which must leave the scope. */
#define guard_endpoint(endpoint, refuse)                                                         \
	struct memtug_endpoint *locked __attribute__((cleanup(endpoint_unlock), unused)) = NULL; \
	do {                                                                                     \
		if (likely(endpoint_is_exclusive(endpoint)))                                     \
			break;                                                                   \
		if (endpoint_inherited(endpoint))                                                \
			refuse;                                                                  \
		locked = endpoint_lock(endpoint);                                                \
	} while (0)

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

static inline int fail_in_callback(void)
{
	return fail(-EDEADLK, "a handler or a callback cannot wait, make progress or close");
}

static inline bool endpoint_in_progress_thread(const struct memtug_endpoint *endpoint)
{
	return endpoint->lock->has_thread && pthread_equal(endpoint->lock->thread, pthread_self());
}

/* Whether another thread of the program could use the endpoint during a wait. It may be slow. */
static inline bool endpoint_has_other_users(const struct memtug_endpoint *endpoint)
{
	return endpoint->lock && !program_has_one_thread(endpoint);
}

static inline void endpoint_disarm(struct memtug_endpoint *endpoint)
{
	if (endpoint->lock)
		lock_disarm(endpoint);
	else
		link_host_disarm(&endpoint->host);
}

#endif

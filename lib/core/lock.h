/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What lets threads share an endpoint: one lock, which every public call takes.
 *
 * The lock is recursive, so that upper layers can use public calls. It is dropped entirely around the
 * user's handlers and callbacks, and while a thread sleeps. A handler may already start any operation,
 * so another thread that does so meanwhile breaks nothing. Only one thread at a time is in progress.
 *
 * Of the threads that wait, one leads: it makes progress, and sleeps on the poller. The rest follow,
 * each on a semaphore. Whoever unlocks after changing something wakes both kinds. A thread that
 * sleeps on the endpoint's descriptor, in the user's own event loop, is woken then too, and when
 * nobody is left to lead.
 *
 * Cancellation is off for a thread from when it takes the lock until its public call returns, unless
 * the program has promised MEMTUG_ENDPOINT_NO_CANCEL.
 *
 * Documentation/architecture.md has the lock order.
 */
#ifndef CORE_LOCK_H
#define CORE_LOCK_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "util/list.h"

struct memtug_endpoint;

#define LOCK_CANCELLABLE (1u << 31) /* in a depth: the thread had cancellation on */

struct follower {
	struct list node;
	sem_t woken;
};

struct endpoint_lock {
	_Atomic pthread_t holder;
	atomic_int mutex; /* a futex */
	struct list followers; /* that have yet to be woken */
	atomic_uint contenders;
	unsigned int depth;
	pthread_t runner; /* the thread that is in progress */
	uint64_t events_seen;
	uint64_t calls; /* of progress, by the program's own threads */
	bool led;
	bool thread_leads; /* the leader is the progress thread */
	bool sleeping; /* the leader is in the poller */
	bool just_armed; /* by this holder, so that its unlock does not undo that */
	bool fd_in_use; /* @fd_sleeper has armed it, to sleep on the descriptor */
	bool fd_kicked; /* it has been kicked, and has yet to come back */
	pthread_t fd_sleeper;
	bool has_thread;
	bool stopping;
	pthread_t thread;
};

int lock_create(struct memtug_endpoint *endpoint);
void lock_destroy(struct endpoint_lock *lock);

void lock_acquire(struct memtug_endpoint *endpoint);

/* Frees the endpoint if the last of its users has gone. */
void lock_release(struct memtug_endpoint *endpoint);

/* Drops every level of the lock, and takes them again. */
unsigned int lock_drop(struct memtug_endpoint *endpoint);
void lock_retake(struct memtug_endpoint *endpoint, unsigned int depth);

/* Like lock_drop(), for a thread that has made no work since it was last resumed. */
unsigned int lock_drop_idle(struct memtug_endpoint *endpoint);

/* Does what an unlock would for the threads that wait. */
void lock_notify_waiters(struct memtug_endpoint *endpoint);

/* The caller is back in the library, if it was asleep on the descriptor. */
void lock_fd_sleeper_back(struct endpoint_lock *lock);

/* Lets in any thread that is waiting for the lock. */
void lock_yield(struct memtug_endpoint *endpoint);

/* These go around follower_sleep(). The first drops the lock, and the second takes it again. */
unsigned int lock_start_following(struct memtug_endpoint *endpoint, struct follower *follower);
void lock_stop_following(struct memtug_endpoint *endpoint, struct follower *follower,
			 unsigned int depth);

/* Sleeps until something may have changed or the monotonic time is @until_ns. Returns 0 or -EINTR. */
int follower_sleep(struct follower *follower, uint64_t until_ns);
void lock_wake_followers(struct endpoint_lock *lock);

/* Drops the lock until something may have changed. */
void lock_await_event(struct memtug_endpoint *endpoint);

/* Disarms the endpoint, and wakes the leader if that is asleep. */
void lock_disarm(struct memtug_endpoint *endpoint);

/* thread.c: whether the program has no thread but the caller. It reads /proc, so it is slow. */
bool program_has_one_thread(const struct memtug_endpoint *endpoint);

/* thread.c: the progress thread. The caller of the second must not hold the lock. */
int progress_thread_start(struct memtug_endpoint *endpoint);
void progress_thread_stop(struct memtug_endpoint *endpoint);

#endif

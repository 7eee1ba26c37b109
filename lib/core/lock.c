// SPDX-License-Identifier: BSD-2-Clause
/* The lock of a shared endpoint. */
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/endpoint.h"

int lock_create(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock;
	int err = link_host_add_eventfd(&endpoint->host);

	if (err)
		return err;
	lock = calloc(1, sizeof(*lock));
	if (!lock)
		return fail(-ENOMEM, "no memory for an endpoint");
	list_init(&lock->followers);
	endpoint->exclusive_in = GENERATION_NONE;
	endpoint->lock = lock;
	return 0;
}

void lock_destroy(struct endpoint_lock *lock)
{
	free(lock);
}

static void set_holder(struct endpoint_lock *lock, pthread_t holder, unsigned int depth)
{
	atomic_store_explicit(&lock->holder, holder, memory_order_relaxed);
	lock->depth = depth;
}

/* Every message takes the lock several times, and this costs a fifth of what a pthread mutex does. */
enum mutex_state {
	MUTEX_FREE,
	MUTEX_HELD,
	MUTEX_AWAITED,
};

static noinline void mutex_futex(struct endpoint_lock *lock, int operation, int value)
{
	int saved = errno;

	syscall(SYS_futex, &lock->mutex, operation, value, NULL);
	errno = saved;
}

static noinline void mutex_await(struct endpoint_lock *lock)
{
	atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
	while (atomic_exchange_explicit(&lock->mutex, MUTEX_AWAITED, memory_order_acquire) !=
	       MUTEX_FREE)
		mutex_futex(lock, FUTEX_WAIT_PRIVATE, MUTEX_AWAITED);
	atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
}

static force_inline void mutex_lock(struct endpoint_lock *lock)
{
	int expected = MUTEX_FREE;

	if (unlikely(!atomic_compare_exchange_strong_explicit(&lock->mutex, &expected, MUTEX_HELD,
							      memory_order_acquire,
							      memory_order_relaxed)))
		mutex_await(lock);
}

/* The next holder may free the lock before the wake-up, which then only passes its address. */
static force_inline void mutex_unlock(struct endpoint_lock *lock)
{
	if (unlikely(atomic_exchange_explicit(&lock->mutex, MUTEX_FREE, memory_order_release) ==
		     MUTEX_AWAITED))
		mutex_futex(lock, FUTEX_WAKE_PRIVATE, 1);
}

void lock_retake(struct memtug_endpoint *endpoint, unsigned int depth)
{
	struct endpoint_lock *lock = endpoint->lock;

	mutex_lock(lock);
	set_holder(lock, pthread_self(), depth);
}

void lock_acquire(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock = endpoint->lock;
	pthread_t self = pthread_self();
	int state = PTHREAD_CANCEL_DISABLE;

	if (pthread_equal(atomic_load_explicit(&lock->holder, memory_order_relaxed), self)) {
		lock->depth++;
		return;
	}
	if (!(endpoint->config.flags & MEMTUG_ENDPOINT_NO_CANCEL))
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	mutex_lock(lock);
	set_holder(lock, self, state == PTHREAD_CANCEL_ENABLE ? LOCK_CANCELLABLE + 1 : 1);
}

void lock_wake_followers(struct endpoint_lock *lock)
{
	while (!list_empty(&lock->followers))
		sem_post(&container_of(list_pop(&lock->followers), struct follower, node)->woken);
}

void lock_disarm(struct memtug_endpoint *endpoint)
{
	if (link_host_armed(&endpoint->host))
		link_host_disarm(&endpoint->host);
	if (endpoint->lock->sleeping)
		link_host_signal(&endpoint->host);
}

void lock_fd_sleeper_back(struct endpoint_lock *lock)
{
	if (lock->fd_in_use && pthread_equal(lock->fd_sleeper, pthread_self()))
		lock->fd_in_use = lock->fd_kicked = false;
}

/* Work that a sleeper has not allowed for, or that may already be done. */
static bool has_new_work(const struct memtug_endpoint *endpoint)
{
	const struct link_host *host = &endpoint->host;

	return !list_empty(&endpoint->sending) || !list_empty(&host->changed) ||
	       !list_empty(&host->blocked) || !list_empty(&host->unsent) || endpoint->uring.busy ||
	       !list_empty(&endpoint->busy_clients);
}

/* Before the lock is dropped in any way. A thread that is @idle has made no work. */
static void notify_waiters(struct memtug_endpoint *endpoint, bool idle)
{
	struct endpoint_lock *lock = endpoint->lock;
	bool changed = endpoint->events != lock->events_seen;
	struct link_host *host = &endpoint->host;

	lock->events_seen = endpoint->events;
	if (changed)
		lock_wake_followers(lock);
	if (link_host_armed(host) && !lock->just_armed &&
	    (changed || (!idle && has_new_work(endpoint))))
		lock_disarm(endpoint);
	lock->just_armed = false;
	if (lock->fd_in_use && !endpoint->closed &&
	    (changed || (!lock->led && !link_host_armed(host)))) {
		lock->fd_kicked = true;
		link_host_signal(host);
	}
}

void lock_notify_waiters(struct memtug_endpoint *endpoint)
{
	notify_waiters(endpoint, false);
}

static force_inline unsigned int lock_drop_all(struct memtug_endpoint *endpoint, bool idle)
{
	struct endpoint_lock *lock = endpoint->lock;
	unsigned int depth = lock->depth;

	if (likely(list_empty(&lock->followers) && !lock->fd_in_use && !lock->just_armed &&
		   !link_host_armed(&endpoint->host)))
		lock->events_seen = endpoint->events;
	else
		notify_waiters(endpoint, idle);
	set_holder(lock, 0, 0);
	mutex_unlock(lock);
	return depth;
}

unsigned int lock_drop(struct memtug_endpoint *endpoint)
{
	return lock_drop_all(endpoint, false);
}

unsigned int lock_drop_idle(struct memtug_endpoint *endpoint)
{
	return lock_drop_all(endpoint, true);
}

void lock_release(struct memtug_endpoint *endpoint)
{
	bool unused = !endpoint->users;
	unsigned int depth = --endpoint->lock->depth;

	if (depth & ~LOCK_CANCELLABLE)
		return;
	lock_drop_all(endpoint, false);
	if (unused)
		endpoint_free(endpoint);
	if (depth)
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
}

/* The mutex is not fair, and a thread that spins would otherwise always get it back first. */
void lock_yield(struct memtug_endpoint *endpoint)
{
	unsigned int depth;

	if (!atomic_load_explicit(&endpoint->lock->contenders, memory_order_relaxed) &&
	    list_empty(&endpoint->lock->followers))
		return;
	depth = lock_drop(endpoint);
	if (atomic_load_explicit(&endpoint->lock->contenders, memory_order_relaxed))
		sched_yield();
	lock_retake(endpoint, depth);
}

unsigned int lock_start_following(struct memtug_endpoint *endpoint, struct follower *follower)
{
	struct endpoint_lock *lock = endpoint->lock;
	unsigned int depth = lock->depth;

	notify_waiters(endpoint, true);
	sem_init(&follower->woken, 0, 0);
	list_insert(&lock->followers, &follower->node);
	set_holder(lock, 0, 0);
	mutex_unlock(lock);
	return depth;
}

int follower_sleep(struct follower *follower, uint64_t until_ns)
{
	struct timespec until = clock_timespec(until_ns);

	/* Only with no time-out does the kernel go by SA_RESTART itself. */
	if (until_ns == UINT64_MAX)
		return sem_wait(&follower->woken) ? -EINTR : 0;
	if (sem_clockwait(&follower->woken, CLOCK_MONOTONIC, &until) && errno == EINTR &&
	    signal_was_interrupt())
		return -EINTR;
	return 0;
}

void lock_stop_following(struct memtug_endpoint *endpoint, struct follower *follower,
			 unsigned int depth)
{
	lock_retake(endpoint, depth);
	list_remove(&follower->node);
	sem_destroy(&follower->woken);
}

void lock_await_event(struct memtug_endpoint *endpoint)
{
	struct follower follower;
	unsigned int depth = lock_start_following(endpoint, &follower);

	follower_sleep(&follower, UINT64_MAX);
	lock_stop_following(endpoint, &follower, depth);
}

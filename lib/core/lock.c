// SPDX-License-Identifier: BSD-2-Clause
/* The lock of a shared endpoint. */
#include <sched.h>
#include <stdlib.h>

#include "core/endpoint.h"
#include "util/fd.h"

int lock_create(struct memtug_endpoint *endpoint)
{
	pthread_condattr_t attributes;
	struct endpoint_lock *lock;
	int err = link_host_add_eventfd(&endpoint->host);

	if (err)
		return err;
	lock = calloc(1, sizeof(*lock));
	if (!lock)
		return fail(-ENOMEM, "no memory for an endpoint");
	pthread_mutex_init(&lock->mutex, NULL);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&lock->changed_cond, &attributes);
	pthread_condattr_destroy(&attributes);
	lock->generation = fork_generation();
	endpoint->lock = lock;
	return 0;
}

void lock_destroy(struct endpoint_lock *lock)
{
	if (!lock)
		return;
	pthread_cond_destroy(&lock->changed_cond);
	pthread_mutex_destroy(&lock->mutex);
	free(lock);
}

static void set_holder(struct endpoint_lock *lock, pthread_t holder, unsigned int depth)
{
	atomic_store_explicit(&lock->holder, holder, memory_order_relaxed);
	lock->depth = depth;
}

void lock_retake(struct memtug_endpoint *endpoint, unsigned int depth)
{
	struct endpoint_lock *lock = endpoint->lock;

	if (pthread_mutex_trylock(&lock->mutex)) {
		atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
		pthread_mutex_lock(&lock->mutex);
		atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
	}
	set_holder(lock, pthread_self(), depth);
}

void lock_acquire(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock = endpoint->lock;

	if (pthread_equal(atomic_load_explicit(&lock->holder, memory_order_relaxed),
			  pthread_self()))
		lock->depth++;
	else
		lock_retake(endpoint, 1);
}

void lock_wake_followers(struct endpoint_lock *lock)
{
	if (lock->followers)
		pthread_cond_broadcast(&lock->changed_cond);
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

static unsigned int lock_drop_all(struct memtug_endpoint *endpoint, bool idle)
{
	struct endpoint_lock *lock = endpoint->lock;
	unsigned int depth = lock->depth;

	notify_waiters(endpoint, idle);
	set_holder(lock, 0, 0);
	pthread_mutex_unlock(&lock->mutex);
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

	if (--endpoint->lock->depth)
		return;
	lock_drop(endpoint);
	if (unused)
		endpoint_free(endpoint);
}

/* The mutex is not fair, and a thread that spins would otherwise always get it back first. */
void lock_yield(struct memtug_endpoint *endpoint)
{
	unsigned int depth;

	if (!atomic_load_explicit(&endpoint->lock->contenders, memory_order_relaxed) &&
	    !endpoint->lock->followers)
		return;
	depth = lock_drop(endpoint);
	if (atomic_load_explicit(&endpoint->lock->contenders, memory_order_relaxed))
		sched_yield();
	lock_retake(endpoint, depth);
}

void lock_wait(struct memtug_endpoint *endpoint, uint64_t until_ns)
{
	struct endpoint_lock *lock = endpoint->lock;
	struct timespec until = clock_timespec(until_ns);
	unsigned int depth = lock->depth;

	notify_waiters(endpoint, true);
	set_holder(lock, 0, 0);
	lock->followers++;
	if (until_ns == UINT64_MAX)
		pthread_cond_wait(&lock->changed_cond, &lock->mutex);
	else
		pthread_cond_timedwait(&lock->changed_cond, &lock->mutex, &until);
	lock->followers--;
	set_holder(lock, pthread_self(), depth);
}

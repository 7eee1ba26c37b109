// SPDX-License-Identifier: BSD-2-Clause
/* The lock of a shared endpoint. */
#include <sched.h>
#include <stdlib.h>

#include "endpoint/endpoint.h"
#include "os/fd.h"

int sharing_create(struct memtug_endpoint *endpoint)
{
	pthread_condattr_t attributes;
	struct sharing *sharing;
	int err = link_host_add_kicker(&endpoint->host);

	if (err)
		return err;
	sharing = calloc(1, sizeof(*sharing));
	if (!sharing)
		return fail(-ENOMEM, "no memory for an endpoint");
	pthread_mutex_init(&sharing->mutex, NULL);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&sharing->stirred, &attributes);
	pthread_condattr_destroy(&attributes);
	sharing->generation = fork_generation();
	endpoint->sharing = sharing;
	return 0;
}

void sharing_destroy(struct sharing *sharing)
{
	if (!sharing)
		return;
	pthread_cond_destroy(&sharing->stirred);
	pthread_mutex_destroy(&sharing->mutex);
	free(sharing);
}

static void set_holder(struct sharing *sharing, pthread_t holder, unsigned int depth)
{
	atomic_store_explicit(&sharing->holder, holder, memory_order_relaxed);
	sharing->depth = depth;
}

void sharing_resume(struct memtug_endpoint *endpoint, unsigned int depth)
{
	struct sharing *sharing = endpoint->sharing;

	if (pthread_mutex_trylock(&sharing->mutex)) {
		atomic_fetch_add_explicit(&sharing->contenders, 1, memory_order_relaxed);
		pthread_mutex_lock(&sharing->mutex);
		atomic_fetch_sub_explicit(&sharing->contenders, 1, memory_order_relaxed);
	}
	set_holder(sharing, pthread_self(), depth);
}

void sharing_lock(struct memtug_endpoint *endpoint)
{
	struct sharing *sharing = endpoint->sharing;

	if (pthread_equal(atomic_load_explicit(&sharing->holder, memory_order_relaxed),
			  pthread_self()))
		sharing->depth++;
	else
		sharing_resume(endpoint, 1);
}

void sharing_stir(struct sharing *sharing)
{
	if (sharing->followers)
		pthread_cond_broadcast(&sharing->stirred);
}

void sharing_disarm(struct memtug_endpoint *endpoint)
{
	if (link_host_armed(&endpoint->host))
		link_host_disarm(&endpoint->host);
	if (endpoint->sharing->sleeping)
		link_host_kick(&endpoint->host);
}

void sharing_return(struct sharing *sharing)
{
	if (sharing->lent && pthread_equal(sharing->borrower, pthread_self()))
		sharing->lent = sharing->owed = false;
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
static void announce_changes(struct memtug_endpoint *endpoint, bool idle)
{
	struct sharing *sharing = endpoint->sharing;
	bool changed = endpoint->events != sharing->events_seen;
	struct link_host *host = &endpoint->host;

	sharing->events_seen = endpoint->events;
	if (changed)
		sharing_stir(sharing);
	if (link_host_armed(host) && !sharing->just_armed &&
	    (changed || (!idle && has_new_work(endpoint))))
		sharing_disarm(endpoint);
	sharing->just_armed = false;
	if (sharing->lent && !endpoint->closed &&
	    (changed || (!sharing->led && !link_host_armed(host)))) {
		sharing->owed = true;
		link_host_kick(host);
	}
}

void sharing_announce(struct memtug_endpoint *endpoint)
{
	announce_changes(endpoint, false);
}

static unsigned int release(struct memtug_endpoint *endpoint, bool idle)
{
	struct sharing *sharing = endpoint->sharing;
	unsigned int depth = sharing->depth;

	announce_changes(endpoint, idle);
	set_holder(sharing, 0, 0);
	pthread_mutex_unlock(&sharing->mutex);
	return depth;
}

unsigned int sharing_release(struct memtug_endpoint *endpoint)
{
	return release(endpoint, false);
}

unsigned int sharing_release_idle(struct memtug_endpoint *endpoint)
{
	return release(endpoint, true);
}

void sharing_unlock(struct memtug_endpoint *endpoint)
{
	bool unused = !endpoint->users;

	if (--endpoint->sharing->depth)
		return;
	sharing_release(endpoint);
	if (unused)
		endpoint_free(endpoint);
}

/* The mutex is not fair, and a thread that spins would otherwise always get it back first. */
void sharing_give_way(struct memtug_endpoint *endpoint)
{
	unsigned int depth;

	if (!atomic_load_explicit(&endpoint->sharing->contenders, memory_order_relaxed) &&
	    !endpoint->sharing->followers)
		return;
	depth = sharing_release(endpoint);
	if (atomic_load_explicit(&endpoint->sharing->contenders, memory_order_relaxed))
		sched_yield();
	sharing_resume(endpoint, depth);
}

void sharing_follow(struct memtug_endpoint *endpoint, uint64_t until_ns)
{
	struct sharing *sharing = endpoint->sharing;
	struct timespec until = clock_timespec(until_ns);
	unsigned int depth = sharing->depth;

	announce_changes(endpoint, true);
	set_holder(sharing, 0, 0);
	sharing->followers++;
	if (until_ns == UINT64_MAX)
		pthread_cond_wait(&sharing->stirred, &sharing->mutex);
	else
		pthread_cond_timedwait(&sharing->stirred, &sharing->mutex, &until);
	sharing->followers--;
	set_holder(sharing, pthread_self(), depth);
}

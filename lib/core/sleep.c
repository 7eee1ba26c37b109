// SPDX-License-Identifier: BSD-2-Clause
/* Putting an endpoint to sleep: in a wait of the library's, or on its descriptor in the user's own. */
#include "core/sleep.h"
#include "link/remote.h"

#define URING_POLL_MS 1 /* the end of a copy in an io_uring worker wakes nobody */

static uint64_t length_of(const struct list *list)
{
	uint64_t length = 0;

	list_for_each(node, list)
		length++;
	return length;
}

/* The poller must stay readable until the thread that sleeps on it has seen it. */
static bool fd_sleeper_is_kicked(const struct memtug_endpoint *endpoint)
{
	return endpoint->lock && endpoint->lock->fd_kicked;
}

bool endpoint_arm(struct memtug_endpoint *endpoint)
{
	guard_cancel();
	struct link_host *host = &endpoint->host;
	uint32_t reasons = endpoint->watchers ? SLEEP_WATCHING : 0;
	int count = link_host_check_sockets(host);
	uint64_t peers;

	if (!fd_sleeper_is_kicked(endpoint))
		link_host_clear_signal(host);
	link_host_arm(host, reasons | (list_empty(&endpoint->sending) ? 0 : SLEEP_CREDIT));
	count += endpoint_run(endpoint);
	/* One run looks at only so many. */
	peers = length_of(&host->active) + length_of(&endpoint->sending);
	for (uint64_t seen = 0; !count && seen < peers && endpoint->peers_skipped;
	     seen += PEERS_MAX)
		count = endpoint_run(endpoint);
	endpoint->peers_skipped = false;
	if (!count && link_host_armed(host) && link_host_arm_net(host))
		return true;
	endpoint_disarm(endpoint);
	return false;
}

int endpoint_sleep_limit_ms(const struct memtug_endpoint *endpoint, uint64_t now, uint64_t deadline)
{
	uint64_t limit = link_host_sleep_limit_ms(&endpoint->host);

	if (endpoint->uring.busy)
		limit = min_u64(limit, URING_POLL_MS);
	list_for_each(node, &endpoint->busy_clients) {
		const struct endpoint_client *client = container_of(node, struct endpoint_client,
								    busy);

		if (client->deadline)
			deadline = min_u64(deadline, client->deadline);
	}
	return (int)min_u64(limit, deadline > now ? (deadline - now - 1) / NS_PER_MS + 1 : 0);
}

bool endpoint_poller_is_stuck(const struct memtug_endpoint *endpoint)
{
	return endpoint->host.sockets_stalled || fd_sleeper_is_kicked(endpoint);
}

static int set_fd_timer(struct memtug_endpoint *endpoint)
{
	int limit_ms = endpoint_sleep_limit_ms(endpoint, clock_now(), UINT64_MAX);

	return link_host_set_timer(&endpoint->host, limit_ms ? limit_ms : 1);
}

int memtug_endpoint_fd(struct memtug_endpoint *endpoint)
{
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	err = set_fd_timer(endpoint);
	return err ? err : endpoint->host.poller;
}

int memtug_endpoint_arm(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	lock = endpoint->lock;
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	if (!lock)
		return endpoint_arm(endpoint) ? set_fd_timer(endpoint) : -EAGAIN;
	lock_fd_sleeper_back(lock);
	if (lock->fd_in_use)
		return fail(-EBUSY, "another thread is asleep on the descriptor");
	/* A leader arms the endpoint for both, and may have a kick of its own to come. */
	if (lock->led && !lock->sleeping)
		link_host_clear_signal(&endpoint->host);
	if (!lock->led && (endpoint->in_callback || !endpoint_arm(endpoint)))
		return -EAGAIN;
	lock->events_seen = endpoint->events;
	lock_wake_followers(lock);
	lock->fd_in_use = lock->just_armed = true;
	lock->fd_sleeper = pthread_self();
	return set_fd_timer(endpoint);
}

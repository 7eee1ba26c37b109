/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Spinning on the rings alone, in place of progress calls that could find nothing else to do.
 *
 * An idle progress call takes a third as long as a cache line's crossing, and a message that comes
 * during one waits for the next. A spin sees it within a few cycles. It is short and does no
 * housekeeping, so its caller must still make progress calls. On a shared endpoint it keeps the lock.
 */
#ifndef CORE_SPIN_H
#define CORE_SPIN_H

#include "core/endpoint.h"

#define SPIN_LOOKS 256 /* at a ring or at the doorbell */
#define SPIN_CALLS 8 /* idle progress calls that take about as long */

/* Whether all that the endpoint waits for would show in a ring or on its doorbell. */
static force_inline bool endpoint_awaits_records(const struct memtug_endpoint *endpoint)
{
	const struct link_host *host = &endpoint->host;

	return host->net_countdown > SPIN_CALLS && !host->awaiting_hello && !endpoint->watchers &&
	       !endpoint->uring.busy && list_empty(&endpoint->sending) &&
	       list_empty(&endpoint->ended) && list_empty(&endpoint->busy_clients) &&
	       list_empty(&host->changed) && list_empty(&host->blocked);
}

static force_inline bool endpoint_may_spin(const struct memtug_endpoint *endpoint)
{
	return endpoint->host.spin.burst && endpoint_awaits_records(endpoint);
}

/* One look at the doorbell and at each ring. With many rings it takes a record for granted. */
static force_inline bool endpoint_has_record(const struct memtug_endpoint *endpoint)
{
	unsigned int looks = 0;

	list_for_each(node, &endpoint->host.active)
		if (ring_ready(&container_of(node, struct link, active)->rx) ||
		    ++looks == PEERS_MAX)
			return true;
	return doorbell_rung(endpoint->host.bell);
}

/* Returns the first link that is seen to have a record; or null, at once if the doorbell rings. */
static force_inline struct link *endpoint_spin(struct memtug_endpoint *endpoint)
{
	struct link_host *host = &endpoint->host;
	struct list *node = host->active.next;

	host->net_countdown--;
	for (int looks = 0; looks < SPIN_LOOKS; looks++, node = node->next) {
		if (node == &host->active) {
			if (doorbell_rung(host->bell))
				return NULL;
		} else if (ring_ready(&container_of(node, struct link, active)->rx)) {
			return container_of(node, struct link, active);
		}
	}
	host->net_countdown -= SPIN_CALLS - 1;
	host->idle += SPIN_CALLS;
	return NULL;
}

/* progress.c: spins for a few microseconds, unless the endpoint has other work. Returns as above. */
struct link *endpoint_await_record(struct memtug_endpoint *endpoint);

/* progress.c: a progress call that receives only from the link that a spin has just returned. */
int endpoint_progress_from(struct memtug_endpoint *endpoint, struct link *link);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Waiting on an endpoint: making progress, and sleeping, until a condition holds.
 *
 * The caller holds the lock, which is dropped for each sleep. A wait returns 0, -ETIMEDOUT, -EDEADLK
 * from a callback, -EINTR after memtug_endpoint_interrupt() or a handler without SA_RESTART, or
 * -ECANCELED if another thread closes the endpoint.
 */
#ifndef CORE_WAIT_H
#define CORE_WAIT_H

#include "util/error.h"
#include "util/spin.h"

#define WAIT_UNINTERRUPTIBLE (1u << 0)
#define WAIT_CANCELLABLE (1u << 1) /* its sleep is a cancellation point */
#define WAIT_FOR_PEERS (1u << 2) /* -ECONNRESET in place of a hang, once no peer can be left */
#define WAIT_THROUGH_SIGNALS (1u << 3) /* only memtug_endpoint_interrupt() gives -EINTR */

struct waiter {
	bool (*over)(const void *arg); /* runs with the lock held */
	const void *arg;
	int timeout_ms;
	unsigned int flags;
	/* Optional: takes back what the call has started, when its thread is cancelled. */
	void (*undo)(const void *arg);
	/* Optional: an error if the wait could never end, given that no other thread will act. */
	int (*check_reachable)(const void *arg);

	/* The rest starts as zero. */
	uint64_t deadline;
	struct spin_wait spin;
	unsigned int interrupts;
};

int endpoint_wait_as(struct memtug_endpoint *endpoint, struct waiter *waiter);

static inline int endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms,
				bool (*over)(const void *arg), const void *arg)
{
	return endpoint_wait_as(
		endpoint, &(struct waiter){ .over = over, .arg = arg, .timeout_ms = timeout_ms });
}

/* For a public call that has started nothing, and waits for what only a peer can bring about. */
static inline int endpoint_wait_for_peers(struct memtug_endpoint *endpoint, int timeout_ms,
					  bool (*over)(const void *arg), const void *arg)
{
	return endpoint_wait_as(endpoint,
				&(struct waiter){ .over = over,
						  .arg = arg,
						  .timeout_ms = timeout_ms,
						  .flags = WAIT_CANCELLABLE | WAIT_FOR_PEERS });
}

#endif

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls that wait.
 *
 * A wait spins at first, since an answer is usually microseconds away. Then it yields, in case the
 * peer needs this core, and at last it naps between progress calls.
 */
#include <sched.h>

#include "endpoint/request.h"

#define SPINS 1024 /* idle progress calls before the first yield */
#define YIELD_NS (2 * NS_PER_MS) /* idle time before the first nap */
#define NAP_MAX_NS NS_PER_MS

static void rest(uint64_t idle_ns)
{
	/* A nap of a sixteenth adds little to a wait that has been this long already. */
	struct timespec nap = { .tv_nsec = (long)min_u64(idle_ns / 16, NAP_MAX_NS) };

	if (idle_ns < YIELD_NS)
		sched_yield();
	else
		nanosleep(&nap, NULL);
}

int endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms, bool (*over)(const void *arg),
		  const void *arg)
{
	uint64_t start = timeout_ms > 0 ? clock_now() : 0, idle_since = 0;
	unsigned int spins = 0;

	for (;;) {
		int count = memtug_endpoint_progress(endpoint);

		if (count < 0 || over(arg))
			return count < 0 ? count : 0;
		if (!timeout_ms || (timeout_ms > 0 && (count || spins == SPINS) &&
				    clock_now() - start >= timeout_ms * NS_PER_MS))
			return -ETIMEDOUT;
		if (count)
			spins = 0;
		else if (spins == SPINS)
			rest(clock_now() - idle_since);
		else if (++spins == SPINS)
			idle_since = clock_now();
	}
}

static bool peer_flushed(const void *peer)
{
	return !((const struct memtug_peer *)peer)->pending;
}

/* A close comes next, and a peer that never heard how its operation ended would count it as lost. */
static bool endpoint_flushed(const void *arg)
{
	const struct memtug_endpoint *endpoint = arg;

	return !endpoint->pending && list_empty(&endpoint->sending);
}

static force_inline int drain(struct memtug_endpoint *endpoint, int timeout_ms,
			      bool (*flushed)(const void *arg), const void *arg)
{
	int err = 0;

	if (endpoint->in_callback)
		return fail_in_callback();
	if (!flushed(arg))
		err = endpoint_wait(endpoint, timeout_ms, flushed, arg);
	/* A put through a mapping is plain stores, which may still be in this CPU's buffer. */
	atomic_thread_fence(memory_order_seq_cst);
	return err;
}

static int take_flush_error(struct memtug_peer *peer)
{
	int err = peer->flush_error;

	if (!err)
		return 0;
	peer->flush_error = 0;
	list_remove(&peer->faulty);
	return err == peer->link.error ? link_error(&peer->link) : status_error(err);
}

int memtug_peer_flush(struct memtug_peer *peer, int timeout_ms)
{
	int err;

	if (!peer)
		return fail_null("peer");
	err = drain(peer->endpoint, timeout_ms, peer_flushed, peer);
	/* A peer that has gone may have had all that was sent, so it is the next send that fails. */
	if (peer->link.fast_below)
		link_check(&peer->link);
	return err ? err : take_flush_error(peer);
}

int memtug_endpoint_flush(struct memtug_endpoint *endpoint, int timeout_ms)
{
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	err = drain(endpoint, timeout_ms, endpoint_flushed, endpoint);
	if (err || list_empty(&endpoint->faulty))
		return err;
	return take_flush_error(container_of(endpoint->faulty.next, struct memtug_peer, faulty));
}

static bool handshake_over(const void *arg)
{
	const struct link *link = arg;

	return link->error || (link->greeted && link->heard);
}

int memtug_peer_connect(struct memtug_peer *peer, int timeout_ms)
{
	int err;

	if (!peer)
		return fail_null("peer");
	if (peer->endpoint->in_callback)
		return fail_in_callback();
	err = link_connect(&peer->link);
	if (!err && !handshake_over(&peer->link))
		err = endpoint_wait(peer->endpoint, timeout_ms, handshake_over, &peer->link);
	return err ? err : link_check(&peer->link);
}

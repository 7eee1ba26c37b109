// SPDX-License-Identifier: BSD-2-Clause
/* Waiting for a peer: for the operations on it, or for its hello. */
#include "core/request.h"
#include "core/server.h"
#include "link/remote.h"

static bool peer_flushed(const void *arg)
{
	const struct memtug_peer *peer = arg;

	if (peer->pending)
		return link_is_self(&peer->link) && peer->pending == peer->endpoint->self_copies;
	return link_flushed(&peer->link);
}

/* A close comes next, and a peer that never heard how its operation ended would count it as lost. */
static bool endpoint_flushed(const void *arg)
{
	const struct memtug_endpoint *endpoint = arg;

	return endpoint->pending == endpoint->self_copies && list_empty(&endpoint->sending) &&
	       link_host_flushed(&endpoint->host);
}

/* Returns whether a guarded client is now owed nothing but copies, and has had its time. */
static bool leave_copies(struct memtug_peer *peer, uint64_t waited_ns)
{
	for_each_protocol(protocol, peer->endpoint) {
		if (protocol->peer_copy_sends && peer->pending > peer->client->copied_sends)
			protocol->peer_copy_sends(peer, waited_ns);
	}
	return peer->pending == peer->client->copied_sends &&
	       (peer->client->owed || waited_ns >= guard_patience_ns(0));
}

static bool peer_gives_way(const void *arg, uint64_t waited_ns)
{
	struct memtug_peer *peer = (struct memtug_peer *)arg;

	return guard_others_wait(peer->endpoint, peer) && leave_copies(peer, waited_ns);
}

static bool endpoint_gives_way(const void *arg, uint64_t waited_ns)
{
	const struct memtug_endpoint *endpoint = arg;
	uint64_t copies = endpoint->self_copies;
	bool all = true;

	if (!guard_others_wait(endpoint, NULL))
		return false;
	list_for_each(node, &endpoint->guarded_clients) {
		struct memtug_peer *peer = container_of(node, struct server_client, guarded)->peer;

		if (peer->pending || list_linked(&peer->sending))
			all &= leave_copies(peer, waited_ns);
		copies += peer->client->copied_sends;
	}
	list_for_each(node, &endpoint->sending)
		all &= container_of(node, struct memtug_peer, sending)->link.guarded;
	return all && endpoint->pending == copies && link_host_flushed(&endpoint->host);
}

static force_inline int flush_wait(struct memtug_endpoint *endpoint, int timeout_ms,
				   bool (*flushed)(const void *arg), const void *arg,
				   bool (*give_way)(const void *arg, uint64_t waited_ns))
{
	int err = 0;

	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	if (!flushed(arg)) {
		struct waiter waiter = { .over = flushed,
					 .arg = arg,
					 .timeout_ms = timeout_ms,
					 .flags = WAIT_CANCELLABLE | WAIT_FOR_PEERS };

		err = unlikely(give_way) ? guard_wait(endpoint, &waiter, give_way) :
					   endpoint_wait_as(endpoint, &waiter);
	}
	/* A put through a mapping is plain stores, which may still be in this CPU's buffer. */
	atomic_thread_fence(memory_order_seq_cst);
	return err;
}

int peer_take_flush_error(struct memtug_peer *peer)
{
	int err = peer->flush_error;

	if (!err)
		return 0;
	peer->flush_error = 0;
	list_remove(&peer->faulty);
	return err == peer->link.error ? link_error(&peer->link) : status_error(err);
}

static noinline int peer_flush(struct memtug_peer *peer, int timeout_ms)
{
	int err = peer ? check_timeout(timeout_ms) : fail_null("peer");

	if (err)
		return err;
	guard_endpoint(peer->endpoint, return fail_inherited());
	err = flush_wait(peer->endpoint, timeout_ms, peer_flushed, peer,
			 peer->link.guarded ? peer_gives_way : NULL);
	/* A peer that has gone may have had all that was sent, so it is the next send that fails. */
	if (peer->link.fast_below)
		link_check(&peer->link);
	peer->flushed_head = peer->link.tx.head;
	peer->unflushed = 0;
	return err ? err : peer_take_flush_error(peer);
}

/* Whether nothing has been sent on this node since the last flush, and nothing is left to report. */
static force_inline bool peer_is_quiet(const struct memtug_peer *peer)
{
	return endpoint_is_exclusive(peer->endpoint) && !peer->endpoint->in_callback &&
	       !peer->pending && !peer->flush_error && !peer->link.remote &&
	       peer->flushed_head == peer->link.tx.head;
}

int memtug_peer_flush(struct memtug_peer *peer, int timeout_ms)
{
	if (unlikely(!peer || timeout_ms < MEMTUG_FOREVER || !peer_is_quiet(peer)))
		return peer_flush(peer, timeout_ms);
	peer->unflushed = 0;
	atomic_thread_fence(memory_order_seq_cst);
	return 0;
}

int memtug_endpoint_flush(struct memtug_endpoint *endpoint, int timeout_ms)
{
	int err = endpoint ? check_timeout(timeout_ms) : fail_null("endpoint");

	if (err)
		return err;
	guard_endpoint(endpoint, return fail_inherited());
	err = flush_wait(endpoint, timeout_ms, endpoint_flushed, endpoint,
			 list_empty(&endpoint->guarded_clients) ? NULL : endpoint_gives_way);
	if (err || list_empty(&endpoint->faulty))
		return err;
	return peer_take_flush_error(
		container_of(endpoint->faulty.next, struct memtug_peer, faulty));
}

static bool handshake_over(const void *arg)
{
	const struct link *link = arg;

	return link->error || (link->hello_sent && link->hello_received);
}

int memtug_peer_connect(struct memtug_peer *peer, int timeout_ms)
{
	int err = peer ? check_timeout(timeout_ms) : fail_null("peer");

	if (err)
		return err;
	guard_endpoint(peer->endpoint, return fail_inherited());
	if (endpoint_in_callback(peer->endpoint))
		return fail_in_callback();
	err = link_connect(&peer->link);
	if (!err && !handshake_over(&peer->link))
		err = endpoint_wait_for_peers(peer->endpoint, timeout_ms, handshake_over,
					      &peer->link);
	return err ? err : link_check(&peer->link);
}

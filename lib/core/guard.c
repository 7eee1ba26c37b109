// SPDX-License-Identifier: BSD-2-Clause
/* The limits on a foreign client's memory and time: see core/server.h. */
#include "core/server.h"

/* A share must exceed what an honest client has on its way when it is told to hold back. */
#define LIMIT_MIN (UINT64_C(16) << 20)
#define CLIENT_SHARES 4 /* of the limit */
#define SHARE_MIN (UINT64_C(128) << 10) /* once its user has twice the limit */
#define LAST_WORDS (UINT64_C(8) << 20) /* more than a client can leave in its segment */
#define PEER_COST (UINT64_C(8) << 10) /* of one that has gone, but has left a message */
#define OWED_LIMITS 16 /* the budget for a user's copies, as a multiple of the limit */
#define COPY_COST_MIN 4096 /* so that the budget bounds their requests too */
#define GRACE_NS (250 * NS_PER_MS) /* before a client is late with its copies */
#define NS_PER_SETTLED_BYTE 16 /* and what it gains by finishing one */
#define BACKLOG_MAX 1024 /* operations, and then as many messages */

static uint64_t limit_of(const struct memtug_peer *peer)
{
	uint64_t limit = peer->endpoint->config.unexpected_limit;

	return min_u64(max_u64(limit, LIMIT_MIN), UINT64_MAX / 4);
}

/* A program may answer each message, and the answers pile up if the client does not take them. */
bool guard_admits_message(struct memtug_peer *peer)
{
	struct server_client *client = peer->client;

	if (peer->pending < BACKLOG_MAX || peer->link.gone) {
		client->backlog_messages = 0;
		return true;
	}
	if (client->backlog_messages == BACKLOG_MAX)
		return false;
	client->backlog_messages++;
	return true;
}

uint64_t guard_share(const struct memtug_peer *peer)
{
	uint64_t limit = limit_of(peer);

	return peer->client->user->held > 2 * limit ? SHARE_MIN : limit / CLIENT_SHARES;
}

/* A client that has gone cannot be held up. But it may only have shut its socket, and write on. */
bool guard_may_hold(struct memtug_peer *peer)
{
	uint64_t held = peer->client->held, share = guard_share(peer);

	if (held < share || (peer->link.gone && held < share + LAST_WORDS))
		return true;
	if (peer->link.gone)
		link_drop(&peer->link,
			  fail(-ECONNABORTED, "the client has left more messages than are kept"),
			  MEMTUG_LOG_WARNING);
	return false;
}

void guard_owe(struct memtug_peer *peer, uint64_t length)
{
	struct server_client *client = peer->client;
	uint64_t cost = max_u64(length, COPY_COST_MIN);

	if (!client->owed)
		client->due = clock_now() + GRACE_NS;
	client->owed += cost;
	client->user->owed += cost;
}

void guard_settle(struct memtug_peer *peer, uint64_t length)
{
	struct server_client *client = peer->client;
	uint64_t cost = max_u64(length, COPY_COST_MIN);

	client->due = min_u64(client->due + cost * NS_PER_SETTLED_BYTE, clock_now() + GRACE_NS);
	client->owed -= cost;
	client->user->owed -= cost;
}

bool guard_owes_too_much(const struct memtug_peer *peer)
{
	uint64_t limit = limit_of(peer);

	return peer->client->owed >
	       (peer->client->user->owed > 2 * limit ? 0 : limit / CLIENT_SHARES);
}

bool guard_may_owe(const struct memtug_peer *peer)
{
	const struct user_account *user = peer->client->user;
	uint64_t now = clock_now();

	if (user->owed / OWED_LIMITS < limit_of(peer))
		return true;
	list_for_each(node, &peer->endpoint->guarded_clients) {
		struct server_client *client = container_of(node, struct server_client, guarded);
		struct link *link = &client->peer->link;

		if (client->user == user && client->owed && !link->rx_closed &&
		    link->named->server->timeout_s &&
		    now >= client->due + guard_patience_ns(client->owed))
			link_drop(
				link,
				fail(-ECONNABORTED,
				     "the client has fallen too far behind while others waited; %s",
				     "see timeout_ms in memtug_listen_options"),
				MEMTUG_LOG_WARNING);
	}
	return false;
}

bool guard_others_wait(const struct memtug_endpoint *endpoint, const struct memtug_peer *peer)
{
	for_each_protocol(protocol, endpoint) {
		if (protocol->others_wait && protocol->others_wait(endpoint, peer))
			return true;
	}
	if (endpoint->client_events_wanted)
		list_for_each(node, &endpoint->client_events)
			if (container_of(node, struct server_client, event)->peer != peer)
				return true;
	return false;
}

struct slice {
	const struct waiter *waiter;
	const struct memtug_endpoint *endpoint;
	uint64_t runs;
};

static bool slice_is_over(const void *arg)
{
	const struct slice *slice = arg;

	if (slice->waiter->over(slice->waiter->arg))
		return true;
	/* A wait that is over does not report an interrupt. */
	return slice->endpoint->productive_runs != slice->runs &&
	       !endpoint_is_interrupted(slice->endpoint);
}

static void slice_undo(const void *arg)
{
	const struct waiter *waiter = ((const struct slice *)arg)->waiter;

	if (waiter->undo)
		waiter->undo(waiter->arg);
}

int guard_wait(struct memtug_endpoint *endpoint, const struct waiter *waiter,
	       bool (*give_way)(const void *arg, uint64_t waited_ns))
{
	uint64_t start = clock_now(), limit = waiter->timeout_ms * NS_PER_MS;

	for (int ms = 0;; ms = SLOW_MS) {
		struct slice slice = { waiter, endpoint, endpoint->productive_runs };
		int err = endpoint_wait_as(endpoint, &(struct waiter){ .over = slice_is_over,
								       .arg = &slice,
								       .timeout_ms = ms,
								       .flags = waiter->flags,
								       .undo = slice_undo });
		uint64_t waited = clock_now() - start;

		if (waiter->over(waiter->arg))
			return 0;
		if (err && err != -ETIMEDOUT)
			return err;
		if (give_way(waiter->arg, waited))
			return 0;
		if (waiter->timeout_ms >= 0 && waited >= limit)
			return -ETIMEDOUT;
	}
}

/* Returns the client that has left the most, if all together have left too much. */
static struct server_client *worst_leaver(const struct memtug_peer *peer)
{
	struct server_client *worst = NULL;
	uint64_t total = 0;

	list_for_each(node, &peer->endpoint->guarded_clients) {
		struct server_client *client = container_of(node, struct server_client, guarded);

		if (client->user != peer->client->user || !client->peer->link.error ||
		    !client->held)
			continue;
		total += client->held + PEER_COST;
		if (!worst || client->held > worst->held)
			worst = client;
	}
	return total > limit_of(peer) ? worst : NULL;
}

void guard_trim_leftovers(struct memtug_peer *peer)
{
	struct server_client *worst;
	uint64_t held = 0;

	/* What the program has claimed cannot be dropped. */
	while ((worst = worst_leaver(peer)) && worst->held != held) {
		log_print(&peer->endpoint->config.log, MEMTUG_LOG_WARNING,
			  "dropping the messages that process %d of user %u has left unreceived",
			  worst->peer->link.pid, worst->user->uid);
		protocols_call(peer->endpoint, peer_discard, worst->peer);
		held = worst->held;
	}
}

/* Returns for how many seconds it has been waiting at @mark. */
static uint32_t stall_update(struct stall *stall, uint64_t mark)
{
	stall->seconds = mark && mark == stall->mark ? stall->seconds + 1 : 0;
	stall->mark = mark;
	return stall->seconds;
}

/* The head of the queue may be waiting for what a protocol waits for, which has its own clock. */
static uint32_t longest_stall(struct server_client *client)
{
	struct memtug_peer *peer = client->peer;
	bool queued = !list_empty(&peer->queue) && !peer->reserved;
	uint32_t longest = 0;

	for_each_protocol(protocol, peer->endpoint) {
		uint64_t mark = protocol->peer_awaited ? protocol->peer_awaited(peer) : 0;

		longest = max_u64(longest, stall_update(&client->stalls[protocol->number], mark));
		queued &= !(mark && protocol->blocks_queue);
	}
	return max_u64(longest, stall_update(client->stalls, queued ? peer->queue_moves + 1 : 0));
}

void guard_check_stalls(struct memtug_endpoint *endpoint)
{
	list_for_each(node, &endpoint->guarded_clients) {
		struct server_client *client = container_of(node, struct server_client, guarded);
		struct link *link = &client->peer->link;
		uint32_t timeout_s = link->named->server->timeout_s;

		/* A close waits that long in all, and not for each step. */
		if (!link->rx_closed && timeout_s &&
		    (longest_stall(client) >= timeout_s ||
		     (endpoint->closing && client->closing_seconds++ >= timeout_s)))
			link_drop(link,
				  fail(-ECONNABORTED,
				       "the client has kept an operation waiting for %u s; %s",
				       timeout_s, "see timeout_ms in memtug_listen_options"),
				  MEMTUG_LOG_WARNING);
	}
}

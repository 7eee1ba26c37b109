// SPDX-License-Identifier: BSD-2-Clause
/*
 * The bound on the memory of unexpected messages.
 *
 * Past unexpected_limit, a peer that holds more than a small share is throttled. An eighth further
 * on its records are left unread, and a sixth further on those of every peer are.
 *
 * That must never cause a deadlock. So a peer is always read while anything here could be waiting for
 * a later record of its. It is then told to send by rendezvous and, since each RTS takes memory too,
 * to hold back what nothing here waits for: see tag_hold.c.
 *
 * With unexpected_exempt, short messages have no bound. Then every peer is read, and is at most told to
 * send longer ones by rendezvous.
 *
 * Messages of failed peers cannot be refused or dropped, and count only up to the limit itself, which
 * leaves the others room to go on.
 *
 * A guarded client may ignore all that, so it has a share of its own: see core/server.h. It is told
 * to hold back at half of that, and its messages count against it even after it has been removed.
 */
#include "core/server.h"
#include "msg/tag.h"

#define SHARES 64
#define STALL_MIN (UINT64_C(1) << 20) /* less is not worth leaving a peer unread for */
#define POSTED_LOOKS 64

static uint64_t limit_of(const struct memtug_peer *peer)
{
	return peer->endpoint->config.unexpected_limit;
}

static uint64_t limit_used(const struct memtug_endpoint *endpoint)
{
	const struct tag_endpoint *tags = tag_endpoint(endpoint);

	return tags->held + min_u64(tags->leftovers, endpoint->config.unexpected_limit);
}

static bool is_past_share(const struct memtug_peer *peer)
{
	return tag_peer(peer)->held > limit_of(peer) / SHARES;
}

/* With many receives posted, it is taken for granted. See also tag_internal_expect(). */
static bool is_posted_for(const struct list *receives, const struct memtug_peer *peer)
{
	unsigned int looks = 0;

	list_for_each(node, receives) {
		const struct memtug_peer *source = tag_recv(request_of(node))->pattern.source;
		bool any = !source && tag_recv(request_of(node))->space != TAG_INTERNAL_SPACE;

		if (any || source == peer || ++looks == POSTED_LOOKS)
			return true;
	}
	return false;
}

static bool is_awaited(const struct memtug_peer *peer)
{
	const struct memtug_endpoint *endpoint = peer->endpoint;
	const struct tag_endpoint *tags = tag_endpoint(endpoint);
	const struct slots *regions = &endpoint->registry.slots;

	if (peer->pending || peer->link.gone || rndv_recv_expects_data(peer) || tags->probes ||
	    endpoint->handlers || regions->made > regions->idle)
		return true;
	for (unsigned int i = 0; i < TAG_SPACES; i++) {
		const struct tag_space *space = tags->spaces[i];

		if (space && (is_posted_for(&space->posted.unindexed, peer) ||
			      is_posted_for(&space->posted.indexed, peer)))
			return true;
	}
	return false;
}

static noinline bool limit_admits_guarded(struct memtug_peer *peer)
{
	if (!guard_may_hold(peer)) {
		tag_endpoint(peer->endpoint)->stalled = true;
		return false;
	}
	hold_forget_wants(peer);
	return true;
}

bool limit_admits(struct memtug_peer *peer)
{
	uint64_t used = limit_used(peer->endpoint), limit = limit_of(peer);

	if (unlikely(peer->link.guarded))
		return limit_admits_guarded(peer);
	if (likely(used <= limit) || used < STALL_MIN || peer->endpoint->config.unexpected_exempt)
		return true;
	if (used - limit >= limit / (is_past_share(peer) ? 8 : 5) && !is_awaited(peer)) {
		tag_endpoint(peer->endpoint)->stalled = true;
		return false;
	}
	hold_forget_wants(peer);
	return true;
}

void tag_internal_expect(struct memtug_endpoint *endpoint, int change)
{
	struct tag_endpoint *tags = tag_endpoint(endpoint);

	tags->probes += change;
	/* A thread that sleeps may have to read on now. */
	endpoint->events += tags->stalled;
}

static void limit_unthrottle(struct tag_peer *state)
{
	list_remove(&state->throttled);
	state->throttle = THROTTLE_NONE;
	fifo_throttle(&state->peer->link, THROTTLE_NONE);
}

/* For a peer whose new message has come past the limit. */
static enum throttle limit_choose_throttle(const struct memtug_peer *peer, bool is_rts)
{
	uint64_t limit = limit_of(peer), held = tag_endpoint(peer->endpoint)->held;
	enum throttle present = tag_peer(peer)->throttle;

	if (!is_past_share(peer) && held <= limit + limit / 6)
		return present;
	if (peer->endpoint->config.unexpected_exempt)
		return THROTTLE_PAYLOAD;
	if (limit_used(peer->endpoint) >= STALL_MIN && is_awaited(peer))
		return THROTTLE_UNWANTED;
	/* The sender of an RTS has kept its data already. */
	if (is_rts || present || !is_past_share(peer))
		return present;
	return limit < STALL_MIN ? THROTTLE_PAYLOAD : THROTTLE_READING;
}

static void limit_throttle(struct memtug_peer *peer, enum throttle throttle)
{
	struct tag_endpoint *tags = tag_endpoint(peer->endpoint);
	struct tag_peer *state = tag_peer(peer);

	if (throttle == state->throttle)
		return;
	state->throttle = throttle;
	list_include(&tags->throttled, &state->throttled);
	fifo_throttle(&peer->link, throttle);
	if (throttle == THROTTLE_UNWANTED)
		client_set_busy(&tags->holder, true);
}

static uint64_t *account_of(const struct memtug_claim *message)
{
	struct tag_endpoint *tags = tag_endpoint(message->endpoint);

	return message->peer && !tag_peer(message->peer)->failed ? &tags->held : &tags->leftovers;
}

static noinline void limit_charge_payer(const struct memtug_claim *message, uint64_t bytes)
{
	struct memtug_peer *peer = message->payer;

	tag_peer(peer)->messages += message->held == bytes;
	tag_peer(peer)->held += bytes;
	guard_charge(peer, bytes);
	if (peer->client->held > guard_share(peer) / 2 && !peer->link.error)
		limit_throttle(peer, THROTTLE_UNWANTED);
}

static noinline void limit_uncharge_payer(const struct memtug_claim *message, uint64_t bytes)
{
	struct memtug_peer *peer = message->payer;
	struct tag_peer *state = tag_peer(peer);

	state->messages -= !message->held;
	state->held -= bytes;
	guard_uncharge(peer, bytes);
	if (!state->held)
		peer_release(peer);
	if (list_linked(&state->throttled) && state->held <= guard_share(peer) / 4)
		limit_unthrottle(state);
}

void limit_charge(struct memtug_claim *message, uint64_t bytes)
{
	struct memtug_peer *peer = message->peer;

	message->held += bytes;
	if (unlikely(message->payer)) {
		limit_charge_payer(message, bytes);
		return;
	}
	*account_of(message) += bytes;
	if (!peer)
		return;
	tag_peer(peer)->held += bytes;
	if (likely(limit_used(message->endpoint) <= limit_of(peer)) ||
	    tag_peer(peer)->throttle == THROTTLE_UNWANTED || peer->link.error)
		return;
	limit_throttle(peer, limit_choose_throttle(peer, message->rndv));
}

void limit_uncharge(struct memtug_claim *message, uint64_t bytes)
{
	struct memtug_endpoint *endpoint = message->endpoint;
	struct list *throttled = &tag_endpoint(endpoint)->throttled;
	struct tag_peer *state = message->peer ? tag_peer(message->peer) : NULL;

	message->held -= bytes;
	if (unlikely(message->payer)) {
		limit_uncharge_payer(message, bytes);
		return;
	}
	*account_of(message) -= bytes;
	if (state) {
		state->held -= bytes;
		if (!state->held)
			peer_release(message->peer);
	}
	if (likely(list_empty(throttled)))
		return;
	if (state && list_linked(&state->throttled) &&
	    state->held <= endpoint->config.unexpected_limit / SHARES / 2)
		limit_unthrottle(state);
	if (limit_used(endpoint) > endpoint->config.unexpected_limit / 2)
		return;
	list_for_each(node, throttled) {
		state = container_of(node, struct tag_peer, throttled);
		if (!state->peer->link.guarded)
			limit_unthrottle(state);
	}
}

void limit_peer_failed(struct memtug_peer *peer)
{
	struct tag_endpoint *tags = tag_endpoint(peer->endpoint);
	struct tag_peer *state = tag_peer(peer);

	if (state->failed)
		return;
	state->failed = true;
	list_remove(&state->throttled);
	if (peer->link.guarded)
		return;
	tags->held -= state->held;
	tags->leftovers += state->held;
}

/* Its peer has failed. */
void limit_orphan(struct memtug_claim *message)
{
	if (!message->payer)
		tag_peer(message->peer)->held -= message->held;
	message->peer = NULL;
}

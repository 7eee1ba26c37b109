// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeping unwanted tagged messages with their sender, while the receiver has to read on.
 *
 * A receiver that is past unexpected_limit cannot stop reading a peer if it has a handler, a region
 * or a posted receive, since what those wait for may come later in the stream. So it shows the peer,
 * in its lane, a set that has at least the tags which it waits for. The peer leaves its tagged messages
 * in its queue until one of them is in that set, or anything else is queued behind them. Then it
 * sends all up to that one, so order is kept and no order of receives deadlocks.
 *
 * The set only grows, until the peer's next unexpected message empties it. Progress then puts the
 * posted receives back, and a probe adds its pattern whenever it finds nothing. So a want lasts until
 * the sender has acted, even if the call behind it was brief. The sender reads the set again whenever
 * it is woken, so a torn read does no harm.
 *
 * A peer on another node has no lane, and holds nothing. Nor does an endpoint that sends to itself,
 * which could fall asleep between showing a want and acting on it.
 *
 * The endpoint's lock covers everything here.
 */
#include "msg/tag.h"

#define POSTED_LOOKS 256 /* in one progress call; with more receives, every tag counts as wanted */

static const struct tag_set all_tags = { UINT64_MAX, UINT64_MAX, UINT64_MAX };

static struct tag_set set_load(const struct lane_wants *wants)
{
	return (struct tag_set){ atomic_load_explicit(&wants->spaces, memory_order_relaxed),
				 atomic_load_explicit(&wants->ones, memory_order_relaxed),
				 atomic_load_explicit(&wants->zeros, memory_order_relaxed) };
}

static void set_store(struct lane_wants *wants, struct tag_set set)
{
	atomic_store_explicit(&wants->spaces, set.spaces, memory_order_relaxed);
	atomic_store_explicit(&wants->ones, set.ones, memory_order_relaxed);
	atomic_store_explicit(&wants->zeros, set.zeros, memory_order_relaxed);
}

static struct tag_set set_of(unsigned int space, uint64_t tag, uint64_t ignore)
{
	return (struct tag_set){ UINT64_C(1) << space, tag | ignore, ~tag | ignore };
}

static struct tag_set set_union(struct tag_set a, struct tag_set b)
{
	return (struct tag_set){ a.spaces | b.spaces, a.ones | b.ones, a.zeros | b.zeros };
}

static bool set_covers(struct tag_set set, struct tag_set part)
{
	return !((part.spaces & ~set.spaces) | (part.ones & ~set.ones) | (part.zeros & ~set.zeros));
}

static bool is_holding(const struct memtug_peer *peer)
{
	return tag_peer(peer)->throttle == THROTTLE_UNWANTED && peer->link.lane &&
	       !peer->link.error;
}

static void want_from(struct memtug_peer *peer, struct tag_set more)
{
	struct tag_set shown;

	if (!is_holding(peer))
		return;
	shown = set_load(&peer->link.lane->wants);
	if (set_covers(shown, more))
		return;
	set_store(&peer->link.lane->wants, set_union(shown, more));
	link_notify(&peer->link, SLEEP_CREDIT);
}

static void want_from_all(struct tag_endpoint *tags, struct tag_set more)
{
	list_for_each(node, &tags->throttled) {
		struct memtug_peer *peer = container_of(node, struct tag_peer, throttled)->peer;

		if (!tag_is_backed_up(peer) || peer->endpoint->closing)
			want_from(peer, more);
	}
}

void hold_want(struct memtug_endpoint *endpoint, unsigned int space,
	       const struct tag_pattern *pattern)
{
	struct tag_set more = set_of(space, pattern->tag, pattern->ignore);

	if (pattern->source)
		want_from(pattern->source, more);
	else
		want_from_all(tag_endpoint(endpoint), more);
}

void hold_forget_wants(struct memtug_peer *peer)
{
	if (is_holding(peer))
		set_store(&peer->link.lane->wants, (struct tag_set){ 0 });
}

/* Shows each receive that names a peer to that peer, and returns the set of the others. */
static struct tag_set want_posted(const struct list *receives, unsigned int *looks)
{
	struct tag_set from_any = { 0 };

	list_for_each(node, receives) {
		const struct tag_recv *receive = tag_recv(request_of(node));
		const struct tag_pattern *pattern = &receive->pattern;
		struct tag_set more = set_of(receive->space, pattern->tag, pattern->ignore);

		if (++*looks > POSTED_LOOKS)
			return all_tags;
		if (pattern->source)
			want_from(pattern->source, more);
		else
			from_any = set_union(from_any, more);
	}
	return from_any;
}

static int hold_progress(struct endpoint_client *client)
{
	struct tag_endpoint *tags = tag_endpoint(client->endpoint);
	/* An endpoint that closes refuses each RTS, for which its sender may be waiting. */
	struct tag_set from_any = client->endpoint->closing ? all_tags : (struct tag_set){ 0 };
	unsigned int looks = 0;

	for (unsigned int i = 0; i < MEMTUG_TAG_SPACES; i++) {
		if (!tags->spaces[i])
			continue;
		from_any = set_union(from_any,
				     want_posted(&tags->spaces[i]->posted.indexed, &looks));
		from_any = set_union(from_any,
				     want_posted(&tags->spaces[i]->posted.unindexed, &looks));
	}
	if (from_any.spaces)
		want_from_all(tags, from_any);
	client_set_busy(client, !list_empty(&tags->throttled));
	return 0;
}

void hold_init(struct memtug_endpoint *endpoint)
{
	static const struct client_ops ops = { .progress = hold_progress };

	client_attach(&tag_endpoint(endpoint)->holder, endpoint, &ops);
}

/* Null for anything that is never held: the library's own messages, and other operations. */
static struct msg *holdable_msg(struct list *node)
{
	struct msg *msg = msg_of_request(request_of(node));

	return msg && msg->class->is_held && !msg->internal ? msg : NULL;
}

/* The messages that were found unwanted come first in the queue, and are looked at only once. */
static struct list *first_to_look_at(struct list *queue)
{
	struct list *node = queue;

	if (holdable_msg(queue->next)->hold != MSG_UNWANTED)
		return queue->next;
	while (!holdable_msg(node->prev) || holdable_msg(node->prev)->hold != MSG_UNWANTED)
		node = node->prev;
	return node;
}

static void release_through(struct list *queue, struct list *last)
{
	for (struct list *node = last; node != queue; node = node->prev)
		if (holdable_msg(node))
			holdable_msg(node)->hold = MSG_RELEASED;
}

bool hold_is_held(struct memtug_peer *peer, const struct msg *head)
{
	struct tag_peer *state = tag_peer(peer);
	struct list *queue = &peer->queue, *node;
	struct tag_set wants;

	if (head->hold == MSG_RELEASED || head->internal || !peer->link.peer_lane ||
	    link_is_self(&peer->link))
		return false;
	fifo_refresh(&peer->link);
	if (peer->link.throttled != THROTTLE_UNWANTED)
		return false;
	wants = set_load(&peer->link.peer_lane->wants);
	node = set_covers(state->wants, wants) ? first_to_look_at(queue) : queue->next;
	for (; node != queue; node = node->next) {
		struct msg *msg = holdable_msg(node);

		if (!msg || msg->hold == MSG_RELEASED ||
		    set_covers(wants, set_of(msg->id & ~TAG_IMMEDIATE, msg->tag, 0))) {
			release_through(queue, node);
			state->wants = (struct tag_set){ 0 };
			return false;
		}
		msg->hold = MSG_UNWANTED;
	}
	state->wants = wants;
	return true;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeping a guarded client from holding up a receive from any source.
 *
 * A long message is matched before its data has come, and such a client may never send that. So
 * the receive keeps its pattern. If the data is slow and another peer's message fits the pattern, the
 * slow one goes back among the unexpected messages, where it goes on arriving, and the receive takes
 * the other. Until its message is whole, other receives pass the client over too: see tag_backlog.c.
 * If the client fails, the receive is posted again, since its message was never sent.
 *
 * Nor may a client's backlog of messages keep the others waiting. It gets every other receive.
 *
 * The endpoint's lock covers everything here.
 */
#include <stdlib.h>

#include "core/server.h"
#include "mem/runs.h"
#include "msg/tag.h"

#define BACKLOG_MIN 16 /* messages */

/* A receive from any source that waits for the data of a guarded client. */
struct open_match {
	struct list node;
	struct memtug_request *request;
	struct tag_pattern pattern;
	uint64_t room;
	uint64_t since;
	uint64_t searched; /* the order of the newest unexpected message when it last looked */
	bool cancelled;
};

static struct open_match *match_of(struct list *node)
{
	return container_of(node, struct open_match, node);
}

static struct open_match *match_find(struct memtug_request *request)
{
	list_for_each(node, &tag_endpoint(request->endpoint)->open_matches)
		if (match_of(node)->request == request)
			return match_of(node);
	return NULL;
}

static struct tag_space *space_of(struct memtug_request *request)
{
	return tag_endpoint(request->endpoint)->spaces[tag_recv(request)->space];
}

void overtake_watch(struct memtug_request *request)
{
	const struct tag_recv *receive = tag_recv(request);
	struct tag_endpoint *tags = tag_endpoint(request->endpoint);
	struct open_match *match;

	/* What the program's own function has unpacked cannot be taken back. */
	if (receive->pattern.source || (receive->buffer.runs && receive->buffer.runs->pack))
		return;
	match = malloc(sizeof(*match));
	if (!match)
		return;
	*match = (struct open_match){
		.request = request,
		.pattern = receive->pattern,
		.room = receive->buffer.length,
		.since = clock_now(),
	};
	list_insert(&tags->open_matches, &match->node);
	client_set_busy(&tags->overtaker, true);
}

void overtake_look_again(struct memtug_endpoint *endpoint)
{
	list_for_each(node, &tag_endpoint(endpoint)->open_matches)
		match_of(node)->searched = 0;
}

void overtake_forget(struct memtug_request *request)
{
	struct open_match *match = match_find(request);

	overtake_look_again(request->endpoint);
	if (match)
		list_remove(&match->node);
	free(match);
}

void overtake_cancel(struct memtug_request *request)
{
	struct open_match *match = match_find(request);

	if (match)
		match->cancelled = true;
}

static bool is_whole(const struct memtug_claim *message)
{
	return !message->peer ||
	       (!message->rndv && msg_reassembly(message->peer)->owner != message);
}

/* Its sender is backed up; or has failed, and the clean-up has yet to get to this message. */
static bool is_unavailable(const struct memtug_claim *message)
{
	return tag_is_backed_up(message->peer) ||
	       (!is_whole(message) && message->peer->link.rx_closed);
}

static bool is_lagging(const struct memtug_claim *message)
{
	return message->peer && (tag_peer(message->peer)->lagging || is_unavailable(message));
}

static struct memtug_claim *find_unless(struct unexpected_queue *queue,
					const struct tag_pattern *pattern,
					bool (*skip)(const struct memtug_claim *message))
{
	list_for_each(node, &queue->messages) {
		struct memtug_claim *message = container_of(node, struct memtug_claim, node);

		if (pattern_matches(pattern, message->peer, message->header.tag) && !skip(message))
			return message;
	}
	return NULL;
}

static bool is_in_backlog(const struct memtug_claim *message)
{
	return message->payer && tag_peer(message->payer)->messages >= BACKLOG_MIN;
}

static bool is_lagging_or_in_backlog(const struct memtug_claim *message)
{
	return is_in_backlog(message) || is_lagging(message);
}

/* This saves a search of the whole queue. */
static bool all_are_in_backlogs(const struct memtug_endpoint *endpoint)
{
	list_for_each(node, &endpoint->guarded_clients) {
		const struct memtug_peer *peer =
			container_of(node, struct server_client, guarded)->peer;

		if (tag_peer(peer)->messages && tag_peer(peer)->messages < BACKLOG_MIN)
			return false;
	}
	return !tag_endpoint(endpoint)->held && !tag_endpoint(endpoint)->leftovers;
}

/* One message may pass @first. A probe and the receive after it get the same one. */
static struct memtug_claim *take_turns(struct unexpected_queue *queue,
				       const struct tag_pattern *pattern,
				       struct memtug_claim *first)
{
	struct memtug_claim *other = NULL;

	if (!first)
		return NULL;
	if (is_in_backlog(first) && !all_are_in_backlogs(first->endpoint))
		other = find_unless(queue, pattern, is_lagging_or_in_backlog);
	if (other && queue->passed == first->order && queue->passed_by != other->order)
		other = NULL;
	queue->passed = first->order;
	queue->passed_by = other ? other->order : 0;
	return other ?: first;
}

struct memtug_claim *overtake_choose(struct unexpected_queue *queue,
				     const struct tag_pattern *pattern, struct memtug_claim *oldest)
{
	if (pattern->source)
		return oldest;
	if (is_lagging(oldest) && (!is_whole(oldest) || is_unavailable(oldest)))
		oldest = find_unless(queue, pattern, is_lagging) ?:
				 find_unless(queue, pattern, is_unavailable);
	return take_turns(queue, pattern, oldest);
}

/* Gives a receive that has lost its message another, or else the first place in its queue. */
static void rematch(const struct open_match *match, struct memtug_claim *message)
{
	struct memtug_request *request = match->request;
	struct tag_recv *receive = tag_recv(request);

	receive->matched = false;
	receive->pattern = match->pattern;
	receive->buffer.length = match->room;
	if (message)
		tag_match_unexpected(request, message);
	else
		list_insert(space_of(request)->posted.unindexed.next, &request->node);
}

bool overtake_repost(struct memtug_request *request)
{
	struct open_match *found = match_find(request), match;

	if (!found)
		return false;
	match = *found;
	overtake_forget(request);
	if (match.cancelled || request->endpoint->closing)
		request_end(request, -ECANCELED);
	else
		rematch(&match, find_unless(&space_of(request)->unexpected, &match.pattern,
					    is_unavailable));
	return true;
}

/* When its message will count as slow, unless more of it comes. */
static uint64_t patience_end(const struct open_match *match)
{
	const struct rndv_recv *rndv = match->request->owner;
	const struct memtug_peer *peer = tag_recv(match->request)->message.peer;
	uint64_t arrived = !rndv			? msg_reassembly(peer)->filled :
			   rndv->state == RNDV_PIPELINE ? rndv->length - rndv->back :
							  0;

	return match->since + guard_patience_ns(arrived);
}

/* Returns whether the receive has taken another message. Any open match may have gone then. */
static bool try_overtake(struct open_match *match)
{
	struct memtug_request *request = match->request;
	struct memtug_peer *peer = tag_recv(request)->message.peer;
	struct unexpected_queue *queue = &space_of(request)->unexpected;
	struct open_match copy = *match;
	struct memtug_claim *other, *slow;

	if (match->searched == queue->order)
		return false;
	other = find_unless(queue, &match->pattern, is_lagging);
	if (!other)
		match->searched = queue->order;
	slow = other && guard_may_owe(peer) ? tag_put_back(request) : NULL;
	if (!slow)
		return false;
	rematch(&copy, other);
	tag_offer_to_posted(slow);
	return true;
}

static int overtake_progress(struct endpoint_client *client)
{
	struct tag_endpoint *tags = tag_endpoint(client->endpoint);
	uint64_t now = clock_now();

	client->deadline = 0;
	list_for_each(node, &tags->open_matches) {
		struct open_match *match = match_of(node);
		struct tag_peer *sender = tag_peer(tag_recv(match->request)->message.peer);
		uint64_t end = patience_end(match);

		sender->lagging |= now >= end;
		if (sender->lagging && try_overtake(match))
			return 1;
		/* One that has found another message, but no memory for this one, tries again. */
		if (sender->lagging)
			end = now + guard_patience_ns(0);
		if (!sender->lagging ||
		    match->searched != space_of(match->request)->unexpected.order)
			client->deadline = min_u64(client->deadline ?: end, end);
	}
	client_set_busy(client, !list_empty(&tags->open_matches));
	return 0;
}

void overtake_init(struct memtug_endpoint *endpoint)
{
	static const struct client_ops ops = { .progress = overtake_progress };

	list_init(&tag_endpoint(endpoint)->open_matches);
	client_attach(&tag_endpoint(endpoint)->overtaker, endpoint, &ops);
}

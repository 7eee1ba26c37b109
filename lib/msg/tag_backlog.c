// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeping a guarded client that does not take its answers from holding up a program that waits for
 * each send.
 *
 * While another peer's message waits, a blocking send that such a client holds up goes on from a copy,
 * and returns. Once those copies are beyond the client's share, it is backed up: receives from any
 * source pass its messages over, so that the program makes it no more answers. When it has caught up
 * or has failed, those messages are offered to the receives that have been posted meanwhile.
 *
 * The endpoint's lock covers everything here.
 */
#include "core/server.h"
#include "msg/tag.h"

static bool others_are_waiting(const struct memtug_peer *peer)
{
	const struct memtug_endpoint *endpoint = peer->endpoint;

	list_for_each(node, &endpoint->guarded_clients) {
		const struct memtug_peer *other =
			container_of(node, struct server_client, guarded)->peer;

		if (other != peer && tag_peer(other)->held && !tag_is_backed_up(other))
			return true;
	}
	return tag_endpoint(endpoint)->held || tag_endpoint(endpoint)->leftovers;
}

bool backlog_detach(struct memtug_request *request)
{
	struct memtug_peer *peer = request->peer;
	struct tag_endpoint *tags = tag_endpoint(peer->endpoint);

	if (!guard_may_owe(peer) || !others_are_waiting(peer) || !msg_send_detach(request))
		return false;
	if (guard_owes_too_much(peer) && !peer->link.error) {
		list_include(&tags->backed_up, &tag_peer(peer)->backed_up);
		client_set_busy(&tags->backlog, true);
	}
	return true;
}

static struct memtug_request *find_naming(struct list *receives, const struct memtug_peer *peer,
					  uint64_t tag)
{
	list_for_each(node, receives) {
		const struct tag_pattern *pattern = &tag_recv(request_of(node))->pattern;

		if (pattern->source && pattern_matches(pattern, peer, tag) &&
		    !recv_declines(request_of(node)))
			return request_of(node);
	}
	return NULL;
}

struct memtug_request *backlog_take_receive(struct posted_queue *posted,
					    const struct memtug_peer *peer, uint64_t tag)
{
	return find_naming(&posted->indexed, peer, tag) ?:
							  find_naming(&posted->unindexed, peer, tag);
}

void backlog_end(struct memtug_peer *peer)
{
	tag_endpoint(peer->endpoint)->caught_up |= tag_is_backed_up(peer);
	list_remove(&tag_peer(peer)->backed_up);
}

static void offer_messages(struct tag_space *space)
{
	list_for_each(node, &space->unexpected.messages) {
		struct memtug_claim *message = container_of(node, struct memtug_claim, node);

		if (list_empty(&space->posted.indexed) && list_empty(&space->posted.unindexed))
			return;
		if (message->payer)
			tag_offer_to_posted(message);
	}
}

static int backlog_progress(struct endpoint_client *client)
{
	struct tag_endpoint *tags = tag_endpoint(client->endpoint);

	list_for_each(node, &tags->backed_up) {
		struct memtug_peer *peer = container_of(node, struct tag_peer, backed_up)->peer;

		if (!guard_owes_too_much(peer))
			backlog_end(peer);
	}
	client_set_busy(client, !list_empty(&tags->backed_up));
	if (!tags->caught_up)
		return 0;
	tags->caught_up = false;
	for (unsigned int i = 0; i < MEMTUG_TAG_SPACES; i++)
		if (tags->spaces[i])
			offer_messages(tags->spaces[i]);
	return 1;
}

void backlog_init(struct memtug_endpoint *endpoint)
{
	static const struct client_ops ops = { .progress = backlog_progress };

	list_init(&tag_endpoint(endpoint)->backed_up);
	client_attach(&tag_endpoint(endpoint)->backlog, endpoint, &ops);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeping a guarded client that is slow to take its answers from holding up a program that waits for
 * each send, or flushes.
 *
 * While other work waits, such a send goes on from a copy, and the call returns. Once those copies are
 * beyond the client's share, it is backed up: receives from any source pass its messages over, so that
 * the program makes it no more answers. So it is while a message of its own, which a receive has put
 * back, is unfinished. When it has caught up or has failed, its messages are offered to the receives
 * that have been posted meanwhile.
 *
 * The endpoint's lock covers everything here.
 */
#include "core/server.h"
#include "msg/tag.h"

/*
 * A receive that was posted ahead keeps its message in a request that the program has yet to free.
 * One from @peer itself is probably what is being answered.
 */
static bool receive_has_ended(const struct memtug_endpoint *endpoint,
			      const struct memtug_peer *peer)
{
	for (uint64_t i = 0; i < endpoint->requests; i++) {
		struct memtug_request *request = endpoint->request_table[i];

		if (!request->live && request->held && !tag_recv_is_from(request, peer))
			return true;
	}
	return false;
}

bool backlog_others_wait(const struct memtug_endpoint *endpoint, const struct memtug_peer *peer)
{
	list_for_each(node, &endpoint->guarded_clients) {
		const struct memtug_peer *other =
			container_of(node, struct server_client, guarded)->peer;

		if (other != peer && tag_peer(other)->held && !tag_is_backed_up(other))
			return true;
	}
	return tag_endpoint(endpoint)->held || tag_endpoint(endpoint)->leftovers ||
	       receive_has_ended(endpoint, peer);
}

static bool is_behind(const struct memtug_peer *peer)
{
	return tag_peer(peer)->put_back || guard_owes_too_much(peer);
}

void backlog_update(struct memtug_peer *peer)
{
	struct tag_endpoint *tags = tag_endpoint(peer->endpoint);

	if (peer->link.error || !is_behind(peer))
		return;
	list_include(&tags->backed_up, &tag_peer(peer)->backed_up);
	client_set_busy(&tags->backlog, true);
}

/* A client that has copies waiting would take those first. */
static bool send_is_slow(struct memtug_request *request, uint64_t waited_ns)
{
	return request->peer->client->copied_sends ||
	       waited_ns >= guard_patience_ns(msg_send_position(request));
}

static bool copy_send(struct memtug_request *request)
{
	if (!guard_may_owe(request->peer) || !msg_send_detach(request))
		return false;
	backlog_update(request->peer);
	return true;
}

bool backlog_copy_send(const void *arg, uint64_t waited_ns)
{
	struct memtug_request *request = (struct memtug_request *)arg;

	return send_is_slow(request, waited_ns) &&
	       guard_others_wait(request->endpoint, request->peer) && copy_send(request);
}

static void copy_unreported(struct list *requests, uint64_t waited_ns)
{
	list_for_each(node, requests) {
		struct memtug_request *request = request_of(node);
		const struct msg *msg = msg_of_request(request);

		if (!msg || msg->owed || msg->sync || request->held || request->counter ||
		    request->done)
			continue;
		if (!send_is_slow(request, waited_ns) || !copy_send(request))
			return;
	}
}

void backlog_copy_sends(struct memtug_peer *peer, uint64_t waited_ns)
{
	copy_unreported(&rndv_send_peer(peer)->waiting, waited_ns);
	copy_unreported(&peer->queue, waited_ns);
}

/* Its buffer must not count against the share, at which its data would be left unread. */
void backlog_add_unfinished(struct memtug_claim *message)
{
	message->put_back = true;
	tag_peer(message->payer)->put_back++;
	limit_uncharge(message, message->capacity);
	guard_owe(message->payer, message->capacity);
	backlog_update(message->payer);
}

void backlog_remove_unfinished(struct memtug_claim *message)
{
	if (!message->put_back)
		return;
	message->put_back = false;
	tag_peer(message->payer)->put_back--;
	limit_charge(message, message->capacity);
	guard_settle(message->payer, message->capacity);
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

		if (!is_behind(peer))
			backlog_end(peer);
	}
	client_set_busy(client, !list_empty(&tags->backed_up));
	if (!tags->caught_up)
		return 0;
	tags->caught_up = false;
	overtake_look_again(client->endpoint);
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

// SPDX-License-Identifier: BSD-2-Clause
/* The tag spaces of an endpoint, and what becomes of them when a peer fails or it closes. */
#include <stdlib.h>

#include "msg/tag.h"

static void tag_init(struct memtug_endpoint *endpoint)
{
	list_init(&tag_endpoint(endpoint)->claimed);
	list_init(&tag_endpoint(endpoint)->throttled);
	hold_init(endpoint);
	overtake_init(endpoint);
	backlog_init(endpoint);
}

static void tag_peer_init(struct memtug_peer *peer)
{
	list_init(&tag_peer(peer)->throttled);
	list_init(&tag_peer(peer)->backed_up);
	tag_peer(peer)->peer = peer;
}

struct tag_space *space_create(struct tag_endpoint *tags, unsigned int number)
{
	struct tag_space *space = calloc(1, sizeof(*space));

	if (!space)
		return NULL;
	list_init(&space->posted.unindexed);
	list_init(&space->posted.indexed);
	list_init(&space->unexpected.messages);
	tags->spaces[number] = space;
	return space;
}

static void end_posted(struct list *list, const struct memtug_peer *source, int status)
{
	list_for_each(node, list)
		if (tag_recv(request_of(node))->pattern.source == source)
			request_end(request_of(node), status);
}

static void end_receives(struct tag_endpoint *tags, const struct memtug_peer *source, int status)
{
	for (unsigned int i = 0; i < TAG_SPACES; i++) {
		if (tags->spaces[i]) {
			end_posted(&tags->spaces[i]->posted.indexed, source, status);
			end_posted(&tags->spaces[i]->posted.unindexed, source, status);
		}
	}
}

/* Frees the messages that @payer pays for, or with null those of every guarded client. */
static void discard_messages(struct list *messages, const struct memtug_peer *payer)
{
	list_for_each(node, messages) {
		struct memtug_claim *message = container_of(node, struct memtug_claim, node);

		if (message->payer && (!payer || message->payer == payer))
			unexpected_free(message);
	}
}

static void discard_unexpected(struct tag_endpoint *tags, const struct memtug_peer *payer)
{
	for (unsigned int i = 0; i < TAG_SPACES; i++)
		if (tags->spaces[i])
			discard_messages(&tags->spaces[i]->unexpected.messages, payer);
}

/* Until its operations have been cancelled, data may still be on its way to a message. */
static void tag_peer_discard(struct memtug_peer *peer)
{
	if (peer->link.rx_closed && tag_peer(peer)->failed && !msg_reassembly(peer)->length)
		discard_unexpected(tag_endpoint(peer->endpoint), peer);
}

/* Those that named a peer have ended with it. */
static void tag_cancel(struct memtug_endpoint *endpoint)
{
	end_receives(tag_endpoint(endpoint), NULL, -ECANCELED);
}

static void tag_peer_failed(struct memtug_peer *peer)
{
	limit_peer_failed(peer);
	backlog_end(peer);
	end_receives(tag_endpoint(peer->endpoint), peer, peer->link.error);
}

static bool tag_peer_in_use(struct memtug_peer *peer)
{
	return tag_peer(peer)->held;
}

/* Its messages stay, for receives from any source. A close does this for all peers in one pass. */
static void tag_peer_removed(struct memtug_peer *peer)
{
	struct tag_endpoint *tags = tag_endpoint(peer->endpoint);
	const struct memtug_peer *which = peer->endpoint->closed ? NULL : peer;

	if (!tag_peer_in_use(peer))
		return;
	/* No message may outlast its payer. */
	if (!which && peer->link.guarded) {
		discard_unexpected(tags, NULL);
		discard_messages(&tags->claimed, NULL);
		return;
	}
	list_for_each(node, &tags->claimed) {
		struct memtug_claim *message = container_of(node, struct memtug_claim, node);

		if (message->peer && (!which || message->peer == which))
			limit_orphan(message);
	}
	for (unsigned int i = 0; i < TAG_SPACES; i++)
		if (tags->spaces[i])
			unexpected_orphan(&tags->spaces[i]->unexpected, which);
}

/* Nobody will receive these, and their senders may be waiting to close too. */
static void tag_closing(struct memtug_endpoint *endpoint)
{
	client_set_busy(&tag_endpoint(endpoint)->holder, true);
	for (unsigned int i = 0; i < TAG_SPACES; i++) {
		struct tag_space *space = tag_endpoint(endpoint)->spaces[i];

		if (!space)
			continue;
		list_for_each(node, &space->unexpected.messages) {
			struct memtug_claim *message = container_of(node, struct memtug_claim,
								    node);

			if (message->rndv && !rndv_recv_has_started(message->rndv) &&
			    !link_is_self(&message->peer->link)) {
				rndv_recv_release(message->rndv, -ECONNRESET);
				unexpected_free(message);
			}
		}
	}
}

/* The receives stay live, so that no thread that waits for one sees an error. */
static void tag_exiting(struct memtug_endpoint *endpoint)
{
	for (unsigned int i = 0; i < TAG_SPACES; i++) {
		struct tag_space *space = tag_endpoint(endpoint)->spaces[i];

		while (space && !list_empty(&space->posted.indexed))
			posted_unindex(&space->posted,
				       request_of(list_pop(&space->posted.indexed)));
		while (space && !list_empty(&space->posted.unindexed))
			list_pop(&space->posted.unindexed);
	}
}

static void free_messages(struct list *list)
{
	list_for_each(node, list)
		unexpected_free(container_of(node, struct memtug_claim, node));
}

static void tag_destroy(struct memtug_endpoint *endpoint)
{
	struct tag_endpoint *tags = tag_endpoint(endpoint);

	free_messages(&tags->claimed);
	for (unsigned int i = 0; i < TAG_SPACES; i++) {
		struct tag_space *space = tags->spaces[i];

		if (!space)
			continue;
		free_messages(&space->unexpected.messages);
		index_destroy(&space->unexpected.index);
		index_destroy(&space->posted.index);
		free(space->posted.masks);
		free(space);
	}
	spares_free(endpoint);
}

const struct protocol tag_protocol = {
	.number = TAG_PROTOCOL,
	.endpoint_size = sizeof(struct tag_endpoint),
	.peer_size = sizeof(struct tag_peer),
	.request_size = sizeof(struct tag_recv),
	.records = {
		[MSG_EAGER] = { .handle = tag_handle_eager, .handle_batch = tag_handle_batch,
				.outlives_sender = true, .starts_message = true },
		[MSG_FIRST] = { .handle = tag_handle_first, .outlives_sender = true,
				.starts_message = true },
		[MSG_RTS] = { .handle = tag_handle_rts, .starts_message = true },
	},
	.init = tag_init,
	.housekeeping = spares_free,
	.exiting = tag_exiting,
	.closing = tag_closing,
	.cancel = tag_cancel,
	.destroy = tag_destroy,
	.peer_init = tag_peer_init,
	.peer_in_use = tag_peer_in_use,
	.peer_failed = tag_peer_failed,
	.peer_removed = tag_peer_removed,
	.others_wait = backlog_others_wait,
	.peer_copy_sends = backlog_copy_sends,
	.peer_discard = tag_peer_discard,
};

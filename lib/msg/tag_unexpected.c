// SPDX-License-Identifier: BSD-2-Clause
/*
 * Messages that have no receive yet, and the bound on their memory.
 *
 * Past the bound, each peer that sends more data is throttled, and sends by rendezvous from then on.
 * It learns that with its next credit, so it can overshoot by what it had credit for. All are let go
 * again at half the bound.
 */
#include <stdlib.h>

#include "msg/tag.h"

static struct memtug_claim *message_of(struct list *node)
{
	return container_of(node, struct memtug_claim, node);
}

static void unexpected_charge(struct memtug_claim *message, uint64_t bytes)
{
	struct tag_endpoint *tags = tag_endpoint(message->endpoint);
	struct memtug_peer *peer = message->peer;

	message->held = bytes;
	tags->held += bytes;
	if (tags->held <= message->endpoint->config.unexpected_limit ||
	    list_linked(&tag_peer(peer)->throttled) || peer->link.error)
		return;
	list_insert(&tags->throttled, &tag_peer(peer)->throttled);
	fifo_throttle(&peer->link, true);
}

static void unexpected_uncharge(const struct memtug_claim *message)
{
	struct tag_endpoint *tags = tag_endpoint(message->endpoint);

	tags->held -= message->held;
	if (tags->held > message->endpoint->config.unexpected_limit / 2)
		return;
	while (!list_empty(&tags->throttled)) {
		struct list *node = list_pop(&tags->throttled);

		fifo_throttle(&container_of(node, struct tag_peer, throttled)->peer->link, false);
	}
}

struct memtug_claim *unexpected_add(struct memtug_peer *peer, struct unexpected_queue *queue,
				    const struct msg_header *header, struct rndv_recv *rndv)
{
	uint64_t size = sizeof(struct memtug_claim) + (rndv ? 0 : header->length);
	struct memtug_claim *message = malloc(size);

	if (!message)
		return NULL;
	*message = (struct memtug_claim){
		.endpoint = peer->endpoint,
		.peer = peer,
		.header = *header,
		.order = ++queue->order,
		.rndv = rndv,
	};
	list_insert(&queue->messages, &message->node);
	peer->known = true;
	/* The header of an RTS has to be kept in any case. Its sender's max_requests bounds those. */
	if (!rndv)
		unexpected_charge(message, size);
	return message;
}

/* Indexes by @mask the messages that have come since it was last used. */
static bool unexpected_update_index(struct unexpected_queue *queue, struct tag_mask *mask)
{
	struct list *node = queue->messages.prev;

	while (node != &queue->messages && message_of(node)->order > mask->mark)
		node = node->prev;
	for (node = node->next; node != &queue->messages; node = node->next) {
		struct memtug_claim *message = message_of(node);
		struct tag_pattern key = tag_mask_key(mask, message->peer, message->header.tag);
		struct index_entry *entry = index_add(&queue->index, &key, message);

		if (!entry)
			return false;
		entry->sibling = message->entries;
		message->entries = entry;
		mask->mark = message->order;
	}
	return true;
}

struct memtug_claim *unexpected_find(struct unexpected_queue *queue,
				     const struct tag_pattern *pattern)
{
	uint64_t steps = 0;

	list_for_each(node, &queue->messages) {
		struct memtug_claim *message = message_of(node);

		if (pattern_matches(pattern, message->peer, message->header.tag))
			return message;
		if (++steps == SCAN_MAX) {
			struct tag_mask *mask = tag_masks_get(&queue->masks, pattern);

			if (mask && unexpected_update_index(queue, mask))
				return index_find(&queue->index, pattern);
		}
	}
	return NULL;
}

static void unexpected_dequeue(struct memtug_claim *message)
{
	struct tag_space *space =
		tag_endpoint(message->endpoint)->spaces[tag_space_of(&message->header)];
	struct unexpected_queue *queue = &space->unexpected;

	list_remove(&message->node);
	if (!message->order)
		return;
	message->order = 0;
	while (message->entries) {
		struct index_entry *entry = message->entries;

		message->entries = entry->sibling;
		index_remove(&queue->index, entry);
	}
	if (list_empty(&queue->messages))
		queue->masks.count = 0;
}

void unexpected_claim(struct memtug_claim *message)
{
	unexpected_dequeue(message);
	list_insert(&tag_endpoint(message->endpoint)->claimed, &message->node);
	if (message->rndv)
		rndv_recv_match(message->rndv);
}

void unexpected_free(struct memtug_claim *message)
{
	unexpected_dequeue(message);
	if (message->held)
		unexpected_uncharge(message);
	free(message);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Messages that have no receive yet, and the bound on their memory.
 *
 * Past the bound, each peer that sends more data is throttled, and offers its messages from then on.
 * It learns that with its next credit, so it can overshoot by what it had credit for. All are let go
 * again at half the bound.
 */
#include <stdlib.h>

#include "msg/tag.h"

static struct memtug_claim *message_of(struct list *node)
{
	return container_of(node, struct memtug_claim, node);
}

static void charge(struct memtug_claim *message, uint64_t bytes)
{
	struct tagged *tagged = message->endpoint->tagged;
	struct memtug_peer *peer = message->peer;

	message->held = bytes;
	tagged->held += bytes;
	if (tagged->held <= message->endpoint->config.unexpected_limit ||
	    list_linked(&peer->throttled) || peer->link.error)
		return;
	list_insert(&tagged->throttled, &peer->throttled);
	fifo_throttle(&peer->link, true);
}

static void refund(const struct memtug_claim *message)
{
	struct tagged *tagged = message->endpoint->tagged;

	tagged->held -= message->held;
	if (tagged->held > message->endpoint->config.unexpected_limit / 2)
		return;
	while (!list_empty(&tagged->throttled))
		fifo_throttle(&container_of(list_pop(&tagged->throttled), struct memtug_peer,
					    throttled)
				       ->link,
			      false);
}

struct memtug_claim *unexpected_add(struct memtug_peer *peer, struct unexpected *queue,
				    const struct label *label, struct fetch *fetch)
{
	uint64_t size = sizeof(struct memtug_claim) + (fetch ? 0 : label->length);
	struct memtug_claim *message = malloc(size);

	if (!message)
		return NULL;
	*message = (struct memtug_claim){
		.endpoint = peer->endpoint,
		.peer = peer,
		.label = *label,
		.order = ++queue->order,
		.fetch = fetch,
	};
	list_insert(&queue->messages, &message->node);
	peer->known = true;
	/* An offer's envelope has to be kept in any case. Its sender's max_requests bounds those. */
	if (!fetch)
		charge(message, size);
	return message;
}

/* Indexes by @shape the messages that have come since it was last used. */
static bool catch_up(struct unexpected *queue, struct shape *shape)
{
	struct list *node = queue->messages.prev;

	while (node != &queue->messages && message_of(node)->order > shape->mark)
		node = node->prev;
	for (node = node->next; node != &queue->messages; node = node->next) {
		struct memtug_claim *message = message_of(node);
		struct pattern key = shape_key(shape, message->peer, message->label.tag);
		struct entry *entry = index_add(&queue->index, &key, message);

		if (!entry)
			return false;
		entry->sibling = message->entries;
		message->entries = entry;
		shape->mark = message->order;
	}
	return true;
}

struct memtug_claim *unexpected_find(struct unexpected *queue, const struct pattern *pattern)
{
	uint64_t steps = 0;

	list_for_each(node, &queue->messages) {
		struct memtug_claim *message = message_of(node);

		if (pattern_matches(pattern, message->peer, message->label.tag))
			return message;
		if (++steps == SCAN_MAX) {
			struct shape *shape = shapes_get(&queue->shapes, pattern);

			if (shape && catch_up(queue, shape))
				return index_find(&queue->index, pattern);
		}
	}
	return NULL;
}

static void dequeue(struct memtug_claim *message)
{
	struct space *space = message->endpoint->tagged->spaces[label_space(&message->label)];
	struct unexpected *queue = &space->unexpected;

	list_remove(&message->node);
	if (!message->order)
		return;
	message->order = 0;
	while (message->entries) {
		struct entry *entry = message->entries;

		message->entries = entry->sibling;
		index_remove(&queue->index, entry);
	}
	if (list_empty(&queue->messages))
		queue->shapes.count = 0;
}

void unexpected_claim(struct memtug_claim *message)
{
	dequeue(message);
	list_insert(&message->endpoint->tagged->claimed, &message->node);
	if (message->fetch)
		fetch_keep(message->fetch);
}

void unexpected_free(struct memtug_claim *message)
{
	dequeue(message);
	if (message->held)
		refund(message);
	free(message);
}

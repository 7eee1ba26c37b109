// SPDX-License-Identifier: BSD-2-Clause
/* Messages that have no receive yet: keeping them in order, and finding the one for a receive. */
#include <stdlib.h>

#include "msg/tag.h"

/* What an allocation takes, with malloc's own header and rounding. */
#define HEAP_COST(size) align_up((size) + sizeof(size_t), 16)
#define ENTRY_COST (HEAP_COST(sizeof(struct index_entry)) + 2 * sizeof(void *))
#define RNDV_COST HEAP_COST(sizeof(struct rndv_recv))

#define SPARES_MAX 256 /* malloc() keeps only seven of a size at hand, and a burst has more */

static struct memtug_claim *message_of(struct list *node)
{
	return container_of(node, struct memtug_claim, node);
}

static uint64_t message_cost(uint64_t capacity)
{
	return HEAP_COST(sizeof(struct memtug_claim) + capacity);
}

/* The stack of spare messages that cost the same, or null if they are too long to keep. */
static struct memtug_claim **spares_for(struct tag_endpoint *tags, uint64_t capacity)
{
	uint64_t size = (message_cost(capacity) - message_cost(0)) / 16;

	return size < SPARE_SIZES ? &tags->spares[size] : NULL;
}

static struct memtug_claim *message_alloc(struct tag_endpoint *tags, uint64_t capacity)
{
	struct memtug_claim **spares = spares_for(tags, capacity), *message;

	if (!spares || !*spares)
		return malloc(message_cost(capacity) - sizeof(size_t));
	message = *spares;
	*spares = message->next_spare;
	tags->spare_count--;
	return message;
}

static void message_recycle(struct tag_endpoint *tags, struct memtug_claim *message)
{
	struct memtug_claim **spares = spares_for(tags, message->capacity);

	if (!spares || tags->spare_count == SPARES_MAX) {
		free(message);
		return;
	}
	message->next_spare = *spares;
	*spares = message;
	tags->spare_count++;
}

void unexpected_free_spares(struct memtug_endpoint *endpoint)
{
	struct tag_endpoint *tags = tag_endpoint(endpoint);

	for (unsigned int size = 0; size < SPARE_SIZES; size++) {
		while (tags->spares[size]) {
			struct memtug_claim *message = tags->spares[size];

			tags->spares[size] = message->next_spare;
			free(message);
		}
	}
	tags->spare_count = 0;
}

static void unexpected_unindex(struct unexpected_queue *queue, struct memtug_claim *message)
{
	while (message->entries) {
		struct index_entry *entry = message->entries;

		message->entries = entry->sibling;
		index_remove(&queue->index, entry);
		limit_uncharge(message, ENTRY_COST);
	}
}

/* The next search that needs it builds it again. */
static void unexpected_drop_index(struct unexpected_queue *queue)
{
	if (queue->index.keys) {
		list_for_each(node, &queue->messages)
			unexpected_unindex(queue, message_of(node));
	}
	for (unsigned int i = 0; i < queue->mask_count; i++)
		queue->masks[i].mark = 0;
}

struct memtug_claim *unexpected_add(struct memtug_peer *peer, struct unexpected_queue *queue,
				    const struct msg_header *header, uint64_t capacity,
				    struct rndv_recv *rndv, uint64_t order)
{
	struct memtug_claim *message = message_alloc(tag_endpoint(peer->endpoint), capacity);
	struct list *next = &queue->messages;

	if (!message)
		return NULL;
	/* For a compound literal, GCC would clear it first, with a slow string instruction. */
	message->endpoint = peer->endpoint;
	message->peer = peer;
	message->header = *header;
	message->order = order ? order : ++queue->order;
	message->entries = NULL;
	message->rndv = rndv;
	message->status = 0;
	message->held = 0;
	message->capacity = capacity;
	if (unlikely(order)) {
		unexpected_drop_index(queue);
		while (next->prev != &queue->messages && message_of(next->prev)->order > order)
			next = next->prev;
	}
	list_insert(next, &message->node);
	limit_charge(message,
		     message_cost(capacity) +
			     (rndv ? RNDV_COST + rndv->has_rkey * sizeof(struct rkey) : 0));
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
		struct index_entry *entry;

		if (message->peer || mask->any_source) {
			entry = index_add(&queue->index, &key, message);
			if (!entry)
				return false;
			entry->sibling = message->entries;
			message->entries = entry;
			limit_charge(message, ENTRY_COST);
		}
		mask->mark = message->order;
	}
	return true;
}

/* A mask that has the pattern's wildcards, and if there are too many masks, perhaps others. */
static struct tag_mask *unexpected_get_mask(struct unexpected_queue *queue,
					    const struct tag_pattern *pattern)
{
	struct tag_mask *mask =
		tag_mask_find(queue->masks, min_u64(queue->mask_count, UNEXPECTED_MASKS), pattern);

	if (mask == queue->masks + queue->mask_count) {
		*mask = (struct tag_mask){ .ignore = pattern->ignore,
					   .any_source = !pattern->source };
		queue->mask_count++;
	} else if ((pattern->ignore & ~mask->ignore) || (!pattern->source && !mask->any_source)) {
		unexpected_drop_index(queue);
		mask->ignore |= pattern->ignore;
		mask->any_source |= !pattern->source;
	}
	return mask;
}

static bool message_matches(const struct memtug_claim *message, const struct tag_pattern *pattern)
{
	return pattern_matches(pattern, message->peer, message->header.tag);
}

static struct memtug_claim *search_index(const struct unexpected_queue *queue,
					 const struct tag_mask *mask,
					 const struct tag_pattern *pattern)
{
	struct tag_pattern key = tag_mask_key(mask, pattern->source, pattern->tag);
	const struct index_entry *oldest = index_find(&queue->index, &key), *entry = oldest;

	while (entry && !message_matches(entry->item, pattern)) {
		entry = container_of(entry->same.next, struct index_entry, same);
		if (entry == oldest)
			return NULL;
	}
	return entry ? entry->item : NULL;
}

struct memtug_claim *unexpected_find(struct unexpected_queue *queue,
				     const struct tag_pattern *pattern)
{
	uint64_t steps = 0;

	list_for_each(node, &queue->messages) {
		if (message_matches(message_of(node), pattern))
			return message_of(node);
		if (++steps == SCAN_MAX) {
			struct tag_mask *mask = unexpected_get_mask(queue, pattern);

			if (unexpected_update_index(queue, mask))
				return search_index(queue, mask, pattern);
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
	unexpected_unindex(queue, message);
	if (list_empty(&queue->messages))
		queue->mask_count = 0;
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
	limit_uncharge(message, message->held);
	message_recycle(tag_endpoint(message->endpoint), message);
}

/* One whose data never came has not been sent. The library's own are for a group with that peer. */
void unexpected_orphan(struct unexpected_queue *queue, const struct memtug_peer *peer)
{
	unexpected_drop_index(queue);
	list_for_each(node, &queue->messages) {
		struct memtug_claim *message = message_of(node);

		if (!message->peer || (peer && message->peer != peer))
			continue;
		if (message->status || tag_space_of(&message->header) == TAG_INTERNAL_SPACE)
			unexpected_free(message);
		else
			limit_orphan(message);
	}
}

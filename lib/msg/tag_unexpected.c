// SPDX-License-Identifier: BSD-2-Clause
/* Messages that have no receive yet: keeping them in order, and finding the one for a receive. */
#include "msg/tag.h"

#define ENTRY_COST (HEAP_COST(sizeof(struct index_entry)) + 2 * sizeof(void *))
#define RNDV_COST HEAP_COST(sizeof(struct rndv_recv))

static struct memtug_claim *message_of(struct list *node)
{
	return container_of(node, struct memtug_claim, node);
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
	struct memtug_claim *message = message_alloc(peer->endpoint, capacity);
	struct list *next = &queue->messages;

	if (!message)
		return NULL;
	/* For a compound literal, GCC would clear it first, with a slow string instruction. */
	message->endpoint = peer->endpoint;
	message->peer = peer;
	message->payer = peer->link.guarded ? peer : NULL;
	message->header = *header;
	message->order = order ? order : ++queue->order;
	message->entries = NULL;
	message->rndv = rndv;
	message->status = 0;
	message->put_back = false;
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

/* A mask of its own costs a pass over the queue, so it comes once sharing has wasted as much. */
static bool deserves_own_mask(const struct unexpected_queue *queue)
{
	uint64_t span = message_of(queue->messages.prev)->order -
			message_of(queue->messages.next)->order;

	return queue->mask_count <= UNEXPECTED_MASKS && queue->wasted > span;
}

/* A mask that has the pattern's wildcards, and perhaps others. */
static struct tag_mask *unexpected_get_mask(struct unexpected_queue *queue,
					    const struct tag_pattern *pattern)
{
	struct tag_mask *shared = queue->masks,
			*mask = tag_mask_find(shared, queue->mask_count, pattern);

	if (mask < shared + queue->mask_count)
		return mask;
	if (!queue->mask_count || deserves_own_mask(queue)) {
		*mask = (struct tag_mask){ .ignore = pattern->ignore,
					   .any_source = !pattern->source };
		queue->mask_count++;
		queue->wasted = 0;
		return mask;
	}
	if ((pattern->ignore & ~shared->ignore) || (!pattern->source && !shared->any_source)) {
		unexpected_drop_index(queue);
		shared->ignore |= pattern->ignore;
		shared->any_source |= !pattern->source;
	}
	return shared;
}

static bool message_matches(const struct memtug_claim *message, const struct tag_pattern *pattern)
{
	return pattern_matches(pattern, message->peer, message->header.tag);
}

static struct memtug_claim *search_index(struct unexpected_queue *queue,
					 const struct tag_mask *mask,
					 const struct tag_pattern *pattern)
{
	struct tag_pattern key = tag_mask_key(mask, pattern->source, pattern->tag);
	const struct index_entry *oldest = index_find(&queue->index, &key), *entry = oldest;

	while (entry && !message_matches(entry->item, pattern)) {
		queue->wasted++;
		entry = container_of(entry->same.next, struct index_entry, same);
		if (entry == oldest)
			return NULL;
	}
	return entry ? entry->item : NULL;
}

static force_inline struct memtug_claim *find_oldest(struct unexpected_queue *queue,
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

struct memtug_claim *unexpected_find(struct unexpected_queue *queue,
				     const struct tag_pattern *pattern)
{
	struct memtug_claim *oldest = find_oldest(queue, pattern);

	return unlikely(oldest && oldest->payer) ? overtake_choose(queue, pattern, oldest) : oldest;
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
	message_recycle(message);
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

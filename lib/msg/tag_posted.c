// SPDX-License-Identifier: BSD-2-Clause
/* Finding the receive for a message, when it is not the first in the queue. */
#include <stdlib.h>

#include "msg/tag.h"

/* Finds or adds the pattern's mask. Returns null if there is no memory. */
static struct tag_mask *posted_get_mask(struct posted_queue *posted,
					const struct tag_pattern *pattern)
{
	unsigned int count = posted->mask_count;
	struct tag_mask *masks = posted->masks;

	if (count && tag_mask_find(masks, count, pattern) < masks + count)
		return tag_mask_find(masks, count, pattern);
	if (count == posted->mask_room) {
		masks = reallocarray(masks, 2 * count + 1, sizeof(*masks));
		if (!masks)
			return NULL;
		posted->masks = masks;
		posted->mask_room = 2 * count + 1;
	}
	masks[count] = (struct tag_mask){ .ignore = pattern->ignore,
					  .any_source = !pattern->source };
	return &masks[posted->mask_count++];
}

static void drop_mask_if_unused(struct posted_queue *posted, struct tag_mask *mask)
{
	if (!mask->mark)
		*mask = posted->masks[--posted->mask_count];
}

static bool add_to_index(struct posted_queue *posted, struct memtug_request *request)
{
	struct tag_recv *receive = tag_recv(request);
	struct tag_mask *mask = posted_get_mask(posted, &receive->pattern);

	if (!mask)
		return false;
	receive->order = ++posted->order;
	receive->entry = index_add(&posted->index, &receive->pattern, request);
	mask->mark += !!receive->entry;
	drop_mask_if_unused(posted, mask);
	if (receive->entry)
		list_append(&posted->indexed, &request->node);
	return receive->entry;
}

void posted_unindex(struct posted_queue *posted, struct memtug_request *request)
{
	struct tag_recv *receive = tag_recv(request);
	struct tag_mask *mask = tag_mask_find(posted->masks, posted->mask_count, &receive->pattern);

	index_remove(&posted->index, receive->entry);
	receive->entry = NULL;
	mask->mark--;
	drop_mask_if_unused(posted, mask);
}

static struct memtug_request *search_index(const struct posted_queue *posted,
					   struct memtug_peer *peer, uint64_t tag)
{
	struct memtug_request *best = NULL;

	for (unsigned int i = 0; i < posted->mask_count; i++) {
		struct tag_pattern key = tag_mask_key(&posted->masks[i], peer, tag);
		const struct index_entry *found = index_find(&posted->index, &key);

		if (found && (!best || tag_recv(found->item)->order < tag_recv(best)->order))
			best = found->item;
	}
	return best;
}

/* Receives are indexed from the oldest on, so each indexed one is older than any other. */
struct memtug_request *posted_search(struct posted_queue *posted, struct memtug_peer *peer,
				     uint64_t tag)
{
	struct memtug_request *found = search_index(posted, peer, tag);
	struct list *unindexed = &posted->unindexed, *node = unindexed->next;
	uint64_t steps = 0;

	if (found)
		return found;
	for (;
	     node != unindexed && !pattern_matches(&tag_recv(request_of(node))->pattern, peer, tag);
	     node = node->next)
		steps++;
	while (steps > SCAN_MAX && unindexed->next != node &&
	       add_to_index(posted, request_of(unindexed->next)))
		;
	return node == unindexed ? NULL : request_of(node);
}

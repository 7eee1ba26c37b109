// SPDX-License-Identifier: BSD-2-Clause
/* Finding the receive for a message, when it is not the first in the queue. */
#include "msg/tag.h"

static void drop_mask_if_unused(struct tag_masks *masks, struct tag_mask *mask)
{
	if (!mask->mark)
		*mask = masks->mask[--masks->count];
}

static bool add_to_index(struct posted_queue *posted, struct memtug_request *request)
{
	struct tag_recv *receive = tag_recv(request);
	struct tag_mask *mask = tag_masks_get(&posted->masks, &receive->pattern);

	if (!mask)
		return false;
	receive->order = ++posted->order;
	receive->entry = index_add(&posted->index, &receive->pattern, request);
	mask->mark += !!receive->entry;
	drop_mask_if_unused(&posted->masks, mask);
	if (receive->entry)
		list_append(&posted->indexed, &request->node);
	return receive->entry;
}

void posted_unindex(struct posted_queue *posted, struct memtug_request *request)
{
	struct tag_recv *receive = tag_recv(request);
	struct tag_mask *mask = tag_masks_get(&posted->masks, &receive->pattern);

	index_remove(&posted->index, receive->entry);
	receive->entry = NULL;
	mask->mark--;
	drop_mask_if_unused(&posted->masks, mask);
}

static struct memtug_request *search_index(const struct posted_queue *posted,
					   struct memtug_peer *peer, uint64_t tag)
{
	struct memtug_request *best = NULL;

	for (unsigned int i = 0; i < posted->masks.count; i++) {
		struct tag_pattern key = tag_mask_key(&posted->masks.mask[i], peer, tag);
		struct memtug_request *found = index_find(&posted->index, &key);

		if (found && (!best || tag_recv(found)->order < tag_recv(best)->order))
			best = found;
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

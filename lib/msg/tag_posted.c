// SPDX-License-Identifier: BSD-2-Clause
/* Finding the receive for a message, when it is not the first in the queue. */
#include "msg/tag.h"

static void drop_shape_if_unused(struct shapes *shapes, struct shape *shape)
{
	if (!shape->mark)
		*shape = shapes->shape[--shapes->count];
}

static bool add_to_index(struct posted *posted, struct memtug_request *request)
{
	struct incoming *receive = &request->receive;
	struct shape *shape = shapes_get(&posted->shapes, &receive->pattern);

	if (!shape)
		return false;
	receive->order = ++posted->order;
	receive->entry = index_add(&posted->index, &receive->pattern, request);
	shape->mark += !!receive->entry;
	drop_shape_if_unused(&posted->shapes, shape);
	if (receive->entry)
		list_append(&posted->indexed, &request->node);
	return receive->entry;
}

void posted_unindex(struct posted *posted, struct memtug_request *request)
{
	struct incoming *receive = &request->receive;
	struct shape *shape = shapes_get(&posted->shapes, &receive->pattern);

	index_remove(&posted->index, receive->entry);
	receive->entry = NULL;
	shape->mark--;
	drop_shape_if_unused(&posted->shapes, shape);
}

static struct memtug_request *search_index(const struct posted *posted, struct memtug_peer *peer,
					   uint64_t tag)
{
	struct memtug_request *best = NULL;

	for (unsigned int i = 0; i < posted->shapes.count; i++) {
		struct pattern key = shape_key(&posted->shapes.shape[i], peer, tag);
		struct memtug_request *found = index_find(&posted->index, &key);

		if (found && (!best || found->receive.order < best->receive.order))
			best = found;
	}
	return best;
}

/* Receives are indexed from the oldest on, so each indexed one is older than each fresh one. */
struct memtug_request *posted_search(struct posted *posted, struct memtug_peer *peer, uint64_t tag)
{
	struct memtug_request *found = search_index(posted, peer, tag);
	struct list *fresh = &posted->fresh, *node = fresh->next;
	uint64_t steps = 0;

	if (found)
		return found;
	for (; node != fresh && !pattern_matches(&request_of(node)->receive.pattern, peer, tag);
	     node = node->next)
		steps++;
	while (steps > SCAN_MAX && fresh->next != node &&
	       add_to_index(posted, request_of(fresh->next)))
		;
	return node == fresh ? NULL : request_of(node);
}

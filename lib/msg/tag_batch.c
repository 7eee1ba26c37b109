// SPDX-License-Identifier: BSD-2-Clause
/*
 * Taking a run of eager messages straight from a ring: each for the next receive in the queue, or
 * with none posted, all for the unexpected queue. Any other record is left for msg/tag_match.c.
 *
 * A program often posts a window of receives for each of several sources. Stepping past the others'
 * once for a whole run is cheaper than the index, but doing so for every message is not. So a run
 * earns the steps that later ones may take.
 *
 * Cost rule: the loop for messages of one cell makes no call, so that its state stays in registers.
 */
#include "msg/tag.h"

#define STEPS_PER_MATCH 16 /* well below what the index would cost for a message */
#define STEPS_MAX 4096

/* Ends a receive with an eager message, if that is all it takes. The caller unlinks the receive. */
static force_inline bool match_in_order(struct memtug_peer *peer, const struct msg_header *header,
					const void *data, struct memtug_request *request)
{
	const struct tag_recv *receive = tag_recv(request);

	if (unlikely(!pattern_matches(&receive->pattern, peer, header->tag) ||
		     receive->buffer.runs || receive->conditional ||
		     header->length > receive->buffer.length ||
		     (request->counter && request->counter->users == 1)))
		return false;
	if (receive->envelope) {
		if (unlikely(!envelope_is_plain(receive->envelope)))
			return false;
		envelope_write(receive->envelope, peer, header, header->length);
	}
	copy_bytes(receive->buffer.base, data, header->length);
	request_succeed(request);
	return true;
}

/* The oldest receive that does not name another source, or null if the index should find it. */
static force_inline struct list *first_for(struct posted_queue *posted,
					   const struct memtug_peer *peer)
{
	for (struct list *node = posted->unindexed.next; node != &posted->unindexed;
	     node = node->next) {
		const struct memtug_peer *source = tag_recv(request_of(node))->pattern.source;

		if (likely(source == peer || !source))
			return node;
		if (!posted->steps_earned)
			break;
		posted->steps_earned--;
	}
	return NULL;
}

/* Drops the @count receives between @before and @after. Returns as a record_batch_fn. */
static force_inline int end_batch(struct posted_queue *posted, struct list *before,
				  struct list *after, int count)
{
	list_drop_before(before, after);
	posted->steps_earned = min_u64(posted->steps_earned + count * STEPS_PER_MATCH, STEPS_MAX);
	return before == after ? count | BATCH_PAUSE : count;
}

static force_inline int match_short(struct memtug_peer *peer, struct posted_queue *posted,
				    struct list *node, uint8_t id, uint8_t immediate, int most)
{
	struct ring_reader *rx = &peer->link.rx;
	struct ring_cursor cursor = ring_cursor(rx, TAG_EAGER, id, tag_trailer_size(immediate));
	uint32_t count = 0, cells = min_u64(most, ring_cells_to_end(rx));
	struct list *before = node->prev;
	struct msg_header header;

	while (likely(tag_peek_short(&header, &cursor, immediate))) {
		struct list *next = node->next;

		fifo_read_ahead(&cursor, count);
		if (!match_in_order(peer, &header, cursor.cell + RING_HEADER, request_of(node)))
			break;
		node = next;
		if (++count == cells || node == &posted->unindexed)
			break;
		ring_cursor_next(&cursor);
	}
	most = end_batch(posted, before, node, (int)count);
	fifo_consume_inline(&peer->link, &(struct ring_record){ .cells = count });
	return most;
}

static noinline int match_short_plain(struct memtug_peer *peer, struct posted_queue *posted,
				      struct list *node, uint8_t id, int most)
{
	return match_short(peer, posted, node, id, 0, most);
}

static noinline int match_short_immediate(struct memtug_peer *peer, struct posted_queue *posted,
					  struct list *node, uint8_t id, int most)
{
	return match_short(peer, posted, node, id, TAG_IMMEDIATE, most);
}

static force_inline bool peek_eager(const struct memtug_peer *peer, uint8_t id,
				    struct ring_record *record, struct msg_header *header)
{
	return ring_peek(&peer->link.rx, record) > 0 && record->kind == TAG_EAGER &&
	       record->id == id && tag_read_trailer(header, record);
}

static noinline int match_long(struct memtug_peer *peer, struct posted_queue *posted,
			       struct list *node, uint8_t id, int most)
{
	struct list *before = node->prev;
	struct ring_record record;
	struct msg_header header;
	int count = 0;

	for (; count < most && node != &posted->unindexed && peek_eager(peer, id, &record, &header);
	     count++) {
		struct list *next = node->next;

		if (!match_in_order(peer, &header, record.data, request_of(node)))
			break;
		fifo_consume_inline(&peer->link, &record);
		node = next;
	}
	return end_batch(posted, before, node, count);
}

static noinline int keep_all(struct memtug_peer *peer, struct tag_space *space, uint8_t id,
			     int most)
{
	struct ring_record record;
	struct msg_header header;
	int count = 0;

	for (; count < most && peek_eager(peer, id, &record, &header) && limit_admits(peer) &&
	       tag_keep_eager(peer, space, &header, record.data);
	     count++)
		fifo_consume_inline(&peer->link, &record);
	return count;
}

int tag_handle_batch(struct memtug_peer *peer, uint8_t id, uint32_t length, int most)
{
	unsigned int number = tag_space_of(&(struct msg_header){ .id = id });
	struct tag_space *space = number < TAG_SPACES ?
					  tag_endpoint(peer->endpoint)->spaces[number] :
					  NULL;
	struct list *first;

	if (unlikely(!space || msg_reassembly(peer)->length || !list_empty(&space->posted.indexed)))
		return 0;
	if (list_empty(&space->posted.unindexed))
		return tag_awaits_receive(peer, length) ? 0 : keep_all(peer, space, id, most);
	first = first_for(&space->posted, peer);
	if (unlikely(!first))
		return 0;
	if (length > RING_SHORT_MAX)
		return match_long(peer, &space->posted, first, id, most);
	if (id & TAG_IMMEDIATE)
		return match_short_immediate(peer, &space->posted, first, id, most);
	return match_short_plain(peer, &space->posted, first, id, most);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * A blocking receive that takes its message straight from a fast box, with no request.
 *
 * Between a message's arrival and the reply to it, the request and the rest of a progress call cost a
 * third as much as the cache line itself. So where the order of matching allows, the call spins on the
 * rings for a moment before it posts anything. It gives that up as soon as anything else arrives.
 */
#include "core/spin.h"
#include "msg/tag.h"

#define STREAK_MAX 64 /* messages in a row with no progress call */

struct receive {
	struct tag_pattern pattern;
	void *data;
	uint64_t room;
	const struct memtug_op *op;
};

static force_inline bool take_message(const struct receive *receive, struct memtug_peer *source,
				      const struct msg_header *header, const void *data)
{
	if (unlikely(!pattern_matches(&receive->pattern, source, header->tag) ||
		     header->length > receive->room))
		return false;
	if (receive->op->envelope)
		envelope_write(receive->op->envelope, source, header, header->length);
	copy_bytes(receive->data, data, header->length);
	return true;
}

/* Takes the source's next record, if that is the message. */
static force_inline bool take_record(const struct receive *receive, struct memtug_peer *source)
{
	struct link *link = &source->link;
	struct ring_cursor cursor = ring_cursor(&link->rx, TAG_EAGER, receive->op->space,
						tag_trailer_size(0));
	struct ring_record record = { .cells = 1 };
	struct msg_header header;
	bool taken;

	if (unlikely(!link->rx_fast || link->guarded || source->deferred ||
		     msg_reassembly(source)->length))
		return false;
	if (likely(tag_peek_short(&header, &cursor, 0)))
		taken = take_message(receive, source, &header, cursor.cell + RING_HEADER);
	else
		taken = ring_peek(&link->rx, &record) > 0 && record.kind == TAG_EAGER &&
			tag_read_trailer(&header, &record) &&
			tag_space_of(&header) == receive->op->space &&
			take_message(receive, source, &header, record.data);
	if (likely(taken))
		fifo_consume_inline(link, &record);
	return taken;
}

static force_inline bool receive_now(struct memtug_endpoint *endpoint,
				     const struct receive *receive)
{
	struct tag_endpoint *tags = tag_endpoint(endpoint);
	struct tag_space *space = tags->spaces[receive->op->space];
	struct memtug_peer *source = receive->pattern.source;

	if (unlikely(!space))
		return false;
	if (unlikely(!list_empty(&space->unexpected.messages))) {
		struct tag_pattern pattern = receive->pattern;

		return tag_take_oldest(&space->unexpected, &pattern, receive->data, receive->room,
				       receive->op->envelope);
	}
	/* A source that always has a message ready must not starve the others. */
	if (unlikely(!list_empty(&space->posted.unindexed) || !list_empty(&space->posted.indexed) ||
		     link_host_armed(&endpoint->host) || ++tags->fastpath_streak % STREAK_MAX == 0))
		return false;
	if (source && !source->link.rx_fast)
		return false;
	if (!source || !ring_ready(&source->link.rx)) {
		struct link *ready = endpoint_await_record(endpoint);

		if (!ready)
			return false;
		source = link_peer(ready);
	}
	return take_record(receive, source);
}

static force_inline bool receive_fast(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				      uint64_t tag, uint64_t ignore, void *data, uint64_t room,
				      const struct memtug_op *op, int timeout_ms)
{
	return recv_is_routine(endpoint, source, data, room, op) &&
	       likely(!op->counter && !op->done && !endpoint->in_callback &&
		      (timeout_ms > 0 || timeout_ms == MEMTUG_FOREVER)) &&
	       receive_now(endpoint,
			   &(struct receive){ { source, tag & ~ignore, ignore }, data, room, op });
}

int memtug_tag_receive_wait(struct memtug_endpoint *endpoint, struct memtug_peer *source,
			    uint64_t tag, uint64_t ignore, void *data, uint64_t room,
			    const struct memtug_op *op, int timeout_ms,
			    struct memtug_request **handle)
{
	/* Two copies of the fast path, so that the second need not look at options. */
	if (op ? receive_fast(endpoint, source, tag, ignore, data, room, op, timeout_ms) :
		 receive_fast(endpoint, source, tag, ignore, data, room, &op_defaults, timeout_ms))
		return 0;
	return tag_receive_wait(endpoint, source, tag, ignore, data, room, op, timeout_ms, handle);
}

int memtug_tag_try_receive(struct memtug_endpoint *endpoint, struct memtug_peer *source,
			   uint64_t tag, uint64_t ignore, void *data, uint64_t room,
			   const struct memtug_op *op)
{
	return receive_fast(endpoint, source, tag, ignore, data, room, op ? op : &op_defaults,
			    MEMTUG_FOREVER) ?
		       0 :
		       -EAGAIN;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reading a link's records.
 *
 * The peer can change its segment at any moment. So each offset and length is copied out once,
 * and checked against the view before use.
 */
#include "link/stats.h"
#include "link/node.h"
#include "link/pair.h"
#include "link/remote.h"

#define FRAGMENT_AHEAD 2048

/* Stands in for the ring of a link with nothing to read, so that polling needs no other test. */
static const _Alignas(RING_CELL) char silence[RING_CELL];

static void publish_credit(struct link *link)
{
	atomic_store_explicit(&link->lane->consumed, link->rx.tail - FIRST_POSITION,
			      memory_order_release);
	link->return_at = link->rx.tail + (link->rx.mask + 1) / 4;
	link_count_ring(link, STATS_IN, link->rx.tail);
}

void fifo_return_credit(struct link *link)
{
	if (link->rx_closed)
		return;
	if (link->rx_fast)
		sleep_count_traffic(link->host,
				    ring_before(link->rx.tail, link->return_at) ? 1 : 8);
	publish_credit(link);
	link_notify(link, SLEEP_CREDIT);
}

void fifo_throttle(struct link *link, enum throttle throttle)
{
	if (link->rx_closed)
		return;
	if (link->remote) {
		remote_link_throttle(link, throttle != THROTTLE_NONE);
		return;
	}
	atomic_store_explicit(&link->lane->throttle, throttle, memory_order_relaxed);
	link_notify(link, SLEEP_CREDIT);
}

void fifo_start_reading(struct link *link, const struct lane *lane, const struct sleep_state *sleep,
			struct doorbell *bell, uint32_t bell_bit)
{
	link->peer_lane = lane;
	link->peer_bell = bell;
	link->peer_bell_bit = bell_bit;
	link->rx = (struct ring_reader){ link->peer_lane->cells, LANE_CELLS - 1, FIRST_POSITION };
	link->hello_received = true;
	link_publish_flags(link);
	link->host->awaiting_hello--;
	sleep_watch(link, sleep);
	publish_credit(link);
	link_activate(link);
	/* What was written before now went out with no bell. */
	if (bell && link->tx.head != FIRST_POSITION)
		doorbell_ring(bell, bell_bit);
}

void fifo_stop_reading(struct link *link)
{
	link_count_rings(link);
	link->rx = (struct ring_reader){ .cells = silence, .tail = 1 };
	link->rx_fast = false;
	link->rx_polled = false;
	link->rx_closed = true;
}

static bool follow_switch(struct link *link, struct ring_record *record)
{
	struct ring_switch to;
	struct view view;
	uint64_t size;

	if (!read_once(&to, sizeof(to), record->data, record->length))
		return false;
	if (to.cells < RING_CELLS_MIN || to.cells > BOX_CELLS_MAX || (to.cells & (to.cells - 1)) ||
	    to.offset % RING_CELL)
		return false;
	size = (uint64_t)to.cells * RING_CELL;
	view = link_is_rank(link) && to.fast ? node_map_box(link, to.offset, size) :
					       pair_peer_view(link);
	if (!view_holds(&view, to.offset, size))
		return false;
	ring_consume(&link->rx, record);
	link->rx.cells = view.base + (to.offset - view.offset);
	link->rx.mask = to.cells - 1;
	link->rx_fast = to.fast;
	fifo_return_credit(link);
	*record = (struct ring_record){ .kind = RECORD_NOTHING };
	return true;
}

static bool follow_fragment(struct link *link, struct ring_record *record)
{
	struct view view = link_is_rank(link) ? node_map_fragments(link) : pair_peer_view(link);
	struct fragment_ref ref;

	if (!read_once(&ref, sizeof(ref), record->data, record->length))
		return false;
	if (ref.offset % CACHE_LINE || ref.length > FRAGMENT_MAX + FIFO_TRAILER_MAX || !view.base ||
	    !view_holds(&view, ref.offset, ref.length))
		return false;
	record->kind &= ~RECORD_IN_FRAGMENT;
	record->data = view.base + (ref.offset - view.offset);
	record->length = ref.length;
	/* The reader may look at its end first, and should not then wait for the start as well. */
	for (uint64_t at = 0; at < min_u64(ref.length, FRAGMENT_AHEAD); at += CACHE_LINE)
		__builtin_prefetch((const char *)record->data + at);
	return record->kind >= RECORD_FIRST_USER;
}

static bool peek_shared(struct link *link, struct fifo_record *record)
{
	int found = ring_peek(&link->rx, &record->ring);
	bool good = found > 0;

	if (!found)
		return false;
	record->in_fragment = record->ring.kind & RECORD_IN_FRAGMENT;
	if (good && record->in_fragment)
		good = follow_fragment(link, &record->ring);
	else if (good && record->ring.kind == RECORD_SWITCH)
		good = follow_switch(link, &record->ring);
	if (!good)
		link_fail(link,
			  fail(-EPROTO, "the peer wrote a record that lies outside its memory"));
	return good;
}

bool fifo_peek(struct link *link, struct fifo_record *record)
{
	return link->remote ? remote_link_peek(link, record) : peek_shared(link, record);
}

void fifo_consume(struct link *link, const struct fifo_record *record)
{
	if (link->remote) {
		link_count(link, STATS_CONDUIT, STATS_IN, record->ring.length);
		remote_link_consume(link);
		return;
	}
	if (record->ring.kind == RECORD_NOTHING)
		link_count_skip(link, STATS_IN, record->ring.cells);
	fifo_consume_inline(link, &record->ring);
	if (!link->rx_closed)
		link_count_ring(link, STATS_IN, link->rx.tail);
	/* The peer may be waiting for this very fragment. */
	if (record->in_fragment) {
		fifo_return_credit(link);
		link_count(link, MEMTUG_PATH_COPY, STATS_IN, record->ring.length);
	}
}

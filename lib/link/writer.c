// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writing a link's records, and moving a busy peer between its lane and a fast box.
 *
 * The writer alone decides where the stream runs, and says so with a switch record in the stream
 * itself, so order is kept. It enters a ring only after credit shows that the reader has left it.
 */
#include <inttypes.h>

#include "link/stats.h"
#include "link/remote.h"
#include "link/node.h"
#include "link/pair.h"

#define QUIET_PERIODS 2 /* with less than fast_box_threshold cells each, before a demotion */
#define SPREAD_MIN 8192 /* a shorter piece is not worth a fragment's credit */

/* A box holds many more of shorter records, and the sender of a longer one may use rendezvous. */
#define SHARING_MIN 1024
#define SHARING_MAX (4096 + FIFO_TRAILER_MAX)

/* The cells of a rank's fast box that only fifo_reserve_message() takes. */
static uint32_t overflow_cells(const struct link *link)
{
	return link_is_rank(link) ? (link->tx.mask + 1) / 32 : 0;
}

void fifo_init(struct link *link)
{
	link->lane_slot = NO_SLOT;
	link->box_slot = NO_SLOT;
	link->fragment_slot = NO_SLOT;
	list_init(&link->fast_box_user);
	list_init(&link->fragment_user);
	list_init(&link->blocked);
	sleep_watch(link, NULL);
	fifo_stop_reading(link);
	link->rx_closed = false;
}

int fifo_open_lent(struct link *link, int fd, uint64_t size)
{
	struct link_host *host = link->host;
	int err, slot = slots_get(&host->lanes);

	if (slot < 0)
		return fail(-EUSERS, "this endpoint has max_peers (%u) connections already",
			    host->lanes.cap);
	link->lane_slot = slot;
	err = link_is_rank(link) ? node_open(link) : pair_create(link, fd, size);
	if (err) {
		slots_put(&host->lanes, slot);
		return err;
	}
	link->credited = FIRST_POSITION;
	ring_writer_init(&link->tx, link->lane->cells, LANE_CELLS, FIRST_POSITION);
	/* That table is for the scans that make up for a handshake's gaps. */
	host->by_lane[slot] = link_is_rank(link) ? NULL : link;
	host->awaiting_hello++;
	return 0;
}

int fifo_open(struct link *link)
{
	return fifo_open_lent(link, -1, 0);
}

static void release_box(struct link *link)
{
	slots_put(link->boxes, link->box_slot);
	link->host->boxes_used--;
	link->box_slot = NO_SLOT;
	list_remove(&link->fast_box_user);
}

void fifo_release(struct link *link)
{
	if (!link->lane)
		return;
	fifo_abort(link);
	fragment_release_all(link);
	if (link->box_slot != NO_SLOT)
		release_box(link);
	link->host->by_lane[link->lane_slot] = NULL;
	slots_put(&link->host->lanes, link->lane_slot);
	if (link->pair)
		pair_destroy(link);
	link->tx = (struct ring_writer){ 0 };
	link->lane = NULL;
	link->peer_lane = NULL;
	link->peer_bell = NULL;
	sleep_watch(link, NULL);
}

void fifo_refresh(struct link *link)
{
	uint32_t consumed;

	if (!link->peer_lane || link->error)
		return;
	consumed = FIRST_POSITION +
		   atomic_load_explicit(&link->peer_lane->consumed, memory_order_acquire);
	if (consumed - link->credited > link->tx.head - link->credited) {
		link_fail(link, fail(-EPROTO, "the peer returned credit that it never had"));
		return;
	}
	link->throttled = atomic_load_explicit(&link->peer_lane->throttle, memory_order_relaxed);
	if (consumed != link->credited && link->fragments)
		sleep_count_traffic(link->host, 1);
	link->credited = consumed;
	link_count_ring(link, STATS_OUT, link->tx.head);
	ring_credit(&link->tx, consumed - overflow_cells(link));
	fragment_reclaim(link);
	if (link->leaving && !ring_before(consumed, link->switched)) {
		link->leaving = false;
		if (!fifo_has_fast_box(link))
			release_box(link);
	}
}

void fifo_block(struct link *link)
{
	link->blocked_at = link->credited;
	link->blocked_throttled = link->throttled;
	link->blocked_starved = fragment_starved(link);
	list_include(&link->host->blocked, &link->blocked);
}

int fifo_review_blocked(struct link_host *host)
{
	int count = 0;

	list_for_each(node, &host->blocked) {
		struct link *link = container_of(node, struct link, blocked);

		fifo_refresh(link);
		if (link->credited != link->blocked_at || link->error ||
		    link->throttled != link->blocked_throttled ||
		    (link->blocked_starved && fragment_available(link))) {
			list_remove(node);
			count++;
		}
	}
	return count;
}

/* Tells the peer of what has just been written to the present ring. */
static void notify_reader(struct link *link)
{
	if (link->peer_bell && !fifo_has_fast_box(link))
		doorbell_ring(link->peer_bell, link->peer_bell_bit);
	link_notify(link, SLEEP_RECORDS);
}

static uint32_t inline_limit(const struct link *link)
{
	const struct config *config = link->host->config;
	uint64_t limit = config->inline_threshold ? config->inline_threshold + FIFO_TRAILER_MAX : 0;

	return min_u64(min_u64(limit, config->eager_threshold), ring_max_length(&link->tx));
}

/* @record has been reserved in the present ring. */
static void switch_ring(struct link *link, struct ring_switch *record,
			const struct segment *segment, char *cells, uint32_t count)
{
	struct ring_writer next;

	ring_writer_init(&next, cells, count, link->tx.head + ring_cells(sizeof(*record)));
	*record = (struct ring_switch){
		.offset = segment->offset + (cells - segment->base),
		.cells = count,
		.fast = count > LANE_CELLS,
	};
	ring_commit(&link->tx, RECORD_SWITCH, 0, sizeof(*record));
	if (link->peer_bell)
		doorbell_ring(link->peer_bell, link->peer_bell_bit);
	link->tx = next;
	link->tx.limit -= overflow_cells(link);
	link->switched = next.head;
	link->leaving = true;
	link->fast_below = fifo_has_fast_box(link) ? inline_limit(link) + 1 : 0;
	link->traffic = fifo_has_fast_box(link) ? next.head : 0;
	link->quiet_periods = 0;
	log_print(&link->host->config->log, MEMTUG_LOG_DEBUG, "peer %016" PRIx64 ": sending by %s",
		  link->address.id, fifo_has_fast_box(link) ? "fast box" : "lane");
	link_notify(link, SLEEP_RECORDS);
}

static void promote_to_fast_box(struct link *link)
{
	struct link_host *host = link->host;
	struct ring_switch *record;
	int slot;

	fifo_refresh(link);
	record = ring_reserve(&link->tx, sizeof(*record));
	if (!record || link->error || link->box_slot != NO_SLOT)
		return;
	slot = host->boxes_used < host->config->fast_box_count ? slots_get(link->boxes) : NO_SLOT;
	if (slot < 0) {
		link->traffic = 0;
		return;
	}
	link->box_slot = slot;
	host->boxes_used++;
	list_append(&host->fast_box_users, &link->fast_box_user);
	switch_ring(link, record, link->boxes->segment, slots_address(link->boxes, slot),
		    link->boxes->stride / RING_CELL);
}

void fifo_review_box(struct link *link)
{
	struct ring_switch *record;

	fifo_refresh(link);
	if (!fifo_has_fast_box(link) || link->error || link->gone)
		return;
	if (link->tx.head - link->traffic < link->host->config->fast_box_threshold)
		link->quiet_periods++;
	else
		link->quiet_periods = 0;
	link->traffic = link->tx.head;
	if (link->quiet_periods < QUIET_PERIODS || link->leaving)
		return;
	record = ring_reserve(&link->tx, sizeof(*record));
	if (record)
		switch_ring(link, record, link->lane_segment, link->lane->cells, LANE_CELLS);
}

/* Whether a record of @length would take a lane's last cell, which a switch record needs. */
static bool fills_lane(const struct link *link, uint64_t length)
{
	uint32_t cells = length <= ring_max_length(&link->tx) ? ring_cells(length) : 1;
	uint32_t to_end = LANE_CELLS - (link->tx.head & link->tx.mask);

	return link->tx.limit - link->tx.head <= cells + (cells > to_end ? to_end : 0);
}

/*
 * A few records fill a lane, long before a burst has reached the threshold. The rest would then wait
 * for their sender's progress, and ranks count on sending many and going off to compute.
 */
static bool has_earned_box(struct link *link, uint64_t length)
{
	uint64_t threshold = link->host->config->fast_box_threshold;

	if (link->traffic >= threshold)
		return true;
	if (likely(!fills_lane(link, length)) || !link_is_rank(link) || threshold > LANE_CELLS)
		return false;
	fifo_refresh(link);
	return fills_lane(link, length);
}

/* Returns whether the link can be written, which fixes the ring for a record of @length. */
static bool prepare_to_write(struct link *link, uint64_t length)
{
	if (unlikely(!link->hello_sent))
		link_connect(link);
	if (unlikely(!link->hello_sent || link->error || link->gone))
		return false;
	/* A sender that seldom writes may never make progress. One on a fast box soon has to. */
	if (!fifo_has_fast_box(link) && link_check(link))
		return false;
	if (!fifo_has_fast_box(link) && has_earned_box(link, length))
		promote_to_fast_box(link);
	return !link->error;
}

static void *reserve_cells(struct link *link, uint32_t length)
{
	void *room = ring_reserve(&link->tx, length);
	uint32_t head = link->tx.head;

	if (likely(room))
		return room;
	fifo_refresh(link);
	if (link->error)
		return NULL;
	/* The reader must pass a pad, or its cells would never come back as credit. */
	if (ring_wrap(&link->tx, length)) {
		link_count_skip(link, STATS_OUT, link->tx.head - head);
		notify_reader(link);
	}
	return ring_reserve(&link->tx, length);
}

static void *fragment_room(const struct link *link)
{
	return link->pool->slots.segment->base + fragment_offset(link->pool, link->fragment_slot);
}

static void *reserve_fragment(struct link *link, uint64_t length)
{
	if (!reserve_cells(link, sizeof(struct fragment_ref)))
		return NULL;
	link->fragment_slot = fragment_get(link);
	if (link->fragment_slot == NO_SLOT)
		return NULL;
	fragment_place(link->pool, link->fragment_slot, length);
	return fragment_room(link);
}

void *fifo_reserve(struct link *link, uint64_t length)
{
	if (link->remote)
		return remote_link_reserve(link, length);
	if (!prepare_to_write(link, length))
		return NULL;
	return length <= inline_limit(link) ? reserve_cells(link, length) :
					      reserve_fragment(link, length);
}

/* Gives credit for one more of the cells that overflow_cells() holds back, if any is left. */
static bool take_overflow_cell(struct link *link)
{
	uint32_t oldest = link->leaving ? link->switched : link->credited;

	if (link->error || link->tx.head - oldest > link->tx.mask)
		return false;
	if (link->tx.limit == link->tx.head)
		link->tx.limit++;
	return true;
}

void *fifo_reserve_message(struct link *link, uint64_t length)
{
	void *room;

	if (!link_is_rank(link) || link->remote || length <= SHARING_MIN || length > SHARING_MAX)
		return fifo_reserve(link, length);
	if (!prepare_to_write(link, length))
		return NULL;
	room = length <= inline_limit(link) ? reserve_cells(link, length) : NULL;
	if (room || !(reserve_cells(link, sizeof(struct fragment_ref)) || take_overflow_cell(link)))
		return room;
	link->fragment_slot = fragment_append(link, length);
	return link->fragment_slot == NO_SLOT ? NULL : fragment_room(link);
}

void *fifo_reserve_control(struct link *link, uint32_t length)
{
	if (link->remote)
		return remote_link_reserve(link, length);
	return prepare_to_write(link, length) ? reserve_cells(link, length) : NULL;
}

bool fifo_has_room(struct link *link, uint32_t records, uint32_t length)
{
	/* One more, for the padding at the ring's end. */
	uint32_t cells = (records + 1) * ring_cells(length);

	if (length < link->fast_below && link->tx.limit - link->tx.head < cells)
		fifo_refresh(link);
	return length < link->fast_below && link->tx.limit - link->tx.head >= cells;
}

/* An eighth of a fast box is left for control records. */
static bool box_has_room(const struct link *link, uint64_t length)
{
	return link->tx.limit - link->tx.head >= length / RING_CELL + (link->tx.mask + 1) / 8;
}

static bool has_room_for_stream(const struct link *link, uint64_t length, uint64_t pieces)
{
	uint64_t cells = link->tx.limit - link->tx.head;

	if (!fifo_has_fast_box(link))
		return cells > pieces + 1 && fragment_spare(link) >= pieces;
	/* It is one record, or reserve_spread() gives about a third of it to the box. */
	return box_has_room(link, pieces > 1 ? length / 2 : length) &&
	       (pieces == 1 || fragment_spare(link) >= pieces);
}

bool fifo_takes_stream(struct link *link, uint64_t length, uint64_t pieces)
{
	if (!prepare_to_write(link, length))
		return false;
	if (has_room_for_stream(link, length, pieces))
		return true;
	fifo_refresh(link);
	return has_room_for_stream(link, length, pieces);
}

bool fifo_starved(const struct link *link, uint64_t length)
{
	return link->hello_sent && !link->error && !link->gone && !link->fragments &&
	       !link->remote && length > inline_limit(link);
}

/*
 * Shares pieces out between the fast box and the fragments, in proportion to their room. Each line
 * then waits as long as it can for its next turn: see link/fragment.h.
 */
static void *reserve_spread(struct link *link, uint64_t *length)
{
	const struct config *config = link->host->config;
	uint64_t part = min_u64(*length, ring_max_length(&link->tx));
	bool due = link->fragment_due > 0;
	/* With the padding that it may need, it must not take the room for control records. */
	bool tight = !box_has_room(link, 2 * part);
	void *room = due || tight ? reserve_fragment(link, *length) : NULL;

	if (room) {
		link->fragment_due -= due ? (int64_t)*length : 0;
		return room;
	}
	if (due && part < *length)
		return NULL;
	part = part < *length ? align_down(part, CACHE_LINE) : part;
	room = reserve_cells(link, part);
	if (!room)
		return NULL;
	if (!due)
		link->fragment_due += (int64_t)(part * config->credits * config->eager_threshold /
						((link->tx.mask + 1) * RING_CELL));
	*length = part;
	return room;
}

void *fifo_reserve_part(struct link *link, uint64_t *length)
{
	void *room;

	*length = min_u64(*length,
			  link->remote ? REMOTE_PART_MAX : link->host->config->eager_threshold);
	if (min_u64(*length, link->fast_below) >= SPREAD_MIN && prepare_to_write(link, *length))
		room = reserve_spread(link, length);
	else
		room = fifo_reserve(link, *length);
	if (room || !fifo_starved(link, *length))
		return room;
	*length = min_u64(*length, ring_max_length(&link->tx));
	return reserve_cells(link, *length);
}

static void commit_fragment(struct link *link, uint8_t kind, uint8_t id, uint64_t length)
{
	struct fragment_ref *ref = ring_room(&link->tx);

	ref->offset = link->pool->slots.segment->offset +
		      fragment_offset(link->pool, link->fragment_slot);
	ref->length = length;
	ring_commit(&link->tx, kind | RECORD_IN_FRAGMENT, id, sizeof(*ref));
	fragment_sent(link, link->fragment_slot);
	link_count(link, MEMTUG_PATH_COPY, STATS_OUT, length);
	link->fragment_slot = NO_SLOT;
}

void fifo_commit(struct link *link, uint8_t kind, uint8_t id, uint64_t length)
{
	if (link->remote) {
		remote_link_commit(link, kind, id, length);
		return;
	}
	if (link->fragment_slot == NO_SLOT)
		ring_commit(&link->tx, kind, id, length);
	else
		commit_fragment(link, kind, id, length);
	notify_reader(link);
	link_count_ring(link, STATS_OUT, link->tx.head);
	if (fifo_has_fast_box(link))
		return;
	if (link->traffic_period != link->host->period_start) {
		link->traffic_period = link->host->period_start;
		link->traffic = 0;
	}
	link->traffic++;
}

void fifo_abort(struct link *link)
{
	if (link->remote)
		remote_link_abort(link);
	if (link->fragment_slot != NO_SLOT)
		fragment_put(link, link->fragment_slot);
	link->fragment_slot = NO_SLOT;
}

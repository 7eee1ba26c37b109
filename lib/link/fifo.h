/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A link's two streams of records.
 *
 * To write: reserve, fill, then commit or abort. A reserve returns null if there is no room now or
 * the link has failed. To read: peek, use, then consume. A record stays where it is until consumed.
 *
 * Cost rule: on a fast box, a record that fits the ring takes no lock, fence, atomic
 * read-modify-write, allocation or system call on either side.
 */
#ifndef LINK_FIFO_H
#define LINK_FIFO_H

#include "link/sleep.h"

/* The longest payload that fits any ring. */
#define FIFO_CONTROL_MAX (LANE_CELLS / 2 * RING_CELL - RING_HEADER)

/* A record may be this much longer than eager_threshold, for what goes with its payload. */
#define FIFO_TRAILER_MAX 16

/* The fast path. If it gives room, commit with fifo_commit_fast(). */
static force_inline void *fifo_reserve_fast(struct link *link, uint64_t length)
{
	return likely(length < link->fast_below) ? ring_reserve(&link->tx, length) : NULL;
}

/* Whether a fast box has a cell free. Its room is ring_room(), for fifo_commit_fast(). */
static force_inline bool fifo_has_cell(const struct link *link)
{
	return link->fast_below > RING_SHORT_MAX && link->tx.head != link->tx.limit;
}

/*
 * Each cell has to come from the other side's cache, and in a run of records neither side can keep
 * enough of those transfers going by itself. A lone record is slower for it, since its reader's
 * next look then misses. So both sides fetch ahead, but only once a run has begun.
 */
#define RUN_MIN 2
#define WRITE_AHEAD 8
#define READ_AHEAD 8

/*
 * Some CPUs prefetch nothing for a line that they share, and fetch lines only for the few stores that
 * are waiting. So a run stores to several free cells at once, and then waits once for them all.
 */
static force_inline void fifo_touch_ahead(const struct ring_writer *tx)
{
	volatile char *room = ring_room(tx);

#pragma GCC unroll 8
	for (size_t cell = 0; cell < WRITE_AHEAD; cell++)
		room[cell * RING_CELL] = 0;
}

static force_inline void fifo_write_ahead(struct link *link, bool touch)
{
	const struct ring_writer *tx = &link->tx;

	if (link->run_rx_tail != link->rx.tail) {
		link->run_rx_tail = link->rx.tail;
		link->run_start = tx->head;
	} else if (tx->head - link->run_start >= RUN_MIN && tx->limit - tx->head > WRITE_AHEAD) {
		prefetch_to_write(ring_header(tx->cells, tx->mask, tx->head + WRITE_AHEAD));
		if (touch && unlikely(tx->head % WRITE_AHEAD == 0))
			fifo_touch_ahead(tx);
	}
}

/*
 * Before a long copy into a record. The line that ends it, and the next, which the commit reads, then
 * come during the copy, and not one by one after it.
 */
static force_inline void fifo_prefetch_end(char *room, uint64_t length)
{
	prefetch_to_write(room + length - 1);
	prefetch_to_write(room + length - 1 + RING_CELL);
}

/* For a reader that is slower than its writer, and has found @taken records in a row. */
static force_inline void fifo_read_ahead(const struct ring_cursor *cursor, uint32_t taken)
{
	if (taken >= RUN_MIN)
		__builtin_prefetch(cursor->cell + (size_t)READ_AHEAD * RING_CELL);
}

/* Do not @touch cells ahead if the reader is likely to keep up, and so to take them back. */
static force_inline void fifo_commit_run(struct link *link, uint8_t kind, uint8_t id,
					 uint32_t length, bool touch)
{
	ring_commit(&link->tx, kind, id, length);
	fifo_write_ahead(link, touch);
	link_notify(link, SLEEP_RECORDS);
}

static force_inline void fifo_commit_fast(struct link *link, uint8_t kind, uint8_t id,
					  uint32_t length)
{
	fifo_commit_run(link, kind, id, length, true);
}

/* For at most eager_threshold bytes, in the ring or in a fragment as the settings say. */
void *fifo_reserve(struct link *link, uint64_t length);

/*
 * The same, for a record that is committed at once. Among ranks, those of a few KiB share fragments,
 * and a hundred or so can follow a full fast box. So they arrive while their sender computes.
 */
void *fifo_reserve_message(struct link *link, uint64_t length);

/* For at most FIFO_CONTROL_MAX bytes, always in the ring. */
void *fifo_reserve_control(struct link *link, uint32_t length);

/*
 * For a piece of a stream: lowers *@length to what one record takes, but not below
 * FIFO_CONTROL_MAX. It falls back on the ring when other peers have all the fragments.
 */
void *fifo_reserve_part(struct link *link, uint64_t *length);

/*
 * Whether a fast box takes that many records of up to @length now. Only a failure stops them then.
 */
bool fifo_has_room(struct link *link, uint32_t records, uint32_t length);

/*
 * Whether @length bytes in so many @pieces are all likely to find room now, and to leave some in the
 * ring for control records.
 */
bool fifo_takes_stream(struct link *link, uint64_t length, uint64_t pieces);

/* Whether @length bytes take a fragment, and none will come back from this peer. */
bool fifo_starved(const struct link *link, uint64_t length);

void fifo_commit(struct link *link, uint8_t kind, uint8_t id, uint64_t length);
void fifo_abort(struct link *link);

/* What fifo_peek() gives for a record that was this layer's own. Consume it like any other. */
#define RECORD_NOTHING RING_PAD

struct fifo_record {
	struct ring_record ring;
	bool in_fragment;
};

/* Returns whether there is a record. One that makes no sense fails the link. */
bool fifo_peek(struct link *link, struct fifo_record *record);

void fifo_return_credit(struct link *link);

/* Consumes a record of a user's kind that ring_peek() found on the link's rx. */
static force_inline void fifo_consume_inline(struct link *link, const struct ring_record *record)
{
	ring_consume(&link->rx, record);
	if (unlikely(!ring_before(link->rx.tail, link->return_at)))
		fifo_return_credit(link);
}

void fifo_consume(struct link *link, const struct fifo_record *record);

/* Drops whatever has not been read, and whatever may still come. */
void fifo_stop_reading(struct link *link);

static inline bool fifo_has_fast_box(const struct link *link)
{
	return link->tx.mask >= LANE_CELLS;
}

/* Sets the peer's @throttled, by the time that it next takes credit. */
void fifo_throttle(struct link *link, enum throttle throttle);

/* Takes the credit that the peer has returned. */
void fifo_refresh(struct link *link);

/* The user has been refused room, and may sleep until there is some. */
void fifo_block(struct link *link);

/* Returns how many of those links are worth trying again. */
int fifo_review_blocked(struct link_host *host);

/* The rest is for this layer. */
void fifo_init(struct link *link);
int fifo_open(struct link *link);

/* The same, in the first @size bytes of a file that the peer has lent. */
int fifo_open_lent(struct link *link, int fd, uint64_t size);
void fifo_release(struct link *link);
void fifo_start_reading(struct link *link, const struct lane *lane, const struct sleep_state *sleep,
			struct doorbell *bell, uint32_t bell_bit);

/* Once a period: demotes a peer that has gone quiet. */
void fifo_review_box(struct link *link);

#endif

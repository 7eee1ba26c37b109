/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory that a publisher shares with its subscribers. Any change here needs a new release.
 *
 * The pool is one segment, which all subscribers map and only the publisher can write. It has the
 * buffers, and a ring that describes the last queue_length samples. So publishing writes one line,
 * however many subscribe. Each subscriber also has a cursor, which no other sees: the next sample
 * that it wants, and a hazard word for each buffer that it holds.
 *
 *   publisher                                 subscriber
 *     fill a free buffer                        load the descriptor of sample n
 *     store the descriptor of n + length        store the buffer in a hazard word
 *     fence                                     fence
 *     ...                                       load the descriptor's stamp again
 *     load the cursors                          if it is still n's, store next = n + 1
 *
 * A buffer is free once no hazard word names it, and its sample has left the ring or lies before
 * every cursor. Either the publisher sees the hazard word, or the subscriber sees that n has been
 * dropped. A publisher that waits drops nothing, and its subscribers do not look again.
 *
 * The publisher keeps no count that a subscriber could spoil, or take to its grave. Whatever a cursor
 * holds, it keeps at most max_held buffers beyond the ring's, and the pool has that many for each.
 *
 * A side that sleeps shows a new number in its sleep word, fences and looks once more. The other
 * publishes its work, fences, loads that word, and sends a packet if it has not for that number.
 *
 * selftests/model/pubsub.pml checks all this.
 */
#ifndef PUBSUB_WIRE_H
#define PUBSUB_WIRE_H

#include <stdatomic.h>

#include "util/util.h"

#define QUEUE_MAX 65536
#define HELD_MAX 256
#define LINE_PAIR (2 * CACHE_LINE) /* lines are prefetched in pairs */

/*
 * A publisher looks for new subscribers after it publishes, unless it has within this time, and
 * gives them that sample too. So one that has waited as long since it called misses nothing.
 */
#define ACCEPT_NS 200000

/* The descriptors that come with the publisher's answer. */
enum answer_fd {
	ANSWER_POOL,
	ANSWER_CURSOR,
	ANSWER_FDS,
};

struct pool_layout {
	uint64_t start; /* of the first buffer */
	uint64_t stride;
	uint32_t buffers;
	uint32_t queue_length;
	uint32_t max_held;
	uint32_t waits; /* the publisher drops nothing */
};

/* A sequence lock: @stamp is one less than stamp_of() the sample while the rest is being written. */
struct descriptor {
	_Alignas(CACHE_LINE) _Atomic uint64_t stamp;
	_Atomic uint64_t length;
	_Atomic uint32_t buffer;
};

static inline uint64_t stamp_of(uint64_t sequence)
{
	return 2 * sequence + 2;
}

struct pool_head {
	struct pool_layout layout;

	_Alignas(LINE_PAIR) _Atomic uint32_t sleep;
	_Alignas(LINE_PAIR) struct descriptor ring[]; /* by sequence, modulo queue_length */
};

#define CURSOR_CLOSED UINT64_MAX /* as @next: it wants no more, but may still hold some */

struct cursor {
	_Alignas(LINE_PAIR) _Atomic uint32_t sleep;
	_Alignas(LINE_PAIR) _Atomic uint64_t next;
	_Atomic uint32_t held[HELD_MAX]; /* 0, or a buffer counted from 1 */
};

#endif

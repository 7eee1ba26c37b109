/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a subscriber has of one publisher: the pool, its cursor, and the samples that it holds. See
 * pubsub/wire.h. Each value in the pool is read once and checked.
 *
 * A feed lasts until its subscriber has left it and its last sample has been released. Its socket
 * stays open as long, since that is what keeps the publisher from using the buffers again. A release
 * may come from any thread, and touches only atomics. All else is the subscriber's.
 */
#ifndef PUBSUB_FEED_H
#define PUBSUB_FEED_H

#include "pubsub/port.h"
#include "shm/segment.h"

struct hold {
	struct memtug_sample sample;
	struct feed *feed;
	atomic_bool used;
};

struct feed {
	const struct descriptor *descriptor; /* of sample @next */
	uint64_t next;
	uint64_t missed; /* since the last sample */
	const struct pool_head *head;
	struct cursor *cursor;
	struct pool_layout layout;
	uint32_t woken; /* the publisher's sleep word when it was last sent a wake-up */
	unsigned int generation; /* of the process that made it */
	atomic_uint users;
	int socket;
	struct view pool_view;
	struct view cursor_view;
	struct hold holds[];
};

/* Maps what came with the publisher's answer. It takes @socket if it returns 0. */
int feed_open(int socket, const struct socket_fds *fds, struct feed **feed);

/* The subscriber wants no more samples. */
void feed_leave(struct feed *feed);

static force_inline bool feed_has_sample(const struct feed *feed)
{
	return atomic_load_explicit(&feed->descriptor->stamp, memory_order_relaxed) >=
	       stamp_of(feed->next);
}

/* Returns 0, -EAGAIN if there is none after all, -ENOBUFS or -EPROTO. */
int feed_take(struct feed *feed, const struct memtug_sample **sample);

#endif

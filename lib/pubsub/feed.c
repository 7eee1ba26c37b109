// SPDX-License-Identifier: BSD-2-Clause
/* Mapping a publisher's pool, and taking and releasing its samples. */
#include <stdlib.h>

#include "pubsub/feed.h"
#include "util/cancel.h"
#include "util/system.h"

#define TRIES 64 /* to catch up with a publisher that keeps dropping the oldest sample */
#define SEQUENCE_MAX (UINT64_C(1) << 62)

static int fail_corrupt(void)
{
	return fail(-EPROTO, "the publisher wrote something that makes no sense");
}

static int map_plain(struct view *view, int fd, uint64_t length, bool write)
{
	return segment_check_plain(fd, length) ?:
		       view_map(view, fd, 0, length, write ? 1 : VIEW_WHOLE, write);
}

static bool layout_fits(const struct pool_layout *layout, uint64_t size)
{
	uint64_t ring_end = sizeof(struct pool_head) +
			    layout->queue_length * sizeof(struct descriptor);

	return layout->queue_length && layout->queue_length <= QUEUE_MAX && layout->max_held &&
	       layout->max_held <= HELD_MAX && layout->start >= ring_end && layout->start <= size &&
	       layout->buffers && layout->stride <= (size - layout->start) / layout->buffers;
}

static void feed_seek(struct feed *feed, uint64_t next)
{
	feed->next = next;
	feed->descriptor = &feed->head->ring[next % feed->layout.queue_length];
}

/* The publisher has set the cursor to the first sample. */
static int feed_create(const struct view *pool, const struct view *cursor, struct feed **result)
{
	uint64_t first = atomic_load(&((struct cursor *)cursor->base)->next);
	struct pool_layout layout;
	struct feed *feed;

	if (!read_once(&layout, sizeof(layout), pool->base, pool->size) ||
	    !layout_fits(&layout, pool->size) || first > SEQUENCE_MAX)
		return fail_corrupt();
	feed = calloc(1, sizeof(*feed) + layout.max_held * sizeof(*feed->holds));
	if (!feed)
		return fail(-ENOMEM, "no memory for a subscription");
	feed->head = (const struct pool_head *)pool->base;
	feed->cursor = (struct cursor *)cursor->base;
	feed->layout = layout;
	feed->generation = fork_generation();
	feed->pool_view = *pool;
	feed->cursor_view = *cursor;
	atomic_init(&feed->users, 1);
	for (uint32_t i = 0; i < layout.max_held; i++)
		feed->holds[i].feed = feed;
	feed_seek(feed, first);
	*result = feed;
	return 0;
}

int feed_open(int socket, const struct socket_fds *fds, struct feed **feed)
{
	struct view pool = { 0 }, cursor = { 0 };
	int err = fds->count == ANSWER_FDS ? 0 : fail_corrupt();

	if (!err)
		err = map_plain(&pool, fds->fd[ANSWER_POOL], sizeof(struct pool_head), false);
	if (!err)
		err = map_plain(&cursor, fds->fd[ANSWER_CURSOR], sizeof(struct cursor), true);
	if (!err)
		err = feed_create(&pool, &cursor, feed);
	if (err) {
		view_unmap(&pool);
		view_unmap(&cursor);
		return err;
	}
	(*feed)->socket = socket;
	return 0;
}

static noinline void feed_destroy(struct feed *feed)
{
	guard_cancel();

	view_unmap(&feed->pool_view);
	view_unmap(&feed->cursor_view);
	socket_close(&feed->socket);
	free(feed);
}

static void feed_put(struct feed *feed)
{
	if (unlikely(atomic_fetch_sub_explicit(&feed->users, 1, memory_order_acq_rel) == 1))
		feed_destroy(feed);
}

static void publish_next(struct feed *feed, uint64_t next)
{
	atomic_store_explicit(&feed->cursor->next, next, memory_order_release);
	if (!feed->layout.waits)
		return;
	atomic_thread_fence(memory_order_seq_cst);
	wake_if_asleep(&feed->head->sleep, &feed->woken, feed->socket);
}

void feed_leave(struct feed *feed)
{
	atomic_store_explicit(&feed->cursor->sleep, 0, memory_order_relaxed);
	publish_next(feed, CURSOR_CLOSED);
	feed_put(feed);
}

/* The descriptor has a later sample's @stamp. Moves on to the oldest that may still be there. */
static int skip_dropped(struct feed *feed, uint64_t stamp)
{
	uint64_t later = (stamp - 1) / 2, oldest = later + 1 - feed->layout.queue_length;

	if (later > SEQUENCE_MAX || later < feed->next + feed->layout.queue_length)
		return fail_corrupt();
	feed->missed += oldest - feed->next;
	feed_seek(feed, oldest);
	return -EAGAIN;
}

/* Has @hazard name the buffer of the next sample. Returns as feed_take(). */
static force_inline int protect_next(struct feed *feed, _Atomic uint32_t *hazard,
				     struct memtug_sample *sample)
{
	const struct descriptor *descriptor = feed->descriptor;
	uint64_t stamp = atomic_load_explicit(&descriptor->stamp, memory_order_acquire);
	const struct pool_layout *layout = &feed->layout;
	uint32_t buffer;

	if (unlikely(stamp != stamp_of(feed->next)))
		return stamp < stamp_of(feed->next) ? -EAGAIN : skip_dropped(feed, stamp);
	sample->length = atomic_load_explicit(&descriptor->length, memory_order_relaxed);
	buffer = atomic_load_explicit(&descriptor->buffer, memory_order_relaxed);
	if (unlikely(buffer >= layout->buffers || sample->length > layout->stride))
		return fail_corrupt();
	sample->data = feed->pool_view.base + layout->start + buffer * layout->stride;
	__builtin_prefetch(sample->data);
	atomic_store_explicit(hazard, buffer + 1, memory_order_release);
	if (layout->waits)
		return 0;
	atomic_thread_fence(memory_order_seq_cst);
	if (likely(atomic_load_explicit(&descriptor->stamp, memory_order_relaxed) == stamp))
		return 0;
	atomic_store_explicit(hazard, 0, memory_order_release);
	return -EAGAIN;
}

int feed_take(struct feed *feed, const struct memtug_sample **sample)
{
	struct hold *hold = feed->holds, *end = hold + feed->layout.max_held;
	int err = -EAGAIN;

	while (hold < end && atomic_load_explicit(&hold->used, memory_order_acquire))
		hold++;
	if (unlikely(hold == end))
		return fail(-ENOBUFS, "this subscriber holds max_held (%u) samples already",
			    feed->layout.max_held);
	for (int i = 0; i < TRIES && err == -EAGAIN && feed_has_sample(feed); i++)
		err = protect_next(feed, &feed->cursor->held[hold - feed->holds], &hold->sample);
	if (unlikely(err))
		return err;
	hold->sample.sequence = feed->next++;
	hold->sample.missed = feed->missed;
	feed->missed = 0;
	if (++feed->descriptor == feed->head->ring + feed->layout.queue_length)
		feed->descriptor = feed->head->ring;
	atomic_store_explicit(&hold->used, true, memory_order_relaxed);
	atomic_fetch_add_explicit(&feed->users, 1, memory_order_relaxed);
	publish_next(feed, feed->next);
	*sample = &hold->sample;
	return 0;
}

void memtug_sample_release(const struct memtug_sample *sample)
{
	struct hold *hold = sample ? container_of(sample, struct hold, sample) : NULL;
	struct feed *feed = hold ? hold->feed : NULL;

	if (unlikely(!feed || !generation_is_current(feed->generation) ||
		     !atomic_load_explicit(&hold->used, memory_order_relaxed)))
		return;
	atomic_store_explicit(&feed->cursor->held[hold - feed->holds], 0, memory_order_release);
	atomic_store_explicit(&hold->used, false, memory_order_release);
	feed_put(feed);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The active-message tests. A sample is a batch of messages, timed by the origin. Writing each
 * message afresh and checking it in the handler are part of the time.
 */
#include <errno.h>
#include <inttypes.h>

#include "bench.h"
#include "pattern.h"

#define MESSAGE_ID 0

/* Long enough to hide the clock and the barrier, short enough that most see no interruption. */
#define SAMPLE_NS 500000

struct stream {
	struct rank *rank;
	unsigned char *data;
	uint64_t size;
	bool immediate;
	uint64_t sent;
	uint64_t received;
	uint64_t expected;
};

/* Both ranks' part in @count steps of a test. */
typedef void batch_fn(struct stream *stream, uint64_t count);

static void on_message(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct stream *stream = arg;

	if (length != stream->size || !pattern_holds(data, length, ++stream->received))
		rank_fail(stream->rank, STATUS_FAILED,
			  "a message of %" PRIu64 " bytes was damaged, lost or out of order",
			  stream->size);
}

static inline void send_next(struct stream *stream)
{
	struct rank *rank = stream->rank;
	int err;

	pattern_write(stream->data, stream->size, ++stream->sent);
	if (stream->immediate) {
		while ((err = memtug_am_try_send(rank->peer, MESSAGE_ID, stream->data,
						 stream->size)) == -EAGAIN)
			rank_progress(rank);
	} else {
		err = memtug_am_send(rank->peer, MESSAGE_ID, stream->data, stream->size, NULL,
				     NULL);
		if (!err)
			err = memtug_peer_flush(rank->peer, MEMTUG_FOREVER);
	}
	if (err)
		rank_check(rank, err, "send");
}

static inline void receive(struct stream *stream, uint64_t count)
{
	stream->expected += count;
	while (stream->received < stream->expected)
		rank_progress(stream->rank);
}

static void round_trips(struct stream *stream, uint64_t count)
{
	while (count--) {
		if (stream->rank->id == ORIGIN)
			send_next(stream);
		receive(stream, 1);
		if (stream->rank->id != ORIGIN)
			send_next(stream);
	}
}

static void one_way(struct stream *stream, uint64_t count)
{
	if (stream->rank->id == ORIGIN)
		receive(stream, count);
	else
		while (count--)
			send_next(stream);
}

/* Both ranks get the origin's time. */
static uint64_t time_batch(struct stream *stream, batch_fn *batch, uint64_t count)
{
	uint64_t start, took;

	/* The clock starts first, so that no message can have gone before it. */
	start = now_ns();
	rank_barrier(stream->rank, WAIT_IDLE);
	batch(stream, count);
	took = now_ns() - start;
	rank_broadcast(stream->rank, ORIGIN, &took, sizeof(took));
	return took;
}

/* This is also the warm-up. It takes several long batches in a row to rule out interruptions. */
static uint64_t choose_count(struct stream *stream, batch_fn *batch)
{
	uint64_t count = 1;

	for (int long_ones = 0; long_ones < 3; long_ones++) {
		while (time_batch(stream, batch, count) < SAMPLE_NS) {
			count *= 2;
			long_ones = 0;
		}
	}
	return count;
}

/* The library does not say which path a fetch takes, so none is claimed. */
static const char *carrier(struct memtug_endpoint *endpoint, uint64_t size)
{
	uint64_t threshold;

	if (size <= memtug_am_limit(endpoint) ||
	    !parse_size(setting_value(endpoint, "single_copy_threshold"), &threshold) ||
	    size < threshold || !strncmp(setting_value(endpoint, "paths"), "copy", 4))
		return "fifo";
	return "fetch";
}

static void measure(struct window *window, batch_fn *batch, int messages, struct samples *samples)
{
	struct rank *rank = window->rank;
	struct stream stream = {
		.rank = rank,
		.data = window->data,
		.size = window->size,
		.immediate = window->size <= memtug_am_limit(rank->endpoint),
	};
	uint64_t count;

	samples->path = carrier(rank->endpoint, window->size);
	/* The region has served to show that a forced path works. */
	window_withdraw(window);
	rank_check(rank, memtug_am_set_handler(rank->endpoint, MESSAGE_ID, on_message, &stream),
		   "set a handler");
	count = choose_count(&stream, batch);
	for (unsigned int i = 0; i < samples->count; i++)
		samples->ns[i] = (double)time_batch(&stream, batch, count) / (double)count /
				 messages;
	memtug_am_set_handler(rank->endpoint, MESSAGE_ID, NULL, NULL);
}

void bench_fifo_latency(struct window *window, struct samples *samples)
{
	measure(window, round_trips, 2, samples);
}

void bench_fifo_rate(struct window *window, struct samples *samples)
{
	measure(window, one_way, 1, samples);
}

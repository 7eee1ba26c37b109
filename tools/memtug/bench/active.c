// SPDX-License-Identifier: BSD-2-Clause
/*
 * The active-message tests. A sample is a batch of messages, timed by the origin. Writing each
 * message afresh and checking it in the handler are part of the time.
 */
#include <errno.h>
#include <inttypes.h>

#include "bench.h"
#include "pattern.h"
#include "transport_memtug.h"

#define MESSAGE_ID 0

struct stream {
	struct rank *rank;
	struct memtug_peer *peer;
	unsigned char *data;
	uint64_t size;
	bool immediate;
	uint64_t sent;
	uint64_t received;
	uint64_t expected;
};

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
		while ((err = memtug_am_try_send(stream->peer, MESSAGE_ID, stream->data,
						 stream->size)) == -EAGAIN)
			port_progress(rank);
	} else {
		err = memtug_am_send(stream->peer, MESSAGE_ID, stream->data, stream->size, NULL,
				     NULL);
		if (!err)
			err = memtug_peer_flush(stream->peer, MEMTUG_FOREVER);
	}
	if (err)
		port_check(rank, err, "send");
}

static inline void wait_for_message(struct stream *stream, uint64_t count)
{
	stream->expected += count;
	while (stream->received < stream->expected)
		port_progress(stream->rank);
}

static void round_trips(void *arg, uint64_t count)
{
	struct stream *stream = arg;

	while (count--) {
		if (stream->rank->id == ORIGIN)
			send_next(stream);
		wait_for_message(stream, 1);
		if (stream->rank->id != ORIGIN)
			send_next(stream);
	}
}

static void one_way(void *arg, uint64_t count)
{
	struct stream *stream = arg;

	if (stream->rank->id == ORIGIN)
		wait_for_message(stream, count);
	else
		while (count--)
			send_next(stream);
}

/* The library does not say which path a rendezvous takes, so none is claimed. */
static const char *path_for_size(struct memtug_endpoint *endpoint, uint64_t size)
{
	uint64_t threshold;

	if (size <= memtug_endpoint_eager_limit(endpoint) ||
	    units_parse_size(setting_value(endpoint, "single_copy_threshold"), &threshold) ||
	    size < threshold || !strncmp(setting_value(endpoint, "paths"), "copy", 4))
		return "fifo";
	return "fetch";
}

static void measure_active(struct buffers *buffers, batch_fn *batch, int messages,
			   struct samples *samples)
{
	struct rank *rank = buffers->rank;
	struct memtug_endpoint *endpoint = rank->port->endpoint;
	struct stream stream = {
		.rank = rank,
		.peer = rank->port->peers[!rank->id],
		.data = buffers->data,
		.size = buffers->size,
		.immediate = buffers->size <= memtug_endpoint_eager_limit(endpoint),
	};

	samples->path = path_for_size(endpoint, buffers->size);
	port_check(rank, memtug_am_set_handler(endpoint, MESSAGE_ID, on_message, &stream),
		   "set a handler");
	sample_batches(rank, batch, &stream, messages, samples);
	memtug_am_set_handler(endpoint, MESSAGE_ID, NULL, NULL);
}

static void bench_fifo_latency(struct buffers *buffers, struct samples *samples)
{
	measure_active(buffers, round_trips, 2, samples);
}

static void bench_fifo_rate(struct buffers *buffers, struct samples *samples)
{
	measure_active(buffers, one_way, 1, samples);
}

const struct test fifo_tests[] = {
	{ "fifo-latency", bench_fifo_latency, UNIT_NS, .buffer_count = 1, .sweep_end = MIB,
	  .summary = "half a round trip of an active message" },
	{ "fifo-rate", bench_fifo_rate, UNIT_RATE, .buffer_count = 1, .sweep_end = MIB,
	  .summary = "a one-way stream of active messages" },
	{},
};

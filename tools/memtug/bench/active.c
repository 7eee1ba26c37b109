// SPDX-License-Identifier: BSD-2-Clause
/* The tests of active messages, which only memtug runs. The handler reads each message. */
#include <errno.h>

#include "transport_memtug.h"

#define MESSAGE_ID 0

static void on_message(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	const struct buffers *buffers = arg;
	uint64_t number = ++buffers->rank->port->active.received;

	if (length != buffers->blocks.size ||
	    (!buffers->bare && !pattern_holds(data, length, number)))
		buffers_fail(buffers);
}

static inline void send_next(const struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	struct port *port = rank->port;
	struct memtug_peer *peer = port->peers[!rank->id];
	const void *data = write_block(buffers, 0, ++port->active.sent);
	uint64_t size = buffers->blocks.size;
	int err;

	if (size <= port->inject_limit) {
		while ((err = memtug_am_try_send(peer, MESSAGE_ID, data, size)) == -EAGAIN)
			port_progress(rank);
	} else {
		err = memtug_am_send(peer, MESSAGE_ID, data, size, NULL, NULL);
		if (!err)
			err = memtug_peer_flush(peer, MEMTUG_FOREVER);
	}
	port_check(rank, err, "send");
}

static inline void wait_for_messages(struct rank *rank, uint64_t count)
{
	struct port *port = rank->port;

	port->active.expected += count;
	while (port->active.received < port->active.expected)
		port_progress(rank);
}

uint64_t step_active_latency(struct buffers *buffers)
{
	if (buffers->rank->id == ORIGIN)
		send_next(buffers);
	wait_for_messages(buffers->rank, 1);
	if (buffers->rank->id != ORIGIN)
		send_next(buffers);
	return PAIR;
}

uint64_t step_active_rate(struct buffers *buffers)
{
	/* The call of a step would count for much beside one short message. */
	uint64_t count = buffers->blocks.size <= KIB ? BURST : 1;

	if (buffers->rank->id == ORIGIN)
		wait_for_messages(buffers->rank, count);
	else
		for (uint64_t i = 0; i < count; i++)
			send_next(buffers);
	return count;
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

/* The handler outlives the buffers, but no message comes until the next test has replaced it. */
void before_active(const struct test *test, struct series *series)
{
	struct rank *rank = series->buffers.rank;
	struct memtug_endpoint *endpoint = rank->port->endpoint;

	series->path = path_for_size(endpoint, series->buffers.blocks.size);
	port_check(rank, memtug_am_set_handler(endpoint, MESSAGE_ID, on_message, &series->buffers),
		   "set a handler");
}

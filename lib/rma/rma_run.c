// SPDX-License-Identifier: BSD-2-Clause
/*
 * Taking a run of a peer's requests, with none of the program's code between them.
 *
 * A check of pages holds only until that code runs again, and costs more than a round trip. So after
 * one the target waits a moment for further requests, which tend to name the same mapping.
 */
#include "core/spin.h"
#include "rma/rma.h"

#define RUN_MAX 16 /* records that one progress call waits for */

static bool take_record(struct memtug_peer *peer)
{
	const struct memtug_endpoint *endpoint = peer->endpoint;
	struct ring_record record;

	if (unlikely(peer->link.error || ring_peek(&peer->link.rx, &record) <= 0 ||
		     endpoint->batches[record.kind] != rma_handle_run ||
		     endpoint->records[record.kind]->handle(peer, &record) != RX_DONE))
		return false;
	fifo_consume_inline(&peer->link, &record);
	return true;
}

static bool another_comes(struct memtug_peer *peer, const struct range *found)
{
	return (found[false].length || found[true].length) &&
	       (ring_ready(&peer->link.rx) || endpoint_await_record(peer->endpoint) == &peer->link);
}

int rma_handle_run(struct memtug_peer *peer, uint8_t id, uint32_t length, int most)
{
	struct memtug_endpoint *endpoint = peer->endpoint;
	struct range found[2] = { 0 };
	int taken = 0;

	/* With a lock, other threads go on running the program. */
	endpoint->registry.found = endpoint->lock ? NULL : found;
	while (take_record(peer) && ++taken < most && taken < RUN_MAX && another_comes(peer, found))
		;
	endpoint->registry.found = NULL;
	return taken;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * A lone cooperative get or put of one piece waits within its call for the replies.
 *
 * That is no longer than cma would have taken. It needs no progress call, and a short one needs no
 * request, which together cost as much as a round trip. The wait ends at any other record.
 */
#include "rma/rma_coop_record.h"

#define LOOKS 64 /* at the ring, between two at the clock */

/* Returns whether there is a record. */
static bool await_record(const struct link *link, uint64_t patience_ns)
{
	for (uint64_t deadline = 0, now;;) {
		for (int i = 0; i < LOOKS; i++)
			if (ring_ready(&link->rx))
				return true;
		now = clock_now();
		if (!deadline)
			deadline = now + patience_ns;
		else if (now >= deadline)
			return false;
	}
}

static bool take_reply(struct rma_coop *coop, void *buffer, uint64_t length)
{
	struct link *link = &coop->peer->link;
	struct ring_record record;
	struct coop_reply reply;

	if (ring_peek(&link->rx, &record) <= 0 || record.kind != RMA_COOP ||
	    record.id != COOP_REPLY || record.length != sizeof(reply) + length)
		return false;
	if (!read_once(&reply, sizeof(reply), record.data, record.length) ||
	    reply.number != coop->sent || reply.status != COOP_SERVED)
		return false;
	copy_bytes(buffer, (const char *)record.data + sizeof(reply), length);
	fifo_consume_inline(link, &record);
	return true;
}

static bool buffer_is_there(const struct rma_coop *coop, const struct rkey *rkey,
			    const struct memtug_piece *piece, bool written)
{
	struct range found = { 0 };
	struct page_check check = local_page_check(&coop->peer->endpoint->registry, written,
						   &found);

	return !rkey_wants_checks(rkey) || page_check_range(&check, piece->buffer, piece->length);
}

/* A get checks its buffer while the request is on its way. If that fails, cma finds the cause. */
enum coop_trip rma_coop_round_trip(struct rma_coop *coop, const struct rkey *rkey, bool write,
				   const struct memtug_piece *piece)
{
	if ((write && !buffer_is_there(coop, rkey, piece, false)) ||
	    !coop_send_piece(coop, rkey, write, piece))
		return COOP_TRIP_UNSENT;
	if ((!write && !buffer_is_there(coop, rkey, piece, true)) ||
	    !await_record(&coop->peer->link, coop_patience(coop_cost(write, 0, piece->length))))
		return COOP_TRIP_OVERDUE;
	if (!take_reply(coop, piece->buffer, write ? 0 : piece->length))
		return COOP_TRIP_SENT;
	coop->done = ++coop->sent;
	coop->probe.served++;
	coop_end_trial(coop);
	return COOP_TRIP_DONE;
}

void rma_coop_await(struct rma_coop *coop)
{
	struct link *link = &coop->peer->link;
	struct ring_record record;

	while (coop->state == COOP_ACTIVE && coop->sent != coop->done) {
		if (!await_record(link, coop_patience(coop->parts[coop->done % COOP_DEPTH].cost))) {
			rma_coop_give_up(coop);
			return;
		}
		if (ring_peek(&link->rx, &record) <= 0 || record.kind != RMA_COOP ||
		    record.id != COOP_REPLY ||
		    rma_coop_handle_reply(coop->peer, &record) != RX_DONE)
			return;
		fifo_consume_inline(link, &record);
		rma_coop_issue(coop);
	}
	coop_end_trial(coop);
}

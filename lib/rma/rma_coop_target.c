// SPDX-License-Identifier: BSD-2-Clause
/*
 * Cooperative gets and puts, on the side of the target, which owns the region.
 *
 * A request is served within the call that finds it, or not at all. So the target keeps no state but
 * its word, and never holds a claim outside the library.
 */
#include "mem/cma.h"
#include "rma/rma_coop.h"
#include "rma/rows.h"

static void publish_next(struct link *link, uint32_t number, uint64_t claimed)
{
	atomic_store_explicit(&link->lane->served, (uint64_t)number << 1 | claimed,
			      memory_order_release);
}

static bool is_withdrawn(const struct link *link, uint32_t number)
{
	return ring_before(number,
			   atomic_load_explicit(&link->peer_lane->withdrawn, memory_order_relaxed));
}

static bool is_next(const struct link *link, uint32_t number)
{
	return atomic_load_explicit(&link->lane->served, memory_order_relaxed) >> 1 == number &&
	       !is_withdrawn(link, number);
}

/* With no room for it, the initiator learns as much from the word. */
static void send_reply(struct memtug_peer *peer, uint32_t number, enum coop_status status)
{
	struct coop_reply reply = { number, status };

	if (!peer_send_control(peer, RMA_COOP, COOP_REPLY, &reply, sizeof(reply)))
		link_notify(&peer->link, SLEEP_CREDIT);
}

static enum rx_status serve_get(struct memtug_peer *peer, const struct ring_record *record,
				uint32_t number)
{
	struct coop_reply reply = { number, COOP_SERVED };
	uint64_t length = rows_get_length(record), size = sizeof(reply) + length;
	char *room = NULL;

	if (!length)
		return RX_CORRUPT;
	if (size <= peer->endpoint->config.eager_threshold)
		room = fifo_reserve(&peer->link, size);
	if (room && !rows_get(peer, record, room + sizeof(reply), length)) {
		memcpy(room, &reply, sizeof(reply));
		fifo_commit(&peer->link, RMA_COOP, COOP_REPLY, size);
		publish_next(&peer->link, number + 1, 0);
		return RX_DONE;
	}
	fifo_abort(&peer->link);
	send_reply(peer, number, COOP_DECLINED);
	return RX_DONE;
}

/* The guard comes first, since what has been read into the region cannot be taken back. */
static int pull_by_cma(struct memtug_peer *peer, const struct pull_record *pull, char *to)
{
	struct cma_target source = { peer->link.pid, pull->source, pull->guard,
				     peer->link.address.id };
	uint64_t now = clock_now();

	if (now - peer->owner.guarded >= CMA_GUARD_NS) {
		int err = cma_check_guard(&source);

		if (err)
			return err;
		peer->owner.guarded = now;
	}
	return cma_move(&source, false, &(struct memtug_piece){ to, 0, pull->length }, 1, false);
}

static enum coop_status serve_pull(struct memtug_peer *peer, const struct ring_record *record)
{
	struct pull_record pull;
	char *to;
	int err;

	if (!read_once(&pull, sizeof(pull), record->data, record->length) ||
	    pull.length > MOVE_MAX ||
	    registry_resolve(&peer->endpoint->registry,
			     &(struct region_ref){ pull.head.token, pull.offset, pull.head.slot,
						   0 },
			     pull.length, MEMTUG_ACCESS_WRITE, &to))
		return COOP_DECLINED;
	/* A rank's pid is looked up when it is first needed. */
	link_connect(&peer->link);
	err = peer->link.pid ? pull_by_cma(peer, &pull, to) : -ESRCH;
	if (err)
		return err == -EFAULT ? COOP_DECLINED : COOP_CANNOT_PULL;
	peer->link.row->bytes[MEMTUG_PATH_CMA][STATS_IN] += pull.length;
	return COOP_SERVED;
}

static void serve_put(struct memtug_peer *peer, const struct ring_record *record, uint32_t number)
{
	enum coop_status status;

	publish_next(&peer->link, number, COOP_CLAIMED);
	atomic_thread_fence(memory_order_seq_cst);
	if (is_withdrawn(&peer->link, number))
		status = COOP_DECLINED;
	else if (record->id == COOP_PULL)
		status = serve_pull(peer, record);
	else
		status = rows_put(peer, record) ? COOP_DECLINED : COOP_SERVED;
	publish_next(&peer->link, number + (status == COOP_SERVED), 0);
	send_reply(peer, number, status);
}

enum rx_status rma_coop_handle(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rows_head head;

	if (peer->link.remote || record->id > COOP_REPLY)
		return RX_CORRUPT;
	if (record->id == COOP_REPLY)
		return rma_coop_handle_reply(peer, record);
	if (!read_once(&head, sizeof(head), record->data, record->length))
		return RX_CORRUPT;
	if (!peer->endpoint->config.paths.automatic || !peer_may_map(peer))
		return RX_DONE;
	if (record->id == COOP_PROBE) {
		publish_next(&peer->link, head.number + 1, 0);
		return RX_DONE;
	}
	if (!is_next(&peer->link, head.number))
		return RX_DONE;
	if (record->id == COOP_GET)
		return serve_get(peer, record, head.number);
	serve_put(peer, record, head.number);
	return RX_DONE;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * One progress call: receive, send, clear up after failed peers, run callbacks.
 *
 * Each stage serves a bounded number of peers, each for a bounded amount, and moves those it served
 * to the back of its list. So no peer can starve another, or keep the call from returning.
 *
 * Cost rule: polling follows the active peers, not the connected ones.
 */
#include "endpoint/background.h"
#include "endpoint/inbox.h"
#include "endpoint/relay.h"
#include "endpoint/request.h"
#include "endpoint/send.h"

#define PEERS_MAX 64 /* in one stage */
#define RECORDS_MAX 64 /* from one peer */
#define CALLBACKS_MAX 256

static enum verdict deliver(struct memtug_peer *peer, uint8_t id, const void *data, uint64_t length)
{
	const struct handler *handler = &peer->endpoint->handlers[id];

	if (!handler->fn) {
		if (!peer->endpoint->warned[id])
			log_print(&peer->endpoint->config.log, MEMTUG_LOG_WARNING,
				  "a message waits for a handler with id %u", id);
		peer->endpoint->warned[id] = true;
		return VERDICT_WAIT;
	}
	peer->known = true;
	handler->fn(peer, data, length, handler->arg);
	return VERDICT_DONE;
}

static enum verdict take_message(struct memtug_peer *peer, const struct ring_record *record)
{
	return deliver(peer, record->id, record->data, record->length);
}

static const struct {
	enum verdict (*take)(struct memtug_peer *peer, const struct ring_record *record);
	bool outlives_sender; /* it still counts after the operations on its sender have failed */
} kinds[] = {
	[RECORD_MESSAGE] = { take_message, true },
	[RECORD_BEGIN] = { inbox_take_begin, true },
	[RECORD_PART] = { inbox_take_part, true },
	[RECORD_OFFER] = { inbox_take_offer, false },
	[RECORD_TAKEN] = { send_take_taken, false },
	[RECORD_GET] = { relay_take_get, false },
	[RECORD_PUT] = { relay_take_put, false },
	[RECORD_DATA] = { relay_take_data, false },
	[RECORD_STATUS] = { relay_take_status, false },
};

static enum verdict take(struct memtug_peer *peer, const struct ring_record *record)
{
	if (record->kind == RECORD_NOTHING)
		return VERDICT_DONE;
	if (record->kind >= ARRAY_SIZE(kinds) || !kinds[record->kind].take)
		return VERDICT_CORRUPT;
	if (peer->link.error && !kinds[record->kind].outlives_sender)
		return VERDICT_DONE;
	return kinds[record->kind].take(peer, record);
}

enum flow {
	FLOW_MORE,
	FLOW_EMPTY,
	FLOW_STALLED,
};

/* Takes one thing of any kind from the peer. */
static noinline enum flow receive_any(struct memtug_peer *peer)
{
	const struct inbox *inbox = peer->inbox;
	struct fifo_record record;

	if (inbox && inbox->filled == inbox->length) {
		if (deliver(peer, inbox->id, inbox->data, inbox->length) == VERDICT_WAIT)
			return FLOW_STALLED;
		inbox_free(peer);
		return FLOW_MORE;
	}
	if (!fifo_peek(&peer->link, &record))
		return FLOW_EMPTY;
	switch (take(peer, &record.ring)) {
	case VERDICT_DONE:
		fifo_consume(&peer->link, &record);
		return FLOW_MORE;
	case VERDICT_WAIT:
		return FLOW_STALLED;
	default:
		link_fail(&peer->link,
			  fail(-EPROTO, "the peer sent a bad record of kind %u", record.ring.kind));
		return FLOW_EMPTY;
	}
}

static force_inline enum flow receive_one(struct memtug_endpoint *endpoint,
					  struct memtug_peer *peer)
{
	struct ring_record record;
	const struct handler *handler;
	int found;

	if (unlikely(peer->inbox))
		return receive_any(peer);
	found = ring_peek(&peer->link.rx, &record);
	if (!found)
		return FLOW_EMPTY;
	handler = &endpoint->handlers[record.id];
	if (unlikely(found < 0 || record.kind != RECORD_MESSAGE || !handler->fn))
		return receive_any(peer);
	peer->known = true;
	handler->fn(peer, record.data, record.length, handler->arg);
	fifo_consume_inline(&peer->link, &record);
	return FLOW_MORE;
}

static force_inline int receive_from(struct memtug_endpoint *endpoint, struct link *link)
{
	/* Only a ring that is found empty after its writer is known to have gone is drained. */
	bool gone = link->gone;
	enum flow flow = FLOW_MORE;
	int count;

	for (count = 0; count < RECORDS_MAX; count++) {
		flow = receive_one(endpoint, link_peer(link));
		if (flow != FLOW_MORE)
			break;
	}
	if (unlikely(gone) && flow != FLOW_MORE)
		link_finish(link, flow == FLOW_EMPTY);
	if (flow == FLOW_EMPTY && !link->rx_fast && gone == link->gone)
		list_remove(&link->active);
	else if (link->active.next != &endpoint->host.active)
		list_append(&endpoint->host.active, &link->active);
	return count;
}

static force_inline int receive(struct memtug_endpoint *endpoint)
{
	struct list *active = &endpoint->host.active;
	const struct list *last = active->prev;
	int count = 0;

	for (int i = 0; i < PEERS_MAX && !list_empty(active); i++) {
		struct list *node = active->next;

		count += receive_from(endpoint, container_of(node, struct link, active));
		if (node == last)
			break;
	}
	return count;
}

/* Sends what it can to a peer, and returns whether it has nothing more. */
typedef bool (*source_fn)(struct memtug_peer *peer, int64_t *budget);

static bool work_queue(struct memtug_peer *peer, int64_t *budget)
{
	while (!list_empty(&peer->queue)) {
		struct memtug_request *request = request_of(peer->queue.next);

		if (*budget <= 0 || request->type->step(request, budget) == STEP_BLOCKED)
			return false;
	}
	return true;
}

/*
 * Three sources share the ring and the credit. Each has a budget of its own, and the one that sent
 * last goes last next time, so that a flood from one does not stop the others.
 */
static bool send_to(struct memtug_peer *peer)
{
	static const source_fn sources[] = { relay_answer, inbox_fetch, work_queue };
	unsigned int first = peer->first_source;
	bool done = true, sent = false;

	for (unsigned int i = 0; i < ARRAY_SIZE(sources) && !peer->link.reserved; i++) {
		unsigned int source = (first + i) % ARRAY_SIZE(sources);
		int64_t budget = BUDGET;

		done &= peer->link.error || sources[source](peer, &budget);
		if (budget < BUDGET) {
			peer->first_source = source + 1;
			sent = true;
		}
	}
	if (done && !peer->link.reserved)
		list_remove(&peer->sending);
	else
		list_append(&peer->endpoint->sending, &peer->sending);
	return sent;
}

static noinline int send_queued(struct memtug_endpoint *endpoint)
{
	const struct list *last = endpoint->sending.prev;
	int count = 0;

	for (int i = 0; i < PEERS_MAX && !list_empty(&endpoint->sending); i++) {
		struct list *node = endpoint->sending.next;

		count += send_to(container_of(node, struct memtug_peer, sending));
		if (node == last)
			break;
	}
	return count;
}

static noinline int clear_up(struct link_host *host)
{
	int count = 0;

	for (; count < PEERS_MAX && !list_empty(&host->changed); count++)
		peer_clear_up(
			container_of(list_pop(&host->changed), struct memtug_peer, link.changed));
	return count;
}

int memtug_endpoint_progress(struct memtug_endpoint *endpoint)
{
	int count;

	if (unlikely(!endpoint))
		return fail_null("endpoint");
	if (unlikely(endpoint->in_callback))
		return fail_in_callback();
	endpoint->in_callback = true;
	count = link_host_poll(&endpoint->host);
	if (unlikely(endpoint->host.ticked >= endpoint->chores_due))
		endpoint_do_chores(endpoint);
	count += receive(endpoint);
	if (unlikely(endpoint->uring.busy))
		count += background_run(endpoint);
	if (!list_empty(&endpoint->sending))
		count += send_queued(endpoint);
	if (unlikely(!list_empty(&endpoint->host.changed)))
		count += clear_up(&endpoint->host);
	if (!list_empty(&endpoint->ended))
		count += requests_call_back(endpoint, CALLBACKS_MAX);
	endpoint->in_callback = false;
	if (!count)
		return link_host_idle(&endpoint->host);
	endpoint->host.idle = 0;
	return count;
}

int memtug_am_set_handler(struct memtug_endpoint *endpoint, unsigned int id,
			  memtug_handler_fn handler, void *arg)
{
	if (!endpoint)
		return fail_null("endpoint");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	endpoint->handlers[id] = (struct handler){ handler, arg };
	endpoint->warned[id] = false;
	return 0;
}

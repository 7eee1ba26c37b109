// SPDX-License-Identifier: BSD-2-Clause
/*
 * One progress call: receive, send, clear up after failed peers, run callbacks.
 *
 * Each stage serves a bounded number of peers, each for a bounded amount, and moves those it served
 * to the back of its list. So no peer can starve another, or keep the call from returning.
 *
 * Cost rule: polling follows the active peers, not the connected ones.
 */
#include "rma/rma_async.h"
#include "core/hooks.h"
#include "msg/am_recv.h"
#include "rndv/rndv_send.h"
#include "rma/rma_emul.h"

#define RECORDS_MAX 64 /* from one peer */
#define CALLBACKS_MAX 256

static enum rx_status deliver(struct memtug_peer *peer, uint8_t id, const void *data, uint64_t length)
{
	struct handler handler = peer->endpoint->handlers[id];
	unsigned int depth;

	if (!handler.fn) {
		if (!peer->endpoint->warned[id])
			log_print(&peer->endpoint->config.log, MEMTUG_LOG_WARNING,
				  "a message waits for a handler with id %u", id);
		peer->endpoint->warned[id] = true;
		return RX_RETRY;
	}
	peer->known = true;
	depth = endpoint_drop_lock(peer->endpoint);
	handler.fn(peer, data, length, handler.arg);
	endpoint_retake_lock(peer->endpoint, depth);
	return RX_DONE;
}

static enum rx_status take_message(struct memtug_peer *peer, const struct ring_record *record)
{
	return deliver(peer, record->id, record->data, record->length);
}

static const struct {
	enum rx_status (*take)(struct memtug_peer *peer, const struct ring_record *record);
	bool outlives_sender; /* it still counts after the operations on its sender have failed */
} kinds[] = {
	[RECORD_MESSAGE] = { take_message, true },
	[RECORD_BEGIN] = { inbox_take_begin, true },
	[RECORD_PART] = { inbox_take_part, true },
	[RECORD_OFFER] = { inbox_take_offer, false },
	[RECORD_TAGGED] = { tagged_take_whole, true },
	[RECORD_TAGGED_BEGIN] = { tagged_take_begin, true },
	[RECORD_TAGGED_PART] = { tagged_take_part, true },
	[RECORD_TAGGED_OFFER] = { tagged_take_offer, false },
	[RECORD_INVITE] = { assist_take_invite, false },
	[RECORD_PULL] = { offer_take_pull, false },
	[RECORD_TAKEN] = { offer_take_taken, false },
	[RECORD_PUSH] = { pull_take_push, false },
	[RECORD_PUSH_END] = { pull_take_end, false },
	[RECORD_WITHDRAW] = { fetch_take_withdraw, false },
	[RECORD_GET] = { relay_take_get, false },
	[RECORD_PUT] = { relay_take_put, false },
	[RECORD_ATOMIC] = { relay_take_atomic, false },
	[RECORD_DATA] = { relay_take_data, false },
	[RECORD_STATUS] = { relay_take_status, false },
	[RECORD_GRANT] = { bulk_take_grant, false },
	[RECORD_GRANTED_PUT] = { bulk_take_put, false },
};

static enum rx_status take(struct memtug_peer *peer, const struct ring_record *record)
{
	if (record->kind == RECORD_NOTHING)
		return RX_DONE;
	if (record->kind >= ARRAY_SIZE(kinds) || !kinds[record->kind].take)
		return RX_CORRUPT;
	if (peer->link.error && !kinds[record->kind].outlives_sender)
		return RX_DONE;
	return kinds[record->kind].take(peer, record);
}

enum flow {
	FLOW_MORE,
	FLOW_EMPTY,
	FLOW_STALLED,
};

static enum flow deliver_inbox(struct memtug_peer *peer)
{
	const struct inbox *inbox = peer->inbox;

	if (!inbox_check(inbox) &&
	    deliver(peer, inbox->id, inbox->buffer.base, inbox->buffer.length) == RX_RETRY)
		return FLOW_STALLED;
	inbox_free(peer);
	return FLOW_MORE;
}

static noinline enum flow refuse(struct memtug_peer *peer, enum rx_status rx, uint8_t kind)
{
	if (rx == RX_RETRY)
		return FLOW_STALLED;
	link_fail(&peer->link, fail(-EPROTO, "the peer sent a bad record of kind %u", kind));
	return FLOW_EMPTY;
}

/* Takes one thing of any kind from the peer. */
static noinline enum flow receive_any(struct memtug_peer *peer)
{
	struct fifo_record record;
	enum rx_status rx;

	if (peer->inbox && peer->inbox->filled == peer->inbox->buffer.length)
		return deliver_inbox(peer);
	if (!fifo_peek(&peer->link, &record))
		return FLOW_EMPTY;
	rx = take(peer, &record.ring);
	if (rx != RX_DONE)
		return refuse(peer, rx, record.ring.kind);
	fifo_consume(&peer->link, &record);
	return FLOW_MORE;
}

/* Takes one thing, or a run of tagged messages, and adds how many to *@count. */
static force_inline enum flow receive_some(struct memtug_endpoint *endpoint,
					   struct memtug_peer *peer, bool shared, int *count)
{
	struct ring_record record;
	const struct handler *handler;
	enum flow flow;

	if (likely(!peer->inbox)) {
		int found = ring_peek(&peer->link.rx, &record);

		if (!found)
			return FLOW_EMPTY;
		handler = &endpoint->handlers[record.id];
		if (!shared && found > 0 && record.kind == RECORD_MESSAGE && handler->fn) {
			peer->known = true;
			handler->fn(peer, record.data, record.length, handler->arg);
			fifo_consume_inline(&peer->link, &record);
			++*count;
			return FLOW_MORE;
		}
		found = record.kind == RECORD_TAGGED ?
				tagged_take_run(peer, &record, RECORDS_MAX - *count) :
				0;
		*count += found;
		if (found)
			return FLOW_MORE;
	}
	flow = receive_any(peer);
	*count += flow == FLOW_MORE;
	return flow;
}

static force_inline int receive_from(struct memtug_endpoint *endpoint, struct link *link,
				     bool shared)
{
	/* Only a ring that is found empty after its writer is known to have gone is drained. */
	bool gone = link->gone;
	enum flow flow = FLOW_MORE;
	int count = 0;

	while (flow == FLOW_MORE && count < RECORDS_MAX)
		flow = receive_some(endpoint, link_peer(link), shared, &count);
	if (unlikely(gone) && flow != FLOW_MORE)
		link_finish(link, flow == FLOW_EMPTY);
	if (flow == FLOW_EMPTY && !link->rx_fast && gone == link->gone)
		list_remove(&link->active);
	else if (link->active.next != &endpoint->host.active)
		list_append(&endpoint->host.active, &link->active);
	return count;
}

static force_inline int receive(struct memtug_endpoint *endpoint, bool shared)
{
	struct list *active = &endpoint->host.active;
	const struct list *last = active->prev;
	int count = 0;

	for (int i = 0; i < PEERS_MAX; i++) {
		struct list *node = active->next;

		if (node == active)
			return count;
		count += receive_from(endpoint, container_of(node, struct link, active), shared);
		if (node == last)
			return count;
	}
	endpoint->peers_skipped = true;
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
 * Four sources share the ring and the credit. Each has a budget of its own, and the one that sent
 * last goes last next time, so that a flood from one does not stop the others.
 */
static bool send_to(struct memtug_peer *peer)
{
	static const source_fn sources[] = { relay_answer, fetches_work, offers_work, work_queue };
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
	if (done && !peer->link.reserved) {
		list_remove(&peer->sending);
		peer->endpoint->events++;
	} else {
		list_append(&peer->endpoint->sending, &peer->sending);
	}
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
			return count;
	}
	endpoint->peers_skipped = true;
	return count;
}

static noinline int clear_up(struct link_host *host)
{
	int count = 0;

	for (; count < PEERS_MAX && !list_empty(&host->changed); count++)
		peer_reap(
			container_of(list_pop(&host->changed), struct memtug_peer, link.changed));
	return count;
}

static force_inline int run(struct memtug_endpoint *endpoint, bool shared)
{
	struct link_host *host = &endpoint->host;
	int count;

	endpoint->in_callback = true;
	count = link_host_poll(host);
	if (unlikely(host->ticked >= endpoint->housekeeping_due))
		endpoint_housekeeping(endpoint);
	count += receive(endpoint, shared);
	if (unlikely(endpoint->uring.busy))
		count += background_run(endpoint);
	if (!list_empty(&endpoint->sending))
		count += send_queued(endpoint);
	if (unlikely(!list_empty(&host->changed)))
		count += clear_up(host);
	if (!list_empty(&endpoint->ended))
		count += requests_call_back(endpoint, CALLBACKS_MAX);
	if (!list_empty(&endpoint->busy_clients))
		count += clients_progress(endpoint);
	if (unlikely(!list_empty(&host->blocked)))
		count += fifo_review_blocked(host);
	endpoint->in_callback = false;
	if (count)
		host->idle = 0;
	else
		count = link_host_idle(host);
	endpoint->productive_runs += !!count;
	return count;
}

static noinline int run_shared(struct memtug_endpoint *endpoint)
{
	int count;

	endpoint->lock->runner = pthread_self();
	count = run(endpoint, true);
	/* Threads may also be waiting for a run that dropped the lock to be over. It did something. */
	endpoint->events += count;
	return count;
}

static noinline int run_alone(struct memtug_endpoint *endpoint)
{
	return run(endpoint, false);
}

int endpoint_run(struct memtug_endpoint *endpoint)
{
	return endpoint->lock ? run_shared(endpoint) : run_alone(endpoint);
}

static noinline int progress_shared(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock = endpoint->lock;

	lock->calls += !endpoint_in_own_thread(endpoint);
	lock_end_external_sleep(lock);
	if (endpoint->in_callback)
		return 0;
	/* Any work wakes a leader that sleeps. Only the progress thread has to make way. */
	if (lock->sleeping && link_host_armed(&endpoint->host) && !lock->thread_leads)
		return 0;
	if (link_host_armed(&endpoint->host))
		lock_disarm(endpoint);
	return run_shared(endpoint);
}

int endpoint_progress(struct memtug_endpoint *endpoint)
{
	if (unlikely(endpoint->lock))
		return progress_shared(endpoint);
	if (unlikely(link_host_armed(&endpoint->host)))
		link_host_disarm(&endpoint->host);
	return run_alone(endpoint);
}

static noinline int progress_checked(struct memtug_endpoint *endpoint)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	return endpoint_in_callback(endpoint) ? fail_in_callback() : endpoint_progress(endpoint);
}

int memtug_endpoint_progress(struct memtug_endpoint *endpoint)
{
	if (unlikely(!endpoint || endpoint->lock || endpoint->in_callback))
		return progress_checked(endpoint);
	return endpoint_progress(endpoint);
}

int memtug_am_set_handler(struct memtug_endpoint *endpoint, unsigned int id,
			  memtug_handler_fn handler, void *arg)
{
	if (!endpoint)
		return fail_null("endpoint");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	guard_endpoint(endpoint);
	endpoint->handlers[id] = (struct handler){ handler, arg };
	endpoint->warned[id] = false;
	endpoint->events++;
	return 0;
}

int memtug_am_set_flags(struct memtug_endpoint *endpoint, unsigned int id, unsigned int flags)
{
	if (!endpoint)
		return fail_null("endpoint");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	if (flags & ~MEMTUG_AM_IN_PLACE)
		return fail(-EINVAL, "handler flags %#x are unknown", flags);
	guard_endpoint(endpoint);
	endpoint->in_place[id] = flags & MEMTUG_AM_IN_PLACE;
	return 0;
}

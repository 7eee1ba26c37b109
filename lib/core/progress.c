// SPDX-License-Identifier: BSD-2-Clause
/*
 * One progress call: receive, send, reap failed peers, run callbacks.
 *
 * Each stage serves a bounded number of peers, each for a bounded amount, and moves those it served
 * to the back of its list. So no peer can starve another, or keep the call from returning.
 *
 * Cost rule: polling follows the active peers, not the connected ones.
 */
#include "core/request.h"
#include "core/send.h"
#include "core/server.h"
#include "core/spin.h"

#define RECORDS_MAX 64 /* from one peer */
#define CALLBACKS_MAX 256
#define AWAIT_SPINS 8
#define SHORT_POLLS_MAX 15 /* in a row, that look only at the rings */

enum flow {
	FLOW_MORE,
	FLOW_EMPTY,
	FLOW_STALLED,
};

static enum rx_status dispatch_record(struct memtug_peer *peer, const struct ring_record *record)
{
	const struct record_handler *handler;

	if (record->kind == RECORD_NOTHING)
		return RX_DONE;
	handler = record->kind < RECORD_KINDS ? peer->endpoint->records[record->kind] : NULL;
	if (!handler)
		return RX_CORRUPT;
	if (peer->link.error && !handler->outlives_sender)
		return RX_DONE;
	if (unlikely(peer->link.guarded) && handler->starts_message && !guard_admits_message(peer))
		return RX_RETRY;
	return handler->handle(peer, record);
}

static noinline enum flow refuse_record(struct memtug_peer *peer, enum rx_status rx, uint8_t kind)
{
	if (rx == RX_RETRY)
		return FLOW_STALLED;
	link_fail(&peer->link, fail(-EPROTO, "the peer sent a bad record of kind %u", kind));
	return FLOW_EMPTY;
}

/* Does the peer's deferred work, or else takes one record of any kind. */
static noinline enum flow receive_one(struct memtug_peer *peer)
{
	struct fifo_record record;
	enum rx_status rx;

	if (peer->deferred)
		return peer->deferred(peer) == RX_DONE ? FLOW_MORE : FLOW_STALLED;
	if (!fifo_peek(&peer->link, &record))
		return FLOW_EMPTY;
	rx = dispatch_record(peer, &record.ring);
	if (rx != RX_DONE)
		return refuse_record(peer, rx, record.ring.kind);
	fifo_consume(&peer->link, &record);
	return FLOW_MORE;
}

/*
 * Takes up to RECORDS_MAX records, by a fast path where there is one, and sets *@count. Once a tick
 * it may not pause, so that a program that receives slowly keeps no other record waiting for long.
 */
static force_inline enum flow receive_records(struct memtug_endpoint *endpoint,
					      struct memtug_peer *peer, bool may_pause, int *count)
{
	for (*count = 0; *count < RECORDS_MAX;) {
		struct ring_record record;
		enum flow flow;

		if (likely(!peer->deferred)) {
			record_batch_fn batch;
			int taken;

			if (!ring_peek(&peer->link.rx, &record))
				return FLOW_EMPTY;
			batch = likely(!peer->link.guarded) ? endpoint->batches[record.kind] : NULL;
			taken = batch ? batch(peer, record.id, record.length,
					      RECORDS_MAX - *count) :
					0;
			*count += taken & ~BATCH_PAUSE;
			if ((taken & BATCH_PAUSE) && may_pause)
				return FLOW_MORE;
			if (likely(taken))
				continue;
		}
		flow = receive_one(peer);
		if (flow != FLOW_MORE)
			return flow;
		++*count;
	}
	return FLOW_MORE;
}

static force_inline int receive_from(struct memtug_endpoint *endpoint, struct link *link,
				     bool may_pause)
{
	/* Only a ring that is found empty after its writer is known to have gone is drained. */
	bool gone = link->gone;
	int count;
	enum flow flow = receive_records(endpoint, link_peer(link), may_pause && !gone, &count);

	if (unlikely(gone) && flow != FLOW_MORE)
		link_finish(link, flow == FLOW_EMPTY);
	if (flow == FLOW_EMPTY && !link->rx_fast && !link->rx_polled && gone == link->gone)
		list_remove(&link->active);
	else if (link->active.next != &endpoint->host.active)
		list_append(&endpoint->host.active, &link->active);
	return count;
}

static force_inline int progress_receive(struct memtug_endpoint *endpoint, bool may_pause)
{
	struct list *active = &endpoint->host.active;
	const struct list *last = active->prev;
	int count = 0;

	for (int i = 0; i < PEERS_MAX; i++) {
		struct list *node = active->next;

		if (node == active)
			return count;
		count += receive_from(endpoint, container_of(node, struct link, active), may_pause);
		if (node == last)
			return count;
	}
	endpoint->peers_skipped = true;
	return count;
}

/*
 * The senders share the ring and the credit. Each has a budget of its own, and the one that sent
 * last goes last next time, so that a flood from one does not stop the others.
 */
static bool send_to(struct memtug_endpoint *endpoint, struct memtug_peer *peer)
{
	unsigned int count = endpoint->sender_count, next = peer->first_sender;
	bool done = true, sent = false;

	for (unsigned int left = count; left; left--) {
		peer_send_fn sender = endpoint->senders[next++];
		int64_t budget = BUDGET;

		if (next == count)
			next = 0;
		done &= peer->link.error || sender(peer, &budget);
		if (budget < BUDGET) {
			peer->first_sender = next;
			sent = true;
		}
	}
	if (done) {
		list_remove(&peer->sending);
		endpoint->events++;
	} else {
		list_append(&endpoint->sending, &peer->sending);
	}
	return sent;
}

static noinline int progress_send(struct memtug_endpoint *endpoint)
{
	const struct list *last = endpoint->sending.prev;
	int count = 0;

	for (int i = 0; i < PEERS_MAX && !list_empty(&endpoint->sending); i++) {
		struct list *node = endpoint->sending.next;

		count += send_to(endpoint, container_of(node, struct memtug_peer, sending));
		if (node == last)
			return count;
	}
	endpoint->peers_skipped = true;
	return count;
}

static noinline int progress_reap(struct link_host *host)
{
	int count = 0;

	guard_cancel();
	for (; count < PEERS_MAX && !list_empty(&host->changed); count++)
		peer_reap(container_of(list_pop(&host->changed), struct memtug_peer, link.changed));
	return count;
}

/*
 * The sockets cost a system call, so they get one look a scheduler tick. Going by the clock, not by
 * a count of calls, serves a program that seldom makes progress.
 */
static noinline int progress_tick(struct memtug_endpoint *endpoint, uint64_t now)
{
	int count;

	/* A thread that only polls can be cancelled here, where nothing is half done. */
	if (!endpoint->waits)
		pthread_testcancel();
	guard_cancel();
	endpoint->in_callback = true;
	endpoint->changed_threads |= !pthread_equal(endpoint->thread, pthread_self());
	count = link_host_tick(&endpoint->host, now);
	if (now >= endpoint->housekeeping_due)
		endpoint_housekeeping(endpoint);
	return count;
}

/* The stages after receiving, which has found @count things. */
static force_inline int progress_finish(struct memtug_endpoint *endpoint, int count)
{
	struct link_host *host = &endpoint->host;

	if (unlikely(endpoint->uring.busy))
		count += uring_run(&endpoint->uring);
	if (!list_empty(&endpoint->sending))
		count += progress_send(endpoint);
	if (unlikely(!list_empty(&host->changed)))
		count += progress_reap(host);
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

static noinline int progress_run(struct memtug_endpoint *endpoint)
{
	uint64_t now = clock_coarse();
	bool tick = now != endpoint->host.ticked;
	int count = unlikely(tick) ? progress_tick(endpoint, now) : 0;

	endpoint->in_callback = true;
	count += link_host_poll(&endpoint->host);
	count += progress_receive(endpoint, !tick);
	return progress_finish(endpoint, count);
}

struct link *endpoint_await_record(struct memtug_endpoint *endpoint)
{
	for (int spins = 0; spins < AWAIT_SPINS && endpoint_may_spin(endpoint); spins++) {
		struct link *ready = endpoint_spin(endpoint);

		if (ready)
			return ready;
		if (list_empty(&endpoint->host.active) || doorbell_rung(endpoint->host.bell))
			break;
	}
	return NULL;
}

int endpoint_progress_from(struct memtug_endpoint *endpoint, struct link *link)
{
	endpoint->in_callback = true;
	return progress_finish(endpoint, receive_from(endpoint, link, true));
}

static int progress_run_shared(struct memtug_endpoint *endpoint)
{
	int count;

	endpoint->lock->runner = pthread_self();
	count = progress_run(endpoint);
	/* Threads may also be waiting for a run that dropped the lock to be over. It did something. */
	endpoint->events += count;
	return count;
}

int endpoint_run(struct memtug_endpoint *endpoint)
{
	return endpoint->lock ? progress_run_shared(endpoint) : progress_run(endpoint);
}

static noinline int progress_shared(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock = endpoint->lock;

	lock->calls += !endpoint_in_progress_thread(endpoint);
	lock_fd_sleeper_back(lock);
	if (endpoint->in_callback)
		return 0;
	/* Any work wakes a leader that sleeps. Only the progress thread has to make way. */
	if (lock->sleeping && link_host_armed(&endpoint->host) && !lock->thread_leads)
		return 0;
	if (link_host_armed(&endpoint->host))
		lock_disarm(endpoint);
	return progress_run_shared(endpoint);
}

int endpoint_progress(struct memtug_endpoint *endpoint)
{
	if (unlikely(endpoint->lock))
		return progress_shared(endpoint);
	if (unlikely(link_host_armed(&endpoint->host)))
		link_host_disarm(&endpoint->host);
	return progress_run(endpoint);
}

static noinline int progress_checked(struct memtug_endpoint *endpoint)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	return endpoint_in_callback(endpoint) ? fail_in_callback() : endpoint_progress(endpoint);
}

int memtug_endpoint_progress(struct memtug_endpoint *endpoint)
{
	if (unlikely(!endpoint || !endpoint_is_exclusive(endpoint) || endpoint->in_callback))
		return progress_checked(endpoint);
	return endpoint_progress(endpoint);
}

static noinline int poll_fully(struct memtug_endpoint *endpoint)
{
	int count = memtug_endpoint_progress(endpoint);

	endpoint->short_polls = count >= 0 && endpoint_awaits_records(endpoint) ? SHORT_POLLS_MAX :
										  0;
	return count;
}

/* A ring that is ready but cannot be read must not keep the others from their turn. */
static noinline int poll_ring(struct memtug_endpoint *endpoint, struct link *ready)
{
	return endpoint_progress_from(endpoint, ready) ?: poll_fully(endpoint);
}

static noinline int poll_spinning(struct memtug_endpoint *endpoint)
{
	struct link *ready = endpoint_may_spin(endpoint) ? endpoint_spin(endpoint) : NULL;

	return ready ? poll_ring(endpoint, ready) : poll_fully(endpoint);
}

/* Whether this call of memtug_endpoint_poll() may look at the rings alone. */
static force_inline bool poll_is_short(struct memtug_endpoint *endpoint)
{
	return likely(endpoint->short_polls-- && !endpoint->in_callback &&
		      list_empty(&endpoint->sending) && list_empty(&endpoint->ended) &&
		      list_empty(&endpoint->busy_clients) && !doorbell_rung(endpoint->host.bell));
}

static force_inline struct link *poll_find_record(const struct memtug_endpoint *endpoint)
{
	const struct list *active = &endpoint->host.active;

	for (struct list *node = active->next; node != active; node = node->next)
		if (ring_ready(&container_of(node, struct link, active)->rx))
			return container_of(node, struct link, active);
	return NULL;
}

/* It spins with the lock held, so only while no other thread wants that or waits. */
static noinline int poll_shared(struct memtug_endpoint *endpoint, bool spin)
{
	struct endpoint_lock *lock;
	struct link *ready;
	int count;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	lock = endpoint->lock;
	if (!lock || lock->led || lock->has_thread || lock->fd_in_use || !poll_is_short(endpoint))
		return poll_fully(endpoint);
	ready = poll_find_record(endpoint);
	if (!ready && spin && !atomic_load_explicit(&lock->contenders, memory_order_relaxed) &&
	    endpoint_may_spin(endpoint))
		ready = endpoint_spin(endpoint);
	if (!ready)
		return 0;
	if (!spin && ready->active.next != &endpoint->host.active)
		return poll_fully(endpoint);
	lock->runner = pthread_self();
	count = endpoint_progress_from(endpoint, ready);
	endpoint->events += count;
	return count ?: poll_fully(endpoint);
}

int memtug_endpoint_poll(struct memtug_endpoint *endpoint, int spin)
{
	struct link *ready;

	if (unlikely(!endpoint || !endpoint_is_exclusive(endpoint)))
		return poll_shared(endpoint, spin);
	if (!poll_is_short(endpoint))
		return poll_fully(endpoint);
	if (spin)
		return poll_spinning(endpoint);
	ready = poll_find_record(endpoint);
	if (!ready)
		return 0;
	/* A caller that seldom polls should get every peer's records. */
	return ready->active.next == &endpoint->host.active ? poll_ring(endpoint, ready) :
							      poll_fully(endpoint);
}

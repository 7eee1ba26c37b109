// SPDX-License-Identifier: BSD-2-Clause
/* Cooperative gets and puts, on the side of the initiator: sending requests, and withdrawing them. */
#include <stdlib.h>

#include "rma/rma_coop_record.h"
#include "rma/rows.h"

#define QUEUE_MAX 64 /* for a program that starts transfers and makes no progress */

/* The two sides' copies overlap only if there are several parts, but each part costs a record. */
#define PART_MIN (UINT64_C(8) << 10)
#define PART_ROWS (ROWS_GET_MAX - UINT64_C(2) * CACHE_LINE) /* for many pieces, in the ring */
#define PART_MAX (2 * PART_ROWS)
#define PARTS_MIN 4 /* in the window, and in what is left of a piece */

#define SHARE_SIZE (UINT64_C(32) << 10)
#define CHECK_SIZE (UINT64_C(256) << 10) /* of local buffers, at a time */
#define CLAIM_PATIENCE_NS 200000 /* between two looks at an owner that keeps its claim */

struct rma_coop *rma_coop_create(struct memtug_peer *peer)
{
	struct rma_coop *coop = calloc(1, sizeof(*coop));

	if (coop) {
		coop->peer = peer;
		list_init(&coop->queue);
		coop_leave_owner(coop);
	}
	rma_peer(peer)->coop = coop;
	return coop;
}

static struct coop_part *oldest_part(struct rma_coop *coop)
{
	return coop->done == coop->sent ? NULL : &coop->parts[coop->done % COOP_DEPTH];
}

static void complete_oldest(struct rma_coop *coop, int status)
{
	const struct coop_part *part = &coop->parts[coop->done++ % COOP_DEPTH];

	coop->deadline = 0;
	coop->bytes_out -= part->length;
	transfer_part_done(part->transfer, status);
}

static void oldest_was_served(struct rma_coop *coop)
{
	coop->probe.served++;
	complete_oldest(coop, 0);
}

static bool oldest_has_landed(struct rma_coop *coop, uint64_t owners_word)
{
	const struct coop_part *part = oldest_part(coop);

	return part && part->transfer->write && ring_before(coop->done, owners_word >> 1);
}

/* Their replies may be unread, or may have found no room. Returns whether there were any. */
static bool complete_landed_puts(struct rma_coop *coop)
{
	uint32_t before = coop->done;

	while (oldest_part(coop) && oldest_has_landed(coop, coop_owners_word(coop)))
		oldest_was_served(coop);
	return coop->done != before;
}

/* The pieces of a batch are separate operations, so one's bad address must not stop the others. */
static noinline void batch_move_each(const struct rma_transfer *batch)
{
	const struct memtug_piece *pieces = batch->iter.array;

	for (uint64_t i = 0; i < batch->iter.total; i++)
		rkey_move(batch->rkey, batch->write, &pieces[i], 1);
}

/* If cma has stopped working, the whole transfer starts again once its parts have ended. */
static void note_result(struct rma_transfer *transfer, int result)
{
	if (unlikely(result == -EFAULT) && transfer->gathered && !transfer->status)
		batch_move_each(transfer);
	if (result > 0)
		transfer->redo = true;
	else if (!transfer->status)
		transfer->status = result;
}

static bool has_failed(const struct rma_transfer *transfer)
{
	return transfer->status || transfer->redo;
}

static void move_by_cma(struct coop_part *part)
{
	struct rma_transfer *transfer = part->transfer;

	for (uint64_t bytes, length = part->length; length && !has_failed(transfer);
	     length -= bytes) {
		bytes = length;
		note_result(transfer,
			    rkey_move_iter(transfer->rkey, transfer->write, &part->iter, &bytes));
	}
}

static void withdraw(struct rma_coop *coop)
{
	atomic_store_explicit(&coop->peer->link.lane->withdrawn, coop->sent, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
	coop->state = COOP_WITHDRAWING;
	coop->deadline = 0;
}

/* Whether the owner, whose put has been withdrawn, has been seen off its CPU since. */
static noinline bool claim_is_void(struct rma_coop *coop)
{
	uint64_t now = clock_now();
	bool due = link_host_armed(coop->peer->link.host) ||
		   (coop->deadline && now >= coop->deadline);

	if (due || !coop->deadline)
		coop->deadline = now + CLAIM_PATIENCE_NS;
	return due && process_was_off_cpu(coop->peer->owner.pid) > 0;
}

static void move_withdrawn_parts(struct rma_coop *coop, int64_t *budget)
{
	uint64_t word = coop_owners_word(coop);

	if ((word & COOP_CLAIMED) && oldest_part(coop)) {
		if (!claim_is_void(coop))
			return;
		word = coop_owners_word(coop);
	}
	for (struct coop_part *part; (part = oldest_part(coop));) {
		budget_spend(budget, part->length);
		if (oldest_has_landed(coop, word)) {
			oldest_was_served(coop);
		} else {
			move_by_cma(part);
			complete_oldest(coop, 0);
		}
	}
	coop_leave_owner(coop);
}

/* The owner's word would wake nobody, so an endpoint that is about to sleep does not wait at all. */
static bool has_waited_enough(struct rma_coop *coop)
{
	if (!link_host_armed(coop->peer->link.host)) {
		uint64_t now = clock_now();

		if (!coop->deadline)
			coop->deadline = now + coop_patience(oldest_part(coop)->cost);
		if (now < coop->deadline || complete_landed_puts(coop))
			return false;
	}
	return true;
}

/* The request has been sent, and the next part's @iter has been set. */
static void add_part(struct rma_coop *coop, struct rma_transfer *transfer, uint64_t length)
{
	struct coop_part *part = &coop->parts[coop->sent++ % COOP_DEPTH];

	part->transfer = transfer;
	part->length = length;
	part->cost = coop_cost(transfer->write, coop->cursor.next - part->iter.next, length);
	coop->bytes_out += length;
	transfer->outstanding++;
}

/* The owner cannot wait for room to reply, and dead requests should not fill the ring. */
static uint64_t ring_window(const struct config *config)
{
	return config->fast_box_size / 2;
}

static uint64_t part_size(const struct rma_coop *coop, const struct config *config)
{
	uint64_t least = coop->cursor.total > 1 ? PART_ROWS : PART_MIN;
	uint64_t most = min_u64(max_u64(ring_window(config) / PARTS_MIN, PART_MIN), PART_MAX);

	return min_u64(min_u64(max_u64(coop->cursor.piece.length / PARTS_MIN, least), most),
		       config->eager_threshold - sizeof(struct coop_reply));
}

/* These two send a request for up to @bytes, and return for how many: none if there is no room. */
static uint64_t send_piece(struct rma_coop *coop, const struct rma_transfer *transfer,
			   uint64_t bytes)
{
	struct memtug_piece piece = coop->cursor.piece;

	piece.length = min_u64(piece.length, bytes);
	if ((piece.length < bytes && !iov_iter_is_last(&coop->cursor)) ||
	    !coop_send_piece(coop, transfer->rkey, transfer->write, &piece))
		return 0;
	iov_iter_advance(&coop->cursor, piece.length);
	return piece.length;
}

static uint64_t send_rows(struct rma_coop *coop, const struct rma_transfer *transfer,
			  uint64_t bytes)
{
	struct rows_part rows = { .bytes = transfer->write ? bytes : min_u64(bytes, PART_ROWS),
				  .piece_max = UINT64_MAX };

	if (!rows_reserve(coop->peer, transfer, coop->sent, &coop->cursor, &rows))
		return 0;
	fifo_commit(&coop->peer->link, RMA_COOP, transfer->write ? COOP_PUT : COOP_GET, rows.size);
	return rows.bytes;
}

static uint64_t send_part(struct rma_coop *coop, struct rma_transfer *transfer)
{
	const struct config *config = &coop->peer->endpoint->config;
	uint64_t bytes = part_size(coop, config);

	if (coop->sent - coop->done == COOP_DEPTH || coop->bytes_out >= ring_window(config))
		return 0;
	coop->parts[coop->sent % COOP_DEPTH].iter = coop->cursor;
	bytes = send_piece(coop, transfer, bytes) ?: send_rows(coop, transfer, bytes);
	if (bytes)
		add_part(coop, transfer, bytes);
	return bytes;
}

/*
 * With plain stores, the owner may take twice as long to fill the ring as this side takes to empty it.
 * So while it has enough to do and no reply is waiting, this side reads a share of a long get by cma.
 */
static uint64_t share_of_get(const struct rma_coop *coop, const struct rma_transfer *transfer)
{
	uint64_t share = min_u64(coop->cursor.piece.length, SHARE_SIZE);

	if (copy_has_rep_movsb() || transfer->write || share < 2 * PART_MIN ||
	    ring_ready(&coop->peer->link.rx))
		return 0;
	if (share < coop->cursor.piece.length)
		return coop->bytes_out >= ring_window(&coop->peer->endpoint->config) ? share : 0;
	return coop->bytes_out >= share + share / 2 ? share : 0;
}

/* A buffer that is not there is left to cma, which reports it. */
static bool next_part_is_there(struct rma_coop *coop, const struct rma_transfer *transfer)
{
	struct range found = { 0 };
	struct page_check check = local_page_check(&coop->peer->endpoint->registry,
						   !transfer->write, &found);

	if (!rkey_wants_checks(transfer->rkey) || coop->checked >= PART_MAX)
		return true;
	coop->checked = page_check_iter(&check, coop->cursor, CHECK_SIZE);
	if (coop->checked && coop->checked < CHECK_SIZE)
		coop->checked = UINT64_MAX;
	return coop->checked;
}

/* Returns false if the transfer has to wait for a reply. */
static bool start_some(struct rma_coop *coop, struct rma_transfer *transfer, int64_t *budget)
{
	bool by_ring = coop_takes_ring(coop, &coop->cursor, transfer->by_ring);
	uint64_t bytes = by_ring ? share_of_get(coop, transfer) : 0;

	if (bytes) {
		note_result(transfer, rkey_move_iter(transfer->rkey, false, &coop->cursor, &bytes));
	} else if (by_ring && next_part_is_there(coop, transfer)) {
		bytes = send_part(coop, transfer);
		if (!bytes && oldest_part(coop))
			return false;
	}
	if (!bytes)
		note_result(transfer, coop_move_alone(coop, transfer->rkey, transfer->write,
						      &coop->cursor, &bytes));
	coop->checked -= min_u64(bytes, coop->checked);
	budget_spend(budget, bytes);
	return true;
}

static struct rma_transfer *first_queued(const struct rma_coop *coop)
{
	return &rma_request(request_of(coop->queue.next))->transfer;
}

static void dequeue(struct rma_coop *coop, struct rma_transfer *transfer)
{
	list_pop(&coop->queue);
	coop->queued--;
	coop->started = false;
	transfer_issued(transfer);
}

static void start_queued(struct rma_coop *coop, int64_t *budget)
{
	while (coop->queued) {
		struct rma_transfer *transfer = first_queued(coop);

		if (!coop->started) {
			coop->cursor = transfer->iter;
			coop->checked = 0;
		}
		coop->started = true;
		if (coop->batch == transfer)
			coop->batch = NULL;
		while (!iov_iter_done(&coop->cursor) && !has_failed(transfer))
			if (*budget <= 0 || !start_some(coop, transfer, budget))
				return;
		dequeue(coop, transfer);
	}
}

int rma_coop_begin(struct rma_coop *coop, struct rkey *rkey, bool write, struct iov_iter *iter,
		   bool by_ring)
{
	while (!coop_takes_ring(coop, iter, by_ring)) {
		uint64_t bytes;
		int result = coop_move_alone(coop, rkey, write, iter, &bytes);

		if (result) {
			coop->trial.tuner = NULL;
			return result;
		}
		if (iov_iter_done(iter)) {
			coop_end_trial(coop);
			break;
		}
	}
	return 0;
}

void rma_coop_queue(struct rma_coop *coop, struct rma_transfer *transfer)
{
	coop->lone = coop_is_idle(coop);
	coop->batch = NULL;
	list_append(&coop->queue,
		    &container_of(transfer, struct rma_request, transfer)->request.node);
	coop->queued++;
	rma_peer(coop->peer)->transfers_out++;
	peer_schedule_send(coop->peer);
}

void rma_coop_issue(struct rma_coop *coop)
{
	int64_t budget = INT64_MAX;

	start_queued(coop, &budget);
	if (coop->queued >= QUEUE_MAX)
		rma_coop_drain(coop->peer);
}

void rma_coop_adopt(struct rma_coop *coop, struct rma_transfer *transfer)
{
	coop->parts[coop->sent % COOP_DEPTH].iter = coop->cursor = transfer->iter;
	add_part(coop, transfer, transfer->iter.piece.length);
	dequeue(coop, transfer);
}

void rma_coop_give_up(struct rma_coop *coop)
{
	withdraw(coop);
	rma_coop_drain(coop->peer);
}

bool rma_coop_progress(struct memtug_peer *peer, int64_t *budget)
{
	struct rma_coop *coop = rma_peer(peer)->coop;

	if (!coop)
		return true;
	if (coop->state == COOP_ACTIVE && oldest_part(coop) && has_waited_enough(coop))
		withdraw(coop);
	if (coop->state == COOP_WITHDRAWING)
		move_withdrawn_parts(coop, budget);
	start_queued(coop, budget);
	if (!coop_is_idle(coop))
		return false;
	coop_end_trial(coop);
	/* The program waits for each transfer by other means than a flush. */
	if (coop->lone)
		peer->unflushed = 0;
	coop->lone = false;
	return true;
}

void rma_coop_drain(struct memtug_peer *peer)
{
	struct rma_coop *coop = rma_peer(peer)->coop;
	int64_t budget = INT64_MAX;

	peer->unflushed = 0;
	while (!peer->link.error && !rma_coop_progress(peer, &budget) &&
	       coop->state != COOP_WITHDRAWING)
		complete_landed_puts(coop);
}

enum rx_status rma_coop_handle_reply(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rma_coop *coop = rma_peer(peer)->coop;
	struct coop_reply reply;
	struct coop_part *part;

	if (!coop || !read_once(&reply, sizeof(reply), record->data, record->length))
		return RX_CORRUPT;
	part = oldest_part(coop);
	if (!part || ring_before(reply.number, coop->done))
		return RX_DONE;
	if (reply.status != COOP_SERVED) {
		withdraw(coop);
		return RX_DONE;
	}
	if (reply.number != coop->done)
		return RX_DONE;
	if (record->length - sizeof(reply) != (part->transfer->write ? 0 : part->length))
		return RX_CORRUPT;
	if (!part->transfer->write)
		rows_unpack(&part->iter, (const char *)record->data + sizeof(reply), part->length);
	oldest_was_served(coop);
	/* The owner should not run dry while this side reads the other replies. */
	if (coop->queued && !coop->batch)
		start_queued(coop, &(int64_t){ 1 });
	return RX_DONE;
}

void rma_coop_cancel(struct memtug_peer *peer, int err)
{
	struct rma_coop *coop = rma_peer(peer)->coop;

	if (!coop)
		return;
	/* The owner may live on, and may have made a put before it went. */
	if (oldest_part(coop) && peer->link.peer_lane) {
		withdraw(coop);
		complete_landed_puts(coop);
	}
	while (oldest_part(coop))
		complete_oldest(coop, err);
	while (coop->queued) {
		note_result(first_queued(coop), err);
		dequeue(coop, first_queued(coop));
	}
	free(coop);
	rma_peer(peer)->coop = NULL;
}

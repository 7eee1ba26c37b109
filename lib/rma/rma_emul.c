// SPDX-License-Identifier: BSD-2-Clause
/* Emulated gets, puts and atomics, on the side of the initiator. */
#include <stdlib.h>

#include "rma/rma_emul.h"
#include "rma/rows.h"

struct rma_emul *rma_emul_get(struct memtug_peer *peer)
{
	if (rma_peer(peer)->emul)
		return rma_peer(peer)->emul;
	rma_peer(peer)->emul = calloc(1, sizeof(*rma_peer(peer)->emul));
	if (rma_peer(peer)->emul) {
		rma_peer(peer)->emul->rdma.peer = peer;
		list_init(&rma_peer(peer)->emul->rdma.putting);
	}
	return rma_peer(peer)->emul;
}

static struct region_ref next_ref(const struct rma_transfer *transfer)
{
	return (struct region_ref){
		.token = transfer->rkey->key.token,
		.offset = transfer->iter.piece.offset,
		.slot = transfer->rkey->key.slot,
	};
}

struct get_record rma_emul_next_piece(const struct rma_transfer *transfer)
{
	return (struct get_record){ next_ref(transfer), transfer->iter.piece.length };
}

struct emul_request *rma_emul_expect(struct rma_emul *emul, struct rma_transfer *transfer,
				     void *buffer, uint64_t length)
{
	struct emul_request *pending = &emul->requests[emul->requests_sent++ % EMUL_DEPTH];

	pending->transfer = transfer;
	pending->length = length;
	pending->rdma = false;
	iov_iter_one(&pending->iter, &(struct memtug_piece){ buffer, 0, length });
	transfer->outstanding++;
	return pending;
}

/* These two return how far they got in the present piece, and 0 if there is no room. */
static uint64_t emul_send_get(struct memtug_peer *peer, struct rma_transfer *transfer,
			      int64_t *budget)
{
	const struct memtug_piece *piece = &transfer->iter.piece;
	struct get_record get = rma_emul_next_piece(transfer);

	if (!peer_send_control(peer, RMA_GET, 0, &get, sizeof(get)))
		return 0;
	rma_emul_expect(rma_peer(peer)->emul, transfer, piece->buffer, piece->length);
	budget_spend(budget, sizeof(get));
	return piece->length;
}

static uint64_t emul_send_put(struct memtug_peer *peer, struct rma_transfer *transfer,
			      int64_t *budget)
{
	const struct memtug_piece *piece = &transfer->iter.piece;
	struct region_ref ref = next_ref(transfer);
	uint64_t size = sizeof(ref) + piece->length;
	char *room = fifo_reserve_part(&peer->link, &size);
	uint64_t length = size - sizeof(ref);
	bool last;

	if (!room)
		return 0;
	last = iov_iter_ends_after(&transfer->iter, length);
	memcpy(room, &ref, sizeof(ref));
	peer_copy(peer, room + sizeof(ref), piece->buffer, length);
	fifo_commit(&peer->link, RMA_PUT, last ? PUT_LAST : 0, size);
	if (last)
		rma_emul_expect(rma_peer(peer)->emul, transfer, NULL, 0);
	budget_spend(budget, size);
	return length;
}

/* Returns false if there is no room. */
static bool emul_send_rows(struct memtug_peer *peer, struct rma_transfer *transfer, int64_t *budget)
{
	const struct config *config = &peer->endpoint->config;
	struct rma_emul *emul = rma_peer(peer)->emul;
	struct iov_iter start = transfer->iter;
	struct rows_part part = {
		.bytes = !transfer->write  ? ROWS_GET_MAX :
			 peer->link.remote ? REMOTE_PART_MAX :
					     config->piece_size,
		.piece_max = config->rma_threshold - 1,
	};
	bool last;

	if (!rows_reserve(peer, transfer, 0, &transfer->iter, &part))
		return false;
	last = iov_iter_done(&transfer->iter);
	if (transfer->write)
		fifo_commit(&peer->link, RMA_PUT, PUT_ROWS | (last ? PUT_LAST : 0), part.size);
	else
		fifo_commit(&peer->link, RMA_GET, GET_ROWS, part.size);
	if (!transfer->write)
		rma_emul_expect(emul, transfer, NULL, part.bytes)->iter = start;
	else if (last)
		rma_emul_expect(emul, transfer, NULL, 0);
	budget_spend(budget, part.size);
	return true;
}

/* Returns whether the transfer has got any further. */
static bool emul_issue_piece(struct memtug_peer *peer, struct rma_transfer *transfer,
			     int64_t *budget)
{
	uint64_t length;

	if (rma_rdma_suits(peer, transfer)) {
		if (!rma_rdma_step(peer, transfer))
			return false;
		budget_spend(budget, 0);
		return true;
	}
	if (!iov_iter_is_last(&transfer->iter) && transfer->iter.piece.length < ROWS_GET_MAX)
		return emul_send_rows(peer, transfer, budget);
	length = transfer->write ? emul_send_put(peer, transfer, budget) :
				   emul_send_get(peer, transfer, budget);
	if (length)
		iov_iter_advance(&transfer->iter, length);
	return length;
}

int rma_emul_issue(struct memtug_peer *peer, struct rma_transfer *transfer, int64_t *budget)
{
	const struct rma_emul *emul = rma_emul_get(peer);

	if (!emul)
		return fail(-ENOMEM, "no memory for the copy path");
	while (!iov_iter_done(&transfer->iter) && !transfer->status && *budget > 0 &&
	       emul->requests_sent - emul->requests_done < EMUL_DEPTH &&
	       emul_issue_piece(peer, transfer, budget))
		;
	return 0;
}

int rma_emul_issue_atomic(struct memtug_peer *peer, struct rma_transfer *transfer)
{
	const struct rma_atomic *atomic = &transfer->atomic;
	const struct rkey_wire *key = &atomic->remote->rkey.key;
	struct atomic_record record = {
		.ref = { .token = key->token, .offset = atomic->update.offset, .slot = key->slot },
		.operand = atomic->update.operand,
		.compare = atomic->update.compare,
		.op = atomic->update.op,
		.width = atomic->update.width,
	};
	uint8_t id = (atomic->fetched ? ATOMIC_FETCH : 0) |
		     (transfer->emulated ? ATOMIC_AFTER_PUT : 0);
	struct rma_emul *emul = rma_emul_get(peer);

	if (!emul)
		return fail(-ENOMEM, "no memory for the copy path");
	if (emul->requests_sent - emul->requests_done == EMUL_DEPTH ||
	    !peer_send_control(peer, RMA_ATOMIC, id, &record, sizeof(record)))
		return RKEY_PENDING;
	rma_emul_expect(emul, transfer, atomic->fetched, atomic->fetched ? record.width : 0);
	return 0;
}

struct emul_request *rma_emul_oldest(struct rma_emul *emul)
{
	if (!emul || emul->requests_done == emul->requests_sent)
		return NULL;
	return &emul->requests[emul->requests_done % EMUL_DEPTH];
}

static void emul_complete_oldest(struct rma_emul *emul, int status)
{
	const struct emul_request *pending = &emul->requests[emul->requests_done++ % EMUL_DEPTH];

	if (pending->rdma)
		rma_rdma_piece_done(&emul->rdma, status);
	transfer_part_done(pending->transfer,
			   pending->rdma && status == RDMA_DECLINED ? 0 : status);
}

enum rx_status rma_emul_handle_data(struct memtug_peer *peer, const struct ring_record *record)
{
	struct emul_request *pending = rma_emul_oldest(rma_peer(peer)->emul);

	if (!pending || !record->length || record->length > pending->length)
		return RX_CORRUPT;
	rows_unpack(&pending->iter, record->data, record->length);
	pending->length -= record->length;
	if (!pending->length)
		emul_complete_oldest(rma_peer(peer)->emul, 0);
	return RX_DONE;
}

static bool is_refusal(int32_t status)
{
	return status == -ESTALE || status == -EACCES || status == -ERANGE || status == -EFAULT;
}

enum rx_status rma_emul_handle_status(struct memtug_peer *peer, const struct ring_record *record)
{
	const struct emul_request *pending = rma_emul_oldest(rma_peer(peer)->emul);
	int32_t status;

	if (!pending || !read_once(&status, sizeof(status), record->data, record->length))
		return RX_CORRUPT;
	if (status ? !is_refusal(status) && !(pending->rdma && status == RDMA_DECLINED) :
		     pending->length || (pending->rdma && !pending->transfer->write))
		return RX_CORRUPT;
	emul_complete_oldest(rma_peer(peer)->emul, status);
	return RX_DONE;
}

bool rma_emul_uses_memory(const struct memtug_peer *peer, struct range range)
{
	const struct rma_emul *emul = rma_peer(peer)->emul;

	for (uint32_t i = emul ? emul->requests_done : 0; emul && i != emul->requests_sent; i++) {
		const struct emul_request *pending = &emul->requests[i % EMUL_DEPTH];

		if (iov_iter_meets(pending->iter, range))
			return true;
	}
	return false;
}

void rma_emul_cancel(struct memtug_peer *peer, int err)
{
	struct rma_emul *emul = rma_peer(peer)->emul;

	if (!emul)
		return;
	rma_rdma_cancel(&emul->rdma, err);
	while (rma_emul_oldest(emul))
		emul_complete_oldest(emul, err);
	while (emul->replies_sent != emul->replies_due)
		free(emul->replies[emul->replies_sent++ % EMUL_DEPTH].packed);
	free(emul);
	rma_peer(peer)->emul = NULL;
}

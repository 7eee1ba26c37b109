// SPDX-License-Identifier: BSD-2-Clause
/* The copy path, on the side that asks. */
#include <stdlib.h>

#include "rma/rma_emul.h"
#include "msg/am_send.h"

struct relay *relay_of(struct memtug_peer *peer)
{
	if (peer->relay)
		return peer->relay;
	peer->relay = calloc(1, sizeof(*peer->relay));
	if (peer->relay) {
		peer->relay->bulk.peer = peer;
		list_init(&peer->relay->bulk.putting);
	}
	return peer->relay;
}

static struct region_ref next_ref(const struct transfer *transfer)
{
	return (struct region_ref){
		.token = transfer->rkey->key.token,
		.offset = transfer->iter.piece.offset,
		.slot = transfer->rkey->key.slot,
	};
}

struct get_record relay_next_piece(const struct transfer *transfer)
{
	return (struct get_record){ next_ref(transfer), transfer->iter.piece.length };
}

struct ask *relay_expect(struct relay *relay, struct transfer *transfer, void *buffer,
			 uint64_t length)
{
	struct ask *ask = &relay->asks[relay->asks_sent++ % ASKS_MAX];

	*ask = (struct ask){ transfer, buffer, length, false };
	transfer->outstanding++;
	return ask;
}

/* These two return how far they got in the present piece, and 0 if there is no room. */
static uint64_t send_get(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	const struct memtug_piece *piece = &transfer->iter.piece;
	struct get_record get = relay_next_piece(transfer);

	if (!peer_send_control(peer, RECORD_GET, 0, &get, sizeof(get)))
		return 0;
	relay_expect(peer->relay, transfer, piece->buffer, piece->length);
	budget_spend(budget, sizeof(get));
	return piece->length;
}

static uint64_t send_put(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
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
	send_copy(peer, room + sizeof(ref), piece->buffer, length);
	fifo_commit(&peer->link, RECORD_PUT, last ? PUT_LAST : 0, size);
	if (last)
		relay_expect(peer->relay, transfer, NULL, 0);
	budget_spend(budget, size);
	return length;
}

/* Returns whether the transfer has got any further. */
static bool issue_some(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	uint64_t length;

	if (bulk_suits(peer, transfer)) {
		if (!bulk_step(peer, transfer))
			return false;
		budget_spend(budget, 0);
		return true;
	}
	length = transfer->write ? send_put(peer, transfer, budget) :
				   send_get(peer, transfer, budget);
	if (length)
		iov_iter_advance(&transfer->iter, length);
	return length;
}

int relay_issue(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget)
{
	const struct relay *relay = relay_of(peer);

	if (!relay)
		return fail(-ENOMEM, "no memory for the copy path");
	while (!iov_iter_done(&transfer->iter) && !transfer->status && *budget > 0 &&
	       relay->asks_sent - relay->asks_answered < ASKS_MAX &&
	       issue_some(peer, transfer, budget))
		;
	return 0;
}

int relay_issue_flag(struct memtug_peer *peer, struct transfer *transfer)
{
	const struct flag *flag = &transfer->flag;
	const struct rkey_wire *key = &flag->remote->rkey.key;
	struct atomic_record record = {
		.ref = { .token = key->token, .offset = flag->update.offset, .slot = key->slot },
		.operand = flag->update.operand,
		.compare = flag->update.compare,
		.op = flag->update.op,
		.width = flag->update.width,
	};
	uint8_t id = (flag->fetched ? ATOMIC_FETCH : 0) |
		     (transfer->relayed ? ATOMIC_AFTER_PUT : 0);
	struct relay *relay = relay_of(peer);

	if (!relay)
		return fail(-ENOMEM, "no memory for the copy path");
	if (relay->asks_sent - relay->asks_answered == ASKS_MAX ||
	    !peer_send_control(peer, RECORD_ATOMIC, id, &record, sizeof(record)))
		return RKEY_PENDING;
	relay_expect(relay, transfer, flag->fetched, flag->fetched ? record.width : 0);
	return 0;
}

struct ask *relay_oldest_ask(struct relay *relay)
{
	if (!relay || relay->asks_answered == relay->asks_sent)
		return NULL;
	return &relay->asks[relay->asks_answered % ASKS_MAX];
}

static void answered(struct relay *relay, int status)
{
	const struct ask *ask = &relay->asks[relay->asks_answered++ % ASKS_MAX];

	if (ask->bulk)
		bulk_answered(&relay->bulk, status);
	transfer_part_back(ask->transfer, ask->bulk && status == BULK_DECLINED ? 0 : status);
}

enum rx_status relay_take_data(struct memtug_peer *peer, const struct ring_record *record)
{
	struct ask *ask = relay_oldest_ask(peer->relay);

	if (!ask || !record->length || record->length > ask->length)
		return RX_CORRUPT;
	memcpy(ask->buffer, record->data, record->length);
	ask->buffer += record->length;
	ask->length -= record->length;
	if (!ask->length)
		answered(peer->relay, 0);
	return RX_DONE;
}

static bool is_refusal(int32_t status)
{
	return status == -ESTALE || status == -EACCES || status == -ERANGE || status == -EFAULT;
}

enum rx_status relay_take_status(struct memtug_peer *peer, const struct ring_record *record)
{
	const struct ask *ask = relay_oldest_ask(peer->relay);
	int32_t status;

	if (!ask || !read_once(&status, sizeof(status), record->data, record->length))
		return RX_CORRUPT;
	if (status ? !is_refusal(status) && !(ask->bulk && status == BULK_DECLINED) :
		     ask->length || (ask->bulk && !ask->transfer->write))
		return RX_CORRUPT;
	answered(peer->relay, status);
	return RX_DONE;
}

void relay_cancel(struct memtug_peer *peer, int err)
{
	if (peer->relay)
		bulk_cancel(&peer->relay->bulk, err);
	while (relay_oldest_ask(peer->relay))
		answered(peer->relay, err);
	free(peer->relay);
	peer->relay = NULL;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Receiving long messages.
 *
 * A fetch is an ordinary get, run a budget at a time. If no single-copy path works it comes down to
 * the copy path, so an offer is never refused for want of one.
 */
#include <stdlib.h>

#include "endpoint/inbox.h"
#include "endpoint/protocol.h"

void inbox_drop_spare(struct memtug_endpoint *endpoint)
{
	free(endpoint->spare.data);
	endpoint->spare = (struct spare_buffer){ 0 };
}

static void take_buffer(struct inbox *inbox, struct spare_buffer *spare)
{
	if (inbox->length <= spare->size) {
		inbox->data = spare->data;
		inbox->size = spare->size;
		*spare = (struct spare_buffer){ 0 };
	} else if (inbox->length <= PTRDIFF_MAX) {
		inbox->data = malloc(inbox->length);
		inbox->size = inbox->length;
	}
}

/* The larger one stays, but only for as long as messages come that are near its size. */
static void return_buffer(const struct inbox *inbox, struct spare_buffer *spare)
{
	if (inbox->size <= spare->size) {
		free(inbox->data);
		return;
	}
	free(spare->data);
	*spare = (struct spare_buffer){ inbox->data, inbox->size,
					inbox->length >= inbox->size / 4 };
}

static int inbox_create(struct memtug_peer *peer, uint8_t id, uint64_t length)
{
	struct inbox *inbox = malloc(sizeof(*inbox));

	if (inbox) {
		*inbox = (struct inbox){ .peer = peer, .length = length, .id = id };
		take_buffer(inbox, &peer->endpoint->spare);
	}
	if (!inbox || !inbox->data) {
		free(inbox);
		return fail(-ENOMEM, "no memory for a message of %ju bytes", (uintmax_t)length);
	}
	peer->inbox = inbox;
	return 0;
}

void inbox_free(struct memtug_peer *peer)
{
	struct inbox *inbox = peer->inbox;

	if (!inbox)
		return;
	if (inbox->fetching)
		reach_close(&inbox->reach);
	return_buffer(inbox, &peer->endpoint->spare);
	free(inbox);
	peer->inbox = NULL;
}

enum verdict inbox_take_begin(struct memtug_peer *peer, const struct ring_record *record)
{
	uint64_t length;

	if (peer->inbox || !read_once(&length, sizeof(length), record->data, record->length) ||
	    !length)
		return VERDICT_CORRUPT;
	/* The sender will count it as sent, so it cannot be dropped quietly. */
	if (inbox_create(peer, record->id, length))
		link_fail(&peer->link, -ENOMEM);
	return VERDICT_DONE;
}

enum verdict inbox_take_part(struct memtug_peer *peer, const struct ring_record *record)
{
	struct inbox *inbox = peer->inbox;

	if (!inbox || inbox->fetching || record->length > inbox->length - inbox->filled)
		return VERDICT_CORRUPT;
	memcpy(inbox->data + inbox->filled, record->data, record->length);
	inbox->filled += record->length;
	return VERDICT_DONE;
}

static void end_offer(struct memtug_peer *peer, int status)
{
	if (status)
		inbox_free(peer);
	peer->taken = status;
	peer->owes_taken = true;
	peer_wants_to_send(peer);
}

static void end_fetch(struct transfer *transfer)
{
	struct inbox *inbox = container_of(transfer, struct inbox, transfer);

	/* With no token to read, only the socket shows that the sender has taken its buffer back. */
	if (!transfer->status && !transfer->relayed && !inbox->reach.token)
		transfer->status = link_probe(&inbox->peer->link);
	reach_close(&inbox->reach);
	inbox->fetching = false;
	inbox->filled = inbox->length;
	link_activate(&inbox->peer->link);
	end_offer(inbox->peer, transfer->status);
}

static int start_fetch(struct memtug_peer *peer, uint8_t id, const struct key *key)
{
	int err = inbox_create(peer, id, key->length);
	struct inbox *inbox = peer->inbox;

	if (!err)
		err = peer_reach(peer, &inbox->reach, key, true);
	if (err)
		return err;
	inbox->fetching = true;
	inbox->transfer = (struct transfer){ .reach = &inbox->reach, .end = end_fetch };
	walk_one(&inbox->transfer.walk, &(struct memtug_piece){ inbox->data, 0, inbox->length });
	peer_wants_to_send(peer);
	return 0;
}

enum verdict inbox_take_offer(struct memtug_peer *peer, const struct ring_record *record)
{
	struct key key;
	int err;

	if (peer->inbox || peer->owes_taken ||
	    !read_once(&key, sizeof(key), record->data, record->length) || !key.length ||
	    !(key.access & MEMTUG_ACCESS_READ))
		return VERDICT_CORRUPT;
	err = start_fetch(peer, record->id, &key);
	if (err)
		end_offer(peer, err);
	return VERDICT_DONE;
}

bool inbox_fetch(struct memtug_peer *peer, int64_t *budget)
{
	struct inbox *inbox = peer->inbox;

	if (inbox && inbox->fetching && !inbox->transfer.issued) {
		if (!transfer_step(peer, &inbox->transfer, budget))
			return false;
		transfer_issued(&inbox->transfer);
	}
	if (peer->owes_taken &&
	    peer_send_control(peer, RECORD_TAKEN, 0, &peer->taken, sizeof(peer->taken))) {
		peer->owes_taken = false;
		budget_spend(budget, sizeof(peer->taken));
	}
	return !peer->owes_taken;
}

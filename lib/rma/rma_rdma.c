// SPDX-License-Identifier: BSD-2-Clause
/* Both sides of a get or a put by RMA. */
#include "rma/rma_emul.h"
#include "util/system.h"

static struct net *net_of(const struct bulk *bulk)
{
	return bulk->peer->link.host->net;
}

static struct channel *channel_to(const struct memtug_peer *peer)
{
	return peer->link.remote->channel;
}

static void unpin(const struct bulk *bulk, struct pin **pin)
{
	if (*pin)
		net_unpin(net_of(bulk), *pin);
	*pin = NULL;
}

static struct net_span local_span(const struct memtug_peer *peer, const struct transfer *transfer)
{
	return registry_span(&peer->endpoint->registry, transfer->iter.piece.buffer,
			     transfer->iter.piece.length);
}

bool bulk_suits(const struct memtug_peer *peer, const struct transfer *transfer)
{
	return peer->link.remote && transfer->bulk != BULK_OFF &&
	       transfer->iter.piece.length >= peer->endpoint->config.rma_threshold;
}

/* Fills @room with the question for the piece. Returns false if RMA cannot be used. */
static bool ask(struct bulk *bulk, struct transfer *transfer, void *room)
{
	struct granted_put_record put = { .get = relay_next_piece(transfer) };
	struct link *link = &bulk->peer->link;

	if (transfer->write) {
		struct net_span span = local_span(bulk->peer, transfer);

		bulk->source = channel_expose(channel_to(bulk->peer), &span, 0, &put.grant);
		if (!bulk->source)
			return false;
		memcpy(room, &put, sizeof(put));
		fifo_commit(link, RECORD_GRANTED_PUT, 0, sizeof(put));
		return true;
	}
	if (!channel_can_read(channel_to(bulk->peer)))
		return false;
	memcpy(room, &put.get, sizeof(put.get));
	fifo_commit(link, RECORD_GET, GET_GRANT, sizeof(put.get));
	return true;
}

static bool start_piece(struct bulk *bulk, struct transfer *transfer)
{
	struct link *link = &bulk->peer->link;
	void *room = bulk->transfer ? NULL :
				      fifo_reserve_control(link, sizeof(struct granted_put_record));

	if (!room)
		return false;
	if (ask(bulk, transfer, room)) {
		relay_expect(bulk->peer->relay, transfer, NULL, 0)->bulk = true;
		bulk->transfer = transfer;
		transfer->bulk = BULK_OUT;
	} else {
		fifo_abort(link);
		transfer->bulk = BULK_OFF;
	}
	return true;
}

static bool finish_piece(struct memtug_peer *peer, struct transfer *transfer)
{
	struct get_record get = relay_next_piece(transfer);

	if (!transfer->write) {
		if (!peer_send_control(peer, RECORD_GET, GET_CHECK, &get, sizeof(get)))
			return false;
		relay_expect(peer->relay, transfer, NULL, 0);
	}
	transfer->bulk = BULK_READY;
	iov_iter_advance(&transfer->iter, get.length);
	return true;
}

bool bulk_step(struct memtug_peer *peer, struct transfer *transfer)
{
	if (transfer->bulk == BULK_READY)
		return start_piece(&peer->relay->bulk, transfer);
	return transfer->bulk == BULK_MOVED && finish_piece(peer, transfer);
}

void bulk_answered(struct bulk *bulk, int status)
{
	unpin(bulk, &bulk->source);
	bulk->transfer->bulk = status ? BULK_OFF : BULK_MOVED;
	bulk->transfer = NULL;
}

static void end_get(struct bulk *bulk, int read_status, int status)
{
	struct transfer *transfer = bulk->transfer;

	bulk->getting = false;
	bulk_answered(bulk, read_status);
	transfer_part_back(transfer, status);
}

/* The records that follow a failure would meet a bad address with a signal. */
static void get_ended(struct net_read *read)
{
	bool bad = read->status &&
		   memory_probe(read->span.start, read->span.length, true) == -EFAULT;

	end_get(container_of(read, struct bulk, get), read->status, bad ? -EFAULT : 0);
}

enum rx_status bulk_take_grant(struct memtug_peer *peer, const struct ring_record *record)
{
	const struct ask *asked = relay_oldest_ask(peer->relay);
	struct bulk *bulk;

	if (!asked || !asked->bulk || asked->transfer->write)
		return RX_CORRUPT;
	bulk = &peer->relay->bulk;
	bulk->get = (struct net_read){ .span = local_span(peer, asked->transfer),
				       .end = get_ended };
	if (!read_once(&bulk->get.grant, sizeof(struct net_rkey), record->data, record->length))
		return RX_CORRUPT;
	/* The read takes the question's place among the transfer's outstanding parts. */
	peer->relay->asks_answered++;
	bulk->getting = link_read(&peer->link, &bulk->get);
	if (!bulk->getting)
		end_get(bulk, BULK_DECLINED, 0);
	return RX_DONE;
}

void bulk_end_grant(struct bulk *bulk)
{
	unpin(bulk, &bulk->granted);
}

static int resolve(const struct memtug_peer *peer, const struct get_record *get,
		   unsigned int access, struct net_span *span)
{
	const struct registry *registry = &peer->endpoint->registry;
	char *start;
	int err = registry_resolve(registry, &get->ref, get->length, access, &start);

	if (!err)
		*span = region_span(registry->by_slot[get->ref.slot], start, get->length);
	return err;
}

bool bulk_send_grant(struct memtug_peer *peer, struct answer *answer)
{
	struct net_rkey *grant = fifo_reserve_control(&peer->link, sizeof(*grant));
	struct bulk *bulk = &peer->relay->bulk;
	struct net_span span;

	if (!grant)
		return false;
	bulk_end_grant(bulk);
	answer->status = resolve(peer, &answer->get, MEMTUG_ACCESS_READ, &span);
	if (!answer->status)
		bulk->granted = channel_expose(channel_to(peer), &span, 0, grant);
	if (bulk->granted) {
		fifo_commit(&peer->link, RECORD_GRANT, 0, sizeof(*grant));
		peer->relay->answers_sent++;
	} else {
		fifo_abort(&peer->link);
		*answer = (struct answer){ .status = answer->status ?: BULK_DECLINED };
	}
	return true;
}

static void end_put(struct bulk *bulk, int status)
{
	*bulk->put_answer = (struct answer){ .status = status };
	bulk->put_answer = NULL;
	list_remove(&bulk->putting);
	bulk->peer->relay->last_put_status = status == BULK_DECLINED ? 0 : status;
	peer_schedule_send(bulk->peer);
}

static void put_ended(struct net_read *read)
{
	end_put(container_of(read, struct bulk, put), read->status ? BULK_DECLINED : 0);
}

enum rx_status bulk_take_put(struct memtug_peer *peer, const struct ring_record *record)
{
	struct relay *relay = relay_of(peer);
	struct answer answer = { 0 };
	struct granted_put_record put;
	struct bulk *bulk;
	int err;

	if (!relay)
		return RX_RETRY;
	bulk = &relay->bulk;
	if (!peer->link.remote || bulk->put_answer ||
	    !read_once(&put, sizeof(put), record->data, record->length) || !put.get.length)
		return RX_CORRUPT;
	answer.get = put.get;
	if (relay_owe(peer, &answer) != RX_DONE)
		return RX_CORRUPT;
	bulk->put_answer = &relay->answers[(relay->answers_due - 1) % ASKS_MAX];
	bulk->put = (struct net_read){ .grant = put.grant, .end = put_ended };
	list_append(&peer->endpoint->bulk_puts, &bulk->putting);
	err = relay->put_status ?: resolve(peer, &put.get, MEMTUG_ACCESS_WRITE, &bulk->put.span);
	relay->put_status = 0;
	if (err || !link_read(&peer->link, &bulk->put))
		end_put(bulk, err ? err : BULK_DECLINED);
	return RX_DONE;
}

static void stop_put(struct bulk *bulk, int err)
{
	net_cancel_read(net_of(bulk), &bulk->put);
	end_put(bulk, err);
}

void bulk_stop_puts(struct memtug_endpoint *endpoint, const struct memtug_region *region)
{
	list_for_each(node, &endpoint->bulk_puts) {
		struct bulk *bulk = container_of(node, struct bulk, putting);

		if (bulk->put_answer->get.ref.slot == region->key.slot)
			stop_put(bulk, -ESTALE);
	}
}

void bulk_cancel(struct bulk *bulk, int err)
{
	if (bulk->getting) {
		net_cancel_read(net_of(bulk), &bulk->get);
		end_get(bulk, err, err);
	}
	if (bulk->put_answer)
		stop_put(bulk, err);
	bulk_end_grant(bulk);
}

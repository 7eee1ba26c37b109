// SPDX-License-Identifier: BSD-2-Clause
/* Both sides of a get or a put by RDMA. */
#include "rma/rma_emul.h"
#include "util/memcheck.h"
#include "util/system.h"

static struct net *net_of(const struct rma_rdma *rdma)
{
	return rdma->peer->link.host->net;
}

static struct channel *channel_to(const struct memtug_peer *peer)
{
	return peer->link.remote->channel;
}

static void rdma_unexpose(const struct rma_rdma *rdma, struct net_mr **pin)
{
	if (*pin)
		net_mr_release(net_of(rdma), *pin);
	*pin = NULL;
}

static struct mem_span local_span(const struct memtug_peer *peer,
				  const struct rma_transfer *transfer)
{
	return registry_span(&peer->endpoint->registry, transfer->iter.piece.buffer,
			     transfer->iter.piece.length);
}

bool rma_rdma_suits(const struct memtug_peer *peer, const struct rma_transfer *transfer)
{
	return peer->link.remote && transfer->rdma != RDMA_OFF &&
	       transfer->iter.piece.length >= peer->endpoint->config.rma_threshold;
}

/* Fills @room with the request for the piece. Returns false if RDMA cannot be used. */
static bool rdma_send_request(struct rma_rdma *rdma, struct rma_transfer *transfer, void *room)
{
	struct put_rdma_record put = { .get = rma_emul_next_piece(transfer) };
	struct link *link = &rdma->peer->link;

	if (transfer->write) {
		struct mem_span span = peer_exposed_span(rdma->peer, transfer->iter.piece.buffer,
							 transfer->iter.piece.length);

		rdma->source = channel_register_mr(channel_to(rdma->peer), &span, 0, &put.rkey);
		if (!rdma->source)
			return false;
		memcpy(room, &put, sizeof(put));
		fifo_commit(link, RMA_PUT_RDMA, 0, sizeof(put));
		return true;
	}
	if (!channel_can_read(channel_to(rdma->peer)))
		return false;
	memcpy(room, &put.get, sizeof(put.get));
	fifo_commit(link, RMA_GET, GET_RDMA, sizeof(put.get));
	return true;
}

static bool rdma_start_piece(struct rma_rdma *rdma, struct rma_transfer *transfer)
{
	struct link *link = &rdma->peer->link;
	void *room = rdma->transfer ? NULL :
				      fifo_reserve_control(link, sizeof(struct put_rdma_record));

	if (!room)
		return false;
	if (rdma_send_request(rdma, transfer, room)) {
		rma_emul_expect(rma_peer(rdma->peer)->emul, transfer, NULL, 0)->rdma = true;
		rdma->transfer = transfer;
		transfer->rdma = RDMA_OUT;
	} else {
		fifo_abort(link);
		transfer->rdma = RDMA_OFF;
	}
	return true;
}

static bool rdma_finish_piece(struct memtug_peer *peer, struct rma_transfer *transfer)
{
	struct get_record get = rma_emul_next_piece(transfer);

	if (!transfer->write) {
		if (!peer_send_control(peer, RMA_GET, GET_CHECK, &get, sizeof(get)))
			return false;
		rma_emul_expect(rma_peer(peer)->emul, transfer, NULL, 0);
	}
	transfer->rdma = RDMA_READY;
	iov_iter_advance(&transfer->iter, get.length);
	return true;
}

bool rma_rdma_step(struct memtug_peer *peer, struct rma_transfer *transfer)
{
	if (transfer->rdma == RDMA_READY)
		return rdma_start_piece(&rma_peer(peer)->emul->rdma, transfer);
	return transfer->rdma == RDMA_MOVED && rdma_finish_piece(peer, transfer);
}

void rma_rdma_piece_done(struct rma_rdma *rdma, int status)
{
	rdma_unexpose(rdma, &rdma->source);
	rdma->transfer->rdma = status ? RDMA_OFF : RDMA_MOVED;
	rdma->transfer = NULL;
}

static void rdma_end_get(struct rma_rdma *rdma, int read_status, int status)
{
	struct rma_transfer *transfer = rdma->transfer;

	rdma->getting = false;
	rma_rdma_piece_done(rdma, read_status);
	transfer_part_done(transfer, status);
}

/* The records that follow a failure would meet a bad address with a signal. */
static void rdma_get_ended(struct net_read *read)
{
	bool bad = read->status &&
		   memory_probe(read->span.start, read->span.length, true) == -EFAULT;

	if (!read->status)
		memcheck_written(read->span.start, read->span.length);
	rdma_end_get(container_of(read, struct rma_rdma, get), read->status, bad ? -EFAULT : 0);
}

enum rx_status rma_rdma_handle_rkey(struct memtug_peer *peer, const struct ring_record *record)
{
	const struct emul_request *pending = rma_emul_oldest(rma_peer(peer)->emul);
	struct rma_rdma *rdma;

	if (!pending || !pending->rdma || pending->transfer->write)
		return RX_CORRUPT;
	rdma = &rma_peer(peer)->emul->rdma;
	rdma->get = (struct net_read){ .span = local_span(peer, pending->transfer),
				       .end = rdma_get_ended };
	if (!read_once(&rdma->get.rkey, sizeof(struct net_rkey), record->data, record->length))
		return RX_CORRUPT;
	/* The read takes the request's place among the transfer's outstanding parts. */
	rma_peer(peer)->emul->requests_done++;
	rdma->getting = link_read(&peer->link, &rdma->get);
	if (!rdma->getting)
		rdma_end_get(rdma, RDMA_DECLINED, 0);
	return RX_DONE;
}

void rma_rdma_unexpose(struct rma_rdma *rdma)
{
	rdma_unexpose(rdma, &rdma->exposed);
}

static int rdma_resolve(const struct memtug_peer *peer, const struct get_record *get,
			unsigned int access, struct mem_span *span)
{
	struct registry *registry = &peer->endpoint->registry;
	char *start;
	/* A software provider would meet a bad page with a signal, which no stranger may cause. */
	int err = peer->link.trusted || peer_is_trusted(peer) ?
			  registry_resolve(registry, &get->ref, get->length, access, &start) :
			  registry_resolve_present(registry, &get->ref, get->length, access,
						   peer->link.trusted, &start);

	if (!err)
		*span = region_span(registry->by_slot[get->ref.slot], start, get->length);
	return err;
}

bool rma_rdma_send_rkey(struct memtug_peer *peer, struct emul_reply *reply)
{
	struct net_rkey *grant = fifo_reserve_control(&peer->link, sizeof(*grant));
	struct rma_rdma *rdma = &rma_peer(peer)->emul->rdma;
	struct mem_span span;

	if (!grant)
		return false;
	rma_rdma_unexpose(rdma);
	reply->status = rdma_resolve(peer, &reply->get, MEMTUG_ACCESS_READ, &span);
	if (!reply->status)
		rdma->exposed = channel_register_mr(channel_to(peer), &span, 0, grant);
	if (rdma->exposed) {
		rdma->exposed_slot = reply->get.ref.slot;
		fifo_commit(&peer->link, RMA_RKEY, 0, sizeof(*grant));
		rma_peer(peer)->emul->replies_sent++;
	} else {
		fifo_abort(&peer->link);
		*reply = (struct emul_reply){ .status = reply->status ?: RDMA_DECLINED };
	}
	return true;
}

static void rdma_end_put(struct rma_rdma *rdma, int status)
{
	*rdma->put_reply = (struct emul_reply){ .status = status };
	rdma->put_reply = NULL;
	list_remove(&rdma->putting);
	rdma->peer->endpoint->pending--;
	rma_peer(rdma->peer)->emul->last_put_status = status == RDMA_DECLINED ? 0 : status;
	peer_schedule_send(rdma->peer);
}

static void rdma_put_ended(struct net_read *read)
{
	rdma_end_put(container_of(read, struct rma_rdma, put), read->status ? RDMA_DECLINED : 0);
}

enum rx_status rma_rdma_handle_put(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rma_emul *emul = rma_emul_get(peer);
	struct emul_reply reply = { 0 };
	struct put_rdma_record put;
	struct rma_rdma *rdma;
	int err;

	if (!emul)
		return RX_RETRY;
	rdma = &emul->rdma;
	if (!peer->link.remote || rdma->put_reply ||
	    !read_once(&put, sizeof(put), record->data, record->length) || !put.get.length)
		return RX_CORRUPT;
	reply.get = put.get;
	if (rma_emul_queue_reply(peer, &reply) != RX_DONE)
		return RX_CORRUPT;
	rdma->put_reply = &emul->replies[(emul->replies_due - 1) % EMUL_DEPTH];
	rdma->put = (struct net_read){ .rkey = put.rkey, .end = rdma_put_ended };
	list_append(&rma_endpoint(peer->endpoint)->rdma_puts, &rdma->putting);
	/* A peer that never heard how its put ended would count it as lost, so a flush waits. */
	peer->endpoint->pending++;
	err = emul->put_status ?:
				 rdma_resolve(peer, &put.get, MEMTUG_ACCESS_WRITE, &rdma->put.span);
	emul->put_status = 0;
	if (err || !link_read(&peer->link, &rdma->put))
		rdma_end_put(rdma, err ? err : RDMA_DECLINED);
	return RX_DONE;
}

static void rdma_stop_put(struct rma_rdma *rdma, int err)
{
	net_cancel_read(net_of(rdma), &rdma->put);
	rdma_end_put(rdma, err);
}

void rma_rdma_revoke(struct memtug_endpoint *endpoint, const struct memtug_region *region)
{
	list_for_each(node, &rma_endpoint(endpoint)->rdma_puts) {
		struct rma_rdma *rdma = container_of(node, struct rma_rdma, putting);

		if (rdma->put_reply->get.ref.slot == region->key.slot)
			rdma_stop_put(rdma, -ESTALE);
	}
	if (!endpoint->host.net)
		return;
	list_for_each(node, &endpoint->host.all) {
		struct rma_emul *emul =
			rma_peer(container_of(node, struct memtug_peer, link.all))->emul;

		if (emul && emul->rdma.exposed_slot == region->key.slot)
			rma_rdma_unexpose(&emul->rdma);
	}
}

void rma_rdma_cancel(struct rma_rdma *rdma, int err)
{
	if (rdma->getting) {
		net_cancel_read(net_of(rdma), &rdma->get);
		rdma_end_get(rdma, err, err);
	}
	if (rdma->put_reply)
		rdma_stop_put(rdma, err);
	rma_rdma_unexpose(rdma);
}

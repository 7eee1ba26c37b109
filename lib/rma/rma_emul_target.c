// SPDX-License-Identifier: BSD-2-Clause
/*
 * Emulated gets, puts and atomics, on the side of the target, which owns the region.
 *
 * The region is looked up afresh for each record, since it may be deregistered between two.
 */
#include <stdlib.h>

#include "rma/rma_emul.h"
#include "rma/rows.h"
#include "mem/atomic.h"

static bool emul_send_result(struct memtug_peer *peer, const struct emul_reply *reply)
{
	if (reply->width)
		return peer_send_control(peer, RMA_DATA, 0, &reply->fetched, reply->width);
	return peer_send_control(peer, RMA_STATUS, 0, &reply->status, sizeof(reply->status));
}

/* On this node a result that waits for nothing goes at once. */
enum rx_status rma_emul_queue_reply(struct memtug_peer *peer, const struct emul_reply *reply)
{
	struct rma_emul *emul = rma_peer(peer)->emul;

	if (emul->replies_due - emul->replies_sent == EMUL_DEPTH)
		return RX_CORRUPT;
	if (emul->replies_due == emul->replies_sent && !reply->get.length && !reply->packed &&
	    !peer->link.remote && emul_send_result(peer, reply))
		return RX_DONE;
	emul->replies[emul->replies_due++ % EMUL_DEPTH] = *reply;
	peer_schedule_send(peer);
	return RX_DONE;
}

/* The record will not outlast this call, so its data is packed now. */
static enum rx_status emul_handle_get_rows(struct memtug_peer *peer,
					   const struct ring_record *record)
{
	struct emul_reply reply = { .get.length = rows_get_length(record) };
	enum rx_status rx;

	if (!reply.get.length)
		return RX_CORRUPT;
	reply.packed = rma_emul_get(peer) ? malloc(reply.get.length) : NULL;
	if (!reply.packed)
		return RX_RETRY;
	reply.status = rows_get(peer, record, reply.packed, reply.get.length);
	if (reply.status)
		reply.get.length = 0;
	rx = reply.status == -EPROTO ? RX_CORRUPT : rma_emul_queue_reply(peer, &reply);
	if (rx != RX_DONE)
		free(reply.packed);
	return rx;
}

enum rx_status rma_emul_handle_get(struct memtug_peer *peer, const struct ring_record *record)
{
	struct emul_reply reply = { 0 };
	char *source;

	if (record->id == GET_ROWS)
		return emul_handle_get_rows(peer, record);
	if (!read_once(&reply.get, sizeof(reply.get), record->data, record->length) ||
	    !reply.get.length)
		return RX_CORRUPT;
	if (!rma_emul_get(peer))
		return RX_RETRY;
	rma_rdma_unexpose(&rma_peer(peer)->emul->rdma);
	reply.wants_rkey = peer->link.remote && record->id == GET_RDMA;
	if (record->id == GET_CHECK) {
		reply.status = registry_resolve(&peer->endpoint->registry, &reply.get.ref,
						reply.get.length, MEMTUG_ACCESS_READ, &source);
		reply.get.length = 0;
	}
	return rma_emul_queue_reply(peer, &reply);
}

static int emul_put_piece(struct memtug_peer *peer, const struct ring_record *record)
{
	struct region_ref ref;
	uint64_t length;
	char *target;
	int err;

	if (!read_once(&ref, sizeof(ref), record->data, record->length))
		return -EPROTO;
	length = record->length - sizeof(ref);
	err = registry_resolve_present(&peer->endpoint->registry, &ref, length, MEMTUG_ACCESS_WRITE,
				       peer->link.trusted, &target);
	if (!err)
		copy_bytes(target, (const char *)record->data + sizeof(ref), length);
	return err;
}

enum rx_status rma_emul_handle_put(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rma_emul *emul = rma_emul_get(peer);
	struct emul_reply reply = { 0 };

	if (!emul)
		return RX_RETRY;
	if (!emul->put_status)
		emul->put_status = record->id & PUT_ROWS ? rows_put(peer, record, NULL) :
							   emul_put_piece(peer, record);
	if (emul->put_status == -EPROTO)
		return RX_CORRUPT;
	if (!(record->id & PUT_LAST))
		return RX_DONE;
	reply.status = emul->put_status;
	emul->last_put_status = emul->put_status;
	emul->put_status = 0;
	return rma_emul_queue_reply(peer, &reply);
}

static int resolve_word(struct memtug_peer *peer, const struct atomic_record *atomic, uint8_t id,
			char **word)
{
	struct registry *registry = &peer->endpoint->registry;
	int err = id & ATOMIC_AFTER_PUT ? rma_peer(peer)->emul->last_put_status : 0;

	if (!err && (id & ATOMIC_FETCH))
		err = registry_resolve(registry, &atomic->ref, atomic->width, MEMTUG_ACCESS_READ,
				       word);
	if (err)
		return err;
	return registry_resolve_present(registry, &atomic->ref, atomic->width, MEMTUG_ACCESS_WRITE,
					peer->link.trusted, word);
}

enum rx_status rma_emul_handle_atomic(struct memtug_peer *peer, const struct ring_record *record)
{
	struct emul_reply reply = { 0 };
	struct atomic_record atomic;
	struct memtug_update update;
	char *word;

	if (!read_once(&atomic, sizeof(atomic), record->data, record->length))
		return RX_CORRUPT;
	if (!rma_emul_get(peer))
		return RX_RETRY;
	reply.status = resolve_word(peer, &atomic, record->id, &word);
	if (reply.status)
		return rma_emul_queue_reply(peer, &reply);
	update = (struct memtug_update){ 0, atomic.operand, atomic.compare, atomic.op,
					 atomic.width };
	if (!word_update_valid(&update, (uintptr_t)word))
		return RX_CORRUPT;
	word_update(word, &update, &reply.fetched);
	reply.width = record->id & ATOMIC_FETCH ? update.width : 0;
	return rma_emul_queue_reply(peer, &reply);
}

static void emul_reply_sent(struct rma_emul *emul)
{
	free(emul->replies[emul->replies_sent++ % EMUL_DEPTH].packed);
}

/* Finds the next @length bytes that are due. */
static int emul_find_data(const struct memtug_peer *peer, const struct emul_reply *reply,
			  uint64_t length, char **source)
{
	if (reply->packed) {
		*source = reply->packed + reply->get.ref.offset;
		return 0;
	}
	/* All that is left must lie in the region, but only this record's pages need be there. */
	return registry_resolve(&peer->endpoint->registry, &reply->get.ref, reply->get.length, MEMTUG_ACCESS_READ, source) ?:
		       registry_resolve_present(&peer->endpoint->registry, &reply->get.ref, length,
						MEMTUG_ACCESS_READ, peer->link.trusted, source);
}

/* Sends one record of data, or finds out that a status is due. Returns false if there is no room. */
static bool emul_send_data(struct memtug_peer *peer, struct emul_reply *reply, int64_t *budget)
{
	uint64_t length = reply->get.length;
	void *room = fifo_reserve_part(&peer->link, &length);
	char *source;

	if (!room)
		return false;
	reply->status = emul_find_data(peer, reply, length, &source);
	if (reply->status) {
		fifo_abort(&peer->link);
		reply->get.length = 0;
		return true;
	}
	peer_copy(peer, room, source, length);
	fifo_commit(&peer->link, RMA_DATA, 0, length);
	budget_spend(budget, length);
	reply->get.ref.offset += length;
	reply->get.length -= length;
	if (!reply->get.length)
		emul_reply_sent(rma_peer(peer)->emul);
	return true;
}

static bool emul_send_reply(struct memtug_peer *peer, struct emul_reply *reply, int64_t *budget)
{
	if (!reply->get.length) {
		if (!emul_send_result(peer, reply))
			return false;
		budget_spend(budget, sizeof(reply->status));
		emul_reply_sent(rma_peer(peer)->emul);
		return true;
	}
	if (!reply->wants_rkey)
		return emul_send_data(peer, reply, budget);
	if (!rma_rdma_send_rkey(peer, reply))
		return false;
	budget_spend(budget, 0);
	return true;
}

bool rma_emul_send_replies(struct memtug_peer *peer, int64_t *budget)
{
	struct rma_emul *emul = rma_peer(peer)->emul;

	while (emul && emul->replies_sent != emul->replies_due) {
		struct emul_reply *reply = &emul->replies[emul->replies_sent % EMUL_DEPTH];

		/* The end of its read brings us back. */
		if (reply == emul->rdma.put_reply)
			break;
		if (*budget <= 0 || !emul_send_reply(peer, reply, budget))
			return false;
	}
	return true;
}

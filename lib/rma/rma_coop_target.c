// SPDX-License-Identifier: BSD-2-Clause
/*
 * Cooperative gets and puts, on the side of the target, which owns the region.
 *
 * A request is served within the call that finds it, or not at all. So the target keeps no state but
 * its word, and never holds a claim outside the library.
 */
#include "rma/rma_coop_record.h"
#include "rma/rows.h"

static void publish_next(struct link *link, uint32_t number, uint64_t claimed)
{
	atomic_store_explicit(&link->lane->served, (uint64_t)number << 1 | claimed,
			      memory_order_release);
}

static bool is_withdrawn(const struct link *link, uint32_t number)
{
	return ring_before(number,
			   atomic_load_explicit(&link->peer_lane->withdrawn, memory_order_relaxed));
}

static bool is_next(const struct link *link, uint32_t number)
{
	return atomic_load_explicit(&link->lane->served, memory_order_relaxed) >> 1 == number &&
	       !is_withdrawn(link, number);
}

static force_inline char *reply_reserve(struct link *link, uint64_t length)
{
	char *room = fifo_reserve_fast(link, sizeof(struct coop_reply) + length);

	if (likely(room))
		return room;
	if (!length)
		return fifo_reserve_control(link, sizeof(struct coop_reply));
	if (length > link->host->config->eager_threshold - sizeof(struct coop_reply))
		return NULL;
	return fifo_reserve(link, sizeof(struct coop_reply) + length);
}

static force_inline void reply_commit(struct link *link, uint64_t length)
{
	uint64_t size = sizeof(struct coop_reply) + length;

	if (likely(size < link->fast_below))
		fifo_commit_fast(link, RMA_COOP, COOP_REPLY, size);
	else
		fifo_commit(link, RMA_COOP, COOP_REPLY, size);
}

/* With no room for it, the initiator learns as much from the word. */
static void send_status(struct link *link, uint32_t number, enum coop_status status)
{
	struct coop_reply reply = { number, status };
	char *room = reply_reserve(link, 0);

	if (!room) {
		link_notify(link, SLEEP_CREDIT);
		return;
	}
	memcpy(room, &reply, sizeof(reply));
	reply_commit(link, 0);
}

/* Ends a get whose reply has been reserved and filled, unless it is @declined. */
static force_inline void finish_get(struct link *link, uint32_t number, uint64_t length,
				    bool declined)
{
	if (unlikely(declined)) {
		fifo_abort(link);
		send_status(link, number, COOP_DECLINED);
		return;
	}
	reply_commit(link, length);
	publish_next(link, number + 1, 0);
}

static noinline void serve_get(struct memtug_peer *peer, const struct ring_record *record,
			       uint32_t number)
{
	struct coop_reply reply = { number, COOP_SERVED };
	uint64_t length = rows_get_length(record);
	char *room = length ? reply_reserve(&peer->link, length) : NULL;
	bool served = room && !rows_get(peer, record, room + sizeof(reply), length);

	if (served)
		memcpy(room, &reply, sizeof(reply));
	finish_get(&peer->link, number, length, !served);
}

/* Reads the start of a record into @piece, and returns the address that it names, or null. */
static force_inline char *find_piece(const struct memtug_peer *peer,
				     const struct ring_record *record, unsigned int access,
				     struct piece_record *piece)
{
	struct region_ref ref;
	char *address;

	if (!read_once(piece, sizeof(*piece), record->data, record->length))
		return NULL;
	ref = (struct region_ref){ piece->head.token, piece->offset, piece->head.slot, 0 };
	if (registry_resolve_present(&peer->endpoint->registry, &ref, piece->length, access,
				     peer->link.trusted, &address))
		return NULL;
	return address;
}

static force_inline void serve_get_piece(struct memtug_peer *peer, const struct ring_record *record,
					 uint32_t number)
{
	struct piece_record piece = { 0 };
	const char *from = find_piece(peer, record, MEMTUG_ACCESS_READ, &piece);
	char *room = from ? reply_reserve(&peer->link, piece.length) : NULL;

	if (likely(room))
		coop_fill(room, &(struct coop_reply){ number, COOP_SERVED },
			  sizeof(struct coop_reply), from, piece.length, piece.streaming);
	finish_get(&peer->link, number, piece.length, !room);
}

static force_inline bool serve_put_piece(struct memtug_peer *peer, const struct ring_record *record,
					 struct revocation revocation)
{
	struct piece_record piece;
	char *to = find_piece(peer, record, MEMTUG_ACCESS_WRITE, &piece);

	return likely(to && piece.length && piece.length == record->length - sizeof(piece)) &&
	       copy_revocable(to, 0, (const char *)record->data + sizeof(piece), piece.length, 1,
			      revocation);
}

/* Each copy begins with a look at whether the put has been withdrawn. */
static void serve_put(struct memtug_peer *peer, const struct ring_record *record, uint32_t number)
{
	struct revocation revocation = { &peer->link.peer_lane->withdrawn, number };
	bool served;

	publish_next(&peer->link, number, COOP_CLAIMED);
	atomic_thread_fence(memory_order_seq_cst);
	served = record->id == COOP_PUT_PIECE ? serve_put_piece(peer, record, revocation) :
						!rows_put(peer, record, &revocation);
	publish_next(&peer->link, number + served, 0);
	send_status(&peer->link, number, served ? COOP_SERVED : COOP_DECLINED);
}

/* On a shared endpoint, another thread could unmap pages between their check and the copy. */
static bool pages_may_go(const struct memtug_endpoint *endpoint, const struct rows_head *head)
{
	const struct memtug_region *region =
		endpoint->lock ? registry_find(&endpoint->registry, head->slot, head->token) : NULL;

	return region && !region->pages_stay && !(region->key.flags & RKEY_STABLE);
}

enum rx_status rma_coop_handle(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rows_head head;

	if (peer->link.remote || record->id > COOP_REPLY)
		return RX_CORRUPT;
	if (record->id == COOP_REPLY)
		return rma_coop_handle_reply(peer, record);
	if (!read_once(&head, sizeof(head), record->data, record->length))
		return RX_CORRUPT;
	if (!peer->endpoint->config.paths.automatic || (!peer->link.trusted && !peer_may_map(peer)))
		return RX_DONE;
	if (record->id == COOP_PROBE) {
		publish_next(&peer->link, head.number + 1, 0);
		return RX_DONE;
	}
	if (!is_next(&peer->link, head.number))
		return RX_DONE;
	if (pages_may_go(peer->endpoint, &head))
		send_status(&peer->link, head.number, COOP_DECLINED);
	else if (record->id == COOP_GET_PIECE)
		serve_get_piece(peer, record, head.number);
	else if (record->id == COOP_GET)
		serve_get(peer, record, head.number);
	else
		serve_put(peer, record, head.number);
	return RX_DONE;
}

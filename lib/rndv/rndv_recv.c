// SPDX-License-Identifier: BSD-2-Clause
/* The life of a rendezvous on the receiver's side, whichever way its data moves: from RTS to FIN. */
#include <search.h>
#include <stdlib.h>

#include "rndv/rndv_recv.h"

#define EXCHANGE_MEMORY 4 /* messages */
#define BOUNCE_SIZE (64 << 10) /* worth a system call, and still in the cache afterwards */

enum rx_status rndv_recv_create(struct memtug_peer *peer, const void *data, uint64_t length,
				struct rndv_recv **result)
{
	bool has_rkey = length >= sizeof(struct rndv_rts) && !peer->link.remote;
	size_t head = offsetof(struct rndv_rts, key);
	struct rndv_recv *recv;
	struct rndv_rts rts;

	if (!read_once(&rts, has_rkey ? sizeof(rts) : head, data, length) ||
	    (has_rkey && (rts.key.length != rts.length || !(rts.key.access & MEMTUG_ACCESS_READ))))
		return RX_CORRUPT;
	/* FINs would pile up for a client that cancels each message, and reads nothing. */
	if (peer->link.guarded && !list_empty(&rndv_recv_peer(peer)->fins))
		return RX_RETRY;
	recv = malloc(sizeof(*recv) + (has_rkey ? sizeof(struct rkey) : 0));
	if (!recv)
		return RX_RETRY;
	*recv = (struct rndv_recv){
		.peer = peer,
		.id = rts.id,
		.message_length = rts.length,
		.path = MEMTUG_PATH_COPY,
		.has_rkey = has_rkey,
		.optional = rts.optional,
		.arrived_in = peer->endpoint->productive_runs,
	};
	if (has_rkey)
		recv->source->key = rts.key;
	if (peer->link.remote)
		read_once(&recv->net_key, sizeof(recv->net_key), (const char *)data + head,
			  length - head);
	list_init(&recv->pipeline);
	list_insert(&rndv_recv_peer(peer)->unmatched, &recv->node);
	*result = recv;
	return RX_DONE;
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = ((const struct rndv_recv *)a)->id, y = ((const struct rndv_recv *)b)->id;

	return (x > y) - (x < y);
}

void rndv_recv_unlist(struct rndv_recv *recv)
{
	if (recv->indexed)
		tdelete(recv, &rndv_recv_peer(recv->peer)->by_id, compare_ids);
	recv->indexed = false;
	list_remove(&recv->node);
}

void rndv_recv_discard(struct rndv_recv *recv)
{
	list_remove(&recv->node);
	free(recv);
}

bool rndv_recv_open_rkey(struct rndv_recv *recv)
{
	struct rkey_wire key;

	if (recv->rkey_open || !recv->has_rkey)
		return recv->rkey_open;
	key = recv->source->key;
	recv->rkey_open = !peer_open_rkey(recv->peer, recv->source, &key, true);
	recv->has_rkey = recv->rkey_open;
	return recv->rkey_open;
}

/* With no token to read, only the socket shows that the sender has taken its buffer back. */
static int check_sender(struct rndv_recv *recv, int path)
{
	return recv->source->token || path == MEMTUG_PATH_CMA ? 0 : link_probe(&recv->peer->link);
}

static int copy_into_runs(struct rndv_recv *recv, uint64_t offset, uint64_t length)
{
	struct memtug_piece pieces[PIECES_MAX];
	uint64_t end = offset + length;
	int result = 0;

	recv->source->streaming = recv->streaming;
	while (offset < end && !result) {
		unsigned int count = 0;

		for (; offset < end && count < PIECES_MAX; offset += pieces[count++].length) {
			struct memtug_piece *piece = &pieces[count];

			*piece = (struct memtug_piece){ .offset = offset, .length = end - offset };
			piece->buffer = buffer_seek(recv->buffer, offset, &piece->length);
		}
		result = rkey_move(recv->source, false, pieces, count);
	}
	return result;
}

/* Reads into a bounce buffer, and unpacks from that. */
static int copy_and_unpack(struct rndv_recv *recv, uint64_t offset, uint64_t length)
{
	char spare[1024], *bounce = malloc(BOUNCE_SIZE);
	struct memtug_piece piece = { .buffer = bounce ? bounce : spare, .offset = offset };
	uint64_t end = offset + length, room = bounce ? BOUNCE_SIZE : sizeof(spare);
	int result = 0;

	recv->source->streaming = false;
	for (; piece.offset < end && !result; piece.offset += piece.length) {
		piece.length = min_u64(end - piece.offset, room);
		result = rkey_move(recv->source, false, &piece, 1);
		if (!result)
			buffer_write(recv->buffer, piece.offset, piece.buffer, piece.length, false);
	}
	free(bounce);
	return result;
}

int rndv_recv_copy(struct rndv_recv *recv, uint64_t offset, uint64_t length)
{
	int result = buffer_has_short_runs(recv->buffer) ? copy_and_unpack(recv, offset, length) :
							   copy_into_runs(recv, offset, length);

	if (result)
		return result;
	recv->path = recv->source->used;
	rkey_count(recv->source, false, length);
	return check_sender(recv, recv->path);
}

int rndv_recv_own_fault(const struct rndv_recv *recv, int err)
{
	return err == -EFAULT && buffer_is_bad(recv->buffer, recv->length, true) ? err : 0;
}

const void *rndv_recv_map(struct rndv_recv *recv)
{
	if (!rndv_recv_open_rkey(recv) || rkey_path(recv->source, false) != MEMTUG_PATH_MAPPED ||
	    recv->source->mapped)
		return NULL;
	return recv->source->address;
}

int rndv_recv_check_mapped(struct rndv_recv *recv)
{
	int err = rkey_check(recv->source);

	if (!err && check_sender(recv, MEMTUG_PATH_MAPPED))
		return fail(-ESTALE, "the sender has gone");
	return err;
}

void rndv_recv_put(struct rndv_recv *recv)
{
	if (!list_linked(&recv->node) && !list_linked(&recv->pipeline))
		free(recv);
}

static bool rndv_send_fin(const struct rndv_recv *recv)
{
	struct rndv_fin fin = { recv->id, recv->fin_status, rndv_recv_turn(recv) };

	return peer_send_control(recv->peer, RNDV_FIN, 0, &fin, sizeof(fin));
}

void rndv_recv_send_fins(struct rndv_recv_peer *state, int64_t *budget)
{
	while (*budget > 0 && !list_empty(&state->fins) &&
	       rndv_send_fin(rndv_recv_of(state->fins.next))) {
		rndv_recv_put(rndv_recv_of(list_pop(&state->fins)));
		budget_spend(budget, 0);
	}
}

/* The FIN goes first, since the sender need not wait for the rest. */
static void rndv_recv_retire(struct rndv_recv *recv, bool send_fin)
{
	struct memtug_peer *peer = recv->peer;

	rndv_recv_unlist(recv);
	recv->state = RNDV_ENDED;
	if (send_fin && !peer->link.error && !rndv_send_fin(recv)) {
		list_append(&rndv_recv_peer(peer)->fins, &recv->node);
		peer_schedule_send(peer);
	}
	if (recv->rkey_open)
		rkey_close(recv->source);
	recv->rkey_open = false;
	registry_remove(recv->region);
	recv->region = NULL;
}

void rndv_recv_release(struct rndv_recv *recv, int status)
{
	recv->fin_status = status;
	rndv_recv_retire(recv, true);
	rndv_recv_put(recv);
}

/* Two pipelines in an exchange may happen to run one after the other, so one such proves nothing. */
static void rndv_note_overlap(const struct rndv_recv *recv)
{
	uint8_t *exchanging = &rndv_recv_peer(recv->peer)->exchanging;

	if (recv->overlapped || recv->rts_count != recv->peer->endpoint->request_ids)
		*exchanging = EXCHANGE_MEMORY;
	else if (*exchanging)
		--*exchanging;
}

void rndv_recv_finish(struct rndv_recv *recv, int status, bool send_fin)
{
	if (!status && recv->length)
		rndv_note_overlap(recv);
	rndv_recv_retire(recv, send_fin);
	/* A peer's tuners go when it fails. */
	if (recv->tuner && !status && !recv->peer->link.error)
		rndv_tuner_record(recv->tuner, &(struct rndv_sample){
						       recv->length, recv->started, clock_now(),
						       recv->way, recv->path == MEMTUG_PATH_COPY });
	recv->end(recv->owner, status, recv->path);
	rndv_recv_put(recv);
}

/* Few programs cancel a send, so the index is built only then. The newest are the last to be in it. */
static enum rx_status index_unmatched(struct rndv_recv_peer *state)
{
	struct list *node = state->unmatched.prev;

	while (node != &state->unmatched && !rndv_recv_of(node)->indexed)
		node = node->prev;
	for (node = node->next; node != &state->unmatched; node = node->next) {
		struct rndv_recv **found = tsearch(rndv_recv_of(node), &state->by_id, compare_ids);

		if (!found || *found != rndv_recv_of(node))
			return found ? RX_CORRUPT : RX_RETRY;
		(*found)->indexed = true;
	}
	return RX_DONE;
}

enum rx_status rndv_handle_cancel(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rndv_recv_peer *state = rndv_recv_peer(peer);
	struct rndv_recv wanted, **found;
	enum rx_status rx;

	if (!read_once(&wanted.id, sizeof(wanted.id), record->data, record->length))
		return RX_CORRUPT;
	rx = index_unmatched(state);
	found = tfind(&wanted, &state->by_id, compare_ids);
	if (rx == RX_DONE && found && (*found)->state == RNDV_UNMATCHED) {
		(*found)->fin_status = -ECANCELED;
		rndv_recv_finish(*found, -ECANCELED, true);
	}
	return rx;
}

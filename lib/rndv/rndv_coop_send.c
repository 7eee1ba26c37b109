// SPDX-License-Identifier: BSD-2-Clause
/*
 * A fetch in which both sides copy, on the sender's side. The receiver's is in share.c.
 *
 * Help is optional, so whatever goes wrong here just ends it. A chunk is claimed, copied and
 * released within one call: the receiver never waits for a sender that has left the library.
 */
#include <stdlib.h>

#include "rndv/rndv_send.h"

void assist_stop(struct memtug_peer *peer)
{
	if (!peer->assist)
		return;
	rkey_close(&peer->assist->target);
	free(peer->assist);
	peer->assist = NULL;
}

static void start(struct memtug_request *request, const struct invite_record *invite)
{
	struct memtug_peer *peer = request->peer;
	struct assist *assist = malloc(sizeof(*assist));

	if (!assist || peer_open_rkey(peer, &assist->target, &invite->key, true)) {
		free(assist);
		return;
	}
	assist->request = request;
	assist->chunk = invite->chunk;
	assist->claims = (struct claims){
		.own = &peer->link.lane->helping,
		.other = &peer->link.peer_lane->fetching,
		.serial = invite->serial,
		.total = (invite->key.length - 1) / invite->chunk + 1,
	};
	assist->streaming = invite->streaming;
	peer->assist = assist;
	peer_schedule_send(peer);
}

enum rx_status assist_take_invite(struct memtug_peer *peer, const struct ring_record *record)
{
	struct memtug_request *request;
	struct invite_record invite;

	if (!read_once(&invite, sizeof(invite), record->data, record->length))
		return RX_CORRUPT;
	request = offer_find(peer, invite.id);
	if (!request || !request->message.region || request->message.pulled || !invite.key.length ||
	    invite.key.length > request->message.buffer.length || !invite.chunk ||
	    invite.key.length / invite.chunk >= CLAIM_CHUNKS_MAX ||
	    !(invite.key.access & MEMTUG_ACCESS_WRITE))
		return RX_CORRUPT;
	request->message.matched = true;
	assist_stop(peer);
	if (peer->endpoint->config.sender_help && invite.chunk <= CHUNK_MAX &&
	    peer->link.peer_lane && !link_is_self(&peer->link))
		start(request, &invite);
	return RX_DONE;
}

static bool write_piece(struct memtug_peer *peer, struct assist *assist,
			const struct memtug_piece *piece)
{
	struct stores_trial trial = { .streaming = assist->streaming };

	if (!assist->streaming && assist->target.address &&
	    peer->endpoint->config.streaming_threshold != UINT64_MAX)
		trial = stores_begin(&peer->assist_stores);
	assist->target.streaming = trial.streaming;
	if (rkey_move(&assist->target, true, piece, 1))
		return false;
	rkey_count(&assist->target, true, piece->length);
	stores_end(&peer->assist_stores, trial, piece->length);
	return true;
}

/* Returns whether it copied a chunk. */
static bool copy_chunk(struct memtug_peer *peer, struct assist *assist, int64_t *budget)
{
	uint64_t offset = (assist->claims.total - assist->claims.done - 1) * assist->chunk;
	struct memtug_piece piece = {
		.buffer = assist->request->message.buffer.base + offset,
		.offset = offset,
		.length = min_u64(assist->chunk, assist->target.key.length - offset),
	};
	bool landed = claim_back(&assist->claims) && write_piece(peer, assist, &piece);

	claim_release(&assist->claims, landed);
	link_notify(&peer->link, SLEEP_CREDIT);
	if (landed)
		budget_spend(budget, piece.length);
	return landed;
}

void assist_work(struct memtug_peer *peer, int64_t *budget)
{
	struct assist *assist = peer->assist;
	int path;

	/* In an exchange each side is better off copying into its own cache. */
	if (!list_empty(&peer->fetches.started))
		return;
	path = rkey_path(&assist->target, true);
	if (path == MEMTUG_PATH_MAPPED && assist->target.mapped == -EINPROGRESS)
		return;
	while (path >= 0 && path != MEMTUG_PATH_COPY && !peer->link.gone &&
	       assist->claims.done < assist->claims.total) {
		if (*budget <= 0)
			return;
		if (!copy_chunk(peer, assist, budget))
			break;
	}
	assist_stop(peer);
}

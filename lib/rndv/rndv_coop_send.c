// SPDX-License-Identifier: BSD-2-Clause
/*
 * The sender's part in a cooperative rendezvous: it copies chunks from the back.
 *
 * That help is optional, so whatever goes wrong here just ends it. A chunk is claimed, copied and
 * released within one call: the receiver never waits for a sender that has left the library.
 */
#include <stdlib.h>

#include "rndv/rndv_coop.h"

void rndv_coop_send_stop(struct rndv_send_peer *state)
{
	rkey_close(&state->coop->target);
	free(state->coop);
	state->coop = NULL;
}

void rndv_coop_send_start(struct rndv_send *send, const struct rndv_cts_coop *cts)
{
	struct memtug_peer *peer = send->request.peer;
	struct rndv_send_peer *state = rndv_send_peer(peer);
	struct rndv_coop_send *coop;

	if (state->coop)
		rndv_coop_send_stop(state);
	if (!peer->endpoint->config.sender_help || cts->chunk > RNDV_CHUNK_MAX ||
	    !peer->link.peer_lane || link_is_self(&peer->link))
		return;
	coop = malloc(sizeof(*coop));
	if (!coop || peer_open_rkey(peer, &coop->target, &cts->key, true)) {
		free(coop);
		return;
	}
	coop->send = send;
	coop->chunk = cts->chunk;
	coop->claims = (struct claims){
		.own = &peer->link.lane->send_claim,
		.other = &peer->link.peer_lane->recv_claim,
		.serial = cts->serial,
		.total = (cts->key.length - 1) / cts->chunk + 1,
	};
	coop->streaming = cts->streaming;
	state->coop = coop;
	peer_schedule_send(peer);
}

static bool coop_write(struct memtug_peer *peer, struct rndv_coop_send *coop,
		       const struct memtug_piece *piece)
{
	struct autotune *tuner = &rndv_send_peer(peer)->coop_stores;
	struct stores_trial trial = { .streaming = coop->streaming };

	if (!coop->streaming && coop->target.address &&
	    peer->endpoint->config.streaming_threshold != UINT64_MAX)
		trial = stores_begin(tuner);
	coop->target.streaming = trial.streaming;
	if (rkey_move(&coop->target, true, piece, 1))
		return false;
	rkey_count(&coop->target, true, piece->length);
	stores_end(tuner, trial, piece->length);
	return true;
}

/* Returns whether it copied a chunk. */
static bool coop_copy_chunk(struct memtug_peer *peer, struct rndv_coop_send *coop, int64_t *budget)
{
	uint64_t offset = (coop->claims.total - coop->claims.done - 1) * coop->chunk;
	struct memtug_piece piece = {
		.buffer = coop->send->buffer->base + offset,
		.offset = offset,
		.length = min_u64(coop->chunk, coop->target.key.length - offset),
	};
	bool landed = claim_back(&coop->claims) && coop_write(peer, coop, &piece);

	claim_release(&coop->claims, landed);
	link_notify(&peer->link, SLEEP_CREDIT);
	if (landed)
		budget_spend(budget, piece.length);
	return landed;
}

void rndv_coop_send_progress(struct memtug_peer *peer, int64_t *budget)
{
	struct rndv_coop_send *coop = rndv_send_peer(peer)->coop;
	int path;

	/* When messages go both ways, each side is better off copying into its own cache. */
	if (!list_empty(&rndv_recv_peer(peer)->started))
		return;
	path = rkey_path(&coop->target, true);
	if (path == MEMTUG_PATH_MAPPED && coop->target.mapped == -EINPROGRESS)
		return;
	while (path >= 0 && path != MEMTUG_PATH_COPY && !peer->link.gone &&
	       coop->claims.done < coop->claims.total) {
		if (*budget <= 0)
			return;
		if (!coop_copy_chunk(peer, coop, budget))
			break;
	}
	rndv_coop_send_stop(rndv_send_peer(peer));
}

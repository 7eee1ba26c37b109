// SPDX-License-Identifier: BSD-2-Clause
/* The receiver's part in a cooperative rendezvous: it copies chunks from the front. */
#include "rndv/rndv_coop.h"
#include "util/memcheck.h"

/* Below this the receiver has finished by the time that the sender could start. */
#define HELP_MIN (UINT64_C(64) << 10)
#define HEAD_START (UINT64_C(12) << 10) /* beyond half, since the sender starts later */

_Static_assert(sizeof(struct rndv_cts_coop) <= FIFO_CONTROL_MAX, "a CTS fits any ring");

/* A sender that helps can make this side wait for its chunk, so it has to be trusted. */
static bool coop_wants_help(const struct rndv_recv *recv)
{
	const struct memtug_peer *peer = recv->peer;

	return peer->endpoint->config.sender_help && peer->link.trusted &&
	       recv->length >= HELP_MIN && (recv->length > RNDV_CHUNK_MAX || !recv->two_way) &&
	       !recv->buffer->runs && !link_is_self(&peer->link) && peer->link.peer_lane &&
	       recv->length / recv->chunk < CLAIM_CHUNKS_MAX;
}

/* Returns -EFAULT if the buffer turns out to be bad. Any other failure only loses the help. */
static int coop_send_cts(struct rndv_recv *recv)
{
	struct memtug_peer *peer = recv->peer;
	struct rndv_recv_peer *state = rndv_recv_peer(peer);
	struct rndv_cts_coop cts = { recv->id, recv->chunk, .streaming = recv->streaming };
	int err = registry_add_buffer(&peer->endpoint->registry, recv->buffer->base, recv->length,
				      BUFFER_WRITABLE, &recv->region);

	if (err)
		return err == -EFAULT ? err : 0;
	/* Both words start out with serial 0. */
	if (!++state->serial)
		state->serial++;
	recv->claims = (struct claims){
		.own = &peer->link.lane->recv_claim,
		.other = &peer->link.peer_lane->send_claim,
		.serial = state->serial,
		.total = (recv->length - 1) / recv->chunk + 1,
	};
	claims_publish(&recv->claims, 0);
	cts.serial = recv->claims.serial;
	cts.key = recv->region->key;
	if (!peer_send_control(peer, RNDV_CTS_COOP, 0, &cts, sizeof(cts))) {
		registry_remove(recv->region);
		recv->region = NULL;
	}
	return 0;
}

void rndv_coop_recv_start(struct rndv_recv *recv)
{
	int err = 0;

	recv->state = RNDV_COOP;
	recv->chunk = min_u64(align_up(recv->length / 2 + HEAD_START, CACHE_LINE), RNDV_CHUNK_MAX);
	if (coop_wants_help(recv))
		err = coop_send_cts(recv);
	if (!recv->region)
		recv->chunk = RNDV_CHUNK_MAX;
	if (err)
		rndv_recv_finish(recv, err, true);
}

static enum claim coop_next_claim(const struct rndv_recv *recv)
{
	if (recv->region)
		return claim_front(&recv->claims);
	return recv->claims.done * recv->chunk < recv->length ? CLAIM_GRANTED : CLAIM_FINISHED;
}

bool rndv_coop_recv_step(struct rndv_recv *recv, int64_t *budget)
{
	uint64_t offset = recv->claims.done * recv->chunk, length;
	enum claim claim = coop_next_claim(recv);
	int result;

	if (claim == CLAIM_WAIT)
		return false;
	if (claim == CLAIM_FINISHED) {
		if (recv->region)
			memcheck_written(recv->buffer->base, recv->length);
		rndv_recv_finish(recv, 0, true);
		return true;
	}
	length = min_u64(recv->chunk, recv->length - offset);
	result = rndv_recv_copy(recv, offset, length);
	if (result == RKEY_PENDING)
		return false;
	budget_spend(budget, length);
	if (result) {
		recv->fin_status = result;
		recv->state = RNDV_COOP_FAILED;
	} else {
		recv->claims.done++;
	}
	return true;
}

bool rndv_coop_recv_peer_may_write(struct memtug_peer *peer)
{
	struct list *started = &rndv_recv_peer(peer)->started;
	const struct rndv_recv *recv;

	if (list_empty(started) || peer->link.gone)
		return false;
	recv = rndv_recv_of(started->next);
	return recv->region && !claims_close(&recv->claims);
}

bool rndv_coop_recv_abort(struct rndv_recv *recv)
{
	int err;

	if (rndv_coop_recv_peer_may_write(recv->peer))
		return false;
	err = rndv_recv_own_fault(recv, recv->fin_status);
	recv->fin_status = 0;
	if (err) {
		rndv_recv_finish(recv, err, true);
		return true;
	}
	registry_remove(recv->region);
	recv->region = NULL;
	recv->has_rkey = false;
	recv->suspect = true;
	recv->tuner = NULL;
	recv->state = RNDV_PIPELINE_DUE;
	return true;
}

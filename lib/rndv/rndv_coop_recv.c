// SPDX-License-Identifier: BSD-2-Clause
/* A fetch in which both sides copy, on the receiver's side. The sender's is in assist.c. */
#include "rndv/rndv_recv.h"

/* Below this the receiver has finished by the time that the sender could start. */
#define INVITE_MIN (UINT64_C(64) << 10)
#define HEAD_START (UINT64_C(12) << 10) /* beyond half, since the sender starts later */

_Static_assert(sizeof(struct invite_record) <= FIFO_CONTROL_MAX, "an invitation fits any ring");

static bool worth_inviting(const struct fetch *fetch)
{
	const struct memtug_peer *peer = fetch->peer;

	return peer->endpoint->config.sender_help && fetch->length >= INVITE_MIN &&
	       (fetch->length > CHUNK_MAX || !fetch->exchange) && !fetch->buffer->runs &&
	       !link_is_self(&peer->link) && peer->link.peer_lane &&
	       fetch->length / fetch->chunk < CLAIM_CHUNKS_MAX;
}

/* Returns -EFAULT if the buffer turns out to be bad. Any other failure only loses the help. */
static int invite(struct fetch *fetch)
{
	struct memtug_peer *peer = fetch->peer;
	struct invite_record record = { fetch->id, fetch->chunk, .streaming = fetch->streaming };
	int err = registry_add_buffer(&peer->endpoint->registry, fetch->buffer->base, fetch->length,
				      BUFFER_WRITABLE, &fetch->region);

	if (err)
		return err == -EFAULT ? err : 0;
	/* Both words start out with serial 0. */
	if (!++peer->fetches.serial)
		peer->fetches.serial++;
	fetch->claims = (struct claims){
		.own = &peer->link.lane->fetching,
		.other = &peer->link.peer_lane->helping,
		.serial = peer->fetches.serial,
		.total = (fetch->length - 1) / fetch->chunk + 1,
	};
	claims_publish(&fetch->claims, 0);
	record.serial = fetch->claims.serial;
	record.key = fetch->region->key;
	if (!peer_send_control(peer, RECORD_INVITE, 0, &record, sizeof(record))) {
		registry_remove(fetch->region);
		fetch->region = NULL;
	}
	return 0;
}

void share_begin(struct fetch *fetch)
{
	int err = 0;

	fetch->state = FETCH_SHARED;
	fetch->chunk = min_u64(align_up(fetch->length / 2 + HEAD_START, CACHE_LINE), CHUNK_MAX);
	if (worth_inviting(fetch))
		err = invite(fetch);
	if (!fetch->region)
		fetch->chunk = CHUNK_MAX;
	if (err)
		fetch_finish(fetch, err, true);
}

static enum claim next_claim(const struct fetch *fetch)
{
	if (fetch->region)
		return claim_front(&fetch->claims);
	return fetch->claims.done * fetch->chunk < fetch->length ? CLAIM_GRANTED : CLAIM_FINISHED;
}

bool share_step(struct fetch *fetch, int64_t *budget)
{
	uint64_t offset = fetch->claims.done * fetch->chunk, length;
	enum claim claim = next_claim(fetch);
	int result;

	if (claim == CLAIM_WAIT)
		return false;
	if (claim == CLAIM_FINISHED) {
		/* Its time says nothing about a copy by both sides, unless it was one. */
		if (offset >= fetch->length && !fetch->exchange)
			fetch->started = 0;
		fetch_finish(fetch, 0, true);
		return true;
	}
	length = min_u64(fetch->chunk, fetch->length - offset);
	result = fetch_copy(fetch, offset, length);
	if (result == RKEY_PENDING)
		return false;
	budget_spend(budget, length);
	if (result) {
		fetch->answer = result;
		fetch->state = FETCH_CLOSING;
	} else {
		fetch->claims.done++;
	}
	return true;
}

bool share_close(struct fetch *fetch)
{
	int err;

	if (fetches_in_danger(fetch->peer))
		return false;
	err = fetch_blame(fetch, fetch->answer);
	fetch->answer = 0;
	if (err) {
		fetch_finish(fetch, err, true);
		return true;
	}
	registry_remove(fetch->region);
	fetch->region = NULL;
	fetch->keyed = false;
	fetch->suspect = true;
	fetch->started = 0;
	fetch->state = FETCH_TO_PULL;
	return true;
}

// SPDX-License-Identifier: BSD-2-Clause
/* A fetch through the copy pipeline, on the receiver's side. The sender's is in offer.c. */
#include "rndv/rndv_recv.h"

/* A sender that is making progress answers, and sends each next piece, well within this. */
#define PATIENCE_NS 10000
#define UNAIDED_CHUNK (CHUNK_MAX / 2)

bool pull_begin(struct fetch *fetch)
{
	struct pull_record record = { fetch->id, fetch->length, fetch->suspect };
	struct fetches *fetches = &fetch->peer->fetches;

	if (!peer_send_control(fetch->peer, RECORD_PULL, 0, &record, sizeof(record)))
		return false;
	fetch->state = FETCH_PULLED;
	fetch->path = MEMTUG_PATH_COPY;
	fetch->back = fetch->length;
	if (list_empty(&fetches->pulls))
		fetches->silent_since = 0;
	list_append(&fetches->pulls, &fetch->pull);
	list_remove(&fetch->node);
	if (fetch->keyed)
		list_append(&fetches->reachable, &fetch->node);
	return true;
}

/* The sender needs no word from us if it has pushed everything. */
static void finish_if_whole(struct fetch *fetch)
{
	if (fetch->front < fetch->back)
		return;
	if (fetch->back > fetch->length / 2)
		fetch->path = MEMTUG_PATH_COPY;
	fetch_finish(fetch, 0, fetch->front < fetch->length);
}

void pull_unaided(struct memtug_peer *peer, int64_t *budget)
{
	struct fetches *fetches = &peer->fetches;
	struct fetch *fetch = fetch_of(fetches->reachable.next);
	uint64_t now = clock_now(), length = min_u64(fetch->back - fetch->front, UNAIDED_CHUNK);
	int result;

	/* This counts as work even while it waits, since nothing would end a sleep. */
	budget_spend(budget, 0);
	if (!fetches->silent_since)
		fetches->silent_since = now;
	if (now - fetches->silent_since < PATIENCE_NS)
		return;
	budget_spend(budget, length);
	fetch->started = 0;
	result = fetch_copy(fetch, fetch->back - length, length);
	if (!result) {
		fetch->back -= length;
		finish_if_whole(fetch);
	} else if (fetch_blame(fetch, result)) {
		fetch_finish(fetch, result, true);
	} else {
		list_remove(&fetch->node);
	}
}

static struct fetch *oldest_pull(struct memtug_peer *peer)
{
	struct list *pulls = &peer->fetches.pulls;

	return list_empty(pulls) ? NULL : container_of(pulls->next, struct fetch, pull);
}

enum rx_status pull_take_push(struct memtug_peer *peer, const struct ring_record *record)
{
	struct fetch *fetch = oldest_pull(peer);
	uint64_t offset;

	if (!fetch || !record->length || record->length > fetch->length - fetch->front)
		return RX_CORRUPT;
	peer->fetches.silent_since = 0;
	offset = fetch->front;
	fetch->front += record->length;
	if (fetch->front == fetch->length)
		list_remove(&fetch->pull);
	if (fetch->state == FETCH_ENDED) {
		fetch_put(fetch);
		return RX_DONE;
	}
	buffer_write(fetch->buffer, offset, record->data, record->length, fetch->streaming);
	finish_if_whole(fetch);
	return RX_DONE;
}

enum rx_status pull_take_end(struct memtug_peer *peer, const struct ring_record *record)
{
	struct fetch *fetch = oldest_pull(peer);
	int32_t status;

	if (!fetch || !read_once(&status, sizeof(status), record->data, record->length) ||
	    (status != -EFAULT && fetch->state != FETCH_ENDED))
		return RX_CORRUPT;
	list_remove(&fetch->pull);
	if (fetch->state == FETCH_ENDED)
		fetch_put(fetch);
	else
		fetch_finish(fetch, -EREMOTEIO, false);
	return RX_DONE;
}

// SPDX-License-Identifier: BSD-2-Clause
/* The life of a fetch, and the choice of a way for it. */
#include <search.h>
#include <stdlib.h>

#include "rndv/rndv_recv.h"

enum rx_status fetch_create(struct memtug_peer *peer, const void *data, uint64_t length,
			  struct fetch **result)
{
	bool keyed = length >= sizeof(struct offer_record) && !peer->link.remote;
	struct offer_record offer;
	struct fetch *fetch;

	if (!read_once(&offer, keyed ? sizeof(offer) : offsetof(struct offer_record, key), data,
		       length) ||
	    (keyed &&
	     (offer.key.length != offer.length || !(offer.key.access & MEMTUG_ACCESS_READ))))
		return RX_CORRUPT;
	fetch = malloc(sizeof(*fetch) + (keyed ? sizeof(struct rkey) : 0));
	if (!fetch)
		return RX_RETRY;
	*fetch = (struct fetch){
		.peer = peer,
		.id = offer.id,
		.offered = offer.length,
		.path = MEMTUG_PATH_COPY,
		.keyed = keyed,
	};
	if (keyed)
		fetch->source->key = offer.key;
	if (peer->link.remote)
		read_once(&fetch->grant, sizeof(fetch->grant),
			  (const char *)data + offsetof(struct offer_record, grant),
			  length - offsetof(struct offer_record, grant));
	list_init(&fetch->node);
	list_init(&fetch->pull);
	list_append(&peer->fetches.offered, &fetch->node);
	*result = fetch;
	return RX_DONE;
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = ((const struct fetch *)a)->id, y = ((const struct fetch *)b)->id;

	return (x > y) - (x < y);
}

/* Takes it off its list for the state. */
static void unlist(struct fetch *fetch)
{
	if (fetch->indexed)
		tdelete(fetch, &fetch->peer->fetches.by_id, compare_ids);
	fetch->indexed = false;
	list_remove(&fetch->node);
}

void fetch_forget(struct fetch *fetch)
{
	list_remove(&fetch->node);
	free(fetch);
}

void fetch_keep(struct fetch *fetch)
{
	fetch->state = FETCH_KEPT;
}

bool fetch_reach(struct fetch *fetch)
{
	struct rkey_wire key;

	if (fetch->reached || !fetch->keyed)
		return fetch->reached;
	key = fetch->source->key;
	fetch->reached = !peer_open_rkey(fetch->peer, fetch->source, &key, true);
	fetch->keyed = fetch->reached;
	return fetch->reached;
}

/* With no token to read, only the socket shows that the sender has taken its buffer back. */
static int check_untokened(struct fetch *fetch, int path)
{
	return fetch->source->token || path == MEMTUG_PATH_CMA ? 0 : link_probe(&fetch->peer->link);
}

/* Returns what rkey_move() does. */
int fetch_copy(struct fetch *fetch, uint64_t offset, uint64_t length)
{
	struct memtug_piece pieces[PIECES_MAX];
	uint64_t end = offset + length;
	int result = 0;

	fetch->source->streaming = fetch->streaming;
	while (offset < end && !result) {
		unsigned int count = 0;

		for (; offset < end && count < PIECES_MAX; offset += pieces[count++].length) {
			struct memtug_piece *piece = &pieces[count];

			*piece = (struct memtug_piece){ .offset = offset, .length = end - offset };
			piece->buffer = buffer_seek(fetch->buffer, offset, &piece->length);
		}
		result = rkey_move(fetch->source, false, pieces, count);
	}
	if (result)
		return result;
	fetch->path = fetch->source->used;
	rkey_count(fetch->source, false, length);
	return check_untokened(fetch, fetch->path);
}

/* The kernel does not say which side had the bad address. Returns -EFAULT if it was this one. */
int fetch_blame(const struct fetch *fetch, int err)
{
	return err == -EFAULT && buffer_is_bad(fetch->buffer, fetch->length, true) ? err : 0;
}

const void *fetch_in_place(struct fetch *fetch)
{
	if (!fetch_reach(fetch) || rkey_path(fetch->source, false) != MEMTUG_PATH_MAPPED ||
	    fetch->source->mapped)
		return NULL;
	return fetch->source->address;
}

int fetch_check(struct fetch *fetch)
{
	int err = rkey_check(fetch->source);

	if (!err && check_untokened(fetch, MEMTUG_PATH_MAPPED))
		return fail(-ESTALE, "the sender has gone");
	return err;
}

/* Frees an ended fetch that is on no list. */
void fetch_put(struct fetch *fetch)
{
	if (!list_linked(&fetch->node) && !list_linked(&fetch->pull))
		free(fetch);
}

static bool send_answer(const struct fetch *fetch)
{
	struct taken_record taken = { fetch->id, fetch->answer };

	return !fetch->peer->link.reserved &&
	       peer_send_control(fetch->peer, RECORD_TAKEN, 0, &taken, sizeof(taken));
}

/* The sender is told first, since it need not wait for the rest. */
static void retire(struct fetch *fetch, bool tell)
{
	struct memtug_peer *peer = fetch->peer;

	unlist(fetch);
	fetch->state = FETCH_ENDED;
	if (tell && !peer->link.error && !send_answer(fetch)) {
		list_append(&peer->fetches.answers, &fetch->node);
		peer_schedule_send(peer);
	}
	if (fetch->reached)
		rkey_close(fetch->source);
	fetch->reached = false;
	registry_remove(fetch->region);
	fetch->region = NULL;
}

void fetch_answer(struct fetch *fetch, int answer)
{
	fetch->answer = answer;
	retire(fetch, true);
	fetch_put(fetch);
}

void fetch_finish(struct fetch *fetch, int status, bool tell)
{
	retire(fetch, tell);
	if (fetch->started && !status)
		autotune_record(autotune_for_size(&fetch->peer->endpoint->gauges[fetch->exchange], fetch->length),
			     fetch->path != MEMTUG_PATH_COPY, fetch->length, clock_now() - fetch->started);
	fetch->end(fetch->owner, fetch, status);
	fetch_put(fetch);
}

/* Only a message that keeps both sides busy either way is worth a comparison. */
static bool prefers_pipeline(struct fetch *fetch)
{
	struct memtug_endpoint *endpoint = fetch->peer->endpoint;

	/*
	 * A sender that has pushed everything takes its buffer back unasked. If the module still had
	 * the buffer, only the token could tell a copy of our own that it came too late.
	 */
	if (!endpoint->config.paths.automatic ||
	    (!fetch->source->token && fetch->source->key.cookie))
		return false;
	if (fetch->buffer->runs || (!endpoint->config.sender_help && !fetch->exchange))
		return true;
	if (list_empty(&fetch->peer->fetches.pulls))
		fetch->started = clock_now();
	return !autotune_choose(autotune_for_size(&endpoint->gauges[fetch->exchange], fetch->length), 32);
}

static void choose(struct fetch *fetch)
{
	int path = fetch_reach(fetch) ? rkey_path(fetch->source, false) : MEMTUG_PATH_COPY;

	/* In an exchange the sender has a message of ours to copy, and no time to help. */
	fetch->exchange = !list_empty(&fetch->peer->offers);
	if (fetch->grant.conduit && haul_begin(fetch))
		return;
	if (path < 0 || path == MEMTUG_PATH_COPY) {
		fetch->keyed = false;
		fetch->state = FETCH_TO_PULL;
		return;
	}
	/* A ring that has no room for the pull suggests a sender that is not listening. */
	if (path != MEMTUG_PATH_MAPPED && prefers_pipeline(fetch) && pull_begin(fetch))
		return;
	fetch->path = path;
	share_begin(fetch);
}

/* Returns whether the fetch has got any further. It may have been freed if so. */
static bool step(struct fetch *fetch, int64_t *budget)
{
	switch (fetch->state) {
	case FETCH_STARTED:
		choose(fetch);
		return true;
	case FETCH_SHARED:
		return share_step(fetch, budget);
	case FETCH_CLOSING:
		return share_close(fetch);
	default:
		return pull_begin(fetch);
	}
}

void fetch_start(struct fetch *fetch, const struct buffer *buffer)
{
	struct memtug_peer *peer = fetch->peer;
	struct list *started = &peer->fetches.started;
	bool first = list_empty(started);

	fetch->buffer = buffer;
	fetch->length = min_u64(buffer->length, fetch->offered);
	fetch->streaming = fetch->length >= peer->endpoint->config.streaming_threshold;
	if (!fetch->length) {
		fetch_finish(fetch, 0, true);
		return;
	}
	fetch->state = FETCH_STARTED;
	unlist(fetch);
	list_insert(started, &fetch->node);
	peer_schedule_send(peer);
	if (!first || peer->link.reserved || peer->link.error)
		return;
	/* The sender can be at work while the caller does something else. */
	choose(fetch);
	if (!list_empty(started) && fetch_of(started->next)->state == FETCH_TO_PULL)
		pull_begin(fetch_of(started->next));
}

bool fetches_work(struct memtug_peer *peer, int64_t *budget)
{
	struct fetches *fetches = &peer->fetches;

	while (*budget > 0 && !list_empty(&fetches->answers) &&
	       send_answer(fetch_of(fetches->answers.next))) {
		fetch_put(fetch_of(list_pop(&fetches->answers)));
		budget_spend(budget, 0);
	}
	while (*budget > 0 && !list_empty(&fetches->started) && !peer->link.error &&
	       step(fetch_of(fetches->started.next), budget))
		budget_spend(budget, 0);
	if (*budget > 0 && !list_empty(&fetches->reachable))
		pull_unaided(peer, budget);
	return list_empty(&fetches->answers) && list_empty(&fetches->started) &&
	       list_empty(&fetches->reachable);
}

/* Few programs withdraw anything, so offers are indexed only then. The newest are the last to be. */
static enum rx_status index_offered(struct fetches *fetches)
{
	struct list *node = fetches->offered.prev;

	while (node != &fetches->offered && !fetch_of(node)->indexed)
		node = node->prev;
	for (node = node->next; node != &fetches->offered; node = node->next) {
		struct fetch **found = tsearch(fetch_of(node), &fetches->by_id, compare_ids);

		if (!found || *found != fetch_of(node))
			return found ? RX_CORRUPT : RX_RETRY;
		(*found)->indexed = true;
	}
	return RX_DONE;
}

enum rx_status fetch_take_withdraw(struct memtug_peer *peer, const struct ring_record *record)
{
	struct fetch wanted, **found;
	enum rx_status rx;

	if (!read_once(&wanted.id, sizeof(wanted.id), record->data, record->length))
		return RX_CORRUPT;
	rx = index_offered(&peer->fetches);
	found = tfind(&wanted, &peer->fetches.by_id, compare_ids);
	if (rx == RX_DONE && found && (*found)->state == FETCH_OFFERED) {
		(*found)->answer = -ECANCELED;
		fetch_finish(*found, -ECANCELED, true);
	}
	return rx;
}

bool fetches_in_danger(struct memtug_peer *peer)
{
	const struct fetch *fetch;

	if (list_empty(&peer->fetches.started) || peer->link.gone)
		return false;
	fetch = fetch_of(peer->fetches.started.next);
	return fetch->region && !claims_close(&fetch->claims);
}

static void cancel_all(struct list *list, const struct list *keep, int err)
{
	list_for_each(node, list)
		if (node != keep)
			fetch_finish(fetch_of(node), err, false);
}

void fetches_cancel(struct memtug_peer *peer)
{
	struct fetches *fetches = &peer->fetches;
	int err = peer->link.error;

	cancel_all(&fetches->started, fetches_in_danger(peer) ? fetches->started.next : NULL, err);
	cancel_all(&fetches->offered, NULL, err);
	hauls_cancel(peer);
	while (!list_empty(&fetches->answers))
		fetch_put(fetch_of(list_pop(&fetches->answers)));
	while (!list_empty(&fetches->pulls)) {
		struct fetch *fetch = container_of(list_pop(&fetches->pulls), struct fetch, pull);

		if (fetch->state == FETCH_ENDED)
			fetch_put(fetch);
		else
			fetch_finish(fetch, err, false);
	}
}

// SPDX-License-Identifier: BSD-2-Clause
/* Choosing the way for each rendezvous that a peer sends, and moving them on. */
#include <stdlib.h>

#include "core/server.h"
#include "rndv/rndv_coop.h"
#include "util/hash.h"

#define STREAMED_MIN (UINT64_C(1) << 20) /* a shorter message stays in any last-level cache */
#define STREAMED_EXCHANGE_MIN (UINT64_C(8) << 20) /* below this, its trials only lose there */
#define UNASKED_LIMIT_MIN \
	(UINT64_C(12) << 20) /* of unexpected_limit, for its margin to hold 1 MiB */

/* What a pipeline is compared with. */
enum rival {
	RIVAL_NONE,
	RIVAL_KERNEL,
	RIVAL_KERNEL_IN_EXCHANGE, /* each side has to copy, so none is left free to fill a pipeline */
	RIVAL_MAPPED,
	RIVALS,
};

/* Returns null if there is no memory. */
static struct rndv_tuner *find_tuner(const struct rndv_recv *recv, enum rival rival)
{
	struct rndv_recv_peer *state = rndv_recv_peer(recv->peer);
	unsigned int index = autotune_size_class(recv->length) * RIVALS + rival;

	if (!state->tuners)
		state->tuners = calloc(AUTOTUNE_SIZES, RIVALS * sizeof(*state->tuners));
	return state->tuners ? &state->tuners[index] : NULL;
}

struct rndv_turn rndv_recv_turn(const struct rndv_recv *recv)
{
	if (!recv->tuner || recv->unasked || recv->peer->link.error)
		return (struct rndv_turn){ 0 };
	return (struct rndv_turn){ recv->tuner - rndv_recv_peer(recv->peer)->tuners + 1,
				   (uint16_t)recv->tuner->turns };
}

void rndv_follow_turn(struct memtug_peer *peer, struct rndv_turn turn)
{
	struct rndv_tuner *tuners = rndv_recv_peer(peer)->tuners;

	if (tuners && turn.tuner && turn.tuner <= AUTOTUNE_SIZES * RIVALS)
		rndv_tuner_follow(&tuners[turn.tuner - 1], turn.turns);
}

static bool may_try_streaming(const struct rndv_recv *recv, enum rival rival)
{
	uint64_t least = rival == RIVAL_KERNEL_IN_EXCHANGE ? STREAMED_EXCHANGE_MIN : STREAMED_MIN;

	return recv->length >= least && !recv->streaming && !recv->buffer->runs &&
	       !recv->peer->link.remote &&
	       recv->peer->endpoint->config.streaming_threshold != UINT64_MAX;
}

/* Returns whether to pipeline the message, and prepares the kind of pipeline. */
static bool tuner_picks_pipeline(struct rndv_recv *recv, enum rival rival)
{
	struct rndv_options options = {
		.ways = (rival != RIVAL_NONE) << RNDV_WAY_SINGLE |
			may_try_streaming(recv, rival) << RNDV_WAY_STREAMED |
			1 << RNDV_WAY_PIPELINE,
		.single_first = rival == RIVAL_MAPPED || (rival == RIVAL_KERNEL_IN_EXCHANGE &&
							  recv->length < STREAMED_EXCHANGE_MIN),
	};

	if (options.ways != 1 << RNDV_WAY_PIPELINE)
		recv->tuner = find_tuner(recv, rival);
	if (!recv->tuner)
		return !options.single_first;
	recv->tuner->for_exchanges = rival == RIVAL_KERNEL_IN_EXCHANGE;
	recv->started = clock_now();
	recv->way = rndv_tuner_choose(recv->tuner, options);
	recv->streaming |= recv->way == RNDV_WAY_STREAMED;
	/* Fragments save the round trip. But one that came before its receive would cost a third copy. */
	if (recv->way == RNDV_WAY_PIPELINE && recv->optional &&
	    recv->peer->endpoint->config.unexpected_limit >= UNASKED_LIMIT_MIN &&
	    recv->arrived_in == recv->peer->endpoint->productive_runs)
		recv->unasked = rndv_tuner_skip(recv->tuner, options);
	return recv->way != RNDV_WAY_SINGLE;
}

static bool prefers_pipeline(struct rndv_recv *recv, int path)
{
	/*
	 * A sender that has pipelined everything takes its buffer back unasked. If the module still
	 * had the buffer, only the token could tell a copy of our own that it came too late.
	 */
	if (!recv->peer->endpoint->config.paths.automatic ||
	    (!recv->source->token && recv->source->key.cookie))
		return false;
	if (path != MEMTUG_PATH_MAPPED)
		return recv->buffer->runs ||
		       tuner_picks_pipeline(recv, rndv_recv_peer(recv->peer)->exchanging ?
							  RIVAL_KERNEL_IN_EXCHANGE :
							  RIVAL_KERNEL);
	return !link_is_self(&recv->peer->link) && tuner_picks_pipeline(recv, RIVAL_MAPPED);
}

static void rndv_select(struct rndv_recv *recv)
{
	const struct memtug_endpoint *endpoint = recv->peer->endpoint;
	int path = rndv_recv_open_rkey(recv) ? rkey_path(recv->source, false) : MEMTUG_PATH_COPY;

	/* Then the sender has a message of ours to copy, and no time to help. */
	recv->two_way = !list_empty(&rndv_send_peer(recv->peer)->waiting) ||
			rndv_recv_peer(recv->peer)->exchanging;
	recv->rts_count = endpoint->request_ids;
	recv->overlapped = endpoint->pending && list_empty(&endpoint->ended);
	if (recv->net_key.conduit && rndv_rdma_start(recv))
		return;
	/* A read would have met a bad address with an error, and so must what takes its place. */
	if (recv->peer->link.remote && rndv_wants_rkey(recv->peer, recv->length) &&
	    rndv_recv_own_fault(recv, -EFAULT)) {
		rndv_recv_finish(recv, -EFAULT, true);
		return;
	}
	if (path < 0 || path == MEMTUG_PATH_COPY) {
		recv->has_rkey = false;
		recv->state = RNDV_PIPELINE_DUE;
		tuner_picks_pipeline(recv, RIVAL_NONE);
		return;
	}
	/* A ring that has no room for the CTS suggests a sender that is not listening. */
	if (prefers_pipeline(recv, path) && rndv_pipeline_start(recv))
		return;
	if (recv->way != RNDV_WAY_SINGLE)
		recv->tuner = NULL;
	recv->path = path;
	rndv_coop_recv_start(recv);
}

/* Returns whether it has got any further. It may have been freed if so. */
static bool rndv_recv_step(struct rndv_recv *recv, int64_t *budget)
{
	switch (recv->state) {
	case RNDV_STARTED:
		rndv_select(recv);
		return true;
	case RNDV_COOP:
		return rndv_coop_recv_step(recv, budget);
	case RNDV_COOP_FAILED:
		return rndv_coop_recv_abort(recv);
	default:
		return rndv_pipeline_start(recv);
	}
}

void rndv_recv_start(struct rndv_recv *recv, const struct buffer *buffer)
{
	struct memtug_peer *peer = recv->peer;
	struct list *started = &rndv_recv_peer(peer)->started;
	bool first = list_empty(started);

	recv->buffer = buffer;
	recv->length = min_u64(buffer->length, recv->message_length);
	recv->streaming = recv->length >= peer->endpoint->config.streaming_threshold;
	if (!recv->length) {
		rndv_recv_finish(recv, 0, true);
		return;
	}
	recv->state = RNDV_STARTED;
	rndv_recv_unlist(recv);
	list_insert(started, &recv->node);
	peer_schedule_send(peer);
	if (!first || peer->link.error)
		return;
	/* The CTS goes now, so that the sender can be at work while the caller does something else. */
	rndv_select(recv);
	if (!list_empty(started) && rndv_recv_of(started->next)->state == RNDV_PIPELINE_DUE)
		rndv_pipeline_start(rndv_recv_of(started->next));
}

bool rndv_recv_pipeline_only(struct rndv_recv *recv)
{
	struct memtug_peer *peer = recv->peer;

	if (recv->region && rndv_coop_recv_peer_may_write(peer))
		return false;
	registry_remove(recv->region);
	recv->region = NULL;
	recv->has_rkey = false;
	recv->tuner = NULL;
	recv->fin_status = 0;
	if (recv->state == RNDV_PIPELINE) {
		list_remove(&recv->node);
		return true;
	}
	if (recv->state == RNDV_RDMA) {
		rndv_rdma_stop(recv);
		list_append(&rndv_recv_peer(peer)->started, &recv->node);
	}
	recv->state = RNDV_PIPELINE_DUE;
	peer_schedule_send(peer);
	return true;
}

static bool rndv_recv_progress(struct memtug_peer *peer, int64_t *budget)
{
	struct rndv_recv_peer *state = rndv_recv_peer(peer);

	if (!list_empty(&state->fins))
		rndv_recv_send_fins(state, budget);
	while (*budget > 0 && !list_empty(&state->started) && !peer->link.error &&
	       rndv_recv_step(rndv_recv_of(state->started.next), budget))
		budget_spend(budget, 0);
	if (*budget > 0 && !list_empty(&state->readable))
		rndv_pipeline_copy_front(peer, budget);
	return list_empty(&state->fins) && list_empty(&state->started) &&
	       list_empty(&state->readable);
}

static void rndv_recv_peer_init(struct memtug_peer *peer)
{
	struct rndv_recv_peer *state = rndv_recv_peer(peer);

	list_init(&state->unmatched);
	list_init(&state->started);
	list_init(&state->pipelines);
	list_init(&state->readable);
	list_init(&state->reads);
	list_init(&state->fins);
}

static void finish_all_but(struct list *list, const struct list *keep, int err)
{
	list_for_each(node, list)
		if (node != keep)
			rndv_recv_finish(rndv_recv_of(node), err, false);
}

/* One whose buffer the peer may still be writing stays, until the peer has gone. */
static void rndv_recv_peer_failed(struct memtug_peer *peer)
{
	struct rndv_recv_peer *state = rndv_recv_peer(peer);
	bool in_use = rndv_coop_recv_peer_may_write(peer);

	finish_all_but(&state->started, in_use ? state->started.next : NULL, peer->link.error);
	finish_all_but(&state->unmatched, NULL, peer->link.error);
	rndv_rdma_peer_failed(peer);
	while (!list_empty(&state->fins))
		rndv_recv_put(rndv_recv_of(list_pop(&state->fins)));
	rndv_pipeline_peer_failed(peer);
	free(state->tuners);
	state->tuners = NULL;
}

static uint64_t rndv_recv_peer_awaited(struct memtug_peer *peer)
{
	struct rndv_recv_peer *state = rndv_recv_peer(peer);
	const struct rndv_recv *recv;

	if (!list_empty(&state->pipelines))
		recv = container_of(state->pipelines.next, struct rndv_recv, pipeline);
	else if (!list_empty(&state->started))
		recv = rndv_recv_of(state->started.next);
	else if (!list_empty(&state->fins))
		recv = rndv_recv_of(state->fins.next);
	else
		return 0;
	return hash_mix(recv->id, recv->back / PROGRESS_UNIT) | 1;
}

const struct protocol rndv_recv_protocol = {
	.number = RNDV_RECV_PROTOCOL,
	.peer_size = sizeof(struct rndv_recv_peer),
	.records = {
		[RECORD_NUMBER(RNDV_DATA)] = { .handle = rndv_handle_data },
		[RECORD_NUMBER(RNDV_DATA_END)] = { .handle = rndv_handle_data_end },
		[RECORD_NUMBER(RNDV_CANCEL)] = { .handle = rndv_handle_cancel },
	},
	.peer_init = rndv_recv_peer_init,
	.send = rndv_recv_progress,
	.peer_may_write = rndv_coop_recv_peer_may_write,
	.peer_failed = rndv_recv_peer_failed,
	.peer_awaited = rndv_recv_peer_awaited,
};

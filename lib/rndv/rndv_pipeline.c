// SPDX-License-Identifier: BSD-2-Clause
/* The receiver's side of a pipelined rendezvous, whose data comes through the ring as DATA records. */
#include "rndv/rndv_recv.h"

/* A sender that is making progress answers, and sends each next piece, well within this. */
#define PATIENCE_NS 20000
#define COPY_FRONT_CHUNK (RNDV_CHUNK_MAX / 2)
#define CACHED_FRONT_MAX (UINT64_C(1) << 20) /* of a buffer that is otherwise streamed */

bool rndv_pipeline_start(struct rndv_recv *recv)
{
	struct rndv_cts_pipeline cts = { recv->id, recv->length, recv->suspect, recv->unasked,
					 rndv_recv_turn(recv) };
	struct rndv_recv_peer *state = rndv_recv_peer(recv->peer);

	if (!peer_send_control(recv->peer, RNDV_CTS_PIPELINE, 0, &cts, sizeof(cts)))
		return false;
	recv->state = RNDV_PIPELINE;
	recv->path = MEMTUG_PATH_COPY;
	recv->back = recv->length;
	/* Or two sides that had once copied for themselves would keep each other at it. */
	state->silent_since = 0;
	list_append(&state->pipelines, &recv->pipeline);
	list_remove(&recv->node);
	if (recv->has_rkey)
		list_append(&state->readable, &recv->node);
	return true;
}

/* A sender that has sent everything needs no FIN. */
static void pipeline_finish_if_whole(struct rndv_recv *recv)
{
	if (recv->front < recv->back)
		return;
	if (recv->front < recv->length / 2)
		recv->path = MEMTUG_PATH_COPY;
	rndv_recv_finish(recv, 0, recv->back > 0);
}

/* A sender that sends no DATA because it is reading ours is not silent, and its credit shows that. */
static bool sender_is_silent(struct memtug_peer *peer)
{
	struct rndv_recv_peer *state = rndv_recv_peer(peer);
	uint64_t now = clock_now();

	if (state->silent_since && now - state->silent_since < PATIENCE_NS)
		return false;
	if (state->silent_since)
		fifo_refresh(&peer->link);
	if (state->silent_since && state->silent_credit == peer->link.credited)
		return true;
	state->silent_since = now;
	state->silent_credit = peer->link.credited;
	return false;
}

/* If the sender has fallen silent, copies one chunk from the front through its rkey. */
void rndv_pipeline_copy_front(struct memtug_peer *peer, int64_t *budget)
{
	struct rndv_recv_peer *state = rndv_recv_peer(peer);
	struct rndv_recv *recv = rndv_recv_of(state->readable.next);
	uint64_t length = min_u64(recv->back - recv->front, COPY_FRONT_CHUNK);
	int result;

	/* This counts as work even while it waits, since nothing would end a sleep. */
	budget_spend(budget, 0);
	if (!sender_is_silent(peer))
		return;
	budget_spend(budget, length);
	result = rndv_recv_copy(recv, recv->front, length);
	if (!result) {
		recv->front += length;
		pipeline_finish_if_whole(recv);
	} else if (rndv_recv_own_fault(recv, result)) {
		rndv_recv_finish(recv, result, true);
	} else {
		list_remove(&recv->node);
	}
}

static struct rndv_recv *pipeline_oldest(struct memtug_peer *peer)
{
	struct list *all = &rndv_recv_peer(peer)->pipelines;

	return list_empty(all) ? NULL : container_of(all->next, struct rndv_recv, pipeline);
}

/* No more DATA will come. The receive may have ended before, by a copy of its own. */
static void pipeline_stop(struct rndv_recv *recv, int err)
{
	list_remove(&recv->pipeline);
	if (recv->state == RNDV_ENDED)
		rndv_recv_put(recv);
	else
		rndv_recv_finish(recv, err, false);
}

enum rx_status rndv_handle_data(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rndv_recv *recv = pipeline_oldest(peer);
	bool streaming;

	if (!recv || !record->length || record->length > recv->back)
		return RX_CORRUPT;
	rndv_recv_peer(peer)->silent_since = 0;
	recv->back -= record->length;
	if (!recv->back)
		list_remove(&recv->pipeline);
	if (recv->state == RNDV_ENDED) {
		rndv_recv_put(recv);
		return RX_DONE;
	}
	streaming = recv->streaming && recv->back >= min_u64(recv->length / 2, CACHED_FRONT_MAX);
	buffer_write(recv->buffer, recv->back, record->data, record->length, streaming);
	pipeline_finish_if_whole(recv);
	return RX_DONE;
}

enum rx_status rndv_handle_data_end(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rndv_recv *recv = pipeline_oldest(peer);
	int32_t status;

	if (!recv || !read_once(&status, sizeof(status), record->data, record->length) ||
	    (status != -EFAULT && recv->state != RNDV_ENDED))
		return RX_CORRUPT;
	pipeline_stop(recv, -EREMOTEIO);
	return RX_DONE;
}

void rndv_pipeline_peer_failed(struct memtug_peer *peer)
{
	list_for_each(node, &rndv_recv_peer(peer)->pipelines)
		pipeline_stop(container_of(node, struct rndv_recv, pipeline), peer->link.error);
}

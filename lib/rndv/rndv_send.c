// SPDX-License-Identifier: BSD-2-Clause
/* The sender's side of a rendezvous: the RTS, the answers to it, and the pipeline's DATA. */
#include "core/server.h"
#include "rndv/rndv_coop.h"

static struct rndv_send *rndv_send_find(const struct memtug_peer *peer, uint64_t id)
{
	struct memtug_request *request = request_find(peer, id);

	return request ? container_of(request, struct rndv_send, request) : NULL;
}

static struct mem_span rndv_send_span(const struct rndv_send *send)
{
	return registry_span(&send->request.endpoint->registry, send->buffer->base,
			     send->buffer->length);
}

static void rndv_send_expose(struct rndv_send *send)
{
	struct channel *channel = send->request.peer->link.remote->channel;
	struct mem_span span = peer_exposed_span(send->request.peer, send->buffer->base,
						 send->buffer->length);

	if (!send->pin && channel)
		send->pin = channel_register_mr(channel, &span, send->via, &send->net_key);
}

static void rndv_send_unexpose(struct rndv_send *send)
{
	if (send->pin)
		net_mr_release(send->request.endpoint->host.net, send->pin);
	send->pin = NULL;
}

int rndv_send_register(struct rndv_send *send, unsigned int flags)
{
	bool trusted = send->request.peer->link.trusted;
	int err;

	if (send->region || send->buffer->runs)
		return 0;
	/* Only the copy path serves another user. */
	if (send->request.peer->link.foreign)
		return (flags & BUFFER_PROBED) &&
				       buffer_is_bad(send->buffer, send->buffer->length, false) ?
			       -EFAULT :
			       0;
	if (send->request.peer->link.remote) {
		rndv_send_expose(send);
		return 0;
	}
	err = registry_add_buffer(&send->request.endpoint->registry, send->buffer->base,
				  send->buffer->length, flags | (trusted ? 0 : BUFFER_EXACT),
				  &send->region);
	/* Only the module can serve an untrusted peer a single copy. */
	if (!err && !trusted && !send->region->key.cookie) {
		registry_remove(send->region);
		send->region = NULL;
	}
	return err == -EFAULT ? err : 0;
}

uint32_t rndv_send_pack_rts(const struct rndv_send *send, struct rndv_rts *rts)
{
	rts->id = request_next_id(&send->request);
	rts->length = send->buffer->length;
	rts->optional = send->optional;
	if (send->pin) {
		rts->net_key = send->net_key;
		return offsetof(struct rndv_rts, net_key) + sizeof(rts->net_key);
	}
	if (!send->region)
		return offsetof(struct rndv_rts, key);
	rts->key = send->region->key;
	return sizeof(*rts);
}

void rndv_send_rts_sent(struct rndv_send *send)
{
	request_take_id(&send->request);
	send->matched = send->cancelling = send->revoked = send->stopped = false;
	send->wanted = send->sent = 0;
	list_init(&send->due);

	/*
	 * A provider that met a bad address half-way would lose its place in the connection. So look,
	 * while the RTS is on its way. The read then fails, and the pipeline that follows says why.
	 */
	if (send->pin && !rndv_send_span(send).enclosing &&
	    buffer_is_bad(send->buffer, send->buffer->length, false))
		rndv_send_unexpose(send);
}

static void rndv_send_schedule(struct rndv_send *send)
{
	list_append(&rndv_send_peer(send->request.peer)->due, &send->due);
	peer_schedule_send(send->request.peer);
}

int rndv_send_cancel(struct rndv_send *send)
{
	if (send->matched)
		return fail(-EALREADY, "the message has matched a receive");
	if (!send->cancelling)
		rndv_send_schedule(send);
	send->cancelling = true;
	return 0;
}

static void rndv_send_stop_coop(struct rndv_send *send)
{
	struct rndv_send_peer *state = rndv_send_peer(send->request.peer);

	if (state->coop && state->coop->send == send)
		rndv_coop_send_stop(state);
}

static bool rndv_send_revoke_remote(struct rndv_send *send)
{
	struct channel *channel = send->request.peer->link.remote->channel;

	if (send->request.id && (!channel || !channel_revoke_rkey(channel, &send->net_key)))
		return false;
	rndv_send_unexpose(send);
	return true;
}

bool rndv_send_revoke(struct rndv_send *send)
{
	struct memtug_region *region = send->region;

	if (!region)
		return !send->pin || rndv_send_revoke_remote(send);
	rndv_send_stop_coop(send);
	/* A receiver that cannot read the token would not see that the region has gone. */
	if (region->cached)
		rcache_revoke(&region->registry->rcache, region->cached);
	registry_remove(region);
	send->region = NULL;
	send->revoked = true;
	return true;
}

void rndv_send_release(struct rndv_send *send)
{
	if (send->request.id) {
		send->request.id = 0;
		list_remove(&send->due);
		rndv_send_stop_coop(send);
	}
	if (send->region)
		registry_remove(send->region);
	rndv_send_unexpose(send);
}

static bool rndv_send_data(struct rndv_send *send, int64_t *budget)
{
	struct memtug_peer *peer = send->request.peer;

	link_via(&peer->link, send->via);
	if (!peer_send_piece_backward(peer, RNDV_DATA, send->buffer, &send->sent, send->wanted,
				      budget))
		return false;
	/* A peer that is reading this has no time to send DATA of its own, and is not silent. */
	rndv_recv_peer(peer)->silent_since = 0;
	if (send->sent == send->wanted)
		request_end(&send->request, 0);
	return true;
}

/* Sends the record that is due for the request. Returns false if there is no room. */
static bool rndv_send_due(struct rndv_send *send, int64_t *budget)
{
	struct memtug_request *request = &send->request;

	if (!send->wanted) {
		if (!peer_send_control(request->peer, RNDV_CANCEL, 0, &request->id,
				       sizeof(request->id)))
			return false;
		list_remove(&send->due);
	} else if (send->stopped) {
		if (!peer_send_control(request->peer, RNDV_DATA_END, 0, &send->outcome,
				       sizeof(send->outcome)))
			return false;
		request_end(request, send->outcome);
	} else {
		return rndv_send_data(send, budget);
	}
	budget_spend(budget, 0);
	return true;
}

static bool rndv_send_progress(struct memtug_peer *peer, int64_t *budget)
{
	struct rndv_send_peer *state = rndv_send_peer(peer);

	while (*budget > 0 && !list_empty(&state->due) &&
	       rndv_send_due(container_of(state->due.next, struct rndv_send, due), budget))
		;
	if (state->coop)
		rndv_coop_send_progress(peer, budget);
	return list_empty(&state->due) && !state->coop;
}

static enum rx_status rndv_handle_cts_coop(struct memtug_peer *peer,
					   const struct ring_record *record)
{
	struct rndv_cts_coop cts;
	struct rndv_send *send;

	if (!read_once(&cts, sizeof(cts), record->data, record->length))
		return RX_CORRUPT;
	send = rndv_send_find(peer, cts.id);
	if (!send || !(send->region || send->revoked) || send->wanted || !cts.key.length ||
	    cts.key.length > send->buffer->length || !cts.chunk ||
	    cts.key.length / cts.chunk >= CLAIM_CHUNKS_MAX ||
	    !(cts.key.access & MEMTUG_ACCESS_WRITE))
		return RX_CORRUPT;
	send->matched = true;
	if (send->region)
		rndv_coop_send_start(send, &cts);
	return RX_DONE;
}

static void rndv_send_stop_pipeline(struct rndv_send *send, int outcome)
{
	send->stopped = true;
	send->outcome = outcome;
}

static enum rx_status rndv_handle_cts_pipeline(struct memtug_peer *peer,
					       const struct ring_record *record)
{
	struct rndv_cts_pipeline cts;
	struct rndv_send *send;

	if (!read_once(&cts, sizeof(cts), record->data, record->length))
		return RX_CORRUPT;
	send = rndv_send_find(peer, cts.id);
	if (!send || send->wanted || !cts.length || cts.length > send->buffer->length)
		return RX_CORRUPT;
	send->matched = true;
	send->wanted = cts.length;
	rndv_send_peer(peer)->unasked = cts.unasked;
	rndv_follow_turn(peer, cts.turn);
	rndv_send_stop_coop(send);
	/* A buffer from the registration cache may have been unmapped since it was looked at. */
	if ((cts.suspect || (send->region && send->region->cached) ||
	     (peer->link.remote && rndv_wants_rkey(peer, cts.length))) &&
	    buffer_is_bad(send->buffer, cts.length, false))
		rndv_send_stop_pipeline(send, -EFAULT);
	rndv_send_schedule(send);
	return RX_DONE;
}

/* The status is the peer's word, so only those that it can have cause for reach the user. */
static int rndv_fin_status(const struct rndv_send *send, int status)
{
	if (!status || status == -ENOMEM || status == -EFAULT || status == -ECONNRESET ||
	    (status == -ECANCELED && send->cancelling))
		return status;
	return -EIO;
}

static enum rx_status rndv_handle_fin(struct memtug_peer *peer, const struct ring_record *record)
{
	struct rndv_send *send;
	struct rndv_fin fin;

	if (!read_once(&fin, sizeof(fin), record->data, record->length))
		return RX_CORRUPT;
	rndv_follow_turn(peer, fin.turn);
	/* It may have crossed the last DATA, which ended the request. */
	send = rndv_send_find(peer, fin.id);
	if (send && !send->wanted)
		request_end(&send->request, rndv_fin_status(send, fin.status));
	else if (send && !send->stopped)
		rndv_send_stop_pipeline(send, 0);
	return RX_DONE;
}

static void rndv_send_peer_init(struct memtug_peer *peer)
{
	list_init(&rndv_send_peer(peer)->waiting);
	list_init(&rndv_send_peer(peer)->due);
}

static void rndv_send_peer_failed(struct memtug_peer *peer)
{
	struct rndv_send_peer *state = rndv_send_peer(peer);

	/* A pipeline that was stopped has its outcome, and only waited to tell the peer. */
	list_for_each(node, &state->due) {
		struct rndv_send *send = container_of(node, struct rndv_send, due);

		if (send->stopped)
			request_end(&send->request, send->outcome);
	}
	requests_end_all(&state->waiting, peer->link.error);
}

/* The oldest that waits for a CTS or a FIN is on one list, or else at the head of the queue. */
static uint64_t rndv_send_peer_awaited(struct memtug_peer *peer)
{
	struct rndv_send_peer *state = rndv_send_peer(peer);
	const struct list *oldest = list_empty(&state->waiting) ? &peer->queue : &state->waiting;
	const struct rndv_send *send;

	if (list_empty(oldest) || !request_of(oldest->next)->id)
		return 0;
	send = container_of(oldest->next, struct rndv_send, request.node);
	/* It may be waiting for its turn. */
	if (list_linked(&send->due))
		send = container_of(state->due.next, struct rndv_send, due);
	return send->request.id + send->sent / PROGRESS_UNIT;
}

const struct protocol rndv_send_protocol = {
	.number = RNDV_SEND_PROTOCOL,
	.peer_size = sizeof(struct rndv_send_peer),
	.records = {
		[RECORD_NUMBER(RNDV_CTS_COOP)] = { .handle = rndv_handle_cts_coop },
		[RECORD_NUMBER(RNDV_CTS_PIPELINE)] = { .handle = rndv_handle_cts_pipeline },
		[RECORD_NUMBER(RNDV_FIN)] = { .handle = rndv_handle_fin },
	},
	.peer_init = rndv_send_peer_init,
	.send = rndv_send_progress,
	.peer_failed = rndv_send_peer_failed,
	.peer_awaited = rndv_send_peer_awaited,
	.blocks_queue = true,
};

// SPDX-License-Identifier: BSD-2-Clause
/* Receiving active messages, and running their handlers. */
#include <stdlib.h>

#include "msg/am.h"

struct am_handler {
	memtug_handler_fn fn;
	void *arg;
};

/* Kept from the last long message, so that the next takes no page faults. */
struct spare_buffer {
	char *data;
	uint64_t size;
	bool used; /* since the last housekeeping */
};

struct am_endpoint {
	struct am_handler handlers[MEMTUG_AM_IDS];
	bool in_place[MEMTUG_AM_IDS];
	bool warned[MEMTUG_AM_IDS]; /* of a message that waits for the handler */
	struct spare_buffer spare;
};

static struct am_endpoint *am_endpoint(const struct memtug_endpoint *endpoint)
{
	return endpoint->state[AM_PROTOCOL];
}

static enum rx_status am_run_handler(struct memtug_peer *peer, uint8_t id, const void *data,
				     uint64_t length)
{
	struct am_endpoint *am = am_endpoint(peer->endpoint);
	struct am_handler handler = am->handlers[id];
	unsigned int depth;

	if (!handler.fn) {
		if (!am->warned[id])
			log_print(&peer->endpoint->config.log, MEMTUG_LOG_WARNING,
				  "a message waits for a handler with id %u", id);
		am->warned[id] = true;
		return RX_RETRY;
	}
	peer->known = true;
	depth = endpoint_drop_lock(peer->endpoint);
	handler.fn(peer, data, length, handler.arg);
	endpoint_retake_lock(peer->endpoint, depth);
	return RX_DONE;
}

static enum rx_status am_handle_eager(struct memtug_peer *peer, const struct ring_record *record)
{
	return am_run_handler(peer, record->id, record->data, record->length);
}

/*
 * For an endpoint that has no lock to drop. It takes one message a call: a loop here would need more
 * registers saved than it spares, and a lone message would pay for that.
 */
static int am_handle_fast(struct memtug_peer *peer, uint8_t id, uint32_t length, int most)
{
	const struct am_handler *handler = &am_endpoint(peer->endpoint)->handlers[id];
	struct ring_record record = { .cells = ring_cells(length) };

	if (unlikely(peer->endpoint->lock || !handler->fn ||
		     !ring_holds(&peer->link.rx, record.cells)))
		return 0;
	peer->known = true;
	handler->fn(peer, ring_payload(&peer->link.rx), length, handler->arg);
	fifo_consume_inline(&peer->link, &record);
	return 1;
}

static void spare_free(struct spare_buffer *spare)
{
	free(spare->data);
	*spare = (struct spare_buffer){ 0 };
}

static bool am_take_buffer(struct am_peer *state, struct spare_buffer *spare, uint64_t length)
{
	char *data = spare->data;
	uint64_t size = spare->size;

	if (length <= size) {
		*spare = (struct spare_buffer){ 0 };
	} else {
		data = length <= PTRDIFF_MAX ? malloc(length) : NULL;
		size = length;
	}
	if (!data)
		return false;
	state->buffer = (struct buffer){ data, length, NULL };
	state->capacity = size;
	return true;
}

/* The larger one stays, but only for as long as messages come that are near its size. */
static void am_return_buffer(const struct am_peer *state, struct spare_buffer *spare)
{
	if (state->capacity <= spare->size) {
		free(state->buffer.base);
		return;
	}
	free(spare->data);
	*spare = (struct spare_buffer){ state->buffer.base, state->capacity,
					state->buffer.length >= state->capacity / 4 };
}

/* Returns 0 unless the message lies in a buffer that its sender may have taken back. */
static int am_check_in_place(const struct am_peer *state)
{
	return state->capacity ? 0 : rndv_recv_check_mapped(state->rndv);
}

/* Lets go of the peer's long message, to which nothing is being copied. */
static void am_release(struct memtug_peer *peer)
{
	struct am_peer *state = am_peer(peer);

	if (state->rndv)
		rndv_recv_release(state->rndv, am_check_in_place(state));
	if (state->capacity)
		am_return_buffer(state, &am_endpoint(peer->endpoint)->spare);
	*state = (struct am_peer){ .reserved_length = state->reserved_length };
	peer->deferred = NULL;
}

static enum rx_status am_deliver(struct memtug_peer *peer)
{
	const struct am_peer *state = am_peer(peer);

	if (!am_check_in_place(state) &&
	    am_run_handler(peer, state->id, state->buffer.base, state->buffer.length) == RX_RETRY)
		return RX_RETRY;
	am_release(peer);
	return RX_DONE;
}

/* This may come in the middle of sending, where a handler must not run. */
static void am_arrived(void *owner, int status, enum memtug_path path)
{
	struct memtug_peer *peer = owner;

	am_peer(peer)->rndv = NULL;
	peer->deferred = am_deliver;
	link_activate(&peer->link);
	if (status)
		am_release(peer);
}

/* Returns whether the handler can have the message where it lies. */
static bool am_match_in_place(struct memtug_peer *peer, struct rndv_recv *rndv)
{
	struct am_peer *state = am_peer(peer);
	const void *data;

	if (!rndv->has_rkey || !am_endpoint(peer->endpoint)->in_place[state->id] ||
	    rndv->source->key.address % 8)
		return false;
	data = rndv_recv_map(rndv);
	if (!data || (uintptr_t)data % 8)
		return false;
	state->buffer = (struct buffer){ (char *)data, rndv->message_length, NULL };
	state->rndv = rndv;
	rndv_recv_set_owner(rndv, am_arrived, peer);
	rndv_recv_match(rndv);
	peer->deferred = am_deliver;
	return true;
}

static enum rx_status am_match(struct memtug_peer *peer, const struct msg_header *header,
			       struct rndv_recv *rndv)
{
	struct am_peer *state = am_peer(peer);

	if (state->buffer.length || !header->length ||
	    (rndv && !rndv->has_rkey && !rndv->net_key.conduit))
		return RX_CORRUPT;
	state->id = header->id;
	if (rndv && am_match_in_place(peer, rndv))
		return RX_DONE;
	if (am_take_buffer(state, &am_endpoint(peer->endpoint)->spare, header->length)) {
		state->rndv = rndv;
		msg_receive(peer, rndv, &state->buffer, am_arrived, peer);
	} else if (rndv) {
		rndv_recv_release(rndv, -ENOMEM);
	} else {
		/* The sender will count it as sent, so it cannot be dropped quietly. */
		link_fail(&peer->link, fail(-ENOMEM, "no memory for a message of %ju bytes",
					    (uintmax_t)header->length));
	}
	return RX_DONE;
}

static enum rx_status am_handle_first(struct memtug_peer *peer, const struct ring_record *record)
{
	return msg_handle_first(peer, record, am_match);
}

static enum rx_status am_handle_rts(struct memtug_peer *peer, const struct ring_record *record)
{
	return msg_handle_rts(peer, record, am_match);
}

static void am_peer_failed(struct memtug_peer *peer)
{
	if (peer->link.rx_closed && !am_peer(peer)->rndv)
		am_release(peer);
}

static void am_housekeeping(struct memtug_endpoint *endpoint)
{
	struct spare_buffer *spare = &am_endpoint(endpoint)->spare;

	if (!spare->used)
		spare_free(spare);
	spare->used = false;
}

static void am_destroy(struct memtug_endpoint *endpoint)
{
	spare_free(&am_endpoint(endpoint)->spare);
}

const struct protocol am_protocol = {
	.number = AM_PROTOCOL,
	.endpoint_size = sizeof(struct am_endpoint),
	.peer_size = sizeof(struct am_peer),
	.records = {
		[MSG_EAGER] = { .handle = am_handle_eager, .handle_batch = am_handle_fast,
				.outlives_sender = true },
		[MSG_FIRST] = { .handle = am_handle_first, .outlives_sender = true },
		[MSG_RTS] = { .handle = am_handle_rts },
	},
	.housekeeping = am_housekeeping,
	.destroy = am_destroy,
	.peer_failed = am_peer_failed,
};

int memtug_am_set_handler(struct memtug_endpoint *endpoint, unsigned int id,
			  memtug_handler_fn handler, void *arg)
{
	if (!endpoint)
		return fail_null("endpoint");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	guard_endpoint(endpoint);
	am_endpoint(endpoint)->handlers[id] = (struct am_handler){ handler, arg };
	am_endpoint(endpoint)->warned[id] = false;
	endpoint->events++;
	return 0;
}

int memtug_am_set_flags(struct memtug_endpoint *endpoint, unsigned int id, unsigned int flags)
{
	if (!endpoint)
		return fail_null("endpoint");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	if (flags & ~MEMTUG_AM_IN_PLACE)
		return fail(-EINVAL, "handler flags %#x are unknown", flags);
	guard_endpoint(endpoint);
	am_endpoint(endpoint)->in_place[id] = flags & MEMTUG_AM_IN_PLACE;
	return 0;
}

int memtug_am_check(struct memtug_peer *peer)
{
	const struct am_peer *state;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint);
	state = am_peer(peer);
	if (!state->rndv || state->capacity)
		return 0;
	return am_check_in_place(state) ?: 1;
}

// SPDX-License-Identifier: BSD-2-Clause
/* Receiving active messages, and running their handlers. */
#include <stdlib.h>

#include "core/server.h"
#include "msg/am.h"

#define SHORT_COPY_MAX 512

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
	struct list waiting; /* peers that have messages with no handler */
	uint64_t unhandled_bytes;
};

struct am_unhandled {
	struct list node;
	uint64_t length;
	uint8_t id;
	char data[] __attribute__((aligned(8)));
};

static struct am_endpoint *am_endpoint(const struct memtug_endpoint *endpoint)
{
	return endpoint->state[AM_PROTOCOL];
}

/* With malloc's own header and rounding. */
static uint64_t am_guarded_cost(uint64_t length)
{
	return sizeof(struct am_unhandled) + length + 2 * sizeof(size_t);
}

static bool am_may_keep(struct memtug_peer *peer)
{
	if (peer->link.guarded)
		return guard_may_hold(peer);
	return peer->link.gone || am_endpoint(peer->endpoint)->unhandled_bytes <=
					  peer->endpoint->config.unexpected_limit;
}

/*
 * Past unexpected_limit it stays where it is, and holds back what its sender sent after it. A sender
 * that has gone cannot be held up, and has left no more than a ring and its fragments.
 */
static enum rx_status am_keep_unhandled(struct memtug_peer *peer, uint8_t id, const void *data,
					uint64_t length)
{
	struct am_endpoint *am = am_endpoint(peer->endpoint);
	struct am_peer *state = am_peer(peer);
	struct am_unhandled *message;

	if (peer->endpoint->closing)
		return RX_DONE;
	if (!am->warned[id])
		log_print(&peer->endpoint->config.log, MEMTUG_LOG_WARNING,
			  "a message waits for a handler with id %u", id);
	am->warned[id] = true;
	if (!am_may_keep(peer))
		return RX_RETRY;
	message = malloc(sizeof(*message) + length);
	if (!message)
		return RX_RETRY;
	*message = (struct am_unhandled){ .length = length, .id = id };
	copy_bytes(message->data, data, length);
	if (peer->link.guarded)
		guard_charge(peer, am_guarded_cost(length));
	else
		am->unhandled_bytes += sizeof(*message) + length;
	list_insert(&state->unhandled, &message->node);
	list_include(&am->waiting, &state->waiting);
	return RX_DONE;
}

static void am_free_unhandled(struct memtug_peer *peer, struct am_unhandled *message)
{
	if (peer->link.guarded)
		guard_uncharge(peer, am_guarded_cost(message->length));
	else
		am_endpoint(peer->endpoint)->unhandled_bytes -= sizeof(*message) + message->length;
	if (am_peer(peer)->next_unhandled == &message->node)
		am_peer(peer)->next_unhandled = message->node.next;
	list_remove(&message->node);
	free(message);
	if (list_empty(&am_peer(peer)->unhandled)) {
		list_remove(&am_peer(peer)->waiting);
		peer_release(peer);
	}
}

static enum rx_status am_run_handler(struct memtug_peer *peer, uint8_t id, const void *data,
				     uint64_t length)
{
	struct am_handler handler = am_endpoint(peer->endpoint)->handlers[id];
	unsigned int depth;

	if (!handler.fn)
		return am_keep_unhandled(peer, id, data, length);
	peer->known = true;
	depth = endpoint_drop_lock(peer->endpoint);
	handler.fn(peer, data, length, handler.arg);
	endpoint_retake_lock(peer->endpoint, depth);
	return RX_DONE;
}

/* Delivers the oldest message that has been given a handler. Returns false if there is none. */
static bool am_deliver_unhandled(struct memtug_peer *peer)
{
	struct am_peer *state = am_peer(peer);

	for (; state->next_unhandled != &state->unhandled;
	     state->next_unhandled = state->next_unhandled->next) {
		struct am_unhandled *message = container_of(state->next_unhandled,
							    struct am_unhandled, node);

		if (am_endpoint(peer->endpoint)->handlers[message->id].fn) {
			am_run_handler(peer, message->id, message->data, message->length);
			am_free_unhandled(peer, message);
			return true;
		}
	}
	return false;
}

/* A hostile sender could change a message in its ring after the handler has checked it. */
static noinline enum rx_status am_handle_copy(struct memtug_peer *peer,
					      const struct ring_record *record)
{
	uint64_t short_copy[SHORT_COPY_MAX / sizeof(uint64_t)];
	void *copy = record->length <= sizeof(short_copy) ? short_copy : malloc(record->length);
	enum rx_status rx;

	if (!copy)
		return RX_RETRY;
	read_once(copy, record->length, record->data, record->length);
	rx = am_run_handler(peer, record->id, copy, record->length);
	if (copy != short_copy)
		free(copy);
	return rx;
}

static enum rx_status am_handle_eager(struct memtug_peer *peer, const struct ring_record *record)
{
	if (unlikely(peer->link.guarded))
		return am_handle_copy(peer, record);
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
	if (state->capacity && peer->link.guarded)
		peer->client->user->arriving -= state->buffer.length;
	if (state->capacity)
		am_return_buffer(state, &am_endpoint(peer->endpoint)->spare);
	state->buffer.length = state->capacity = 0;
	state->rndv = NULL;
	state->arrived = false;
}

/* The peer's deferred work: messages that have been waiting for a handler, then a long one. */
static enum rx_status am_deliver(struct memtug_peer *peer)
{
	const struct am_peer *state = am_peer(peer);
	struct list *last = state->unhandled.prev;

	if (am_deliver_unhandled(peer))
		return RX_DONE;
	if (state->arrived) {
		if (!am_check_in_place(state) && am_run_handler(peer, state->id, state->buffer.base,
								state->buffer.length) == RX_RETRY)
			return RX_RETRY;
		/* The copy may have been made from a buffer that its sender had taken back. */
		if (last != state->unhandled.prev && am_check_in_place(state))
			am_free_unhandled(peer, container_of(state->unhandled.prev,
							     struct am_unhandled, node));
		am_release(peer);
	}
	if (state->next_unhandled == &state->unhandled)
		peer->deferred = NULL;
	return RX_DONE;
}

static void am_defer(struct memtug_peer *peer)
{
	peer->deferred = am_deliver;
	link_activate(&peer->link);
}

/* This may come in the middle of sending, where a handler must not run. */
static void am_arrived(void *owner, int status, enum memtug_path path)
{
	struct memtug_peer *peer = owner;

	am_peer(peer)->rndv = NULL;
	am_peer(peer)->arrived = true;
	if (status)
		am_release(peer);
	else
		am_defer(peer);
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
	state->arrived = true;
	am_defer(peer);
	return true;
}

/* A guarded client's long message stays with it until it has a handler, and its user has room. */
static bool am_must_wait(const struct memtug_peer *peer, const struct msg_header *header)
{
	uint64_t arriving = peer->client->user->arriving;

	if (header->length > MSG_FRAGMENTED_MAX &&
	    !am_endpoint(peer->endpoint)->handlers[header->id].fn)
		return true;
	return arriving && arriving + header->length > guard_max_message(peer);
}

static enum rx_status am_match(struct memtug_peer *peer, const struct msg_header *header,
			       struct rndv_recv *rndv)
{
	struct am_peer *state = am_peer(peer);

	if (state->buffer.length || !header->length ||
	    (rndv && !rndv->has_rkey && !rndv->net_key.conduit &&
	     header->length <= MSG_FRAGMENTED_MAX))
		return RX_CORRUPT;
	/* No handler will run, and the sender can still be told. */
	if (rndv && peer->endpoint->closing) {
		rndv_recv_release(rndv, -ECONNRESET);
		return RX_DONE;
	}
	if (rndv && peer->link.guarded && header->length > guard_max_message(peer)) {
		rndv_recv_release(rndv, -ENOMEM);
		return RX_DONE;
	}
	if (peer->link.guarded && am_must_wait(peer, header))
		return RX_RETRY;
	state->id = header->id;
	if (rndv && am_match_in_place(peer, rndv))
		return RX_DONE;
	if (am_take_buffer(state, &am_endpoint(peer->endpoint)->spare, header->length)) {
		if (peer->link.guarded)
			peer->client->user->arriving += header->length;
		state->rndv = rndv;
		msg_receive(peer, rndv, &state->buffer, am_arrived, peer);
	} else if (rndv) {
		rndv_recv_release(rndv, -ENOMEM);
	} else {
		/* Its send may have ended already, so it waits in the ring until there is memory. */
		return RX_RETRY;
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

static void am_peer_init(struct memtug_peer *peer)
{
	struct am_peer *state = am_peer(peer);

	state->peer = peer;
	list_init(&state->unhandled);
	list_init(&state->waiting);
	state->next_unhandled = &state->unhandled;
}

static bool am_peer_in_use(struct memtug_peer *peer)
{
	return !list_empty(&am_peer(peer)->unhandled);
}

static void am_peer_failed(struct memtug_peer *peer)
{
	if (peer->link.rx_closed && !am_peer(peer)->rndv)
		am_release(peer);
}

static void am_peer_discard(struct memtug_peer *peer)
{
	list_for_each(node, &am_peer(peer)->unhandled)
		am_free_unhandled(peer, container_of(node, struct am_unhandled, node));
}

/* Messages that wait for a handler keep the peer, and bring its handle back with them. */
static void am_peer_removed(struct memtug_peer *peer)
{
	struct am_peer *state = am_peer(peer);

	if (peer->endpoint->closed)
		am_peer_discard(peer);
	free(state->room);
	state->room = NULL;
	state->room_size = 0;
	state->reserved = false;
}

static void am_init(struct memtug_endpoint *endpoint)
{
	list_init(&am_endpoint(endpoint)->waiting);
}

static void am_closing(struct memtug_endpoint *endpoint)
{
	struct am_endpoint *am = am_endpoint(endpoint);

	memset(am->handlers, 0, sizeof(am->handlers));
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
				.outlives_sender = true, .starts_message = true },
		[MSG_FIRST] = { .handle = am_handle_first, .outlives_sender = true,
				.starts_message = true },
		[MSG_RTS] = { .handle = am_handle_rts, .starts_message = true },
	},
	.init = am_init,
	.closing = am_closing,
	.housekeeping = am_housekeeping,
	.destroy = am_destroy,
	.peer_init = am_peer_init,
	.peer_in_use = am_peer_in_use,
	.peer_failed = am_peer_failed,
	.peer_removed = am_peer_removed,
	.peer_discard = am_peer_discard,
};

int memtug_am_set_handler(struct memtug_endpoint *endpoint, unsigned int id,
			  memtug_handler_fn handler, void *arg)
{
	struct am_endpoint *am;

	if (!endpoint)
		return fail_null("endpoint");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	guard_endpoint(endpoint, return fail_inherited());
	am = am_endpoint(endpoint);
	endpoint->handlers += !!handler - !!am->handlers[id].fn;
	am->handlers[id] = (struct am_handler){ handler, arg };
	am->warned[id] = false;
	list_for_each(node, &am->waiting) {
		struct am_peer *state = container_of(node, struct am_peer, waiting);

		state->next_unhandled = state->unhandled.next;
		am_defer(state->peer);
	}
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
	guard_endpoint(endpoint, return fail_inherited());
	am_endpoint(endpoint)->in_place[id] = flags & MEMTUG_AM_IN_PLACE;
	return 0;
}

int memtug_am_check(struct memtug_peer *peer)
{
	const struct am_peer *state;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	state = am_peer(peer);
	if (!state->rndv || state->capacity)
		return 0;
	return am_check_in_place(state) ?: 1;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Bringing a message and its receive together, whichever came first.
 *
 * A record for which there is no memory stays in the ring, and is tried again.
 *
 * Cost rule: a whole message that matches the first posted receive takes no allocation and no hash.
 */
#include "core/hooks.h"
#include "msg/tag.h"

static force_inline void fill(struct memtug_envelope *envelope, struct memtug_peer *peer,
			      const struct label *label)
{
	uint32_t size = envelope->size;

	*envelope = (struct memtug_envelope){
		.size = size,
		.flags = label->id & TAGGED_IMMEDIATE ? MEMTUG_ENVELOPE_IMMEDIATE : 0,
		.peer = peer,
		.tag = label->tag,
		.immediate = label->immediate,
		.length = label->length,
		.path = MEMTUG_PATH_COPY,
	};
	if (unlikely(size > sizeof(*envelope)))
		memset(envelope + 1, 0, size - sizeof(*envelope));
}

void envelope_fill(struct memtug_envelope *envelope, struct memtug_peer *peer,
		   const struct label *label)
{
	fill(envelope, peer, label);
}

static force_inline void match(struct memtug_request *request, struct memtug_peer *peer,
			       const struct label *label)
{
	struct incoming *receive = &request->receive;

	receive->matched = true;
	receive->length = label->length;
	if (receive->envelope)
		fill(receive->envelope, peer, label);
}

/* For a receive that stays live after its match. */
static void unpost(struct space *space, struct memtug_request *request)
{
	list_remove(&request->node);
	if (request->receive.entry)
		posted_unindex(&space->posted, request);
}

/* The buffer has all of the message that fits. */
static force_inline void finish(struct memtug_request *request)
{
	const struct incoming *receive = &request->receive;

	if (receive->envelope)
		receive->envelope->received = min_u64(receive->length, receive->buffer.length);
	request_end(request, receive->length > receive->buffer.length ? -EMSGSIZE : 0);
}

static force_inline void store(const struct buffer *buffer, const void *data, uint64_t length)
{
	if (likely(!buffer->runs))
		copy_payload(buffer->base, data, min_u64(length, buffer->length));
	else
		buffer_write(buffer, 0, data, length, false);
}

/* Finds the label's space, and the receive that waits for it or else null. */
static force_inline enum rx_status look_up(struct memtug_peer *peer, const struct label *label,
					 struct space **space, struct memtug_request **request)
{
	if (unlikely(label_space(label) >= SPACES || peer->arrival.length))
		return RX_CORRUPT;
	*space = space_get(peer->endpoint->tagged, label_space(label));
	if (unlikely(!*space))
		return RX_RETRY;
	*request = posted_find(&(*space)->posted, peer, label->tag);
	peer->known = true;
	return RX_DONE;
}

static noinline enum rx_status keep_whole(struct memtug_peer *peer, struct space *space,
					struct label label, const void *data)
{
	struct memtug_claim *message = unexpected_add(peer, &space->unexpected, &label, NULL);

	if (!message)
		return RX_RETRY;
	memcpy(message->data, data, label.length);
	return RX_DONE;
}

enum rx_status tagged_take_whole(struct memtug_peer *peer, const struct ring_record *record)
{
	struct memtug_request *request;
	enum rx_status rx;
	struct space *space;
	struct label label;

	if (unlikely(!label_read(&label, record)))
		return RX_CORRUPT;
	rx = look_up(peer, &label, &space, &request);
	if (unlikely(rx != RX_DONE))
		return rx;
	if (unlikely(!request))
		return keep_whole(peer, space, label, record->data);
	match(request, peer, &label);
	store(&request->receive.buffer, record->data, label.length);
	finish(request);
	return RX_DONE;
}

/* Ends a receive with a whole message, if that is all it takes. The caller unlinks the receive. */
static force_inline bool take_simply(struct memtug_peer *peer, const struct ring_record *record,
				     struct memtug_request *request)
{
	const struct incoming *receive = &request->receive;
	struct label label;

	if (unlikely(!label_read(&label, record) ||
		     !pattern_matches(&receive->pattern, peer, label.tag) || receive->buffer.runs ||
		     label.length > receive->buffer.length))
		return false;
	copy_payload(receive->buffer.base, record->data, label.length);
	if (receive->envelope) {
		fill(receive->envelope, peer, &label);
		receive->envelope->received = label.length;
	}
	request_succeed(request);
	return true;
}

static force_inline bool peek_whole(const struct ring_reader *rx, uint8_t id, bool one_cell,
				    struct ring_record *record)
{
	if (one_cell)
		return ring_peek_short(rx, RECORD_TAGGED, id, record);
	return ring_peek(rx, record) > 0 && record->kind == RECORD_TAGGED && record->id == id;
}

/* The ring and the queue are written once, at the end, so that the loop keeps them in registers. */
static force_inline int take_run(struct memtug_peer *peer, uint8_t id, bool one_cell, int most)
{
	unsigned int number = label_space(&(struct label){ .id = id });
	struct space *space = number < SPACES ? peer->endpoint->tagged->spaces[number] : NULL;
	struct ring_reader rx = peer->link.rx;
	struct ring_record record;
	struct list *node;
	int count = 0;

	if (unlikely(!space || peer->arrival.length || !list_empty(&space->posted.indexed)))
		return 0;
	for (node = space->posted.fresh.next; node != &space->posted.fresh && count < most;
	     count++) {
		struct list *next = node->next;

		if (!peek_whole(&rx, id, one_cell, &record))
			break;
		fifo_read_ahead(&rx, count);
		if (!take_simply(peer, &record, request_of(node)))
			break;
		ring_consume(&rx, &record);
		node = next;
		/* The writer may be waiting for credit. */
		if (!one_cell && !ring_before(rx.tail, peer->link.return_at))
			most = 0;
	}
	list_drop_before(&space->posted.fresh, node);
	fifo_consume_inline(&peer->link,
			    &(struct ring_record){ .cells = rx.tail - peer->link.rx.tail });
	peer->known |= count;
	return count;
}

static noinline int take_long_run(struct memtug_peer *peer, uint8_t id, int most)
{
	return take_run(peer, id, false, most);
}

int tagged_take_run(struct memtug_peer *peer, const struct ring_record *first, int most)
{
	if (first->length > RING_SHORT_MAX)
		return take_long_run(peer, first->id, most);
	return take_run(peer, first->id, true, most);
}

enum rx_status tagged_take_begin(struct memtug_peer *peer, const struct ring_record *record)
{
	struct tagged_arrival arrival = { 0 };
	struct tagged_record begin;
	enum rx_status rx;
	struct space *space;
	struct label label;

	if (!read_once(&begin, sizeof(begin), record->data, record->length) || !begin.length ||
	    begin.length > TAGGED_PARTS_MAX)
		return RX_CORRUPT;
	label = (struct label){ begin.tag, begin.immediate, begin.length, record->id };
	rx = look_up(peer, &label, &space, &arrival.receive);
	if (rx != RX_DONE)
		return rx;
	if (arrival.receive) {
		unpost(space, arrival.receive);
		match(arrival.receive, peer, &label);
	} else {
		arrival.message = unexpected_add(peer, &space->unexpected, &label, NULL);
		if (!arrival.message)
			return RX_RETRY;
	}
	arrival.length = begin.length;
	peer->arrival = arrival;
	return RX_DONE;
}

enum rx_status tagged_take_part(struct memtug_peer *peer, const struct ring_record *record)
{
	struct tagged_arrival *arrival = &peer->arrival;

	if (!record->length || record->length > arrival->length - arrival->filled)
		return RX_CORRUPT;
	if (arrival->receive)
		buffer_write(&arrival->receive->receive.buffer, arrival->filled, record->data,
			     record->length, false);
	else if (arrival->message)
		memcpy(arrival->message->data + arrival->filled, record->data, record->length);
	arrival->filled += record->length;
	if (arrival->filled < arrival->length)
		return RX_DONE;
	if (arrival->receive)
		finish(arrival->receive);
	*arrival = (struct tagged_arrival){ 0 };
	return RX_DONE;
}

void arrival_abort(struct memtug_peer *peer)
{
	if (peer->arrival.receive)
		request_end(peer->arrival.receive, peer->link.error);
	if (peer->arrival.message)
		peer->arrival.message->status = peer->link.error;
	peer->arrival = (struct tagged_arrival){ 0 };
}

static void end_fetch(void *owner, const struct fetch *fetch, int status)
{
	struct memtug_request *request = owner;

	if (status) {
		request_end(request, status);
		return;
	}
	if (request->receive.envelope)
		request->receive.envelope->path = fetch->path;
	finish(request);
}

static void start_fetch(struct memtug_request *request, struct fetch *fetch)
{
	fetch_own(fetch, end_fetch, request);
	fetch_start(fetch, &request->receive.buffer);
}

/* An offer that has no receive was withdrawn, or else its sender has failed. */
static void end_offer(void *owner, const struct fetch *fetch, int status)
{
	struct memtug_claim *message = owner;

	message->fetch = NULL;
	message->status = status;
	if (!fetch->peer->link.error)
		unexpected_free(message);
}

enum rx_status tagged_take_offer(struct memtug_peer *peer, const struct ring_record *record)
{
	size_t skip = offsetof(struct tagged_offer_record, offer);
	struct memtug_request *request;
	struct memtug_claim *message;
	struct tagged_record head;
	enum rx_status rx;
	struct space *space;
	struct fetch *fetch;
	struct label label;

	if (!read_once(&head, skip, record->data, record->length))
		return RX_CORRUPT;
	label = (struct label){ .tag = head.tag, .immediate = head.immediate, .id = record->id };
	rx = look_up(peer, &label, &space, &request);
	if (rx == RX_DONE)
		rx = fetch_create(peer, (const char *)record->data + skip,
				       record->length - skip, &fetch);
	if (rx != RX_DONE)
		return rx;
	label.length = fetch->offered;
	if (request) {
		unpost(space, request);
		match(request, peer, &label);
		start_fetch(request, fetch);
		return RX_DONE;
	}
	message = unexpected_add(peer, &space->unexpected, &label, fetch);
	if (!message) {
		fetch_forget(fetch);
		return RX_RETRY;
	}
	fetch_own(fetch, end_offer, message);
	return RX_DONE;
}

void receive_take(struct memtug_request *request, struct memtug_claim *message)
{
	struct tagged_arrival *arrival = message->peer ? &message->peer->arrival : NULL;
	const struct buffer *buffer = &request->receive.buffer;

	match(request, message->peer, &message->label);
	if (message->status) {
		request_end(request, message->status);
	} else if (message->fetch) {
		start_fetch(request, message->fetch);
	} else if (arrival && arrival->message == message) {
		store(buffer, message->data, arrival->filled);
		arrival->message = NULL;
		arrival->receive = request;
	} else {
		store(buffer, message->data, message->label.length);
		finish(request);
	}
	unexpected_free(message);
}

int tag_internal_drop(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		 uint64_t ignore)
{
	struct pattern pattern = { source, tag & ~ignore, ignore };
	struct memtug_claim *message;
	struct space *space;
	int count = 0;

	guard_endpoint(endpoint);
	space = endpoint->tagged->spaces[TAG_INTERNAL_SPACE];
	for (; space && (message = unexpected_find(&space->unexpected, &pattern)); count++) {
		if (message->fetch)
			fetch_answer(message->fetch, 0);
		if (message->peer->arrival.message == message)
			message->peer->arrival.message = NULL;
		unexpected_free(message);
	}
	return count;
}

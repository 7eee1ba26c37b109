// SPDX-License-Identifier: BSD-2-Clause
/*
 * Bringing a message and its receive together, whichever came first.
 *
 * A record for which there is no memory stays in the ring, and is tried again.
 *
 * Cost rule: an eager message that matches the first posted receive takes no allocation and no hash.
 */
#include "core/server.h"
#include "msg/tag.h"

void envelope_fill(struct memtug_envelope *envelope, struct memtug_peer *peer,
		   const struct msg_header *header)
{
	envelope_write(envelope, peer, header, 0);
	if (unlikely(envelope->size > sizeof(*envelope)))
		memset(envelope + 1, 0, envelope->size - sizeof(*envelope));
}

static force_inline void recv_set_matched(struct memtug_request *request, struct memtug_peer *peer,
					  const struct msg_header *header)
{
	struct tag_recv *receive = tag_recv(request);

	receive->matched = true;
	receive->sender = peer;
	receive->length = header->length;
	if (receive->envelope)
		envelope_fill(receive->envelope, peer, header);
}

/* For a receive that stays live after its match. */
static void recv_unpost(struct tag_space *space, struct memtug_request *request)
{
	list_remove(&request->node);
	if (tag_recv(request)->entry)
		posted_unindex(&space->posted, request);
}

/* The buffer has all of the message that fits. */
static force_inline void recv_finish(struct memtug_request *request)
{
	const struct tag_recv *receive = tag_recv(request);

	if (receive->envelope)
		receive->envelope->received = min_u64(receive->length, receive->buffer.length);
	request_end(request, receive->length > receive->buffer.length ? -EMSGSIZE : 0);
}

static force_inline void recv_store(const struct buffer *buffer, const void *data, uint64_t length)
{
	if (likely(!buffer->runs))
		copy_bytes(buffer->base, data, min_u64(length, buffer->length));
	else
		buffer_write(buffer, 0, data, length, false);
}

static force_inline struct memtug_request *take_receive(struct posted_queue *posted,
							struct memtug_peer *peer, uint64_t tag)
{
	return unlikely(tag_is_backed_up(peer)) ? backlog_take_receive(posted, peer, tag) :
						  posted_take(posted, peer, tag);
}

/* Finds the message's space, and the receive that waits for it or else null. */
static force_inline enum rx_status find_receive(struct memtug_peer *peer,
						const struct msg_header *header,
						struct tag_space **space,
						struct memtug_request **request)
{
	if (unlikely(tag_space_of(header) >= TAG_SPACES || msg_reassembly(peer)->length))
		return RX_CORRUPT;
	if (unlikely(tag_space_of(header) == TAG_INTERNAL_SPACE && peer->link.foreign))
		return RX_CORRUPT;
	*space = space_get(tag_endpoint(peer->endpoint), tag_space_of(header));
	if (unlikely(!*space))
		return RX_RETRY;
	*request = take_receive(&(*space)->posted, peer, header->tag);
	return *request || limit_admits(peer) ? RX_DONE : RX_RETRY;
}

bool tag_keep_eager(struct memtug_peer *peer, struct tag_space *space,
		    const struct msg_header *header, const void *data)
{
	struct memtug_claim *message = unexpected_add(peer, &space->unexpected, header,
						      header->length, NULL, 0);

	if (message)
		copy_bytes(message->data, data, header->length);
	return message;
}

enum rx_status tag_handle_eager(struct memtug_peer *peer, const struct ring_record *record)
{
	struct memtug_request *request;
	enum rx_status rx;
	struct tag_space *space;
	struct msg_header header;

	if (unlikely(!tag_read_trailer(&header, record)))
		return RX_CORRUPT;
	rx = find_receive(peer, &header, &space, &request);
	if (unlikely(rx != RX_DONE))
		return rx;
	if (unlikely(!request))
		return !tag_awaits_receive(peer, header.length) &&
				       tag_keep_eager(peer, space, &header, record->data) ?
			       RX_DONE :
			       RX_RETRY;
	if (header.length >= TAG_AWAITING_MIN)
		reassembly_note_end(msg_reassembly(peer), peer->endpoint);
	recv_set_matched(request, peer, &header);
	recv_store(&tag_recv(request)->buffer, record->data, header.length);
	recv_finish(request);
	return RX_DONE;
}

static void recv_arrived(void *owner, int status, enum memtug_path path)
{
	struct memtug_request *request = owner;
	struct memtug_peer *peer = tag_recv(request)->message.peer;

	if (unlikely(peer->link.guarded)) {
		if (status && overtake_repost(request))
			return;
		overtake_forget(request);
		tag_peer(peer)->lagging = false;
	}
	if (status) {
		request_end(request, status);
		return;
	}
	if (tag_recv(request)->envelope)
		tag_recv(request)->envelope->path = path;
	recv_finish(request);
}

/* All its fragments have come; or else its sender has failed, or has cancelled it. */
static void unexpected_arrived(void *owner, int status, enum memtug_path path)
{
	struct memtug_claim *message = owner;

	message->rndv = NULL;
	message->status = status;
	if (message->payer) {
		tag_peer(message->payer)->lagging = false;
		backlog_remove_unfinished(message);
	}
	/*
	 * Only a removal would drop it otherwise, and the user has no handle to remove. Nor may a
	 * guarded client fail a receive from any source.
	 */
	if ((status == -ECANCELED && !message->peer->link.error) ||
	    (status && message->order && (!message->peer->known || message->payer)))
		unexpected_free(message);
}

/* Has the rest of a long message go to a receive that has matched it. */
static void recv_continue(struct memtug_request *request, struct memtug_peer *peer,
			  const struct msg_header *header, struct rndv_recv *rndv, uint64_t order)
{
	struct tag_recv *receive = tag_recv(request);

	receive->message.peer = peer;
	receive->message.tag = header->tag;
	receive->message.immediate = header->immediate;
	receive->message_id = header->id;
	receive->order = order;
	request->owner = rndv;
	msg_receive(peer, rndv, &receive->buffer, recv_arrived, request);
}

static void unexpected_continue(struct memtug_claim *message)
{
	msg_receive(message->peer, message->rndv,
		    &(struct buffer){ message->data, message->capacity, NULL }, unexpected_arrived,
		    message);
}

static enum rx_status tag_match(struct memtug_peer *peer, const struct msg_header *header,
				struct rndv_recv *rndv)
{
	struct memtug_request *request;
	struct memtug_claim *message;
	struct tag_space *space;
	enum rx_status rx;

	rx = find_receive(peer, header, &space, &request);
	if (rx != RX_DONE)
		return rx;
	if (request) {
		recv_unpost(space, request);
		recv_set_matched(request, peer, header);
		if (unlikely(peer->link.guarded))
			overtake_watch(request);
		recv_continue(request, peer, header, rndv, ++space->unexpected.order);
		return RX_DONE;
	}
	if (!rndv && tag_awaits_receive(peer, header->length))
		return RX_RETRY;
	if (rndv && peer->endpoint->closing) {
		rndv_recv_release(rndv, -ECONNRESET);
		return RX_DONE;
	}
	message = unexpected_add(peer, &space->unexpected, header, rndv ? 0 : header->length, rndv,
				 0);
	if (!message)
		return RX_RETRY;
	if (rndv)
		rndv_recv_set_owner(rndv, unexpected_arrived, message);
	else
		unexpected_continue(message);
	return RX_DONE;
}

enum rx_status tag_handle_first(struct memtug_peer *peer, const struct ring_record *record)
{
	return msg_handle_first(peer, record, tag_match);
}

enum rx_status tag_handle_rts(struct memtug_peer *peer, const struct ring_record *record)
{
	return msg_handle_rts(peer, record, tag_match);
}

static bool is_being_reassembled(const struct memtug_claim *message)
{
	return message->peer && msg_reassembly(message->peer)->owner == message;
}

void tag_match_unexpected(struct memtug_request *request, struct memtug_claim *message)
{
	struct buffer *buffer = &tag_recv(request)->buffer;
	struct memtug_peer *peer = message->peer;
	struct rndv_recv *rndv = message->rndv;
	bool arriving = is_being_reassembled(message);

	recv_set_matched(request, peer, &message->header);
	if (unlikely(message->payer) && (rndv || arriving)) {
		backlog_remove_unfinished(message);
		if (message->order)
			overtake_watch(request);
	}
	if (!message->status && (!rndv || rndv_recv_has_started(rndv))) {
		/* The rest was dropped, if the message has been taken back from a shorter receive. */
		buffer->length = min_u64(buffer->length, message->capacity);
		recv_store(buffer, message->data,
			   arriving ? msg_reassembly(peer)->filled : message->capacity);
	}
	if (message->status)
		request_end(request, message->status);
	else if (rndv || arriving)
		recv_continue(request, peer, &message->header, rndv, message->order);
	else
		recv_finish(request);
	unexpected_free(message);
}

bool tag_take_oldest(struct unexpected_queue *queue, const struct tag_pattern *pattern, void *data,
		     uint64_t room, struct memtug_envelope *envelope)
{
	struct memtug_claim *message = container_of(queue->messages.next, struct memtug_claim,
						    node);
	uint64_t length = message->header.length;

	if (!pattern_matches(pattern, message->peer, message->header.tag) || message->rndv ||
	    message->status || length > room || length != message->capacity ||
	    is_being_reassembled(message) || message->payer)
		return false;
	copy_bytes(data, message->data, length);
	if (envelope)
		envelope_write(envelope, message->peer, &message->header, length);
	unexpected_free(message);
	return true;
}

/* Returns null if the sender may be writing to the buffer, or there is no memory. */
struct memtug_claim *tag_put_back(struct memtug_request *request)
{
	struct tag_recv *receive = tag_recv(request);
	struct tag_space *space = tag_endpoint(request->endpoint)->spaces[receive->space];
	struct msg_header header = { receive->message.tag, receive->message.immediate,
				     receive->length, receive->message_id };
	uint64_t capacity = min_u64(receive->length, receive->buffer.length);
	struct memtug_peer *peer = receive->message.peer;
	struct rndv_recv *rndv = request->owner;
	uint64_t from = 0, to = capacity;
	struct memtug_claim *message;

	if (rndv && !rndv_recv_pipeline_only(rndv))
		return NULL;
	message = unexpected_add(peer, &space->unexpected, &header, capacity, rndv, receive->order);
	if (!message)
		return NULL;
	/* A client that has sent little must not cost a copy of it all. */
	if (message->payer && rndv)
		from = rndv->state == RNDV_PIPELINE ? min_u64(rndv->back, to) : to;
	else if (message->payer)
		to = min_u64(msg_reassembly(peer)->filled, to);
	if (from < to)
		buffer_read(&receive->buffer, from, message->data + from, to - from, false);
	if (message->payer)
		backlog_add_unfinished(message);
	unexpected_continue(message);
	overtake_forget(request);
	return message;
}

void tag_offer_to_posted(struct memtug_claim *message)
{
	struct tag_space *space =
		tag_endpoint(message->endpoint)->spaces[tag_space_of(&message->header)];
	struct memtug_request *next = take_receive(&space->posted, message->peer,
						   message->header.tag);

	if (next) {
		recv_unpost(space, next);
		tag_match_unexpected(next, message);
	}
}

bool tag_unmatch(struct memtug_request *request)
{
	struct memtug_peer *peer = tag_recv(request)->message.peer;
	struct memtug_claim *message;

	/* A client that owes nothing is not to blame for the others of its user. */
	if (peer->link.guarded && !guard_may_owe(peer) && peer->client->owed) {
		link_drop(&peer->link,
			  fail(-ECONNABORTED, "the client's user has too many unfinished messages"),
			  MEMTUG_LOG_WARNING);
		return false;
	}
	message = tag_put_back(request);
	if (!message)
		return false;
	request_end(request, -ECANCELED);
	tag_offer_to_posted(message);
	return true;
}

int tag_internal_drop(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		      uint64_t ignore)
{
	struct tag_pattern pattern = { source, tag & ~ignore, ignore };
	struct memtug_claim *message;
	struct tag_space *space;
	int count = 0;

	guard_endpoint(endpoint, return fail_inherited());
	space = tag_endpoint(endpoint)->spaces[TAG_INTERNAL_SPACE];
	for (; space && (message = unexpected_find(&space->unexpected, &pattern)); count++) {
		if (message->rndv)
			rndv_recv_release(message->rndv, 0);
		if (is_being_reassembled(message))
			msg_receive(message->peer, NULL, &(struct buffer){ 0 }, NULL, NULL);
		unexpected_free(message);
	}
	return count;
}

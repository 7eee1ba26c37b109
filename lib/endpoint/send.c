// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending active messages.
 *
 * A message goes whole if it fits a fragment, and otherwise in parts. From single_copy_threshold up
 * it is offered instead, as a region for the receiver to get. It holds the head of the queue until
 * it has been taken, which is what keeps later messages behind it.
 */
#include "endpoint/protocol.h"
#include "endpoint/request.h"
#include "endpoint/send.h"

_Static_assert(sizeof(struct key) <= FIFO_CONTROL_MAX, "an offer fits any ring");

/* A call to memcpy() would cost as much as all the rest of a short send. */
static force_inline void copy_payload(char *to, const char *from, uint64_t length)
{
	if (length - 8 <= 8) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else if (length) {
		memcpy(to, from, length);
	}
}

static force_inline bool nothing_ahead(const struct memtug_peer *peer)
{
	return list_empty(&peer->queue) && !peer->link.reserved;
}

static force_inline bool send_fast(struct link *link, unsigned int id, const void *data,
				   uint64_t length)
{
	void *room = fifo_reserve_fast(link, length);

	if (unlikely(!room))
		return false;
	copy_payload(room, data, length);
	ring_commit(&link->tx, RECORD_MESSAGE, id, length);
	return true;
}

static bool send_whole(struct link *link, unsigned int id, const void *data, uint64_t length)
{
	void *room = fifo_reserve(link, length);

	if (!room)
		return false;
	copy_payload(room, data, length);
	fifo_commit(link, RECORD_MESSAGE, id, length);
	return true;
}

static int check_id(const struct memtug_peer *peer, unsigned int id)
{
	if (!peer)
		return fail_null("peer");
	if (id >= MEMTUG_AM_IDS)
		return fail_handler_id(id);
	return 0;
}

static int check_message(const struct memtug_peer *peer, unsigned int id, const void *data,
			 uint64_t length)
{
	if (!data && length)
		return fail(-EFAULT, "the message's data is null");
	return check_id(peer, id);
}

uint64_t memtug_am_limit(const struct memtug_endpoint *endpoint)
{
	return endpoint ? endpoint->config.eager_threshold : 0;
}

static int check_immediate(struct memtug_peer *peer, uint64_t length)
{
	uint64_t limit = peer->endpoint->config.eager_threshold;

	if (length > limit)
		return fail(-EMSGSIZE, "%ju bytes are more than eager_threshold (%ju)",
			    (uintmax_t)length, (uintmax_t)limit);
	if (peer->link.error)
		return link_error(&peer->link);
	if (peer->link.reserved)
		return fail_reserved();
	return list_empty(&peer->queue) ? 0 : -EAGAIN;
}

static int no_room(const struct memtug_peer *peer)
{
	int err = link_refusal(&peer->link);

	return err ? err : -EAGAIN;
}

static noinline int try_send_slowly(struct memtug_peer *peer, unsigned int id, const void *data,
				    uint64_t length)
{
	int err = check_message(peer, id, data, length);

	if (!err)
		err = check_immediate(peer, length);
	if (err)
		return err;
	return send_whole(&peer->link, id, data, length) ? 0 : no_room(peer);
}

int memtug_am_try_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length)
{
	if (likely(peer && id < MEMTUG_AM_IDS && (data || !length) && nothing_ahead(peer) &&
		   send_fast(&peer->link, id, data, length)))
		return 0;
	return try_send_slowly(peer, id, data, length);
}

int memtug_am_reserve(struct memtug_peer *peer, uint64_t length, void **data)
{
	void *room;
	int err;

	if (!peer || !data)
		return fail_null("peer or the result pointer");
	err = check_immediate(peer, length);
	if (err)
		return err;
	room = fifo_reserve_fast(&peer->link, length);
	if (!room)
		room = fifo_reserve(&peer->link, length);
	if (!room)
		return no_room(peer);
	fifo_hold(&peer->link);
	peer->reserved_length = length;
	*data = room;
	return 0;
}

int memtug_am_commit(struct memtug_peer *peer, unsigned int id, uint64_t length)
{
	int err = check_id(peer, id);

	if (err)
		return err;
	if (!peer->link.reserved)
		return fail(-EINVAL, "nothing is reserved on the peer");
	if (length > peer->reserved_length)
		return fail(-EMSGSIZE, "%ju bytes are more than the %ju reserved",
			    (uintmax_t)length, (uintmax_t)peer->reserved_length);
	if (peer->link.error) {
		fifo_abort(&peer->link);
		return link_error(&peer->link);
	}
	fifo_commit(&peer->link, RECORD_MESSAGE, id, length);
	return 0;
}

void memtug_am_abort(struct memtug_peer *peer)
{
	if (peer)
		fifo_abort(&peer->link);
}

static bool worth_offering(const struct config *config, uint64_t length)
{
	return length > config->eager_threshold && length >= config->single_copy_threshold &&
	       config->paths.path[0] != MEMTUG_PATH_COPY;
}

/* Sends the first record of a long message, or all of a short one, if there is room. */
static bool announce(struct memtug_peer *peer, struct outgoing *message)
{
	struct link *link = &peer->link;

	if (message->region)
		return peer_send_control(peer, RECORD_OFFER, message->id, &message->region->key,
					 sizeof(message->region->key));
	if (message->length <= peer->endpoint->config.eager_threshold) {
		if (send_whole(link, message->id, message->data, message->length)) {
			message->sent = message->length;
			return true;
		}
		/* Room will come, unless it is fragments that are wanted and other peers have them. */
		if (!fifo_starved(link, message->length))
			return false;
	}
	return peer_send_control(peer, RECORD_BEGIN, message->id, &message->length,
				 sizeof(message->length));
}

static void send_parts(struct link *link, struct outgoing *message, int64_t *budget)
{
	while (*budget > 0 && message->sent < message->length) {
		uint64_t length = message->length - message->sent;
		void *room = fifo_reserve_part(link, &length);

		if (!room)
			return;
		memcpy(room, message->data + message->sent, length);
		fifo_commit(link, RECORD_PART, 0, length);
		message->sent += length;
		budget_spend(budget, length);
	}
}

/* Only the message at the head of the queue is registered. One that cannot be goes in parts. */
static int prepare_offer(struct memtug_endpoint *endpoint, struct outgoing *message)
{
	int err;

	if (message->region || !worth_offering(&endpoint->config, message->length))
		return 0;
	err = registry_add_buffer(&endpoint->registry, message->data, message->length,
				  &message->region);
	return err == -EFAULT ? err : 0;
}

static enum step step_message(struct memtug_request *request, int64_t *budget)
{
	struct outgoing *message = &request->message;
	struct memtug_peer *peer = request->peer;
	int err = 0;

	if (!message->announced) {
		err = prepare_offer(peer->endpoint, message);
		if (!err && !announce(peer, message))
			return STEP_BLOCKED;
		message->announced = true;
		budget_spend(budget, message->sent);
	}
	if (!err && !message->region)
		send_parts(&peer->link, message, budget);
	if (!err && message->sent < message->length)
		return STEP_BLOCKED;
	request_end(request, err);
	return STEP_LEFT;
}

static void release_message(struct memtug_request *request)
{
	registry_remove(request->message.region);
}

static const struct request_type message_type = { step_message, release_message };

enum verdict send_take_taken(struct memtug_peer *peer, const struct ring_record *record)
{
	struct memtug_request *request = request_of(peer->queue.next);
	int32_t status;

	if (list_empty(&peer->queue) || request->type != &message_type ||
	    !request->message.region || !request->message.announced ||
	    !read_once(&status, sizeof(status), record->data, record->length))
		return VERDICT_CORRUPT;
	request_end(request, !status || status == -ENOMEM || status == -EFAULT ? status : -EIO);
	return VERDICT_DONE;
}

int memtug_am_send(struct memtug_peer *peer, unsigned int id, const void *data, uint64_t length,
		   const struct memtug_op *op, struct memtug_request **request)
{
	struct report report;
	int err = check_message(peer, id, data, length);

	if (!err && length > UINTPTR_MAX - (uintptr_t)data)
		err = fail(-EOVERFLOW, "%ju bytes at %p wrap around", (uintmax_t)length, data);
	if (!err)
		err = report_begin(&report, peer->endpoint, op, request);
	if (unlikely(err))
		return err;
	if (nothing_ahead(peer) && (send_fast(&peer->link, id, data, length) ||
				    (length <= peer->endpoint->config.eager_threshold &&
				     send_whole(&peer->link, id, data, length)))) {
		report_finish(&report, peer);
		return 0;
	}
	err = link_connect(&peer->link);
	if (err)
		return report_drop(&report, err);
	err = report_need_request(&report, peer->endpoint);
	if (err)
		return err;
	report.request->message = (struct outgoing){ .data = data, .length = length, .id = id };
	report_queue(&report, peer, &message_type);
	return 0;
}

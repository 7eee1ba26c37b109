// SPDX-License-Identifier: BSD-2-Clause
/* Making offers, and pushing what the receiver pulls. */
#include "rndv/rndv_send.h"
#include "msg/am_send.h"
#include "link/remote.h"

_Static_assert(sizeof(struct tagged_offer_record) <= FIFO_CONTROL_MAX, "an offer fits any ring");

static struct net_span span_of(const struct memtug_request *request)
{
	const struct buffer *buffer = &request->message.buffer;

	return registry_span(&request->endpoint->registry, buffer->base, buffer->length);
}

static void grant(struct memtug_request *request)
{
	struct channel *channel = request->peer->link.remote->channel;
	struct outgoing *message = &request->message;
	struct net_span span = span_of(request);

	if (!message->pin && channel)
		message->pin = channel_expose(channel, &span, message->via, &message->grant);
}

static void end_grant(struct memtug_request *request)
{
	if (request->message.pin)
		net_unpin(request->endpoint->host.net, request->message.pin);
	request->message.pin = NULL;
}

/*
 * A provider that met a bad address half-way would lose its place in the connection. So look, while
 * the offer is on its way. Without its grant the read fails, and the pull that follows says why.
 */
static void check_grant(struct memtug_request *request)
{
	const struct buffer *buffer = &request->message.buffer;

	if (!span_of(request).hull && buffer_is_bad(buffer, buffer->length, false))
		end_grant(request);
}

int offer_register(struct memtug_request *request, unsigned int flags)
{
	struct outgoing *message = &request->message;
	int err;

	if (message->region || message->buffer.runs)
		return 0;
	if (request->peer->link.remote) {
		grant(request);
		return 0;
	}
	err = registry_add_buffer(&request->endpoint->registry, message->buffer.base,
				  message->buffer.length, flags, &message->region);
	return err == -EFAULT ? err : 0;
}

/* The serial keeps a late answer from finding the request's next use. */
static uint64_t next_id(const struct memtug_request *request)
{
	return (request->endpoint->offers_made << 1 | 1) << 32 | request->index;
}

uint32_t offer_describe(struct memtug_request *request, struct offer_record *record)
{
	const struct outgoing *message = &request->message;

	record->id = next_id(request);
	record->length = message->buffer.length;
	if (message->pin) {
		record->grant = message->grant;
		return offsetof(struct offer_record, grant) + sizeof(record->grant);
	}
	if (!message->region)
		return offsetof(struct offer_record, key);
	record->key = message->region->key;
	return sizeof(*record);
}

void offer_made(struct memtug_request *request)
{
	request->offer = next_id(request);
	request->endpoint->offers_made++;
	list_init(&request->message.duty);
	if (request->message.pin)
		check_grant(request);
}

struct memtug_request *offer_find(const struct memtug_peer *peer, uint64_t id)
{
	const struct memtug_endpoint *endpoint = peer->endpoint;
	struct memtug_request *request;

	if (!id || (uint32_t)id >= endpoint->requests)
		return NULL;
	request = endpoint->request_table[(uint32_t)id];
	return request->offer == id && request->peer == peer ? request : NULL;
}

static void add_duty(struct memtug_request *request)
{
	list_append(&request->peer->duties, &request->message.duty);
	peer_schedule_send(request->peer);
}

int offer_withdraw(struct memtug_request *request)
{
	struct outgoing *message = &request->message;

	if (message->matched)
		return fail(-EALREADY, "the message has matched a receive");
	if (!message->withdrawn)
		add_duty(request);
	message->withdrawn = true;
	return 0;
}

void offer_release(struct memtug_request *request)
{
	struct memtug_peer *peer = request->peer;

	if (request->offer)
		list_remove(&request->message.duty);
	request->offer = 0;
	if (peer->assist && peer->assist->request == request)
		assist_stop(peer);
	registry_remove(request->message.region);
	end_grant(request);
	buffer_release(&request->message.buffer);
}

/* The two copies overlap only if there are several pieces, but each piece costs a record. */
static uint64_t piece_size(const struct config *config, uint64_t length)
{
	return min_u64(max_u64(align_up(length / 4, CACHE_LINE), PIECE_MIN), config->piece_size);
}

bool outgoing_send_part(struct memtug_peer *peer, struct outgoing *message, uint64_t length,
			uint8_t kind, int64_t *budget)
{
	uint64_t size = min_u64(length - message->sent,
				peer->link.remote ? length :
						 piece_size(&peer->endpoint->config, length));
	void *room = fifo_reserve_part(link_via(&peer->link, message->via), &size);

	if (!room)
		return false;
	send_fill(peer, room, &message->buffer, message->sent, size);
	fifo_commit(&peer->link, kind, 0, size);
	message->sent += size;
	budget_spend(budget, size);
	return true;
}

/* Sends one record for the request. Returns false if there is no room. */
static bool do_duty(struct memtug_request *request, int64_t *budget)
{
	struct outgoing *message = &request->message;
	struct memtug_peer *peer = request->peer;

	if (!message->pulled) {
		if (!peer_send_control(peer, RECORD_WITHDRAW, 0, &request->offer,
				       sizeof(request->offer)))
			return false;
		list_remove(&message->duty);
	} else if (message->cut) {
		if (!peer_send_control(peer, RECORD_PUSH_END, 0, &message->outcome,
				       sizeof(message->outcome)))
			return false;
		request_end(request, message->outcome);
	} else {
		if (!outgoing_send_part(peer, message, message->pulled, RECORD_PUSH, budget))
			return false;
		/* A peer that is reading this has no time to push, and is not silent. */
		peer->fetches.silent_since = 0;
		if (message->sent == message->pulled)
			request_end(request, 0);
		return true;
	}
	budget_spend(budget, 0);
	return true;
}

bool offers_work(struct memtug_peer *peer, int64_t *budget)
{
	while (*budget > 0 && !list_empty(&peer->duties) &&
	       do_duty(container_of(peer->duties.next, struct memtug_request, message.duty),
		       budget))
		;
	if (peer->assist)
		assist_work(peer, budget);
	return list_empty(&peer->duties) && !peer->assist;
}

enum rx_status offer_take_pull(struct memtug_peer *peer, const struct ring_record *record)
{
	struct memtug_request *request;
	struct outgoing *message;
	struct pull_record pull;

	if (!read_once(&pull, sizeof(pull), record->data, record->length))
		return RX_CORRUPT;
	request = offer_find(peer, pull.id);
	if (!request || request->message.pulled || !pull.length ||
	    pull.length > request->message.buffer.length)
		return RX_CORRUPT;
	message = &request->message;
	message->matched = true;
	message->pulled = pull.length;
	if (peer->assist && peer->assist->request == request)
		assist_stop(peer);
	/* A buffer from the registration cache may have been unmapped since it was looked at. */
	if ((pull.suspect || (message->region && message->region->cached)) &&
	    buffer_is_bad(&message->buffer, pull.length, false)) {
		message->cut = true;
		message->outcome = -EFAULT;
	}
	add_duty(request);
	return RX_DONE;
}

static int outcome(const struct outgoing *message, int64_t status)
{
	if (!status || status == -ENOMEM || status == -EFAULT ||
	    (status == -ECANCELED && message->withdrawn))
		return (int)status;
	return -EIO;
}

enum rx_status offer_take_taken(struct memtug_peer *peer, const struct ring_record *record)
{
	struct memtug_request *request;
	struct taken_record taken;

	if (!read_once(&taken, sizeof(taken), record->data, record->length))
		return RX_CORRUPT;
	/* It may have crossed the last push. */
	request = offer_find(peer, taken.id);
	if (!request)
		return RX_DONE;
	if (!request->message.pulled) {
		request_end(request, outcome(&request->message, taken.status));
	} else if (!request->message.cut) {
		request->message.cut = true;
		request->message.outcome = 0;
	}
	return RX_DONE;
}

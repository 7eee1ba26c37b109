// SPDX-License-Identifier: BSD-2-Clause
/* Receiving a long message of any class: the reassembly of fragments, and the start of a rendezvous. */
#include "core/server.h"
#include "msg/msg.h"

enum rx_status msg_handle_first(struct memtug_peer *peer, const struct ring_record *record,
				msg_match_fn match)
{
	struct reassembly *reassembly = msg_reassembly(peer);
	struct msg_first first;
	enum rx_status rx;

	if (reassembly->length || !read_once(&first, sizeof(first), record->data, record->length) ||
	    !first.length || first.length > MSG_FRAGMENTED_MAX)
		return RX_CORRUPT;
	rx = match(peer,
		   &(struct msg_header){ first.tag, first.immediate, first.length, record->id },
		   NULL);
	if (rx != RX_DONE)
		return rx;
	reassembly->length = first.length;
	msg_endpoint(peer->endpoint)->long_arrivals++;
	return RX_DONE;
}

static void reassembly_end(struct reassembly *reassembly, int status)
{
	recv_end_fn end = reassembly->end;
	void *owner = reassembly->owner;

	*reassembly = (struct reassembly){ 0 };
	if (end)
		end(owner, status, MEMTUG_PATH_COPY);
}

static enum rx_status msg_handle_middle(struct memtug_peer *peer, const struct ring_record *record)
{
	struct reassembly *reassembly = msg_reassembly(peer);
	const struct buffer *buffer = &reassembly->buffer;
	uint64_t offset = reassembly->filled;

	if (!record->length || record->length > reassembly->length - offset)
		return RX_CORRUPT;
	reassembly->filled += record->length;
	if (likely(!buffer->runs && reassembly->filled <= buffer->length))
		copy_bytes(buffer->base + offset, record->data, record->length);
	else
		buffer_write(buffer, offset, record->data, record->length, false);
	if (reassembly->filled == reassembly->length) {
		reassembly_end(reassembly, 0);
		reassembly_note_end(reassembly, peer->endpoint);
	}
	return RX_DONE;
}

enum rx_status msg_handle_rts(struct memtug_peer *peer, const struct ring_record *record,
			      msg_match_fn match)
{
	size_t skip = offsetof(struct msg_rts, rts);
	struct rndv_recv *rndv;
	struct msg_first head;
	enum rx_status rx;

	if (msg_reassembly(peer)->length || !read_once(&head, skip, record->data, record->length))
		return RX_CORRUPT;
	rx = rndv_recv_create(peer, (const char *)record->data + skip, record->length - skip,
			      &rndv);
	if (rx != RX_DONE)
		return rx;
	rx = match(peer,
		   &(struct msg_header){ head.tag, head.immediate, rndv->message_length,
					 record->id },
		   rndv);
	if (rx != RX_DONE)
		rndv_recv_discard(rndv);
	return rx;
}

/* A peer that has gone may have left the rest of the message in its ring, which is still read. */
static void msg_peer_failed(struct memtug_peer *peer)
{
	if (peer->link.rx_closed)
		reassembly_end(msg_reassembly(peer), peer->link.error);
}

static uint64_t msg_peer_awaited(struct memtug_peer *peer)
{
	const struct reassembly *reassembly = msg_reassembly(peer);
	uint64_t units = MSG_FRAGMENTED_MAX / PROGRESS_UNIT;

	if (!reassembly->length)
		return 0;
	return reassembly->ended_in * units + reassembly->filled / PROGRESS_UNIT + 1;
}

const struct protocol msg_protocol = {
	.number = MSG_PROTOCOL,
	.endpoint_size = sizeof(struct msg_endpoint),
	.peer_size = sizeof(struct msg_peer),
	.request_size = sizeof(struct msg_send),
	.records = { { .handle = msg_handle_middle, .outlives_sender = true } },
	.peer_failed = msg_peer_failed,
	.peer_awaited = msg_peer_awaited,
};

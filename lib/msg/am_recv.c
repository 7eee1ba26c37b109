// SPDX-License-Identifier: BSD-2-Clause
/* Receiving long active messages. */
#include <stdlib.h>

#include "msg/am_recv.h"

void inbox_drop_spare(struct memtug_endpoint *endpoint)
{
	free(endpoint->spare.data);
	endpoint->spare = (struct spare_buffer){ 0 };
}

static bool take_buffer(struct inbox *inbox, struct spare_buffer *spare)
{
	struct buffer *buffer = &inbox->buffer;

	if (buffer->length <= spare->size) {
		buffer->base = spare->data;
		inbox->size = spare->size;
		*spare = (struct spare_buffer){ 0 };
	} else if (buffer->length <= PTRDIFF_MAX) {
		buffer->base = malloc(buffer->length);
		inbox->size = buffer->length;
	}
	return buffer->base;
}

/* The larger one stays, but only for as long as messages come that are near its size. */
static void return_buffer(const struct inbox *inbox, struct spare_buffer *spare)
{
	if (inbox->size <= spare->size) {
		free(inbox->buffer.base);
		return;
	}
	free(spare->data);
	*spare = (struct spare_buffer){ inbox->buffer.base, inbox->size,
					inbox->buffer.length >= inbox->size / 4 };
}

/* With @in_place it needs no buffer. */
static int inbox_create(struct memtug_peer *peer, uint8_t id, uint64_t length, const void *in_place)
{
	struct inbox *inbox = malloc(sizeof(*inbox));

	if (inbox)
		*inbox = (struct inbox){ peer, { (char *)in_place, length, NULL }, .id = id };
	if (!inbox || (!in_place && !take_buffer(inbox, &peer->endpoint->spare))) {
		free(inbox);
		return fail(-ENOMEM, "no memory for a message of %ju bytes", (uintmax_t)length);
	}
	peer->inbox = inbox;
	return 0;
}

int inbox_check(const struct inbox *inbox)
{
	return inbox->size ? 0 : fetch_check(inbox->fetch);
}

void inbox_free(struct memtug_peer *peer)
{
	struct inbox *inbox = peer->inbox;

	if (!inbox)
		return;
	if (inbox->fetch)
		fetch_answer(inbox->fetch, inbox_check(inbox));
	if (inbox->size)
		return_buffer(inbox, &peer->endpoint->spare);
	free(inbox);
	peer->inbox = NULL;
}

enum rx_status inbox_take_begin(struct memtug_peer *peer, const struct ring_record *record)
{
	uint64_t length;

	if (peer->inbox || !read_once(&length, sizeof(length), record->data, record->length) ||
	    !length)
		return RX_CORRUPT;
	/* The sender will count it as sent, so it cannot be dropped quietly. */
	if (inbox_create(peer, record->id, length, NULL))
		link_fail(&peer->link, -ENOMEM);
	return RX_DONE;
}

enum rx_status inbox_take_part(struct memtug_peer *peer, const struct ring_record *record)
{
	struct inbox *inbox = peer->inbox;

	if (!inbox || inbox->fetch || record->length > inbox->buffer.length - inbox->filled)
		return RX_CORRUPT;
	memcpy(inbox->buffer.base + inbox->filled, record->data, record->length);
	inbox->filled += record->length;
	return RX_DONE;
}

static void end_fetch(void *owner, const struct fetch *fetch, int status)
{
	struct inbox *inbox = owner;

	inbox->fetch = NULL;
	inbox->filled = inbox->buffer.length;
	link_activate(&inbox->peer->link);
	if (status)
		inbox_free(inbox->peer);
}

enum rx_status inbox_take_offer(struct memtug_peer *peer, const struct ring_record *record)
{
	const void *in_place = NULL;
	struct fetch *fetch;
	enum rx_status rx;

	rx = peer->inbox ? RX_CORRUPT :
				fetch_create(peer, record->data, record->length, &fetch);
	if (rx != RX_DONE)
		return rx;
	if (!(fetch->keyed || fetch->grant.conduit) || !fetch->offered) {
		fetch_forget(fetch);
		return RX_CORRUPT;
	}
	if (fetch->keyed && peer->endpoint->in_place[record->id] &&
	    !(fetch->source->key.address % 8))
		in_place = fetch_in_place(fetch);
	if (inbox_create(peer, record->id, fetch->offered,
			 (uintptr_t)in_place % 8 ? NULL : in_place)) {
		fetch_answer(fetch, -ENOMEM);
		return RX_DONE;
	}
	peer->inbox->fetch = fetch;
	fetch_own(fetch, end_fetch, peer->inbox);
	fetch_keep(fetch);
	if (peer->inbox->size)
		fetch_start(fetch, &peer->inbox->buffer);
	else
		peer->inbox->filled = fetch->offered;
	return RX_DONE;
}

int memtug_am_check(struct memtug_peer *peer)
{
	int err;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint);
	if (!peer->inbox || peer->inbox->size)
		return 0;
	err = inbox_check(peer->inbox);
	return err ? err : 1;
}

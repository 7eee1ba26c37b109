/* SPDX-License-Identifier: BSD-2-Clause */
/* A long message on its way in: put together from parts, or fetched from the sender's buffer. */
#ifndef ENDPOINT_INBOX_H
#define ENDPOINT_INBOX_H

#include "endpoint/transfer.h"

struct inbox {
	struct memtug_peer *peer;
	char *data;
	uint64_t size; /* of @data */
	uint64_t length;
	uint64_t filled; /* it is whole when this is @length */
	uint8_t id;
	bool fetching;
	struct reach reach;
	struct transfer transfer;
};

enum verdict inbox_take_begin(struct memtug_peer *peer, const struct ring_record *record);
enum verdict inbox_take_part(struct memtug_peer *peer, const struct ring_record *record);
enum verdict inbox_take_offer(struct memtug_peer *peer, const struct ring_record *record);

/* Moves a fetch on, and tells the sender of its end. Returns whether nothing more is to be sent. */
bool inbox_fetch(struct memtug_peer *peer, int64_t *budget);

/* No part of a fetch may be outstanding. */
void inbox_free(struct memtug_peer *peer);

void inbox_drop_spare(struct memtug_endpoint *endpoint);

#endif

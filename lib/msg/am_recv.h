/* SPDX-License-Identifier: BSD-2-Clause */
/* A long active message on its way in: put together from parts, fetched, or read in place. */
#ifndef MSG_AM_RECV_H
#define MSG_AM_RECV_H

#include "rndv/rndv_recv.h"

struct inbox {
	struct memtug_peer *peer;
	struct buffer buffer;
	uint64_t size; /* of the allocation behind @buffer, or 0 if that is the sender's */
	uint64_t filled; /* it is whole when this is the buffer's length */
	struct fetch *fetch;
	uint8_t id;
};

enum rx_status inbox_take_begin(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status inbox_take_part(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status inbox_take_offer(struct memtug_peer *peer, const struct ring_record *record);

/* Returns 0 unless the message lies in a buffer that its sender may have taken back. */
int inbox_check(const struct inbox *inbox);

/* It must not be in the middle of a fetch. */
void inbox_free(struct memtug_peer *peer);

void inbox_drop_spare(struct memtug_endpoint *endpoint);

#endif

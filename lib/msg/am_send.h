/* SPDX-License-Identifier: BSD-2-Clause */
/* What the sending of tagged messages shares with that of active ones. */
#ifndef MSG_AM_SEND_H
#define MSG_AM_SEND_H

#include "core/request.h"

#define PIECE_MIN (UINT64_C(8) << 10) /* a shorter piece of a message is not worth its record */

static force_inline bool send_may_go_now(const struct memtug_peer *peer)
{
	return list_empty(&peer->queue) && !peer->link.reserved;
}

/* Copies part of @buffer to room that has been reserved on the peer. */
void send_fill(struct memtug_peer *peer, void *room, const struct buffer *buffer, uint64_t offset,
	       uint64_t length);

static force_inline void send_copy(struct memtug_peer *peer, void *room, const void *data,
				   uint64_t length)
{
	if (likely(length < STORES_MIN))
		copy_payload(room, data, length);
	else
		send_fill(peer, room, &(struct buffer){ (char *)data, length, NULL }, 0, length);
}

/* Whether a message that will not be queued may be tried. Returns 0 or the error for the user. */
int send_check_immediate(struct memtug_peer *peer, uint64_t length);

/* The error for the user after that has found no room. */
int send_no_room(struct memtug_peer *peer);

/* Connects, and gives the report a request. On failure there is nothing to drop. */
static inline int send_prepare_to_queue(struct memtug_peer *peer, struct op_ctx *ctx)
{
	int err = link_connect(&peer->link);

	return err ? op_fail(ctx, err) : op_need_request(ctx, peer->endpoint);
}

/* The step of a message whose begin has gone. */
enum step send_parts(struct memtug_request *request, uint8_t kind, int64_t *budget);

/* Cancels a message of which nothing has gone. */
int send_cancel(struct memtug_request *request);

#endif

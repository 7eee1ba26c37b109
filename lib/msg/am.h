/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Active messages: each runs a handler in its receiver's progress, in the order sent.
 *
 * A record's id is the handler's. An eager message is handled where it lies in the ring. A longer one
 * is put together in a buffer of the library's, or read in the sender's buffer if that is mapped.
 */
#ifndef MSG_AM_H
#define MSG_AM_H

#include "msg/msg.h"

#define AM_PROTOCOL 4
#define AM_EAGER RECORD_KIND(AM_PROTOCOL, MSG_EAGER)
#define AM_FIRST RECORD_KIND(AM_PROTOCOL, MSG_FIRST)
#define AM_RTS RECORD_KIND(AM_PROTOCOL, MSG_RTS)

struct am_peer {
	uint64_t reserved_length; /* by memtug_am_reserve() */

	/* The long message that is arriving, or waits for its handler. */
	struct buffer buffer; /* its length is 0 if there is none */
	uint64_t capacity; /* of the allocation behind @buffer, or 0 if that is the sender's */
	struct rndv_recv *rndv;
	uint8_t id;
};

extern const struct protocol am_protocol;

static inline struct am_peer *am_peer(const struct memtug_peer *peer)
{
	return peer->state[AM_PROTOCOL];
}

static inline int fail_handler_id(unsigned int id)
{
	return fail(-EINVAL, "handler id %u is not below %u", id, MEMTUG_AM_IDS);
}

#endif

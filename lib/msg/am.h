/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Active messages: each runs a handler in its receiver's progress, in the order sent.
 *
 * A record's id is the handler's. An eager message is handled where it lies in the ring. A longer one
 * is put together in a buffer of the library's, or read in the sender's buffer if that is mapped.
 * One that has no handler is copied aside, so that it holds no other back.
 */
#ifndef MSG_AM_H
#define MSG_AM_H

#include "msg/msg.h"

#define AM_PROTOCOL 4
#define AM_EAGER RECORD_KIND(AM_PROTOCOL, MSG_EAGER)
#define AM_FIRST RECORD_KIND(AM_PROTOCOL, MSG_FIRST)
#define AM_RTS RECORD_KIND(AM_PROTOCOL, MSG_RTS)

struct am_peer {
	struct memtug_peer *peer;
	char *room; /* for memtug_am_reserve(), and kept for the next */
	uint64_t room_size;
	uint64_t reserved_length;
	uint64_t overtaken_at; /* when what waits behind the reservation goes first, or 0 */
	bool reserved;

	struct list unhandled; /* messages that wait for a handler, oldest first */
	struct list *next_unhandled; /* none before this has a handler */
	struct list waiting; /* on the endpoint's list, while there are any */

	/* The long message that is arriving, or waits for its handler. */
	struct buffer buffer; /* its length is 0 if there is none */
	uint64_t capacity; /* of the allocation behind @buffer, or 0 if that is the sender's */
	struct rndv_recv *rndv;
	uint8_t id;
	bool arrived;
};

extern const struct protocol am_protocol;
extern const struct msg_class am_class;

static inline struct am_peer *am_peer(const struct memtug_peer *peer)
{
	return peer->state[AM_PROTOCOL];
}

static inline int fail_handler_id(unsigned int id)
{
	return fail(-EINVAL, "handler id %u is not below %u", id, MEMTUG_AM_IDS);
}

static inline int am_check_target(const struct memtug_peer *peer, unsigned int id)
{
	if (!peer)
		return fail_null("peer");
	return id < MEMTUG_AM_IDS ? 0 : fail_handler_id(id);
}

static force_inline struct msg am_describe(unsigned int id, const void *data, uint64_t length)
{
	return (struct msg){ .class = &am_class,
			     .buffer = { (char *)data, length, NULL },
			     .id = id };
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The engine under active and tagged messages. It moves a message in one of three ways.
 *
 * Eager: one record holds all of it. Any tag and immediate data follow the payload, which so stays
 * aligned.
 * Fragmented: a FIRST record has the header, and MIDDLE records have the payload, so that the two
 * sides' copies overlap. The sender's queue keeps other messages out from between them.
 * Rendezvous: an RTS record has the header, and the payload stays with the sender: see rndv/rndv.h.
 *
 * A class of messages says when to use which, and where each one that arrives is to go.
 */
#ifndef MSG_MSG_H
#define MSG_MSG_H

#include "rndv/rndv_recv.h"
#include "rndv/rndv_send.h"

#define MSG_PROTOCOL 3
#define MSG_MIDDLE RECORD_KIND(MSG_PROTOCOL, 0)

/*
 * No longer message goes in fragments. A send in fragments may end before its receiver has looked,
 * so the receiver has to find memory for it, where it can refuse a rendezvous.
 */
#define MSG_FRAGMENTED_MAX (UINT64_C(1) << 20)

/* Each class is a protocol, with these records. Their id is the class's to define. */
enum msg_record {
	MSG_EAGER,
	MSG_FIRST, /* struct msg_first */
	MSG_RTS, /* struct msg_rts */
};

struct msg_first {
	uint64_t tag;
	uint64_t immediate;
	uint64_t length;
};

struct msg_rts {
	uint64_t tag;
	uint64_t immediate;
	struct rndv_rts rts;
};

/* What an arriving message says about itself. */
struct msg_header {
	uint64_t tag;
	uint64_t immediate;
	uint64_t length;
	uint8_t id;
};

/* Whether a queued message may go to a peer that has set THROTTLE_UNWANTED. */
enum msg_hold {
	MSG_UNSEEN,
	MSG_UNWANTED,
	MSG_RELEASED,
};

/* A message to send. */
struct msg {
	const struct msg_class *class;
	struct buffer buffer;
	uint64_t tag;
	uint64_t immediate;
	uint8_t id;
	uint8_t trailer; /* the bytes after an eager payload: 8 for a tag, 16 with immediate data */
	uint8_t via; /* the conduit that the user named, or 0 */
	uint8_t hold; /* an enum msg_hold */
	bool sync; /* it must not end before it has matched */
	bool background; /* the sender may make no progress for long */
	bool blocking; /* its call waits for it */
	bool detachable; /* msg_send_detach() may not wait for another node, so there is no RDMA */
	bool internal; /* it is the library's own, so no flush reports its loss */
	bool owned; /* the buffer is the library's, to be freed */
	bool owed; /* that buffer counts against a guarded client */
	bool self_copy; /* it is one of the endpoint's self_copies */
};

enum msg_rndv {
	MSG_RNDV_NO,
	MSG_RNDV_PIPELINE,
	MSG_RNDV_RKEY, /* register the buffer first */
	MSG_RNDV_OPTIONAL, /* the same, unless the receiver has found that fragments will do */
};

struct msg_class {
	unsigned int protocol;
	uint64_t eager_max; /* on this node, longer ones are fragmented, except in a stream */
	/*
	 * Messages are delivered in the order sent. So a rendezvous holds later ones back and cannot be
	 * cancelled, and without an rkey it would be no faster than fragments.
	 */
	bool ordered;
	enum msg_rndv (*select_rndv)(struct memtug_peer *peer, const struct msg *msg);
	/* Optional, for a throttled peer: whether @msg must stay at the head of the queue for now. */
	bool (*is_held)(struct memtug_peer *peer, const struct msg *msg);
};

/* A message that could not be sent within its call. */
struct msg_send {
	struct rndv_send rndv;
	struct msg msg;
	uint64_t sent; /* in fragments */
	bool started; /* its first record has gone */
	bool in_stream; /* see msg_continues_stream() */
};

/* The fragmented message that is arriving from a peer. */
struct reassembly {
	uint64_t length; /* 0 if there is none */
	uint64_t filled;
	struct buffer buffer; /* what does not fit is dropped */
	recv_end_fn end; /* null if nobody wants the message */
	void *owner;
	/* the productive progress call that ended the last one, counted from 1 */
	uint64_t ended_in;
};

static inline void reassembly_note_end(struct reassembly *reassembly,
				       const struct memtug_endpoint *endpoint)
{
	reassembly->ended_in = endpoint->productive_runs + 1;
}

/* Whether this progress call has ended one of the peer's long messages. */
static inline bool reassembly_just_ended(const struct reassembly *reassembly,
					 const struct memtug_endpoint *endpoint)
{
	return reassembly->ended_in == endpoint->productive_runs + 1;
}

struct msg_peer {
	struct reassembly reassembly;
	uint32_t heard; /* a sum of what had arrived, when the last long message was sent */
};

struct msg_endpoint {
	uint32_t long_arrivals; /* from any peer */
};

extern const struct protocol msg_protocol;

static inline struct msg_peer *msg_peer(const struct memtug_peer *peer)
{
	return peer->state[MSG_PROTOCOL];
}

static inline struct msg_endpoint *msg_endpoint(const struct memtug_endpoint *endpoint)
{
	return endpoint->state[MSG_PROTOCOL];
}

static inline struct reassembly *msg_reassembly(const struct memtug_peer *peer)
{
	return &msg_peer(peer)->reassembly;
}

static force_inline void msg_write_trailer(char *end, uint8_t trailer, uint64_t tag,
					   uint64_t immediate)
{
	if (trailer == 16)
		memcpy(end - 16, &immediate, 8);
	if (trailer)
		memcpy(end - 8, &tag, 8);
}

/*
 * Fills an eager record. Its reader polls the first cell, and takes that line back after each store
 * to it. So that cell is written last, together with its header, and crosses only once.
 */
static force_inline void msg_write_eager(struct memtug_peer *peer, char *room, const char *data,
					 uint64_t length, uint8_t trailer, uint64_t tag,
					 uint64_t immediate)
{
	if (length <= RING_SHORT_MAX) {
		msg_write_trailer(room + length + trailer, trailer, tag, immediate);
		copy_short(room, data, length);
		return;
	}
	if (length >= TUNED_COPY_MIN)
		fifo_prefetch_end(room, length + trailer);
	peer_copy(peer, room + RING_SHORT_MAX, data + RING_SHORT_MAX, length - RING_SHORT_MAX);
	msg_write_trailer(room + length + trailer, trailer, tag, immediate);
	memcpy(room, data, RING_SHORT_MAX);
}

/*
 * Sends an eager record of @kind, if the peer has a fast box with room. The arguments are those of a
 * struct msg, apart so that they stay in registers.
 */
static force_inline bool msg_send_fast(struct memtug_peer *peer, uint8_t kind, uint8_t id,
				       const void *data, uint64_t length, uint8_t trailer,
				       uint64_t tag, uint64_t immediate)
{
	uint64_t size = length + trailer;
	char *room;

	if (unlikely(!peer_may_send_now(peer) || size < length))
		return false;
	room = fifo_reserve_fast(&peer->link, size);
	if (unlikely(!room))
		return false;
	msg_write_eager(peer, room, data, length, trailer, tag, immediate);
	fifo_commit_fast(&peer->link, kind, id, size);
	return true;
}

/*
 * Whether the arguments of a public call, none of them checked yet, make the commonest message: one
 * that takes one cell with a trailer of up to @trailer bytes, and can go now with no lock.
 */
static force_inline bool msg_is_short(const struct memtug_peer *peer, const void *data,
				      uint64_t length, uint8_t trailer)
{
	return likely(peer && length <= RING_SHORT_MAX - trailer &&
		      (uintptr_t)data - 1 < UINTPTR_MAX - RING_CELL &&
		      endpoint_is_exclusive(peer->endpoint) && peer_may_send_now(peer) &&
		      fifo_has_cell(&peer->link));
}

/* As much of that as a longer message needs before msg_send_fast(). */
static force_inline bool msg_is_routine(const struct memtug_peer *peer, const void *data,
					uint64_t length)
{
	return likely(peer && data && length <= UINTPTR_MAX - (uintptr_t)data &&
		      endpoint_is_exclusive(peer->endpoint));
}

/* Sends a message that msg_is_short() has passed. Call it last, so that no register is saved. */
static force_inline void msg_send_short(struct memtug_peer *peer, uint8_t kind, uint8_t id,
					const void *data, uint64_t length, uint8_t trailer,
					uint64_t tag, uint64_t immediate)
{
	char *room = ring_room(&peer->link.tx);

	if (length + trailer > RING_SHORT_MAX || length > RING_SHORT_MAX)
		__builtin_unreachable();
	msg_write_eager(peer, room, data, length, trailer, tag, immediate);
	/* With no tag to match, reading one takes less time than writing it. */
	fifo_commit_run(&peer->link, kind, id, length + trailer, trailer);
}

/* Sends a message in any way, or queues it. @ctx has begun. This takes the buffer, even if it fails. */
int msg_send(struct memtug_peer *peer, struct msg *msg, struct op_ctx *ctx);

/* Queues the message behind all others. @ctx has a request. */
void msg_enqueue(struct memtug_peer *peer, struct msg *msg, struct op_ctx *ctx);

/* The message of a request in a peer's queue, or null if that is no send. */
struct msg *msg_of_request(struct memtug_request *request);

/* The user wants to send what cannot be queued, so no message in the queue may be held any more. */
void msg_release_queue(struct memtug_peer *peer);

/* Moves a send that has not ended to a copy of its data. Returns false if it cannot. */
bool msg_send_detach(struct memtug_request *request);

/* How many of its bytes have been sent. */
uint64_t msg_send_position(struct memtug_request *request);

/* Like msg_send_detach(), for a send to the endpoint itself, for which no flush waits from then on. */
bool msg_send_detach_self(struct memtug_request *request);

/* For a message that will not be queued: whether it may be tried. Returns 0 or the user's error. */
int msg_check_try_send(struct memtug_peer *peer, uint64_t length);

/* After that check: sends all of the message now, or none of it. */
int msg_try_send(struct memtug_peer *peer, const struct msg *msg);

/* The user's error for a try that has found no room. */
int msg_no_room(struct memtug_peer *peer);

/*
 * A class's decision on a long message. @rndv is null if fragments follow. It calls msg_receive()
 * now or later, or lets the message go. Unless it returns RX_DONE, it must have changed nothing.
 */
typedef enum rx_status (*msg_match_fn)(struct memtug_peer *peer, const struct msg_header *header,
				       struct rndv_recv *rndv);

/* The bodies of a class's handlers for FIRST and RTS. */
enum rx_status msg_handle_first(struct memtug_peer *peer, const struct ring_record *record,
				msg_match_fn match);
enum rx_status msg_handle_rts(struct memtug_peer *peer, const struct ring_record *record,
			      msg_match_fn match);

/* Sends the rest of a long message to @buffer, and then calls @end, perhaps within this call. */
static inline void msg_receive(struct memtug_peer *peer, struct rndv_recv *rndv,
			       const struct buffer *buffer, recv_end_fn end, void *owner)
{
	struct reassembly *reassembly = msg_reassembly(peer);

	if (rndv) {
		rndv_recv_set_owner(rndv, end, owner);
		if (rndv_recv_has_started(rndv))
			rndv_recv_redirect(rndv, buffer);
		else
			rndv_recv_start(rndv, buffer);
	} else {
		reassembly->buffer = *buffer;
		reassembly->end = end;
		reassembly->owner = owner;
	}
}

#endif

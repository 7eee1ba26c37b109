/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What crosses a conduit. Each frame is one reliable datagram, in the sender's byte order.
 *
 * The provider delivers frames, but in no order that holds across conduits. So records and control
 * messages are numbered, in one sequence for each peer. Nothing is ever sent twice: an
 * acknowledgement only tells the sender that it may close, and that the way is still open.
 *
 * Two endpoints may connect again after a channel has ended. Each new channel to a peer has a later
 * epoch, which tells a new hello from a repeated one, and keeps the old channel's frames out. A
 * FRAME_HELLO is sent before the receiver's epoch is known, so its key has none.
 *
 * What has been acknowledged is never refused. So an endpoint that may yet refuse a peer sets @id in
 * its hellos, and the peer then sends no record before a CTRL_ADMIT.
 */
#ifndef NET_FRAME_H
#define NET_FRAME_H

#include "net/contact.h"
#include "util/release.h"

#define FRAME_MAX 16384 /* what providers commonly send without a rendezvous of their own */
#define RECORD_MAX ((16u << 20) + 4096) /* the largest eager_threshold, and headers */
#define RECORD_COST 128 /* of the window, besides its length */

enum frame_type {
	FRAME_HELLO = 1, /* struct net_hello: opens a route */
	FRAME_HELLO_ACK, /* the same, in answer */
	FRAME_ABORT, /* the sender has given up; @id is a positive errno, @kind its release */
	FRAME_ACK, /* the header alone; also the heartbeat */
	FRAME_RECORD, /* a whole one */
	FRAME_PART, /* struct frame_part, then that part of a record */
	FRAME_CTRL, /* @kind is an enum ctrl_type */
};

/*
 * Control messages take effect when all before them has arrived, read or not, and need no credit.
 */
enum ctrl_type {
	CTRL_THROTTLE = 1, /* @id says whether it is on */
	CTRL_FLUSH, /* asks for an acknowledgement at once */
	CTRL_DISCONNECT, /* the endpoint is closing */
	CTRL_CONDUIT_CLOSE, /* conduit @id is closing; the others' addresses follow */
	CTRL_CONDUIT_CLOSE_ACK, /* the answer: no record will come to conduit @id after this */
	CTRL_ADMIT, /* the sender has accepted the connection that its hello put on hold */
	CTRL_REVOKE, /* the rkeys given so far end, and their next generation begins */
	CTRL_REVOKE_ACK, /* uint32_t: no read of a generation before this is left, or will start */
};

struct frame {
	uint64_t key; /* the job's, mixed with the receiver's secret and its channel's epoch */
	uint64_t sender;
	uint32_t sequence; /* in either kind of hello, the epoch of the sender's channel */
	uint32_t acked; /* the first of the receiver's sequence that has not arrived */
	uint32_t credit; /* the cost of all the records from this route that have been read */
	uint8_t type;
	uint8_t conduit; /* the sender's number for it */
	uint8_t kind;
	uint8_t id;
};

struct frame_part {
	uint32_t length; /* of the record */
	uint32_t offset;
};

/* This and struct frame are what it takes to refuse another release, so they must not change. */
struct net_hello {
	uint32_t release;
	uint32_t window;
	uint64_t timeout_ms;
	struct contact contact;
};

/* Lets a peer read some memory by RMA. */
struct net_rkey {
	uint64_t key;
	uint64_t address; /* of the first byte, as the provider counts */
	uint32_t conduit; /* the owner's number for it */
	uint32_t generation; /* how many times the owner had sent CTRL_REVOKE on the channel */
};

_Static_assert(sizeof(struct frame) == 32, "a frame has no padding, and leaves room to inject");

/* Numbers start just short of their wrap, so that every connection exercises it. */
#define FIRST_SEQUENCE (UINT32_MAX - 255)

static inline bool serial_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline uint64_t frame_key(const struct contact *receiver, uint64_t job_key)
{
	return receiver->secret[0] ^ receiver->secret[1] ^ job_key;
}

#endif

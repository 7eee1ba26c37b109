/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Everything that one endpoint writes for another on its node to read: addresses, packets on the
 * socket, and shared memory. Any change here needs a new release: see util/release.h.
 *
 * A stream starts in a lane: a small ring of records for one peer, and the credit for the records
 * that come from that peer. It moves to a fast box, which is a large ring, while the peer is busy.
 * Fragments hold the payloads that are too long for a ring. Offsets count from the start of the
 * segment that holds all these: a pair's own, or that of a node's ranks (link/node_wire.h).
 */
#ifndef LINK_WIRE_H
#define LINK_WIRE_H

#include "shm/ring.h"
#include "shm/segment.h"
#include "util/release.h"

#define ADDRESS_IN_DIRECTORY (1u << 0) /* it listens in socket_dir, not on an abstract socket */

struct address {
	uint64_t id; /* public: the socket's name shows it */
	uint64_t secret[2];
	uint64_t flags;
};

/* Positions start just short of their wrap, so that every connection exercises it. */
#define FIRST_POSITION (UINT32_MAX - 255)

#define FRAGMENT_MAX (UINT64_C(16) << 20) /* the highest eager_threshold */
#define LANE_CELLS RING_CELLS_MIN
#define BOX_CELLS_MAX (1u << 24)

/* Bits of an endpoint's state: see link/sleep.h. */
#define SLEEP_FENCE (1u << 0) /* fence before believing the other bits */
#define SLEEP_RECORDS (1u << 1) /* it is asleep, and wants waking for a record */
#define SLEEP_CREDIT (1u << 2) /* and for any change to the head of a lane */
#define SLEEP_WATCHING (1u << 3) /* and for a change to a word that it may be watching */
#define SLEEP_EPOCH (1u << 8) /* the bits from here up tell one sleep from the next */

/* Lines are prefetched in pairs, so it has a pair to itself. */
struct sleep_state {
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t state;
};

struct fragment_ref {
	uint64_t offset;
	uint64_t length;
};

/* A set of tags, by the spaces that it has and the bits that may be 1 and 0: see msg/tag_hold.c. */
struct lane_wants {
	_Atomic uint64_t spaces;
	_Atomic uint64_t ones;
	_Atomic uint64_t zeros;
};

/* A new lane is all zeroes. */
struct lane {
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t consumed; /* cells that this side has read */
	_Atomic uint32_t throttle; /* an enum throttle */
	_Atomic uint64_t recv_claim; /* its claim in a cooperative copy from the peer */
	_Atomic uint64_t send_claim; /* and in one to the peer: see shm/claim.h */
	_Atomic uint32_t withdrawn; /* of what it has asked the peer to serve: see rma/rma_coop.h */
	struct fragment_ref fragments; /* between ranks: all that the reader may be sent */

	_Alignas(CACHE_LINE) _Atomic uint64_t hazard; /* its put to the peer: see shm/hazard.h */
	_Atomic uint64_t served; /* of the peer's gets and puts; the peer seldom reads this line */
	struct lane_wants wants; /* what it waits for, under THROTTLE_UNWANTED */

	_Alignas(2 * CACHE_LINE) char cells[LANE_CELLS * RING_CELL];
};

/* The start of the segment for one direction of a pair. Its fast box and fragments follow. */
struct pair_head {
	struct sleep_state sleep; /* the writer's, unless it shares its doorbell */
	struct lane lane;
};

/* The segment of an endpoint's doorbell starts with a struct sleep_state. */
#define BELL_OFFSET sizeof(struct sleep_state)

/* Kinds of record. Positions, and so credit, run on across a switch. */
#define RECORD_SWITCH 1 /* struct ring_switch: the stream goes on in another ring */
#define RECORD_FIRST_USER 2
#define RECORD_IN_FRAGMENT 0x80 /* with a user's kind: struct fragment_ref, not the payload */

struct ring_switch {
	uint64_t offset;
	uint32_t cells;
	uint32_t fast; /* the writer will not ring the doorbell, so the reader must poll */
};

/* Bit 0 of a doorbell says that a packet waits on some socket. The others stand for lanes. */
#define BELL_SOCKETS 0
#define BELL_FIRST_LANE 1

enum packet_type {
	PACKET_HELLO = 1, /* the first from each side; carries enum hello_fd, or names them */
	PACKET_REFUSE, /* in place of a hello, or of taking the peer's */
	PACKET_FD_REQUEST, /* for the descriptor of an arena or of the region table */
	PACKET_FD_REPLY, /* the answer; carries the descriptor unless the segment has gone */
	PACKET_WAKE, /* only its type is sent */
	PACKET_OPENED, /* the descriptors that a hello only named have been opened */
	PACKET_NODE, /* the file of link/node_wire.h, or an error */
};

enum hello_fd {
	HELLO_SEGMENT,
	HELLO_DOORBELL, /* for a trusted peer only */
	HELLO_FDS,
};

struct hello {
	struct address sender;
	uint64_t secret[2]; /* from the receiver's address */
	uint64_t job_key; /* from one rank to another, or else 0 */
	uint32_t bell_bit; /* which bit of the sender's doorbell the receiver rings */
	uint32_t release; /* the sender's; a refusal has it too */
};

struct packet {
	uint32_t type;
	int32_t error; /* of PACKET_REFUSE or PACKET_NODE */
	struct hello hello;
	struct segment_id segment;
	struct segment_id named[HELLO_FDS]; /* by a hello that could not carry them */
	char reason[120]; /* for @error */
};

_Static_assert(sizeof(struct address) == 32, "an address has no padding");
_Static_assert(sizeof(struct packet) == 240, "a packet has no padding");
_Static_assert(offsetof(struct packet, hello.release) == 68, "every release looks for it there");
_Static_assert(sizeof(struct lane) == 1152, "a lane is the same size for every compiler");

#endif

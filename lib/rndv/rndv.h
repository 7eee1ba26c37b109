/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rendezvous: how a long message moves once its receiver has a buffer for it.
 *
 * The sender's RTS carries an rkey for its buffer, if it could register that. The receiver then
 * picks one of three ways. Documentation/architecture.md has a diagram of each.
 *
 * Cooperative: the receiver copies chunks from the front of the sender's buffer. Its CTS carries an
 * rkey for its own buffer, so that the sender can copy chunks from the back. A sender that is busy
 * elsewhere takes none. A peer's messages do this one at a time, since a lane has one pair of words
 * for claiming chunks. FIN ends it.
 *
 * Pipelined: the CTS asks for the data as DATA records. They run from the back to the front: the end
 * of a buffer that has just been written is still in the sender's cache, and the start is what the
 * receiving program reads first. If the sender falls silent and the RTS had an rkey, the receiver
 * copies from the front meanwhile, and sends FIN when the two meet. A failed copy or RDMA read starts
 * again in this way.
 *
 * RDMA: if the sender is on another node, the receiver reads the data through a conduit, and sends FIN.
 *
 * This file has what the two sides exchange, and what each keeps for a peer.
 */
#ifndef RNDV_RNDV_H
#define RNDV_RNDV_H

#include "core/request.h"
#include "core/send.h"
#include "link/remote.h"
#include "shm/claim.h"

#define RNDV_SEND_PROTOCOL 1
#define RNDV_RECV_PROTOCOL 2

/* The RTS is part of a record of the layer above, which has to match it with a buffer first. */
enum rndv_record {
	RNDV_CTS_COOP = RECORD_KIND(RNDV_SEND_PROTOCOL, 0), /* struct rndv_cts_coop */
	RNDV_CTS_PIPELINE, /* struct rndv_cts_pipeline */
	RNDV_FIN, /* struct rndv_fin: the sender's buffer is free */

	/* The sender serves pipelines in the order asked, so the first two need no id. */
	RNDV_DATA = RECORD_KIND(RNDV_RECV_PROTOCOL, 0),
	RNDV_DATA_END, /* int32_t: why the rest will not come */
	RNDV_CANCEL, /* uint64_t: the id of an RTS, which is to be dropped unless it has matched */
};

/* The most that one side of a cooperative copy claims at once, and can keep the other waiting for. */
#define RNDV_CHUNK_MAX (UINT64_C(512) << 10)

struct rndv_rts {
	uint64_t id;
	uint64_t length;
	uint64_t optional; /* the sender could as well have sent fragments */
	/* Left out if the data can only be pipelined. */
	union {
		struct rkey_wire key;
		struct net_rkey net_key; /* to another node */
	};
};

struct rndv_cts_coop {
	uint64_t id;
	uint64_t chunk; /* the unit of claims */
	uint32_t serial; /* of the claims */
	uint32_t streaming; /* the receiver would like non-temporal stores */
	struct rkey_wire key; /* of the receive buffer, as far as it is to be filled */
};

/* How far the receiver's tuner has got: see rndv/rndv_tune.h. */
struct rndv_turn {
	uint16_t tuner; /* its index, counted from 1; or 0 */
	uint16_t turns;
};

struct rndv_cts_pipeline {
	uint64_t id;
	uint64_t length; /* from the start, and at least 1 */
	uint16_t suspect; /* a copy has failed, perhaps on a bad address of the sender's */
	uint16_t unasked; /* so many more of the optional ones may as well be fragmented */
	struct rndv_turn turn;
};

struct rndv_fin {
	uint64_t id;
	int32_t status;
	struct rndv_turn turn;
};

/* The messages to one peer. */
struct rndv_send_peer {
	struct list waiting; /* requests that have sent their RTS and left the peer's queue */
	struct list due; /* those with DATA or a CANCEL to send */
	struct rndv_coop_send *coop; /* the one that this side is helping to copy */
	uint32_t unasked; /* what is left of the last CTS's */
	struct autotune coop_stores; /* the alternative is non-temporal stores */
};

/* The messages from one peer, by state. */
struct rndv_recv_peer {
	struct list unmatched;
	struct list started; /* only the first of these is being worked on */
	struct list pipelines; /* in the order asked */
	struct list readable; /* pipelines that this side could also copy for itself */
	struct list reads; /* by RDMA */
	struct list fins; /* ended, but there was no room for the FIN */
	void *by_id; /* a search tree of some that are unmatched */
	struct rndv_tuner *tuners; /* by size and by the kind of path; null until one is needed */
	uint64_t silent_since; /* when DATA was first found wanting, or 0 */
	uint32_t silent_credit; /* the peer's credit then */
	uint8_t exchanging; /* not 0 if this side was sending too while one of the last few came */
	uint32_t serial; /* of the last cooperative copy */
};

static inline struct rndv_send_peer *rndv_send_peer(const struct memtug_peer *peer)
{
	return peer->state[RNDV_SEND_PROTOCOL];
}

static inline struct rndv_recv_peer *rndv_recv_peer(const struct memtug_peer *peer)
{
	return peer->state[RNDV_RECV_PROTOCOL];
}

/* Tells this side's tuner where the peer's has got to. */
void rndv_follow_turn(struct memtug_peer *peer, struct rndv_turn turn);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* The cooperative rendezvous, in which both sides copy. shm/claim.h shares out the chunks. */
#ifndef RNDV_RNDV_COOP_H
#define RNDV_RNDV_COOP_H

#include "rndv/rndv_recv.h"
#include "rndv/rndv_send.h"

/* The sender's part in one copy. */
struct rndv_coop_send {
	struct rndv_send *send;
	struct claims claims;
	uint64_t chunk;
	bool streaming; /* the receiver has asked for that */
	struct rkey target;
};

/* @cts has been checked. Any earlier copy to the same peer is over. */
void rndv_coop_send_start(struct rndv_send *send, const struct rndv_cts_coop *cts);
void rndv_coop_send_progress(struct memtug_peer *peer, int64_t *budget);
void rndv_coop_send_stop(struct rndv_send_peer *state);

/* Each may end the receive. The last two return whether it has got any further. */
void rndv_coop_recv_start(struct rndv_recv *recv);
bool rndv_coop_recv_step(struct rndv_recv *recv, int64_t *budget);
bool rndv_coop_recv_abort(struct rndv_recv *recv);

/* Lets the peer claim no more chunks, and returns whether it may still be writing one. */
bool rndv_coop_recv_peer_may_write(struct memtug_peer *peer);

#endif

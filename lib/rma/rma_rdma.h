/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Long gets and puts between nodes: the emulated requests and replies, with the data read by RDMA.
 *
 * For a get, the target sends an rkey for one piece, the initiator reads it, and the target then says
 * whether the region was there throughout. For a put, the initiator sends an rkey and the target
 * reads. So the target checks every piece, and an rkey never lets anybody past it.
 *
 * A transfer holds the head of its queue while a piece is out, and so a peer has one each way at a
 * time. A piece that RDMA fails to move goes as records, and so does the rest of its transfer.
 */
#ifndef RMA_RMA_RDMA_H
#define RMA_RMA_RDMA_H

#include "rma/wire.h"
#include "link/remote.h"

struct emul_reply;

/* As a reply's status: no RDMA, use records. */
#define RDMA_DECLINED (-EAGAIN)

struct rma_rdma {
	struct memtug_peer *peer;

	/* The initiator. */
	struct rma_transfer *transfer; /* whose piece is out */
	struct net_mr *source; /* of a put */
	struct net_read get;
	bool getting;

	/* The target. */
	struct net_mr *exposed;
	uint32_t exposed_slot; /* of its region */
	struct net_read put;
	struct emul_reply *put_reply; /* while @put runs */
	struct list putting; /* on the endpoint's list meanwhile */
};

/* Whether the transfer's present piece is for rma_rdma_step(). */
bool rma_rdma_suits(const struct memtug_peer *peer, const struct rma_transfer *transfer);

/* Returns whether the transfer has got any further. */
bool rma_rdma_step(struct memtug_peer *peer, struct rma_transfer *transfer);

/* The target has replied to the request for a piece with a status. */
void rma_rdma_piece_done(struct rma_rdma *rdma, int status);

enum rx_status rma_rdma_handle_rkey(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status rma_rdma_handle_put(struct memtug_peer *peer, const struct ring_record *record);

/* Any further get withdraws the rkey for the last. */
void rma_rdma_unexpose(struct rma_rdma *rdma);

/* Sends the rkey that @reply asks for, or finds out that a status is due. False if no room. */
bool rma_rdma_send_rkey(struct memtug_peer *peer, struct emul_reply *reply);

/* Stops the puts that are being read into a region, and withdraws the rkeys for gets from it. */
void rma_rdma_revoke(struct memtug_endpoint *endpoint, const struct memtug_region *region);

void rma_rdma_cancel(struct rma_rdma *rdma, int err);

#endif

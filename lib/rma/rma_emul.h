/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Emulated gets, puts and atomics, which users know as the copy path. The initiator sends requests as
 * records, and the progress of the target, which owns the region, replies.
 *
 * Each side keeps its open requests, and the replies that it owes, in rings of EMUL_DEPTH. So serving a
 * peer takes no request, and cannot be starved by the user's own operations.
 */
#ifndef RMA_RMA_EMUL_H
#define RMA_RMA_EMUL_H

#include "rma/rma_rdma.h"

struct emul_request {
	struct rma_transfer *transfer;
	struct iov_iter iter; /* where the data goes */
	uint64_t length; /* still to come; 0 for a put, which waits for a status */
	bool rdma;
};

struct emul_reply {
	struct get_record get; /* what is left to send; with length 0, send @status instead */
	int32_t status;
	uint32_t width; /* unless 0, send this much of @fetched instead */
	uint64_t fetched;
	char *packed; /* unless null, @get is a range of this buffer, which is to be freed */
	bool wants_rkey; /* send one for @get, in place of its data */
};

/* The counts run freely, and index the rings modulo EMUL_DEPTH. */
struct rma_emul {
	struct emul_request requests[EMUL_DEPTH];
	uint32_t requests_sent;
	uint32_t requests_done;
	struct emul_reply replies[EMUL_DEPTH];
	uint32_t replies_due;
	uint32_t replies_sent;
	int put_status; /* of the put that is coming in */
	int last_put_status;
	struct rma_rdma rdma;
};

/* The peer's state, made on first use; null if there is no memory. */
struct rma_emul *rma_emul_get(struct memtug_peer *peer);

/* The initiator. */
int rma_emul_issue(struct memtug_peer *peer, struct rma_transfer *transfer, int64_t *budget);

/* Returns 0, RKEY_PENDING if there is no room, or an error. */
int rma_emul_issue_atomic(struct memtug_peer *peer, struct rma_transfer *transfer);
enum rx_status rma_emul_handle_data(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status rma_emul_handle_status(struct memtug_peer *peer, const struct ring_record *record);

/* Whether a reply that is due will be written to the range. */
bool rma_emul_uses_memory(const struct memtug_peer *peer, struct range range);

/* Gives up on every reply, and frees the peer's state. */
void rma_emul_cancel(struct memtug_peer *peer, int err);

/* The target. rma_emul_send_replies() returns whether nothing more is due. */
enum rx_status rma_emul_handle_get(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status rma_emul_handle_put(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status rma_emul_handle_atomic(struct memtug_peer *peer, const struct ring_record *record);
bool rma_emul_send_replies(struct memtug_peer *peer, int64_t *budget);

/* For rma_rdma.c. */
struct get_record rma_emul_next_piece(const struct rma_transfer *transfer);
struct emul_request *rma_emul_expect(struct rma_emul *emul, struct rma_transfer *transfer,
				     void *buffer, uint64_t length);
struct emul_request *rma_emul_oldest(struct rma_emul *emul);
enum rx_status rma_emul_queue_reply(struct memtug_peer *peer, const struct emul_reply *reply);

#endif

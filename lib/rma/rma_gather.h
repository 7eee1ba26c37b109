/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gathering short gets or puts that only a flush reports into one vectored transfer, a batch. It
 * starts when it is full, when another opens, or at the next progress call, fence or flush. It takes
 * one system call or one record. Nothing is copied, since the buffers are the library's until that flush.
 *
 * As in Nagle's algorithm, an operation with nothing to share its cost with is not held back.
 */
#ifndef RMA_RMA_GATHER_H
#define RMA_RMA_GATHER_H

#include "rma/rma_coop.h"

#define GATHER_PIECES 32
#define GATHER_LENGTH_MAX 8192
#define GATHER_BYTES (32 << 10) /* beyond this, starting later costs more than is saved */

/* Makes a batch of the transfer of one piece that has just been queued, or else starts it. */
static inline void rma_gather_open(struct rma_coop *coop, struct rma_transfer *transfer)
{
	coop->batch_bytes = transfer->iter.piece.length;
	transfer->gathered = iov_iter_make_vector(&transfer->iter, GATHER_PIECES);
	if (transfer->gathered)
		coop->batch = transfer;
	else
		rma_coop_issue(coop);
}

/* Adds a checked piece to the open batch, if there is one for that region and direction. */
static force_inline bool rma_gather_add(struct memtug_remote *remote, bool write,
					const struct memtug_piece *piece)
{
	struct rma_coop *coop = rma_peer(remote->peer)->coop;
	struct rma_transfer *batch = coop ? coop->batch : NULL;

	if (!batch || batch->rkey != &remote->rkey || batch->write != write ||
	    piece->length - 1 >= GATHER_LENGTH_MAX)
		return false;
	coop->lone = false;
	coop->batch_bytes += piece->length;
	if (iov_iter_append(&batch->iter, piece) == GATHER_PIECES ||
	    coop->batch_bytes >= GATHER_BYTES) {
		coop->batch = NULL;
		rma_coop_issue(coop);
	}
	return true;
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gets and puts that the module runs while the caller computes.
 *
 * Such a transfer is in no queue, and cannot end before the kernel has let go of its buffers, even
 * if its peer fails. If the io_uring cannot finish it, it starts again as an ordinary queued transfer.
 */
#ifndef RMA_RMA_ASYNC_H
#define RMA_RMA_ASYNC_H

#include "rma/rma.h"

/* Whether the whole of @iter can go on the io_uring now, and should. The user may have @asked. */
bool rma_async_suits(struct memtug_remote *remote, bool write, const struct iov_iter *iter,
		     bool asked);

/* Queues its pieces for the next uring_run(). The transfer's own iterator stays at the start. */
void rma_async_start(struct memtug_endpoint *endpoint, struct rma_transfer *transfer);

/* The endpoint's uring_done_fn. */
void rma_async_piece_done(void *tag, int status);

#endif

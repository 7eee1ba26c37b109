/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gets and puts that the module runs while the caller computes.
 *
 * Such a transfer is in no queue, and cannot end before the kernel has let go of its buffers, even
 * if its peer fails. If the ring cannot finish it, it starts again as an ordinary queued transfer.
 */
#ifndef RMA_RMA_ASYNC_H
#define RMA_RMA_ASYNC_H

#include "rma/transfer.h"

/* Whether the whole of @iter can go on the ring now, and should. The user may have @asked. */
bool background_suits(struct memtug_remote *remote, bool write, const struct iov_iter *iter,
		      bool asked);

/* Queues its pieces for the next background_run(). The transfer's own walk stays at the start. */
void background_start(struct memtug_endpoint *endpoint, struct transfer *transfer);

/* Submits what is queued and ends what is over. Returns how many pieces those were. */
int background_run(struct memtug_endpoint *endpoint);

/* Waits for the kernel until *@transfers is 0. Those it counts must all be on the ring. */
void background_wait(struct memtug_endpoint *endpoint, const uint64_t *transfers);

#endif

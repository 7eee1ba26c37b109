/* SPDX-License-Identifier: BSD-2-Clause */
/* What atomics share with gets and puts. */
#ifndef RMA_RMA_H
#define RMA_RMA_H

#include "core/request.h"

static force_inline int rma_admit(struct memtug_remote *remote, bool write)
{
	struct link *link = &remote->peer->link;
	int err = remote_check_right(remote, write);

	if (err)
		return err;
	/* A mapped arena outlives its owner, so nothing else would tell a caller that makes no progress. */
	if (remote->rkey.address)
		return link_check(link);
	return unlikely(link->error) ? link_error(link) : 0;
}

/* Queues the rest of @iter, and then @flag unless it is null. On failure there is nothing to drop. */
int rma_queue(struct memtug_remote *remote, bool write, struct iov_iter *iter, const struct flag *flag,
	      struct op_ctx *ctx);

#endif

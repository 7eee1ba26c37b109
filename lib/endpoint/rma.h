/* SPDX-License-Identifier: BSD-2-Clause */
/* What atomics share with gets and puts. */
#ifndef ENDPOINT_RMA_H
#define ENDPOINT_RMA_H

#include "endpoint/request.h"

static force_inline int rma_admit(struct memtug_remote *remote, bool write)
{
	struct link *link = &remote->peer->link;
	int err = remote_check_right(remote, write);

	if (err)
		return err;
	/* A mapped arena outlives its owner, so nothing else would tell a caller that makes no progress. */
	if (remote->reach.address)
		return link_check(link);
	return unlikely(link->error) ? link_error(link) : 0;
}

/* Queues the rest of @walk, and then @flag unless it is null. On failure there is nothing to drop. */
int rma_queue(struct memtug_remote *remote, bool write, struct walk *walk, const struct flag *flag,
	      struct report *report);

#endif

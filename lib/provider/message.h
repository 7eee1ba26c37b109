/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages, tagged or not. Both kinds are memtug's tagged messages, each in a space of its own. In
 * these calls @kind is FI_MSG or FI_TAGGED, and they take the lock.
 */
#ifndef PROVIDER_MESSAGE_H
#define PROVIDER_MESSAGE_H

#include <rdma/fi_tagged.h>

#include "conn.h"

extern struct fi_ops_msg msg_ops;
extern struct fi_ops_tagged tagged_ops;

static inline uint32_t space_of(uint64_t kind)
{
	return kind == FI_MSG;
}

ssize_t message_receive(struct fid_ep *fid, uint64_t kind, const struct fi_msg_tagged *msg,
			uint64_t flags);

/* A tagged receive with FI_PEEK or FI_CLAIM. */
ssize_t message_peek_or_claim(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags);

ssize_t message_cancel(struct fid *fid, void *context);

#endif

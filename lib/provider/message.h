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

/* The rest is for untagged receives, and the caller holds the lock. */
int message_receive_locked(struct endpoint *endpoint, const struct fi_msg_tagged *msg,
			   uint64_t flags);

/* Posts a multi-receive buffer, or any receive while the endpoint holds them back. */
int multi_recv_post(struct endpoint *endpoint, const struct fi_msg_tagged *msg, uint64_t flags);

/* For a buffer's receive that has ended: posts the rest, or marks the entry as the buffer's last. */
void multi_recv_continue(struct operation *operation);

/* These are for the receives that are held back. */
void multi_recv_cancel(struct endpoint *endpoint, void *context);
void multi_recv_drop_all(struct endpoint *endpoint);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending messages. This is inline so that each of libfabric's calls keeps only what it needs.
 *
 * A short one goes straight to the ring, and its entry to the queue, with no memtug request. When
 * the ring is full, an injected one gets -FI_EAGAIN. The others queue, since the buffer is the
 * program's.
 */
#ifndef PROVIDER_SEND_H
#define PROVIDER_SEND_H

#include "message.h"

#define WAITS_FOR_PEER (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* Within a node, a message in the ring has been transmitted. */
static force_inline bool waits_for_peer(const struct conn *conn, uint64_t flags)
{
	struct memtug_conduit *conduit;

	if (likely(!(flags & (WAITS_FOR_PEER | FI_TRANSMIT_COMPLETE))))
		return false;
	return flags & WAITS_FOR_PEER || memtug_peer_conduit(conn->peer, &conduit) || conduit;
}

int send_with_request(struct endpoint *endpoint, struct conn *conn, uint64_t kind,
		      const struct fi_msg_tagged *msg, uint64_t flags);

static force_inline struct memtug_op send_options(uint64_t kind, const struct fi_msg_tagged *msg,
						  uint64_t flags)
{
	return (struct memtug_op){
		.size = sizeof(struct memtug_op),
		.flags = flags & FI_REMOTE_CQ_DATA ? MEMTUG_OP_IMMEDIATE : 0,
		.immediate = msg->data,
		.space = space_of(kind),
	};
}

static force_inline int send_eager(struct endpoint *endpoint, struct conn *conn, uint64_t kind,
				   const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct memtug_op op = send_options(kind, msg, flags);
	struct operation *operation = NULL;
	int err;

	if (flags & FI_COMPLETION) {
		operation = operation_new(endpoint, TRANSFER_SEND, kind | FI_SEND, msg->context,
					  flags);
		if (unlikely(!operation))
			return -FI_ENOMEM;
	}
	err = memtug_tag_try_send(conn->peer, msg->tag, msg->msg_iov->iov_base,
				  msg->msg_iov->iov_len, &op);
	if (unlikely(err))
		return operation ? operation_abort(operation, err) : err;
	counter_count(endpoint->counters[TRANSFER_SEND], false);
	if (operation)
		operation_post(operation, endpoint->tx.cq);
	return 0;
}

/* Some programs try again without reading a queue. */
static inline int send_eagain(struct endpoint *endpoint)
{
	memtug_endpoint_progress(endpoint->core);
	return -FI_EAGAIN;
}

static force_inline int send_locked(struct endpoint *endpoint, uint64_t kind,
				    const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct conn *conn = conn_at(endpoint, msg->addr);

	if (unlikely(!conn))
		return conn_error(endpoint);
	/* No order is promised, but an injected write has no end for the program to wait for. */
	if (unlikely(conn->injects_waiting))
		return send_eagain(endpoint);
	if (likely(msg->iov_count == 1 && msg->msg_iov && msg->msg_iov->iov_len <= INJECT_MAX &&
		   !waits_for_peer(conn, flags))) {
		int err = send_eager(endpoint, conn, kind, msg, flags);

		if (likely(!err))
			return 0;
		/*
		 * Room will come by the peer's progress alone, and a copy would only move when this
		 * side next calls. If room depends on what the peer receives, waiting could deadlock.
		 */
		if (err == -EAGAIN && flags & FI_INJECT)
			return send_eagain(endpoint);
	}
	return send_with_request(endpoint, conn, kind, msg, flags);
}

static force_inline ssize_t message_send(struct fid_ep *fid, uint64_t kind,
					 const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err;

	domain_lock(endpoint->domain);
	err = send_locked(endpoint, kind, msg, flags);
	domain_unlock(endpoint->domain);
	return err;
}

#endif

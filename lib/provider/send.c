// SPDX-License-Identifier: BSD-2-Clause
/* Sending the messages that cannot go at once, or that wait for the peer. */
#include "control.h"
#include "send.h"

static int send_start(struct operation *operation, struct conn *conn, struct memtug_op *op,
		      const struct fi_msg_tagged *msg, size_t length)
{
	const struct iovec *iov = msg->msg_iov;

	op->done = operation_end_part;
	op->arg = operation;
	if (operation->flags & FI_MATCH_COMPLETE)
		op->flags |= MEMTUG_OP_SYNC;
	if (operation->flags & FI_INJECT) {
		if (!operation_alloc_copy(operation, length))
			return -FI_ENOMEM;
		iov_gather(operation->copy, iov, msg->iov_count);
		return memtug_tag_send(conn->peer, msg->tag, operation->copy, length, op, NULL);
	}
	if (msg->iov_count == 1)
		return memtug_tag_send(conn->peer, msg->tag, iov->iov_base, length, op, NULL);
	return memtug_tag_send_vector(conn->peer, msg->tag, iov, msg->iov_count, op, NULL);
}

int send_with_request(struct endpoint *endpoint, struct conn *conn, uint64_t kind,
		      const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t length = iov_length(msg->msg_iov, msg->iov_count);
	struct memtug_op op = send_options(kind, msg, flags);
	struct operation *operation;
	int err;

	if (length < 0)
		return (int)length;
	if (flags & FI_INJECT && length > INJECT_MAX)
		return -FI_EMSGSIZE;
	operation = operation_new(endpoint, TRANSFER_SEND, kind | FI_SEND, msg->context, flags);
	if (!operation)
		return -FI_ENOMEM;
	err = send_start(operation, conn, &op, msg, length);
	if (err)
		return operation_abort(operation, log_failure("cannot send", err));
	/* Messages arrive in order, so the reply to a ping shows that this one has. */
	if (!(flags & FI_MATCH_COMPLETE) && waits_for_peer(conn, flags)) {
		operation->status = control_request(conn, operation);
		operation->parts += !operation->status;
	}
	return 0;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending messages.
 *
 * A short one goes straight to the ring, and its entry to the queue, with no memtug request. Only an
 * injected one is ever pushed back with -FI_EAGAIN: the others queue, since the buffer is the
 * program's.
 */
#include "control.h"
#include "message.h"

#define WAITS_FOR_PEER (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

static force_inline struct memtug_op options(uint64_t kind, const struct fi_msg_tagged *msg,
					     uint64_t flags)
{
	return (struct memtug_op){
		.size = sizeof(struct memtug_op),
		.flags = flags & FI_REMOTE_CQ_DATA ? MEMTUG_OP_IMMEDIATE : 0,
		.immediate = msg->data,
		.space = space_of(kind),
	};
}

static int start(struct operation *operation, struct contact *contact, struct memtug_op *op,
		 const struct fi_msg_tagged *msg, size_t length)
{
	const struct iovec *iov = msg->msg_iov;

	op->done = operation_end_part;
	op->arg = operation;
	if (operation->flags & FI_MATCH_COMPLETE)
		op->flags |= MEMTUG_OP_SYNC;
	if (operation->flags & FI_INJECT) {
		if (!operation_hold(operation, length))
			return -FI_ENOMEM;
		iov_gather(operation->copy, iov, msg->iov_count);
		return memtug_tag_send(contact->peer, msg->tag, operation->copy, length, op, NULL);
	}
	if (msg->iov_count == 1)
		return memtug_tag_send(contact->peer, msg->tag, iov->iov_base, length, op, NULL);
	return memtug_tag_send_vector(contact->peer, msg->tag, iov, msg->iov_count, op, NULL);
}

static int send_with_request(struct endpoint *endpoint, struct contact *contact, uint64_t kind,
			     const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t length = iov_length(msg->msg_iov, msg->iov_count);
	struct memtug_op op = options(kind, msg, flags);
	struct operation *operation;
	int err;

	if (length < 0)
		return (int)length;
	if (flags & FI_INJECT && length > INJECT_MAX)
		return -FI_EMSGSIZE;
	operation = operation_new(endpoint, TRANSFER_SEND, kind | FI_SEND, msg->context, flags);
	if (!operation)
		return -FI_ENOMEM;
	err = start(operation, contact, &op, msg, length);
	if (err)
		return operation_abandon(operation, log_failure("cannot send", err));
	/* Messages arrive in order, so the answer to a question shows that this one has. */
	if ((flags & WAITS_FOR_PEER) == FI_DELIVERY_COMPLETE) {
		operation->status = control_ask(contact, operation);
		operation->parts += !operation->status;
	}
	return 0;
}

static force_inline int send_at_once(struct endpoint *endpoint, struct contact *contact,
				     uint64_t kind, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct memtug_op op = options(kind, msg, flags);
	struct operation *operation = NULL;
	int err;

	if (flags & FI_COMPLETION) {
		operation = operation_new(endpoint, TRANSFER_SEND, kind | FI_SEND, msg->context,
					  flags);
		if (unlikely(!operation))
			return -FI_ENOMEM;
	}
	err = memtug_tag_try_send(contact->peer, msg->tag, msg->msg_iov->iov_base,
				  msg->msg_iov->iov_len, &op);
	if (unlikely(err))
		return operation ? operation_abandon(operation, err) : err;
	counter_count(endpoint->counters[TRANSFER_SEND], false);
	if (operation)
		operation_post(operation, endpoint->tx.cq);
	return 0;
}

static force_inline int send_locked(struct endpoint *endpoint, uint64_t kind,
				    const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct contact *contact = contact_at(endpoint, msg->addr);

	if (unlikely(!contact))
		return contact_error(endpoint);
	if (likely(msg->iov_count == 1 && msg->msg_iov && msg->msg_iov->iov_len <= INJECT_MAX &&
		   !(flags & WAITS_FOR_PEER))) {
		int err = send_at_once(endpoint, contact, kind, msg, flags);

		if (likely(!err))
			return 0;
		/*
		 * Room will come by the peer's progress alone, and a copy would only move when this
		 * side next calls. If room depends on what the peer receives, waiting could deadlock.
		 */
		if (err == -EAGAIN && flags & FI_INJECT) {
			memtug_endpoint_progress(endpoint->core);
			return -FI_EAGAIN;
		}
	}
	return send_with_request(endpoint, contact, kind, msg, flags);
}

ssize_t message_send(struct fid_ep *fid, uint64_t kind, const struct fi_msg_tagged *msg,
		     uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err;

	domain_lock(endpoint->domain);
	err = send_locked(endpoint, kind, msg, flags);
	domain_unlock(endpoint->domain);
	return err;
}

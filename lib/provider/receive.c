// SPDX-License-Identifier: BSD-2-Clause
/* Receiving, peeking, claiming and cancelling. A claim is kept in the program's context. */
#include "message.h"

static force_inline void fill_entry(struct operation *operation, uint64_t length)
{
	const struct memtug_envelope *envelope = &operation->envelope;

	operation->entry.len = length;
	operation->entry.tag = envelope->tag;
	operation->entry.data = envelope->immediate;
	if (envelope->flags & MEMTUG_ENVELOPE_IMMEDIATE)
		operation->entry.flags |= FI_REMOTE_CQ_DATA;
	if (operation->endpoint->caps & FI_SOURCE)
		operation->source = conn_index(envelope->peer);
}

static void receive_done(int status, void *arg)
{
	struct operation *operation = arg;
	struct endpoint *endpoint = operation->endpoint;

	TAILQ_REMOVE(&endpoint->receives, operation, link);
	memtug_request_free(operation->request);
	if (unlikely(endpoint->closing)) {
		operation_free(endpoint->domain, operation);
		return;
	}
	operation->status = status == -EMSGSIZE && operation->flags & FI_DISCARD ? 0 : status;
	fill_entry(operation, operation->envelope.received);
	if (unlikely(operation->flags & FI_MULTI_RECV))
		multi_recv_continue(operation);
	operation_report(operation, &endpoint->rx);
}

static force_inline struct operation *new_receive(struct endpoint *endpoint, uint64_t kind,
						  const struct fi_msg_tagged *msg, uint64_t flags,
						  struct memtug_op *op)
{
	struct operation *operation = operation_new(endpoint, TRANSFER_RECEIVE, kind | FI_RECV,
						    msg->context, flags);

	if (unlikely(!operation))
		return NULL;
	operation->envelope = (struct memtug_envelope){ .size = sizeof(operation->envelope) };
	*op = (struct memtug_op){
		.size = sizeof(*op),
		.done = receive_done,
		.arg = operation,
		.envelope = &operation->envelope,
		.space = space_of(kind),
	};
	return operation;
}

static force_inline int receive_track(struct operation *operation, int err)
{
	if (unlikely(err))
		return operation_abort(operation, log_failure("cannot receive", err));
	TAILQ_INSERT_TAIL(&operation->endpoint->receives, operation, link);
	return 0;
}

static force_inline int find_source(const struct endpoint *endpoint, fi_addr_t index,
				    struct memtug_peer **source)
{
	const struct conn *conn;

	*source = NULL;
	if (index == FI_ADDR_UNSPEC || !(endpoint->caps & FI_DIRECTED_RECV))
		return likely(endpoint->enabled) ? 0 : -FI_EOPBADSTATE;
	conn = conn_at(endpoint, index);
	if (unlikely(!conn))
		return conn_error(endpoint);
	*source = conn->peer;
	return 0;
}

static force_inline int receive_locked(struct endpoint *endpoint, uint64_t kind,
				       const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct iovec *iov = msg->msg_iov;
	struct operation *operation;
	struct memtug_peer *source;
	struct memtug_op op;
	int err = find_source(endpoint, msg->addr, &source);

	if (unlikely(err))
		return err;
	if (unlikely(msg->iov_count > IOV_LIMIT || (msg->iov_count && !iov)))
		return -FI_EINVAL;
	operation = new_receive(endpoint, kind, msg, flags, &op);
	if (unlikely(!operation))
		return -FI_ENOMEM;
	if (likely(msg->iov_count == 1))
		err = memtug_tag_receive(endpoint->core, source, msg->tag, msg->ignore,
					 iov->iov_base, iov->iov_len, &op, &operation->request);
	else
		err = memtug_tag_receive_vector(endpoint->core, source, msg->tag, msg->ignore, iov,
						msg->iov_count, &op, &operation->request);
	return receive_track(operation, err);
}

int message_receive_locked(struct endpoint *endpoint, const struct fi_msg_tagged *msg,
			   uint64_t flags)
{
	return receive_locked(endpoint, FI_MSG, msg, flags);
}

ssize_t message_receive(struct fid_ep *fid, uint64_t kind, const struct fi_msg_tagged *msg,
			uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err;

	domain_lock(endpoint->domain);
	if (unlikely(kind == FI_MSG && (flags & FI_MULTI_RECV || endpoint->holds_receives)))
		err = multi_recv_post(endpoint, msg, flags);
	else
		err = receive_locked(endpoint, kind, msg, flags & ~FI_MULTI_RECV);
	domain_unlock(endpoint->domain);
	return err;
}

static int peek_locked(struct endpoint *endpoint, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct memtug_claim *claim = NULL;
	struct operation *operation;
	struct memtug_peer *source;
	struct memtug_op op;
	int err = find_source(endpoint, msg->addr, &source);

	if (err)
		return err;
	operation = new_receive(endpoint, FI_TAGGED, msg, flags, &op);
	if (!operation)
		return -FI_ENOMEM;
	op.done = NULL;
	err = memtug_tag_probe(endpoint->core, source, msg->tag, msg->ignore, &op, 0,
			       flags & (FI_CLAIM | FI_DISCARD) ? &claim : NULL);
	if (!err && flags & FI_DISCARD)
		err = memtug_claim_receive(claim, NULL, 0, NULL, NULL);
	else if (flags & FI_CLAIM)
		((struct fi_context *)msg->context)->internal[0] = claim;
	operation->status = err == -ETIMEDOUT ? -FI_ENOMSG : err;
	fill_entry(operation, operation->envelope.length);
	operation_post(operation, endpoint->rx.cq);
	return 0;
}

/* To discard it is to receive none of it, which is then no error. */
static int receive_claimed(struct endpoint *endpoint, const struct fi_msg_tagged *msg,
			   uint64_t flags)
{
	void **claim = &((struct fi_context *)msg->context)->internal[0];
	size_t count = flags & FI_DISCARD ? 0 : msg->iov_count;
	struct operation *operation;
	struct memtug_op op;
	int err;

	if (!*claim || iov_length(msg->msg_iov, count) < 0)
		return -FI_EINVAL;
	operation = new_receive(endpoint, FI_TAGGED, msg, flags, &op);
	if (!operation)
		return -FI_ENOMEM;
	err = memtug_claim_receive_vector(*claim, msg->msg_iov, count, &op, &operation->request);
	if (!err)
		*claim = NULL;
	return receive_track(operation, err);
}

ssize_t message_peek_or_claim(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err;

	if (flags & FI_CLAIM && !msg->context)
		return -FI_EINVAL;
	domain_lock(endpoint->domain);
	err = flags & FI_PEEK ? peek_locked(endpoint, msg, flags) :
				receive_claimed(endpoint, msg, flags);
	domain_unlock(endpoint->domain);
	return err;
}

/* Only receives can be cancelled. Asking for anything else is no error, and has no effect. */
ssize_t message_cancel(struct fid *fid, void *context)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	struct operation *operation;

	domain_lock(endpoint->domain);
	TAILQ_FOREACH(operation, &endpoint->receives, link)
		if (operation->entry.op_context == context &&
		    !memtug_request_cancel(operation->request))
			break;
	if (!operation)
		multi_recv_cancel(endpoint, context);
	domain_unlock(endpoint->domain);
	return 0;
}

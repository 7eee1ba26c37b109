// SPDX-License-Identifier: BSD-2-Clause
/*
 * FI_MULTI_RECV, under the domain's lock. A buffer is one receive at a time: when that ends, the next
 * is posted for what is left.
 *
 * The new receive would queue behind the program's later ones, which must not match while the buffer
 * has room. So while a buffer for any source is in use, later untagged receives are held here.
 */
#include "message.h"

struct held_receive {
	TAILQ_ENTRY(held_receive) link;
	struct fi_msg_tagged msg;
	struct iovec iov[IOV_LIMIT];
	uint64_t flags;
};

static bool takes_any_source(const struct endpoint *endpoint, fi_addr_t source)
{
	return source == FI_ADDR_UNSPEC || !(endpoint->caps & FI_DIRECTED_RECV);
}

static int start_receive(struct endpoint *endpoint, const struct fi_msg_tagged *msg, uint64_t flags)
{
	int err = message_receive_locked(endpoint, msg, flags);
	struct operation *operation;

	if (err || !(flags & FI_MULTI_RECV))
		return err;
	operation = TAILQ_LAST(&endpoint->receives, operations);
	operation->buffer = *msg->msg_iov;
	operation->wanted_source = msg->addr;
	endpoint->holds_receives |= takes_any_source(endpoint, msg->addr);
	return 0;
}

int multi_recv_post(struct endpoint *endpoint, const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t length = iov_length(msg->msg_iov, msg->iov_count);
	struct held_receive *held;

	if (length < 0 || (flags & FI_MULTI_RECV && msg->iov_count != 1))
		return -FI_EINVAL;
	if (!endpoint->holds_receives)
		return start_receive(endpoint, msg, flags);
	held = malloc(sizeof(*held));
	if (!held)
		return -FI_ENOMEM;
	*held = (struct held_receive){ .msg = *msg, .flags = flags };
	for (size_t i = 0; i < msg->iov_count; i++)
		held->iov[i] = msg->msg_iov[i];
	held->msg.msg_iov = held->iov;
	TAILQ_INSERT_TAIL(&endpoint->held_receives, held, link);
	return 0;
}

/* Reports it with @status, unless that is 0. */
static void drop_held(struct endpoint *endpoint, struct held_receive *held, int status)
{
	uint64_t kind = FI_MSG | FI_RECV | (held->flags & FI_MULTI_RECV);
	struct operation *operation = status ? operation_new(endpoint, TRANSFER_RECEIVE, kind,
							     held->msg.context, 0) :
					       NULL;

	if (operation) {
		operation->status = status;
		operation_report(operation, &endpoint->rx);
	}
	TAILQ_REMOVE(&endpoint->held_receives, held, link);
	free(held);
}

static void release_held(struct endpoint *endpoint)
{
	struct held_receive *held, *next;

	endpoint->holds_receives = false;
	for (held = TAILQ_FIRST(&endpoint->held_receives); held && !endpoint->holds_receives;
	     held = next) {
		next = TAILQ_NEXT(held, link);
		drop_held(endpoint, held, start_receive(endpoint, &held->msg, held->flags));
	}
}

void multi_recv_continue(struct operation *operation)
{
	struct endpoint *endpoint = operation->endpoint;
	size_t used = operation->envelope.received;
	struct iovec rest = { (char *)operation->buffer.iov_base + used,
			      operation->buffer.iov_len - used };
	struct fi_msg_tagged msg = {
		.msg_iov = &rest,
		.iov_count = 1,
		.addr = operation->wanted_source,
		.context = operation->entry.op_context,
	};

	operation->entry.buf = operation->buffer.iov_base;
	if (!operation->status && rest.iov_len && rest.iov_len >= endpoint->min_multi_recv &&
	    !start_receive(endpoint, &msg, operation->flags))
		return;
	operation->entry.flags |= FI_MULTI_RECV;
	operation->flags |= FI_COMPLETION;
	if (takes_any_source(endpoint, msg.addr))
		release_held(endpoint);
}

void multi_recv_cancel(struct endpoint *endpoint, void *context)
{
	struct held_receive *held = TAILQ_FIRST(&endpoint->held_receives);

	while (held && held->msg.context != context)
		held = TAILQ_NEXT(held, link);
	if (held)
		drop_held(endpoint, held, -FI_ECANCELED);
}

void multi_recv_drop_all(struct endpoint *endpoint)
{
	struct held_receive *held, *next;

	for (held = TAILQ_FIRST(&endpoint->held_receives); held; held = next) {
		next = TAILQ_NEXT(held, link);
		free(held);
	}
}

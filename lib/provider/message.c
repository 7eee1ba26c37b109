// SPDX-License-Identifier: BSD-2-Clause
/* libfabric's eighteen calls for messages, each put in terms of a send or a receive. */
#include "send.h"

#define SEND_FLAGS (TX_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA)
#define RECEIVE_FLAGS (FI_COMPLETION | FI_MORE)
#define PEEK_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

static force_inline ssize_t send_iov(struct fid_ep *fid, uint64_t kind, const struct iovec *iov,
				     size_t count, fi_addr_t peer, uint64_t tag, uint64_t data,
				     void *context, uint64_t flags)
{
	struct fi_msg_tagged msg = { iov, NULL, count, peer, tag, 0, context, data };

	return message_send(fid, kind, &msg, flags);
}

static force_inline ssize_t receive_iov(struct fid_ep *fid, uint64_t kind, const struct iovec *iov,
					size_t count, fi_addr_t peer, uint64_t tag, uint64_t ignore,
					void *context, uint64_t flags)
{
	struct fi_msg_tagged msg = { iov, NULL, count, peer, tag, ignore, context, 0 };

	return message_receive(fid, kind, &msg, flags);
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
	return receive_iov(fid, FI_TAGGED, iov, count, peer, tag, ignore, context, rx_flags(fid));
}

static ssize_t tagged_recv(struct fid_ep *fid, void *buffer, size_t length, void *desc,
			   fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
	return tagged_recvv(fid, ONE_IOV(buffer, length), NULL, 1, peer, tag, ignore, context);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	uint64_t peek = flags & PEEK_FLAGS;

	if (flags & ~(RECEIVE_FLAGS | PEEK_FLAGS) || peek == FI_DISCARD || peek == PEEK_FLAGS)
		return -FI_EBADFLAGS;
	flags |= ((struct endpoint *)fid)->rx.forced;
	return peek ? message_peek_or_claim(fid, msg, flags) :
		      message_receive(fid, FI_TAGGED, msg, flags);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t tag, void *context)
{
	return send_iov(fid, FI_TAGGED, iov, count, peer, tag, 0, context, tx_flags(fid));
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			   fi_addr_t peer, uint64_t tag, void *context)
{
	return send_iov(fid, FI_TAGGED, ONE_IOV(buffer, length), 1, peer, tag, 0, context,
			tx_flags(fid));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (flags & ~SEND_FLAGS)
		return -FI_EBADFLAGS;
	return message_send(fid, FI_TAGGED, msg, flags | ((struct endpoint *)fid)->tx.forced);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer,
			     uint64_t tag)
{
	return send_iov(fid, FI_TAGGED, ONE_IOV(buffer, length), 1, peer, tag, 0, NULL, FI_INJECT);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			       uint64_t data, fi_addr_t peer, uint64_t tag, void *context)
{
	return send_iov(fid, FI_TAGGED, ONE_IOV(buffer, length), 1, peer, tag, data, context,
			tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buffer, size_t length,
				 uint64_t data, fi_addr_t peer, uint64_t tag)
{
	return send_iov(fid, FI_TAGGED, ONE_IOV(buffer, length), 1, peer, tag, data, NULL,
			FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, void *context)
{
	return receive_iov(fid, FI_MSG, iov, count, peer, 0, 0, context, rx_flags(fid));
}

static ssize_t msg_recv(struct fid_ep *fid, void *buffer, size_t length, void *desc, fi_addr_t peer,
			void *context)
{
	return msg_recvv(fid, ONE_IOV(buffer, length), NULL, 1, peer, context);
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	if (flags & ~(RECEIVE_FLAGS | FI_MULTI_RECV))
		return -FI_EBADFLAGS;
	return receive_iov(fid, FI_MSG, msg->msg_iov, msg->iov_count, msg->addr, 0, 0, msg->context,
			   flags | ((struct endpoint *)fid)->rx.forced);
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, void *context)
{
	return send_iov(fid, FI_MSG, iov, count, peer, 0, 0, context, tx_flags(fid));
}

static ssize_t msg_send(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			fi_addr_t peer, void *context)
{
	return msg_sendv(fid, ONE_IOV(buffer, length), NULL, 1, peer, context);
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	if (flags & ~SEND_FLAGS)
		return -FI_EBADFLAGS;
	return send_iov(fid, FI_MSG, msg->msg_iov, msg->iov_count, msg->addr, 0, msg->data,
			msg->context, flags | ((struct endpoint *)fid)->tx.forced);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer)
{
	return send_iov(fid, FI_MSG, ONE_IOV(buffer, length), 1, peer, 0, 0, NULL, FI_INJECT);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			    uint64_t data, fi_addr_t peer, void *context)
{
	return send_iov(fid, FI_MSG, ONE_IOV(buffer, length), 1, peer, 0, data, context,
			tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
			      fi_addr_t peer)
{
	return send_iov(fid, FI_MSG, ONE_IOV(buffer, length), 1, peer, 0, data, NULL,
			FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg msg_ops = {
	.size = sizeof(msg_ops),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

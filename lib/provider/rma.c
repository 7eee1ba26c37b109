// SPDX-License-Identifier: BSD-2-Clause
/* Reads and writes. A put has landed when it ends, which meets every level of completion. */
#include "rma_common.h"

#define RMA_FLAGS (TX_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA)

static int save_buffers(struct operation *operation, const struct fi_msg_rma *msg)
{
	struct rma_op *rma = &operation->rma;

	if (!(operation->flags & FI_INJECT)) {
		for (; rma->count < msg->iov_count; rma->count++)
			rma->iov[rma->count] = msg->msg_iov[rma->count];
		return 0;
	}
	if (rma->length > INJECT_MAX)
		return -FI_EMSGSIZE;
	if (!operation_alloc_copy(operation, rma->length))
		return -FI_ENOMEM;
	iov_gather(operation->copy, msg->msg_iov, msg->iov_count);
	rma->iov[rma->count++] = (struct iovec){ operation->copy, rma->length };
	return 0;
}

static int rma_post_locked(struct endpoint *endpoint, enum transfer transfer,
			   const struct fi_msg_rma *msg, uint64_t length, uint64_t flags)
{
	uint64_t kind = FI_RMA | (transfer == TRANSFER_READ ? FI_READ : FI_WRITE);
	struct conn *conn = conn_at(endpoint, msg->addr);
	struct operation *operation;
	int err;

	if (!conn)
		return conn_error(endpoint);
	operation = operation_new(endpoint, transfer, kind, msg->context, flags);
	if (!operation)
		return -FI_ENOMEM;
	operation->rma = (struct rma_op){
		.conn = conn,
		.key = msg->rma_iov->key,
		.offset = msg->rma_iov->addr,
		.length = length,
		.data = msg->data,
	};
	err = save_buffers(operation, msg);
	if (err)
		return operation_abort(operation, err);
	rma_op_begin(operation);
	return 0;
}

static ssize_t rma_post(struct fid_ep *fid, enum transfer transfer, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	ssize_t length = iov_length(msg->msg_iov, msg->iov_count);
	int err;

	if (length < 0)
		return length;
	if (msg->rma_iov_count != 1 || !msg->rma_iov || msg->rma_iov->len < (size_t)length)
		return -FI_EINVAL;
	if (transfer == TRANSFER_READ)
		flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	domain_lock(endpoint->domain);
	err = rma_post_locked(endpoint, transfer, msg, length, flags);
	domain_unlock(endpoint->domain);
	return err;
}

static ssize_t rma_post_msg(struct fid_ep *fid, enum transfer transfer,
			    const struct fi_msg_rma *msg, uint64_t flags)
{
	if (flags & ~RMA_FLAGS)
		return -FI_EBADFLAGS;
	return rma_post(fid, transfer, msg, flags | ((struct endpoint *)fid)->tx.forced);
}

static ssize_t rma_post_iov(struct fid_ep *fid, enum transfer transfer, const struct iovec *iov,
			    size_t count, fi_addr_t peer, uint64_t offset, uint64_t key,
			    uint64_t data, void *context, uint64_t flags)
{
	struct fi_rma_iov target = { .addr = offset, .len = SIZE_MAX, .key = key };
	struct fi_msg_rma msg = { iov, NULL, count, peer, &target, 1, context, data };

	return rma_post(fid, transfer, &msg, flags);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t offset, uint64_t key, void *context)
{
	return rma_post_iov(fid, TRANSFER_READ, iov, count, peer, offset, key, 0, context,
			    tx_flags(fid));
}

static ssize_t rma_read(struct fid_ep *fid, void *buffer, size_t length, void *desc, fi_addr_t peer,
			uint64_t offset, uint64_t key, void *context)
{
	return rma_readv(fid, ONE_IOV(buffer, length), NULL, 1, peer, offset, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_post_msg(fid, TRANSFER_READ, msg, flags);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t offset, uint64_t key, void *context)
{
	return rma_post_iov(fid, TRANSFER_WRITE, iov, count, peer, offset, key, 0, context,
			    tx_flags(fid));
}

static ssize_t rma_write(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			 fi_addr_t peer, uint64_t offset, uint64_t key, void *context)
{
	return rma_writev(fid, ONE_IOV(buffer, length), NULL, 1, peer, offset, key, context);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_post_msg(fid, TRANSFER_WRITE, msg, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer,
			  uint64_t offset, uint64_t key)
{
	return rma_post_iov(fid, TRANSFER_WRITE, ONE_IOV(buffer, length), 1, peer, offset, key, 0,
			    NULL, FI_INJECT);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t offset, uint64_t key,
			     void *context)
{
	return rma_post_iov(fid, TRANSFER_WRITE, ONE_IOV(buffer, length), 1, peer, offset, key,
			    data, context, tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
			      fi_addr_t peer, uint64_t offset, uint64_t key)
{
	return rma_post_iov(fid, TRANSFER_WRITE, ONE_IOV(buffer, length), 1, peer, offset, key,
			    data, NULL, FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};

// SPDX-License-Identifier: BSD-2-Clause
/* libfabric's calls for atomics, each put in terms of one request. Each element is an atomic of its own. */
#include "atomic_apply.h"
#include "atomic_exec.h"
#include "rma_common.h"

#define ATOMIC_FLAGS (TX_FLAGS | FI_MORE)

enum family {
	PLAIN,
	FETCH,
	COMPARE,
};

/* The buffers of one of the three roles: operands, values to compare with, or results. */
struct elements {
	const struct fi_ioc *ioc;
	size_t count;
};

/* The size of an element, or 0 if calls of the family cannot do the operation on the type. */
static size_t width_of(enum family family, enum fi_datatype type, enum fi_op op)
{
	if ((family == COMPARE) != atomic_compares(op) || (family == PLAIN && op == FI_ATOMIC_READ))
		return 0;
	return atomic_width(type, op);
}

static int max_elements(enum family family, enum fi_datatype type, enum fi_op op, size_t *count)
{
	size_t width = width_of(family, type, op);

	if (!width)
		return -FI_EOPNOTSUPP;
	if (count)
		*count = INJECT_MAX / width;
	return 0;
}

int atomic_query(struct fid_domain *fid, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags)
{
	enum family family = flags == FI_COMPARE_ATOMIC ? COMPARE : flags ? FETCH : PLAIN;
	int err;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (family == FETCH && flags != FI_FETCH_ATOMIC)
		return -FI_EBADFLAGS;
	err = max_elements(family, type, op, attr ? &attr->count : NULL);
	if (!err && attr)
		attr->size = width_of(family, type, op);
	return err;
}

/* Describes the same buffers in bytes, and returns their length. */
static ssize_t to_iov(struct iovec *iov, struct elements elements, size_t width)
{
	if (elements.count > IOV_LIMIT || (elements.count && !elements.ioc))
		return -FI_EINVAL;
	for (size_t i = 0; i < elements.count; i++) {
		if (elements.ioc[i].count > INJECT_MAX)
			return -FI_EMSGSIZE;
		iov[i] = (struct iovec){ elements.ioc[i].addr, elements.ioc[i].count * width };
	}
	return iov_length(iov, elements.count);
}

static int gather_elements(char *to, struct elements elements, size_t width, size_t length)
{
	struct iovec iov[IOV_LIMIT];

	if (to_iov(iov, elements, width) != (ssize_t)length)
		return -FI_EINVAL;
	iov_gather(to, iov, elements.count);
	return 0;
}

static int make_request(struct operation *operation, enum family family,
			const struct fi_msg_atomic *msg, struct elements compares,
			struct elements results)
{
	struct elements operands = { msg->msg_iov, msg->iov_count };
	size_t width = atomic_width(msg->datatype, msg->op);
	ssize_t length = to_iov(operation->rma.iov, family == PLAIN ? operands : results, width);
	struct atomic_request *request;
	int err = 0;

	if (length < 0 || length > INJECT_MAX)
		return length < 0 ? (int)length : -FI_EMSGSIZE;
	if (msg->rma_iov->count < (size_t)length / width)
		return -FI_EINVAL;
	operation->rma.count = results.count;
	request = operation_alloc_copy(operation, atomic_request_size(msg->op, length));
	if (!request)
		return -FI_ENOMEM;
	*request = (struct atomic_request){
		.key = msg->rma_iov->key,
		.offset = msg->rma_iov->addr,
		.length = length,
		.type = msg->datatype,
		.op = msg->op,
		.fetches = family != PLAIN,
	};
	if (msg->op == FI_ATOMIC_READ)
		memset(request->values, 0, length);
	else
		err = gather_elements(request->values, operands, width, length);
	if (!err && family == COMPARE)
		err = gather_elements(request->values + length, compares, width, length);
	return err;
}

static struct operation *new_atomic(struct endpoint *endpoint, enum family family,
				    const struct fi_msg_atomic *msg, uint64_t flags)
{
	if (family == PLAIN)
		return operation_new(endpoint, TRANSFER_WRITE, FI_ATOMIC | FI_WRITE, msg->context,
				     flags);
	return operation_new(endpoint, TRANSFER_READ, FI_ATOMIC | FI_READ, msg->context, flags);
}

static int atomic_post_locked(struct endpoint *endpoint, enum family family,
			      const struct fi_msg_atomic *msg, struct elements compares,
			      struct elements results, uint64_t flags)
{
	struct conn *conn = conn_at(endpoint, msg->addr);
	struct operation *operation;
	int err;

	if (!width_of(family, msg->datatype, msg->op))
		return -FI_EOPNOTSUPP;
	if (!conn)
		return conn_error(endpoint);
	operation = new_atomic(endpoint, family, msg, flags);
	if (!operation)
		return -FI_ENOMEM;
	operation->rma = (struct rma_op){ .conn = conn };
	err = make_request(operation, family, msg, compares, results);
	if (err)
		return operation_abort(operation, err);
	atomic_begin(operation);
	return 0;
}

static ssize_t atomic_post(struct fid_ep *fid, enum family family, const struct fi_msg_atomic *msg,
			   struct elements compares, struct elements results, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err;

	if (flags & ~ATOMIC_FLAGS)
		return -FI_EBADFLAGS;
	if (msg->rma_iov_count != 1 || !msg->rma_iov)
		return -FI_EINVAL;
	domain_lock(endpoint->domain);
	err = atomic_post_locked(endpoint, family, msg, compares, results, flags);
	domain_unlock(endpoint->domain);
	return err;
}

#define NO_ELEMENTS ((struct elements){ 0 })
#define ONE_IOC(buffer, count) (&(struct fi_ioc){ (void *)(buffer), count })
#define MESSAGE(ioc, count, peer, offset, key, type, op, context)                             \
	(&(struct fi_msg_atomic){ ioc, NULL, count, peer,                                     \
				  &(struct fi_rma_ioc){ offset, SIZE_MAX, key }, 1, type, op, \
				  context, 0 })

static ssize_t atomic_writemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return atomic_post(fid, PLAIN, msg, NO_ELEMENTS, NO_ELEMENTS,
			   flags | ((struct endpoint *)fid)->tx.forced);
}

static ssize_t atomic_writev(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc,
			     size_t count, fi_addr_t peer, uint64_t offset, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_writemsg(fid, MESSAGE(ioc, count, peer, offset, key, type, op, context),
			       tx_flags(fid));
}

static ssize_t atomic_write(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
			    fi_addr_t peer, uint64_t offset, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return atomic_writev(fid, ONE_IOC(buffer, count), NULL, 1, peer, offset, key, type, op,
			     context);
}

static ssize_t atomic_inject(struct fid_ep *fid, const void *buffer, size_t count, fi_addr_t peer,
			     uint64_t offset, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	return atomic_post(fid, PLAIN,
			   MESSAGE(ONE_IOC(buffer, count), 1, peer, offset, key, type, op, NULL),
			   NO_ELEMENTS, NO_ELEMENTS, FI_INJECT);
}

static ssize_t atomic_readwritemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
				   struct fi_ioc *results, void **result_desc, size_t result_count,
				   uint64_t flags)
{
	return atomic_post(fid, FETCH, msg, NO_ELEMENTS, (struct elements){ results, result_count },
			   flags | ((struct endpoint *)fid)->tx.forced);
}

static ssize_t atomic_readwritev(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc,
				 size_t count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, fi_addr_t peer, uint64_t offset, uint64_t key,
				 enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_readwritemsg(fid, MESSAGE(ioc, count, peer, offset, key, type, op, context),
				   results, NULL, result_count, tx_flags(fid));
}

static ssize_t atomic_readwrite(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
				void *result, void *result_desc, fi_addr_t peer, uint64_t offset,
				uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_readwritev(fid, ONE_IOC(buffer, count), NULL, 1, ONE_IOC(result, count), NULL,
				 1, peer, offset, key, type, op, context);
}

static ssize_t atomic_compwritemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
				   const struct fi_ioc *compares, void **compare_desc,
				   size_t compare_count, struct fi_ioc *results, void **result_desc,
				   size_t result_count, uint64_t flags)
{
	return atomic_post(fid, COMPARE, msg, (struct elements){ compares, compare_count },
			   (struct elements){ results, result_count },
			   flags | ((struct endpoint *)fid)->tx.forced);
}

static ssize_t atomic_compwritev(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc,
				 size_t count, const struct fi_ioc *compares, void **compare_desc,
				 size_t compare_count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, fi_addr_t peer, uint64_t offset, uint64_t key,
				 enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_compwritemsg(fid, MESSAGE(ioc, count, peer, offset, key, type, op, context),
				   compares, NULL, compare_count, results, NULL, result_count,
				   tx_flags(fid));
}

static ssize_t atomic_compwrite(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
				const void *expected, void *compare_desc, void *result,
				void *result_desc, fi_addr_t peer, uint64_t offset, uint64_t key,
				enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_compwritev(fid, ONE_IOC(buffer, count), NULL, 1, ONE_IOC(expected, count),
				 NULL, 1, ONE_IOC(result, count), NULL, 1, peer, offset, key, type,
				 op, context);
}

static int atomic_writevalid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
			     size_t *count)
{
	return max_elements(PLAIN, type, op, count);
}

static int atomic_readwritevalid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
				 size_t *count)
{
	return max_elements(FETCH, type, op, count);
}

static int atomic_compwritevalid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op,
				 size_t *count)
{
	return max_elements(COMPARE, type, op, count);
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_readwrite,
	.readwritev = atomic_readwritev,
	.readwritemsg = atomic_readwritemsg,
	.compwrite = atomic_compwrite,
	.compwritev = atomic_compwritev,
	.compwritemsg = atomic_compwritemsg,
	.writevalid = atomic_writevalid,
	.readwritevalid = atomic_readwritevalid,
	.compwritevalid = atomic_compwritevalid,
};

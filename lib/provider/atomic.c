// SPDX-License-Identifier: BSD-2-Clause
/*
 * Atomics: those that memtug has, and no others. Each element is an atomic of its own.
 *
 * An operation's copy holds its operands, and then as many values to compare with.
 */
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

static int width_of(enum fi_datatype type)
{
	if (type == FI_INT32 || type == FI_UINT32 || type == FI_FLOAT)
		return 4;
	return type == FI_INT64 || type == FI_UINT64 || type == FI_DOUBLE ? 8 : 0;
}

/* Returns an enum memtug_atomic_op, or -FI_EOPNOTSUPP. A read is an OR with zero. */
static int to_memtug_op(enum family family, enum fi_datatype type, enum fi_op op)
{
	bool integer = type != FI_FLOAT && type != FI_DOUBLE;

	if (!width_of(type) || (family == COMPARE) != (op == FI_CSWAP))
		return -FI_EOPNOTSUPP;
	if (op == FI_ATOMIC_WRITE)
		return MEMTUG_ATOMIC_SWAP;
	if (op == FI_ATOMIC_READ && family == FETCH)
		return MEMTUG_ATOMIC_OR;
	switch (integer ? op : FI_NOOP) {
	case FI_SUM:
		return MEMTUG_ATOMIC_ADD;
	case FI_BAND:
		return MEMTUG_ATOMIC_AND;
	case FI_BOR:
		return MEMTUG_ATOMIC_OR;
	case FI_BXOR:
		return MEMTUG_ATOMIC_XOR;
	case FI_CSWAP:
		return MEMTUG_ATOMIC_COMPARE_SWAP;
	default:
		return -FI_EOPNOTSUPP;
	}
}

static int max_elements(enum family family, enum fi_datatype type, enum fi_op op, size_t *count)
{
	size_t width = width_of(type);

	if (!width || to_memtug_op(family, type, op) < 0)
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
		attr->size = width_of(type);
	return err;
}

static uint64_t load_operand(const char *from, size_t width)
{
	uint32_t narrow;
	uint64_t wide;

	memcpy(width == sizeof(narrow) ? (void *)&narrow : &wide, from, width);
	return width == sizeof(narrow) ? narrow : wide;
}

static void *result_at(const struct rma_op *rma, size_t offset)
{
	for (size_t i = 0; i < rma->count; offset -= rma->iov[i++].iov_len)
		if (offset < rma->iov[i].iov_len)
			return (char *)rma->iov[i].iov_base + offset;
	return NULL;
}

static int start_updates(struct operation *operation, struct memtug_remote *remote)
{
	struct memtug_op op = { .size = sizeof(op), .done = rma_op_end_part, .arg = operation };
	const struct rma_op *rma = &operation->rma;
	struct memtug_update update = { .op = rma->update, .width = rma->width };
	uint64_t size = memtug_remote_length(remote);
	const char *values = operation->copy;

	/* All or none, since a refused operation may be run again. */
	if (rma->length > size || rma->offset > size - rma->length)
		return -ERANGE;
	for (size_t done = 0; done < rma->length; done += rma->width) {
		int err;

		update.offset = rma->offset + done;
		update.operand = load_operand(values + done, rma->width);
		update.compare = load_operand(values + rma->length + done, rma->width);
		err = memtug_atomic(remote, &update, result_at(rma, done), &op, NULL);
		if (err)
			return err;
		operation->parts++;
	}
	return 0;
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

static int gather_elements(char *to, struct elements elements, const struct rma_op *rma)
{
	struct iovec iov[IOV_LIMIT];

	if (to_iov(iov, elements, rma->width) != (ssize_t)rma->length)
		return -FI_EINVAL;
	iov_gather(to, iov, elements.count);
	return 0;
}

static int save_operands(struct operation *operation, enum family family,
			 const struct fi_msg_atomic *msg, struct elements compares,
			 struct elements results)
{
	struct elements operands = { msg->msg_iov, msg->iov_count };
	struct rma_op *rma = &operation->rma;
	ssize_t length = to_iov(rma->iov, family == PLAIN ? operands : results, rma->width);
	int err = 0;

	if (length < 0 || length > INJECT_MAX)
		return length < 0 ? (int)length : -FI_EMSGSIZE;
	if (msg->rma_iov->count < (size_t)length / rma->width)
		return -FI_EINVAL;
	rma->length = length;
	rma->count = results.count;
	if (!operation_alloc_copy(operation, 2 * length))
		return -FI_ENOMEM;
	memset(operation->copy, 0, 2 * length);
	if (msg->op != FI_ATOMIC_READ)
		err = gather_elements(operation->copy, operands, rma);
	if (!err && family == COMPARE)
		err = gather_elements((char *)operation->copy + length, compares, rma);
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
	int err, update = to_memtug_op(family, msg->datatype, msg->op);
	struct operation *operation;

	if (update < 0)
		return update;
	if (!conn)
		return conn_error(endpoint);
	operation = new_atomic(endpoint, family, msg, flags);
	if (!operation)
		return -FI_ENOMEM;
	operation->rma = (struct rma_op){
		.start = start_updates,
		.conn = conn,
		.key = msg->rma_iov->key,
		.offset = msg->rma_iov->addr,
		.update = update,
		.width = width_of(msg->datatype),
	};
	err = save_operands(operation, family, msg, compares, results);
	if (err)
		return operation_abort(operation, err);
	rma_op_begin(operation);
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

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The course of a read or a write: get the region's rkey, start, and complete.
 *
 * A program may close a region and reuse its libfabric key, and nobody tells the peers. A stale
 * rkey moves no data, so an operation that fails with a cached rkey requests it again, once.
 */
#include "rma_common.h"
#include "control.h"

static void rma_op_finish(struct operation *operation, int status)
{
	if (!status && operation->flags & FI_REMOTE_CQ_DATA && !operation->endpoint->closing)
		status = control_send_cq_data(operation);
	operation_end_part(status, operation);
}

static void rma_op_request_rkey(struct operation *operation)
{
	int err;

	operation->rma.rkey_is_fresh = true;
	err = control_request(operation->rma.conn, operation);
	if (err)
		rma_op_finish(operation, err);
	else if (operation->flags & FI_INJECT)
		operation->rma.conn->injects_waiting++;
}

/* Bounds and rights are checked before anything can show that a region has gone. */
static bool may_be_stale(int status)
{
	return status == -ESTALE || status == -ERANGE || status == -EACCES;
}

/* The memtug_done_fn of each transfer, which is a part of the operation. */
static void rma_op_end_part(int status, void *arg)
{
	struct operation *operation = arg;

	if (operation->parts > 1) {
		operation_end_part(status, operation);
		return;
	}
	status = operation->status ?: status;
	if (may_be_stale(status) && !operation->rma.rkey_is_fresh &&
	    !operation->endpoint->closing) {
		operation->status = 0;
		rma_op_request_rkey(operation);
	} else {
		rma_op_finish(operation, status);
	}
}

static int start_transfer(struct operation *operation, struct memtug_remote *remote)
{
	struct memtug_op op = { .size = sizeof(op), .done = rma_op_end_part, .arg = operation };
	const struct rma_op *rma = &operation->rma;
	bool read = operation->transfer == TRANSFER_READ;
	struct memtug_piece pieces[IOV_LIMIT];
	uint64_t offset = rma->offset;
	int err;

	if (rma->count == 1) {
		void *buffer = rma->iov->iov_base;

		err = read ? memtug_get(remote, offset, buffer, rma->length, &op, NULL) :
			     memtug_put(remote, offset, buffer, rma->length, &op, NULL);
	} else {
		for (size_t i = 0; i < rma->count; offset += rma->iov[i++].iov_len)
			pieces[i] = (struct memtug_piece){ rma->iov[i].iov_base, offset,
							   rma->iov[i].iov_len };
		err = read ? memtug_get_vector(remote, pieces, rma->count, &op, NULL) :
			     memtug_put_vector(remote, pieces, rma->count, &op, NULL);
	}
	operation->parts += !err;
	return err;
}

static void rma_op_start(struct operation *operation, struct memtug_remote *remote)
{
	rma_op_end_part(start_transfer(operation, remote), operation);
}

void rma_op_rkey_reply(struct operation *operation, int status, const void *key, size_t length)
{
	const struct rma_op *rma = &operation->rma;
	struct memtug_remote *remote;

	if (operation->flags & FI_INJECT)
		rma->conn->injects_waiting--;
	if (!status)
		status = rkey_cache_update(rma->conn, rma->key, key, length, &remote);
	else if (!operation->endpoint->closing)
		rkey_cache_remove(rma->conn, rma->key);
	if (status)
		rma_op_finish(operation, status);
	else
		rma_op_start(operation, remote);
}

void rma_op_begin(struct operation *operation)
{
	const struct rma_op *rma = &operation->rma;
	struct memtug_remote *remote = rkey_cache_lookup(rma->conn, rma->key);

	if (!rma->length)
		rma_op_finish(operation, 0);
	else if (likely(remote))
		rma_op_start(operation, remote);
	else
		rma_op_request_rkey(operation);
}

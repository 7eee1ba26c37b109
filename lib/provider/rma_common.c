// SPDX-License-Identifier: BSD-2-Clause
/*
 * The course of an RMA or atomic operation: get the region's rkey, start, and complete.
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

/* Bounds, rights and alignment are checked before anything can show that a region has gone. */
static bool may_be_stale(int status)
{
	return status == -ESTALE || status == -ERANGE || status == -EACCES || status == -EINVAL;
}

void rma_op_end_part(int status, void *arg)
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

static void rma_op_start(struct operation *operation, struct memtug_remote *remote)
{
	rma_op_end_part(operation->rma.start(operation, remote), operation);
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

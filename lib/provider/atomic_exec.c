// SPDX-License-Identifier: BSD-2-Clause
/*
 * Atomics to one peer take effect in the order of their calls, as MPI's accumulates must.
 *
 * The owner can do any atomic, and does them as they arrive. The origin does one itself only if it is
 * one of memtug's, the region is mapped, and none is on its way to the owner; it is then over before
 * the call returns. So nothing overtakes, and a stale rkey only means that the owner is asked.
 */
#include "atomic_exec.h"
#include "atomic_apply.h"
#include "control.h"
#include "mr.h"

size_t atomic_request_size(unsigned int op, size_t length)
{
	return sizeof(struct atomic_request) + (1 + atomic_compares(op)) * length;
}

/* Returns an enum memtug_atomic_op, or -1. A read is an OR with its operand, which is zero. */
static int to_memtug_op(unsigned int type, unsigned int op)
{
	bool integer = type >= FI_INT32 && type <= FI_UINT64;

	if (!integer && type != FI_FLOAT && type != FI_DOUBLE)
		return -1;
	if (op == FI_ATOMIC_WRITE)
		return MEMTUG_ATOMIC_SWAP;
	if (op == FI_ATOMIC_READ)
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
		return -1;
	}
}

static uint64_t load_operand(const char *from, size_t width)
{
	uint32_t narrow;
	uint64_t wide;

	memcpy(width == sizeof(narrow) ? (void *)&narrow : &wide, from, width);
	return width == sizeof(narrow) ? narrow : wide;
}

static void scatter_results(const struct rma_op *rma, const char *results)
{
	for (size_t i = 0; i < rma->count; results += rma->iov[i++].iov_len)
		if (rma->iov[i].iov_len)
			memcpy(rma->iov[i].iov_base, results, rma->iov[i].iov_len);
}

/* Returns 0, an error, or 1 if it changed nothing and the owner should be asked. */
static int apply_through_mapping(const struct operation *operation, struct memtug_remote *remote)
{
	const struct atomic_request *request = operation->copy;
	struct memtug_update update = {
		.op = to_memtug_op(request->type, request->op),
		.width = atomic_width(request->type, request->op),
	};
	const char *compares = request->values + atomic_compares(request->op) * request->length;
	uint64_t size = memtug_remote_length(remote), results[INJECT_MAX / sizeof(uint64_t)];

	if (request->length > size || request->offset > size - request->length ||
	    memtug_remote_atomic_path(remote) != MEMTUG_PATH_MAPPED)
		return 1;
	for (size_t done = 0; done < request->length; done += update.width) {
		int err;

		update.offset = request->offset + done;
		update.operand = load_operand(request->values + done, update.width);
		update.compare = load_operand(compares + done, update.width);
		err = memtug_atomic(remote, &update,
				    request->fetches ? (char *)results + done : NULL, NULL, NULL);
		if (err)
			return done ? err : 1;
	}
	scatter_results(&operation->rma, (const char *)results);
	return 0;
}

void atomic_begin(struct operation *operation)
{
	struct atomic_request *request = operation->copy;
	struct conn *conn = operation->rma.conn;
	int result = request->length ? 1 : 0;

	if (result && !conn->atomics_sent && to_memtug_op(request->type, request->op) >= 0) {
		struct memtug_remote *remote = rkey_cache_lookup(conn, request->key);

		result = remote ? apply_through_mapping(operation, remote) : 1;
		request->wants_rkey = true;
	}
	if (result > 0) {
		result = control_request(conn, operation);
		conn->atomics_sent += !result;
		if (!result)
			return;
	}
	operation_end_part(result, operation);
}

static bool request_is_valid(const struct atomic_request *request, size_t length)
{
	size_t width = atomic_width(request->type, request->op);

	return width && request->length <= INJECT_MAX && request->length % width == 0 &&
	       length == atomic_request_size(request->op, request->length);
}

int atomic_serve(struct endpoint *endpoint, const void *message, size_t length, char *reply)
{
	const char *operands = (const char *)message + sizeof(struct atomic_request), *compares;
	struct atomic_request request;
	unsigned int access;
	size_t width, used;
	char *target;
	int result;

	if (length < sizeof(request))
		return -EPROTO;
	memcpy(&request, message, sizeof(request));
	if (!request_is_valid(&request, length))
		return -EPROTO;
	access = (request.fetches ? MEMTUG_ACCESS_READ : 0) |
		 (request.op == FI_ATOMIC_READ ? 0 : MEMTUG_ACCESS_WRITE);
	result = mr_resolve(endpoint, request.key, request.offset, request.length, access, &target);
	if (result)
		return result;
	width = atomic_width(request.type, request.op);
	compares = operands + atomic_compares(request.op) * request.length;
	for (size_t at = 0; at < request.length; at += width)
		atomic_apply(request.type, request.op, target + at, operands + at, compares + at,
			     reply + at);
	used = request.fetches ? request.length : 0;
	if (request.wants_rkey)
		result = mr_get_rkey(endpoint, request.key, reply + used, MEMTUG_KEY_MAX);
	return (int)used + (result > 0 ? result : 0);
}

void atomic_take_reply(struct operation *operation, int status, const char *reply, size_t length)
{
	const struct atomic_request *request = operation->copy;
	size_t used = request->fetches ? request->length : 0;
	struct conn *conn = operation->rma.conn;
	struct memtug_remote *remote;

	conn->atomics_sent--;
	if (!status && length < used)
		status = -EPROTO;
	if (!status) {
		scatter_results(&operation->rma, reply);
		/* An rkey that does not open leaves the next atomic to the owner too. */
		if (length > used)
			rkey_cache_update(conn, request->key, reply + used, length - used, &remote);
	}
	operation_end_part(status, operation);
}

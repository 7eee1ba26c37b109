// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reductions. MPI has every rank give the same count, type and operation, so all choose alike.
 *
 * A user's operation stays with the MPI, and so do its derived types. The function may call MPI, and
 * the MPI's order of calling it may show in the result.
 */
#include "mpi/coll_reduce.h"

#include <stdlib.h>

/* Beyond these, having every rank combine all operands loses to the MPI's tree. */
#define GATHERED_RANKS 16
#define GATHERED_BYTES 4096

typedef float floats_v __attribute__((__vector_size__(16)));
typedef double doubles_v __attribute__((__vector_size__(16)));
typedef int64_t mask_v __attribute__((__vector_size__(16)));

struct reduce_call {
	enum memtug_collective_kind kind;
	const char *send;
	char *receive;
	int64_t sent; /* elements */
	int64_t received;
};

static force_inline mask_v nans_of(const void *data, size_t length, bool doubles)
{
	union {
		floats_v floats;
		doubles_v doubles;
	} a = { 0 }, b;

	memcpy(&a, data, length);
	b = a;
	return doubles ? (mask_v)(a.doubles != b.doubles) : (mask_v)(a.floats != b.floats);
}

static force_inline bool bytes_have_nan(const char *data, uint64_t length, bool doubles)
{
	size_t width = doubles ? sizeof(double) : sizeof(float);
	mask_v nans = { 0 };
	uint64_t at = 0;

	for (; at + 2 * sizeof(nans) <= length; at += 2 * sizeof(nans))
		nans |= nans_of(data + at, sizeof(nans), doubles) |
			nans_of(data + at + sizeof(nans), sizeof(nans), doubles);
	for (; at < length; at += width)
		nans |= nans_of(data + at, width, doubles);
	return nans[0] | nans[1];
}

bool floats_have_nan(const void *data, uint64_t count, enum memtug_type element)
{
	return element == MEMTUG_DOUBLE ? bytes_have_nan(data, count * sizeof(double), true) :
					  bytes_have_nan(data, count * sizeof(float), false);
}

/* Whether the MPI would take the buffers. If so, this resolves MPI_IN_PLACE. */
static force_inline bool call_is_valid(struct reduce_call *call, bool may_be_in_place)
{
	if (call->sent <= 0 || (call->received && !call->receive) ||
	    (may_be_in_place && call->receive == MPI_IN_PLACE))
		return false;
	if (call->send == MPI_IN_PLACE)
		call->send = may_be_in_place ? call->receive : NULL;
	else if (unlikely(call->send == call->receive) && may_be_in_place &&
		 host_refuses_alias(call->kind, call->sent))
		return false;
	return call->send;
}

/* Returns 0 if the kernels are to reduce the call. */
static force_inline int call_admit(struct mpi_coll *coll, const struct reduce_call *call,
				   const struct reduction *reduction)
{
	uint64_t bytes = call->sent * reduction->type->size;

	if (reduction->way != WAY_KERNEL &&
	    (reduction->way != WAY_FLOAT_EXTREME || bytes <= SHORT_TOTAL))
		return coll_pass(call->kind, WHY_OP, bytes);
	if (!coll_ready(coll, call->kind, bytes, reduction->rounds))
		return COLL_PASS;
	if (reduction->way == WAY_KERNEL)
		return 0;
	return coll_vote(coll, call->kind,
			 !floats_have_nan(call->send, call->sent, reduction->element), WHY_NAN,
			 bytes);
}

/* Buffers that overlap are the program's mistake, but an MPI may well get them right. */
static force_inline void call_part_buffers(struct reduce_call *call, uint64_t bytes)
{
	if (call->send != call->receive && call->received &&
	    unlikely(range_meets((struct range){ call->send, bytes }, call->receive, bytes)))
		call->send = memmove(call->receive, call->send, bytes);
}

static force_inline int reduce_whole(struct mpi_coll *coll, struct reduce_call *call,
				     const struct reduction *reduction, int root)
{
	uint64_t count = call->sent * reduction->lanes, bytes = call->sent * reduction->type->size;
	int err = call_admit(coll, call, reduction), type = reduction->element, op = reduction->op;
	struct memtug_group *group = coll->group;

	if (err)
		return err;
	call_part_buffers(call, bytes);
	if (call->kind == MEMTUG_ALLREDUCE)
		err = memtug_allreduce(group, call->send, call->receive, count, type, op);
	else if (call->kind == MEMTUG_REDUCE)
		err = memtug_reduce(group, call->send, call->receive, count, type, op, root);
	else if (call->kind == MEMTUG_SCAN)
		err = memtug_scan(group, call->send, call->receive, count, type, op);
	else
		err = memtug_exscan(group, call->send, call->receive, count, type, op);
	return coll_done(coll, call->kind, bytes, err);
}

/* The kernels give a NaN if any rank had one, and all see that with their buffers still whole. */
static int allreduce_extreme(struct mpi_coll *coll, const struct reduce_call *call,
			     const struct reduction *reduction)
{
	uint64_t bytes = call->sent * reduction->type->size;
	int err;

	if (!coll_ready(coll, MEMTUG_ALLREDUCE, bytes, false))
		return COLL_PASS;
	err = memtug_allreduce(coll->group, call->send, coll->scratch[1], call->sent,
			       reduction->element, reduction->op);
	if (!err && floats_have_nan(coll->scratch[1], call->sent, reduction->element))
		return coll_pass(MEMTUG_ALLREDUCE, WHY_NAN, bytes);
	if (!err)
		memcpy(call->receive, coll->scratch[1], bytes);
	return coll_done(coll, MEMTUG_ALLREDUCE, bytes, err);
}

/* A pair may end in padding, which is not the call's to read or write. */
static void copy_elements(char *to, const char *from, int64_t count, const struct coll_type *type)
{
	if (type->dense)
		memcpy(to, from, count * type->size);
	for (int64_t i = 0; !type->dense && i < count; i++)
		memcpy(to + i * type->extent, from + i * type->extent, type->size);
}

static bool pairs_have_nan(const char *pairs, int64_t count, const struct coll_type *type)
{
	for (int64_t i = 0; type->element >= MEMTUG_FLOAT && i < count; i++)
		if (floats_have_nan(pairs + i * type->extent, 1, type->element))
			return true;
	return false;
}

static int allreduce_gathered(struct mpi_coll *coll, const struct reduce_call *call,
			      const struct coll_type *type, MPI_Op op)
{
	uint64_t bytes = call->sent * type->extent;
	char *all, *result;
	int err;

	if (coll->size > GATHERED_RANKS || bytes * coll->size > GATHERED_BYTES)
		return coll_pass(MEMTUG_ALLREDUCE, WHY_OP, bytes);
	if (!coll_ready(coll, MEMTUG_ALLREDUCE, bytes, false))
		return COLL_PASS;
	all = coll->scratch[1];
	result = all + (coll->size - 1) * bytes;
	copy_elements(coll->scratch[0], call->send, call->sent, type);
	err = memtug_allgather(coll->group, coll->scratch[0], all, bytes);
	if (err)
		return coll_status(coll, err);
	if (pairs_have_nan(all, call->sent * coll->size, type))
		return coll_pass(MEMTUG_ALLREDUCE, WHY_NAN, bytes);
	for (int rank = coll->size - 2; rank >= 0; rank--)
		host_combine(all + rank * bytes, result, (int)call->sent, type->handle, op);
	copy_elements(call->receive, result, call->sent, type);
	return coll_done(coll, MEMTUG_ALLREDUCE, bytes, 0);
}

int coll_allreduce(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
		   MPI_Datatype type, MPI_Op op)
{
	struct reduce_call call = { MEMTUG_ALLREDUCE, send, receive, count, count };
	struct reduction reduction = reduction_of(coll, type, op);

	if (!call_is_valid(&call, true))
		return COLL_PASS;
	if (reduction.way == WAY_FLOAT_EXTREME && count * reduction.type->size <= SHORT_TOTAL)
		return allreduce_extreme(coll, &call, &reduction);
	if (reduction.way == WAY_MPI_OP)
		return allreduce_gathered(coll, &call, reduction.type, op);
	return reduce_whole(coll, &call, &reduction, 0);
}

int coll_reduce(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
		MPI_Datatype type, MPI_Op op, int root)
{
	bool at_root = coll->rank == root;
	struct reduce_call call = { MEMTUG_REDUCE, send, receive, count, at_root ? count : 0 };
	struct reduction reduction = reduction_of(coll, type, op);

	if (root < 0 || root >= coll->size || !call_is_valid(&call, at_root))
		return COLL_PASS;
	return reduce_whole(coll, &call, &reduction, root);
}

int coll_scan(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
	      MPI_Datatype type, MPI_Op op)
{
	struct reduce_call call = { MEMTUG_SCAN, send, receive, count, count };
	struct reduction reduction = reduction_of(coll, type, op);

	return call_is_valid(&call, true) ? reduce_whole(coll, &call, &reduction, 0) : COLL_PASS;
}

int coll_exscan(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
		MPI_Datatype type, MPI_Op op)
{
	struct reduce_call call = { MEMTUG_EXSCAN, send, receive, count, coll->rank ? count : 0 };
	struct reduction reduction = reduction_of(coll, type, op);

	return call_is_valid(&call, true) ? reduce_whole(coll, &call, &reduction, 0) : COLL_PASS;
}

/* @counts is null if all blocks are as long as this rank's, which starts at element @first. */
static int reduce_scatter_run(struct mpi_coll *coll, const struct reduce_call *call,
			      const struct reduction *reduction, const struct coll_blocks *counts,
			      int64_t first)
{
	uint64_t width = reduction->type->size, bytes = call->sent * width;
	uint64_t own = call->received * width;
	int type = reduction->element, op = reduction->op, err;
	char *result = call->receive, *allocated = NULL;

	/*
	 * In place, memtug would leave the result in the rank's own block. MPI wants it at the start,
	 * and programs find the rest unchanged. Only a rank with no memory lets that go.
	 */
	if ((first || result != call->send) &&
	    range_meets((struct range){ call->send, bytes }, result, own)) {
		allocated = own > coll->scratch_size ? malloc(own) : NULL;
		result = own > coll->scratch_size ? allocated : coll->scratch[1];
		result = result ?: (char *)call->send + first * width;
	}
	if (!counts) {
		err = memtug_reduce_scatter(coll->group, call->send, result,
					    call->received * reduction->lanes, type, op);
	} else if (bytes <= SHORT_BLOCK) {
		/* This takes one round, where memtug's own call takes two. */
		result = coll->scratch[1] + first * width;
		err = memtug_allreduce(coll->group, call->send, coll->scratch[1],
				       call->sent * reduction->lanes, type, op);
	} else {
		for (int rank = 0; rank < coll->size; rank++)
			coll->lengths[rank] = blocks_count(counts, rank) * reduction->lanes;
		err = memtug_reduce_scatterv(coll->group, call->send, result, coll->lengths, type,
					     op);
	}
	if (!err && own && result != call->receive)
		memmove(call->receive, result, own);
	free(allocated);
	return coll_done(coll, call->kind, bytes, err);
}

int coll_reduce_scatter_block(struct mpi_coll *coll, const void *send, void *receive, int64_t count,
			      MPI_Datatype type, MPI_Op op)
{
	struct reduce_call call = { MEMTUG_REDUCE_SCATTER, send, receive, count * coll->size,
				    count };
	struct reduction reduction = reduction_of(coll, type, op);

	if (!call_is_valid(&call, true))
		return COLL_PASS;
	return call_admit(coll, &call, &reduction) ?:
		       reduce_scatter_run(coll, &call, &reduction, NULL, count * coll->rank);
}

int coll_reduce_scatter(struct mpi_coll *coll, const struct coll_blocks *send, void *receive,
			MPI_Op op)
{
	struct reduce_call call = { MEMTUG_REDUCE_SCATTERV, send->base, receive, 0, 0 };
	struct reduction reduction = reduction_of(coll, send->type, op);
	int64_t first = 0;
	bool even = true;

	if (!send->counts)
		return COLL_PASS;
	call.received = blocks_count(send, coll->rank);
	for (int rank = 0; rank < coll->size; rank++) {
		int64_t count = blocks_count(send, rank);

		if (count < 0)
			return COLL_PASS;
		even &= count == call.received;
		first += rank < coll->rank ? count : 0;
		call.sent += count;
	}
	if (!call_is_valid(&call, true))
		return COLL_PASS;
	return call_admit(coll, &call, &reduction) ?:
		       reduce_scatter_run(coll, &call, &reduction, even ? NULL : send, first);
}

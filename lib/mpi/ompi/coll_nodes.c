// SPDX-License-Identifier: BSD-2-Clause
/*
 * Barriers and short allreduces on a communicator that spans nodes.
 *
 * The members of each node form a group, and reduce to its first rank, the leader. The leaders
 * combine by recursive doubling, over Open MPI's own transport, and each broadcasts the result. So
 * only one rank of a node uses the network. Longer calls, and the other kinds, are bound by the bytes
 * that must cross whoever sends them, and stay with Open MPI.
 */
#include "mpi/ompi/coll_module.h"

#include <stdlib.h>

#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/proc/proc.h"

#include "mpi/coll_reduce.h"

#define BYTES_MAX 8192

/* Collectives follow each other and name their sources, so Open MPI's own tag can be shared. */
#define TAG MCA_COLL_BASE_TAG_ALLREDUCE

/* A leader's part in one call. */
struct operands {
	char *own; /* the result so far */
	char *other;
	int count;
	int bytes;
	MPI_Op op;
	struct reduction reduction;
};

static int nodes_send(const struct coll_module *module, int to, const void *data, int bytes)
{
	return MCA_PML_CALL(send(data, bytes, MPI_BYTE, to, TAG, MCA_PML_BASE_SEND_STANDARD,
				 module->coll.comm));
}

static int nodes_receive(const struct coll_module *module, int from, void *data, int bytes)
{
	return MCA_PML_CALL(
		recv(data, bytes, MPI_BYTE, from, TAG, module->coll.comm, MPI_STATUS_IGNORE));
}

static int first_local_rank(const struct mpi_coll *coll)
{
	for (int rank = 0; rank < coll->rank; rank++) {
		/* Open MPI has made a proc for each process of this node. */
		ompi_proc_t *proc = ompi_group_peer_lookup_existing(coll->comm->c_local_group,
								    rank);

		if (proc && OPAL_PROC_ON_LOCAL_NODE(proc->super.proc_flags))
			return rank;
	}
	return coll->rank;
}

const char *nodes_find_locals(struct coll_module *module)
{
	struct mpi_coll *coll = &module->coll;
	int leader = first_local_rank(coll), *leaders;
	int64_t failed;

	module->locals = calloc(coll->size, 2 * sizeof(int));
	failed = !module->locals;
	if (host_maximum(coll, &failed) || failed || !module->locals)
		return "a rank is out of memory";
	leaders = module->leaders = module->locals + coll->size;
	if (CALL_STOCK(module, allgather, &leader, 1, MPI_INT, leaders, 1, MPI_INT, coll->comm))
		return "Open MPI's own allgather failed";
	for (int rank = 0; rank < coll->size; rank++) {
		if (rank == coll->rank)
			coll->local_rank = coll->local_size;
		if (leaders[rank] == leader)
			module->locals[coll->local_size++] = rank;
		if (rank == leader)
			module->node = module->nodes;
		if (leaders[rank] == rank)
			leaders[module->nodes++] = rank;
	}
	return module->nodes == coll->size ? "no two of its ranks share a node" : NULL;
}

int nodes_allgather_locally(struct coll_module *module, const void *mine, void *all, int length)
{
	int count = module->coll.local_size, err = 0;

	if (module->coll.local_rank)
		return nodes_send(module, *module->locals, mine, length) ?:
			       nodes_receive(module, *module->locals, all, count * length);
	memcpy(all, mine, length);
	for (int i = 1; !err && i < count; i++)
		err = nodes_receive(module, module->locals[i], (char *)all + (size_t)i * length,
				    length);
	for (int i = 1; !err && i < count; i++)
		err = nodes_send(module, module->locals[i], all, count * length);
	return err;
}

static bool holds_nan(const struct operands *operands, const char *data)
{
	return operands->reduction.way == WAY_FLOAT_EXTREME &&
	       floats_have_nan(data, operands->count, operands->reduction.element);
}

/* Both partners get the same bits, and a NaN survives a minimum or a maximum, for all to see. */
static void combine(struct operands *operands, bool own_is_lower)
{
	char *lower = own_is_lower ? operands->own : operands->other;
	char *upper = own_is_lower ? operands->other : operands->own;

	if (holds_nan(operands, lower))
		memcpy(upper, lower, operands->bytes);
	else if (!holds_nan(operands, upper))
		host_combine(lower, upper, operands->count, operands->reduction.type->handle,
			     operands->op);
	operands->own = upper;
	operands->other = lower;
}

static int swap_and_combine(const struct coll_module *module, struct operands *operands, int node)
{
	int partner = module->leaders[node];
	ompi_request_t *request;
	int err = MCA_PML_CALL(irecv(operands->other, operands->bytes, MPI_BYTE, partner, TAG,
				     module->coll.comm, &request));

	err = err								  ?:
		      nodes_send(module, partner, operands->own, operands->bytes) ?:
		      ompi_request_wait(&request, MPI_STATUS_IGNORE);
	if (!err)
		combine(operands, module->node < node);
	return err;
}

/* The nodes beyond a power of two each hand their part to one below it, and get the result back. */
static int leaders_allreduce(const struct coll_module *module, struct operands *operands)
{
	int doubling = 1 << (31 - __builtin_clz(module->nodes)), node = module->node, err = 0;
	int twin = (node ^ doubling) < module->nodes ? module->leaders[node ^ doubling] : -1;

	if (node >= doubling)
		return nodes_send(module, twin, operands->own, operands->bytes) ?:
			       nodes_receive(module, twin, operands->own, operands->bytes);
	if (twin >= 0) {
		err = nodes_receive(module, twin, operands->other, operands->bytes);
		combine(operands, true);
	}
	for (int bit = 1; !err && bit < doubling; bit *= 2)
		err = swap_and_combine(module, operands, node ^ bit);
	return err || twin < 0 ? err : nodes_send(module, twin, operands->own, operands->bytes);
}

/* Leaves the result in @operands->own. */
static int allreduce_by_node(struct coll_module *module, const void *send,
			     struct operands *operands)
{
	const struct reduction *reduction = &operands->reduction;
	struct mpi_coll *coll = &module->coll;
	int err;

	operands->own = coll->scratch[0];
	operands->other = coll->scratch[1];
	err = coll_status(coll, memtug_reduce(coll->group, send, operands->own,
					      operands->count * reduction->lanes,
					      reduction->element, reduction->op, 0));
	if (!err && !coll->local_rank)
		err = leaders_allreduce(module, operands);
	return err   ?:
		       coll_status(coll, memtug_broadcast(coll->group, operands->own,
							  operands->bytes, 0));
}

int nodes_barrier(struct coll_module *module)
{
	struct operands operands = { .count = 1, .bytes = 1, .op = MPI_BOR };

	if (!coll_ready(&module->coll, MEMTUG_BARRIER, 0, false))
		return COLL_PASS;
	operands.reduction = reduction_of(&module->coll, MPI_BYTE, MPI_BOR);
	summary_through(coll_names[MEMTUG_BARRIER], "within each node", 0);
	return allreduce_by_node(module, "", &operands);
}

int nodes_allreduce(struct coll_module *module, const void *send, void *receive, int count,
		    MPI_Datatype type, MPI_Op op)
{
	struct reduction reduction = reduction_of(&module->coll, type, op);
	uint64_t bytes = count * reduction.type->size;
	struct operands operands = { NULL, NULL, count, (int)bytes, op, reduction };
	int err;

	if (reduction.way == WAY_NONE || reduction.way == WAY_MPI_OP)
		return coll_pass(MEMTUG_ALLREDUCE, WHY_OP, bytes);
	if (!bytes || bytes > BYTES_MAX)
		return coll_pass(MEMTUG_ALLREDUCE, "it is long, and spans nodes", bytes);
	if (!coll_ready(&module->coll, MEMTUG_ALLREDUCE, bytes, reduction.rounds))
		return COLL_PASS;
	err = allreduce_by_node(module, send == MPI_IN_PLACE ? receive : send, &operands);
	if (err)
		return err;
	if (holds_nan(&operands, operands.own))
		return coll_pass(MEMTUG_ALLREDUCE, WHY_NAN, bytes);
	memcpy(receive, operands.own, bytes);
	summary_through(coll_names[MEMTUG_ALLREDUCE], "within each node", bytes);
	return MPI_SUCCESS;
}

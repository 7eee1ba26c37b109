/* SPDX-License-Identifier: BSD-2-Clause */
/* MPI's predefined operations in memtug's terms. */
#ifndef MPI_COLL_REDUCE_H
#define MPI_COLL_REDUCE_H

#include "mpi/coll_comm.h"

#define WHY_OP "its operation or datatype"
#define WHY_NAN "a minimum or a maximum met a NaN"

enum reduce_way {
	WAY_NONE, /* the MPI does it, or refuses it */
	WAY_KERNEL,
	/* Likewise, unless there is a NaN: what an MPI makes of that depends on its algorithm. */
	WAY_FLOAT_EXTREME,
	WAY_MPI_OP, /* memtug has no kernel, but can gather the operands for the MPI's own */
};

struct reduction {
	enum reduce_way way;
	enum memtug_reduction op;
	enum memtug_type element;
	bool rounds; /* the result depends on the order of the operands */
	uint64_t lanes; /* of memtug's elements in each of MPI's */
	const struct coll_type *type;
};

/* Returns -1 for an operation that memtug lacks. */
static force_inline int op_translate(MPI_Op op)
{
	return op == MPI_SUM  ? MEMTUG_SUM :
	       op == MPI_MAX  ? MEMTUG_MAX :
	       op == MPI_MIN  ? MEMTUG_MIN :
	       op == MPI_PROD ? MEMTUG_PRODUCT :
	       op == MPI_BAND ? MEMTUG_AND :
	       op == MPI_BOR  ? MEMTUG_OR :
	       op == MPI_BXOR ? MEMTUG_XOR :
				-1;
}

static force_inline enum reduce_way way_of(enum type_family family, MPI_Op op, int ours)
{
	bool integer = family == FAMILY_C_INTEGER || family == FAMILY_INTEGER;

	if (ours >= MEMTUG_AND)
		return integer || family == FAMILY_BYTE ? WAY_KERNEL : WAY_NONE;
	if (ours >= 0 && family == FAMILY_FLOAT)
		return ours <= MEMTUG_PRODUCT ? WAY_KERNEL : WAY_FLOAT_EXTREME;
	if (ours >= 0)
		return integer || (family == FAMILY_COMPLEX && op == MPI_SUM) ? WAY_KERNEL :
										WAY_NONE;
	if (op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR)
		return family == FAMILY_C_INTEGER || family == FAMILY_LOGICAL ? WAY_MPI_OP :
										WAY_NONE;
	return (op == MPI_MINLOC || op == MPI_MAXLOC) && family == FAMILY_PAIR ? WAY_MPI_OP :
										 WAY_NONE;
}

static force_inline struct reduction reduction_of(const struct mpi_coll *coll, MPI_Datatype handle,
						  MPI_Op op)
{
	const struct coll_type *type = coll_type_find(handle);
	int ours = op_translate(op);
	enum reduce_way way = way_of(type->family, op, ours);

	return (struct reduction){
		.way = way,
		.op = ours,
		.element = type->element,
		.rounds = way == WAY_KERNEL && type->element >= MEMTUG_FLOAT && coll->size > 2,
		.lanes = 1 + (type->family == FAMILY_COMPLEX),
		.type = type,
	};
}

/* Whether any of @count floats or doubles is a NaN. */
bool floats_have_nan(const void *data, uint64_t count, enum memtug_type element);

#endif

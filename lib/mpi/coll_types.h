/* SPDX-License-Identifier: BSD-2-Clause */
/* MPI's predefined datatypes, in a hash table that is constant once coll_types_init() has run. */
#ifndef MPI_COLL_TYPES_H
#define MPI_COLL_TYPES_H

#include "mpi/coll.h"

/* The groups by which MPI says which operations apply to a type. */
enum type_family {
	FAMILY_NONE,
	FAMILY_C_INTEGER,
	FAMILY_INTEGER, /* Fortran's, and those of all languages; no logical operation applies */
	FAMILY_FLOAT,
	FAMILY_COMPLEX,
	FAMILY_LOGICAL,
	FAMILY_BYTE,
	FAMILY_PAIR, /* a value and an index */
};

struct coll_type {
	MPI_Datatype handle;
	uint64_t size;
	int64_t extent;
	int64_t start; /* of the first byte, from the address that the program gives */
	bool dense; /* the bytes of consecutive elements lie in order, with no gap */
	uint8_t family;
	uint8_t element; /* enum memtug_type: of a complex number's parts, or of a pair's value */
};

#define COLL_TYPE_BITS 8

extern struct coll_type coll_types[1 << COLL_TYPE_BITS] __attribute__((__visibility__("hidden")));

/* The entry of @type, or else the empty one where it would go, which has no size. */
static force_inline struct coll_type *coll_type_find(MPI_Datatype type)
{
	uint64_t index = (uintptr_t)type * UINT64_C(0x9e3779b97f4a7c15) >> (64 - COLL_TYPE_BITS);

	while (unlikely(coll_types[index].handle != type) && coll_types[index].size)
		index = (index + 1) % ARRAY_SIZE(coll_types);
	return &coll_types[index];
}

#endif

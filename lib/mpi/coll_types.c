// SPDX-License-Identifier: BSD-2-Clause
/* Filling in the table of predefined datatypes. One that is not listed is treated as derived. */
#include "mpi/coll_host.h"

struct coll_type coll_types[1 << COLL_TYPE_BITS];

/* The type whose kind is that of @smallest, and which has @size bytes; or else MEMTUG_OPAQUE. */
static enum memtug_type element_of(enum memtug_type smallest, uint64_t size)
{
	if (smallest == MEMTUG_FLOAT)
		return size == 4 ? MEMTUG_FLOAT : size == 8 ? MEMTUG_DOUBLE : MEMTUG_OPAQUE;
	if (smallest == MEMTUG_OPAQUE || size > 8)
		return MEMTUG_OPAQUE;
	return smallest + (MEMTUG_UINT16 - MEMTUG_UINT8) * __builtin_ctzll(size);
}

static void add_type(MPI_Datatype handle, enum type_family family, enum memtug_type smallest)
{
	struct coll_type type = { .handle = handle, .family = family };
	uint64_t size;

	/* An MPI that was built without Fortran has those types as null, or as empty. */
	if (handle == MPI_DATATYPE_NULL)
		return;
	host_measure_type(handle, &type);
	if (!type.size)
		return;
	size = family == FAMILY_COMPLEX || family == FAMILY_PAIR ? (uint64_t)type.extent / 2 :
								   type.size;
	type.element = element_of(smallest, size);
	if (type.element == MEMTUG_OPAQUE)
		type.family = FAMILY_NONE;
	*coll_type_find(handle) = type;
}

#define ADD_TYPES(family, smallest, ...)                      \
	do {                                                  \
		const MPI_Datatype list[] = { __VA_ARGS__ };  \
		for (size_t i = 0; i < ARRAY_SIZE(list); i++) \
			add_type(list[i], family, smallest);  \
	} while (0)

static void add_c_types(void)
{
	ADD_TYPES(FAMILY_BYTE, MEMTUG_UINT8, MPI_BYTE);
	ADD_TYPES(FAMILY_FLOAT, MEMTUG_FLOAT, MPI_DOUBLE, MPI_FLOAT);
	ADD_TYPES(FAMILY_C_INTEGER, MEMTUG_INT8, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT,
		  MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T);
	ADD_TYPES(FAMILY_C_INTEGER, MEMTUG_UINT8, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
		  MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR, MPI_UINT8_T,
		  MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T);
	ADD_TYPES(FAMILY_INTEGER, MEMTUG_INT8, MPI_AINT, MPI_OFFSET, MPI_COUNT);
	ADD_TYPES(FAMILY_COMPLEX, MEMTUG_FLOAT, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX,
		  MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX);
	ADD_TYPES(FAMILY_LOGICAL, MEMTUG_UINT8, MPI_C_BOOL, MPI_CXX_BOOL);
	ADD_TYPES(FAMILY_PAIR, MEMTUG_FLOAT, MPI_FLOAT_INT, MPI_DOUBLE_INT);
	ADD_TYPES(FAMILY_PAIR, MEMTUG_INT8, MPI_2INT, MPI_LONG_INT);
	ADD_TYPES(FAMILY_NONE, MEMTUG_OPAQUE, MPI_CHAR, MPI_WCHAR, MPI_PACKED, MPI_LONG_DOUBLE);
}

static void add_fortran_types(void)
{
	ADD_TYPES(FAMILY_INTEGER, MEMTUG_INT8, MPI_INTEGER);
	ADD_TYPES(FAMILY_FLOAT, MEMTUG_FLOAT, MPI_REAL, MPI_DOUBLE_PRECISION);
	ADD_TYPES(FAMILY_COMPLEX, MEMTUG_FLOAT, MPI_COMPLEX, MPI_DOUBLE_COMPLEX);
	ADD_TYPES(FAMILY_LOGICAL, MEMTUG_UINT8, MPI_LOGICAL);
	ADD_TYPES(FAMILY_PAIR, MEMTUG_FLOAT, MPI_2REAL, MPI_2DOUBLE_PRECISION);
	ADD_TYPES(FAMILY_PAIR, MEMTUG_INT8, MPI_2INTEGER);
	ADD_TYPES(FAMILY_NONE, MEMTUG_OPAQUE, MPI_CHARACTER);
#if defined(MPI_INTEGER4) && defined(MPI_INTEGER8)
	ADD_TYPES(FAMILY_INTEGER, MEMTUG_INT8, MPI_INTEGER4, MPI_INTEGER8);
#endif
#if defined(MPI_REAL4) && defined(MPI_REAL8)
	ADD_TYPES(FAMILY_FLOAT, MEMTUG_FLOAT, MPI_REAL4, MPI_REAL8);
	ADD_TYPES(FAMILY_COMPLEX, MEMTUG_FLOAT, MPI_COMPLEX8, MPI_COMPLEX16);
#endif
}

void coll_types_init(void)
{
	add_c_types();
	add_fortran_types();
}

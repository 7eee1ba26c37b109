// SPDX-License-Identifier: BSD-2-Clause
/* mpi/coll_host.h by MPI's own calls, which report their errors to the communicator's handler. */
#include "mpi/pmpi/layer.h"
#include "mpi/pmpi/presence.h"

#define PROBED_MAX 256 /* the size of a type whose bytes can each be told from the others */

static int world_rank;
static bool checks_aliases;

/* The MPI may have been built, or told, not to check. */
static bool find_whether_aliases_fail(void)
{
	MPI_Errhandler handler;
	int data[2] = { 0 }, err;

	PMPI_Comm_get_errhandler(MPI_COMM_SELF, &handler);
	PMPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
	err = STOCK(Reduce)(data, data, 2, MPI_INT, MPI_SUM, 0, MPI_COMM_SELF);
	PMPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
	PMPI_Errhandler_free(&handler);
	return err;
}

void host_init(void)
{
	PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	checks_aliases = find_whether_aliases_fail();
}

bool host_refuses_alias(enum memtug_collective_kind kind, int64_t count)
{
#ifdef OPEN_MPI
	if (kind != MEMTUG_REDUCE && (kind != MEMTUG_ALLREDUCE || count == 1))
		return false;
#endif
	return checks_aliases;
}

static bool members_are_present(MPI_Group members, MPI_Group world, int size)
{
	int found;

	/* The ranks of MPICH's thread communicators are not processes. */
	if (PMPI_Group_size(members, &found) || found != size)
		return false;
	for (int rank = 0; rank < size; rank++)
		if (PMPI_Group_translate_ranks(members, 1, &rank, world, &found) ||
		    found == MPI_UNDEFINED || !presence_of(found))
			return false;
	return true;
}

const char *host_obstacle(struct mpi_coll *coll)
{
	MPI_Group members, world;
	bool present;

	PMPI_Comm_group(coll->comm, &members);
	PMPI_Comm_group(MPI_COMM_WORLD, &world);
	present = members_are_present(members, world, coll->size);
	PMPI_Group_free(&members);
	PMPI_Group_free(&world);
	return present ? NULL : "a rank is on another node, of another job, or without memtug";
}

const char *host_find_locals(struct mpi_coll *coll)
{
	coll->local_rank = coll->rank;
	coll->local_size = coll->size;
	return NULL;
}

int host_maximum(struct mpi_coll *coll, int64_t *value)
{
	return STOCK(Allreduce)(MPI_IN_PLACE, value, 1, MPI_INT64_T, MPI_MAX, coll->comm);
}

int host_allgather(struct mpi_coll *coll, const void *mine, void *all, int length)
{
	return STOCK(Allgather)(mine, length, MPI_BYTE, all, length, MPI_BYTE, coll->comm);
}

#ifndef OPEN_MPI
/* MPICH makes progress in a probe that finds nothing, unless that is on MPI_COMM_SELF. */
int host_progress(void *coll)
{
	for (int tag = 32767, found = 1; found && tag >= 0; tag--)
		PMPI_Iprobe(world_rank, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
	return 0;
}
#endif

int host_error(struct mpi_coll *coll, int class)
{
	PMPI_Comm_call_errhandler(coll->comm, class);
	return class;
}

void host_measure_type(MPI_Datatype type, struct coll_type *layout)
{
	MPI_Count size, lower, extent, start, span;

	PMPI_Type_size_x(type, &size);
	PMPI_Type_get_extent_x(type, &lower, &extent);
	PMPI_Type_get_true_extent_x(type, &start, &span);
	layout->size = size;
	layout->extent = extent;
	layout->start = start;
	layout->dense = size == extent && size == span;
}

/*
 * A type with no gaps may still list its bytes in another order, so this packs one element to see.
 * Packing, even of nothing, also fails if the type has not been committed.
 */
int host_inspect_type(struct mpi_coll *coll, MPI_Datatype type, struct coll_type *layout)
{
	unsigned char bytes[PROBED_MAX], packed[PROBED_MAX];
	int size, err;

	host_measure_type(type, layout);
	layout->dense &= layout->size && layout->size <= PROBED_MAX;
	size = layout->dense ? (int)layout->size : 0;
	for (int i = 0; i < size; i++)
		bytes[i] = i;
	err = host_pack(coll, (void *)((uintptr_t)bytes - layout->start), layout->dense, type,
			packed, size);
	layout->dense &= !err && !memcmp(bytes, packed, size);
	return err;
}

/* MPICH 4 refuses MPI_BOTTOM here. So this makes a type for the same bytes, counted from @anchor. */
static int type_from_anchor(const void *anchor, int count, MPI_Datatype type, MPI_Datatype *moved)
{
	MPI_Aint distance = -(MPI_Aint)anchor;

	return PMPI_Type_create_hindexed_block(1, count, &distance, type, moved) ?:
		       PMPI_Type_commit(moved);
}

int host_pack(struct mpi_coll *coll, const void *base, int count, MPI_Datatype type, void *packed,
	      int length)
{
	int position = 0, err;

	if (base)
		return PMPI_Pack(base, count, type, packed, length, &position, coll->comm);
	err = type_from_anchor(coll, count, type, &type);
	if (err)
		return err;
	err = PMPI_Pack(coll, 1, type, packed, length, &position, coll->comm);
	PMPI_Type_free(&type);
	return err;
}

int host_unpack(struct mpi_coll *coll, void *base, int count, MPI_Datatype type, const void *packed,
		int length)
{
	int position = 0, err;

	if (base)
		return PMPI_Unpack(packed, length, &position, base, count, type, coll->comm);
	err = type_from_anchor(coll, count, type, &type);
	if (err)
		return err;
	err = PMPI_Unpack(packed, length, &position, coll, 1, type, coll->comm);
	PMPI_Type_free(&type);
	return err;
}

void host_combine(const void *in, void *in_out, int count, MPI_Datatype type, MPI_Op op)
{
	PMPI_Reduce_local(in, in_out, count, type, op);
}

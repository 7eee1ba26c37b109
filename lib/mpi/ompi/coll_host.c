// SPDX-License-Identifier: BSD-2-Clause
/*
 * mpi/coll_host.h by Open MPI's internals. Open MPI also runs collectives within MPI_Init and
 * MPI_Finalize, when MPI's own calls would refuse to work.
 */
#include "mpi/ompi/coll_module.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "ompi/datatype/ompi_datatype.h"
#include "opal/mca/base/mca_base_var.h"

/* How many ranks of the job, from 0, have their answer kept. Asking Open MPI takes microseconds. */
#define KNOWN_RANKS 4096

static bool member_has_component(ompi_group_t *group, int rank)
{
	static atomic_bool known[KNOWN_RANKS];
	opal_process_name_t name = ompi_group_get_proc_name(group, rank);

	/* Another job's keys may not have reached this one. */
	if (name.jobid != OMPI_PROC_MY_NAME->jobid)
		return false;
	if (name.vpid < KNOWN_RANKS && known[name.vpid])
		return true;
	if (!base_peer_has_coll(group, rank))
		return false;
	if (name.vpid < KNOWN_RANKS)
		known[name.vpid] = true;
	return true;
}

const char *host_obstacle(struct mpi_coll *coll)
{
	for (int rank = 0; rank < coll->size; rank++)
		if (!member_has_component(coll->comm->c_local_group, rank))
			return "a rank lacks memtug's component, or is of another job";
	return NULL;
}

static bool user_chose_algorithms(void)
{
	int index = mca_base_var_find("ompi", "coll", "tuned", "use_dynamic_rules");
	const bool *value = NULL;

	return index >= 0 && !mca_base_var_get_value(index, &value, NULL, NULL) && value && *value;
}

const char *host_find_locals(struct mpi_coll *coll)
{
	int64_t refused = user_chose_algorithms();

#if defined(OPAL_ENABLE_FT_MPI) && OPAL_ENABLE_FT_MPI
	refused |= ompi_ftmpi_enabled;
#endif
	if (host_maximum(coll, &refused) || refused)
		return "the job has chosen Open MPI's algorithms or its fault tolerance";
	if (module_of(coll)->spans_nodes)
		return nodes_find_locals(module_of(coll));
	coll->local_rank = coll->rank;
	coll->local_size = coll->size;
	return NULL;
}

int host_maximum(struct mpi_coll *coll, int64_t *value)
{
	return CALL_STOCK(module_of(coll), allreduce, MPI_IN_PLACE, value, 1, MPI_INT64_T, MPI_MAX,
			  coll->comm);
}

int host_allgather(struct mpi_coll *coll, const void *mine, void *all, int length)
{
	if (module_of(coll)->spans_nodes)
		return nodes_allgather_locally(module_of(coll), mine, all, length);
	return CALL_STOCK(module_of(coll), allgather, mine, length, MPI_BYTE, all, length, MPI_BYTE,
			  coll->comm);
}

/* The caller of a module's function calls the handler. */
int host_error(struct mpi_coll *coll, int class)
{
	return class;
}

bool host_refuses_alias(enum memtug_collective_kind kind, int64_t count)
{
	return false;
}

void host_measure_type(MPI_Datatype type, struct coll_type *layout)
{
	layout->size = type->super.size;
	layout->extent = type->super.ub - type->super.lb;
	layout->start = type->super.true_lb;
	layout->dense = (type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) &&
			layout->extent == (int64_t)layout->size;
}

int host_inspect_type(struct mpi_coll *coll, MPI_Datatype type, struct coll_type *layout)
{
	host_measure_type(type, layout);
	return 0;
}

int host_pack(struct mpi_coll *coll, const void *base, int count, MPI_Datatype type, void *packed,
	      int length)
{
	return ompi_datatype_sndrcv(base, count, type, packed, length, MPI_PACKED);
}

int host_unpack(struct mpi_coll *coll, void *base, int count, MPI_Datatype type, const void *packed,
		int length)
{
	/* That call would take the rest of an element for an error. */
	length = (int)(count * type->super.size);
	return count ? ompi_datatype_sndrcv(packed, length, MPI_PACKED, base, count, type) : 0;
}

void host_combine(const void *in, void *in_out, int count, MPI_Datatype type, MPI_Op op)
{
	const mca_coll_base_comm_coll_t *self = MPI_COMM_SELF->c_coll;

	self->coll_reduce_local(in, in_out, count, type, op, self->coll_reduce_local_module);
}

// SPDX-License-Identifier: BSD-2-Clause
/* Whether the layer knows this MPI, and starting and stopping it. */
#include "mpi/pmpi/layer.h"

#include <stdio.h>

#include "mpi/ompi/build.h"
#include "mpi/ompi_symbols.h"
#include "mpi/pmpi/presence.h"

/* The releases whose MPI_Init is known to wait for every rank of the node. */
#define MAJOR_MIN 4
#define MAJOR_MAX 5

#ifdef MPICH
#define VERSION_FORMAT "MPICH Version: %d"
#else
#define VERSION_FORMAT "Open MPI v%d"
#endif

struct call_table *layer_calls;

static bool mpi_is_known(void)
{
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	int length, major;

	/* A rank that made a large-count call past the layer would never meet the others. */
	if (MPI_VERSION < 4 && layer_calls->stock[CALL_Bcast_c])
		return false;
	/* NOLINTNEXTLINE(cert-err34-c): a number out of range is refused too. */
	return !PMPI_Get_library_version(version, &length) &&
	       sscanf(version, VERSION_FORMAT, &major) == 1 && major >= MAJOR_MIN &&
	       major <= MAJOR_MAX;
}

static bool layer_prepare(struct call_table *calls)
{
	const char *obstacle;

	layer_calls = calls;
#if defined(OPEN_MPI) && defined(HAVE_OMPI_COMPONENTS)
	/* The components fit. If the user has left them out, that holds for the layer too. */
	if (!build_obstacle())
		return false;
#endif
	/* MPI_Init need not wait for the other ranks then, and the layer relies on that wait. */
	if (calls->has_session)
		obstacle = "the program started with MPI_Session_init";
	else
		obstacle = mpi_is_known() ? presence_announce() : "memtug does not know this MPI";
	if (obstacle)
		summary_declined("collectives", "%s", obstacle);
	return !obstacle;
}

/* MPI_Finalize deletes MPI_COMM_SELF's attributes first, and the program's before this one. */
static int layer_stop(MPI_Comm comm, int key, void *value, void *arg)
{
	memcpy(layer_calls->target, layer_calls->stock, sizeof(layer_calls->target));
	coll_close_all();
	return MPI_SUCCESS;
}

/* These are Open MPI's parameters for the whole job, so every rank gives the same answer. */
static const char *options_obstacle(void)
{
#ifdef OPEN_MPI
	if (&ompi_async_mpi_init && ompi_async_mpi_init)
		return "async_mpi_init leaves the ranks no way to agree";
	if (&ompi_ftmpi_enabled && ompi_ftmpi_enabled)
		return "Open MPI's fault tolerance is on";
#endif
	return NULL;
}

static void layer_start(void)
{
	const char *obstacle = options_obstacle();
	int stop_key;

	if (obstacle) {
		summary_declined("collectives", "%s", obstacle);
		return;
	}
	/* MPI's errors are fatal until the program says otherwise. */
	comms_init();
	PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, layer_stop, &stop_key, NULL);
	PMPI_Comm_set_attr(MPI_COMM_SELF, stop_key, NULL);
	coll_types_init();
	host_init();
	wrappers_install();
	summary_active("collectives");
}

__attribute__((__visibility__("default"))) const struct pmpi_layer memtug_pmpi_layer = {
	layer_prepare,
	layer_start,
};

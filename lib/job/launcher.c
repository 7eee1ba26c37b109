// SPDX-License-Identifier: BSD-2-Clause
/*
 * The table of launchers. It is constant, so nothing here needs a lock.
 *
 * One launcher often starts another, as in "srun torchrun", and the variables of both are then set.
 * The one that is usually innermost comes first. To add a launcher, add a row; to let the launcher
 * setting choose it, add its name to launcher_names[] too.
 */
#include <stdlib.h>

#include "job/launcher.h"
#include "util/util.h"

/* Slurm's batch scripts and interactive shells have no step id, or a negative one, or one past this. */
#define SLURM_STEP_MAX 0xfffffff0ul

const char *launcher_getenv(const char *name)
{
	const char *value = name ? secure_getenv(name) : NULL;

	return value && *value ? value : NULL;
}

bool launcher_parse_number(const char *text, unsigned long max, unsigned long *number)
{
	if (!text || text[strspn(text, "0123456789")])
		return false;
	*number = strtoul(text, NULL, 10);
	return *number <= max;
}

/* Any one will do, so that a script that forgets another gets an error and not a job of one. */
static bool has_memtug_variable(void)
{
	return launcher_getenv("MEMTUG_JOB") || launcher_getenv("MEMTUG_RANK") ||
	       launcher_getenv("MEMTUG_SIZE");
}

static bool in_slurm_step(void)
{
	unsigned long step;

	return launcher_parse_number(launcher_getenv("SLURM_STEP_ID"), SLURM_STEP_MAX, &step);
}

static const struct launcher launchers[] = {
	{
		.name = "memtug",
		.bootstrap = BOOTSTRAP_SOCKET,
		.detect = has_memtug_variable,
		.rank_var = "MEMTUG_RANK",
		.size_var = "MEMTUG_SIZE",
		.id_vars = { "MEMTUG_JOB" },
		.id_required = true,
		.exit_fd_var = "MEMTUG_RUN_WATCH",
	},
	{
		.name = "torchrun",
		.bootstrap = BOOTSTRAP_SOCKET,
		.marker_vars = { "TORCHELASTIC_RUN_ID" },
		.rank_var = "RANK",
		.size_var = "WORLD_SIZE",
		.local_size_var = "LOCAL_WORLD_SIZE",
		.id_vars = { "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR",
			     "MASTER_PORT" },
		/*
		 * The run id is "none" by default, and a port is unique only in its network namespace.
		 * But the error file is DIRECTORY/attempt_N/RANK/error.json, with a new DIRECTORY.
		 */
		.run_path_var = "TORCHELASTIC_ERROR_FILE",
		.run_path_end = "/attempt_",
	},
	{
		/* A join asks PMIx for the sizes. Only Open MPI's mpirun also sets these variables. */
		.name = "pmix",
		.bootstrap = BOOTSTRAP_PMIX,
		.mpi = true,
		.marker_vars = { "PMIX_NAMESPACE", "PMIX_RANK" },
		.size_var = "OMPI_COMM_WORLD_SIZE",
		.local_size_var = "OMPI_COMM_WORLD_LOCAL_SIZE",
	},
	{
		.name = "hydra",
		.bootstrap = BOOTSTRAP_UNSUPPORTED,
		.mpi = true,
		.size_var = "PMI_SIZE",
		.local_size_var = "MPI_LOCALNRANKS",
	},
	{
		.name = "slurm",
		.bootstrap = BOOTSTRAP_SOCKET,
		.marker_vars = { "SLURM_JOB_ID" },
		.detect = in_slurm_step,
		.rank_var = "SLURM_PROCID",
		.size_var = "SLURM_STEP_NUM_TASKS",
		.local_size_var = "SLURM_STEP_TASKS_PER_NODE", /* a list, such as "4(x2),3" */
		.nodes_var = "SLURM_STEP_NUM_NODES",
		.id_vars = { "SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID",
			     "SLURM_RESTART_COUNT" },
	},
	{
		.name = "none",
		.bootstrap = BOOTSTRAP_SINGLETON,
	},
};

static bool launcher_is_active(const struct launcher *launcher)
{
	for (size_t i = 0; i < ARRAY_SIZE(launcher->marker_vars); i++)
		if (launcher->marker_vars[i] && !launcher_getenv(launcher->marker_vars[i]))
			return false;
	return !launcher->detect || launcher->detect();
}

const struct launcher *launcher_detect(const char *name)
{
	bool any = !strcmp(name, "auto");

	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
		const struct launcher *launcher = &launchers[i];

		if (launcher->bootstrap != BOOTSTRAP_UNSUPPORTED &&
		    (any || !strcmp(name, launcher->name)) && launcher_is_active(launcher))
			return launcher;
	}
	return NULL;
}

/* A set-id MPI program needs these sizes too, and its MPI library has trusted them already. */
static long leading_number(const char *name)
{
	const char *text = name ? getenv(name) : NULL;

	return text ? strtol(text, NULL, 10) : 0;
}

static bool find_sizes(bool mpi, long *size, long *local_size)
{
	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
		if (launchers[i].mpi != mpi)
			continue;
		*size = leading_number(launchers[i].size_var);
		*local_size = leading_number(launchers[i].local_size_var);
		if (*size > 0 && *local_size > 0)
			return true;
	}
	return false;
}

/* MPI's own launcher defines MPI_COMM_WORLD, whatever runs around it or inside it. */
bool launcher_mpi_sizes(long *size, long *local_size)
{
	return find_sizes(true, size, local_size) || find_sizes(false, size, local_size);
}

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

/* Flux sets PMI_SIZE too, so another value comes from an mpiexec within the task. */
static bool is_flux_task(void)
{
	const char *size = launcher_getenv("FLUX_JOB_SIZE"), *pmi = launcher_getenv("PMI_SIZE");

	return !size || !pmi || !strcmp(size, pmi);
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
		.lifeline_fd_var = "MEMTUG_RUN_LIFELINE",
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
		.parent = "torchrun",
	},
	{
		/* Every job has the same port by default, and need not bind it. */
		.name = "deepspeed",
		.bootstrap = BOOTSTRAP_SOCKET,
		.marker_vars = { "CROSS_SIZE", "LOCAL_SIZE" },
		.rank_var = "RANK",
		.size_var = "WORLD_SIZE",
		.local_size_var = "LOCAL_SIZE",
		.id_vars = { "MASTER_ADDR", "MASTER_PORT" },
		.process = "deepspeed.launcher.launch",
		.parent = "deepspeed.launcher.launch",
	},
	{
		/* A join asks PMIx for the sizes. Only Open MPI's mpirun also sets these variables. */
		.name = "pmix",
		.bootstrap = BOOTSTRAP_PMIX,
		.mpi = true,
		.marker_vars = { "PMIX_NAMESPACE", "PMIX_RANK" },
		.rank_var = "PMIX_RANK",
		.size_var = "OMPI_COMM_WORLD_SIZE",
		.local_size_var = "OMPI_COMM_WORLD_LOCAL_SIZE",
		.id_vars = { "PMIX_NAMESPACE", "PMIX_SERVER_URI2", "PMIX_SERVER_TMPDIR" },
	},
	{
		/* A job id is unique only in its instance of Flux. A batch script has none. */
		.name = "flux",
		.bootstrap = BOOTSTRAP_SOCKET,
		.marker_vars = { "FLUX_JOB_ID", "FLUX_TASK_RANK" },
		.detect = is_flux_task,
		.rank_var = "FLUX_TASK_RANK",
		.size_var = "FLUX_JOB_SIZE",
		.nodes_var = "FLUX_JOB_NNODES",
		.id_vars = { "FLUX_JOB_ID", "FLUX_URI" },
		.parent = "flux-shell",
	},
	{
		/* Only PMI's own protocol names the job, and its one connection is MPI's to use. */
		.name = "hydra",
		.bootstrap = BOOTSTRAP_SOCKET,
		.mpi = true,
		.marker_vars = { "PMI_RANK", "MPI_LOCALNRANKS" },
		.rank_var = "PMI_RANK",
		.size_var = "PMI_SIZE",
		.local_size_var = "MPI_LOCALNRANKS",
		.process = "pmi_proxy",
		.parent = "pmi_proxy",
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
		.parent = "slurmstepd",
	},
	{
		.name = "none",
		.bootstrap = BOOTSTRAP_SINGLETON,
	},
};

static bool is_one(const char *name)
{
	return !strcmp(launcher_getenv(name) ?: "", "1");
}

/*
 * Signs of launchers that give no way to bootstrap. A row with a size applies if that is set, and
 * not 1. One without applies unless an earlier row has shown a size of 1.
 */
static const struct {
	const char *rank_var;
	const char *size_var;
} unsupported[] = {
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" }, /* Open MPI without PMIx */
	{ "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE" }, /* MVAPICH's mpirun_rsh */
	{ "MPIRUN_RANK", "MPIRUN_NPROCS" },
	{ "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE" }, /* LSF's jsrun */
	{ "HOROVOD_RANK", "HOROVOD_SIZE" },
	{ "PMI_RANK", "PMI_SIZE" },
	{ "RANK", "WORLD_SIZE" },
	{ "OMPI_COMM_WORLD_RANK", NULL },
	{ "MV2_COMM_WORLD_RANK", NULL },
	{ "JSM_NAMESPACE_RANK", NULL },
	{ "PMI_RANK", NULL },
	{ "PMI_ID", NULL }, /* Hydra with -pmi-port */
	{ "PMIX_RANK", NULL },
	{ "FLUX_TASK_RANK", NULL },
	{ "PALS_RANKID", NULL }, /* Cray's mpiexec */
	{ "ALPS_APP_PE", NULL }, /* Cray's aprun */
	{ "MP_CHILD", NULL }, /* IBM's poe */
};

/* Slurm and Flux set some of these themselves, so within their task only a larger size counts. */
const char *launcher_find_unsupported(const struct launcher *launcher)
{
	bool alone = launcher->bootstrap == BOOTSTRAP_SINGLETON;

	if (!alone && (!launcher->nodes_var || !is_one(launcher->size_var)))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++) {
		const char *size_var = unsupported[i].size_var;

		if (!launcher_getenv(unsupported[i].rank_var))
			continue;
		if (is_one(size_var))
			alone = false;
		else if (size_var ? !!launcher_getenv(size_var) : alone)
			return unsupported[i].rank_var;
	}
	return NULL;
}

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

		if ((any || !strcmp(name, launcher->name)) && launcher_is_active(launcher))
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

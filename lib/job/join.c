// SPDX-License-Identifier: BSD-2-Clause
/*
 * Recognises a launcher by its variables, and reads the rank, the size and the job's identity.
 *
 * One launcher often starts another, as in "srun torchrun", and the variables of both are then set.
 * The table lists the one that is usually innermost first.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "core/endpoint.h"
#include "job/join.h"
#include "util/hash.h"

/* Slurm's batch scripts and interactive shells have no step id, or a negative one, or one past this. */
#define SLURM_STEP_MAX 0xfffffff0ul

/* An empty variable counts as unset. A set-id program sees none. */
static const char *variable(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

static bool parse_number(const char *text, unsigned long max, unsigned long *number)
{
	if (!text || text[strspn(text, "0123456789")])
		return false;
	*number = strtoul(text, NULL, 10);
	return *number <= max;
}

static int read_number(const char *name, int min, int max, int *result)
{
	const char *text = variable(name);
	unsigned long number;

	if (!text)
		return fail(-EINVAL, "the launcher's variable %s is not set", name);
	if (!parse_number(text, max, &number) || (int)number < min)
		return fail(-EINVAL, "%s is \"%.40s\", not a number from %d to %d", name, text, min,
			    max);
	*result = (int)number;
	return 0;
}

static int read_rank(struct memtug_job *job, const char *rank, const char *size)
{
	int err = read_number(size, 1, MEMTUG_RANKS_MAX, &job->ranks);

	return err ? err : read_number(rank, 0, job->ranks - 1, &job->rank);
}

static void identify_by(struct launch_id *launch, const char *text, size_t length)
{
	launch->name = hash_more(hash_more(launch->name, text, length), "", 1);
	launch->check = hash_more(hash_more(launch->check, &length, sizeof(length)), text, length);
}

/* The job's identity is the launcher's name and the values of these variables, set or not. */
static struct launch_id identify(const struct memtug_job *job, const char *const *names)
{
	struct launch_id launch = { HASH_START, HASH_START, .exit_fd = -1 };

	identify_by(&launch, job->launcher, strlen(job->launcher));
	for (; *names; names++) {
		const char *value = variable(*names);

		identify_by(&launch, value, value ? strlen(value) : 0);
	}
	return launch;
}

/* "DESCRIPTOR:INODE". A wrapper may have closed the descriptor, and its number been used again. */
static int find_watch(const char *text)
{
	struct stat status;
	char *rest;
	int fd;

	if (!text)
		return -1;
	fd = (int)strtol(text, &rest, 10);
	if (*rest != ':' || fstat(fd, &status) || !S_ISFIFO(status.st_mode))
		return -1;
	return status.st_ino == strtoull(rest + 1, NULL, 10) ? fd : -1;
}

static bool memtug_started(void)
{
	return variable("MEMTUG_JOB") || variable("MEMTUG_RANK") || variable("MEMTUG_SIZE");
}

static int memtug_join(struct memtug_job *job)
{
	static const char *const names[] = { "MEMTUG_JOB", NULL };
	struct launch_id launch = identify(job, names);
	int err = read_rank(job, "MEMTUG_RANK", "MEMTUG_SIZE");

	if (err)
		return err;
	if (!variable(*names))
		return fail(-EINVAL, "the launcher's variable %s is not set", *names);
	launch.exit_fd = find_watch(variable("MEMTUG_RUN_WATCH"));
	return bootstrap_join(job, &launch);
}

static bool torchrun_started(void)
{
	return variable("TORCHELASTIC_RUN_ID");
}

/*
 * The run id is "none" by default, and a port is unique only in its network namespace. But the
 * error files, DIRECTORY/attempt_N/RANK/error.json, lie in a directory made for this run.
 */
static int torchrun_join(struct memtug_job *job)
{
	static const char *const names[] = { "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT",
					     "MASTER_ADDR", "MASTER_PORT", NULL };
	const char *file = variable("TORCHELASTIC_ERROR_FILE");
	const char *attempt = file ? strstr(file, "/attempt_") : NULL;
	struct launch_id launch = identify(job, names);
	int local, err = read_rank(job, "RANK", "WORLD_SIZE");

	if (!err)
		err = read_number("LOCAL_WORLD_SIZE", 1, job->ranks, &local);
	if (err)
		return err;
	if (local != job->ranks)
		return fail(
			-ENETUNREACH,
			"torchrun put %d of %d ranks on this node; across nodes, give the join an allgather callback",
			local, job->ranks);
	if (attempt)
		identify_by(&launch, file, attempt - file);
	return bootstrap_join(job, &launch);
}

static bool pmix_started(void)
{
	return variable("PMIX_NAMESPACE") && variable("PMIX_RANK");
}

static bool slurm_started(void)
{
	unsigned long step;

	return variable("SLURM_JOB_ID") &&
	       parse_number(variable("SLURM_STEP_ID"), SLURM_STEP_MAX, &step);
}

static int slurm_join(struct memtug_job *job)
{
	static const char *const names[] = { "SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID",
					     "SLURM_RESTART_COUNT", NULL };
	struct launch_id launch = identify(job, names);
	int nodes, err = read_rank(job, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");

	if (!err)
		err = read_number("SLURM_STEP_NUM_NODES", 1, MEMTUG_RANKS_MAX, &nodes);
	if (err)
		return err;
	if (nodes > 1)
		return fail(
			-ENETUNREACH,
			"the step spans %d nodes; start it with srun --mpi=pmix, or give the join an allgather callback",
			nodes);
	return bootstrap_join(job, &launch);
}

static bool always(void)
{
	return true;
}

static int join_alone(struct memtug_job *job)
{
	job->ranks = 1;
	return bootstrap_join(job, &(struct launch_id){ .exit_fd = -1 });
}

static const struct {
	bool (*started)(void);
	int (*join)(struct memtug_job *job);
} launchers[] = {
	[LAUNCHER_MEMTUG] = { memtug_started, memtug_join },
	[LAUNCHER_TORCHRUN] = { torchrun_started, torchrun_join },
	[LAUNCHER_PMIX] = { pmix_started, pmix_join },
	[LAUNCHER_SLURM] = { slurm_started, slurm_join },
	[LAUNCHER_NONE] = { always, join_alone },
};

int join_by_launcher(struct memtug_job *job)
{
	enum launcher launcher = job->endpoint->config.launcher;

	if (launcher == LAUNCHER_AUTO)
		for (launcher++; !launchers[launcher].started(); launcher++)
			;
	job->launcher = launcher_names[launcher];
	if (!launchers[launcher].started())
		return fail(-EINVAL, "launcher is %s, but that launcher's variables are not set",
			    job->launcher);
	return launchers[launcher].join(job);
}

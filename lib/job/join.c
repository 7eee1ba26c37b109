// SPDX-License-Identifier: BSD-2-Clause
/*
 * Joining through the launcher: reads the rank, the size and the job's identity from the variables
 * that its row in the table of launchers names, and starts the bootstrap that suits it.
 */
#include <stdlib.h>
#include <sys/stat.h>

#include "core/endpoint.h"
#include "job/join.h"
#include "job/launcher.h"
#include "util/hash.h"

static int fail_unset(const char *name)
{
	return fail(-EINVAL, "the launcher's variable %s is not set", name);
}

static int read_number(const char *name, int min, int max, int *result)
{
	const char *text = launcher_getenv(name);
	unsigned long number;

	if (!text)
		return fail_unset(name);
	if (!launcher_parse_number(text, max, &number) || (int)number < min)
		return fail(-EINVAL, "%s is \"%.40s\", not a number from %d to %d", name, text, min,
			    max);
	*result = (int)number;
	return 0;
}

static void launch_id_mix(struct launch_id *id, const char *text, size_t length)
{
	id->name = hash_more(hash_more(id->name, text, length), "", 1);
	id->check = hash_more(hash_more(id->check, &length, sizeof(length)), text, length);
}

/* "DESCRIPTOR:INODE". A wrapper may have closed the descriptor, and its number been used again. */
static int parse_exit_fd(const char *text)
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

/* If the digests changed, ranks of two releases would time out instead of refusing each other. */
static struct launch_id launch_id_read(const struct launcher *launcher)
{
	const char *path = launcher_getenv(launcher->run_path_var);
	const char *end = path ? strstr(path, launcher->run_path_end) : NULL;
	struct launch_id id = { HASH_START, HASH_START,
				parse_exit_fd(launcher_getenv(launcher->exit_fd_var)) };

	launch_id_mix(&id, launcher->name, strlen(launcher->name));
	for (size_t i = 0; i < ARRAY_SIZE(launcher->id_vars) && launcher->id_vars[i]; i++) {
		const char *value = launcher_getenv(launcher->id_vars[i]);

		launch_id_mix(&id, value, value ? strlen(value) : 0);
	}
	if (end)
		launch_id_mix(&id, path, end - path);
	return id;
}

static int check_node_count(const struct launcher *launcher)
{
	int nodes, err = read_number(launcher->nodes_var, 1, MEMTUG_RANKS_MAX, &nodes);

	if (err || nodes == 1)
		return err;
	return fail(-ENETUNREACH, "the %s job spans %d nodes; start it through PMIx, as %s",
		    launcher->name, nodes,
		    "srun --mpi=pmix does, or give the join an allgather callback");
}

static int check_local_size(const struct launcher *launcher, int ranks)
{
	int local, err = read_number(launcher->local_size_var, 1, ranks, &local);

	if (err || local == ranks)
		return err;
	return fail(-ENETUNREACH, "%s put %d of %d ranks on this node; across nodes, %s",
		    launcher->name, local, ranks, "give the join an allgather callback");
}

static int check_single_node(const struct launcher *launcher, int ranks)
{
	if (launcher->nodes_var)
		return check_node_count(launcher);
	return launcher->local_size_var ? check_local_size(launcher, ranks) : 0;
}

static int join_by_socket(struct memtug_job *job, const struct launcher *launcher)
{
	struct launch_id id = launch_id_read(launcher);
	int err = read_number(launcher->size_var, 1, MEMTUG_RANKS_MAX, &job->ranks);

	if (!err)
		err = read_number(launcher->rank_var, 0, job->ranks - 1, &job->rank);
	if (!err && launcher->id_required && !launcher_getenv(launcher->id_vars[0]))
		err = fail_unset(launcher->id_vars[0]);
	if (!err)
		err = check_single_node(launcher, job->ranks);
	return err ? err : bootstrap_join(job, &id);
}

int join_by_launcher(struct memtug_job *job)
{
	const char *name = launcher_names[job->endpoint->config.launcher];
	const struct launcher *launcher = launcher_detect(name);

	if (!launcher)
		return fail(-EINVAL, "launcher is %s, but that launcher's variables are not set",
			    name);
	job->launcher = launcher->name;
	if (launcher->bootstrap == BOOTSTRAP_PMIX)
		return pmix_join(job);
	if (launcher->bootstrap == BOOTSTRAP_SOCKET)
		return join_by_socket(job, launcher);
	job->ranks = 1;
	return bootstrap_join(job, &(struct launch_id){ .exit_fd = -1 });
}

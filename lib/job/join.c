// SPDX-License-Identifier: BSD-2-Clause
/*
 * Joining through the launcher: reads the rank, the size and the job's identity from the variables
 * that its row in the table of launchers names, and starts the bootstrap that suits it.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/endpoint.h"
#include "job/join.h"
#include "util/fd.h"
#include "util/hash.h"
#include "util/procfs.h"

#define NAMED_LAUNCHER "memtug"
#define WAYS_OUT                                                                          \
	"use memtug run, PMIx or an allgather callback; set MEMTUG_JOB, MEMTUG_RANK and " \
	"MEMTUG_SIZE; or set MEMTUG_LAUNCHER=none for a job of one"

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
static int inherited_pipe(const char *variable)
{
	const char *text = launcher_getenv(variable);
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

/* A script that imitates the launcher has no such process, and its ranks share a session. */
static pid_t find_launcher_process(const struct launcher *launcher)
{
	pid_t pid = procfs_parent(PROCFS_SELF);

	for (int i = 0; i < PROCFS_GENERATIONS_MAX && pid > 0; i++, pid = procfs_parent(pid))
		if (procfs_contains(pid, "cmdline", '\0', launcher->process))
			return pid;
	return launcher->id_vars[0] ? 0 : getsid(0);
}

/* The start time tells apart the processes that have one pid in different namespaces. */
static void launch_id_mix_process(struct launch_id *id, pid_t pid)
{
	uint64_t process[] = { pid, pid ? procfs_start_time(pid) : 0 };

	launch_id_mix(id, (const char *)process, sizeof(process));
}

/* If the digests changed, ranks of two releases would time out instead of refusing each other. */
struct launch_id launch_id_read(const struct launcher *launcher)
{
	const char *path = launcher_getenv(launcher->run_path_var);
	const char *end = path ? strstr(path, launcher->run_path_end) : NULL;
	struct launch_id id = { HASH_START, HASH_START, inherited_pipe(launcher->exit_fd_var),
				launcher };

	launch_id_mix(&id, launcher->name, strlen(launcher->name));
	for (size_t i = 0; i < ARRAY_SIZE(launcher->id_vars) && launcher->id_vars[i]; i++) {
		const char *value = launcher_getenv(launcher->id_vars[i]);

		launch_id_mix(&id, value, value ? strlen(value) : 0);
	}
	if (end)
		launch_id_mix(&id, path, end - path);
	if (launcher->process)
		launch_id_mix_process(&id, find_launcher_process(launcher));
	return id;
}

/* The same as that of ranks that have @name in MEMTUG_JOB. */
static struct launch_id launch_id_of_name(const char *name)
{
	struct launch_id id = { HASH_START, HASH_START, .exit_fd = -1 };

	launch_id_mix(&id, NAMED_LAUNCHER, strlen(NAMED_LAUNCHER));
	launch_id_mix(&id, name, strlen(name));
	return id;
}

static int check_node_count(const struct launcher *launcher)
{
	int nodes, err = read_number(launcher->nodes_var, 1, MEMTUG_RANKS_MAX, &nodes);

	if (err || nodes == 1)
		return err;
	return fail(
		-ENETUNREACH, "%s is %d; across nodes, start the job through PMIx, as %s",
		launcher->nodes_var, nodes,
		"srun --mpi=pmix and flux run -o pmi=pmix do, or give the join an allgather callback");
}

static int check_local_size(const struct launcher *launcher, int ranks)
{
	int local, err = read_number(launcher->local_size_var, 1, ranks, &local);

	if (err || local == ranks)
		return err;
	return fail(-ENETUNREACH, "%s is %d, of %d ranks; across nodes, %s",
		    launcher->local_size_var, local, ranks,
		    "start the job through PMIx, or give the join an allgather callback");
}

static int check_single_node(const struct launcher *launcher, int ranks)
{
	if (launcher->nodes_var)
		return check_node_count(launcher);
	return launcher->local_size_var ? check_local_size(launcher, ranks) : 0;
}

/* With no variable and no process in sight, as in a pid namespace, all jobs would look alike. */
static int check_identity(const struct launcher *launcher)
{
	if (launcher->id_required && !launcher_getenv(launcher->id_vars[0]))
		return fail_unset(launcher->id_vars[0]);
	if (launcher->id_vars[0] || find_launcher_process(launcher) > 0)
		return 0;
	return fail(-EINVAL, "%s is set, but its launcher is not in sight in /proc; %s",
		    launcher->rank_var, WAYS_OUT);
}

static int read_rank(const struct launcher *launcher, int *rank, int *ranks)
{
	int err = read_number(launcher->size_var, 1, MEMTUG_RANKS_MAX, ranks);

	if (!err)
		err = read_number(launcher->rank_var, 0, *ranks - 1, rank);
	if (!err && (*ranks > 1 || launcher->id_required))
		err = check_identity(launcher);
	return err ? err : check_single_node(launcher, *ranks);
}

/* Before Linux 5.6 a pipe signals its readers whenever one of them closes it. */
static bool pipes_signal_only_at_end(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "5.6") >= 0;
}

/* Has the kernel kill this process when the launcher dies, whatever wrappers lie between them. */
static int follow_launcher(const struct launcher *launcher)
{
	struct pollfd lifeline = { .fd = inherited_pipe(launcher->lifeline_fd_var) };

	if (lifeline.fd < 0)
		return 0;
	if (pipes_signal_only_at_end() && !fcntl(lifeline.fd, F_SETSIG, SIGKILL) &&
	    !fcntl(lifeline.fd, F_SETOWN, getpid()))
		fcntl(lifeline.fd, F_SETFL, O_ASYNC);
	return poll(&lifeline, 1, 0) > 0 ? fail(-ECONNRESET, "the job's launcher has ended") : 0;
}

/* Returns -EMFILE if it lacked descriptors. */
static int report_failure(const struct memtug_job_options *options, int failure, const char *reason)
{
	const struct launcher *launcher = NULL;
	struct config config = { 0 };
	int rank = 0, ranks = 0, err = config_load(&config, options->endpoint);

	if (!err && !options->name) {
		launcher = launcher_detect(launcher_names[config.launcher]);
	} else if (!err && options->ranks > 1) {
		struct launch_id id = launch_id_of_name(options->name);

		err = bootstrap_report_failure(&id, config.socket_dir, options->rank,
					       options->ranks, failure, reason);
	}
	if (launcher && launcher->bootstrap == BOOTSTRAP_SOCKET &&
	    !read_rank(launcher, &rank, &ranks) && ranks > 1) {
		struct launch_id id = launch_id_read(launcher);

		err = claim_check(launcher, &id, config.launcher);
		if (!err)
			err = bootstrap_report_failure(&id, config.socket_dir, rank, ranks, failure,
						       reason);
	}
	config_release(&config);
	return err;
}

/* The pipes that the launcher left for us are the only descriptors that we can spare. */
static bool close_inherited_pipes(void)
{
	const struct launcher *launcher = launcher_detect("auto");
	int exit_fd = inherited_pipe(launcher->exit_fd_var);
	int lifeline = inherited_pipe(launcher->lifeline_fd_var);
	bool any = exit_fd >= 0 || lifeline >= 0;

	fd_close(&exit_fd);
	fd_close(&lifeline);
	return any;
}

/* Closes the endpoint, to have its descriptors, and tells the other ranks. Returns @err. */
static int abandon_join(struct memtug_job *job, const struct memtug_job_options *options, int err)
{
	char reason[ERROR_TEXT_MAX];

	snprintf(reason, sizeof(reason), "%s", memtug_last_error());
	memtug_endpoint_close(job->endpoint);
	job->endpoint = NULL;
	if (report_failure(options, err, reason) == -EMFILE && !options->name &&
	    close_inherited_pipes())
		report_failure(options, err, reason);
	error_set(0, "%s", reason);
	return err;
}

static int join_as_rank(struct memtug_job *job, const struct memtug_job_options *options,
			const struct launcher *launcher, bool named)
{
	bool pmix = launcher->bootstrap == BOOTSTRAP_PMIX;
	struct launch_id id = launch_id_read(launcher);
	int err = pmix ? 0 : read_rank(launcher, &job->rank, &job->ranks);
	bool alone = job->ranks == 1; /* then it takes nobody's place */

	if (!err && !alone)
		err = claim_check(launcher, &id, named);
	if (!err)
		err = follow_launcher(launcher);
	if (err)
		return err;
	err = pmix || alone ? 0 : bootstrap_check_descriptors(job->rank);
	if (err)
		return abandon_join(job, options, err);
	err = pmix ? pmix_join(job) : bootstrap_join(job, &id);
	if (!err && !alone)
		job->claim = claim_take(launcher, &id);
	return err;
}

static int detect_and_join(struct memtug_job *job, const struct memtug_job_options *options)
{
	const char *name = launcher_names[job->endpoint->config.launcher];
	const struct launcher *launcher = launcher_detect(name);
	bool named = strcmp(name, "auto");
	const char *sign;

	if (!launcher)
		return fail(-EINVAL, "launcher is %s, but that launcher's variables are not set",
			    name);
	sign = named ? NULL : launcher_find_unsupported(launcher);
	if (sign)
		return fail(-ENOTSUP, "%s is set, by a launcher that memtug cannot use; %s", sign,
			    WAYS_OUT);
	job->launcher = launcher->name;
	if (launcher->bootstrap != BOOTSTRAP_SINGLETON)
		return join_as_rank(job, options, launcher, named);
	job->ranks = 1;
	return bootstrap_join(job, &(struct launch_id){ .exit_fd = -1 });
}

static int join_by_name(struct memtug_job *job, const struct memtug_job_options *options)
{
	struct launch_id id = launch_id_of_name(options->name);
	int err = options->ranks > 1 ? bootstrap_check_descriptors(options->rank) : 0;

	job->launcher = NAMED_LAUNCHER;
	job->rank = options->rank;
	job->ranks = options->ranks;
	return err ? abandon_join(job, options, err) : bootstrap_join(job, &id);
}

int join_by_launcher(struct memtug_job *job, const struct memtug_job_options *options, int err)
{
	if (err)
		return abandon_join(job, options, err);
	return options->name ? join_by_name(job, options) : detect_and_join(job, options);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The table of launchers: the environment variables by which each describes a job.
 *
 * launcher.c keeps no state and calls nothing else in the library, so front ends compile it in.
 */
#ifndef JOB_LAUNCHER_H
#define JOB_LAUNCHER_H

#include <stdbool.h>

/* How memtug_job_join() exchanges addresses under a launcher. */
enum launcher_bootstrap {
	BOOTSTRAP_SOCKET, /* through a socket of rank 0's, so on one machine only */
	BOOTSTRAP_PMIX,
	BOOTSTRAP_SINGLETON, /* a job of one */
};

/* A member that ends in _var names an environment variable, or is null if there is none. */
struct launcher {
	const char *name; /* as in the launcher setting */
	enum launcher_bootstrap bootstrap;
	bool mpi; /* it is an MPI library's own launcher */

	/* It started this process if all of @marker_vars are set, and @detect is null or agrees. */
	bool (*detect)(void);
	const char *marker_vars[2];

	const char *rank_var;
	const char *size_var;
	const char *local_size_var; /* starts with the ranks of this, or the fullest, node */
	const char *nodes_var; /* a join prefers this to @local_size_var */

	const char *id_vars[4]; /* together they tell jobs apart */
	bool id_required; /* the first of them must be set */
	const char *process; /* if they do not: part of the command line of the ranks' ancestor */
	const char *parent; /* part of the command line of the ranks' parent */
	const char *run_path_var; /* a path that is unique to the job, up to @run_path_end */
	const char *run_path_end;

	/* Each is "DESCRIPTOR:INODE" of a pipe. */
	const char *exit_fd_var; /* it closes when any rank ends */
	const char *lifeline_fd_var; /* it closes when the launcher dies */
};

/* Null if the variable is unset or empty, if @name is null, and in a set-id program. */
const char *launcher_getenv(const char *name);

/* Accepts decimal digits alone. */
bool launcher_parse_number(const char *text, unsigned long max, unsigned long *number);

/*
 * The launcher to join through: the one called @name or, for "auto", the innermost. Returns null if
 * the named one did not start this process.
 */
const struct launcher *launcher_detect(const char *name);

/*
 * A variable that shows that this process is one of several ranks, or null. @launcher, which would
 * make it a job of one, is then not what started it.
 */
const char *launcher_find_unsupported(const struct launcher *launcher);

/* The size of an MPI program's job, and its ranks on this node. False if no launcher gives both. */
bool launcher_mpi_sizes(long *size, long *local_size);

#endif

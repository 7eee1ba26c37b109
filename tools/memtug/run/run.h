/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * memtug run is two processes. The front is the one that the user started: it passes signals on and
 * waits. Its child, the keeper, starts the ranks and watches them. Both adopt orphans, so if either
 * is killed the other ends every process of the job. If both are, the kernel kills the ranks.
 */
#ifndef RUN_H
#define RUN_H

#include <signal.h>
#include <sys/signalfd.h>

#include "cli.h"

/* As env and timeout use them. Any other status but STATUS_USAGE is a rank's. */
#define RUN_FAILED 125
#define RUN_NOT_EXECUTABLE 126
#define RUN_NOT_FOUND 127
#define RUN_SIGNALLED 128 /* plus the signal */

enum bind {
	BIND_AUTO,
	BIND_CORE,
	BIND_THREAD,
	BIND_NONE,
};

struct run {
	char **program;
	int ranks;
	enum bind bind;
	int grace; /* seconds from SIGTERM to SIGKILL */
	bool keep_going;
	bool verbose;
	sigset_t mask; /* the signals that were blocked when the front started */
	int signals; /* a signalfd, for SIGCHLD and what is passed on */
};

/* What the front tells the keeper. The end of the pipe means that the front has died. */
struct notice {
	int signal;
	bool delivered; /* it came from the terminal, which gave it to the ranks too */
};

struct notice run_notice(const struct signalfd_siginfo *info);

/* Says what failed, by errno, and exits. The other process clears up. */
_Noreturn void run_die(const char *what);

/* run_keeper.c: returns the command's exit status. */
int keeper_main(const struct run *run, int front);

/* run_bind.c. A null plan binds nobody. */
struct plan;
struct plan *plan_make(const struct run *run);
void plan_free(struct plan *plan);

/* Binds the calling process as @rank. */
void plan_apply(const struct plan *plan, int rank);
void plan_describe(const struct plan *plan, int rank, char *text, size_t size);

/* run_children.c */
struct children {
	pid_t *pid;
	size_t count;
};

/* This process's children, adopted or not, dead or alive. Free @pid. */
struct children children_list(void);

/* Sends SIGTERM to the children that are not in @told, which then lists all. Returns how many. */
size_t children_terminate(struct children *told);

/* Kills and reaps all descendants but @spared and theirs, then removes the sockets that they left. */
void children_sweep(const struct children *spared);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * memtug run is two processes. The parent is the one that the user started: it forwards signals and
 * waits. Its child, the supervisor, starts the ranks and watches them. Both adopt orphans, so if
 * either is killed the other ends all of the job.
 *
 * They alone hold the write end of a pipe, the lifeline. If both are killed it closes, on which the
 * kernel kills every rank that has joined, and the reaper ends the rest.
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

#define JOB_ID_LENGTH 32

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
	sigset_t mask; /* the signals that were blocked when the parent started */
	char job[JOB_ID_LENGTH + 1];
	int lifeline[2];
	int signals; /* a signalfd, for SIGCHLD and what is passed on */
};

/* What the parent writes to the supervisor. The pipe's end means that the parent has died. */
struct signal_event {
	int signal;
	bool delivered; /* it came from the terminal, which gave it to the ranks too */
};

struct signal_event signal_event_from(const struct signalfd_siginfo *info);

/* Says what failed, by errno, and exits. The other process ends the job. */
_Noreturn void run_die(const char *what);

/* supervisor.c: returns the command's exit status. */
int supervisor_main(const struct run *run, int parent_pipe);

/* reaper.c. A line written to the lifeline makes the reaper exit. */
pid_t reaper_start(const struct run *run);

/* Ends the job and returns true, if this process is a reaper. */
bool reaper_main(void);

/* bind.c. A null binding binds nobody. */
struct binding;
struct binding *binding_create(const struct run *run);
void binding_free(struct binding *binding);

/* Binds the calling process as @rank. */
void binding_apply(const struct binding *binding, int rank);
void binding_describe(const struct binding *binding, int rank, char *text, size_t size);

/* children.c */
struct children {
	pid_t *pid;
	size_t count;
};

/* This process's children, adopted or not, dead or alive. Free @pid. */
struct children children_list(void);

/* Sends SIGTERM to the children that are not in @told, which then lists all. Returns how many. */
size_t children_terminate(struct children *told);

/* Kills and reaps all descendants but @spared and theirs, then removes the sockets that they left. */
void children_kill_all(const struct children *spared);

void remove_stale_sockets(void);

#endif

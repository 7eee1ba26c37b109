// SPDX-License-Identifier: BSD-2-Clause
/*
 * Starts and watches the ranks. No wait of theirs needs a time-out: the parent ends the run when a
 * rank dies, and the kernel ends the ranks when the parent does.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctrl_block.h"
#include "transport.h"

struct launch {
	const struct plan *plan;
	struct ctrl_block *ctrl;
	pid_t parent;
	unsigned int running;
	pid_t pids[RANKS_MAX]; /* 0 unless started and not yet reaped */
};

void *shared_alloc(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory != MAP_FAILED)
		return memory;
	complain("cannot map shared memory: %s", strerror(errno));
	exit(STATUS_FAILED);
}

static _Noreturn void start_rank(const struct launch *launch, unsigned int id)
{
	struct rank rank = { .id = id, .plan = launch->plan, .ctrl = launch->ctrl };
	sigset_t none;

	sigemptyset(&none);
	signal(SIGTERM, SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != launch->parent)
		_exit(STATUS_FAILED);
	/* Yama would deny cma between the ranks. This lets in the parent's descendants only. */
	if (launch->plan->permits_cma)
		prctl(PR_SET_PTRACER, launch->parent);
	rank_bind(&rank);
	rank_barrier_all(&rank);
	rank.at_start = usage_now();
	rank_main(&rank);
	exit(STATUS_OK);
}

/* Not SIGKILL, so that a rank killed from outside can be told from one that was ended here. */
static void end_ranks(const struct launch *launch)
{
	for (unsigned int id = 0; id < launch->plan->ranks; id++) {
		if (launch->pids[id] > 0) {
			kill(launch->pids[id], SIGTERM);
			kill(launch->pids[id], SIGCONT);
		}
	}
}

/* Waits for a rank to end. Returns its id, or -1 if none is left. */
static int reap_rank(struct launch *launch, int *how)
{
	while (launch->running) {
		pid_t pid = wait(how);

		if (pid < 0 && errno != EINTR)
			break;
		for (int id = 0; id < (int)launch->plan->ranks; id++) {
			if (pid == launch->pids[id]) {
				launch->pids[id] = 0;
				launch->running--;
				return id;
			}
		}
	}
	return -1;
}

static void report_death(int id, int how)
{
	if (!WIFSIGNALED(how))
		complain("rank %d exited with status %d", id, WEXITSTATUS(how));
	else if (WTERMSIG(how) != SIGPIPE) /* the reader has seen enough */
		complain("rank %d was killed by signal %d (%s)", id, WTERMSIG(how),
			 strsignal(WTERMSIG(how)));
}

static enum status wait_for_ranks(struct launch *launch, bool ending)
{
	const struct ctrl_block *ctrl = launch->ctrl;
	bool died = false;
	int how = 0;

	for (int id = reap_rank(launch, &how); id >= 0; id = reap_rank(launch, &how)) {
		bool expected = WIFSIGNALED(how) ? ending && WTERMSIG(how) == SIGTERM :
						   WEXITSTATUS(how) == ctrl->status;

		if (!how)
			continue;
		if (!expected)
			report_death(id, how);
		died |= !expected;
		if (!ending)
			end_ranks(launch);
		ending = true;
	}
	if (died)
		return STATUS_FAILED;
	if (ctrl->status)
		complain("%s", ctrl->failure);
	return ctrl->status;
}

enum status ranks_run(const struct plan *plan)
{
	struct launch launch = { plan, shared_alloc(ctrl_block_size(plan->ranks)),
				 .parent = getpid() };
	enum status status;

	launch.ctrl->has_parent = true;
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	for (unsigned int id = 0; id < plan->ranks; id++) {
		pid_t pid = fork();

		if (!pid)
			start_rank(&launch, id);
		if (pid < 0) {
			complain("cannot start rank %u: %s", id, strerror(errno));
			end_ranks(&launch);
			wait_for_ranks(&launch, true);
			exit(STATUS_FAILED);
		}
		launch.pids[id] = pid;
		launch.running++;
	}
	status = wait_for_ranks(&launch, false);
	munmap(launch.ctrl, ctrl_block_size(plan->ranks));
	return status;
}

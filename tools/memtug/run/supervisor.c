// SPDX-License-Identifier: BSD-2-Clause
/*
 * The keeper: starts the ranks, passes signals on to them, and ends the job.
 *
 * The ranks stay in the front's process group, so a terminal treats the job as one command. The
 * keeper leaves that group, so that it outlives a SIGKILL sent to all of it. It holds no descriptor
 * for a rank.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "run.h"

#define REPORTS_MAX 8

struct keeper {
	const struct run *run;
	struct plan *plan;
	int front; /* -1 once it has died */
	pid_t group; /* the front's; 0 if it lies outside our pid namespace, and we stay in it */
	int watch[2]; /* its write end closes when a rank ends, which fails a join in progress */
	pid_t *pid; /* by rank; 0 once reaped */
	int started;
	int running;
	int failures;
	int status;
	bool ending;
	int64_t kill_at_ms; /* if @ending */
	sigset_t sent; /* the signals that all ranks have had */
};

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static printf_like(2, 3) void export(const char *name, const char *format, ...)
{
	char value[64];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	if (setenv(name, value, 1))
		run_die(name);
}

static void describe_job(struct keeper *keeper)
{
	struct stat status;
	uint64_t id[2];

	if (getrandom(id, sizeof(id), 0) < 0)
		run_die("getrandom");
	if (pipe2(keeper->watch, O_CLOEXEC) || fcntl(keeper->watch[0], F_SETFD, 0) ||
	    fstat(keeper->watch[0], &status))
		run_die("pipe");
	export("MEMTUG_JOB", "%016" PRIx64 "%016" PRIx64, id[0], id[1]);
	export("MEMTUG_SIZE", "%d", keeper->run->ranks);
	export("MEMTUG_RUN_PID", "%d", getpid());
	export("MEMTUG_RUN_WATCH", "%d:%ju", keeper->watch[0], (uintmax_t)status.st_ino);
}

/* Returns an exit status if the program does not start. */
static int become_rank(const struct keeper *keeper, int rank, pid_t parent)
{
	char *const *program = keeper->run->program;
	int err;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		return RUN_FAILED;
	if (keeper->group)
		setpgid(0, keeper->group);
	if (rank && (close(STDIN_FILENO) || open("/dev/null", O_RDONLY) < 0))
		run_die("/dev/null");
	export("MEMTUG_RANK", "%d", rank);
	plan_apply(keeper->plan, rank);
	sigprocmask(SIG_SETMASK, &keeper->run->mask, NULL);
	execvp(*program, program);
	err = errno;
	complain("cannot run %s: %s", *program, strerror(err));
	return err == ENOENT ? RUN_NOT_FOUND : RUN_NOT_EXECUTABLE;
}

static void signal_ranks(const struct keeper *keeper, int signal)
{
	for (int rank = 0; rank < keeper->started; rank++)
		if (keeper->pid[rank])
			kill(keeper->pid[rank], signal);
}

/* A rank that is busy with a SIGTERM from the user does not get a second. */
static void end_job(struct keeper *keeper)
{
	if (keeper->ending)
		return;
	keeper->ending = true;
	keeper->kill_at_ms = now_ms() + keeper->run->grace * INT64_C(1000);
	if (!sigismember(&keeper->sent, SIGTERM))
		signal_ranks(keeper, SIGTERM);
	sigaddset(&keeper->sent, SIGTERM);
	signal_ranks(keeper, SIGCONT);
}

/* Rank 0 goes first and alone, so that a program that cannot run is reported once. */
static void start_rank(struct keeper *keeper)
{
	int rank = keeper->started, ends[2] = { -1, -1 };
	pid_t parent = getpid();
	unsigned char status = 0;
	pid_t pid = !rank && pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (!pid) {
		status = become_rank(keeper, rank, parent);
		_exit(!rank && write(ends[1], &status, 1) < 0 ? RUN_FAILED : status);
	}
	if (pid < 0) {
		complain("cannot start rank %d: %s", rank, strerror(errno));
		status = RUN_FAILED;
	} else if (!rank) {
		close(ends[1]);
		if (read(ends[0], &status, 1) > 0)
			waitpid(pid, NULL, 0);
		close(ends[0]);
	}
	if (status) {
		keeper->status = status;
		end_job(keeper);
		return;
	}
	keeper->pid[keeper->started++] = pid;
	keeper->running++;
}

static void show_rank(const struct keeper *keeper, int rank)
{
	char cpus[256];

	plan_describe(keeper->plan, rank, cpus, sizeof(cpus));
	complain("rank %d is pid %d, %s", rank, keeper->pid[rank], cpus);
}

static void report(struct keeper *keeper, int rank, pid_t pid, int status)
{
	if (++keeper->failures > REPORTS_MAX)
		return;
	if (WIFEXITED(status))
		complain("rank %d (pid %d) exited with status %d", rank, pid, WEXITSTATUS(status));
	else
		complain("rank %d (pid %d) was killed by signal %d (%s)%s", rank, pid,
			 WTERMSIG(status), strsignal(WTERMSIG(status)),
			 WCOREDUMP(status) ? ", and dumped core" : "");
}

/*
 * A dying rank's sockets close before we hear of it, so its peers may fail and be reaped first. They
 * exit, though. So a rank that a signal killed counts ahead of those, unless the signal was ours.
 */
static void judge(struct keeper *keeper, int rank, pid_t pid, int status)
{
	bool killed = WIFSIGNALED(status);
	bool ours = killed && sigismember(&keeper->sent, WTERMSIG(status));

	if (!status || (ours && keeper->status))
		return;
	report(keeper, rank, pid, status);
	if (!keeper->status || (killed && keeper->status < RUN_SIGNALLED))
		keeper->status = killed ? RUN_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	if (!keeper->run->keep_going)
		end_job(keeper);
}

static bool reap(struct keeper *keeper, pid_t which)
{
	int status, rank = 0;
	pid_t pid = waitpid(which, &status, WNOHANG);

	if (pid <= 0)
		return false;
	while (rank < keeper->started && keeper->pid[rank] != pid)
		rank++;
	if (rank == keeper->started)
		return true;
	keeper->pid[rank] = 0;
	keeper->running--;
	judge(keeper, rank, pid, status);
	if (keeper->watch[1] >= 0)
		close(keeper->watch[1]);
	keeper->watch[1] = -1;
	return true;
}

static void pass_on(struct keeper *keeper, struct notice notice)
{
	if (!notice.delivered)
		signal_ranks(keeper, notice.signal);
	sigaddset(&keeper->sent, notice.signal);
}

static void hear_front(struct keeper *keeper, bool starting)
{
	struct notice notice;

	if (read(keeper->front, &notice, sizeof(notice)) > 0) {
		notice.delivered &= !starting;
		pass_on(keeper, notice);
		return;
	}
	keeper->front = -1;
	keeper->ending = true;
	keeper->kill_at_ms = 0;
}

static void hear_signal(struct keeper *keeper)
{
	struct signalfd_siginfo info;

	if (read(keeper->run->signals, &info, sizeof(info)) < 0)
		return;
	if (info.ssi_signo != SIGCHLD) {
		pass_on(keeper, run_notice(&info));
		return;
	}
	/* Of several that merged, this names the first. waitpid() goes by age instead. */
	reap(keeper, (pid_t)info.ssi_pid);
	while (reap(keeper, -1))
		;
}

/* Waits for something to happen, and deals with it. Returns false once the grace is over. */
static bool serve(struct keeper *keeper)
{
	struct pollfd fds[] = { { keeper->front, POLLIN, 0 }, { keeper->run->signals, POLLIN, 0 } };
	int64_t left = keeper->ending ? keeper->kill_at_ms - now_ms() : -1;

	if (keeper->ending && left <= 0)
		return false;
	poll(fds, ARRAY_SIZE(fds), (int)left);
	if (fds[0].revents)
		hear_front(keeper, false);
	if (fds[1].revents)
		hear_signal(keeper);
	return true;
}

/* What the ranks started gets the same grace as they do. */
static void end_orphans(struct keeper *keeper)
{
	struct children told = { 0 };

	end_job(keeper);
	while (children_terminate(&told) && serve(keeper))
		;
	free(told.pid);
}

static void clear_up(struct keeper *keeper)
{
	if (!keeper->running)
		end_orphans(keeper);
	else if (keeper->front >= 0)
		complain("killing %d of the ranks, which outlasted SIGTERM", keeper->running);
	/* The sweep would find them too, but it needs /proc. */
	signal_ranks(keeper, SIGKILL);
	children_sweep(&(struct children){ 0 });
}

int keeper_main(const struct run *run, int front)
{
	struct keeper keeper = { .run = run, .front = front, .plan = plan_make(run) };

	sigemptyset(&keeper.sent);
	keeper.pid = calloc(run->ranks, sizeof(*keeper.pid));
	if (!keeper.pid || prctl(PR_SET_CHILD_SUBREAPER, 1))
		run_die("cannot set up the launcher");
	keeper.group = getpgrp();
	if (keeper.group)
		setpgid(0, 0);
	describe_job(&keeper);
	while (keeper.started < run->ranks && !keeper.ending) {
		start_rank(&keeper);
		if (run->verbose && !keeper.ending)
			show_rank(&keeper, keeper.started - 1);
	}
	/* A terminal gave its signals only to the ranks that existed then. */
	while (keeper.front >= 0 && poll(&(struct pollfd){ front, POLLIN, 0 }, 1, 0) > 0)
		hear_front(&keeper, true);
	while (keeper.running && serve(&keeper))
		;
	if (keeper.failures > REPORTS_MAX)
		complain("%d more ranks failed", keeper.failures - REPORTS_MAX);
	clear_up(&keeper);
	plan_free(keeper.plan);
	free(keeper.pid);
	return keeper.status;
}

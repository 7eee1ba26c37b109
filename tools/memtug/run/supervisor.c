// SPDX-License-Identifier: BSD-2-Clause
/*
 * The supervisor: starts the ranks, passes signals on to them, and ends the job.
 *
 * The ranks stay in the process group of our parent, which the user started, so a terminal treats
 * the job as one command. The supervisor leaves that group, so that it outlives a SIGKILL sent to
 * all of it. It holds no descriptor for a rank.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "run.h"

#define REPORTS_MAX 8

struct supervisor {
	const struct run *run;
	struct binding *binding;
	int parent_pipe; /* -1 once the parent has died */
	pid_t group; /* the parent's; 0 if it lies outside our pid namespace, and we stay in it */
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

static printf_like(2, 3) void export_variable(const char *name, const char *format, ...)
{
	char value[64];
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	if (setenv(name, value, 1))
		run_die(name);
}

/* With the inode, a program can tell whether a wrapper has reused the descriptor's number. */
static void export_pipe(const char *name, int fd)
{
	struct stat status;

	if (fcntl(fd, F_SETFD, 0) || fstat(fd, &status))
		run_die("pipe");
	export_variable(name, "%d:%ju", fd, (uintmax_t)status.st_ino);
}

static void describe_job(struct supervisor *supervisor)
{
	if (pipe2(supervisor->watch, O_CLOEXEC))
		run_die("pipe");
	export_variable("MEMTUG_JOB", "%s", supervisor->run->job);
	export_variable("MEMTUG_SIZE", "%d", supervisor->run->ranks);
	export_variable("MEMTUG_RUN_PID", "%d", getpid());
	export_pipe("MEMTUG_RUN_WATCH", supervisor->watch[0]);
	export_pipe("MEMTUG_RUN_LIFELINE", supervisor->run->lifeline[0]);
}

/* An open file signals just one process, so each rank needs its own. */
static void reopen_lifeline(int lifeline)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", lifeline);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0)
		dup2(fd, lifeline);
}

/* Returns an exit status if the program does not start. */
static int become_rank(const struct supervisor *supervisor, int rank, pid_t parent)
{
	char *const *program = supervisor->run->program;
	int err;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		return RUN_FAILED;
	if (supervisor->group)
		setpgid(0, supervisor->group);
	if (rank && (close(STDIN_FILENO) || open("/dev/null", O_RDONLY) < 0))
		run_die("/dev/null");
	export_variable("MEMTUG_RANK", "%d", rank);
	reopen_lifeline(supervisor->run->lifeline[0]);
	binding_apply(supervisor->binding, rank);
	sigprocmask(SIG_SETMASK, &supervisor->run->mask, NULL);
	execvp(*program, program);
	err = errno;
	complain("cannot run %s: %s", *program, strerror(err));
	return err == ENOENT ? RUN_NOT_FOUND : RUN_NOT_EXECUTABLE;
}

static void signal_ranks(const struct supervisor *supervisor, int signal)
{
	for (int rank = 0; rank < supervisor->started; rank++)
		if (supervisor->pid[rank])
			kill(supervisor->pid[rank], signal);
}

/* A rank that is busy with a SIGTERM from the user does not get a second. */
static void end_job(struct supervisor *supervisor)
{
	if (supervisor->ending)
		return;
	supervisor->ending = true;
	supervisor->kill_at_ms = now_ms() + supervisor->run->grace * INT64_C(1000);
	if (!sigismember(&supervisor->sent, SIGTERM))
		signal_ranks(supervisor, SIGTERM);
	sigaddset(&supervisor->sent, SIGTERM);
	signal_ranks(supervisor, SIGCONT);
}

/* Rank 0 goes first and alone, so that a program that cannot run is reported once. */
static void start_rank(struct supervisor *supervisor)
{
	int rank = supervisor->started, ends[2] = { -1, -1 };
	pid_t parent = getpid();
	unsigned char status = 0;
	pid_t pid = !rank && pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (!pid) {
		status = become_rank(supervisor, rank, parent);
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
		supervisor->status = status;
		end_job(supervisor);
		return;
	}
	supervisor->pid[supervisor->started++] = pid;
	supervisor->running++;
}

static void show_rank(const struct supervisor *supervisor, int rank)
{
	char cpus[256];

	binding_describe(supervisor->binding, rank, cpus, sizeof(cpus));
	complain("rank %d is pid %d, %s", rank, supervisor->pid[rank], cpus);
}

static void report_failure(struct supervisor *supervisor, int rank, pid_t pid, int status)
{
	if (++supervisor->failures > REPORTS_MAX)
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
static void handle_rank_exit(struct supervisor *supervisor, int rank, pid_t pid, int status)
{
	bool killed = WIFSIGNALED(status);
	bool ours = killed && sigismember(&supervisor->sent, WTERMSIG(status));

	if (!status || (ours && supervisor->status))
		return;
	report_failure(supervisor, rank, pid, status);
	if (!supervisor->status || (killed && supervisor->status < RUN_SIGNALLED))
		supervisor->status = killed ? RUN_SIGNALLED + WTERMSIG(status) :
					      WEXITSTATUS(status);
	if (!supervisor->run->keep_going)
		end_job(supervisor);
}

static bool reap_child(struct supervisor *supervisor, pid_t which)
{
	int status, rank = 0;
	pid_t pid = waitpid(which, &status, WNOHANG);

	if (pid <= 0)
		return false;
	while (rank < supervisor->started && supervisor->pid[rank] != pid)
		rank++;
	if (rank == supervisor->started)
		return true;
	supervisor->pid[rank] = 0;
	supervisor->running--;
	handle_rank_exit(supervisor, rank, pid, status);
	if (supervisor->watch[1] >= 0)
		close(supervisor->watch[1]);
	supervisor->watch[1] = -1;
	return true;
}

static void forward_signal(struct supervisor *supervisor, struct signal_event event)
{
	if (!event.delivered)
		signal_ranks(supervisor, event.signal);
	sigaddset(&supervisor->sent, event.signal);
}

static void read_parent_pipe(struct supervisor *supervisor, bool starting)
{
	struct signal_event event;

	if (read(supervisor->parent_pipe, &event, sizeof(event)) > 0) {
		event.delivered &= !starting;
		forward_signal(supervisor, event);
		return;
	}
	supervisor->parent_pipe = -1;
	supervisor->ending = true;
	supervisor->kill_at_ms = 0;
}

static void read_signalfd(struct supervisor *supervisor)
{
	struct signalfd_siginfo info;

	if (read(supervisor->run->signals, &info, sizeof(info)) < 0)
		return;
	if (info.ssi_signo != SIGCHLD) {
		forward_signal(supervisor, signal_event_from(&info));
		return;
	}
	/* Of several that merged, this names the first. waitpid() goes by age instead. */
	reap_child(supervisor, (pid_t)info.ssi_pid);
	while (reap_child(supervisor, -1))
		;
}

/* Waits for something to happen, and deals with it. Returns false once the grace is over. */
static bool wait_for_event(struct supervisor *supervisor)
{
	struct pollfd fds[] = { { supervisor->parent_pipe, POLLIN, 0 },
				{ supervisor->run->signals, POLLIN, 0 } };
	int64_t left = supervisor->ending ? supervisor->kill_at_ms - now_ms() : -1;

	if (supervisor->ending && left <= 0)
		return false;
	poll(fds, ARRAY_SIZE(fds), (int)left);
	if (fds[0].revents)
		read_parent_pipe(supervisor, false);
	if (fds[1].revents)
		read_signalfd(supervisor);
	return true;
}

/* What the ranks started gets the same grace as they do. */
static void end_orphans(struct supervisor *supervisor)
{
	struct children told = { 0 };

	end_job(supervisor);
	while (children_terminate(&told) && wait_for_event(supervisor))
		;
	free(told.pid);
}

static void clean_up(struct supervisor *supervisor)
{
	if (!supervisor->running)
		end_orphans(supervisor);
	else if (supervisor->parent_pipe >= 0)
		complain("killing %d of the ranks, which outlasted SIGTERM", supervisor->running);
	/* children_kill_all() would find them too, but it needs /proc. */
	signal_ranks(supervisor, SIGKILL);
	children_kill_all(&(struct children){ 0 });
	/* The parent would end the reaper, but may have died. */
	if (write(supervisor->run->lifeline[1], "\n", 1) < 0)
		run_die("pipe");
}

int supervisor_main(const struct run *run, int parent_pipe)
{
	struct supervisor supervisor = { .run = run,
					 .parent_pipe = parent_pipe,
					 .binding = binding_create(run) };

	sigemptyset(&supervisor.sent);
	supervisor.pid = calloc(run->ranks, sizeof(*supervisor.pid));
	if (!supervisor.pid || prctl(PR_SET_CHILD_SUBREAPER, 1))
		run_die("cannot set up the launcher");
	supervisor.group = getpgrp();
	if (supervisor.group)
		setpgid(0, 0);
	describe_job(&supervisor);
	while (supervisor.started < run->ranks && !supervisor.ending) {
		start_rank(&supervisor);
		if (run->verbose && !supervisor.ending)
			show_rank(&supervisor, supervisor.started - 1);
	}
	/* A terminal gave its signals only to the ranks that existed then. */
	while (supervisor.parent_pipe >= 0 &&
	       poll(&(struct pollfd){ parent_pipe, POLLIN, 0 }, 1, 0) > 0)
		read_parent_pipe(&supervisor, true);
	while (supervisor.running && wait_for_event(&supervisor))
		;
	if (supervisor.failures > REPORTS_MAX)
		complain("%d more ranks failed", supervisor.failures - REPORTS_MAX);
	clean_up(&supervisor);
	binding_free(supervisor.binding);
	free(supervisor.pid);
	return supervisor.status;
}

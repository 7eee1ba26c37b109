// SPDX-License-Identifier: BSD-2-Clause
/* Runs the command as a child that gets our signals, and reads the ranks' reports until it ends. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exec.h"
#include "run/run.h"
#include "util/stdfd.h"

/* What users and batch systems send to a launcher. */
static const int passed_on[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
				 SIGABRT, SIGXCPU, SIGURG,  SIGTSTP, SIGCONT, SIGWINCH };

struct child {
	pid_t pid;
	bool suspending; /* we have had SIGTSTP, and no SIGCONT since */
};

static _Noreturn void become(char **words, pid_t parent, const sigset_t *mask)
{
	int err;

	if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent)
		_exit(RUN_FAILED);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(words[0], words);
	err = errno;
	complain("cannot run %s: %s", words[0], strerror(err));
	_exit(err == ENOENT ? RUN_NOT_FOUND : RUN_NOT_EXECUTABLE);
}

/* The terminal's keys have reached the child already, and mpirun takes a second SIGINT for panic. */
static bool came_from_terminal(const struct signalfd_siginfo *info)
{
	return info->ssi_code == SI_KERNEL && info->ssi_signo != SIGHUP &&
	       info->ssi_signo != SIGALRM;
}

static void pass_signals_on(int fd, struct child *child)
{
	struct signalfd_siginfo info;

	while (read(fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT)
			child->suspending = info.ssi_signo == SIGTSTP;
		if (info.ssi_signo != SIGCHLD && !came_from_terminal(&info))
			kill(child->pid, info.ssi_signo);
	}
}

/* A shell gives back its prompt once we stop, so we do when the child has. */
static bool child_has_ended(struct child *child, int *status)
{
	if (waitpid(child->pid, status, WNOHANG | (child->suspending ? WUNTRACED : 0)) <= 0)
		return false;
	if (!WIFSTOPPED(*status))
		return true;
	raise(SIGSTOP);
	return false;
}

int supervise(char **words, int report_fd)
{
	struct pollfd fds[] = { { .events = POLLIN }, { .fd = report_fd, .events = POLLIN } };
	struct child child = { 0 };
	pid_t self = getpid();
	sigset_t set, mask;
	int status;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(&set, passed_on[i]);
	sigprocmask(SIG_BLOCK, &set, &mask);
	signal(SIGCHLD, SIG_DFL);
	fds[0].fd = fd_above_stdio(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
	if (fds[0].fd < 0)
		run_die("signalfd");
	child.pid = fork();
	if (child.pid < 0)
		run_die("fork");
	if (!child.pid)
		become(words, self, &mask);
	/* A closed standard error must not replace the command's status. */
	signal(SIGPIPE, SIG_IGN);
	do {
		poll(fds, ARRAY_SIZE(fds), -1);
		pass_signals_on(fds[0].fd, &child);
		report_receive(report_fd);
	} while (!child_has_ended(&child, &status));
	report_receive(report_fd);
	return status;
}

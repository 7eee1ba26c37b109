// SPDX-License-Identifier: BSD-2-Clause
/*
 * memtug exec: runs a command with the options that put MPI on the libfabric provider.
 *
 * The provider sends a datagram to an abstract socket of ours when it is chosen. That leaves nothing
 * to clean up.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exec.h"
#include "run/run.h"

static const char help[] =
	"Usage: memtug exec [OPTION...] [--] COMMAND [ARGUMENT...]\n"
	"Runs a command, such as mpirun, so that Open MPI uses memtug's libfabric provider.\n"
	"Says so afterwards if no rank on this node did.\n\n"
	"  --two-sided  leave one-sided operations to Open MPI's own transports\n"
	"  --print      print the variables as shell commands, and run nothing\n\n"
	"Exit status: the command's, or 128 plus its signal; 2 a bad argument, 125 the provider\n"
	"is missing or memtug failed, 126 COMMAND cannot run, 127 it was not found.\n";

static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

static int open_notify_socket(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	char *name = address.sun_path + 1;

	exec_random(stpcpy(name, "memtug-exec-"), 17);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address,
			   offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name)))
		run_die("cannot open a socket");
	exec_set("FI_MEMTUG_NOTIFY_SOCKET", name, false);
	return fd;
}

static _Noreturn void become(char **command, pid_t parent, const sigset_t *mask)
{
	int err;

	if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent)
		_exit(RUN_FAILED);
	sigprocmask(SIG_SETMASK, mask, NULL);
	command = exec_reach_other_nodes(command);
	execvp(command[0], command);
	err = errno;
	complain("cannot run %s: %s", command[0], strerror(err));
	_exit(err == ENOENT ? RUN_NOT_FOUND : RUN_NOT_EXECUTABLE);
}

/* Returns the command's wait status. */
static int supervise(char **command)
{
	pid_t self = getpid(), child;
	sigset_t set, mask;
	siginfo_t info;
	int status;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(&set, passed_on[i]);
	sigprocmask(SIG_BLOCK, &set, &mask);
	signal(SIGCHLD, SIG_DFL);
	child = fork();
	if (child < 0)
		run_die("fork");
	if (!child)
		become(command, self, &mask);
	while (waitpid(child, &status, WNOHANG) != child) {
		/* The terminal's have reached it already, and mpirun takes a second one for panic. */
		if (sigwaitinfo(&set, &info) > 0 && info.si_signo != SIGCHLD &&
		    (info.si_code != SI_KERNEL || info.si_signo == SIGHUP))
			kill(child, info.si_signo);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return status;
}

static _Noreturn void run_and_report(char **command)
{
	int notify_fd = open_notify_socket(), status = supervise(command);
	bool interrupted = WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
	char byte;

	status = WIFEXITED(status) ? WEXITSTATUS(status) : RUN_SIGNALLED + WTERMSIG(status);
	if (recv(notify_fd, &byte, 1, 0) < 0 && status != RUN_NOT_FOUND &&
	    status != RUN_NOT_EXECUTABLE)
		complain("the provider was not chosen by any process on this node; "
			 "FI_LOG_LEVEL=info and --mca opal_common_ofi_verbose 1 show why");
	/* A shell stops its script only if the command died of the interrupt. */
	if (interrupted)
		raise(SIGINT);
	exit(status);
}

enum status exec_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "two-sided", no_argument, NULL, 't' },
		{ "print", no_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool one_sided = true, print = false;

	for (int option; (option = next_option_of(argc, argv, "+:h", options)) != -1;) {
		if (option == 'h') {
			fputs(help, stdout);
			return STATUS_OK;
		}
		one_sided &= option != 't';
		print |= option == 'p';
	}
	if (print && optind < argc)
		bad_usage("exec", "--print takes no command");
	if (!print && optind == argc)
		bad_usage("exec", "name a command to run");
	exec_choose_provider(one_sided, print);
	if (!print)
		run_and_report(argv + optind);
	return STATUS_OK;
}

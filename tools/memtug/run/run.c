// SPDX-License-Identifier: BSD-2-Clause
/* memtug run: its options, and the parent process. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

#define GRACE_DEFAULT 5
#define GRACE_MAX 86400

static const char help[] =
	"Usage: memtug run -n RANKS [OPTION...] PROGRAM [ARGUMENT...]\n"
	"Starts the ranks of a job on this node. If one fails, says which and ends the rest.\n\n"
	"  -n, --ranks N    how many\n"
	"  --bind HOW       auto: an equal share of the CPUs each, if there are enough (default)\n"
	"                   core, thread: one core or hardware thread each; none\n"
	"  --keep-going     let the other ranks run on when one fails\n"
	"  --grace SECONDS  from SIGTERM to SIGKILL when ending ranks (default 5)\n"
	"  -v, --verbose    show each rank's pid and CPUs\n\n"
	"Ranks get MEMTUG_RANK and MEMTUG_SIZE, and the signals HUP, INT, QUIT, TERM, USR1, USR2,\n"
	"TSTP and CONT. Only rank 0 gets standard input.\n"
	"Exit status: 0 every rank succeeded; the failed rank's status, or 128 plus its signal;\n"
	"2 a bad argument, 125 the launcher failed, 126 PROGRAM cannot run, 127 it was not found.\n";

static const int forwarded[] = {
	SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT,
};

static enum bind parse_bind(const char *text)
{
	static const char *const names[] = { "auto", "core", "thread", "none" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(text, names[i]))
			return (enum bind)i;
	bad_usage("run", "--bind: \"%s\" is not auto, core, thread or none", text);
}

/* Returns false after --help. */
static bool parse_options(struct run *run, int argc, char **argv)
{
	static const struct option options[] = {
		{ "ranks", required_argument, NULL, 'n' },
		{ "bind", required_argument, NULL, 'b' },
		{ "keep-going", no_argument, NULL, 'k' },
		{ "grace", required_argument, NULL, 'g' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	/* The first word that is no option is the program, and the rest are its own. */
	while ((option = next_option_of(argc, argv, "+:hn:v", options)) != -1) {
		if (option == 'h')
			return false;
		if (option == 'n')
			run->ranks = (int)number_argument("run", "--ranks", 1, MEMTUG_RANKS_MAX);
		else if (option == 'b')
			run->bind = parse_bind(optarg);
		else if (option == 'g')
			run->grace = (int)number_argument("run", "--grace", 0, GRACE_MAX);
		run->keep_going |= option == 'k';
		run->verbose |= option == 'v';
	}
	if (!run->ranks)
		bad_usage("run", "say how many ranks to start, with -n");
	if (optind == argc)
		bad_usage("run", "name a program to run");
	run->program = argv + optind;
	return true;
}

_Noreturn void run_die(const char *what)
{
	complain("%s: %s", what, strerror(errno));
	_exit(RUN_FAILED);
}

/* A hang-up goes to the session's leader alone, which may be the parent. */
struct signal_event signal_event_from(const struct signalfd_siginfo *info)
{
	return (struct signal_event){
		.signal = (int)info->ssi_signo,
		.delivered = info->ssi_code == SI_KERNEL && info->ssi_signo != SIGHUP,
	};
}

/* Otherwise one of our pipes would become a rank's standard input or output. */
static void fill_standard_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			run_die("/dev/null");
}

static void block_signals(struct run *run)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++)
		sigaddset(&set, forwarded[i]);
	run->signals = signalfd(-1, &set, SFD_CLOEXEC);
	if (run->signals < 0)
		run_die("signalfd");
	/* Neither a closed pipe nor a terminal may keep us from ending the job. */
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGTTOU);
	sigprocmask(SIG_BLOCK, &set, &run->mask);
	/* Were it ignored, the ranks' statuses would be thrown away. */
	signal(SIGCHLD, SIG_DFL);
}

/* Lets a blocked signal have its usual effect, so that the shell sees what became of the job. */
static void raise_unblocked(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	raise(signal);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

/* Returns the supervisor's wait status. */
static int wait_for_supervisor(const struct run *run, pid_t supervisor, int pipe)
{
	struct signalfd_siginfo info;
	int status;

	while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
		struct signal_event event;

		if (read(run->signals, &info, sizeof(info)) < 0 || info.ssi_signo == SIGCHLD)
			continue;
		event = signal_event_from(&info);
		if (write(pipe, &event, sizeof(event)) > 0 && event.signal == SIGTSTP)
			raise_unblocked(SIGTSTP);
	}
	return status;
}

static void create_job(struct run *run)
{
	uint64_t id[2];

	if (getrandom(id, sizeof(id), 0) < 0)
		run_die("getrandom");
	snprintf(run->job, sizeof(run->job), "%016" PRIx64 "%016" PRIx64, id[0], id[1]);
	if (pipe2(run->lifeline, O_CLOEXEC))
		run_die("pipe");
}

static int launch_job(struct run *run)
{
	struct children inherited;
	int ends[2], status;
	pid_t supervisor, reaper;

	fill_standard_streams();
	block_signals(run);
	create_job(run);
	reaper = reaper_start(run);
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) || pipe2(ends, O_CLOEXEC))
		run_die("cannot set up the launcher");
	/* A shell that has exec'd us may have left children, such as the tee of our output. */
	inherited = children_list();
	supervisor = fork();
	if (supervisor < 0)
		run_die("fork");
	close(ends[!supervisor]);
	if (!supervisor)
		_exit(supervisor_main(run, ends[0]));
	status = wait_for_supervisor(run, supervisor, ends[1]);
	if (WIFSIGNALED(status))
		complain("the launcher's second process was killed by signal %d", WTERMSIG(status));
	status = WIFSIGNALED(status) ? RUN_FAILED : WEXITSTATUS(status);
	if (status == RUN_FAILED)
		children_kill_all(&inherited);
	kill(reaper, SIGKILL);
	waitpid(reaper, NULL, 0);
	free(inherited.pid);
	/* A shell stops its script or loop only if the command died of the interrupt. */
	if (status == RUN_SIGNALLED + SIGINT)
		raise_unblocked(SIGINT);
	return status;
}

enum status run_main(int argc, char **argv)
{
	struct run run = { .grace = GRACE_DEFAULT };

	if (argc == 1 && reaper_main())
		return STATUS_OK;
	if (parse_options(&run, argc, argv))
		exit(launch_job(&run));
	fputs(help, stdout);
	return STATUS_OK;
}

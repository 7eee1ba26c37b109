// SPDX-License-Identifier: BSD-2-Clause
/* memtug exec: its options, and the order of its steps. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "exec.h"
#include "mpi/summary_wire.h"
#include "run/run.h"

static const char help[] =
	"Usage: memtug exec [OPTION...] [--] COMMAND [ARGUMENT...]\n"
	"Runs mpirun, mpiexec, srun, a job script or a program so that MPI uses memtug within\n"
	"each node. If no rank on this node did, one line afterwards says why.\n\n"
	"  --summary    end with what went through memtug on this node, and what did not\n"
	"  --two-sided  leave one-sided operations to MPI\n"
	"  --print      print the variables as shell commands, and run nothing\n\n"
	"Exit status: the command's, or 128 plus its signal; 2 a bad argument, 125 memtug\n"
	"failed, 126 COMMAND cannot run, 127 it was not found.\n";

struct options {
	bool summary;
	bool two_sided;
	bool print;
	bool help;
};

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "summary", no_argument, NULL, 's' },
		{ "two-sided", no_argument, NULL, 't' },
		{ "print", no_argument, NULL, 'p' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct options options = { 0 };

	for (int option; (option = next_option_of(argc, argv, "+:h", known)) != -1;) {
		if (option == 'h')
			return (struct options){ .help = true };
		options.summary |= option == 's';
		options.two_sided |= option == 't';
		options.print |= option == 'p';
	}
	if (options.print && optind < argc)
		bad_usage("exec", "--print takes no command");
	if (options.print && options.summary)
		bad_usage("exec", "--summary needs a command, and --print takes none");
	if (!options.print && optind == argc)
		bad_usage("exec", "name a command to run");
	return options;
}

/* A shell stops its script only if the command died of the interrupt. */
static void die_of_interrupt(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(SIGINT);
}

static _Noreturn void run_and_report(struct command *command, bool summary)
{
	/* The outer memtug exec hears the same reports, and one line about them is enough. */
	bool nested = getenv(SUMMARY_SOCKETS_VARIABLE);
	int report_fd = report_listen(summary), wait_status, status;

	if (command->launcher == LAUNCHER_NONE)
		forward_by_environment();
	else
		forward_by_command(command);
	wait_status = supervise(command->words, report_fd);
	command_release(command);
	status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) :
					  RUN_SIGNALLED + WTERMSIG(wait_status);
	if (summary)
		report_print_summary();
	if (report_fd >= 0 && (summary || !nested) && status != RUN_NOT_FOUND &&
	    status != RUN_NOT_EXECUTABLE)
		report_print_if_unused();
	if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT)
		die_of_interrupt();
	exit(status);
}

enum status exec_main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	struct command command;

	if (options.help) {
		fputs(help, stdout);
		return STATUS_OK;
	}
	if (options.print)
		env_start_printing();
	command_init(&command, argv + optind);
	components_enable(&command, !options.two_sided);
	profiling_enable(&command);
	provider_enable(&command);
	if (!options.print)
		run_and_report(&command, options.summary);
	report_print_obstacles();
	command_release(&command);
	return STATUS_OK;
}

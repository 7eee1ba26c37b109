// SPDX-License-Identifier: BSD-2-Clause
/* The memtug command: picks a subcommand. Like all of them, it uses the public API only. */
#include <stdio.h>
#include <string.h>

#include "cli.h"

static const struct command {
	const char *name;
	enum status (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "info", info_main, "show the module, the paths that work here, and the settings" },
	{ "doctor", doctor_main,
	  "try each path, and name the cause and the cure of any that fails" },
	{ "top", top_main, "show each process's peers, paths, rates and pinned memory, live" },
	{ "run", run_main, "start the ranks of a job on this node" },
	{ "exec", exec_main, "run mpirun, srun or a job script so that MPI uses memtug" },
	{ "bench", bench_main, "measure messages, get, put, atomics or collectives" },
	{ "tune", tune_main, "measure the change-over points, and write a settings file" },
};

static void print_help(FILE *out)
{
	fputs("Usage: memtug COMMAND [OPTION...]\n"
	      "       memtug --help [COMMAND]\n"
	      "       memtug --version\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-8s%s\n", commands[i].name, commands[i].summary);
	fputs("\nEach command has its own --help. See also memtug(1).\n\n"
	      "Exit status: 0 success; 1 failure; 2 a bad argument or setting; 3 a path that was\n"
	      "asked for does not work here. run and exec pass on that of their program.\n",
	      out);
}

static enum status run_command(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(*argv, commands[i].name))
			return commands[i].run(argc, argv);
	bad_usage("", "unknown %s %s", **argv == '-' ? "option" : "command", *argv);
}

static enum status dispatch_command(int argc, char **argv)
{
	bool help, version;

	if (argc < 1) {
		print_help(stderr);
		return STATUS_USAGE;
	}
	help = !strcmp(*argv, "--help") || !strcmp(*argv, "-h") || !strcmp(*argv, "help");
	version = !strcmp(*argv, "--version");
	if (!help && !version)
		return run_command(argc, argv);
	if (argc > 1 + help)
		bad_usage("", "unexpected argument %s", argv[1 + help]);
	if (argc > 1)
		return run_command(2, (char *[]){ argv[1], (char *)"--help", NULL });
	if (help)
		print_help(stdout);
	else
		printf("memtug %s\n", memtug_version());
	return STATUS_OK;
}

int main(int argc, char **argv)
{
	enum status status = dispatch_command(argc - 1, argv + 1);

	if (fflush(stdout) || ferror(stdout)) {
		complain("cannot write to standard output");
		return STATUS_FAILED;
	}
	return status;
}

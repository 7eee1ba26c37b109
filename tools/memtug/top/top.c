// SPDX-License-Identifier: BSD-2-Clause
/* memtug top: its options, and the loop that takes samples. It opens no endpoint. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "top.h"

#define INTERVAL_MIN 0.01
#define INTERVAL_MAX 86400

static const char help[] =
	"Usage: memtug top [OPTION...]\n"
	"Shows each process that uses memtug: its user, cgroup, names, peers, paths, rates and\n"
	"pinned memory. Root sees every process, and others their own. Rates are bytes a second.\n\n"
	"  --interval SECONDS  between two reports (1)\n"
	"  --count N           end after N reports, or with 0 never; by default a table on a\n"
	"                      terminal goes on until Ctrl-C, and anything else is printed once\n"
	"  --pid PID           show this process alone, and end when it does\n"
	"  --peers             add a line for each peer\n"
	"  --json              print one JSON object a report\n\n"
	"Exit status: 0 success; 1 /proc or the process cannot be read; 2 a bad argument.\n";

struct top {
	double interval;
	int64_t count; /* negative until it is chosen */
	pid_t pid;
	bool peers;
	bool json;
	bool screen;
};

static double interval_argument(void)
{
	char *rest;
	double seconds = strtod(optarg, &rest);

	if (*rest || !(seconds >= INTERVAL_MIN && seconds <= INTERVAL_MAX))
		bad_usage("top", "--interval: \"%s\" is not a number of seconds from %g to %d",
			  optarg, INTERVAL_MIN, INTERVAL_MAX);
	return seconds;
}

static void pause_for(double seconds)
{
	uint64_t ns = (uint64_t)(seconds * 1e9);

	nanosleep(&(struct timespec){ (time_t)(ns / 1000000000), (long)(ns % 1000000000) }, NULL);
}

static void print_report(const struct top *top, const struct sample *sample, bool first)
{
	if (top->json) {
		print_sample_json(sample);
		return;
	}
	if (!first && !top->screen)
		putchar('\n');
	print_sample(sample, top->peers, top->screen);
}

static enum status sample_loop(const struct top *top)
{
	struct sample before, sample;
	int err = sample_take(&before, top->pid);
	bool started = !err;

	for (int64_t i = 0; !err && (!top->count || i < top->count) && !fflush(stdout); i++) {
		pause_for(top->interval);
		err = sample_take(&sample, top->pid);
		if (!err) {
			sample_compare(&sample, &before);
			print_report(top, &sample, !i);
		}
		sample_free(&before);
		before = sample;
	}
	sample_free(&before);
	/* One that has exited is root's to look at until it is reaped. */
	if (!err || (started && (err == -ESRCH || err == -EACCES)))
		return STATUS_OK;
	complain("%s", memtug_last_error());
	return STATUS_FAILED;
}

enum status top_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'n' },
		{ "pid", required_argument, NULL, 'p' },
		{ "peers", no_argument, NULL, 'P' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	struct top top = { .interval = 1, .count = -1 };
	const char *terminal = getenv("TERM");

	for (int option; (option = next_option(argc, argv, options)) >= 0;) {
		if (option == 'h') {
			fputs(help, stdout);
			return STATUS_OK;
		}
		if (option == 'i')
			top.interval = interval_argument();
		if (option == 'n')
			top.count = (int64_t)number_argument("top", "--count", 0, INT_MAX);
		if (option == 'p')
			top.pid = (pid_t)number_argument("top", "--pid", 1, INT_MAX);
		top.peers |= option == 'P';
		top.json |= option == 'j';
	}
	if (optind < argc)
		bad_usage("top", "unexpected argument %s", argv[optind]);
	if (top.count < 0)
		top.count = top.json || !isatty(STDOUT_FILENO);
	top.screen = !top.json && top.count != 1 && isatty(STDOUT_FILENO) && terminal &&
		     strcmp(terminal, "dumb") != 0;
	return sample_loop(&top);
}

// SPDX-License-Identifier: BSD-2-Clause
/* memtug bench: the table of tests, the options, the sweep of sizes, and the report. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bench.h"

#define MIB (UINT64_C(1) << 20)

/* From this size on, one operation is so long that a few samples do. */
#define LARGE (16 * MIB)
#define LARGE_SAMPLES 9

struct unit {
	const char *name;
	double (*from_time)(double ns, uint64_t size);
};

struct test {
	const char *name;
	bench_fn *run;
	const struct unit *unit;
	uint64_t sweep_end;
	const char *summary;
};

struct bench {
	const struct test *test;
	bool sweep;
	uint64_t size;
	const char *path; /* null leaves it to the settings */
	enum memory memory; /* MEMORY_KINDS until chosen */
	bool json;
};

static double as_time(double ns, uint64_t size)
{
	return ns;
}

static double as_rate(double ns, uint64_t size)
{
	return 1e3 / ns;
}

static const struct unit time_unit = { "ns", as_time };
static const struct unit rate_unit = { "Mmsg/s", as_rate };

static const struct test tests[] = {
	{ "fifo-latency", bench_fifo_latency, &time_unit, MIB, "half a round trip of a message" },
	{ "fifo-rate", bench_fifo_rate, &rate_unit, MIB, "a one-way stream of messages" },
	{ "get", bench_get, &time_unit, 64 * MIB, "one completed get, the owner idle" },
	{ "put", bench_put, &time_unit, 64 * MIB, "one completed put, the owner idle" },
};

static void print_help(void)
{
	puts("Usage: memtug bench TEST [OPTION...]\n\n"
	     "Starts two processes on the first two CPUs that it may use, and prints the median\n"
	     "of many short samples. Every transfer moves fresh data, and is checked.\n");
	for (size_t i = 0; i < ARRAY_SIZE(tests); i++)
		printf("  %-16s%s (%s)\n", tests[i].name, tests[i].summary, tests[i].unit->name);
	puts("\n"
	     "  --size BYTES    such as 8, 64K or 1MiB; by default a sweep of sizes\n"
	     "  --path PATH     auto, or force mapped, device, cma or copy\n"
	     "  --memory KIND   malloc, or shared for the library's allocator;\n"
	     "                  by default malloc, but shared with --path mapped\n"
	     "  --ranks N       how many processes; these tests take 2\n"
	     "  --json          print one JSON object a line");
}

static int compare(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

/* Four significant digits, and never an exponent. */
static int decimals(double value)
{
	int places = 0;

	for (; value < 1000 && places < 9; places++)
		value *= 10;
	return places;
}

static void print_heading(const struct bench *bench, const struct rank *rank)
{
	printf("%s, %s memory, %s: %s\n", bench->test->name, memory_names[bench->memory],
	       rank->shares_cpu ? "one CPU" : "two CPUs", bench->test->summary);
	printf("%10s  %-7s %10s %-7s %s\n", "size", "path", "median", "unit", "quartiles");
}

static void report(const struct bench *bench, const struct window *window, struct samples *samples)
{
	const struct unit *unit = bench->test->unit;
	unsigned int count = samples->count;
	double values[SAMPLES], median, low, high;
	struct size_text size;
	int places;

	for (unsigned int i = 0; i < count; i++)
		values[i] = unit->from_time(samples->ns[i], window->size);
	qsort(values, count, sizeof(*values), compare);
	low = values[count / 4];
	median = values[count / 2];
	high = values[count * 3 / 4];
	places = decimals(median);
	if (!bench->json) {
		printf("%10s  %-7s %10.*f %-7s %.*f to %.*f\n", format_size(window->size, &size),
		       samples->path, places, median, unit->name, places, low, places, high);
		return;
	}
	json_string("{", "test", bench->test->name);
	printf(",\"size\":%" PRIu64, window->size);
	json_string(",", "path", samples->path);
	printf(",\"median\":%.*f", places, median);
	json_string(",", "unit", unit->name);
	json_string(",", "memory", memory_names[bench->memory]);
	printf(",\"quartiles\":[%.*f,%.*f],\"samples\":%u,\"ranks\":%d,\"cpus\":%d}\n", places, low,
	       places, high, count, RANKS, window->rank->shares_cpu ? 1 : RANKS);
}

static void run_size(const struct bench *bench, struct rank *rank, uint64_t size)
{
	struct samples samples = { .count = size < LARGE ? SAMPLES : LARGE_SAMPLES };
	struct window window;
	int err = window_open(&window, rank, bench->memory, size);

	if (err && rank->id == ORIGIN)
		rank_fail(rank, STATUS_UNAVAILABLE, "%" PRIu64 " bytes of %s memory: %s", size,
			  memory_names[bench->memory], memtug_last_error());
	/* The owner cannot say why there is no path, so it waits here to be ended. */
	rank_barrier(rank, WAIT_SERVING);
	bench->test->run(&window, &samples);
	if (rank->id == ORIGIN) {
		if (size == bench->size && !bench->json)
			print_heading(bench, rank);
		report(bench, &window, &samples);
		if (fflush(stdout))
			rank_fail(rank, STATUS_FAILED, "cannot write to standard output");
	}
	window_close(&window);
}

static void run_rank(struct rank *rank, void *arg)
{
	const struct bench *bench = arg;

	/* Yama would deny cma between the ranks. This lets in the parent's descendants only. */
	prctl(PR_SET_PTRACER, getppid());
	rank_barrier(rank, WAIT_SERVING);
	run_size(bench, rank, bench->size);
	for (uint64_t size = 64; bench->sweep && size <= bench->test->sweep_end; size *= 4)
		run_size(bench, rank, size);
}

static const struct test *test_named(const char *name)
{
	char names[256] = "";

	for (size_t i = 0; i < ARRAY_SIZE(tests); i++) {
		size_t used = strlen(names);

		if (name && !strcasecmp(name, tests[i].name))
			return &tests[i];
		snprintf(names + used, sizeof(names) - used, "%s%s", i ? ", " : "", tests[i].name);
	}
	if (!name)
		bad_usage("bench", "name a test: %s", names);
	bad_usage("bench", "unknown test %s; the tests are %s", name, names);
}

static uint64_t size_option(const char *text)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), size;

	if (!parse_size(text, &size))
		bad_usage("bench", "--size: \"%s\" is not a size such as 4096, 64K or 1MiB", text);
	if (size > memory / RANKS)
		bad_usage("bench", "--size: two buffers of %s do not fit in this machine", text);
	return size;
}

static const char *path_option(const char *text)
{
	if (!strcasecmp(text, "auto"))
		return "auto";
	for (int path = 0; memtug_path_name(path); path++)
		if (!strcasecmp(text, memtug_path_name(path)))
			return memtug_path_name(path);
	bad_usage("bench", "--path: \"%s\" is not auto, mapped, device, cma or copy", text);
}

static enum memory memory_option(const char *text)
{
	for (enum memory memory = 0; memory < MEMORY_KINDS; memory++)
		if (!strcasecmp(text, memory_names[memory]))
			return memory;
	bad_usage("bench", "--memory: \"%s\" is not malloc or shared", text);
}

static void take_option(struct bench *bench, int option, const char *value)
{
	uint64_t ranks;

	switch (option) {
	case 's':
		bench->size = size_option(value);
		bench->sweep = false;
		break;
	case 'p':
		bench->path = path_option(value);
		break;
	case 'm':
		bench->memory = memory_option(value);
		break;
	case 'r':
		if (!parse_size(value, &ranks) || ranks != RANKS)
			bad_usage("bench", "--ranks: every test takes 2 ranks, not \"%s\"", value);
		break;
	case 'c':
		bad_usage("bench", "--conduit: this version has no conduits to other nodes");
	default:
		bench->json = true;
		break;
	}
}

static enum status run(struct bench *bench)
{
	const char *settings[2] = {};
	struct memtug_endpoint *endpoint;
	char paths[32];

	if (bench->path) {
		snprintf(paths, sizeof(paths), "paths=%s", bench->path);
		settings[0] = paths;
	}
	endpoint = open_endpoint(settings);
	/* Without the module, nothing else can be mapped. */
	if (bench->memory == MEMORY_KINDS)
		bench->memory = strcmp(setting_value(endpoint, "paths"), "mapped") ? MEMORY_MALLOC :
										     MEMORY_SHARED;
	memtug_endpoint_close(endpoint);
	return ranks_run(settings, run_rank, bench);
}

enum status bench_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "size", required_argument, NULL, 's' },
		{ "path", required_argument, NULL, 'p' },
		{ "memory", required_argument, NULL, 'm' },
		{ "ranks", required_argument, NULL, 'r' },
		{ "conduit", required_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	struct bench bench = { .sweep = true, .size = 8, .memory = MEMORY_KINDS };
	int option;

	while ((option = next_option(argc, argv, options)) >= 0) {
		if (option == 'h') {
			print_help();
			return STATUS_OK;
		}
		take_option(&bench, option, optarg);
	}
	bench.test = test_named(argv[optind]);
	if (optind + 1 < argc)
		bad_usage("bench", "unexpected argument %s", argv[optind + 1]);
	return run(&bench);
}

// SPDX-License-Identifier: BSD-2-Clause
/* The command line of memtug bench, and of the programs that run its tests on other libraries. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"

/* The subcommand to name in a complaint; empty in a program that has none. */
static const char *command;

/* The library that takes turns with memtug, or null. */
static const struct transport *peer;

static void print_test_help(const struct test *test)
{
	struct size_text end;

	printf("  %-16s%s (%s", test->name, test->summary, unit_name(test->unit));
	if (!(test->flags & TEST_ONE_SIZE))
		printf(", to %s", units_format_size(test->sweep_end, &end));
	puts(")");
}

static void print_help(void)
{
	printf("Usage: %s %s%sTEST[,TEST...] [OPTION...]\n\n"
	       "Runs on the first CPUs that it may use, and prints the median of many short\n"
	       "samples. Calls run back to back, and their time includes writing the data and\n"
	       "reading it.\n\n",
	       program_invocation_short_name, command, *command ? " " : "");
	for (size_t i = 0; test_at(peer, i); i++)
		print_test_help(test_at(peer, i));
	puts("\n"
	     "  --size BYTES    such as 8, 64K or 1MiB; may be repeated; by default a sweep\n"
	     "                  from 8 bytes to the size above\n"
	     "  --memory KIND   malloc, or shared for the library's allocator\n"
	     "  --ranks N       how many processes (2, at most 4096); in a test of two, the\n"
	     "                  rest are connected to those two, and asleep\n"
	     "  --samples N     how many for each figure (101, the most)\n"
	     "  --line-ns N     measure only while a cache line crosses between the two\n"
	     "                  CPUs in about N ns; for virtual CPUs, which move\n"
	     "  --offsets       repeat each figure with the source, and then the destination,\n"
	     "                  1, 8, 16 and 63 bytes past a page boundary\n"
	     "  --bare          neither write nor read the data, as most benchmarks do\n"
	     "  --eager         run collectives in a group with MEMTUG_GROUP_EAGER\n"
	     "  --stable        register the region with MEMTUG_ACCESS_STABLE\n"
	     "  --json          print one JSON object a line\n"
	     "  --path PATH     auto, or force mapped, device, cma or copy;\n"
	     "                  with mapped the memory is by default shared\n"
	     "  --conduit ATTRIBUTES\n"
	     "                  such as provider=tcp,interface=lo: the ranks act as if on\n"
	     "                  different nodes; by default the interface is lo");
	puts("\nExit status: 0 success; 1 a process died, or data arrived wrong; 2 a bad argument or\n"
	     "setting; 3 the path does not work here, or --line-ns was not met.");
}

static const struct test *test_argument(const char *name)
{
	char names[512] = "";

	if (name && test_named(peer, name))
		return test_named(peer, name);
	for (size_t i = 0; test_at(peer, i); i++) {
		size_t used = strlen(names);

		snprintf(names + used, sizeof(names) - used, "%s%s", i ? ", " : "",
			 test_at(peer, i)->name);
	}
	if (!name || !*name)
		bad_usage(command, "name a test: %s", names);
	bad_usage(command, "unknown test %s; the tests are %s", name, names);
}

static void take_tests(struct bench *bench, char *list)
{
	do {
		if (bench->test_count == LIST_MAX)
			bad_usage(command, "there are more than %d tests", LIST_MAX);
		bench->tests[bench->test_count++] = test_argument(strsep(&list, ","));
	} while (list);
}

static void take_size(struct bench *bench, const char *text)
{
	if (bench->size_count == LIST_MAX)
		bad_usage(command, "--size: there are more than %d", LIST_MAX);
	if (units_parse_size(text, &bench->sizes[bench->size_count++]))
		bad_usage(command, "--size: \"%s\" is not a size such as 4096, 64K or 1MiB", text);
}

static enum memory memory_option(const char *text)
{
	if (!strcasecmp(text, memory_names[MEMORY_MALLOC]))
		return MEMORY_MALLOC;
	if (strcasecmp(text, memory_names[MEMORY_SHARED]))
		bad_usage(command, "--memory: \"%s\" is not malloc or shared", text);
	return MEMORY_SHARED;
}

static void take_option(struct bench *bench, int option, const char *value)
{
	switch (option) {
	case 's':
		take_size(bench, value);
		break;
	case 'p':
		bench->path = value;
		break;
	case 'm':
		bench->memory = memory_option(value);
		break;
	case 'r':
		bench->plan.ranks = number_argument(command, "--ranks", PAIR, RANKS_MAX);
		break;
	case 'n':
		bench->samples = number_argument(command, "--samples", 1, SAMPLES);
		break;
	case 'l':
		bench->line_ns = number_argument(command, "--line-ns", 0, 1000000);
		break;
	case 'c':
		if (peer && !peer->takes_conduit)
			bad_usage(command, "--conduit: %s has none", peer->name);
		bench->conduit = value;
		break;
	case 'o':
		bench->offsets = true;
		break;
	case 'e':
		bench->plan.eager = true;
		break;
	case 'S':
		bench->plan.stable = true;
		break;
	case 'b':
		bench->bare = true;
		break;
	default:
		bench->json = true;
		break;
	}
}

static void check_size(const struct bench *bench, const struct test *test, uint64_t size)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	unsigned int ranks = test->flags & TEST_ALL_RANKS ? bench->plan.ranks : PAIR;
	uint64_t blocks = test_blocks(test, MIN(size, memory), ranks, false).count;
	uint64_t buffer_count = blocks * ranks * (test->flags & TEST_REGION ? 1 : 2);
	struct size_text text;

	if (size > memory / buffer_count)
		bad_usage(command, "--size: %" PRIu64 " buffers of %s do not fit in this machine",
			  buffer_count, units_format_size(size, &text));
	if (test->flags & TEST_WORDS && !(test->flags & TEST_ONE_SIZE) && size % sizeof(double))
		bad_usage(command, "--size: %s takes a multiple of 8", test->name);
	if (test->flags & TEST_ONE_SIZE && size != test->sweep_end && bench->test_count == 1)
		bad_usage(command, "--size: that of %s is always %" PRIu64, test->name,
			  test->sweep_end);
}

static void check_test(const struct bench *bench, const struct test *test)
{
	const struct test *first = bench->tests[0];

	if (test->flags & TEST_ALONE && bench->test_count > 1)
		bad_usage(command, "%s needs a run of its own", test->name);
	if (test->flags & TEST_ALONE && bench->offsets)
		bad_usage(command, "--offsets: %s has none", test->name);
	if ((test->flags ^ first->flags) & TEST_ALL_RANKS && bench->plan.ranks > PAIR)
		bad_usage(command, "%s and %s use different numbers of ranks: run them apart",
			  first->name, test->name);
	for (unsigned int i = 0; i < bench->size_count; i++)
		check_size(bench, test, bench->sizes[i]);
	if (!bench->size_count)
		check_size(bench, test, test->sweep_end);
}

/* A test that needs fresh ranks cannot have two libraries in them, so there a peer runs alone. */
static void choose_contenders(struct bench *bench)
{
	struct plan *plan = &bench->plan;

	if (!peer || !(bench->tests[0]->flags & TEST_ALONE || peer->take_turn))
		plan->contenders[plan->contender_count++].transport = &memtug_transport;
	if (peer)
		plan->contenders[plan->contender_count++].transport = peer;
}

enum status bench_main_beside(const struct transport *other, int argc, char **argv)
{
	static const struct option options[] = {
		{ "size", required_argument, NULL, 's' },
		{ "path", required_argument, NULL, 'p' },
		{ "memory", required_argument, NULL, 'm' },
		{ "ranks", required_argument, NULL, 'r' },
		{ "samples", required_argument, NULL, 'n' },
		{ "line-ns", required_argument, NULL, 'l' },
		{ "conduit", required_argument, NULL, 'c' },
		{ "offsets", no_argument, NULL, 'o' },
		{ "bare", no_argument, NULL, 'b' },
		{ "eager", no_argument, NULL, 'e' },
		{ "stable", no_argument, NULL, 'S' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	struct bench bench = {
		.samples = SAMPLES,
		.memory = MEMORY_KINDS,
		.plan.ranks = PAIR,
		.report = bench_print,
	};
	int option;

	command = argv[0];
	peer = other;
	while ((option = next_option(argc, argv, options)) >= 0) {
		if (option == 'h') {
			print_help();
			return STATUS_OK;
		}
		take_option(&bench, option, optarg);
	}
	take_tests(&bench, argv[optind]);
	if (optind + 1 < argc)
		bad_usage(command, "unexpected argument %s", argv[optind + 1]);
	for (unsigned int i = 0; i < bench.test_count; i++)
		check_test(&bench, bench.tests[i]);
	choose_contenders(&bench);
	return bench_run(&bench);
}

enum status bench_main(int argc, char **argv)
{
	return bench_main_beside(NULL, argc, argv);
}

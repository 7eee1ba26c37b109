// SPDX-License-Identifier: GPL-2.0
/*
 * Mixed traffic with checked data, while ranks are killed, stopped and restarted at random.
 *
 * With no options this is the short form. It has two halves, one for each place where sockets can
 * be, and each runs in a process of its own. state.h and chaos.c explain how faults are told apart.
 */
#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "chaos.h"
#include "data.h"
#include "leak.h"
#include "sandbox.h"

#define REPORT_EVERY_MS 60000

static const char usage[] =
	"Usage: soak_test [OPTION...]\n"
	"\n"
	"  --seconds N   how long to run (8)\n"
	"  --seed N      of every random choice, or \"random\" (1)\n"
	"  --ranks N     from 3 to 8 (5)\n"
	"  --patience N  after how many seconds a wait for the ranks is a hang (180)\n";

static const char *const stat_names[STAT_BYTES] = {
	[STAT_ACTIVE] = "active messages",
	[STAT_TAGGED] = "tagged messages",
	[STAT_SYNC] = "synchronous sends",
	[STAT_PROBES] = "probes",
	[STAT_CANCELS] = "cancels",
	[STAT_EXCHANGES] = "send-and-receives",
	[STAT_STRAYS] = "messages sent to no handler",
	[STAT_RESERVATIONS] = "forgotten reservations",
	[STAT_GETS] = "gets",
	[STAT_PUTS] = "puts",
	[STAT_ATOMICS] = "atomics",
	[STAT_REGIONS] = "regions",
	[STAT_STALE] = "stale keys",
	[STAT_QUARANTINES] = "buffers watched after their use",
	[STAT_COLLECTIVES] = "collectives",
	[STAT_SHRINKS] = "shrinks",
	[STAT_WAITS] = "waits",
	[STAT_INTERRUPTS] = "interrupts",
	[STAT_FORKS] = "forks",
	[STAT_EXCUSED] = "explained errors",
	[STAT_KILLS] = "kills",
	[STAT_STOPS] = "stops",
	[STAT_CLOSES] = "closes",
	[STAT_EXITS] = "exits",
	[STAT_EXECS] = "execs",
	[STAT_BIRTHS] = "starts",
	[STAT_JOINS] = "starts in a job",
	[STAT_UNFLUSHED] = "sends finished by a close",
	[STAT_LOSSES] = "closes that reported a loss",
	[STAT_EARLY_REMOVALS] = "removals before receiving",
	[STAT_LEFTOVERS] = "messages that outlived their source",
	[STAT_DOUBTS] = "sends left to a flush",
	[STAT_TAKEN_BACK] = "receives given up after matching",
};

static uint64_t seconds = 8, seed = 1, ranks = 5, patience = 180;

struct state *state;

static uint64_t number(const char *option, uint64_t least, uint64_t most)
{
	char *end;
	uint64_t value;

	errno = 0;
	value = strtoull(optarg, &end, 10);
	if (errno || *optarg < '0' || *optarg > '9' || *end || value < least || value > most)
		errx(2, "--%s takes a number from %ju to %ju, not \"%s\"", option, least, most,
		     optarg);
	return value;
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = { { "seconds", required_argument, NULL, 't' },
						 { "seed", required_argument, NULL, 's' },
						 { "ranks", required_argument, NULL, 'n' },
						 { "patience", required_argument, NULL, 'p' },
						 { "help", no_argument, NULL, 'h' },
						 {} };

	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		if (option == 't') {
			seconds = number("seconds", 1, 1000000);
		} else if (option == 's' && !strcmp(optarg, "random")) {
			SYS(getrandom(&seed, sizeof(seed), 0));
			seed %= 1000000000;
		} else if (option == 's') {
			seed = number("seed", 0, UINT64_MAX);
		} else if (option == 'n') {
			ranks = number("ranks", 3, SLOTS_MAX);
		} else if (option == 'p') {
			patience = number("patience", 1, 1000000);
		} else {
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? 0 : 2);
		}
	}
	if (optind < argc)
		errx(2, "unexpected argument \"%s\" (see --help)", argv[optind]);
}

static uint64_t total(enum stat_kind kind)
{
	uint64_t sum = 0;

	for (int slot = 0; slot < SLOTS_MAX; slot++)
		sum += LOAD(state->stats[slot][kind]);
	return sum;
}

static void print_stats(const char *title, enum stat_kind first, enum stat_kind end)
{
	printf("# %s:", title);
	for (enum stat_kind kind = first; kind < end; kind++)
		printf(" %ju %s%s", total(kind),
		       kind < STAT_BYTES ? stat_names[kind] : memtug_path_name(kind - first),
		       kind + 1 < end ? "," : "\n");
}

static void print_summary(void)
{
	print_stats("messages", STAT_ACTIVE, STAT_GETS);
	print_stats("memory", STAT_GETS, STAT_COLLECTIVES);
	print_stats("others", STAT_COLLECTIVES, STAT_KILLS);
	print_stats("ranks", STAT_KILLS, STAT_UNFLUSHED);
	print_stats("endings", STAT_UNFLUSHED, STAT_BYTES);
	print_stats("gets and puts by path", STAT_TRANSFER_PATH, STAT_MESSAGE_PATH);
	print_stats("tagged messages by path", STAT_MESSAGE_PATH, STATS);
	printf("# %ju MiB checked\n", total(STAT_BYTES) / MIB);
}

/* Something that should have happened and has not yet, or null. */
static const char *omission(void)
{
	struct memtug_module_info module = { .size = sizeof(module) };

	for (enum stat_kind kind = 0; kind <= STAT_STOPS; kind++)
		if (!total(kind))
			return stat_names[kind];
	for (int path = 0; path < PATHS; path++)
		if (!total(STAT_TRANSFER_PATH + path) &&
		    (path != MEMTUG_PATH_CMA || LOAD(state->cma_works)) &&
		    (path != MEMTUG_PATH_DEVICE || !memtug_module_query(&module)))
			return memtug_path_name(path);
	return NULL;
}

static void soak(const char *directory)
{
	int64_t start = now_ms(), end = start + seconds * 500, report = start + REPORT_EVERY_MS;

	leak_node_baseline();
	chaos_start(directory);
	while (now_ms() < end) {
		chaos_round();
		if (now_ms() < report)
			continue;
		report += REPORT_EVERY_MS;
		printf("# %jd s: %ju kills, %ju MiB checked\n", (now_ms() - start) / 1000,
		       total(STAT_KILLS), total(STAT_BYTES) / MIB);
	}
	/* A slow machine gets more time, so that it passes no more easily. */
	for (int rounds = 0; omission(); rounds++) {
		if (rounds == 100)
			FAIL("the run has not exercised this: %s", omission());
		chaos_round();
	}
	chaos_finish();
	printf("# alone, the oldest rank held %ld descriptors, %ld mappings, %ld KiB of heap and "
	       "%ld KiB shared\n",
	       state->usage.descriptors, state->usage.mappings, state->usage.heap_kib,
	       state->usage.shared_kib);
	leak_check_node(directory);
}

static bool run_half(int half, const char *name)
{
	const char *directory = temporary_directory();
	int status;
	pid_t pid;

	state = shared(sizeof(*state));
	state->seed = mix(seed, half);
	state->slots = ranks;
	state->patience_ms = patience * 1000;
	if (half == 2)
		snprintf(state->socket_dir, sizeof(state->socket_dir), "%s", directory);
	pid = (pid_t)SYS(fork());
	if (!pid) {
		SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
		soak(directory);
		_exit(0);
	}
	SYS(waitpid(pid, &status, 0));
	print_summary();
	printf("%sok %d %s\n", status ? "not " : "", half, name);
	return !status;
}

int main(int argc, char **argv)
{
	bool passed;

	parse_options(argc, argv);
	setvbuf(stdout, NULL, _IOLBF, 0);
	shared_init();
	printf("TAP version 13\n1..2\n# --seed %ju --seconds %ju --ranks %ju\n", seed, seconds,
	       ranks);
	passed = run_half(1, "with_abstract_sockets");
	passed &= run_half(2, "with_sockets_in_a_directory");
	remove_temporary_directory();
	return !passed;
}

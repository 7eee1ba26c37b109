// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs the tests of memtug bench once for each way, round after round. Ways are compared within a
 * round, since a machine changes speed from one second to the next.
 */
#include <stdio.h>
#include <sys/mman.h>

#include "tune.h"

#define TUNE_SAMPLES 21

/* It lies in shared memory. The origin adds a time for each size of each test, in that order. */
struct times {
	unsigned int count;
	double ns[TESTS_MAX * SIZES_MAX];
};

static void note_time(const struct bench *bench, const struct test *test,
		      const struct window *window, const struct samples *samples)
{
	struct times *times = bench->report_arg;
	double ns = percentile(samples->ns, samples->count, 50);

	/* Some receivers read the data at once, and a way may only have put that work off. */
	if (test->unit == UNIT_BANDWIDTH)
		ns = (ns + (double)window->size / samples->extras[0].value) / 2;
	times->ns[times->count++] = ns;
}

static void plan_runs(struct costs *costs, struct bench *bench)
{
	const struct knob *knob = costs->knob;

	while (costs->ways < WAYS_MAX && knob->ways[costs->ways])
		costs->ways++;
	for (uint64_t size = knob->sweep.first; size <= knob->sweep.last;
	     size *= knob->sweep.factor) {
		costs->size[costs->sizes++] = size;
		bench->sizes[bench->size_count++] = size;
	}
	for (size_t i = 0; i < TESTS_MAX && knob->tests[i]; i++)
		bench->tests[bench->test_count++] = test_named(knob->tests[i]);
}

/* The mean over the tests of how @way compares with all ways. */
static double relative_cost(const struct costs *costs, const struct times *round, unsigned int way,
			    unsigned int size)
{
	double sum = 0, tests = 0;

	for (unsigned int at = size; at < round[way].count; at += costs->sizes) {
		double all = 0;

		for (unsigned int other = 0; other < costs->ways; other++)
			all += round[other].ns[at];
		sum += round[way].ns[at] * costs->ways / all;
		tests++;
	}
	return sum / tests;
}

static void take_medians(struct costs *costs, const struct times *times, unsigned int rounds)
{
	for (unsigned int way = 0; way < costs->ways; way++) {
		for (unsigned int size = 0; size < costs->sizes; size++) {
			double values[ROUNDS_MAX];

			for (unsigned int i = 0; i < rounds; i++)
				values[i] = relative_cost(costs, &times[i * costs->ways], way,
							  size);
			costs->cost[way][size] = percentile(values, rounds, 50);
		}
	}
}

enum status measure_costs(struct costs *costs, const char **settings, size_t index,
			  unsigned int rounds)
{
	size_t length = sizeof(struct times) * WAYS_MAX * rounds;
	struct times *times = shared_alloc(length);
	const struct knob *knob = costs->knob;
	struct bench bench = {
		.samples = TUNE_SAMPLES,
		.memory = knob->memory,
		.plan = { .ranks = PAIR, .settings = settings },
		.report = note_time,
	};
	enum status status = STATUS_OK;
	char setting[2 * SETTING_MAX];

	settings[index] = setting;
	plan_runs(costs, &bench);
	for (unsigned int run = 0; !status && run < rounds * costs->ways; run++) {
		snprintf(setting, sizeof(setting), "%s=%s", knob->name,
			 knob->ways[run % costs->ways]);
		bench.report_arg = &times[run];
		status = bench_run(&bench);
	}
	if (!status)
		take_medians(costs, times, rounds);
	munmap(times, length);
	return status;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs the tests of memtug bench once for each variant of a setting, round after round. They are
 * compared within a round, since a machine changes speed from one second to the next.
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

static void record_time(const struct bench *bench, const struct test *test,
			const struct buffers *buffers, const struct samples *samples)
{
	struct times *times = bench->report_arg;
	double ns = percentile(samples->ns, samples->count, 50);

	/* Some receivers read the data at once, and a variant may only have put that work off. */
	if (test->unit == UNIT_BANDWIDTH)
		ns = (ns + (double)buffers->size / samples->extras[0].value) / 2;
	times->ns[times->count++] = ns;
}

static void plan_runs(struct costs *costs, struct bench *bench)
{
	const struct tunable *tunable = costs->tunable;

	while (costs->variants < VARIANTS_MAX && tunable->variants[costs->variants])
		costs->variants++;
	for (uint64_t size = tunable->sweep.first; size <= tunable->sweep.last;
	     size *= tunable->sweep.factor) {
		costs->size[costs->sizes++] = size;
		bench->sizes[bench->size_count++] = size;
	}
	for (size_t i = 0; i < TESTS_MAX && tunable->tests[i]; i++)
		bench->tests[bench->test_count++] = test_named(tunable->tests[i]);
}

/* The mean over the tests of how @variant compares with all variants. */
static double relative_cost(const struct costs *costs, const struct times *round,
			    unsigned int variant, unsigned int size)
{
	double sum = 0, tests = 0;

	for (unsigned int at = size; at < round[variant].count; at += costs->sizes) {
		double all = 0;

		for (unsigned int other = 0; other < costs->variants; other++)
			all += round[other].ns[at];
		sum += round[variant].ns[at] * costs->variants / all;
		tests++;
	}
	return sum / tests;
}

static void take_medians(struct costs *costs, const struct times *times, unsigned int rounds)
{
	for (unsigned int variant = 0; variant < costs->variants; variant++) {
		for (unsigned int size = 0; size < costs->sizes; size++) {
			double values[ROUNDS_MAX];

			for (unsigned int i = 0; i < rounds; i++)
				values[i] = relative_cost(costs, &times[i * costs->variants],
							  variant, size);
			costs->cost[variant][size] = percentile(values, rounds, 50);
		}
	}
}

enum status measure_costs(struct costs *costs, const char **settings, size_t index,
			  unsigned int rounds)
{
	size_t length = sizeof(struct times) * VARIANTS_MAX * rounds;
	struct times *times = shared_alloc(length);
	const struct tunable *tunable = costs->tunable;
	struct bench bench = {
		.samples = TUNE_SAMPLES,
		.memory = tunable->memory,
		.plan = { .ranks = PAIR, .settings = settings },
		.report = record_time,
	};
	enum status status = STATUS_OK;
	char setting[2 * SETTING_MAX];

	settings[index] = setting;
	plan_runs(costs, &bench);
	for (unsigned int run = 0; !status && run < rounds * costs->variants; run++) {
		snprintf(setting, sizeof(setting), "%s=%s", tunable->name,
			 tunable->variants[run % costs->variants]);
		bench.report_arg = &times[run];
		status = bench_run(&bench);
	}
	if (!status)
		take_medians(costs, times, rounds);
	munmap(times, length);
	return status;
}

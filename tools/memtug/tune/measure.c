// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs the tests of memtug bench with each variant of a setting as a contender, so that they take
 * turns sample by sample. Each round has new ranks, and so new memory.
 */
#include <stdio.h>
#include <sys/mman.h>

#include "tune.h"

#define TUNE_SAMPLES 7

/* One round, in shared memory. The origin adds each size of each test, in that order. */
struct times {
	unsigned int count;
	double relative[TESTS_MAX * SIZES_MAX][VARIANTS_MAX]; /* to the mean of the variants */
};

static void record_times(const struct bench *bench, const struct row *row)
{
	struct times *times = bench->report_arg;
	double *relative = times->relative[times->count++], sum = 0;

	for (unsigned int variant = 0; variant < row->count; variant++) {
		relative[variant] = paired_ratio(row, &row->series[variant], row->series, 50);
		sum += relative[variant];
	}
	for (unsigned int variant = 0; variant < row->count; variant++)
		relative[variant] *= row->count / sum;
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
		bench->tests[bench->test_count++] = test_named(NULL, tunable->tests[i]);
}

/* The mean over the tests of how @variant compares with all variants. */
static double relative_cost(const struct costs *costs, const struct times *round,
			    unsigned int variant, unsigned int size)
{
	double sum = 0, tests = 0;

	for (unsigned int at = size; at < round->count; at += costs->sizes) {
		sum += round->relative[at][variant];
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
				values[i] = relative_cost(costs, &times[i], variant, size);
			costs->cost[variant][size] = percentile(values, rounds, 50);
		}
	}
}

enum status measure_costs(struct costs *costs, const char *const *settings, size_t index,
			  unsigned int rounds)
{
	size_t length = sizeof(struct times) * rounds;
	struct times *times = shared_alloc(length);
	const struct tunable *tunable = costs->tunable;
	struct bench bench = {
		.samples = TUNE_SAMPLES,
		.memory = tunable->memory,
		.plan.ranks = PAIR,
		.report = record_times,
	};
	const char *lists[VARIANTS_MAX][TUNABLES_MAX + 1];
	char texts[VARIANTS_MAX][2 * SETTING_MAX];
	enum status status = STATUS_OK;

	plan_runs(costs, &bench);
	for (unsigned int i = 0; i < costs->variants; i++) {
		snprintf(texts[i], sizeof(texts[i]), "%s=%s", tunable->name, tunable->variants[i]);
		memcpy(lists[i], settings, sizeof(lists[i]));
		lists[i][index] = texts[i];
		bench.plan.contenders[i] = (struct contender){ &memtug_transport, lists[i] };
	}
	bench.plan.contender_count = costs->variants;
	for (unsigned int round = 0; !status && round < rounds; round++) {
		bench.report_arg = &times[round];
		status = bench_run(&bench);
	}
	if (!status)
		take_medians(costs, times, rounds);
	munmap(times, length);
	return status;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Takes samples. A sample is a batch of steps, back to back, timed until the last rank is done.
 * Series take turns sample by sample, so that whatever slows the machine slows them alike.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "bench.h"

/* Long enough to hide the clock and the barriers, short enough that most see no interruption. */
#define SAMPLE_NS 500000

/* A sample has at least so many steps, unless they would take longer than this. */
#define STEPS_MIN 4
#define LONG_SAMPLE_NS 8000000

/* Enough for a library to touch every slot of its rings, grow its pools, and try its protocols. */
#define WARM_UP_BATCH_NS 5000000
#define WARM_UP_LONG_BATCHES 2
#define WARM_UP_STEPS 6

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

double percentile(const double *values, unsigned int count, unsigned int percent)
{
	double sorted[SAMPLES];

	memcpy(sorted, values, count * sizeof(*values));
	qsort(sorted, count, sizeof(*sorted), compare_doubles);
	return sorted[count * percent / 100];
}

double paired_ratio(const struct row *row, const struct series *series, const struct series *base,
		    unsigned int percent)
{
	double ratios[SAMPLES];

	for (unsigned int i = 0; i < row->samples; i++)
		ratios[i] = series->ns[i] / base->ns[i];
	return percentile(ratios, row->samples, percent);
}

/* Returns the number of operations, once all ranks are done. */
static uint64_t run_steps(const struct test *test, struct buffers *buffers, uint64_t steps)
{
	uint64_t operations = 0;

	buffers->timed_ns = 0;
	rank_barrier(buffers->rank, WAIT_IDLE);
	while (steps--)
		operations += test->step(buffers);
	rank_barrier(buffers->rank, buffers->waiting);
	return operations;
}

/* Returns the least time of a step, as the origin saw it. */
static uint64_t warm_up(const struct test *test, struct buffers *buffers)
{
	uint64_t steps = 1, done = 0, least = UINT64_MAX;

	for (int long_ones = 0; long_ones < WARM_UP_LONG_BATCHES || done < WARM_UP_STEPS;) {
		uint64_t start = now_ns(), took;

		run_steps(test, buffers, steps);
		took = now_ns() - start;
		rank_broadcast(buffers->rank, ORIGIN, &took, sizeof(took));
		least = MIN(least, took / steps);
		done += steps;
		long_ones = took < WARM_UP_BATCH_NS ? 0 : long_ones + 1;
		steps <<= !long_ones;
	}
	return MAX(least, 1);
}

static uint64_t choose_steps(const struct test *test, struct buffers *buffers)
{
	const struct rank *rank = buffers->rank;
	uint64_t step_ns = warm_up(test, buffers);
	/* A barrier takes long among ranks that share CPUs. */
	uint64_t ns = rank->shares_cpu ? SAMPLE_NS * rank->plan->measuring / PAIR : SAMPLE_NS;

	if (test->flags & TEST_SLEEPS)
		return 1;
	return MAX(ns / step_ns + 1, MIN(STEPS_MIN, LONG_SAMPLE_NS / step_ns));
}

static double take_sample(const struct test *test, struct series *series)
{
	struct buffers *buffers = &series->buffers;
	uint64_t start, operations;

	/* Even an owner that computes calls its library now and then. */
	rank_use(buffers->rank, series->contender)->progress(buffers->rank);
	/* These bring back into the caches what the series before has pushed out. */
	run_steps(test, buffers, series->steps / STEPS_MIN);
	/* The clock starts before the barrier, so that no message can have gone earlier. */
	start = now_ns();
	operations = run_steps(test, buffers, series->steps);
	return (double)(buffers->timed_ns ?: now_ns() - start) / (double)operations;
}

/* Asking for the path may cost time, so this takes one more step to do it. */
static void find_path(const struct test *test, struct series *series)
{
	struct rank *rank = series->buffers.rank;

	if (!rank->transport->watch_path || test->flags & (TEST_REGION | TEST_ACTIVE))
		return;
	rank->transport->watch_path(rank);
	run_steps(test, &series->buffers, 1);
	series->path = rank->transport->watched_path(rank);
}

/* A contender does the same at any offset as at the first. */
static void prepare_series(const struct row *row, struct series *series)
{
	const struct series *first = &row->series[series->contender];

	if (series != first) {
		series->steps = first->steps;
		series->path = first->path;
		series->buffers.waiting = first->buffers.waiting;
		return;
	}
	rank_use(series->buffers.rank, series->contender);
	if (row->test->before)
		row->test->before(row->test, series);
	series->steps = choose_steps(row->test, &series->buffers);
}

static void take_turn(struct rank *rank)
{
	if (rank->transport->take_turn)
		rank->transport->take_turn(rank->id);
}

void sample_row(struct row *row)
{
	struct series *series, *end = row->series + row->count;
	struct rank *rank = row->series->buffers.rank;
	const struct test *test = row->test;

	take_turn(rank);
	for (series = row->series; series < end; series++)
		prepare_series(row, series);
	take_turn(rank);
	for (unsigned int i = 0; i < row->samples; i++) {
		for (series = row->series; series < end; series++)
			series->ns[i] = take_sample(test, series);
		take_turn(rank);
	}
	for (series = row->series; series < end; series++) {
		rank_use(rank, series->contender);
		if (test->after)
			test->after(test, series);
		find_path(test, series);
	}
}

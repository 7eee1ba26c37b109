// SPDX-License-Identifier: BSD-2-Clause
/* Prints the results of a benchmark, each as a line of a table or as a JSON object. */
#include <inttypes.h>
#include <stdio.h>

#include "bench.h"

struct summary {
	double low, median, high;
	double mean; /* from the mean time, which is what some other benchmarks report */
	int places;
};

const char *unit_name(enum unit unit)
{
	static const char *const names[] = { "ns", "Mmsg/s", "GB/s" };

	return names[unit];
}

static double from_time(enum unit unit, double ns, uint64_t size)
{
	if (unit == UNIT_NS)
		return ns;
	return (unit == UNIT_RATE ? 1e3 : (double)size) / ns;
}

/* Four significant digits, and never an exponent. */
static int decimal_places(double value)
{
	int places = 0;

	for (; value > 0 && value < 1000 && places < 9; places++)
		value *= 10;
	return places;
}

static struct summary summarize_samples(const struct row *row, const struct series *series)
{
	uint64_t size = series->buffers.blocks.size;
	double values[SAMPLES], total = 0;
	struct summary summary;

	for (unsigned int i = 0; i < row->samples; i++) {
		values[i] = from_time(row->test->unit, series->ns[i], size);
		total += series->ns[i];
	}
	summary.mean = from_time(row->test->unit, total / row->samples, size);
	summary.low = percentile(values, row->samples, 25);
	summary.median = percentile(values, row->samples, 50);
	summary.high = percentile(values, row->samples, 75);
	summary.places = decimal_places(summary.median);
	return summary;
}

/* The time at the series' offsets over the contender's time on page boundaries. */
static double offset_cost(const struct row *row, const struct series *series)
{
	return paired_ratio(row, series, &row->series[series->contender], 50);
}

static const char *owner_state(const struct series *series)
{
	return series->buffers.waiting == WAIT_IDLE ? "computes" : "polls";
}

static void print_extras(const struct series *series, bool json)
{
	for (size_t i = 0; i < ARRAY_SIZE(series->extras) && series->extras[i].name; i++) {
		const struct extra *extra = &series->extras[i];

		printf(json ? ",\"%s\":%.*f" : "  %s=%.*f", extra->name,
		       decimal_places(extra->value), extra->value);
	}
}

static void print_heading(const struct test *test, const struct buffers *buffers)
{
	static const struct test *headed;
	const struct rank *rank = buffers->rank;

	if (test == headed)
		return;
	printf("%s%s, %s memory, %u ranks, %u CPU%s: %s\n", headed ? "\n" : "", test->name,
	       memory_names[buffers->memory], rank->plan->ranks, rank->cpus,
	       rank->cpus == 1 ? "" : "s", test->summary);
	printf("%10s  %-7s %10s %-7s %7s  %s\n", "size", "path", "median", "unit", "line_ns",
	       "quartiles");
	headed = test;
}

/* The series after memtug's is the peer's, if there is one. */
static void print_line(const struct row *row, const struct series *series)
{
	struct summary s = summarize_samples(row, series);
	struct size_text size;

	print_heading(row->test, &series->buffers);
	printf("%10s  %-7s %10.*f %-7s ", units_format_size(series->buffers.blocks.size, &size),
	       series->path ? series->path : "-", s.places, s.median, unit_name(row->test->unit));
	if (row->line_ns[1] > 0)
		printf("%7.0f", row->line_ns[1]);
	else
		printf("%7s", "-");
	printf("  %.*f to %.*f", s.places, s.low, s.places, s.high);
	if (series->buffers.has_offsets)
		printf("  offsets=%u,%u  offset_cost=%.2f", series->offsets.out, series->offsets.in,
		       offset_cost(row, series));
	print_extras(series, false);
	if (row->contenders > 1) {
		s = summarize_samples(row, series + 1);
		printf("  peer=%.*f  ratio=%.2f", s.places, s.median,
		       paired_ratio(row, series + 1, series, 50));
	}
	putchar('\n');
}

static void print_figures(const char *before, const struct row *row, const struct series *series)
{
	struct summary s = summarize_samples(row, series);

	printf("%s\"median\":%.*f", before, s.places, s.median);
	json_string(",", "unit", unit_name(row->test->unit));
	json_string(",", "memory", memory_names[series->buffers.memory]);
	printf(",\"quartiles\":[%.*f,%.*f],\"mean\":%.*f", s.places, s.low, s.places, s.high,
	       s.places, s.mean);
	if (row->test->unit == UNIT_BANDWIDTH && !series->buffers.bare)
		printf(",\"read\":%.*f", s.places, s.median);
	if (series->buffers.is_region)
		json_string(",", "owner", owner_state(series));
	if (series->buffers.has_offsets)
		printf(",\"offset_cost\":%.4g", offset_cost(row, series));
	print_extras(series, true);
}

static void print_object(const struct row *row, const struct series *series)
{
	const struct rank *rank = series->buffers.rank;

	json_string("{", "test", row->test->name);
	printf(",\"size\":%" PRIu64, series->buffers.blocks.size);
	json_string(",", "path", series->path);
	print_figures(",", row, series);
	printf(",\"samples\":%u,\"ranks\":%u,\"cpus\":%u", row->samples, rank->plan->ranks,
	       rank->cpus);
	if (row->line_ns[0] > 0)
		printf(",\"line_ns\":[%.1f,%.1f]", row->line_ns[0], row->line_ns[1]);
	if (series->buffers.has_offsets)
		printf(",\"offsets\":[%u,%u]", series->offsets.out, series->offsets.in);
	for (unsigned int i = 0; rank->transport->take_turn && i < row->samples; i++)
		printf("%s%.5g%s", i ? "," : ",\"sample_ns\":[", series->ns[i],
		       i + 1 < row->samples ? "" : "]");
	if (row->contenders > 1) {
		print_figures(",\"peer\":{", row, series + 1);
		printf("},\"ratio\":%.4g", paired_ratio(row, series + 1, series, 50));
	}
	puts("}");
}

void bench_print(const struct bench *bench, const struct row *row)
{
	for (unsigned int i = 0; i < row->count; i += row->contenders)
		(bench->json ? print_object : print_line)(row, &row->series[i]);
	if (fflush(stdout))
		rank_fail(row->series->buffers.rank, STATUS_FAILED,
			  "cannot write to standard output");
}

// SPDX-License-Identifier: BSD-2-Clause
/* Prints one result of a benchmark, as a row of a table or as a JSON object. */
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

static struct summary summarize_samples(enum unit unit, uint64_t size,
					const struct samples *samples)
{
	struct summary summary;
	double values[SAMPLES], total = 0;

	for (unsigned int i = 0; i < samples->count; i++) {
		values[i] = from_time(unit, samples->ns[i], size);
		total += samples->ns[i];
	}
	summary.mean = from_time(unit, total / samples->count, size);
	summary.low = percentile(values, samples->count, 25);
	summary.median = percentile(values, samples->count, 50);
	summary.high = percentile(values, samples->count, 75);
	summary.places = decimal_places(summary.median);
	return summary;
}

static void print_extras(const struct samples *samples, bool json)
{
	for (size_t i = 0; i < ARRAY_SIZE(samples->extras) && samples->extras[i].name; i++) {
		const struct extra *extra = &samples->extras[i];

		printf(json ? ",\"%s\":%.*f" : "  %s=%.*f", extra->name,
		       decimal_places(extra->value), extra->value);
	}
}

static void print_row(const struct test *test, const struct buffers *buffers,
		      const struct samples *samples)
{
	static const struct test *headed;
	struct summary s = summarize_samples(test->unit, buffers->size, samples);
	const struct rank *rank = buffers->rank;
	struct size_text size;

	if (test != headed) {
		printf("%s%s, %s memory, %u ranks, %u CPU%s: %s\n", headed ? "\n" : "", test->name,
		       memory_names[buffers->memory], rank->plan->ranks, rank->cpus,
		       rank->cpus == 1 ? "" : "s", test->summary);
		printf("%10s  %-7s %10s %-7s %7s  %s\n", "size", "path", "median", "unit",
		       "line_ns", "quartiles");
		headed = test;
	}
	printf("%10s  %-7s %10.*f %-7s ", units_format_size(buffers->size, &size),
	       samples->path ? samples->path : "-", s.places, s.median, unit_name(test->unit));
	if (samples->line_ns[1] > 0)
		printf("%7.0f", samples->line_ns[1]);
	else
		printf("%7s", "-");
	printf("  %.*f to %.*f", s.places, s.low, s.places, s.high);
	print_extras(samples, false);
	putchar('\n');
}

static void print_object(const struct test *test, const struct buffers *buffers,
			 const struct samples *samples)
{
	struct summary s = summarize_samples(test->unit, buffers->size, samples);
	const struct rank *rank = buffers->rank;

	json_string("{", "test", test->name);
	printf(",\"size\":%" PRIu64, buffers->size);
	json_string(",", "path", samples->path);
	printf(",\"median\":%.*f", s.places, s.median);
	json_string(",", "unit", unit_name(test->unit));
	json_string(",", "memory", memory_names[buffers->memory]);
	printf(",\"quartiles\":[%.*f,%.*f],\"samples\":%u,\"ranks\":%u,\"cpus\":%u", s.places,
	       s.low, s.places, s.high, samples->count, rank->plan->ranks, rank->cpus);
	printf(",\"mean\":%.*f", s.places, s.mean);
	if (samples->line_ns[0] > 0)
		printf(",\"line_ns\":[%.1f,%.1f]", samples->line_ns[0], samples->line_ns[1]);
	print_extras(samples, true);
	puts("}");
}

void bench_print(const struct bench *bench, const struct test *test, const struct buffers *buffers,
		 const struct samples *samples)
{
	if (bench->json)
		print_object(test, buffers, samples);
	else
		print_row(test, buffers, samples);
	if (fflush(stdout))
		rank_fail(buffers->rank, STATUS_FAILED, "cannot write to standard output");
}

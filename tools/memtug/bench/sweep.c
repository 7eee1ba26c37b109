// SPDX-License-Identifier: BSD-2-Clause
/* The table of tests, and the sweep of sizes that the measuring ranks go through. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"

/* From this size on, one operation is so long that a few samples do. */
#define LARGE (16 * MIB)
#define LARGE_SAMPLES_MIN 5
#define LARGE_SAMPLES_MAX 9

#define LINE_NS_WAIT_S 15
#define LINE_NS_POLL_US 2000

#define COLLECTIVE (TEST_ALL_RANKS | TEST_GROUP)

static const struct test tests[] = {
	{ "latency", bench_latency, UNIT_NS, 0, 2, 64 * MIB,
	  "half a round trip of a tagged message" },
	{ "rate", bench_rate, UNIT_RATE, TEST_BURSTS, BURST, 64 * KIB,
	  "windows of 64 messages and one acknowledgement" },
	{ "bandwidth", bench_bandwidth, UNIT_BANDWIDTH, 0, 1, 64 * MIB,
	  "one message, until both sides are done" },
	{ "exchange", bench_exchange, UNIT_BANDWIDTH, 0, 2, 64 * MIB,
	  "a message each way at once, both counted" },
	{ "wake", bench_wake, UNIT_NS, TEST_SLEEPS, 1, 8,
	  "from a send until a sleeping receiver has it" },
	{ "get", bench_get, UNIT_NS, TEST_REGION, 1, 64 * MIB,
	  "one completed get, the owner idle" },
	{ "put", bench_put, UNIT_NS, TEST_REGION, 1, 64 * MIB,
	  "one completed put, the owner idle" },
	{ "atomic", bench_atomic, UNIT_NS, TEST_REGION | TEST_ONE_SIZE, 1, 8,
	  "one completed fetch-and-add of 64 bits" },
	{ "ring", bench_latency, UNIT_NS, TEST_ALL_RANKS, 2, MIB,
	  "one hop of a message that goes round all ranks" },
	{ "fan-in", bench_rate, UNIT_RATE, TEST_ALL_RANKS | TEST_BURSTS, BURST, 64 * KIB,
	  "as rate, from all other ranks to one" },
	{ "barrier", bench_barrier, UNIT_NS, COLLECTIVE | TEST_ONE_SIZE, 1, 0, "one barrier" },
	{ "bcast", bench_bcast, UNIT_NS, COLLECTIVE, 1, 64 * MIB, "one broadcast" },
	{ "allreduce", bench_allreduce, UNIT_NS, COLLECTIVE | TEST_DOUBLES, 2, 64 * MIB,
	  "one sum of doubles" },
	{ "startup", bench_startup, UNIT_NS, TEST_ALL_RANKS | TEST_ONE_SIZE | TEST_ALONE, 1, 8,
	  "opening, and a message between every two ranks" },
};

static bool is_supported(const struct test *test)
{
	return (transport.register_region || !(test->flags & TEST_REGION)) &&
	       (transport.barrier || !(test->flags & TEST_GROUP)) &&
	       (transport.receive_asleep || !(test->flags & TEST_SLEEPS));
}

const struct test *test_at(size_t index)
{
	for (const struct test *test = transport.own_tests; test && test->name; test++)
		if (!index--)
			return test;
	for (size_t i = 0; i < ARRAY_SIZE(tests); i++)
		if (is_supported(&tests[i]) && !index--)
			return &tests[i];
	return NULL;
}

const struct test *test_named(const char *name)
{
	for (size_t i = 0; test_at(i); i++)
		if (!strcasecmp(name, test_at(i)->name))
			return test_at(i);
	return NULL;
}

static unsigned int sample_count(const struct bench *bench, uint64_t size)
{
	unsigned int few = MIN(MAX(bench->samples / 4, LARGE_SAMPLES_MIN), LARGE_SAMPLES_MAX);

	return size < LARGE ? bench->samples : MIN(few, bench->samples);
}

static void prepare_buffers(const struct bench *bench, const struct test *test, struct rank *rank,
			    uint64_t size, struct buffers *buffers)
{
	bool needs_region = test->flags & TEST_REGION;
	unsigned int buffer_count = test->buffer_count;

	if (test->flags & TEST_BURSTS && rank->id == ORIGIN)
		buffer_count *= rank->plan->measuring - 1;
	buffers_alloc(buffers, rank, bench->memory == MEMORY_SHARED ? MEMORY_SHARED : MEMORY_MALLOC,
		      size, buffer_count);
	if (!needs_region && !(bench->path_is_forced && !(test->flags & TEST_ALONE)))
		return;
	if (buffers_register(buffers) && rank->id == ORIGIN)
		rank_fail(rank, STATUS_UNAVAILABLE, "%" PRIu64 " bytes of %s memory: %s", size,
			  memory_names[buffers->memory], transport.last_error());
	/* The owner cannot say why there is no path, so it waits here to be ended. */
	rank_barrier(rank, WAIT_PROGRESS);
	if (!needs_region)
		buffers_deregister(buffers);
}

/* Measures how far apart the CPUs are, and says whether that is as --line-ns asks. */
static bool line_ns_matches(const struct bench *bench, struct rank *rank, double *line_ns)
{
	*line_ns = rank_line_ns(rank);
	rank_broadcast(rank, ORIGIN, line_ns, sizeof(*line_ns));
	if (!bench->line_ns || !*line_ns)
		return true;
	return *line_ns < bench->line_ns * LINE_NS_FACTOR &&
	       bench->line_ns < *line_ns * LINE_NS_FACTOR;
}

/* A hypervisor moves CPUs that sleep, and a pair of them can be several times as slow as before. */
static void sample_at_line_ns(const struct bench *bench, const struct test *test,
			      struct buffers *buffers, struct samples *samples)
{
	uint64_t end = now_ns() + LINE_NS_WAIT_S * UINT64_C(1000000000);
	struct rank *rank = buffers->rank;

	for (;;) {
		if (line_ns_matches(bench, rank, &samples->line_ns[0])) {
			test->run(buffers, samples);
			if (line_ns_matches(bench, rank, &samples->line_ns[1]))
				return;
		}
		if (rank->id == ORIGIN && now_ns() > end)
			rank_fail(rank, STATUS_UNAVAILABLE,
				  "--line-ns: in %d s the CPUs have not stayed %u ns apart",
				  LINE_NS_WAIT_S, bench->line_ns);
		usleep(LINE_NS_POLL_US);
	}
}

static void run_size(const struct bench *bench, const struct test *test, struct rank *rank,
		     uint64_t size)
{
	struct samples samples = { .count = sample_count(bench, size) };
	struct buffers buffers;

	prepare_buffers(bench, test, rank, size, &buffers);
	if (test->flags & TEST_ALONE)
		test->run(&buffers, &samples);
	else
		sample_at_line_ns(bench, test, &buffers, &samples);
	if (rank->id == ORIGIN)
		bench->report(bench, test, &buffers, &samples);
	buffers_free(&buffers);
}

static void run_test(const struct bench *bench, const struct test *test, struct rank *rank)
{
	if (test->flags & TEST_GROUP && transport.join)
		transport.join(rank);
	if (test->flags & TEST_ONE_SIZE) {
		run_size(bench, test, rank, test->sweep_end);
		return;
	}
	for (unsigned int i = 0; i < bench->size_count; i++)
		run_size(bench, test, rank, bench->sizes[i]);
	for (uint64_t size = 8; !bench->size_count && size <= test->sweep_end;
	     size *= size == 8 ? 8 : 4)
		run_size(bench, test, rank, size);
}

static void run_rank(struct rank *rank, void *arg)
{
	const struct bench *bench = arg;

	for (unsigned int i = 0; i < bench->test_count; i++)
		run_test(bench, bench->tests[i], rank);
}

enum status bench_run(struct bench *bench)
{
	bench->plan.measuring = bench->tests[0]->flags & TEST_ALL_RANKS ? bench->plan.ranks : PAIR;
	bench->plan.body = run_rank;
	bench->plan.arg = bench;
	bench->plan.permits_cma = true;
	return transport.run(bench);
}

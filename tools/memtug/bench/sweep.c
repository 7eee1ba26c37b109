// SPDX-License-Identifier: BSD-2-Clause
/* Takes the measuring ranks through the tests and sizes, and sets up the row of each. */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"

/* From this size on, one operation is so long that a few samples do. */
#define LARGE (16 * MIB)
#define LARGE_SAMPLES_MIN 5
#define LARGE_SAMPLES_MAX 9

/* --line-ns accepts a cache line's crossing time within this factor of the one asked for. */
#define LINE_NS_FACTOR 1.6
#define LINE_NS_WAIT_S 15
#define LINE_NS_POLL_US 2000

/* A comparison is made again if a series' quartiles are further apart than this factor. */
#define SPREAD_MAX 2
#define TRIES 3

/* The others are compared with the first. */
static const struct offsets offset_pairs[OFFSET_PAIRS] = {
	{ 0, 0 }, { 1, 0 }, { 8, 0 },  { 16, 0 }, { 63, 0 },
	{ 0, 1 }, { 0, 8 }, { 0, 16 }, { 0, 63 },
};

static unsigned int sample_count(const struct bench *bench, uint64_t size)
{
	unsigned int few = MIN(MAX(bench->samples / 4, LARGE_SAMPLES_MIN), LARGE_SAMPLES_MAX);

	return size < LARGE ? bench->samples : MIN(few, bench->samples);
}

/* Contenders use the same buffers, unless each has them from its own allocator. */
static bool owns_buffers(const struct row *row, unsigned int contender)
{
	return !contender || row->series[0].buffers.memory == MEMORY_SHARED;
}

static void add_contender(const struct bench *bench, struct row *row, struct rank *rank,
			  uint64_t size)
{
	unsigned int contender = row->count++;
	struct buffers *buffers = &row->series[contender].buffers;
	const struct transport *transport = rank_use(rank, contender);
	bool shared = bench->memory == MEMORY_SHARED && transport->allocate;

	row->series[contender].contender = contender;
	*buffers = (struct buffers){
		.rank = rank,
		.blocks = test_blocks(row->test, size, rank->plan->measuring, rank->id == ORIGIN),
		.bare = bench->bare,
		.waiting = WAIT_PROGRESS,
		.memory = shared ? MEMORY_SHARED : MEMORY_MALLOC,
		.is_region = row->test->flags & TEST_REGION,
		.has_offsets = bench->offsets,
	};
	if (owns_buffers(row, contender))
		buffers_alloc(buffers);
	else
		*buffers = row->series[0].buffers;
	if (row->test->flags & TEST_GROUP && transport->join)
		transport->join(rank);
	if (buffers->is_region) {
		transport->register_region(buffers);
	} else if (bench->path_is_forced && !contender && !(row->test->flags & TEST_ALONE)) {
		transport->register_region(buffers);
		transport->deregister_region(buffers);
	}
}

static void add_offsets(struct row *row)
{
	row->count = 0;
	for (const struct offsets *pair = offset_pairs; pair < offset_pairs + OFFSET_PAIRS;
	     pair++) {
		if (row->test->flags & TEST_WORDS && (pair->out | pair->in) % 8)
			continue;
		for (unsigned int contender = 0; contender < row->contenders; contender++) {
			struct series *series = &row->series[row->count++];

			*series = row->series[contender];
			series->offsets = *pair;
			buffers_move_to(&series->buffers, *pair);
		}
	}
}

static void release_row(struct row *row, struct rank *rank)
{
	for (unsigned int contender = row->contenders; contender--;) {
		struct buffers *buffers = &row->series[contender].buffers;
		const struct transport *transport = rank_use(rank, contender);

		if (buffers->is_region)
			transport->deregister_region(buffers);
		rank_barrier(rank, WAIT_PROGRESS);
		if (owns_buffers(row, contender))
			buffers_free(buffers);
	}
	free(row);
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
static void sample_at_line_ns(const struct bench *bench, struct row *row, struct rank *rank)
{
	uint64_t end = now_ns() + LINE_NS_WAIT_S * UINT64_C(1000000000);

	for (;;) {
		if (line_ns_matches(bench, rank, &row->line_ns[0])) {
			sample_row(row);
			if (line_ns_matches(bench, rank, &row->line_ns[1]))
				return;
		}
		if (rank->id == ORIGIN && now_ns() > end)
			rank_fail(rank, STATUS_UNAVAILABLE,
				  "--line-ns: in %d s the CPUs have not stayed %u ns apart",
				  LINE_NS_WAIT_S, bench->line_ns);
		usleep(LINE_NS_POLL_US);
	}
}

/* Who won plays no part in this, so a second try favours no contender. */
static bool was_disturbed(const struct row *row, struct rank *rank)
{
	bool disturbed = false;

	for (const struct series *each = row->series; each < row->series + row->count; each++)
		disturbed |= percentile(each->ns, row->samples, 75) >
			     percentile(each->ns, row->samples, 25) * SPREAD_MAX;
	rank_broadcast(rank, ORIGIN, &disturbed, sizeof(disturbed));
	return disturbed;
}

static void measure_row(const struct bench *bench, struct row *row, struct rank *rank)
{
	int tries = row->contenders > 1 ? TRIES : 1;

	if (bench->offsets)
		add_offsets(row);
	do
		sample_at_line_ns(bench, row, rank);
	while (--tries && was_disturbed(row, rank));
}

static void run_size(const struct bench *bench, const struct test *test, struct rank *rank,
		     uint64_t size)
{
	struct row *row = rank_calloc(rank, 1, sizeof(*row));

	row->test = test;
	row->samples = test->flags & TEST_ALONE ? 1 : sample_count(bench, size);
	row->contenders = rank->plan->contender_count;
	while (row->count < row->contenders)
		add_contender(bench, row, rank, size);
	if (test->flags & TEST_ALONE)
		test->before(test, row->series);
	else
		measure_row(bench, row, rank);
	if (rank->id == ORIGIN)
		bench->report(bench, row);
	release_row(row, rank);
}

static void run_test(const struct bench *bench, const struct test *test, struct rank *rank)
{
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
	struct plan *plan = &bench->plan;
	const struct transport *last = plan->contenders[plan->contender_count - 1].transport;

	plan->measuring = bench->tests[0]->flags & TEST_ALL_RANKS ? plan->ranks : PAIR;
	plan->body = run_rank;
	plan->arg = bench;
	plan->permits_cma = true;
	for (unsigned int i = 0; i < plan->contender_count; i++)
		if (plan->contenders[i].transport->prepare)
			plan->contenders[i].transport->prepare(bench);
	return last->run ? last->run(plan) : ranks_run(plan);
}

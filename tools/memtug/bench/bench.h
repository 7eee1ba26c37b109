/* SPDX-License-Identifier: BSD-2-Clause */
/* The tests of memtug bench, and what measuring one at one size gives. */
#ifndef BENCH_H
#define BENCH_H

#include "transport.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

#define SAMPLES 101
#define LIST_MAX 32
#define OFFSET_PAIRS 9

/* A figure that a test reports besides its time, such as "idle_percent". */
struct extra {
	const char *name;
	double value;
};

/* One contender at one pair of offsets, and what it has measured. Rank 0's is reported. */
struct series {
	struct buffers buffers;
	struct offsets offsets;
	unsigned int contender;
	uint64_t steps; /* in a sample */
	const char *path; /* null if the library does not tell */
	double ns[SAMPLES]; /* the time of one operation */
	struct extra extras[2];
};

/* One test at one size. Sample i of every series is taken before sample i + 1 of any. */
struct row {
	const struct test *test;
	unsigned int samples;
	unsigned int contenders;
	unsigned int count; /* of series: the contenders at the first offsets, then at the next */
	struct series series[OFFSET_PAIRS * CONTENDERS_MAX];
	double line_ns[2]; /* before and after: it shows where a hypervisor has put the CPUs */
};

enum unit {
	UNIT_NS,
	UNIT_RATE,
	UNIT_BANDWIDTH,
};

enum {
	TEST_ALL_RANKS = 1 << 0, /* every rank measures, not just two */
	TEST_GETS = 1 << 1,
	TEST_PUTS = 1 << 2,
	TEST_REGION = TEST_GETS | TEST_PUTS, /* an atomic has both */
	TEST_POLLED = 1 << 3, /* the owner of the region makes progress */
	TEST_GROUP = 1 << 4,
	TEST_SLEEPS = 1 << 5,
	TEST_ACTIVE = 1 << 6,
	TEST_BURSTS = 1 << 7, /* BURST blocks, which the origin has for each other rank */
	TEST_BLOCK_A_RANK = 1 << 8,
	TEST_STRIDED = 1 << 9, /* the size is that of one block in many */
	TEST_WORDS = 1 << 10, /* sizes and offsets are multiples of 8 */
	TEST_ONE_SIZE = 1 << 11, /* sweep_end is the only one */
	TEST_ALONE = 1 << 12, /* it needs ranks that have done nothing else, and has no steps */
};

/* Every rank's part in one step of a test. Returns how many operations that is. */
typedef uint64_t step_fn(struct buffers *buffers);
typedef void series_fn(const struct test *test, struct series *series);

struct test {
	const char *name;
	step_fn *step;
	enum unit unit;
	unsigned int flags;
	uint64_t sweep_end;
	const char *summary;
	series_fn *before, *after; /* the samples; optional */
};

struct bench {
	const struct test *tests[LIST_MAX];
	unsigned int test_count;
	uint64_t sizes[LIST_MAX];
	unsigned int size_count; /* 0 for a sweep */
	unsigned int samples;
	unsigned int line_ns; /* measure only while the CPUs are about so far apart, unless 0 */
	const char *path; /* null leaves it to the settings */
	const char *conduit; /* or null */
	bool path_is_forced; /* so show that it works, even in a test that may not take it */
	enum memory memory; /* MEMORY_KINDS until chosen, which means malloc */
	bool offsets;
	bool bare;
	bool json;
	struct plan plan;
	/* In the origin, takes each result. */
	void (*report)(const struct bench *bench, const struct row *row);
	void *report_arg;
};

step_fn step_active_latency, step_active_rate;
step_fn step_ring, step_rate, step_bandwidth, step_exchange, step_strided_send, step_wake;
step_fn step_get, step_put, step_get_rate, step_put_rate, step_strided_put, step_atomic;
step_fn step_barrier, step_bcast, step_allreduce, step_reduce_scatter, step_allgather;
step_fn step_alltoall;
series_fn before_active, before_region, after_region, after_wake, measure_startup;

/* The tests that memtug and @peer, if there is one, can both run, and null after the last. */
const struct test *test_at(const struct transport *peer, size_t index);
const struct test *test_named(const struct transport *peer, const char *name);

/* The blocks that each of a rank's two buffers has. */
struct blocks test_blocks(const struct test *test, uint64_t size, unsigned int ranks, bool origin);

/* bench_main(), with @other taking turns with memtug unless it is null. */
enum status bench_main_beside(const struct transport *other, int argc, char **argv);

/* Runs every test of @bench at every size. */
enum status bench_run(struct bench *bench);

/* Warms up every series of the row, and takes their samples in turn. */
void sample_row(struct row *row);

/* The value that @percent of them lie below. */
double percentile(const double *values, unsigned int count, unsigned int percent);

/* That percentile of the time of @series over that of @base, sample by sample. */
double paired_ratio(const struct row *row, const struct series *series, const struct series *base,
		    unsigned int percent);

const char *unit_name(enum unit unit);
void bench_print(const struct bench *bench, const struct row *row);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* What a test of memtug bench is given, and what it hands back. */
#ifndef BENCH_H
#define BENCH_H

#include "transport.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

#define SAMPLES 101
#define LIST_MAX 32

/*
 * --line-ns accepts a cache line's crossing time within this factor of the one asked for.
 * tools/bench reads the value from this line.
 */
#define LINE_NS_FACTOR 1.6

/* A figure that a test reports besides its time, such as "read". */
struct extra {
	const char *name;
	double value;
};

/* What a test has measured. Rank 0's is reported. */
struct samples {
	const char *path; /* null if the library does not tell */
	unsigned int count; /* how many to take, at most SAMPLES */
	double ns[SAMPLES]; /* the time of one operation */
	struct extra extras[3];
	double line_ns[2]; /* before and after: it shows where a hypervisor has put the CPUs */
};

/* The measuring ranks call a test together, once for each size, with new buffers of that size. */
typedef void bench_fn(struct buffers *buffers, struct samples *samples);

enum unit {
	UNIT_NS,
	UNIT_RATE,
	UNIT_BANDWIDTH,
};

enum {
	TEST_ALL_RANKS = 1 << 0, /* every rank measures, not just two */
	TEST_REGION = 1 << 1,
	TEST_GROUP = 1 << 2,
	TEST_SLEEPS = 1 << 3,
	TEST_BURSTS = 1 << 4, /* the origin has its buffers once for each other rank */
	TEST_DOUBLES = 1 << 5,
	TEST_ONE_SIZE = 1 << 6, /* sweep_end is the only one */
	TEST_ALONE = 1 << 7, /* it needs ranks that have done nothing else */
};

struct test {
	const char *name;
	bench_fn *run;
	enum unit unit;
	unsigned int flags;
	unsigned int buffer_count;
	uint64_t sweep_end;
	const char *summary;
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
	bool json;
	struct plan plan;
	/* In the origin, takes each result. */
	void (*report)(const struct bench *bench, const struct test *test,
		       const struct buffers *buffers, const struct samples *samples);
	void *report_arg;
};

bench_fn bench_latency, bench_rate, bench_bandwidth, bench_exchange, bench_wake;
bench_fn bench_get, bench_put, bench_atomic;
bench_fn bench_barrier, bench_bcast, bench_allreduce, bench_startup;

/* The tests that this program's transport can run, and null after the last. */
const struct test *test_at(size_t index);
const struct test *test_named(const char *name);

/* Runs every test of @bench at every size. */
enum status bench_run(struct bench *bench);

const char *unit_name(enum unit unit);
void bench_print(const struct bench *bench, const struct test *test, const struct buffers *buffers,
		 const struct samples *samples);

/* Every rank's part in @count steps of a test. */
typedef void batch_fn(void *arg, uint64_t count);

/* A sample is the time of a batch, divided by its steps and the @operations in each. */
void sample_batches(struct rank *rank, batch_fn *batch, void *arg, unsigned int operations,
		    struct samples *samples);

/* Asking for the path may cost time, so this takes one more step to do it. */
void find_path(struct rank *rank, void *arg, batch_fn *batch, struct samples *samples);

/* Every rank's part in transfer number buffers->transfers. */
struct transfer {
	void (*prepare)(struct buffers *buffers);
	void (*move)(struct buffers *buffers);
	void (*check)(struct buffers *buffers);
};

/* A sample is one move, until all ranks are done. Returns the median ns with the check too. */
double sample_moves(struct buffers *buffers, const struct transfer *transfer,
		    struct samples *samples);

/* Whether so many @transfers since @start are enough of a warm-up. All ranks ask together. */
bool is_warm(struct buffers *buffers, unsigned int transfers, uint64_t start);

/* The value that @percent of them lie below. */
double percentile(const double *values, unsigned int count, unsigned int percent);

#endif

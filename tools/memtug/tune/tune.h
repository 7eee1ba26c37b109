/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings that memtug tune chooses, and what their values were measured to cost. */
#ifndef TUNE_H
#define TUNE_H

#include "bench/bench.h"

#define WAYS_MAX 4
#define SIZES_MAX 12
#define TESTS_MAX 2
#define ROUNDS_MAX 25
#define SETTING_MAX 32

enum knob_kind {
	ONE_OF, /* each way is a value */
	UP_TO, /* a threshold: the first way up to that size, the second above it */
	FROM, /* a threshold: the second way from that size */
};

struct knob {
	const char *name;
	enum knob_kind kind;
	const char *ways[WAYS_MAX]; /* values that take one way at every size */
	const char *tests[TESTS_MAX];
	struct {
		uint64_t first, last, factor;
	} sweep;
	const char *single_copy; /* a single_copy_threshold that lets this take effect, or null */
	enum memory memory;
	bool needs_module;
};

struct costs {
	const struct knob *knob;
	unsigned int ways;
	unsigned int sizes;
	uint64_t size[SIZES_MAX];
	double cost[WAYS_MAX][SIZES_MAX]; /* the time, against that of the mean way */
};

/* Fills in the rest of @costs from its knob, whose place in @settings is @index. */
enum status measure_costs(struct costs *costs, const char **settings, size_t index,
			  unsigned int rounds);

#endif

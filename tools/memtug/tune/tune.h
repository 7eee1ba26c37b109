/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings that memtug tune chooses, and what their values were measured to cost. */
#ifndef TUNE_H
#define TUNE_H

#include "bench/bench.h"

#define VARIANTS_MAX CONTENDERS_MAX
#define SIZES_MAX 12
#define TESTS_MAX 2
#define ROUNDS_MAX 25
#define SETTING_MAX 32
#define WITH_MAX 2
#define TUNABLES_MAX 16

enum tunable_kind {
	ONE_OF, /* each variant is a value */
	UP_TO, /* a threshold: the first variant up to that size, the second above it */
	FROM, /* a threshold: the second variant from that size */
};

struct tunable {
	const char *name;
	enum tunable_kind kind;
	const char *variants[VARIANTS_MAX]; /* values that take one variant at every size */
	const char *tests[TESTS_MAX];
	struct {
		uint64_t first, last, factor;
	} sweep;
	const char *with[WITH_MAX]; /* settings that let this one take effect, as "name=value" */
	enum memory memory;
	bool (*applies)(void); /* on this node; null if always */
};

struct costs {
	const struct tunable *tunable;
	unsigned int variants;
	unsigned int sizes;
	uint64_t size[SIZES_MAX];
	double cost[VARIANTS_MAX][SIZES_MAX]; /* the time, against that of the mean variant */
};

/* Fills in the rest of @costs from its tunable, whose place in @settings is @index. */
enum status measure_costs(struct costs *costs, const char *const *settings, size_t index,
			  unsigned int rounds);

#endif

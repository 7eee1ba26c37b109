// SPDX-License-Identifier: GPL-2.0
/* Every reduction, on random bits and awkward values, at odd lengths and alignments. */
#include "reduce_ops_check.h"

#define INPUTS 5
#define ROOM 1024 /* bytes: more than two unrolled steps of the widest vectors, and a tail */
#define BATCH 128

const struct reduce_kernels *half_stand_in;

static char inputs[INPUTS][ROOM + 8], wanted[2 * ROOM + 16], seen[2 * ROOM + 16];

static uint64_t next_random(void)
{
	static uint64_t state;
	uint64_t bits = state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	return bits ^ bits >> 27;
}

/* Zeroes, ones, the largest and the smallest, infinities and NaNs, all with either sign. */
static uint64_t edge_value(unsigned int width, enum memtug_type type)
{
	unsigned int bits = 8 * width;
	unsigned int fraction = type == MEMTUG_DOUBLE ? 52 :
				type == MEMTUG_FLOAT  ? 23 :
				type == MEMTUG_HALF   ? 10 :
							7;
	uint64_t top = (UINT64_MAX >> (65 - bits)), infinity = top >> fraction << fraction;
	uint64_t one = top >> (fraction + 1) << fraction, random = next_random();
	uint64_t values[] = { 0, 1, top, infinity, infinity - 1, infinity + 1, one, one + 1 };

	/* Most are any bits at all, or else near enough to 1 for their sums to be rounded. */
	if (random & 0x300)
		return random & 0x400 ? next_random() :
					one + next_random() % (UINT64_C(4) << fraction);
	return values[random >> 16 & 7] | (random >> 20 & 1) << (bits - 1);
}

static void fill_input(char *buffer, enum memtug_type type)
{
	unsigned int width = type_width(type);

	for (unsigned int at = 0; at < ROOM; at += width) {
		uint64_t value = edge_value(width, type);

		memcpy(buffer + at, &value, width);
	}
}

static bool is_nan(const char *element, enum memtug_type type)
{
	uint64_t bits = 0;

	memcpy(&bits, element, type_width(type));
	if (type == MEMTUG_DOUBLE)
		return bits << 1 > UINT64_C(0x7ff) << 53;
	if (type == MEMTUG_FLOAT)
		return (bits & 0x7fffffff) > 0x7f800000;
	return !type_is_integer(type) && (bits & 0x7fff) > (type == MEMTUG_HALF ? 0x7c00 : 0x7f80);
}

/* Which NaN comes out of a sum or a product is up to the CPU. */
static bool results_agree(const struct reduce_args *reduce, unsigned int skew)
{
	unsigned int width = type_width(reduce->to);
	bool any_nan = reduce->inputs > 1 && reduce->reduction <= MEMTUG_PRODUCT;

	for (unsigned int at = skew; any_nan && at < skew + reduce->count * width; at += width)
		if (is_nan(wanted + at, reduce->to) && is_nan(seen + at, reduce->to))
			memcpy(seen + at, wanted + at, width);
	return !memcmp(wanted, seen, sizeof(seen));
}

static void run_reference(struct reduce_args reduce)
{
	reduce_scalar(&reduce, 0);
	reduce.count = align_down(reduce.count, 16);
	if (half_stand_in && reduce.to == MEMTUG_HALF)
		half_stand_in->reduce(&reduce);
}

/* In place, the output is the last input. */
static bool kernel_agrees(const struct reduce_kernels *kernels, struct reduce_args *reduce,
			  unsigned int skew, bool in_place)
{
	const char *in[INPUTS];

	for (unsigned int i = 0; i < reduce->inputs; i++)
		in[i] = inputs[i] + skew;
	memset(wanted, 0x5a, sizeof(wanted));
	if (in_place)
		memcpy(wanted + skew, in[reduce->inputs - 1], ROOM);
	memcpy(seen, wanted, sizeof(seen));
	reduce->in = in;
	reduce->out = wanted + skew;
	run_reference(*reduce);
	if (in_place)
		in[reduce->inputs - 1] = seen + skew;
	reduce->out = seen + skew;
	/* A kernel that left all to the reference would agree with it too. */
	if (reduce->count >= 64 && reduce->count - kernels->reduce(reduce) >= 64)
		return false;
	if (in_place)
		memcpy(seen + skew, inputs[reduce->inputs - 1] + skew, ROOM);
	reduce_run(kernels, reduce);
	return results_agree(reduce, skew);
}

static bool type_agrees(const struct reduce_kernels *kernels, struct reduce_args *reduce)
{
	enum memtug_reduction last = type_is_integer(reduce->from) ? MEMTUG_XOR : MEMTUG_MAX;
	bool may_be_in_place = type_width(reduce->to) <= type_width(reduce->from);
	uint64_t most = ROOM / type_width(reduce->from);

	for (unsigned int trial = 0; trial < 2 * INPUTS; trial++) {
		for (unsigned int i = 0; i < INPUTS; i++)
			fill_input(inputs[i] + trial % 8, reduce->from);
		reduce->inputs = 1 + trial % INPUTS;
		reduce->count = trial < INPUTS ? most - trial : next_random() % most;
		for (reduce->reduction = MEMTUG_SUM; reduce->reduction <= last; reduce->reduction++)
			if (!kernel_agrees(kernels, reduce, trial % 8,
					   may_be_in_place && trial % 3 == 1))
				return false;
	}
	return true;
}

/* Widens every 16-bit value, and narrows the floats at and on both sides of every tie. */
static bool conversions_agree(const struct reduce_kernels *kernels, struct reduce_args *reduce,
			      enum memtug_type type)
{
	uint32_t tie = type == MEMTUG_HALF ? 0x1000 : 0x8000;

	*reduce = (struct reduce_args){ .inputs = 1, .count = BATCH };
	for (uint32_t first = 0; first <= UINT16_MAX; first += BATCH) {
		uint32_t floats[BATCH];

		for (unsigned int i = 0; i < BATCH; i++)
			memcpy(inputs[0] + 2 * i, &(uint16_t){ first + i }, 2);
		reduce->from = type;
		reduce->to = MEMTUG_FLOAT;
		if (!kernel_agrees(kernels, reduce, 0, false))
			return false;
		memcpy(floats, wanted, sizeof(floats));
		reduce->from = MEMTUG_FLOAT;
		reduce->to = type;
		for (uint32_t step = tie - 1; step <= tie + 1; step++) {
			for (unsigned int i = 0; i < BATCH; i++)
				memcpy(inputs[0] + 4 * i, &(uint32_t){ floats[i] + step }, 4);
			if (!kernel_agrees(kernels, reduce, 0, false))
				return false;
		}
	}
	return true;
}

bool kernels_agree(const struct reduce_kernels *kernels, struct reduce_args *bad)
{
	for (enum memtug_type type = 0; type < MEMTUG_OPAQUE; type++) {
		*bad = (struct reduce_args){ .from = type, .to = type };
		if (!type_agrees(kernels, bad))
			return false;
		if (!type_is_short_float(type))
			continue;
		*bad = (struct reduce_args){ .from = type, .to = MEMTUG_FLOAT };
		if (!type_agrees(kernels, bad))
			return false;
		*bad = (struct reduce_args){ .from = MEMTUG_FLOAT, .to = type };
		if (!type_agrees(kernels, bad) || !conversions_agree(kernels, bad, type))
			return false;
	}
	return true;
}

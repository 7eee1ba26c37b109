// SPDX-License-Identifier: GPL-2.0
/* Every reduction, on random bits and awkward values, at odd lengths and alignments. */
#include "reduce_ops_check.h"

#define INPUTS 5
#define ROOM 2304 /* bytes: enough for the kernels to align their stores */
#define BATCH 128

const struct reduce_kernels *half_stand_in;

static char inputs[INPUTS][ROOM + CACHE_LINE];
static _Alignas(CACHE_LINE) char wanted[4 * ROOM + 2 * CACHE_LINE], seen[sizeof(wanted)],
	copied[sizeof(wanted)];

static uint64_t next_random(void)
{
	static uint64_t state;
	uint64_t bits = state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	return bits ^ bits >> 27;
}

static unsigned int fraction_bits(enum memtug_type type)
{
	switch (type) {
	case MEMTUG_DOUBLE:
		return 52;
	case MEMTUG_FLOAT:
		return 23;
	case MEMTUG_HALF:
		return 10;
	case MEMTUG_FLOAT8_E4M3:
		return 3;
	case MEMTUG_FLOAT8_E5M2:
		return 2;
	default:
		return 7;
	}
}

/* Zeroes, ones, the largest and the smallest, infinities and NaNs, all with either sign. */
static uint64_t edge_value(unsigned int width, enum memtug_type type)
{
	unsigned int bits = 8 * width, fraction = fraction_bits(type);
	uint64_t top = (UINT64_MAX >> (65 - bits)), infinity = top >> fraction << fraction;
	uint64_t one = top >> (fraction + 1) << fraction, random = next_random();
	uint64_t values[] = { 0, 1, top, infinity, infinity - 1, infinity + 1, one, one + 1 };

	/* Most are any bits at all, or else near enough to 1 for their sums to be rounded. */
	if (random & 0x300)
		return random & 0x400 ? next_random() :
					one + next_random() % (UINT64_C(4) << fraction);
	return values[random >> 16 & 7] | (random >> 20 & 1) << (bits - 1);
}

static void fill_input(char *buffer, uint64_t count, enum memtug_type type)
{
	unsigned int width = type_width(type);

	for (unsigned int at = 0; at < count * width; at += width) {
		uint64_t value = edge_value(width, type);

		memcpy(buffer + at, &value, width);
	}
}

static void run_reference(const struct reduce_args *reduce)
{
	if (half_stand_in && reduce->to == MEMTUG_HALF)
		half_stand_in->reduce(reduce);
	else
		reduce_scalar(reduce);
}

/* Where the buffers lie, and which there are. */
struct layout {
	unsigned int skew; /* of the inputs and the output */
	bool in_place; /* the output is the last input */
	bool copies;
	unsigned int copy_skew;
};

static bool copy_agrees(const struct reduce_args *reduce, struct layout layout, size_t checked)
{
	memset(seen, 0x5a, checked);
	memcpy(seen + layout.copy_skew, wanted + layout.skew,
	       reduce->count * type_width(reduce->to));
	return !memcmp(seen, copied, checked);
}

static bool kernel_agrees(const struct reduce_kernels *kernels, struct reduce_args *reduce,
			  struct layout layout)
{
	size_t length = reduce->count * type_width(reduce->from);
	size_t checked = max_u64(length, reduce->count * type_width(reduce->to)) + 2 * CACHE_LINE;
	const char *in[INPUTS];

	for (unsigned int i = 0; i < reduce->inputs; i++)
		in[i] = inputs[i] + layout.skew;
	memset(wanted, 0x5a, checked);
	memset(copied, 0x5a, checked);
	if (layout.in_place)
		memcpy(wanted + layout.skew, in[reduce->inputs - 1], length);
	memcpy(seen, wanted, checked);
	reduce->in = in;
	reduce->out = wanted + layout.skew;
	reduce->copy = NULL;
	run_reference(reduce);
	if (layout.in_place)
		in[reduce->inputs - 1] = seen + layout.skew;
	reduce->out = seen + layout.skew;
	reduce->copy = layout.copies ? copied + layout.copy_skew : NULL;
	kernels->reduce(reduce);
	return !memcmp(wanted, seen, checked) &&
	       (!layout.copies || copy_agrees(reduce, layout, checked));
}

static bool type_agrees(const struct reduce_kernels *kernels, struct reduce_args *reduce)
{
	static const unsigned char skews[] = { 0, 16, 1, 8, 63, 4, 56, 2, 40, 7, 24 };
	uint64_t most = ROOM / type_width(reduce->from);

	for (unsigned int trial = 0; trial < 3 * INPUTS; trial++) {
		struct layout layout = {
			.skew = skews[trial % ARRAY_SIZE(skews)],
			.in_place = type_width(reduce->to) <= type_width(reduce->from) &&
				    trial % 3 == 1,
			.copies = trial % 4 < 3,
			.copy_skew = skews[trial / 2],
		};

		reduce->inputs = 1 + trial % INPUTS;
		reduce->count = trial < INPUTS ? most - trial :
						 next_random() % (most >> (1 + trial % 6));
		for (unsigned int i = 0; i < reduce->inputs; i++)
			fill_input(inputs[i] + layout.skew, reduce->count, reduce->from);
		reduce->stream_copy = trial % 2 == 0;
		reduce->divisor = trial % 4 * 3;
		for (reduce->reduction = 0; reduce->reduction <= MEMTUG_AVERAGE;
		     reduce->reduction++)
			if (reduction_is_builtin(reduce->reduction, reduce->from) &&
			    !kernel_agrees(kernels, reduce, layout))
				return false;
	}
	return true;
}

/* Widens every value, and narrows the floats at and on both sides of every normal tie. */
static bool conversions_agree(const struct reduce_kernels *kernels, struct reduce_args *reduce,
			      enum memtug_type type)
{
	uint32_t tie = 1u << (22 - fraction_bits(type)), width = type_width(type);

	/* Unlike a sum, a minimum keeps the bits of a NaN. */
	*reduce = (struct reduce_args){ .inputs = 1, .count = BATCH, .reduction = MEMTUG_MIN };
	for (uint32_t first = 0; first < 1u << 8 * width; first += BATCH) {
		uint32_t floats[BATCH];

		for (unsigned int i = 0; i < BATCH; i++)
			memcpy(inputs[0] + width * i, &(uint16_t){ first + i }, 2);
		reduce->from = type;
		reduce->to = MEMTUG_FLOAT;
		if (!kernel_agrees(kernels, reduce, (struct layout){ 0 }))
			return false;
		memcpy(floats, wanted, sizeof(floats));
		reduce->from = MEMTUG_FLOAT;
		reduce->to = type;
		for (uint32_t step = tie - 1; step <= tie + 1; step++) {
			for (unsigned int i = 0; i < BATCH; i++)
				memcpy(inputs[0] + 4 * i, &(uint32_t){ floats[i] + step }, 4);
			if (!kernel_agrees(kernels, reduce, (struct layout){ 0 }))
				return false;
		}
	}
	return true;
}

/* Every exponent, with the ties of subnormals and the least bit to either side of them. */
static bool float8_narrowing_agrees(const struct reduce_kernels *kernels,
				    struct reduce_args *reduce, enum memtug_type type)
{
	*reduce = (struct reduce_args){
		.inputs = 1, .count = 3 * 32, .from = MEMTUG_FLOAT, .to = type
	};
	for (uint32_t exponent = 0; exponent < 512; exponent++) {
		for (uint32_t i = 0; i < reduce->count; i++)
			memcpy(inputs[0] + 4 * i,
			       &(uint32_t){ (exponent << 23 | i / 3 << 18) + i % 3 - 1 }, 4);
		if (!kernel_agrees(kernels, reduce, (struct layout){ 0 }))
			return false;
	}
	return true;
}

bool kernels_agree(const struct reduce_kernels *kernels, struct reduce_args *bad)
{
	for (enum memtug_type type = 0; type <= MEMTUG_FLOAT8_E5M2; type++) {
		if (type == MEMTUG_OPAQUE)
			continue;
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
		if (type_is_float8(type) && !float8_narrowing_agrees(kernels, bad, type))
			return false;
	}
	return true;
}

// SPDX-License-Identifier: GPL-2.0
/* Reduction kernels against the scalar reference, and that against values worked out on paper. */
#include <math.h>

#include "reduce_ops_check.h"
#include "kselftest_harness.h"

FIXTURE(kernels){};

FIXTURE_VARIANT(kernels)
{
	const char *name;
};

FIXTURE_VARIANT_ADD(kernels, scalar){ "scalar" };
#ifdef __aarch64__
FIXTURE_VARIANT_ADD(kernels, neon){ "neon" };
#else
FIXTURE_VARIANT_ADD(kernels, avx2){ "avx2" };
FIXTURE_VARIANT_ADD(kernels, avx512){ "avx512" };
#endif

FIXTURE_SETUP(kernels)
{
}

FIXTURE_TEARDOWN(kernels)
{
}

TEST_F(kernels, agree_with_the_reference)
{
	const struct reduce_kernels *kernels = kernels_find(variant->name);
	struct reduce_args bad;

	if (!kernels)
		SKIP(return, "this CPU lacks %s", variant->name);
	EXPECT_TRUE(kernels_agree(kernels, &bad))
	TH_LOG("Type %d to %d, reduction %d, %u inputs, count %ju", bad.from, bad.to, bad.reduction,
	       bad.inputs, (uintmax_t)bad.count);
}

/* The magnitudes of an 8-bit float, in the order of their bits, from the format's definition. */
struct float8 {
	enum memtug_type type;
	unsigned int last; /* the bits that an overflow gives */
	float values[128];
};

static void float8_init(struct float8 *format, enum memtug_type type)
{
	unsigned int steps = type == MEMTUG_FLOAT8_E4M3 ? 8 : 4;
	float value = 0, spacing = type == MEMTUG_FLOAT8_E4M3 ? 0x1p-9f : 0x1p-16f;

	format->type = type;
	format->last = type == MEMTUG_FLOAT8_E4M3 ? 0x7e : 0x7c;
	for (unsigned int bits = 0; bits <= format->last; bits++) {
		format->values[bits] = value;
		if (bits >= 2 * steps && bits % steps == 0)
			spacing *= 2;
		value += spacing;
	}
}

static float float8_value(const struct float8 *format, unsigned int byte)
{
	unsigned int bits = byte & 0x7f;
	float value = bits > format->last ? NAN : format->values[bits];

	if (format->type == MEMTUG_FLOAT8_E5M2 && bits == format->last)
		value = INFINITY;
	return byte & 0x80 ? -value : value;
}

static unsigned int float8_nearest(const struct float8 *format, float value)
{
	float magnitude = signbit(value) ? -value : value;
	unsigned int bits = 0;

	for (unsigned int step = 64; step; step /= 2)
		if (bits + step <= format->last && format->values[bits + step] <= magnitude)
			bits += step;
	if (bits < format->last) {
		float tie = (format->values[bits] + format->values[bits + 1]) / 2;

		bits += magnitude > tie || (magnitude == tie && bits % 2);
	}
	return bits | (signbit(value) ? 0x80 : 0);
}

static unsigned int float8_result(const struct float8 *format, int reduction, unsigned int left,
				  unsigned int right)
{
	float a = float8_value(format, left), b = float8_value(format, right), result;

	if (!reduction_is_arithmetic(reduction)) {
		bool takes_right = isnan(b) || (reduction == MEMTUG_MIN ? b < a : a < b);

		return (takes_right ? right : left) | (isnan(a) || isnan(b) ? 0x7f : 0);
	}
	result = reduction == MEMTUG_PRODUCT ? a * b : a + b;
	if (reduction == MEMTUG_AVERAGE)
		result /= 2;
	return isnan(result) ? 0x7f : float8_nearest(format, result);
}

static void check_float8_pairs(struct __test_metadata *_metadata,
			       const struct reduce_kernels *kernels, const struct float8 *format,
			       int reduction)
{
	static unsigned char left[1 << 16], right[1 << 16], out[1 << 16];
	const char *in[2] = { (char *)left, (char *)right };

	for (unsigned int i = 0; i < sizeof(out); i++) {
		left[i] = i >> 8;
		right[i] = i;
	}
	reduce_run(kernels, &(struct reduce_args){ .out = out,
						   .in = in,
						   .inputs = 2,
						   .count = sizeof(out),
						   .from = format->type,
						   .to = format->type,
						   .reduction = reduction });
	for (unsigned int i = 0; i < sizeof(out); i++) {
		ASSERT_EQ(float8_result(format, reduction, left[i], right[i]), out[i])
		TH_LOG("Type %d, reduction %d, operands %#06x", format->type, reduction, i);
	}
}

TEST_F(kernels, give_the_nearest_8_bit_float_for_every_pair)
{
	const struct reduce_kernels *kernels = kernels_find(variant->name);
	struct float8 format;

	if (!kernels)
		SKIP(return, "this CPU lacks %s", variant->name);
	for (int type = MEMTUG_FLOAT8_E4M3; type <= MEMTUG_FLOAT8_E5M2; type++) {
		float8_init(&format, type);
		for (int reduction = 0; reduction <= MEMTUG_AVERAGE; reduction++)
			if (reduction_is_builtin(reduction, type))
				check_float8_pairs(_metadata, kernels, &format, reduction);
	}
}

static void add_bytes(void *left, const void *right, uint64_t count, void *arg)
{
	while (count--)
		((unsigned char *)left)[count] += ((const unsigned char *)right)[count];
}

TEST(a_users_function_fills_both_outputs)
{
	static char ones[3 * MEMTUG_WIDTH_MAX - 1], out[sizeof(ones)], copy[sizeof(ones)];
	const char *in[2] = { ones, ones };

	memset(ones, 1, sizeof(ones));
	reduce_run(kernels_find("auto"), &(struct reduce_args){ .out = out,
								.copy = copy,
								.in = in,
								.inputs = 2,
								.count = sizeof(ones),
								.reduction = MEMTUG_USER,
								.width = 1,
								.combine = add_bytes });
	for (size_t i = 0; i < sizeof(ones); i++)
		ASSERT_TRUE(out[i] == 2 && copy[i] == 2);
}

TEST(auto_is_the_first_that_the_cpu_can_run)
{
	const struct reduce_kernels *const *best = kernels_all;

	while (!(*best)->usable())
		best++;
	EXPECT_EQ(*best, kernels_find("auto"));
	EXPECT_STREQ("scalar", kernels_find("scalar")->name);
}

static uint64_t reduce_two(enum memtug_type from, enum memtug_type to, int reduction, const void *a,
			   const void *b)
{
	const char *in[2] = { a, b };
	uint64_t out = 0;
	struct reduce_args reduce = { .out = &out, .in = in, .inputs = b ? 2 : 1, .count = 1 };

	reduce.from = from;
	reduce.to = to;
	reduce.reduction = reduction;
	reduce_scalar(&reduce);
	return out;
}

static uint64_t narrow_float(enum memtug_type type, float value)
{
	return reduce_two(MEMTUG_FLOAT, type, MEMTUG_SUM, &value, NULL);
}

TEST(the_reference_rounds_to_nearest_even)
{
	EXPECT_EQ(0x3c00, narrow_float(MEMTUG_HALF, 1 + 0x1p-11f));
	EXPECT_EQ(0x3c02, narrow_float(MEMTUG_HALF, 1 + 0x3p-11f));
	EXPECT_EQ(0x7bff, narrow_float(MEMTUG_HALF, 65519));
	EXPECT_EQ(0xfc00, narrow_float(MEMTUG_HALF, -65520));
	EXPECT_EQ(0x0000, narrow_float(MEMTUG_HALF, 0x1p-25f));
	EXPECT_EQ(0x0001, narrow_float(MEMTUG_HALF, 0x1.1p-25f));
	EXPECT_EQ(0x0002, narrow_float(MEMTUG_HALF, 0x3p-25f));
	EXPECT_EQ(0x7e00, narrow_float(MEMTUG_HALF, NAN));
	EXPECT_EQ(0x3f80, narrow_float(MEMTUG_BFLOAT16, 1 + 0x1p-8f));
	EXPECT_EQ(0x3f82, narrow_float(MEMTUG_BFLOAT16, 1 + 0x3p-8f));
	EXPECT_EQ(0x7f80, narrow_float(MEMTUG_BFLOAT16, 0x1.ffp127f));
	EXPECT_EQ(0x7fc0, narrow_float(MEMTUG_BFLOAT16, NAN));
}

TEST(e4m3_saturates_and_e5m2_overflows)
{
	EXPECT_EQ(0x38, narrow_float(MEMTUG_FLOAT8_E4M3, 1));
	EXPECT_EQ(0x7d, narrow_float(MEMTUG_FLOAT8_E4M3, 431));
	EXPECT_EQ(0x7e, narrow_float(MEMTUG_FLOAT8_E4M3, 479));
	EXPECT_EQ(0xfe, narrow_float(MEMTUG_FLOAT8_E4M3, -INFINITY));
	EXPECT_EQ(0x7f, narrow_float(MEMTUG_FLOAT8_E4M3, NAN));
	EXPECT_EQ(0x3c, narrow_float(MEMTUG_FLOAT8_E5M2, 1));
	EXPECT_EQ(0x7b, narrow_float(MEMTUG_FLOAT8_E5M2, 61439));
	EXPECT_EQ(0xfc, narrow_float(MEMTUG_FLOAT8_E5M2, -61440));
	EXPECT_EQ(0x7f, narrow_float(MEMTUG_FLOAT8_E5M2, NAN));
}

TEST(the_reference_wraps_integers_and_keeps_nans)
{
	EXPECT_EQ(0x80, reduce_two(MEMTUG_INT8, MEMTUG_INT8, MEMTUG_SUM, "\x7f", "\x01"));
	EXPECT_EQ(0x80, reduce_two(MEMTUG_INT8, MEMTUG_INT8, MEMTUG_MIN, "\x7f", "\x80"));
	EXPECT_EQ(0x7f, reduce_two(MEMTUG_UINT8, MEMTUG_UINT8, MEMTUG_MIN, "\x7f", "\x80"));
	EXPECT_EQ(1,
		  reduce_two(MEMTUG_UINT16, MEMTUG_UINT16, MEMTUG_PRODUCT, "\xff\xff", "\xff\xff"));
	for (int reduction = MEMTUG_MIN; reduction <= MEMTUG_MAX; reduction++) {
		float one = 1, nan = NAN;

		EXPECT_EQ(0x7fc00000,
			  reduce_two(MEMTUG_FLOAT, MEMTUG_FLOAT, reduction, &one, &nan));
		EXPECT_EQ(0x7fc00000,
			  reduce_two(MEMTUG_FLOAT, MEMTUG_FLOAT, reduction, &nan, &one));
	}
}

TEST_HARNESS_MAIN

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
	reduce_scalar(&reduce, 0);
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

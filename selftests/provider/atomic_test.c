// SPDX-License-Identifier: GPL-2.0
/* Atomics. A changes B's memory, which with the module and with trust it can map. */
#include <complex.h>

#include "harness.h"

#define KEY 0x1234567890

PAIR_FIXTURE(atomics);

/* Runs @op on the element at @offset, and checks that it ends with the positive @err. */
static void fetch(struct test_ep *tep, enum fi_datatype type, enum fi_op op, uint64_t offset,
		  const void *operand, const void *compare, void *old, int err)
{
	if (op >= FI_CSWAP)
		MUST(fi_compare_atomic(tep->ep, operand, 1, NULL, compare, NULL, old, NULL, PEER,
				       offset, KEY, type, op, NULL));
	else
		MUST(fi_fetch_atomic(tep->ep, operand, 1, NULL, old, NULL, PEER, offset, KEY, type,
				     op, NULL));
	test_ep_expect(tep, NULL, err);
}

/* What each operation makes of @before, with the operand 10, on the first so many kinds of type. */
enum {
	INTEGERS = 1,
	REALS,
	COMPLEXES
};
static const struct outcome {
	enum fi_op op;
	int kinds, before, compare, after;
} outcomes[] = {
	{ FI_MIN, REALS, 12, 0, 10 },		{ FI_MIN, REALS, 3, 0, 3 },
	{ FI_MAX, REALS, 12, 0, 12 },		{ FI_MAX, REALS, 3, 0, 10 },
	{ FI_SUM, COMPLEXES, 12, 0, 22 },	{ FI_PROD, COMPLEXES, 12, 0, 120 },
	{ FI_LOR, COMPLEXES, 0, 0, 1 },		{ FI_LAND, COMPLEXES, 0, 0, 0 },
	{ FI_LAND, COMPLEXES, 5, 0, 1 },	{ FI_LXOR, COMPLEXES, 12, 0, 0 },
	{ FI_LXOR, COMPLEXES, 0, 0, 1 },	{ FI_BOR, INTEGERS, 12, 0, 14 },
	{ FI_BAND, INTEGERS, 12, 0, 8 },	{ FI_BXOR, INTEGERS, 12, 0, 6 },
	{ FI_ATOMIC_READ, COMPLEXES, 7, 0, 7 }, { FI_ATOMIC_WRITE, COMPLEXES, 7, 0, 10 },
	{ FI_CSWAP, COMPLEXES, 7, 7, 10 },	{ FI_CSWAP, COMPLEXES, 7, 8, 7 },
	{ FI_CSWAP_NE, COMPLEXES, 7, 7, 7 },	{ FI_CSWAP_NE, COMPLEXES, 7, 8, 10 },
	{ FI_CSWAP_LE, REALS, 7, 7, 10 },	{ FI_CSWAP_LE, REALS, 7, 8, 7 },
	{ FI_CSWAP_LT, REALS, 7, 7, 7 },	{ FI_CSWAP_LT, REALS, 7, 6, 10 },
	{ FI_CSWAP_GE, REALS, 7, 7, 10 },	{ FI_CSWAP_GE, REALS, 7, 6, 7 },
	{ FI_CSWAP_GT, REALS, 7, 7, 7 },	{ FI_CSWAP_GT, REALS, 7, 8, 10 },
	{ FI_MSWAP, INTEGERS, 21, 6, 19 },
};

static bool is_valid(struct test_ep *tep, enum fi_datatype type, enum fi_op op)
{
	size_t count;

	return op >= FI_CSWAP ? !fi_compare_atomicvalid(tep->ep, type, op, &count) :
				!fi_fetch_atomicvalid(tep->ep, type, op, &count);
}

/* At an aligned place and at an odd one, with guards around the element. */
#define CHECK_TYPE(id, type, kind)                                                                \
	for (size_t i = 0; i < 2 * ARRAY_SIZE(outcomes); i++) {                                   \
		const struct outcome *outcome = &outcomes[i / 2];                                 \
		type value = outcome->before, operand = 10, compare = outcome->compare, old = 99; \
		size_t at = 32 + i % 2;                                                           \
		CHECK_EQ(kind <= outcome->kinds, is_valid(A, id, outcome->op));                   \
		if (kind > outcome->kinds)                                                        \
			continue;                                                                 \
		memset(memory, '.', sizeof(memory));                                              \
		memcpy(memory + at, &value, sizeof(value));                                       \
		fetch(A, id, outcome->op, at, &operand, &compare, &old, 0);                       \
		memcpy(&value, memory + at, sizeof(value));                                       \
		CHECK(old == (type)outcome->before && value == (type)outcome->after);             \
		CHECK(memory[at - 1] == '.' && memory[at + sizeof(value)] == '.');                \
	}

TEST_F(atomics, every_operation_works_on_every_type_that_defines_it)
{
	_Alignas(32) char memory[96];
	struct fid_mr *mr;

	setenv("MEMTUG_TRUST", "user", 1);
	test_ep_pair(A, B);
	mr = test_ep_register(B, memory, sizeof(memory), READ_WRITE, KEY);
	CHECK_TYPE(FI_INT8, int8_t, INTEGERS)
	CHECK_TYPE(FI_UINT8, uint8_t, INTEGERS)
	CHECK_TYPE(FI_INT16, int16_t, INTEGERS)
	CHECK_TYPE(FI_UINT16, uint16_t, INTEGERS)
	CHECK_TYPE(FI_INT32, int32_t, INTEGERS)
	CHECK_TYPE(FI_UINT32, uint32_t, INTEGERS)
	CHECK_TYPE(FI_INT64, int64_t, INTEGERS)
	CHECK_TYPE(FI_UINT64, uint64_t, INTEGERS)
	CHECK_TYPE(FI_LONG_DOUBLE_COMPLEX + 1, __int128, INTEGERS)
	CHECK_TYPE(FI_LONG_DOUBLE_COMPLEX + 2, __uint128_t, INTEGERS)
	CHECK_TYPE(FI_FLOAT, float, REALS)
	CHECK_TYPE(FI_DOUBLE, double, REALS)
	CHECK_TYPE(FI_LONG_DOUBLE, long double, REALS)
	CHECK_TYPE(FI_FLOAT_COMPLEX, float complex, COMPLEXES)
	CHECK_TYPE(FI_DOUBLE_COMPLEX, double complex, COMPLEXES)
	CHECK_TYPE(FI_LONG_DOUBLE_COMPLEX, long double complex, COMPLEXES)
	MUST(fi_close(&mr->fid));
}

TEST_F(atomics, signs_wrapping_and_imaginary_parts_count)
{
	struct {
		int32_t integer[2];

		double complex number;
	} memory = { { -1, INT32_MAX }, 1 + 2 * I }, old;
	struct fid_mr *mr;

	test_ep_pair(A, B);
	mr = test_ep_register(B, &memory, sizeof(memory), READ_WRITE, KEY);
	fetch(A, FI_UINT32, FI_MAX, 0, &(uint32_t){ 5 }, NULL, &old, 0);
	EXPECT_EQ(-1, memory.integer[0]);
	fetch(A, FI_INT32, FI_MAX, 0, &(int32_t){ 5 }, NULL, &old, 0);
	EXPECT_EQ(5, memory.integer[0]);
	fetch(A, FI_INT32, FI_PROD, 4, &(int32_t){ 2 }, NULL, &old, 0);
	EXPECT_EQ(-2, memory.integer[1]);
	fetch(A, FI_DOUBLE_COMPLEX, FI_PROD, 8, &(double complex){ I }, NULL, &old, 0);
	EXPECT_TRUE(memory.number == -2 + I);
	MUST(fi_close(&mr->fid));
}

/* With the module, an addition could go through the mapping while a product is on its way. */
TEST_F(atomics, they_take_effect_in_the_order_of_their_calls)
{
	uint64_t word = 1, expected = 1, one = 1, three = 3, old[64];
	struct fid_mr *mr;

	setenv("MEMTUG_TRUST", "user", 1);
	test_ep_pair(A, B);
	mr = test_ep_register(B, &word, sizeof(word), READ_WRITE, KEY);
	fetch(A, FI_UINT64, FI_ATOMIC_READ, 0, NULL, NULL, old, 0);
	for (size_t i = 0; i < ARRAY_SIZE(old); i++)
		MUST(fi_fetch_atomic(A->ep, i % 2 ? &three : &one, 1, NULL, &old[i], NULL, PEER, 0,
				     KEY, FI_UINT64, i % 2 ? FI_PROD : FI_SUM, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(old); i++) {
		test_ep_expect(A, NULL, 0);
		ASSERT_EQ(expected, old[i]);
		expected = i % 2 ? expected * 3 : expected + 1;
	}
	EXPECT_EQ(expected, word);
	MUST(fi_close(&mr->fid));
}

TEST_F(atomics, on_a_mapped_region_a_sum_needs_nothing_of_the_owner)
{
	uint32_t words[2] = { 5, 6 }, ones[2] = { 1, 1 }, old[2];
	struct fid_mr *mr;

	if (access("/dev/memtug", R_OK | W_OK))
		SKIP(return, "needs the module");
	setenv("MEMTUG_TRUST", "user", 1);
	setenv("MEMTUG_PATHS", "mapped", 1);
	test_ep_pair(A, B);
	mr = test_ep_register(B, words, sizeof(words), READ_WRITE, KEY);
	fetch(A, FI_UINT32, FI_SUM, 0, ones, NULL, old, 0);
	A->other = NULL;
	MUST(fi_fetch_atomic(A->ep, ones, 2, NULL, old, NULL, PEER, 0, KEY, FI_UINT32, FI_SUM,
			     NULL));
	test_ep_expect(A, NULL, 0);
	EXPECT_TRUE(old[0] == 6 && old[1] == 6 && words[0] == 7 && words[1] == 7);
	MUST(fi_close(&mr->fid));
}

TEST_F(atomics, the_longest_goes_through_a_small_ring_and_into_several_buffers)
{
	uint32_t memory[1024], values[1024], expected[1024], old[1024];
	struct fi_ioc results[] = { { old + 1000, 24 }, { old, 1000 } };
	struct fid_mr *mr;

	setenv("MEMTUG_EAGER_THRESHOLD", "1K", 1);
	for (uint32_t i = 0; i < 1024; i++) {
		memory[i] = i;
		values[i] = ~i;
		expected[i] = i & ~1u;
	}
	test_ep_pair(A, B);
	mr = test_ep_register(B, memory, sizeof(memory), READ_WRITE, KEY);
	MUST(fi_compare_atomicv(A->ep, &(struct fi_ioc){ values, 1024 }, NULL, 1,
				&(struct fi_ioc){ expected, 1024 }, NULL, 1, results, NULL, 2, PEER,
				0, KEY, FI_UINT32, FI_CSWAP, NULL));
	EXPECT_EQ(FI_ATOMIC | FI_READ, test_ep_expect(A, NULL, 0).flags);
	for (uint32_t i = 0; i < 1024; i++)
		ASSERT_TRUE(memory[i] == (i % 2 ? i : ~i) && old[(i + 1000) % 1024] == i);
	MUST(fi_close(&mr->fid));
}

TEST_F(atomics, a_refused_one_changes_nothing_and_a_key_can_be_used_again)
{
	const int64_t values[2] = { 1, 2 };
	int64_t memory[3] = { 7, 8, 9 }, old;
	struct fid_mr *mr;
	size_t count;

	setenv("MEMTUG_TRUST", "user", 1);
	test_ep_pair(A, B);
	mr = test_ep_register(B, memory, 16, FI_REMOTE_WRITE, KEY);
	MUST(fi_atomic(A->ep, values, 1, NULL, PEER, 0, KEY, FI_INT64, FI_SUM, NULL));
	EXPECT_EQ(FI_ATOMIC | FI_WRITE, test_ep_expect(A, NULL, 0).flags);
	MUST(fi_atomic(A->ep, values, 2, NULL, PEER, 8, KEY, FI_INT64, FI_SUM, NULL));
	test_ep_expect(A, NULL, FI_EACCES);
	MUST(fi_inject_atomic(A->ep, values, 1, PEER, UINT64_MAX - 7, KEY, FI_INT64, FI_MAX));
	test_ep_expect(A, NULL, FI_EACCES);
	fetch(A, FI_INT64, FI_SUM, 0, values, NULL, &old, FI_EACCES);
	EXPECT_EQ(-FI_EOPNOTSUPP,
		  fi_inject_atomic(A->ep, values, 1, PEER, 0, KEY, FI_DOUBLE, FI_BOR));
	EXPECT_EQ(-FI_EOPNOTSUPP, fi_atomicvalid(A->ep, FI_INT64, FI_CSWAP, &count));
	MUST(fi_atomicvalid(A->ep, FI_INT64, FI_SUM, &count));
	EXPECT_EQ(-FI_EMSGSIZE,
		  fi_atomic(A->ep, values, count + 1, NULL, PEER, 0, KEY, FI_INT64, FI_SUM, NULL));
	MUST(fi_close(&mr->fid));
	fetch(A, FI_INT64, FI_SUM, 0, values, NULL, &old, FI_EKEYREJECTED);

	mr = test_ep_register(B, memory + 2, 8, FI_REMOTE_READ, KEY);
	fetch(A, FI_INT64, FI_SUM, 0, values, NULL, &old, FI_EACCES);
	fetch(A, FI_INT64, FI_ATOMIC_READ, 0, NULL, NULL, &old, 0);
	EXPECT_TRUE(old == 9 && memory[0] == 8 && memory[1] == 8 && memory[2] == 9);
	MUST(fi_close(&mr->fid));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: BSD-2-Clause
/*
 * An aligned element of up to 8 bytes is changed by the CPU's compare-and-swap, so that it is atomic
 * against peers that have the memory mapped. Only this file changes any other, under one lock for the
 * process, since several domains may have registered the same memory.
 */
#include <pthread.h>

#include "atomic_apply.h"

/* Older headers lack these names. */
#define TYPE_INT128 (FI_LONG_DOUBLE_COMPLEX + 1)
#define TYPE_UINT128 (FI_LONG_DOUBLE_COMPLEX + 2)

#define OP(name) (1u << FI_##name)
#define COMPLEX_OPS                                                                                \
	(OP(SUM) | OP(PROD) | OP(LOR) | OP(LAND) | OP(LXOR) | OP(ATOMIC_READ) | OP(ATOMIC_WRITE) | \
	 OP(CSWAP) | OP(CSWAP_NE))
#define REAL_OPS                                                                        \
	(COMPLEX_OPS | OP(MIN) | OP(MAX) | OP(CSWAP_LE) | OP(CSWAP_LT) | OP(CSWAP_GE) | \
	 OP(CSWAP_GT))
#define INTEGER_OPS (REAL_OPS | OP(BOR) | OP(BAND) | OP(BXOR) | OP(MSWAP))

/* What each operation makes of x, given the operand y and z to compare with. They form one chain. */
/* clang-format off */
#define RESULT(name, value) op == FI_##name ? (__typeof__(x))(value) :

#define COMMON_RESULTS						\
	RESULT(LOR, x || y)					\
	RESULT(LAND, x && y)					\
	RESULT(LXOR, !x != !y)					\
	RESULT(ATOMIC_WRITE, y)					\
	RESULT(CSWAP, z == x ? y : x)				\
	RESULT(CSWAP_NE, z != x ? y : x)
#define ORDERED_RESULTS						\
	RESULT(MIN, y < x ? y : x)				\
	RESULT(MAX, y > x ? y : x)				\
	RESULT(CSWAP_LE, z <= x ? y : x)			\
	RESULT(CSWAP_LT, z < x ? y : x)				\
	RESULT(CSWAP_GE, z >= x ? y : x)			\
	RESULT(CSWAP_GT, z > x ? y : x)
#define COMPLEX_RESULTS COMMON_RESULTS				\
	RESULT(SUM, x + y)					\
	RESULT(PROD, x * y)
#define REAL_RESULTS COMPLEX_RESULTS ORDERED_RESULTS
#define INTEGER_RESULTS COMMON_RESULTS ORDERED_RESULTS		\
	RESULT(SUM, ((void)__builtin_add_overflow(x, y, &z), z))	\
	RESULT(PROD, ((void)__builtin_mul_overflow(x, y, &z), z))	\
	RESULT(BOR, x | y)					\
	RESULT(BAND, x & y)					\
	RESULT(BXOR, x ^ y)					\
	RESULT(MSWAP, (y & z) | (x & ~z))

#ifdef __SIZEOF_INT128__
#define WIDE_TYPES(X)						\
	X(TYPE_INT128, __int128_t, INTEGER)			\
	X(TYPE_UINT128, __uint128_t, INTEGER)
#else
#define WIDE_TYPES(...)
#endif

#define TYPES(X)							\
	X(FI_INT8, int8_t, INTEGER)					\
	X(FI_UINT8, uint8_t, INTEGER)					\
	X(FI_INT16, int16_t, INTEGER)					\
	X(FI_UINT16, uint16_t, INTEGER)					\
	X(FI_INT32, int32_t, INTEGER)					\
	X(FI_UINT32, uint32_t, INTEGER)					\
	X(FI_INT64, int64_t, INTEGER)					\
	X(FI_UINT64, uint64_t, INTEGER)					\
	X(FI_FLOAT, float, REAL)					\
	X(FI_DOUBLE, double, REAL)					\
	X(FI_LONG_DOUBLE, long double, REAL)				\
	X(FI_FLOAT_COMPLEX, float _Complex, COMPLEX)			\
	X(FI_DOUBLE_COMPLEX, double _Complex, COMPLEX)			\
	X(FI_LONG_DOUBLE_COMPLEX, long double _Complex, COMPLEX)	\
	WIDE_TYPES(X)
/* clang-format on */

typedef void combine_fn(unsigned int op, void *value, const void *operand, const void *compare);

#define DEFINE_COMBINE(id, type, kind)                                              \
	static void combine_##id(unsigned int op, void *value, const void *operand, \
				 const void *compare)                               \
	{                                                                           \
		type x, y, z;                                                       \
		memcpy(&x, value, sizeof(x));                                       \
		memcpy(&y, operand, sizeof(y));                                     \
		memcpy(&z, compare, sizeof(z));                                     \
		x = kind##_RESULTS x;                                               \
		memcpy(value, &x, sizeof(x));                                       \
	}
TYPES(DEFINE_COMBINE)

/* clang-format off */
#define DESCRIBE_TYPE(id, type, kind) \
	[id] = { combine_##id, sizeof(type), kind##_OPS },
/* clang-format on */
static const struct {
	combine_fn *combine;
	unsigned int width;
	unsigned int ops;
} types[] = { TYPES(DESCRIBE_TYPE) };

size_t atomic_width(unsigned int type, unsigned int op)
{
	if (type >= ARRAY_SIZE(types) || op > FI_MSWAP || !(types[type].ops & 1u << op))
		return 0;
	return types[type].width;
}

/* A read must not write: the memory may be read-only. */
#define APPLY_TO_WORD(word)                                                                 \
	do {                                                                                \
		word before = __atomic_load_n((word *)target, __ATOMIC_SEQ_CST), after;     \
		do {                                                                        \
			after = before;                                                     \
			combine(op, &after, operand, compare);                              \
		} while (op != FI_ATOMIC_READ &&                                            \
			 !__atomic_compare_exchange_n((word *)target, &before, after, true, \
						      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)); \
		memcpy(old, &before, sizeof(before));                                       \
	} while (0)

void atomic_apply(unsigned int type, unsigned int op, void *target, const void *operand,
		  const void *compare, void *old)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	combine_fn *combine = types[type].combine;
	size_t width = types[type].width;

	switch ((uintptr_t)target % width ? 0 : width) {
	case sizeof(uint8_t):
		APPLY_TO_WORD(uint8_t);
		break;
	case sizeof(uint16_t):
		APPLY_TO_WORD(uint16_t);
		break;
	case sizeof(uint32_t):
		APPLY_TO_WORD(uint32_t);
		break;
	case sizeof(uint64_t):
		APPLY_TO_WORD(uint64_t);
		break;
	default:
		pthread_mutex_lock(&lock);
		memcpy(old, target, width);
		if (op != FI_ATOMIC_READ)
			combine(op, target, operand, compare);
		pthread_mutex_unlock(&lock);
	}
}

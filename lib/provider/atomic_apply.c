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

/* The cases of a switch on the operation. They change x, given the operand y and z to compare with. */
/* clang-format off */
#define COMMON_CASES						\
	case FI_LOR: x = x || y; break;				\
	case FI_LAND: x = x && y; break;			\
	case FI_LXOR: x = !x != !y; break;			\
	case FI_ATOMIC_WRITE: x = y; break;			\
	case FI_CSWAP: x = z == x ? y : x; break;		\
	case FI_CSWAP_NE: x = z != x ? y : x; break;
#define ORDERED_CASES						\
	case FI_MIN: x = y < x ? y : x; break;			\
	case FI_MAX: x = y > x ? y : x; break;			\
	case FI_CSWAP_LE: x = z <= x ? y : x; break;		\
	case FI_CSWAP_LT: x = z < x ? y : x; break;		\
	case FI_CSWAP_GE: x = z >= x ? y : x; break;		\
	case FI_CSWAP_GT: x = z > x ? y : x; break;
#define COMPLEX_CASES COMMON_CASES				\
	case FI_SUM: x += y; break;				\
	case FI_PROD: x *= y; break;
#define REAL_CASES COMPLEX_CASES ORDERED_CASES
#define INTEGER_CASES COMMON_CASES ORDERED_CASES		\
	case FI_SUM: __builtin_add_overflow(x, y, &x); break;	\
	case FI_PROD: __builtin_mul_overflow(x, y, &x); break;	\
	case FI_BOR: x |= y; break;				\
	case FI_BAND: x &= y; break;				\
	case FI_BXOR: x ^= y; break;				\
	case FI_MSWAP: x = (y & z) | (x & ~z); break;

#ifdef __SIZEOF_INT128__
#define WIDE_TYPES(X)						\
	X(TYPE_INT128, int128, __int128, INTEGER)		\
	X(TYPE_UINT128, uint128, unsigned __int128, INTEGER)
#else
#define WIDE_TYPES(X)
#endif

#define TYPES(X)								\
	X(FI_INT8, int8, int8_t, INTEGER)					\
	X(FI_UINT8, uint8, uint8_t, INTEGER)					\
	X(FI_INT16, int16, int16_t, INTEGER)					\
	X(FI_UINT16, uint16, uint16_t, INTEGER)					\
	X(FI_INT32, int32, int32_t, INTEGER)					\
	X(FI_UINT32, uint32, uint32_t, INTEGER)					\
	X(FI_INT64, int64, int64_t, INTEGER)					\
	X(FI_UINT64, uint64, uint64_t, INTEGER)					\
	X(FI_FLOAT, float, float, REAL)						\
	X(FI_DOUBLE, double, double, REAL)					\
	X(FI_LONG_DOUBLE, long_double, long double, REAL)			\
	X(FI_FLOAT_COMPLEX, float_complex, float _Complex, COMPLEX)		\
	X(FI_DOUBLE_COMPLEX, double_complex, double _Complex, COMPLEX)		\
	X(FI_LONG_DOUBLE_COMPLEX, long_complex, long double _Complex, COMPLEX)	\
	WIDE_TYPES(X)
/* clang-format on */

typedef void combine_fn(unsigned int op, void *value, const void *operand, const void *compare);

#define DEFINE_COMBINE(id, name, type, kind)                                          \
	static void combine_##name(unsigned int op, void *value, const void *operand, \
				   const void *compare)                               \
	{                                                                             \
		type x, y, z;                                                         \
                                                                                      \
		memcpy(&x, value, sizeof(x));                                         \
		memcpy(&y, operand, sizeof(y));                                       \
		memcpy(&z, compare, sizeof(z));                                       \
		switch (op) {                                                         \
			kind##_CASES                                                  \
		}                                                                     \
		memcpy(value, &x, sizeof(x));                                         \
	}
TYPES(DEFINE_COMBINE)

#define DESCRIBE_TYPE(id, name, type, kind) [id] = { combine_##name, sizeof(type), kind##_OPS },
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
                                                                                            \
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

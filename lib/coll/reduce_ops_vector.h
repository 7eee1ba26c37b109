/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The vector kernels, written once in the compiler's vector types.
 *
 * The file for an instruction set defines VECTOR_BYTES and the attribute VECTOR_TARGET, includes
 * this, and then defines the two conversions of halves. Types and reductions are constants by the
 * time that they reach a loop, so each pair gets a loop of its own with no choice left in it.
 */
#ifndef COLL_REDUCE_OPS_VECTOR_H
#define COLL_REDUCE_OPS_VECTOR_H

#include "coll/reduce_ops.h"

/* What lets a file be checked on its own. */
#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#endif

#define vector_inline force_inline VECTOR_TARGET
#define vector_of(type) type __attribute__((__vector_size__(VECTOR_BYTES)))

#define UNROLL 4

typedef vector_of(uint8_t) u8_v;
typedef vector_of(int8_t) s8_v;
typedef vector_of(uint16_t) u16_v;
typedef vector_of(int16_t) s16_v;
typedef vector_of(uint32_t) u32_v;
typedef vector_of(int32_t) s32_v;
typedef vector_of(uint64_t) u64_v;
typedef vector_of(int64_t) s64_v;
typedef vector_of(float) f32_v;
typedef vector_of(double) f64_v;
typedef uint16_t short_v __attribute__((__vector_size__(VECTOR_BYTES / 2)));

static vector_inline f32_v widen_halves(short_v halves);
static vector_inline short_v narrow_halves(f32_v floats);

static vector_inline short_v narrow_bfloats(f32_v floats)
{
	u32_v bits = (u32_v)floats;
	u32_v nan = (u32_v)((s32_v)(bits & 0x7fffffff) > 0x7f800000);
	u32_v rounded = bits + 0x7fff + (bits >> 16 & 1);

	return __builtin_convertvector((((bits | 0x400000) & nan) | (rounded & ~nan)) >> 16,
				       short_v);
}

static vector_inline u64_v vector_load(const char *from, enum memtug_type type)
{
	short_v shorts;
	u64_v vector;

	if (!type_is_short_float(type)) {
		memcpy(&vector, from, sizeof(vector));
		return vector;
	}
	memcpy(&shorts, from, sizeof(shorts));
	if (type == MEMTUG_HALF)
		return (u64_v)widen_halves(shorts);
	return (u64_v)(__builtin_convertvector(shorts, u32_v) << 16);
}

static vector_inline void vector_store(char *to, u64_v vector, enum memtug_type type)
{
	short_v shorts;

	if (!type_is_short_float(type)) {
		memcpy(to, &vector, sizeof(vector));
		return;
	}
	shorts = type == MEMTUG_HALF ? narrow_halves((f32_v)vector) : narrow_bfloats((f32_v)vector);
	memcpy(to, &shorts, sizeof(shorts));
}

/* Applies an arithmetic or comparing operator to two vectors, as the elements of @kind. */
#define AS(kind, a, sign, b) ((u64_v)((kind)(a)sign(kind)(b)))

static vector_inline u64_v vector_arithmetic(u64_v a, u64_v b, enum memtug_type type, bool sum)
{
	if (type == MEMTUG_DOUBLE)
		return sum ? AS(f64_v, a, +, b) : AS(f64_v, a, *, b);
	if (!type_is_integer(type))
		return sum ? AS(f32_v, a, +, b) : AS(f32_v, a, *, b);
	switch (type_width(type)) {
	case 1:
		return sum ? AS(u8_v, a, +, b) : AS(u8_v, a, *, b);
	case 2:
		return sum ? AS(u16_v, a, +, b) : AS(u16_v, a, *, b);
	case 4:
		return sum ? AS(u32_v, a, +, b) : AS(u32_v, a, *, b);
	default:
		return sum ? a + b : a * b;
	}
}

static vector_inline u64_v vector_less(u64_v a, u64_v b, enum memtug_type type)
{
	switch (type) {
	case MEMTUG_UINT8:
		return AS(u8_v, a, <, b);
	case MEMTUG_INT8:
		return AS(s8_v, a, <, b);
	case MEMTUG_UINT16:
		return AS(u16_v, a, <, b);
	case MEMTUG_INT16:
		return AS(s16_v, a, <, b);
	case MEMTUG_UINT32:
		return AS(u32_v, a, <, b);
	case MEMTUG_INT32:
		return AS(s32_v, a, <, b);
	case MEMTUG_UINT64:
		return AS(u64_v, a, <, b);
	case MEMTUG_INT64:
		return AS(s64_v, a, <, b);
	case MEMTUG_DOUBLE:
		return AS(f64_v, a, <, b);
	default:
		return AS(f32_v, a, <, b);
	}
}

static vector_inline u64_v vector_min_max(u64_v a, u64_v b, enum memtug_type type, bool least)
{
	u64_v replaced = least ? vector_less(b, a, type) : vector_less(a, b, type);

	if (!type_is_integer(type))
		replaced |= type == MEMTUG_DOUBLE ? AS(f64_v, b, !=, b) : AS(f32_v, b, !=, b);
	return (b & replaced) | (a & ~replaced);
}

static vector_inline u64_v vector_combine(u64_v a, u64_v b, enum memtug_type type,
					  enum memtug_reduction reduction)
{
	if (reduction <= MEMTUG_PRODUCT)
		return vector_arithmetic(a, b, type, reduction == MEMTUG_SUM);
	if (reduction <= MEMTUG_MAX)
		return vector_min_max(a, b, type, reduction == MEMTUG_MIN);
	if (reduction == MEMTUG_AND)
		return a & b;
	return reduction == MEMTUG_OR ? a | b : a ^ b;
}

static vector_inline u64_v vector_default_nans(u64_v a, enum memtug_type type,
					       enum memtug_reduction reduction)
{
	uint64_t floats = (uint64_t)FLOAT_DEFAULT_NAN << 32 | FLOAT_DEFAULT_NAN;
	u64_v nan;

	if (type_is_integer(type) || reduction > MEMTUG_PRODUCT)
		return a;
	nan = type == MEMTUG_DOUBLE ? AS(f64_v, a, !=, a) : AS(f32_v, a, !=, a);
	return (a & ~nan) | (nan & (type == MEMTUG_DOUBLE ? DOUBLE_DEFAULT_NAN : floats));
}

/* Reduces from the vector at @next, @step at a time, and returns where it stopped short of @end. */
static vector_inline uint64_t reduce_steps(const struct reduce_args *reduce, uint64_t next,
					   uint64_t end, unsigned int step, enum memtug_type type,
					   enum memtug_reduction reduction)
{
	enum memtug_type to = type_is_integer(type) || type == MEMTUG_DOUBLE ? type : reduce->to;
	uint64_t in_size = type_is_short_float(type) ? sizeof(short_v) : VECTOR_BYTES;
	uint64_t out_size = type_is_short_float(to) ? sizeof(short_v) : VECTOR_BYTES;
	const char *const *in = reduce->in;
	unsigned int inputs = reduce->inputs;
	char *out = reduce->out;

	for (; end - next >= step; next += step) {
		u64_v sums[UNROLL];

#pragma GCC unroll 4
		for (unsigned int v = 0; v < step; v++)
			sums[v] = vector_load(in[0] + (next + v) * in_size, type);
		for (unsigned int i = 1; i < inputs; i++) {
#pragma GCC unroll 4
			for (unsigned int v = 0; v < step; v++)
				sums[v] = vector_combine(
					sums[v], vector_load(in[i] + (next + v) * in_size, type),
					type, reduction);
		}
#pragma GCC unroll 4
		for (unsigned int v = 0; v < step; v++)
			vector_store(out + (next + v) * out_size,
				     vector_default_nans(sums[v], type, reduction), to);
	}
	return next;
}

/* @type may stand in for another with the same bits. */
static vector_inline uint64_t reduce_as(const struct reduce_args *reduce, enum memtug_type type,
					enum memtug_reduction reduction)
{
	uint64_t lanes = VECTOR_BYTES / (type_is_short_float(type) ? 4 : type_width(reduce->from));
	uint64_t end = reduce->count / lanes;
	uint64_t next = reduce_steps(reduce, 0, end, UNROLL, type, reduction);

	return reduce_steps(reduce, next, end, 1, type, reduction) * lanes;
}

static vector_inline uint64_t reduce_min_max(const struct reduce_args *reduce,
					     enum memtug_type type)
{
	return reduce->reduction == MEMTUG_MIN ? reduce_as(reduce, type, MEMTUG_MIN) :
						 reduce_as(reduce, type, MEMTUG_MAX);
}

/* Only a comparison tells @type from its @signed_twin. */
static vector_inline uint64_t reduce_type(const struct reduce_args *reduce, enum memtug_type type,
					  enum memtug_type signed_twin)
{
	if (reduce->reduction == MEMTUG_SUM)
		return reduce_as(reduce, type, MEMTUG_SUM);
	if (reduce->reduction == MEMTUG_PRODUCT)
		return reduce_as(reduce, type, MEMTUG_PRODUCT);
	if (signed_twin != type && reduce->from == signed_twin)
		return reduce_min_max(reduce, signed_twin);
	return reduce_min_max(reduce, type);
}

static noinline VECTOR_TARGET uint64_t reduce_integers(const struct reduce_args *reduce)
{
	if (reduce->reduction == MEMTUG_AND)
		return reduce_as(reduce, MEMTUG_UINT64, MEMTUG_AND);
	if (reduce->reduction == MEMTUG_OR)
		return reduce_as(reduce, MEMTUG_UINT64, MEMTUG_OR);
	if (reduce->reduction == MEMTUG_XOR)
		return reduce_as(reduce, MEMTUG_UINT64, MEMTUG_XOR);
	switch (type_width(reduce->from)) {
	case 1:
		return reduce_type(reduce, MEMTUG_UINT8, MEMTUG_INT8);
	case 2:
		return reduce_type(reduce, MEMTUG_UINT16, MEMTUG_INT16);
	case 4:
		return reduce_type(reduce, MEMTUG_UINT32, MEMTUG_INT32);
	default:
		return reduce_type(reduce, MEMTUG_UINT64, MEMTUG_INT64);
	}
}

static inline VECTOR_TARGET uint64_t reduce_vectors(const struct reduce_args *reduce)
{
	switch (reduce->from) {
	case MEMTUG_FLOAT:
		return reduce_type(reduce, MEMTUG_FLOAT, MEMTUG_FLOAT);
	case MEMTUG_DOUBLE:
		return reduce_type(reduce, MEMTUG_DOUBLE, MEMTUG_DOUBLE);
	case MEMTUG_HALF:
		return reduce_type(reduce, MEMTUG_HALF, MEMTUG_HALF);
	case MEMTUG_BFLOAT16:
		return reduce_type(reduce, MEMTUG_BFLOAT16, MEMTUG_BFLOAT16);
	default:
		return reduce_integers(reduce);
	}
}

#endif

// SPDX-License-Identifier: BSD-2-Clause
/* Reductions one element at a time: the reference, and what does less than a vector. */
#include <math.h>

#include "coll/reduce_ops.h"

#define FLOAT_SIGN 0x80000000u
#define FLOAT_INFINITY 0x7f800000u
#define FLOAT_QUIET 0x00400000u

#define HALF_INFINITY 0x7c00u
#define HALF_QUIET 0x0200u
#define HALF_FRACTION 0x03ffu
#define HALF_SHIFT 13 /* a float has this many more bits of fraction */
#define HALF_REBIAS ((127u - 15) << 23)

union element {
	uint8_t u8;
	int8_t s8;
	uint16_t u16;
	int16_t s16;
	uint32_t u32;
	int32_t s32;
	uint64_t u64;
	float f32;
	double f64;
};

static float float_of(uint32_t bits)
{
	return (union element){ .u32 = bits }.f32;
}

static uint32_t bits_of(float value)
{
	return (union element){ .f32 = value }.u32;
}

/* Drops the lowest @shift bits, rounding to nearest even. */
static uint32_t round_off(uint32_t bits, unsigned int shift)
{
	return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static float widen_half(uint32_t half)
{
	uint32_t sign = half << 16 & FLOAT_SIGN, magnitude = half & 0x7fff;

	if (magnitude > HALF_INFINITY)
		return float_of(sign | FLOAT_INFINITY | FLOAT_QUIET | magnitude << HALF_SHIFT);
	if (magnitude == HALF_INFINITY)
		return float_of(sign | FLOAT_INFINITY);
	if (magnitude > HALF_FRACTION)
		return float_of(sign | ((magnitude << HALF_SHIFT) + HALF_REBIAS));
	return float_of(sign | bits_of((float)magnitude * 0x1p-24f));
}

/* With the exponent at a half's place, its bias is 8 too small. */
static float widen_e4m3(uint32_t byte)
{
	uint32_t sign = byte << 8 & 0x8000, magnitude = byte & 0x7f;

	if (magnitude == FLOAT8_NAN)
		return widen_half(sign | HALF_INFINITY | magnitude << 7);
	return widen_half(sign | magnitude << 7) * 0x1p8f;
}

/* For anything but a NaN. */
static force_inline uint32_t narrow_magnitude(float value, struct float_format format)
{
	uint32_t bits = bits_of(value) & ~FLOAT_SIGN, rebias = 127 - format.bias;
	unsigned int shift = 23 - format.fraction;

	if (bits >> 23 > rebias)
		return min_u64(round_off(bits - (rebias << 23), shift), format.overflow);
	/* A subnormal: the hidden bit shows, and the exponent says how far the fraction moves. */
	shift += rebias + 1 - (bits >> 23);
	return shift > 24 ? 0 : round_off((bits & 0x7fffff) | 0x800000, shift);
}

static uint16_t narrow_half(float value)
{
	uint32_t bits = bits_of(value), sign = (bits & FLOAT_SIGN) >> 16;

	if (isnan(value))
		return sign | HALF_INFINITY | HALF_QUIET | (bits >> HALF_SHIFT & HALF_FRACTION);
	return sign | narrow_magnitude(value, FORMAT_HALF);
}

static uint8_t narrow_float8(float value, struct float_format format)
{
	uint32_t sign = (bits_of(value) & FLOAT_SIGN) >> 24;

	return sign | (isnan(value) ? FLOAT8_NAN : narrow_magnitude(value, format));
}

static uint16_t narrow_bfloat(float value)
{
	return isnan(value) ? (bits_of(value) | FLOAT_QUIET) >> 16 : round_off(bits_of(value), 16);
}

static force_inline union element load_element(const char *base, uint64_t index,
					       enum memtug_type type)
{
	union element element;

	switch (type_width(type)) {
	case 1:
		memcpy(&element, base + index, 1);
		break;
	case 2:
		memcpy(&element, base + index * 2, 2);
		break;
	case 4:
		memcpy(&element, base + index * 4, 4);
		break;
	default:
		memcpy(&element, base + index * 8, 8);
	}
	return element;
}

static force_inline void store_element(char *base, uint64_t index, unsigned int width,
				       uint64_t bits)
{
	if (width == 1)
		memcpy(base + index, &(uint8_t){ bits }, 1);
	else if (width == 2)
		memcpy(base + index * 2, &(uint16_t){ bits }, 2);
	else if (width == 4)
		memcpy(base + index * 4, &(uint32_t){ bits }, 4);
	else
		memcpy(base + index * 8, &bits, 8);
}

/* Narrower types are extended, so only uint64_t has to be compared as unsigned. */
static force_inline int64_t load_integer(const char *base, uint64_t index, enum memtug_type type)
{
	union element element = load_element(base, index, type);

	switch (type) {
	case MEMTUG_UINT8:
		return element.u8;
	case MEMTUG_INT8:
		return element.s8;
	case MEMTUG_UINT16:
		return element.u16;
	case MEMTUG_INT16:
		return element.s16;
	case MEMTUG_UINT32:
		return element.u32;
	case MEMTUG_INT32:
		return element.s32;
	default:
		return (int64_t)element.u64;
	}
}

static force_inline float load_float(const char *base, uint64_t index, enum memtug_type type)
{
	union element element = load_element(base, index, type);

	if (likely(type == MEMTUG_FLOAT))
		return element.f32;
	if (type == MEMTUG_FLOAT8_E4M3)
		return widen_e4m3(element.u8);
	if (type == MEMTUG_FLOAT8_E5M2)
		return widen_half((uint32_t)element.u8 << 8);
	return type == MEMTUG_HALF ? widen_half(element.u16) :
				     float_of((uint32_t)element.u16 << 16);
}

static force_inline uint32_t narrow_float(float value, enum memtug_type type)
{
	if (likely(type == MEMTUG_FLOAT))
		return bits_of(value);
	if (type_is_float8(type))
		return narrow_float8(value, type == MEMTUG_FLOAT8_E4M3 ? FORMAT_E4M3 : FORMAT_E5M2);
	return type == MEMTUG_HALF ? narrow_half(value) : narrow_bfloat(value);
}

static force_inline bool integer_less(const struct reduce_args *reduce, uint64_t a, uint64_t b)
{
	return reduce->from == MEMTUG_UINT64 ? a < b : (int64_t)a < (int64_t)b;
}

static force_inline uint64_t combine_integers(const struct reduce_args *reduce, uint64_t a,
					      uint64_t b)
{
	switch (reduce->reduction) {
	case MEMTUG_SUM:
		return a + b;
	case MEMTUG_PRODUCT:
		return a * b;
	case MEMTUG_MIN:
		return integer_less(reduce, b, a) ? b : a;
	case MEMTUG_MAX:
		return integer_less(reduce, a, b) ? b : a;
	case MEMTUG_AND:
		return a & b;
	case MEMTUG_OR:
		return a | b;
	default:
		return a ^ b;
	}
}

/* For a minimum or a maximum: whether @b takes the place of @a. */
static force_inline bool replaces_extreme(const struct reduce_args *reduce, double a, double b)
{
	return isnan(b) || (reduce->reduction == MEMTUG_MIN ? b < a : a < b);
}

static force_inline uint64_t reduce_integer(const struct reduce_args *reduce, uint64_t index)
{
	uint64_t a = load_integer(reduce->in[0], index, reduce->from);

	for (unsigned int i = 1; i < reduce->inputs; i++)
		a = combine_integers(reduce, a, load_integer(reduce->in[i], index, reduce->from));
	return a;
}

static force_inline uint64_t reduce_float(const struct reduce_args *reduce, uint64_t index)
{
	float a = load_float(reduce->in[0], index, reduce->from);

	for (unsigned int i = 1; i < reduce->inputs; i++) {
		float b = load_float(reduce->in[i], index, reduce->from);

		if (reduce_operator(reduce) == MEMTUG_SUM)
			a += b;
		else if (reduce->reduction == MEMTUG_PRODUCT)
			a *= b;
		else if (replaces_extreme(reduce, a, b))
			a = b;
	}
	if (reduce->reduction == MEMTUG_AVERAGE)
		a /= (float)reduce_divisor(reduce);
	if (unlikely(isnan(a)) && reduction_is_arithmetic(reduce->reduction) && !reduce->native)
		a = float_of(FLOAT_DEFAULT_NAN);
	return narrow_float(a, reduce->to);
}

static force_inline uint64_t reduce_double(const struct reduce_args *reduce, uint64_t index)
{
	union element a = load_element(reduce->in[0], index, MEMTUG_DOUBLE);

	for (unsigned int i = 1; i < reduce->inputs; i++) {
		double b = load_element(reduce->in[i], index, MEMTUG_DOUBLE).f64;

		if (reduce_operator(reduce) == MEMTUG_SUM)
			a.f64 += b;
		else if (reduce->reduction == MEMTUG_PRODUCT)
			a.f64 *= b;
		else if (replaces_extreme(reduce, a.f64, b))
			a.f64 = b;
	}
	if (reduce->reduction == MEMTUG_AVERAGE)
		a.f64 /= reduce_divisor(reduce);
	if (unlikely(isnan(a.f64)) && reduction_is_arithmetic(reduce->reduction) && !reduce->native)
		return DOUBLE_DEFAULT_NAN;
	return a.u64;
}

static force_inline void reduce_elements(const struct reduce_args *reduce)
{
	for (uint64_t index = 0; index < reduce->count; index++) {
		uint64_t bits = reduce->from == MEMTUG_DOUBLE ? reduce_double(reduce, index) :
				type_is_integer(reduce->from) ? reduce_integer(reduce, index) :
								reduce_float(reduce, index);

		store_element(reduce->out, index, type_width(reduce->to), bits);
		if (reduce->copy)
			store_element(reduce->copy, index, type_width(reduce->to), bits);
	}
}

static force_inline void sum_elements(const struct reduce_args *reduce, enum memtug_type type)
{
	reduce_elements(&(struct reduce_args){
		.out = reduce->out,
		.copy = reduce->copy,
		.in = reduce->in,
		.inputs = reduce->inputs,
		.count = reduce->count,
		.from = type,
		.to = type,
		.reduction = MEMTUG_SUM,
		.native = reduce->native,
	});
}

static noinline void reduce_any_elements(const struct reduce_args *reduce)
{
	reduce_elements(reduce);
}

/* The sums that programs wait for most get loops with no choice left in them. */
void reduce_scalar(const struct reduce_args *reduce)
{
	bool sums = reduce->reduction == MEMTUG_SUM && reduce->from == reduce->to;

	if (sums && reduce->from == MEMTUG_DOUBLE)
		sum_elements(reduce, MEMTUG_DOUBLE);
	else if (sums && reduce->from == MEMTUG_FLOAT)
		sum_elements(reduce, MEMTUG_FLOAT);
	else if (sums && (reduce->from == MEMTUG_INT64 || reduce->from == MEMTUG_UINT64))
		sum_elements(reduce, MEMTUG_UINT64);
	else if (sums && (reduce->from == MEMTUG_INT32 || reduce->from == MEMTUG_UINT32))
		sum_elements(reduce, MEMTUG_UINT32);
	else
		reduce_any_elements(reduce);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the vector kernels do to one vector, written once in the compiler's vector types.
 *
 * The file for an instruction set defines VECTOR_BYTES and the attribute VECTOR_TARGET first, and
 * afterwards the functions that are only declared here. A short float takes a float's lane.
 */
#ifndef COLL_REDUCE_OPS_LANES_H
#define COLL_REDUCE_OPS_LANES_H

#include "coll/reduce_ops.h"

/* What lets a file be checked on its own. */
#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#endif

#define vector_inline force_inline VECTOR_TARGET
#define vector_of(type) type __attribute__((__vector_size__(VECTOR_BYTES)))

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
typedef int16_t signed_short_v __attribute__((__vector_size__(VECTOR_BYTES / 2)));
typedef uint8_t byte_v __attribute__((__vector_size__(VECTOR_BYTES / 4)));

/* Compilers move these in one piece, where they may split a memcpy(). */
typedef u64_v u64_unaligned_v __attribute__((__aligned__(1), __may_alias__));
typedef short_v short_unaligned_v __attribute__((__aligned__(1), __may_alias__));
typedef byte_v byte_unaligned_v __attribute__((__aligned__(1), __may_alias__));

/* One vector's elements as they go to memory, in the one member that suits their type. */
struct packed {
	u64_v whole;
	short_v shorts;
	byte_v bytes;
};

#define BLEND(mask, set, clear) (((set) & (mask)) | ((clear) & ~(mask)))

static vector_inline f32_v widen_halves(short_v halves);
static vector_inline short_v narrow_halves(f32_v floats);
static vector_inline u32_v zero_extend_shorts(short_v shorts);
static vector_inline short_v narrow_to_shorts(u32_v words); /* each is at most 65,535 */
static vector_inline short_v sign_extend_bytes(byte_v bytes);
static vector_inline byte_v narrow_to_bytes(short_v shorts); /* each is at most 255 */
static vector_inline bool any_nan(u64_v a, u64_v b, bool doubles);

/* Non-temporal stores, to a place that is aligned for them, and the fence that ends a run of them. */
static vector_inline void stream_packed(char *to, struct packed packed, enum memtug_type type);
static vector_inline void stream_fence(void);

/* Rounds to the upper half of each lane. That keeps the default NaN, but not every other. */
static vector_inline u32_v round_to_bfloats(u32_v bits)
{
	return bits + 0x7fff + (bits >> 16 & 1);
}

static vector_inline u32_v round_any_to_bfloats(u32_v bits)
{
	u32_v nan = (u32_v)((s32_v)(bits & 0x7fffffff) > 0x7f800000);

	return BLEND(nan, bits | 0x400000, round_to_bfloats(bits));
}

/* By way of a half, whose exponent's top bit is set only for the NaN, and whose bias is 8 more. */
static vector_inline f32_v widen_e4m3(byte_v bytes)
{
	short_v halves = sign_extend_bytes(bytes) << 7 & 0xbfff;

	return widen_halves(halves | ((halves + 0x80) & 0x4000)) * 0x1p8f;
}

/*
 * By way of a half, scaled so that its exponent is the format's. To round only once, the float is
 * first cut to six bits of fraction, with the last one set if anything was lost. A half holds that
 * exactly, unless it rounds to zero in the format anyway.
 */
static vector_inline byte_v narrow_float8(f32_v floats, struct float_format format)
{
	uint32_t lost = (1u << (23 - 6)) - 1;
	uint16_t shift = FORMAT_HALF.fraction - format.fraction, overflow = format.overflow;
	uint16_t below_tie = (1u << (shift - 1)) - 1;
	u32_v bits = (u32_v)(format.bias == FORMAT_HALF.bias ? floats : floats * 0x1p-8f);
	short_v halves = narrow_halves((f32_v)((bits | ((bits & lost) + lost)) & ~lost));
	short_v magnitude = halves & 0x7fff;
	short_v rounded = (magnitude + below_tie + (magnitude >> shift & 1)) >> shift;
	short_v large = (short_v)((signed_short_v)rounded > (int16_t)overflow);
	short_v nan = (short_v)((signed_short_v)magnitude > 0x7c00);

	return narrow_to_bytes(BLEND(large, overflow, rounded) | (nan & FLOAT8_NAN) |
			       (halves >> 8 & 0x80));
}

static vector_inline u64_v vector_load(const char *from, enum memtug_type type)
{
	switch (type) {
	case MEMTUG_HALF:
		return (u64_v)widen_halves(*(const short_unaligned_v *)from);
	case MEMTUG_BFLOAT16:
		return (u64_v)(zero_extend_shorts(*(const short_unaligned_v *)from) << 16);
	case MEMTUG_FLOAT8_E4M3:
		return (u64_v)widen_e4m3(*(const byte_unaligned_v *)from);
	case MEMTUG_FLOAT8_E5M2:
		return (u64_v)widen_halves(sign_extend_bytes(*(const byte_unaligned_v *)from) << 8);
	default:
		return *(const u64_unaligned_v *)from;
	}
}

static vector_inline struct packed vector_pack(u64_v vector, enum memtug_type type)
{
	struct packed packed = { 0 };

	if (type == MEMTUG_HALF)
		packed.shorts = narrow_halves((f32_v)vector);
	else if (type == MEMTUG_BFLOAT16)
		packed.shorts = narrow_to_shorts(round_any_to_bfloats((u32_v)vector) >> 16);
	else if (type == MEMTUG_FLOAT8_E4M3)
		packed.bytes = narrow_float8((f32_v)vector, FORMAT_E4M3);
	else if (type == MEMTUG_FLOAT8_E5M2)
		packed.bytes = narrow_float8((f32_v)vector, FORMAT_E5M2);
	else
		packed.whole = vector;
	return packed;
}

static vector_inline void store_packed(char *to, struct packed packed, enum memtug_type type)
{
	if (type_is_float8(type))
		*(byte_unaligned_v *)to = packed.bytes;
	else if (type_is_short_float(type))
		*(short_unaligned_v *)to = packed.shorts;
	else
		*(u64_unaligned_v *)to = packed.whole;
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
	return BLEND(replaced, b, a);
}

static vector_inline u64_v vector_combine(u64_v a, u64_v b, enum memtug_type type,
					  enum memtug_reduction reduction)
{
	if (reduction_is_arithmetic(reduction))
		return vector_arithmetic(a, b, type, reduction != MEMTUG_PRODUCT);
	if (!type_is_integer(type) || reduction == MEMTUG_MIN || reduction == MEMTUG_MAX)
		return vector_min_max(a, b, type, reduction == MEMTUG_MIN);
	if (reduction == MEMTUG_AND)
		return a & b;
	return reduction == MEMTUG_OR ? a | b : a ^ b;
}

static vector_inline u64_v vector_divide(u64_v a, unsigned int divisor, enum memtug_type type)
{
	return type == MEMTUG_DOUBLE ? (u64_v)((f64_v)a / (double)divisor) :
				       (u64_v)((f32_v)a / (float)divisor);
}

static vector_inline u64_v vector_default_nans(u64_v a, enum memtug_type type)
{
	uint64_t floats = (uint64_t)FLOAT_DEFAULT_NAN << 32 | FLOAT_DEFAULT_NAN;
	u64_v nan = type == MEMTUG_DOUBLE ? AS(f64_v, a, !=, a) : AS(f32_v, a, !=, a);

	return BLEND(nan, type == MEMTUG_DOUBLE ? DOUBLE_DEFAULT_NAN : floats, a);
}

#endif

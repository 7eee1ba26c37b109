/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loops of the vector kernels, for the file of an instruction set to include.
 *
 * The bulk goes in steps of several vectors, by a loop in which the types and the reduction are
 * constants. One general loop does the ends. Both go forward and read each element before they write
 * it, which is safe in place. They prefetch only within the buffers, whose neighbours may be in use.
 */
#ifndef COLL_REDUCE_OPS_VECTOR_H
#define COLL_REDUCE_OPS_VECTOR_H

#include "mem/copy.h"
#include "coll/reduce_ops_lanes.h"

#define UNROLL 4
#define PREFETCH_BYTES 512
#define ALIGN_FROM 512 /* a shorter output does not repay the partial vectors at its start */

#define for_each_vector(v, count) _Pragma("GCC unroll 4") for (unsigned int v = 0; v < (count); v++)

/* A type may stand in for another with the same bits. */
struct kernel {
	enum memtug_type from;
	enum memtug_type to;
	enum memtug_reduction reduction; /* not MEMTUG_AVERAGE */
};

/* How many bytes of memory one vector comes from or goes to. */
static force_inline unsigned int packed_size(enum memtug_type type)
{
	return VECTOR_BYTES >> type_partial_shift(type);
}

/* Divides an average, and gives each NaN that arithmetic has made the default bits. */
static vector_inline void finish_vectors(u64_v *sums, unsigned int count, unsigned int divisor,
					 struct kernel kernel)
{
	bool nans = false;

	if (type_is_integer(kernel.from) || !reduction_is_arithmetic(kernel.reduction))
		return;
	if (kernel.reduction == MEMTUG_SUM && divisor != 1)
		for_each_vector(v, count)
			sums[v] = vector_divide(sums[v], divisor, kernel.from);
	for_each_vector(v, (count + 1) / 2)
		nans |= any_nan(sums[v], sums[count - 1 - v], kernel.from == MEMTUG_DOUBLE);
	if (unlikely(nans))
		for_each_vector(v, count)
			sums[v] = vector_default_nans(sums[v], kernel.from);
}

/* Reduces one vector's worth from the element @first, of which @count elements are there. */
static vector_inline void reduce_vector(const struct reduce_args *reduce, uint64_t first,
					unsigned int count, struct kernel kernel)
{
	unsigned int in_width = type_width(kernel.from), out_width = type_width(kernel.to);
	_Alignas(VECTOR_BYTES) char padded[COPY_SHORT_MAX] = { 0 };
	u64_v sum = { 0 };

	for (unsigned int i = 0; i < reduce->inputs; i++) {
		const char *from = reduce->in[i] + first * in_width;
		u64_v input;

		if (count * in_width < packed_size(kernel.from)) {
			copy_short(padded, from, count * in_width);
			from = padded;
		}
		input = vector_load(from, kernel.from);
		sum = i ? vector_combine(sum, input, kernel.from, kernel.reduction) : input;
	}
	finish_vectors(&sum, 1, reduce_divisor(reduce), kernel);
	store_packed(padded, vector_pack(sum, kernel.to), kernel.to);
	copy_short((char *)reduce->out + first * out_width, padded, count * out_width);
	if (reduce->copy)
		copy_short((char *)reduce->copy + first * out_width, padded, count * out_width);
}

/* Reduces the elements from @next up to @end. */
static noinline VECTOR_TARGET void reduce_ends(const struct reduce_args *reduce, uint64_t next,
					       uint64_t end)
{
	struct kernel kernel = { reduce->from, reduce->to, reduce_operator(reduce) };
	unsigned int lanes = packed_size(kernel.from) >> __builtin_ctz(type_width(kernel.from));

	for (; next < end; next += lanes)
		reduce_vector(reduce, next, min_u64(lanes, end - next), kernel);
}

/* Loads one step's vectors, and prefetches those of a step that lies @ahead elements further. */
static vector_inline void load_step(u64_v *vectors, const char *from, uint64_t ahead,
				    enum memtug_type type)
{
	for_each_vector(line, (UNROLL * packed_size(type) + CACHE_LINE - 1) / CACHE_LINE)
		__builtin_prefetch(from + ahead * type_width(type) + line * CACHE_LINE);
	for_each_vector(v, UNROLL)
		vectors[v] = vector_load(from + v * packed_size(type), type);
}

static vector_inline void combine_step(u64_v *sums, const char *from, uint64_t ahead,
				       struct kernel kernel)
{
	u64_v next[UNROLL];

	load_step(next, from, ahead, kernel.from);
	/* Where the reduction is not a constant, the commonest is chosen only once a step. */
	if (kernel.reduction == MEMTUG_SUM)
		for_each_vector(v, UNROLL)
			sums[v] = vector_combine(sums[v], next[v], kernel.from, MEMTUG_SUM);
	else
		for_each_vector(v, UNROLL)
			sums[v] = vector_combine(sums[v], next[v], kernel.from, kernel.reduction);
}

static vector_inline void store_step(char *to, const struct packed *results, enum memtug_type type)
{
	for_each_vector(v, UNROLL)
		store_packed(to + v * packed_size(type), results[v], type);
}

static force_inline void prefetch_step(char *to, enum memtug_type type)
{
	for_each_vector(line, (UNROLL * packed_size(type) + CACHE_LINE - 1) / CACHE_LINE)
		prefetch_to_write(to + line * CACHE_LINE);
}

static vector_inline void write_step(const struct reduce_args *reduce, uint64_t first,
				     uint64_t ahead, const u64_v *sums, enum memtug_type type)
{
	char *out = (char *)reduce->out + first * type_width(type), *copy;
	struct packed results[UNROLL];

	for_each_vector(v, UNROLL)
		results[v] = vector_pack(sums[v], type);
	store_step(out, results, type);
	if (!reduce->copy) {
		prefetch_step(out + ahead * type_width(type), type);
		return;
	}
	copy = (char *)reduce->copy + first * type_width(type);
	if (reduce->stream_copy) {
		for_each_vector(v, UNROLL)
			stream_packed(copy + v * packed_size(type), results[v], type);
	} else {
		prefetch_step(copy + ahead * type_width(type), type);
		store_step(copy, results, type);
	}
}

/* Reduces UNROLL vectors at a time from the element @next, and returns where too few were left. */
static vector_inline uint64_t reduce_steps(const struct reduce_args *args, uint64_t next,
					   struct kernel kernel)
{
	/* The stores cannot change these copies, so they stay in registers. */
	struct reduce_args reduce = *args;
	const char *first = reduce.in[0];
	uint64_t width = type_width(kernel.from), step = UNROLL * packed_size(kernel.from) / width;
	unsigned int divisor = reduce_divisor(&reduce);

	reduce.stream_copy &=
		((uintptr_t)reduce.copy + next * type_width(kernel.to)) % CACHE_LINE == 0;
	for (; reduce.count - next >= step; next += step) {
		uint64_t ahead = min_u64(PREFETCH_BYTES / width, reduce.count - next - step);
		u64_v sums[UNROLL];

		load_step(sums, first + next * width, ahead, kernel.from);
		for (unsigned int i = 1; i < reduce.inputs; i++)
			combine_step(sums, reduce.in[i] + next * width, ahead, kernel);
		finish_vectors(sums, UNROLL, divisor, kernel);
		write_step(&reduce, next, ahead, sums, kernel.to);
	}
	if (reduce.stream_copy)
		stream_fence();
	return next;
}

static vector_inline uint64_t reduce_as(const struct reduce_args *reduce, uint64_t next,
					enum memtug_type type, enum memtug_reduction reduction)
{
	return reduce_steps(reduce, next, (struct kernel){ type, type, reduction });
}

/* Only a comparison tells @type from its @signed_twin. */
static vector_inline uint64_t reduce_type(const struct reduce_args *reduce, uint64_t next,
					  enum memtug_type type, enum memtug_type signed_twin)
{
	if (reduce_operator(reduce) == MEMTUG_SUM)
		return reduce_as(reduce, next, type, MEMTUG_SUM);
	if (reduce->reduction == MEMTUG_PRODUCT)
		return reduce_as(reduce, next, type, MEMTUG_PRODUCT);
	if (signed_twin != type && reduce->from == signed_twin)
		return reduce->reduction == MEMTUG_MIN ?
			       reduce_as(reduce, next, signed_twin, MEMTUG_MIN) :
			       reduce_as(reduce, next, signed_twin, MEMTUG_MAX);
	return reduce->reduction == MEMTUG_MIN ? reduce_as(reduce, next, type, MEMTUG_MIN) :
						 reduce_as(reduce, next, type, MEMTUG_MAX);
}

/* Conversions take most of these loops' time, so the reductions share them. */
static vector_inline uint64_t reduce_short_floats(const struct reduce_args *reduce, uint64_t next,
						  enum memtug_type type)
{
	enum memtug_reduction reduction = reduce_operator(reduce);

	if (reduce->from == MEMTUG_FLOAT)
		return reduce_steps(reduce, next, (struct kernel){ MEMTUG_FLOAT, type, reduction });
	if (reduce->to == MEMTUG_FLOAT)
		return reduce_steps(reduce, next, (struct kernel){ type, MEMTUG_FLOAT, reduction });
	return reduce_as(reduce, next, type, reduction);
}

static noinline VECTOR_TARGET uint64_t reduce_bitwise(const struct reduce_args *reduce,
						      uint64_t next)
{
	unsigned int width = type_width(reduce->from);
	struct reduce_args bytes = *reduce;

	bytes.count *= width;
	if (reduce->reduction == MEMTUG_AND)
		return reduce_as(&bytes, next * width, MEMTUG_UINT8, MEMTUG_AND) / width;
	if (reduce->reduction == MEMTUG_OR)
		return reduce_as(&bytes, next * width, MEMTUG_UINT8, MEMTUG_OR) / width;
	return reduce_as(&bytes, next * width, MEMTUG_UINT8, MEMTUG_XOR) / width;
}

/* A function for each type keeps the compiler's time in bounds. */
#define DEFINE_STEPS(name, how, ...)                                                  \
	static noinline VECTOR_TARGET uint64_t name(const struct reduce_args *reduce, \
						    uint64_t next)                    \
	{                                                                             \
		return how(reduce, next, __VA_ARGS__);                                \
	}

DEFINE_STEPS(reduce_int8, reduce_type, MEMTUG_UINT8, MEMTUG_INT8)
DEFINE_STEPS(reduce_int16, reduce_type, MEMTUG_UINT16, MEMTUG_INT16)
DEFINE_STEPS(reduce_int32, reduce_type, MEMTUG_UINT32, MEMTUG_INT32)
DEFINE_STEPS(reduce_int64, reduce_type, MEMTUG_UINT64, MEMTUG_INT64)
DEFINE_STEPS(reduce_floats, reduce_type, MEMTUG_FLOAT, MEMTUG_FLOAT)
DEFINE_STEPS(reduce_doubles, reduce_type, MEMTUG_DOUBLE, MEMTUG_DOUBLE)
DEFINE_STEPS(reduce_halves, reduce_short_floats, MEMTUG_HALF)
DEFINE_STEPS(reduce_bfloats, reduce_short_floats, MEMTUG_BFLOAT16)
DEFINE_STEPS(reduce_e4m3, reduce_short_floats, MEMTUG_FLOAT8_E4M3)
DEFINE_STEPS(reduce_e5m2, reduce_short_floats, MEMTUG_FLOAT8_E5M2)

static uint64_t reduce_bulk(const struct reduce_args *reduce, uint64_t next)
{
	static uint64_t (*const loops[])(const struct reduce_args *, uint64_t) = {
		[MEMTUG_UINT8] = reduce_int8,	    [MEMTUG_INT8] = reduce_int8,
		[MEMTUG_UINT16] = reduce_int16,	    [MEMTUG_INT16] = reduce_int16,
		[MEMTUG_UINT32] = reduce_int32,	    [MEMTUG_INT32] = reduce_int32,
		[MEMTUG_UINT64] = reduce_int64,	    [MEMTUG_INT64] = reduce_int64,
		[MEMTUG_FLOAT] = reduce_floats,	    [MEMTUG_DOUBLE] = reduce_doubles,
		[MEMTUG_HALF] = reduce_halves,	    [MEMTUG_BFLOAT16] = reduce_bfloats,
		[MEMTUG_FLOAT8_E4M3] = reduce_e4m3, [MEMTUG_FLOAT8_E5M2] = reduce_e5m2,
	};

	if (reduce->reduction == MEMTUG_AND || reduce->reduction == MEMTUG_OR ||
	    reduce->reduction == MEMTUG_XOR)
		return reduce_bitwise(reduce, next);
	return loops[reduce->from == MEMTUG_FLOAT ? reduce->to : reduce->from](reduce, next);
}

/* How many elements come before the first whole line of the output that another core will read. */
static force_inline uint64_t head_count(const struct reduce_args *reduce)
{
	unsigned int head = -(uintptr_t)(reduce->copy ? reduce->copy : reduce->out) % CACHE_LINE;
	unsigned int width = type_width(reduce->to);

	if (reduce->count * width < ALIGN_FROM || head & (width - 1))
		return 0;
	return head >> __builtin_ctz(width);
}

static inline void reduce_vectors(const struct reduce_args *reduce)
{
	uint64_t next = head_count(reduce);

	if (next)
		reduce_ends(reduce, 0, next);
	if (reduce->count * type_width(reduce->from) >= UNROLL * packed_size(reduce->from))
		next = reduce_bulk(reduce, next);
	if (next < reduce->count)
		reduce_ends(reduce, next, reduce->count);
}

#endif

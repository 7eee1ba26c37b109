/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loops of the vector kernels, for the file of an instruction set to include.
 *
 * Types and reductions are constants by the time that they reach a loop, so each pair gets a loop of
 * its own. A loop goes forward and reads each element before it writes it, which is safe in place.
 * It prefetches only within the buffers, since their neighbours may be in use on another core.
 */
#ifndef COLL_REDUCE_OPS_VECTOR_H
#define COLL_REDUCE_OPS_VECTOR_H

#include "mem/copy.h"
#include "coll/reduce_ops_lanes.h"

#define UNROLL 4
#define PREFETCH_BYTES 512
#define ALIGN_FROM 2048 /* a shorter input does not repay a separate start */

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

/* Some whole vectors of a reduction. */
struct vector_span {
	uint64_t at; /* in bytes of an input */
	uint64_t end;
	char *out; /* where the result for @at goes */
	char *streamed; /* null, or the start of a line where it also goes by non-temporal stores */
};

/* Divides an average, and gives each NaN that arithmetic has made the default bits. */
static vector_inline void finish_vectors(const struct reduce_args *reduce, u64_v *sums,
					 unsigned int count, unsigned int divisor,
					 struct kernel kernel)
{
	bool nans = false;

	if (type_is_integer(kernel.from) || !reduction_is_arithmetic(kernel.reduction))
		return;
	if (kernel.reduction == MEMTUG_SUM && unlikely(divisor != 1))
		for_each_vector(v, count)
			sums[v] = vector_divide(sums[v], divisor, kernel.from);
	for_each_vector(v, (count + 1) / 2)
		nans |= any_nan(sums[v], sums[count - 1 - v], kernel.from == MEMTUG_DOUBLE);
	if (unlikely(nans) && !reduce->native)
		for_each_vector(v, count)
			sums[v] = vector_default_nans(sums[v], kernel.from);
}

static force_inline unsigned int lines_in_step(unsigned int count, enum memtug_type type)
{
	/* Single vectors come only at the end, where nothing is left to prefetch. */
	return count == 1 ? 0 : (count * packed_size(type) + CACHE_LINE - 1) / CACHE_LINE;
}

/* Whether a step keeps its even and its odd elements in separate vectors, which saves shuffles. */
static force_inline bool pairs_bfloats(struct kernel kernel, unsigned int count)
{
	return kernel.from == MEMTUG_BFLOAT16 && kernel.to == MEMTUG_BFLOAT16 && count > 1;
}

/* Puts those back in order, in the first half of @sums. */
static vector_inline void merge_bfloats(u64_v *sums, unsigned int count, struct kernel kernel)
{
	if (reduction_is_arithmetic(kernel.reduction))
		for_each_vector(v, count)
			sums[v] = (u64_v)round_to_bfloats((u32_v)sums[v]);
	else
		for_each_vector(v, count)
			sums[v] = (u64_v)round_any_to_bfloats((u32_v)sums[v]);
	for_each_vector(v, count / 2)
		sums[v] = (u64_v)((u32_v)sums[2 * v] >> 16 | ((u32_v)sums[2 * v + 1] & 0xffff0000));
}

/* Loads @count vectors, and prefetches as many that lie @ahead bytes further. */
static vector_inline void load_step(u64_v *vectors, unsigned int count, const char *from,
				    uint64_t ahead, struct kernel kernel)
{
	for_each_vector(line, lines_in_step(count, kernel.from))
		__builtin_prefetch(from + ahead + line * CACHE_LINE);
	if (pairs_bfloats(kernel, count)) {
		for_each_vector(v, count / 2) {
			u32_v both = (u32_v)vector_load(from + v * sizeof(both), MEMTUG_UINT16);

			vectors[2 * v] = (u64_v)(both << 16);
			vectors[2 * v + 1] = (u64_v)(both & 0xffff0000);
		}
	} else {
		for_each_vector(v, count)
			vectors[v] = vector_load(from + v * packed_size(kernel.from), kernel.from);
	}
}

static vector_inline void combine_step(u64_v *sums, unsigned int count, const char *from,
				       uint64_t ahead, struct kernel kernel)
{
	u64_v next[UNROLL];

	load_step(next, count, from, ahead, kernel);
	/* Where the reduction is not a constant, the commonest is chosen only once a step. */
	if (kernel.reduction == MEMTUG_SUM)
		for_each_vector(v, count)
			sums[v] = vector_combine(sums[v], next[v], kernel.from, MEMTUG_SUM);
	else
		for_each_vector(v, count)
			sums[v] = vector_combine(sums[v], next[v], kernel.from, kernel.reduction);
}

static vector_inline void write_step(struct vector_span *span, const u64_v *sums,
				     unsigned int count, uint64_t ahead, enum memtug_type type)
{
	size_t size = packed_size(type);
	struct packed results[UNROLL];

	for_each_vector(v, count) {
		results[v] = vector_pack(sums[v], type);
		store_packed(span->out + v * size, results[v], type);
	}
	if (likely(!span->streamed)) {
		for_each_vector(line, lines_in_step(count, type))
			prefetch_to_write(span->out + ahead + line * CACHE_LINE);
	} else {
		for_each_vector(v, count)
			stream_packed(span->streamed + v * size, results[v], type);
		span->streamed += count * size;
	}
	span->out += count * size;
}

/* Reduces @count vectors at a time from the start of @span, and leaves in it the rest. */
static vector_inline void reduce_steps(const struct reduce_args *reduce, struct vector_span *span,
				       unsigned int count, struct kernel kernel)
{
	const char *const *in = reduce->in;
	unsigned int inputs = reduce->inputs, divisor = reduce_divisor(reduce);
	const char *first = in[0], *second = in[inputs > 1];
	uint64_t step = count * packed_size(kernel.from);

	for (; span->end - span->at >= step; span->at += step) {
		uint64_t ahead = min_u64(PREFETCH_BYTES, span->end - span->at - step);
		u64_v sums[UNROLL];
		unsigned int i = 1;

		load_step(sums, count, first + span->at, ahead, kernel);
		/* Two inputs need no inner loop. Beside a conversion, that would hardly show. */
		if (count > 1 && !type_is_short_float(kernel.to) && likely(i++ < inputs))
			combine_step(sums, count, second + span->at, ahead, kernel);
		for (; unlikely(i < inputs); i++)
			combine_step(sums, count, in[i] + span->at, ahead, kernel);
		finish_vectors(reduce, sums, count, divisor, kernel);
		ahead = ahead << type_partial_shift(kernel.from) >> type_partial_shift(kernel.to);
		if (pairs_bfloats(kernel, count)) {
			merge_bfloats(sums, count, kernel);
			write_step(span, sums, count / 2, ahead, MEMTUG_UINT16);
		} else {
			write_step(span, sums, count, ahead, kernel.to);
		}
	}
}

static vector_inline void reduce_as(const struct reduce_args *reduce,
				    const struct vector_span *span, enum memtug_type from,
				    enum memtug_type to, enum memtug_reduction reduction)
{
	/* No store can change this copy, so it stays in registers. */
	struct vector_span rest = *span;

	reduce_steps(reduce, &rest, UNROLL, (struct kernel){ from, to, reduction });
	reduce_steps(reduce, &rest, 1, (struct kernel){ from, to, reduction });
}

static vector_inline void reduce_min_max(const struct reduce_args *reduce,
					 const struct vector_span *span, enum memtug_type type)
{
	if (reduce->reduction == MEMTUG_MIN)
		reduce_as(reduce, span, type, type, MEMTUG_MIN);
	else
		reduce_as(reduce, span, type, type, MEMTUG_MAX);
}

/* Only a comparison tells @type from its @signed_twin. */
static vector_inline void reduce_type(const struct reduce_args *reduce,
				      const struct vector_span *span, enum memtug_type type,
				      enum memtug_type signed_twin)
{
	if (reduce_operator(reduce) == MEMTUG_SUM)
		reduce_as(reduce, span, type, type, MEMTUG_SUM);
	else if (reduce->reduction == MEMTUG_PRODUCT)
		reduce_as(reduce, span, type, type, MEMTUG_PRODUCT);
	else if (signed_twin != type && reduce->from == signed_twin)
		reduce_min_max(reduce, span, signed_twin);
	else
		reduce_min_max(reduce, span, type);
}

/* Conversions take most of these loops' time, so the reductions share them. */
static vector_inline void reduce_short_floats(const struct reduce_args *reduce,
					      const struct vector_span *span, enum memtug_type type)
{
	if (reduce->from == MEMTUG_FLOAT)
		reduce_as(reduce, span, MEMTUG_FLOAT, type, reduce_operator(reduce));
	else if (reduce->to == MEMTUG_FLOAT)
		reduce_as(reduce, span, type, MEMTUG_FLOAT, reduce_operator(reduce));
	else
		reduce_as(reduce, span, type, type, reduce_operator(reduce));
}

static vector_inline void reduce_bitwise(const struct reduce_args *reduce,
					 const struct vector_span *span, enum memtug_type type)
{
	if (reduce->reduction == MEMTUG_AND)
		reduce_as(reduce, span, type, type, MEMTUG_AND);
	else if (reduce->reduction == MEMTUG_OR)
		reduce_as(reduce, span, type, type, MEMTUG_OR);
	else
		reduce_as(reduce, span, type, type, MEMTUG_XOR);
}

typedef void (*loops_fn)(const struct reduce_args *reduce, const struct vector_span *span);

/* A function for each type keeps the compiler's time in bounds. */
#define DEFINE_LOOPS(name, how, ...)                                     \
	static VECTOR_TARGET void name(const struct reduce_args *reduce, \
				       const struct vector_span *span)   \
	{                                                                \
		how(reduce, span, __VA_ARGS__);                          \
	}

DEFINE_LOOPS(reduce_bits, reduce_bitwise, MEMTUG_UINT64)
DEFINE_LOOPS(reduce_int8, reduce_type, MEMTUG_UINT8, MEMTUG_INT8)
DEFINE_LOOPS(reduce_int16, reduce_type, MEMTUG_UINT16, MEMTUG_INT16)
DEFINE_LOOPS(reduce_int32, reduce_type, MEMTUG_UINT32, MEMTUG_INT32)
DEFINE_LOOPS(reduce_int64, reduce_type, MEMTUG_UINT64, MEMTUG_INT64)
DEFINE_LOOPS(reduce_floats, reduce_type, MEMTUG_FLOAT, MEMTUG_FLOAT)
DEFINE_LOOPS(reduce_doubles, reduce_type, MEMTUG_DOUBLE, MEMTUG_DOUBLE)
DEFINE_LOOPS(reduce_halves, reduce_short_floats, MEMTUG_HALF)
DEFINE_LOOPS(reduce_bfloats, reduce_short_floats, MEMTUG_BFLOAT16)
DEFINE_LOOPS(reduce_e4m3, reduce_short_floats, MEMTUG_FLOAT8_E4M3)
DEFINE_LOOPS(reduce_e5m2, reduce_short_floats, MEMTUG_FLOAT8_E5M2)

static force_inline loops_fn loops_for(const struct reduce_args *reduce)
{
	static const loops_fn loops[] = {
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
		return reduce_bits;
	return loops[reduce->from == MEMTUG_FLOAT ? reduce->to : reduce->from];
}

/* How many elements come before the first whole line of the output that the loops align. */
static force_inline uint64_t head_count(const struct reduce_args *reduce)
{
	void *aligned = reduce->copy && reduce->stream_copy ? reduce->copy : reduce->out;
	unsigned int head = -(uintptr_t)aligned % CACHE_LINE;
	unsigned int width = type_width(reduce->to);

	if (reduce->count * type_width(reduce->from) < ALIGN_FROM || head & (width - 1))
		return 0;
	return head >> __builtin_ctz(width);
}

/*
 * Reduces the few elements from @first up to @end, which fill at most a line of the output. It
 * computes the whole vectors from @window up to @window_end, which hold them, and drops the rest.
 */
static noinline void reduce_edge(const struct reduce_args *reduce, uint64_t first, uint64_t end,
				 uint64_t window, uint64_t window_end)
{
	unsigned int in_width = type_width(reduce->from), width = type_width(reduce->to);
	char results[CACHE_LINE] __attribute__((__aligned__(CACHE_LINE)));
	const char *kept = results + (first - window) * width;

	loops_for(reduce)(reduce, &(struct vector_span){ .at = window * in_width,
							 .end = window_end * in_width,
							 .out = results });
	copy_short((char *)reduce->out + first * width, kept, (end - first) * width);
	if (reduce->copy)
		copy_short((char *)reduce->copy + first * width, kept, (end - first) * width);
}

/*
 * Reduces the elements from @first up to @end, which are whole vectors. Ordinary stores to the second
 * output are faster in a pass of their own, where they do not hold up those to the first.
 */
static vector_inline void reduce_middle(const struct reduce_args *reduce, uint64_t first,
					uint64_t end)
{
	unsigned int in_width = type_width(reduce->from), width = type_width(reduce->to);
	char *copy = reduce->copy ? (char *)reduce->copy + first * width : NULL;
	struct vector_span span = {
		.at = first * in_width,
		.end = end * in_width,
		.out = (char *)reduce->out + first * width,
		.streamed = reduce->stream_copy && (uintptr_t)copy % CACHE_LINE == 0 ? copy : NULL,
	};

	loops_for(reduce)(reduce, &span);
	if (span.streamed)
		stream_fence();
	else if (copy)
		copy_bytes(copy, span.out, (end - first) * width);
}

static inline VECTOR_TARGET void reduce_vectors(const struct reduce_args *reduce)
{
	uint64_t lanes = packed_size(reduce->from) >> __builtin_ctz(type_width(reduce->from));
	uint64_t head = head_count(reduce), end = head + align_down(reduce->count - head, lanes);

	if (reduce->count < lanes) {
		reduce_scalar(reduce);
		return;
	}
	if (head)
		reduce_edge(reduce, 0, head, 0, align_up(head, lanes));
	/*
	 * In place, the tail's window must not combine results again, which could raise a false
	 * overflow. But a narrower output would overwrite inputs of the middle.
	 */
	if (reduce->from != reduce->to)
		reduce_middle(reduce, head, end);
	if (end < reduce->count)
		reduce_edge(reduce, end, reduce->count, reduce->count - lanes, reduce->count);
	if (reduce->from == reduce->to)
		reduce_middle(reduce, head, end);
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reduction kernels.
 *
 * A kernel combines all of its inputs in one pass, in the order given. So the output may be one of
 * the inputs, a short float is rounded only once, and every set of kernels gives the same bits.
 * To that end arithmetic gives only the default NaN, since which operand's NaN comes out is up to
 * the compiler, and reduce_run() sets the default floating-point modes. A native reduction does
 * neither.
 */
#ifndef COLL_REDUCE_OPS_H
#define COLL_REDUCE_OPS_H

#include <memtug.h>

#include "util/util.h"

#define FLOAT_DEFAULT_NAN UINT32_C(0x7fc00000)
#define DOUBLE_DEFAULT_NAN UINT64_C(0x7ff8000000000000)
#define FLOAT8_NAN 0x7f

/* A short float whose exponent has fewer bits than a float's. */
struct float_format {
	unsigned int fraction; /* how many bits */
	unsigned int bias;
	uint32_t overflow; /* the magnitude that stands for all that is too large */
};

#define FORMAT_HALF ((struct float_format){ 10, 15, 0x7c00 })
#define FORMAT_E5M2 ((struct float_format){ 2, 15, 0x7c })
#define FORMAT_E4M3 ((struct float_format){ 3, 7, 0x7e }) /* 448, since it has no infinity */

struct reduce_args {
	void *out;
	void *copy; /* null, or a second output for the same bytes; it too may be an input */
	bool stream_copy; /* write @copy with non-temporal stores, and end with their fence */
	const char *const *in;
	unsigned int inputs; /* at least 1 */
	uint64_t count;
	enum memtug_type from;
	enum memtug_type to; /* differs only between float and a short float, either way */
	enum memtug_reduction reduction;
	unsigned int divisor; /* for MEMTUG_AVERAGE: 0 stands for @inputs, and 1 leaves the sum */
	bool native; /* keep the caller's modes, and whichever NaN the CPU gives */

	/* For MEMTUG_USER. */
	uint32_t width;
	memtug_combine_fn combine;
	void *arg;
};

struct reduce_kernels {
	const char *name;
	bool (*usable)(void);
	void (*reduce)(const struct reduce_args *reduce);
};

extern const struct reduce_kernels kernels_avx512, kernels_avx2, kernels_neon;

/* Those of this architecture, best first, up to a null. The last is the scalar reference. */
extern const struct reduce_kernels *const kernels_all[];

/* @name may be "auto". Null if this CPU cannot run them. */
const struct reduce_kernels *kernels_find(const char *name);

void reduce_run(const struct reduce_kernels *kernels, const struct reduce_args *reduce);

/* The reference. */
void reduce_scalar(const struct reduce_args *reduce);

/* Not for MEMTUG_OPAQUE. */
static force_inline unsigned int type_width(enum memtug_type type)
{
	static const unsigned char widths[] = { 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 2, 2, 0, 1, 1 };

	return widths[type];
}

static force_inline bool type_is_integer(enum memtug_type type)
{
	return type <= MEMTUG_INT64;
}

static force_inline bool type_is_float8(enum memtug_type type)
{
	return type == MEMTUG_FLOAT8_E4M3 || type == MEMTUG_FLOAT8_E5M2;
}

/* These are accumulated in float. */
static force_inline bool type_is_short_float(enum memtug_type type)
{
	return type == MEMTUG_HALF || type == MEMTUG_BFLOAT16 || type_is_float8(type);
}

static force_inline bool type_is_float(enum memtug_type type)
{
	return type == MEMTUG_FLOAT || type == MEMTUG_DOUBLE || type_is_short_float(type);
}

/* How far to shift a length to get that of its partial results. */
static force_inline unsigned int type_partial_shift(enum memtug_type type)
{
	return type_is_float8(type) ? 2 : type_is_short_float(type);
}

/* Whether the kernels have this pair. Either may be any number at all. */
static force_inline bool reduction_is_builtin(unsigned int reduction, unsigned int type)
{
	if (type_is_integer(type))
		return reduction <= MEMTUG_XOR;
	return type_is_float(type) && (reduction <= MEMTUG_MAX || reduction == MEMTUG_AVERAGE);
}

static force_inline bool reduction_is_arithmetic(enum memtug_reduction reduction)
{
	return reduction == MEMTUG_SUM || reduction == MEMTUG_PRODUCT ||
	       reduction == MEMTUG_AVERAGE;
}

/* What combines two operands. */
static force_inline enum memtug_reduction reduce_operator(const struct reduce_args *reduce)
{
	return reduce->reduction == MEMTUG_AVERAGE ? MEMTUG_SUM : reduce->reduction;
}

/* What the combined operands are divided by. */
static force_inline unsigned int reduce_divisor(const struct reduce_args *reduce)
{
	if (reduce->reduction != MEMTUG_AVERAGE)
		return 1;
	return reduce->divisor ? reduce->divisor : reduce->inputs;
}

#endif

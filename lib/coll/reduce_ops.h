/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reduction kernels.
 *
 * A kernel combines all of its inputs in one pass, in the order given. So the output may be one of
 * the inputs, a 16-bit float is rounded only once, and every set of kernels gives the same bits.
 * To that end a sum or a product gives only the default NaN, since which operand's NaN comes out is
 * up to the compiler, and reduce_run() sets the default floating-point modes.
 */
#ifndef COLL_REDUCE_OPS_H
#define COLL_REDUCE_OPS_H

#include <memtug.h>

#include "util/util.h"

#define FLOAT_DEFAULT_NAN UINT32_C(0x7fc00000)
#define DOUBLE_DEFAULT_NAN UINT64_C(0x7ff8000000000000)

struct reduce_args {
	void *out;
	const char *const *in;
	unsigned int inputs; /* at least 1 */
	uint64_t count;
	enum memtug_type from;
	enum memtug_type to; /* differs only between float and a 16-bit float, either way */
	enum memtug_reduction reduction;

	/* For MEMTUG_USER. */
	uint32_t width;
	memtug_combine_fn combine;
	void *arg;
};

struct reduce_kernels {
	const char *name;
	bool (*usable)(void);
	/* Does the whole vectors, and returns how many elements those hold. */
	uint64_t (*reduce)(const struct reduce_args *reduce);
};

extern const struct reduce_kernels kernels_avx512, kernels_avx2, kernels_neon;

/* Those of this architecture, best first, up to a null. The last is the scalar reference. */
extern const struct reduce_kernels *const kernels_all[];

/* @name may be "auto". Null if this CPU cannot run them. */
const struct reduce_kernels *kernels_find(const char *name);

void reduce_run(const struct reduce_kernels *kernels, const struct reduce_args *reduce);

/* The reference. It does the elements from @first on. */
void reduce_scalar(const struct reduce_args *reduce, uint64_t first);

/* Not for MEMTUG_OPAQUE. */
static force_inline unsigned int type_width(enum memtug_type type)
{
	static const unsigned char widths[] = { 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 2, 2 };

	return widths[type];
}

static force_inline bool type_is_integer(enum memtug_type type)
{
	return type <= MEMTUG_INT64;
}

static force_inline bool type_is_short_float(enum memtug_type type)
{
	return type == MEMTUG_HALF || type == MEMTUG_BFLOAT16;
}

#endif

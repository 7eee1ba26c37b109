// SPDX-License-Identifier: BSD-2-Clause
/* Choosing reduction kernels, and running them or a user's function. */
#include "mem/copy.h"
#include "coll/fp_modes.h"
#include "coll/reduce_ops.h"

#define SHORTEST_VECTOR 16

static bool scalar_usable(void)
{
	return true;
}

static const struct reduce_kernels kernels_scalar = { "scalar", scalar_usable, reduce_scalar };

const struct reduce_kernels *const kernels_all[] = {
#if defined(__x86_64__)
	&kernels_avx512,
	&kernels_avx2,
#elif defined(__aarch64__)
	&kernels_neon,
#endif
	&kernels_scalar,
	NULL,
};

const struct reduce_kernels *kernels_find(const char *name)
{
	for (const struct reduce_kernels *const *each = kernels_all; *each; each++)
		if ((!strcmp(name, "auto") || !strcmp(name, (*each)->name)) && (*each)->usable())
			return *each;
	return NULL;
}

/* By way of a block on the stack, since the output may be an input that has yet to be read. */
static noinline void reduce_by_user(const struct reduce_args *reduce)
{
	_Alignas(CACHE_LINE) char block[MEMTUG_WIDTH_MAX];
	uint64_t most = sizeof(block) / reduce->width;

	for (uint64_t first = 0; first < reduce->count; first += most) {
		uint64_t count = min_u64(most, reduce->count - first), at = first * reduce->width;

		copy_bytes(block, reduce->in[0] + at, count * reduce->width);
		for (unsigned int i = 1; i < reduce->inputs; i++)
			reduce->combine(block, reduce->in[i] + at, count, reduce->arg);
		copy_bytes((char *)reduce->out + at, block, count * reduce->width);
		if (reduce->copy)
			copy_bytes((char *)reduce->copy + at, block, count * reduce->width);
	}
}

static force_inline void reduce_builtin(const struct reduce_kernels *kernels,
					const struct reduce_args *reduce)
{
	if (reduce->count * type_width(reduce->from) < SHORTEST_VECTOR)
		reduce_scalar(reduce);
	else
		kernels->reduce(reduce);
}

static noinline void reduce_in_default_modes(const struct reduce_kernels *kernels,
					     const struct reduce_args *reduce)
{
	unsigned long modes = fp_modes_get();

	fp_modes_set(FP_MODES_DEFAULT);
	reduce_builtin(kernels, reduce);
	fp_modes_set(modes);
}

void reduce_run(const struct reduce_kernels *kernels, const struct reduce_args *reduce)
{
	if (reduce->reduction == MEMTUG_USER)
		reduce_by_user(reduce);
	else if (type_is_integer(reduce->from) || reduce->native ||
		 likely((fp_modes_get() & FP_MODES_MASK) == FP_MODES_DEFAULT))
		reduce_builtin(kernels, reduce);
	else
		reduce_in_default_modes(kernels, reduce);
}

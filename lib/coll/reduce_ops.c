// SPDX-License-Identifier: BSD-2-Clause
/* Choosing reduction kernels, and running them or a user's function. */
#include "coll/reduce_ops.h"

#define SHORTEST_VECTOR 16

static bool always(void)
{
	return true;
}

static uint64_t no_vectors(const struct fold *fold)
{
	return 0;
}

static const struct kernels kernels_scalar = { "scalar", always, no_vectors };

const struct kernels *const kernels_all[] = {
#if defined(__x86_64__)
	&kernels_avx512,
	&kernels_avx2,
#elif defined(__aarch64__)
	&kernels_neon,
#endif
	&kernels_scalar,
	NULL,
};

const struct kernels *kernels_find(const char *name)
{
	for (const struct kernels *const *each = kernels_all; *each; each++)
		if ((!strcmp(name, "auto") || !strcmp(name, (*each)->name)) && (*each)->usable())
			return *each;
	return NULL;
}

/* By way of a block on the stack, since the output may be an input that has yet to be read. */
static noinline void fold_by_user(const struct fold *fold)
{
	_Alignas(CACHE_LINE) char block[MEMTUG_WIDTH_MAX];
	uint64_t most = sizeof(block) / fold->width;

	for (uint64_t first = 0; first < fold->count; first += most) {
		uint64_t count = min_u64(most, fold->count - first), at = first * fold->width;

		memcpy(block, fold->in[0] + at, count * fold->width);
		for (unsigned int i = 1; i < fold->inputs; i++)
			fold->combine(block, fold->in[i] + at, count, fold->arg);
		memcpy((char *)fold->out + at, block, count * fold->width);
	}
}

void fold_run(const struct kernels *kernels, const struct fold *fold)
{
	if (fold->reduction == MEMTUG_USER)
		fold_by_user(fold);
	else if (fold->count * type_width(fold->from) < SHORTEST_VECTOR)
		fold_scalar(fold, 0);
	else
		fold_scalar(fold, kernels->fold(fold));
}

// SPDX-License-Identifier: BSD-2-Clause
/* The copy kernels in AVX2. */
#include "mem/copy_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 32
#define VECTOR_TARGET __attribute__((__target__("avx2")))
#include "mem/copy_vector.h"

static vector_inline void stream_vector(char *to, const bytes_v *vector)
{
	_mm256_stream_si256((__m256i *)to, (__m256i)*vector);
}

static vector_inline void stream_fence(void)
{
	_mm_sfence();
}

static bool avx2_usable(void)
{
	return __builtin_cpu_supports("avx2");
}

const struct copy_kernels copy_avx2 = { "avx2", avx2_usable, copy_vectors_cached,
					copy_vectors_streaming };
#endif

// SPDX-License-Identifier: BSD-2-Clause
/* The copy kernels in AVX-512. */
#include "mem/copy_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 64
#define VECTOR_TARGET __attribute__((__target__("avx512f")))
#include "mem/copy_vector.h"

static vector_inline void stream_vector(char *to, const bytes_v *vector)
{
	_mm512_stream_si512((__m512i *)to, (__m512i)*vector);
}

static vector_inline void stream_fence(void)
{
	_mm_sfence();
}

/* VBMI2 rules out Skylake and its kin, where 512-bit moves lower the clock for the whole program. */
static bool avx512_usable(void)
{
	return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vbmi2");
}

const struct copy_kernels copy_avx512 = { "avx512", avx512_usable, copy_vectors_cached,
					  copy_vectors_streaming };
#endif

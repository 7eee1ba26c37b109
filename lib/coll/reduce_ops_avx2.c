// SPDX-License-Identifier: BSD-2-Clause
/* The vector kernels in AVX2, with F16C for halves. */
#include "coll/reduce_ops.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#define VECTOR_BYTES 32
#define VECTOR_TARGET __attribute__((__target__("avx2,f16c")))
#include "coll/reduce_ops_vector.h"

static vector_inline f32_v widen_halves(short_v halves)
{
	return _mm256_cvtph_ps((__m128i)halves);
}

static vector_inline short_v narrow_halves(f32_v floats)
{
	return (short_v)_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT);
}

/* Not every compiler's built-in knows of F16C. */
static bool avx2_usable(void)
{
	unsigned int a, b, c, d;

	return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

const struct reduce_kernels kernels_avx2 = { "avx2", avx2_usable, reduce_vectors };
#endif

// SPDX-License-Identifier: BSD-2-Clause
/* The vector kernels in AVX-512, with its byte and word, and doubleword and quadword parts. */
#include "coll/reduce_ops.h"

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 64
#define VECTOR_TARGET __attribute__((__target__("avx512f,avx512bw,avx512dq")))
#include "coll/reduce_ops_vector.h"

static vector_inline f32_v widen_halves(short_v halves)
{
	return _mm512_cvtph_ps((__m256i)halves);
}

static vector_inline short_v narrow_halves(f32_v floats)
{
	return (short_v)_mm512_maskz_cvtps_ph(UINT16_MAX, floats, _MM_FROUND_TO_NEAREST_INT);
}

static bool avx512_usable(void)
{
	return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
	       __builtin_cpu_supports("avx512dq");
}

const struct reduce_kernels kernels_avx512 = { "avx512", avx512_usable, reduce_vectors };
#endif

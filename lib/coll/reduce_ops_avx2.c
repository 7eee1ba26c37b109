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

static vector_inline u32_v zero_extend_shorts(short_v shorts)
{
	return (u32_v)_mm256_cvtepu16_epi32((__m128i)shorts);
}

static vector_inline short_v narrow_to_shorts(u32_v words)
{
	return (short_v)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)words),
					 _mm256_extracti128_si256((__m256i)words, 1));
}

static vector_inline short_v sign_extend_bytes(byte_v bytes)
{
	return (short_v)_mm_cvtepi8_epi16(_mm_cvtsi64_si128((long long)bytes));
}

static vector_inline byte_v narrow_to_bytes(short_v shorts)
{
	return (byte_v)_mm_cvtsi128_si64(_mm_packus_epi16((__m128i)shorts, (__m128i)shorts));
}

static vector_inline void stream_packed(char *to, struct packed packed, enum memtug_type type)
{
	if (type_is_float8(type))
		_mm_stream_si64((long long *)to, (long long)packed.bytes);
	else if (type_is_short_float(type))
		_mm_stream_si128((__m128i *)to, (__m128i)packed.shorts);
	else
		_mm256_stream_si256((__m256i *)to, (__m256i)packed.whole);
}

static vector_inline void stream_fence(void)
{
	_mm_sfence();
}

static vector_inline bool any_nan(u64_v a, u64_v b, bool doubles)
{
	if (doubles)
		return _mm256_movemask_pd(_mm256_cmp_pd((__m256d)a, (__m256d)b, _CMP_UNORD_Q));
	return _mm256_movemask_ps(_mm256_cmp_ps((__m256)a, (__m256)b, _CMP_UNORD_Q));
}

/* Not every compiler's built-in knows of F16C. */
static bool avx2_usable(void)
{
	unsigned int a, b, c, d;

	return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

const struct reduce_kernels kernels_avx2 = { "avx2", avx2_usable, reduce_vectors };
#endif

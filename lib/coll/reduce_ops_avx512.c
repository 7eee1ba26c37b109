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

static vector_inline u32_v zero_extend_shorts(short_v shorts)
{
	return (u32_v)_mm512_maskz_cvtepu16_epi32(UINT16_MAX, (__m256i)shorts);
}

static vector_inline short_v narrow_to_shorts(u32_v words)
{
	return (short_v)_mm512_maskz_cvtepi32_epi16(UINT16_MAX, (__m512i)words);
}

static vector_inline short_v sign_extend_bytes(byte_v bytes)
{
	return (short_v)_mm256_cvtepi8_epi16((__m128i)bytes);
}

static vector_inline byte_v narrow_to_bytes(short_v shorts)
{
	return (byte_v)_mm_packus_epi16(_mm256_castsi256_si128((__m256i)shorts),
					_mm256_extracti128_si256((__m256i)shorts, 1));
}

static vector_inline void stream_packed(char *to, struct packed packed, enum memtug_type type)
{
	if (type_is_float8(type))
		_mm_stream_si128((__m128i *)to, (__m128i)packed.bytes);
	else if (type_is_short_float(type))
		_mm256_stream_si256((__m256i *)to, (__m256i)packed.shorts);
	else
		_mm512_stream_si512((__m512i *)to, (__m512i)packed.whole);
}

static vector_inline void stream_fence(void)
{
	_mm_sfence();
}

static vector_inline bool any_nan(u64_v a, u64_v b, bool doubles)
{
	if (doubles)
		return _mm512_cmp_pd_mask((__m512d)a, (__m512d)b, _CMP_UNORD_Q);
	return _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_UNORD_Q);
}

static bool avx512_usable(void)
{
	return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
	       __builtin_cpu_supports("avx512dq");
}

const struct reduce_kernels kernels_avx512 = { "avx512", avx512_usable, reduce_vectors };
#endif

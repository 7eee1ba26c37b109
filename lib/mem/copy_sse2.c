// SPDX-License-Identifier: BSD-2-Clause
/* The copy kernels in SSE2, which every x86-64 CPU has. */
#include "mem/copy_kernels.h"

#ifdef __x86_64__
#include <emmintrin.h>

#define VECTOR_BYTES 16
#define VECTOR_TARGET
#include "mem/copy_vector.h"

static vector_inline void stream_vector(char *to, const bytes_v *vector)
{
	_mm_stream_si128((__m128i *)to, (__m128i)*vector);
}

static vector_inline void stream_fence(void)
{
	_mm_sfence();
}

static bool sse2_usable(void)
{
	return true;
}

const struct copy_kernels copy_sse2 = { "sse2", sse2_usable, copy_vectors_cached,
					copy_vectors_streaming };
#endif

// SPDX-License-Identifier: BSD-2-Clause
/* libc streams too, but it sees only one chunk of a long message at a time. */
#include "mem/copy.h"

#ifdef __x86_64__
#include <emmintrin.h>

void copy_streaming(void *to, const void *from, size_t length)
{
	size_t at = min_u64(-(uintptr_t)to % CACHE_LINE, length);

	memcpy(to, from, at);
	for (; length - at >= CACHE_LINE; at += CACHE_LINE) {
		const __m128i *source = (const __m128i *)((const char *)from + at);
		__m128i *line = (__m128i *)((char *)to + at);
		__m128i a = _mm_loadu_si128(source), b = _mm_loadu_si128(source + 1);
		__m128i c = _mm_loadu_si128(source + 2), d = _mm_loadu_si128(source + 3);

		_mm_stream_si128(line, a);
		_mm_stream_si128(line + 1, b);
		_mm_stream_si128(line + 2, c);
		_mm_stream_si128(line + 3, d);
	}
	memcpy((char *)to + at, (const char *)from + at, length - at);
	_mm_sfence();
}
#else
void copy_streaming(void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
}
#endif

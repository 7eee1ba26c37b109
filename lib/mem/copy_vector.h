/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The copy kernels, written once in the compiler's vector types.
 *
 * The file for an instruction set defines VECTOR_BYTES and the attribute VECTOR_TARGET, includes
 * this, and then defines stream_vector() and stream_fence().
 *
 * A copy moves whole lines of the destination, so that no store is split, and covers the two ends
 * with a line's worth each. It prefetches only within its ranges, since a neighbouring line may be
 * one that another core is using.
 */
#ifndef MEM_COPY_VECTOR_H
#define MEM_COPY_VECTOR_H

#include "mem/copy_kernels.h"

/* What lets a file be checked on its own. */
#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#endif

#define vector_inline force_inline VECTOR_TARGET

#define LINE_VECTORS (CACHE_LINE / VECTOR_BYTES)
#define PREFETCH_LINES 8

/*
 * A load waits for an earlier store whose address has the same low 12 bits. Going forward, that
 * holds up every load if the destination lies less than a store buffer's worth past the source.
 */
#define ALIAS_WINDOW 512

typedef char bytes_v __attribute__((__vector_size__(VECTOR_BYTES)));
typedef bytes_v unaligned_v __attribute__((__aligned__(1), __may_alias__));

static vector_inline void stream_vector(char *to, const bytes_v *vector);
static vector_inline void stream_fence(void);

static vector_inline void copy_line(char *to, const char *from, bool streaming)
{
	bytes_v line[LINE_VECTORS];

#pragma GCC unroll 4
	for (int v = 0; v < LINE_VECTORS; v++)
		line[v] = ((const unaligned_v *)from)[v];
#pragma GCC unroll 4
	for (int v = 0; v < LINE_VECTORS; v++) {
		if (streaming)
			stream_vector(to + v * VECTOR_BYTES, &line[v]);
		else
			((unaligned_v *)to)[v] = line[v];
	}
	/* This keeps the compiler from turning a loop of these into a call to memcpy(). */
	__asm__ volatile("");
}

static vector_inline void prefetch_line(char *to, const char *from, bool streaming)
{
	__builtin_prefetch(from);
	if (!streaming)
		prefetch_to_write(to);
}

/* Copies @lines lines, of which the first is at @at and each other is @step further. */
static vector_inline void copy_lines(char *to, const char *from, ptrdiff_t at, size_t lines,
				     ptrdiff_t step, bool streaming)
{
	ptrdiff_t ahead = (ptrdiff_t)min_u64(lines, PREFETCH_LINES) * step;
	ptrdiff_t end = at + (ptrdiff_t)lines * step;

	for (ptrdiff_t next = at; next != at + ahead; next += step)
		prefetch_line(to + next, from + next, streaming);
	for (; at != end - ahead; at += step) {
		prefetch_line(to + at + PREFETCH_LINES * step, from + at + PREFETCH_LINES * step,
			      streaming);
		copy_line(to + at, from + at, streaming);
	}
	for (; at != end; at += step)
		copy_line(to + at, from + at, streaming);
}

static vector_inline void copy_aligned(char *to, const char *from, size_t length, bool streaming)
{
	ptrdiff_t head = -(uintptr_t)to % CACHE_LINE;
	size_t lines = (length - head) / CACHE_LINE;

	if (((uintptr_t)to - (uintptr_t)from - 1) % ALIAS_PERIOD < ALIAS_WINDOW)
		copy_lines(to, from, head + ((ptrdiff_t)lines - 1) * CACHE_LINE, lines, -CACHE_LINE,
			   streaming);
	else
		copy_lines(to, from, head, lines, CACHE_LINE, streaming);
}

static inline VECTOR_TARGET void copy_vectors_cached(void *target, const void *source,
						     size_t length)
{
	const char *from = source;
	char *to = target;

	copy_line(to, from, false);
	if (length > PREFETCH_LINES * CACHE_LINE) {
		copy_aligned(to + 1, from + 1, length - 2, false);
	} else {
		/* The CPU has this few lines in flight at once with no help. */
		for (size_t at = CACHE_LINE - (uintptr_t)to % CACHE_LINE; at < length - CACHE_LINE;
		     at += CACHE_LINE)
			copy_line(to + at, from + at, false);
	}
	copy_line(to + length - CACHE_LINE, from + length - CACHE_LINE, false);
}

/* No line gets both kinds of store, which would send it to memory and fetch it back. */
static inline VECTOR_TARGET void copy_vectors_streaming(void *target, const void *source,
							size_t length)
{
	const char *from = source;
	char *to = target;
	size_t tail = (uintptr_t)(to + length) % CACHE_LINE;

	copy_short(to, from, -(uintptr_t)to % CACHE_LINE);
	copy_short(to + length - tail, from + length - tail, tail);
	copy_aligned(to, from, length, true);
	stream_fence();
}

#endif

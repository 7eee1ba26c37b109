/* SPDX-License-Identifier: BSD-2-Clause */
/* Compiler hints and arithmetic that every layer uses. */
#ifndef UTIL_UTIL_H
#define UTIL_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CACHE_LINE 64

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define noinline __attribute__((__noinline__))
#define force_inline inline __attribute__((__always_inline__))
#define printf_like(text, first) __attribute__((__format__(printf, text, first)))

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#endif

#ifndef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#endif

/* Without a flag for it, compilers for x86 turn the builtin into a prefetch for reading. */
static force_inline void prefetch_to_write(const void *address)
{
#ifdef __x86_64__
	__asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
#else
	__builtin_prefetch(address, 1);
#endif
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* @unit is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
	return value & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return align_down(value + unit - 1, unit);
}

/* Whether @length bytes at @offset lie within @size bytes. Nothing here can overflow. */
static inline bool range_within(uint64_t offset, uint64_t length, uint64_t size)
{
	return length <= size && offset <= size - length;
}

/*
 * Copies the first @size of the @length bytes at @shared, which a peer may be changing. The barrier
 * keeps the compiler from going back to them later. Returns false if they are too few.
 */
static inline bool read_once(void *copy, size_t size, const void *shared, uint64_t length)
{
	if (length < size)
		return false;
	memcpy(copy, shared, size);
	__asm__ volatile("" : : "r"(copy) : "memory");
	return true;
}

/* Some of this process's addresses. */
struct range {
	const void *start;
	uint64_t length;
};

static inline bool range_meets(struct range range, const void *start, uint64_t length)
{
	return length && ((uintptr_t)start - (uintptr_t)range.start < range.length ||
			  (uintptr_t)range.start - (uintptr_t)start < length);
}

#endif

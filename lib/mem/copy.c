// SPDX-License-Identifier: BSD-2-Clause
/* Choosing the copy kernels. That is done once, as the library loads, so it needs no lock. */
#include <unistd.h>

#include "mem/copy_kernels.h"

#define STREAMING_FROM_MIN (4ul << 20)
#define STREAMING_FROM_MAX (32ul << 20) /* one core cannot count on more of a shared cache */

#define REP_MOVSB_FROM 8192
#define REP_MOVSB_FROM_FSRM 2048
#define REALIGN_SIZE 8192
#define CPUID_ERMS (1u << 9) /* in ebx of leaf 7 */
#define CPUID_FSRM (1u << 4) /* in edx: it starts quickly */
#define AMD_FAMILY_ZEN5 0x1a

/* Every sanitizer's run-time library defines this, whether or not memtug was built for it. */
extern char sanitizer_memcpy __asm__("__interceptor_memcpy") __attribute__((__weak__));

static bool libc_usable(void)
{
	return true;
}

static void copy_by_libc(void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
}

static const struct copy_kernels copy_libc = { "libc", libc_usable, copy_by_libc, copy_by_libc };

const struct copy_kernels *const copy_kernels_all[] = {
#if defined(__x86_64__)
	&copy_avx512, &copy_avx2, &copy_sse2,
#elif defined(__aarch64__)
	&copy_neon,
#endif
	&copy_libc,   NULL,
};

static const struct copy_kernels *kernels = &copy_libc;
static size_t streaming_from = SIZE_MAX;
static size_t rep_movsb_from = SIZE_MAX;

#ifdef __x86_64__
#include <cpuid.h>

static bool rep_movsb_minds_alias, rep_movsb_crawls_on_alias;

void copy_rep_movsb(void *to, const void *from, size_t length)
{
	size_t head = -(uintptr_t)to % CACHE_LINE;

	/* A plain store would wait for its line, and the rest would wait for that. */
	if (head)
		memcpy(to, from, CACHE_LINE);
	to = (char *)to + head;
	from = (const char *)from + head;
	length -= head;
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
}

/*
 * It takes the lines that it overwrites without reading them, which doubles the speed where another
 * core has them. AMD's does read them if the destination lies less than a line further into its page
 * than the source, and before Zen 5 it is then ten times slower.
 */
static void choose_rep_movsb(void)
{
	unsigned int a, b, c, d;

	if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & CPUID_ERMS))
		return;
	rep_movsb_from = d & CPUID_FSRM ? REP_MOVSB_FROM_FSRM : REP_MOVSB_FROM;
	__cpuid(1, a, b, c, d);
	rep_movsb_minds_alias = !__builtin_cpu_is("intel");
	rep_movsb_crawls_on_alias = rep_movsb_minds_alias &&
				    (a >> 8 & 0xf) + (a >> 20 & 0xff) < AMD_FAMILY_ZEN5;
}

static bool is_alias(const void *to, const void *from)
{
	return ((uintptr_t)to - (uintptr_t)from - 1) % ALIAS_PERIOD < CACHE_LINE - 1;
}

/* Goes by way of a buffer that stays in the cache, and whose lines start where those of @to do. */
static noinline void copy_realigned(char *to, const char *from, size_t length)
{
	_Alignas(CACHE_LINE) char buffer[REALIGN_SIZE];

	while (length >= REALIGN_SIZE / 2) {
		size_t lead = (uintptr_t)to % CACHE_LINE,
		       part = min_u64(length, REALIGN_SIZE - lead);

		kernels->cached(buffer + lead, from, part);
		copy_rep_movsb(to, buffer + lead, part);
		to += part;
		from += part;
		length -= part;
	}
	copy_bytes(to, from, length);
}

bool copy_suits_rep_movsb(const void *to, const void *from, size_t length)
{
	return length >= rep_movsb_from && !(rep_movsb_crawls_on_alias && is_alias(to, from));
}
#endif

static size_t last_level_cache_size(void)
{
#ifdef _SC_LEVEL3_CACHE_SIZE
	long size = sysconf(_SC_LEVEL3_CACHE_SIZE);

	if (size > 0)
		return size;
#endif
	return SIZE_MAX;
}

static __attribute__((__constructor__)) void choose_copy_kernels(void)
{
	const struct copy_kernels *const *best = copy_kernels_all;

	/* A sanitizer checks a program's buffers in memcpy(), and would not see our own moves. */
	if (&sanitizer_memcpy)
		return;
#ifdef __x86_64__
	__builtin_cpu_init();
	choose_rep_movsb();
#endif
	while (!(*best)->usable())
		best++;
	kernels = *best;
	streaming_from = min_u64(max_u64(last_level_cache_size(), STREAMING_FROM_MIN),
				 STREAMING_FROM_MAX);
}

void copy_long(void *to, const void *from, size_t length)
{
	if (unlikely(length >= streaming_from))
		kernels->streaming(to, from, length);
#ifdef __x86_64__
	else if (copy_suits_rep_movsb(to, from, length))
		copy_rep_movsb(to, from, length);
#endif
	else
		kernels->cached(to, from, length);
}

void copy_long_to_peer(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
	if (unlikely(is_alias(to, from)) && rep_movsb_minds_alias && length < streaming_from) {
		copy_realigned(to, from, length);
		return;
	}
#endif
	copy_long(to, from, length);
}

bool copy_has_rep_movsb(void)
{
	return rep_movsb_from != SIZE_MAX;
}

size_t copy_cache_size(void)
{
	return streaming_from;
}

void copy_streaming(void *to, const void *from, size_t length)
{
	if (length <= COPY_SHORT_MAX)
		copy_short(to, from, length);
	else
		kernels->streaming(to, from, length);
}

// SPDX-License-Identifier: GPL-2.0
/* Checks the AVX-512 kernels on a bare machine in Bochs, which emulates them. QEMU does not. */
#include "mem/copy_kernels.h"
#include "reduce_ops_check.h"
#include "start.h"

#define CONSOLE_PORT 0xe9
#define SHUTDOWN_PORT 0x8900

void *memcpy(void *dest, const void *src, size_t n)
{
	void *end = dest;

	__asm__ volatile("rep movsb" : "+D"(end), "+S"(src), "+c"(n) : : "memory");
	return dest;
}

void *memset(void *s, int c, size_t n)
{
	void *end = s;

	__asm__ volatile("rep stosb" : "+D"(end), "+c"(n) : "a"(c) : "memory");
	return s;
}

int memcmp(const void *s1, const void *s2, size_t n)
{
	const unsigned char *x = s1, *y = s2;

	for (; n; n--, x++, y++)
		if (*x != *y)
			return *x - *y;
	return 0;
}

int strcmp(const char *s1, const char *s2)
{
	while (*s1 && *s1 == *s2)
		s1++, s2++;
	return (unsigned char)*s1 - (unsigned char)*s2;
}

void copy_long(void *to, const void *from, size_t length)
{
	copy_avx512.cached(to, from, length);
}

/* copy_test covers the logic at this width. This shows that the instructions are right too. */
static bool copy_is_exact(void (*copy)(void *to, const void *from, size_t length))
{
	static _Alignas(4096) char from[4096], to[sizeof(from)], wanted[sizeof(from)];

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = (char)(1 + i % 251);
	for (size_t at = 0, length = COPY_SHORT_MAX + 1; at < 2 * CACHE_LINE; at++, length += 17) {
		memset(to, 0, sizeof(to));
		memset(wanted, 0, sizeof(wanted));
		memcpy(wanted + at, from + CACHE_LINE, length);
		copy(to + at, from + CACHE_LINE, length);
		if (memcmp(to, wanted, sizeof(to)))
			return false;
	}
	return true;
}

static void serial_print(uint16_t port, const char *text)
{
	for (; *text; text++)
		__asm__ volatile("outb %0, %1" : : "a"(*text), "d"(port));
}

static void serial_print_digit(const char *name, unsigned int value)
{
	serial_print(CONSOLE_PORT, name);
	serial_print(CONSOLE_PORT, (char[]){ "0123456789abcdef"[value % 16], 0 });
}

__attribute__((section(".entry"))) void start(void)
{
	const struct reduce_kernels *kernels;
	struct reduce_args bad;

	__builtin_cpu_init();
	kernels = kernels_find("auto");
	/* Bochs 2.7 rounds ties away from zero in VCVTPS2PH, at every width. */
	half_stand_in = kernels_find("avx2");
	serial_print(CONSOLE_PORT, kernels->name);
	if (kernels_agree(kernels, &bad)) {
		serial_print(CONSOLE_PORT, " agrees with the reference\n");
	} else {
		serial_print_digit(" differs for type ", bad.from);
		serial_print_digit(" to ", bad.to);
		serial_print_digit(", reduction ", bad.reduction);
		serial_print_digit(", inputs ", bad.inputs);
		serial_print(CONSOLE_PORT, "\n");
	}
	if (copy_is_exact(copy_avx512.cached) && copy_is_exact(copy_avx512.streaming))
		serial_print(CONSOLE_PORT, "avx512 copies exactly\n");
	serial_print(SHUTDOWN_PORT, "Shutdown");
}

// SPDX-License-Identifier: GPL-2.0
/* Checks, clocks and memory for helpers, handlers and other processes. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <memtug.h>

#include "check.h"

#define SHARED_SIZE (128 * MIB)
#define SHARED_ALIGN 64
#define SCRATCH_MAX 4096

/* The arena's first word is how much of it is taken. */
static size_t *arena;

void check_failed(const char *file, int line, const char *format, ...)
{
	char what[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	fprintf(stderr, "# %s:%d: process %d: %s\n", file, line, getpid(), what);
	_exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *what, int64_t expected, int64_t seen)
{
	if (seen != expected)
		check_failed(file, line, "Expected %s (%jd) == %jd; last error: %s", what, seen,
			     expected, memtug_last_error());
}

int check_library(const char *file, int line, const char *what, int result)
{
	if (result < 0)
		check_failed(file, line, "%s: %s; last error: %s", what, strerror(-result),
			     memtug_last_error());
	return result;
}

long check_system(const char *file, int line, const char *what, long result)
{
	if (result == -1)
		check_failed(file, line, "%s: %s", what, strerror(errno));
	return result;
}

static int64_t clock_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t now_us(void)
{
	return clock_us(CLOCK_MONOTONIC);
}

int64_t cpu_us(void)
{
	return clock_us(CLOCK_PROCESS_CPUTIME_ID);
}

int64_t now_ms(void)
{
	return now_us() / 1000;
}

size_t page_size(void)
{
	return sysconf(_SC_PAGESIZE);
}

uint64_t scaled(uint64_t count, uint64_t least)
{
	const char *scale = getenv("MEMTUG_TEST_SCALE");

	if (scale)
		count = count * strtoull(scale, NULL, 10) / 100;
	return count > least ? count : least;
}

void shared_init(void)
{
	arena = mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	SYS(arena);
	*arena = SHARED_ALIGN;
}

void *shared(size_t size)
{
	size_t room = (size + SHARED_ALIGN - 1) / SHARED_ALIGN * SHARED_ALIGN;
	size_t at = __atomic_fetch_add(arena, room, __ATOMIC_RELAXED);

	CHECK(at + room <= SHARED_SIZE);
	return (char *)arena + at;
}

const char *text(const char *format, ...)
{
	char buffer[4096];
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(buffer, sizeof(buffer), format, args);
	va_end(args);
	CHECK(length >= 0 && length < (int)sizeof(buffer));
	return memcpy(shared(length + 1), buffer, length);
}

void *scratch(size_t size)
{
	/* Kept where the leak checker looks. */
	static void *volatile blocks[SCRATCH_MAX];
	static unsigned int count;
	void *block = calloc(1, size);

	CHECK(block && count < SCRATCH_MAX);
	blocks[count] = block;
	return blocks[count++];
}

void *map_pages(size_t size, int protection)
{
	void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	SYS(pages);
	return pages;
}

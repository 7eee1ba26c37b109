/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Checks, clocks and memory for code that the harness's macros cannot serve: helpers, handlers and
 * other processes. A failed check ends its process, and that fails the test.
 */
#ifndef SELFTESTS_CHECK_H
#define SELFTESTS_CHECK_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)

/* Not a target: only a hang lasts this long, even under emulation on a busy machine. */
#ifndef PATIENCE_MS
#define PATIENCE_MS 90000
#endif

#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("Expected %s", #condition))
#define CHECK_EQ(expected, seen) \
	check_equal(__FILE__, __LINE__, #seen, (int64_t)(expected), (int64_t)(seen))

/* The result of a library call, or of a system call, that must not fail. */
#define MUST(call) check_library(__FILE__, __LINE__, #call, (call))
#define SYS(call) check_system(__FILE__, __LINE__, #call, (long)(call))

/* Wait for another thread or process, doing @step between looks. */
#define WAIT_WITH(step, condition)                                 \
	do {                                                       \
		int64_t give_up = now_ms() + PATIENCE_MS;          \
		while (!(condition)) {                             \
			if (now_ms() > give_up)                    \
				FAIL("Gave up on %s", #condition); \
			step;                                      \
		}                                                  \
	} while (0)

/* Without any call into the library. */
#define IDLE_UNTIL(condition) WAIT_WITH(usleep(100), condition)

/* For words that threads or processes share. */
#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)
#define INCREMENT(word) __atomic_add_fetch(&(word), 1, __ATOMIC_SEQ_CST)

void check_failed(const char *file, int line, const char *format, ...)
	__attribute__((noreturn, format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, int64_t expected, int64_t seen);
int check_library(const char *file, int line, const char *what, int result);
long check_system(const char *file, int line, const char *what, long result);

int64_t now_us(void);
int64_t now_ms(void);
int64_t cpu_us(void); /* of the whole process */
size_t page_size(void);

/* MEMTUG_TEST_SCALE per cent of @count, and at least @least. */
uint64_t scaled(uint64_t count, uint64_t least);

/* Zeroed memory that every process of the test sees at the same address. Never freed. */
void *shared(size_t size);
void shared_init(void);

/* A formatted string in shared memory. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory from malloc, which lasts until the test ends. */
void *scratch(size_t size);

/* Private anonymous pages. */
void *map_pages(size_t size, int protection);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a test may assume about the node, and the figures it reads from /proc and /sys.
 *
 * Support code cannot see the harness. When something that is not under test fails, it calls
 * die(), which the harness reports as a failure of the running test.
 */
#ifndef SELFTESTS_MODULE_ENV_H
#define SELFTESTS_MODULE_ENV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define PAGE page_size()

/* Print the message and errno as a TAP comment, and abort. */
void die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

size_t page_size(void);

/* The number in an environment variable. Anything but a number is fatal. */
uint64_t env_number(const char *name, uint64_t fallback);

/* Whether tests may change settings of the module or the kernel, and own the whole node. */
bool env_disruptive(void);

/* Seconds after which a test counts as hung: MEMTUG_TEST_TIMEOUT, or enough for a debug guest. */
int env_timeout(void);

/* @count rounds of a loop, scaled by MEMTUG_TEST_SCALE, and at least one. */
unsigned int scaled(unsigned int count);

/* The text of a file, to be freed; NULL with errno if it cannot be read. */
char *file_read(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Return 0 or -errno. */
int file_write(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The number after @key at the start of a line, or the first number if @key is NULL; else -1. */
long long text_number(const char *text, const char *key);
long long file_number(const char *key, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Whether @text, which this frees, shows a telling part of @secret, in decimal or in hex. */
bool text_shows(char *text, uint64_t secret);

/* Seconds on the monotonic clock. */
double now(void);

/* For eventually(): nap, and say whether there is time for another look. */
bool keep_waiting(double start);

/*
 * Whether @condition comes true within a time so long that only a hang exceeds it. This is for
 * what the kernel finishes in the background.
 */
#define eventually(condition)                          \
	({                                             \
		double start_ = now();                 \
		bool met_;                             \
		do                                     \
			met_ = (condition);            \
		while (!met_ && keep_waiting(start_)); \
		met_;                                  \
	})

#endif

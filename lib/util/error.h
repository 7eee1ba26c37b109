/* SPDX-License-Identifier: BSD-2-Clause */
/* The text behind memtug_last_error(), and messages for the user's log callback. */
#ifndef UTIL_ERROR_H
#define UTIL_ERROR_H

#include <errno.h>
#include <memtug.h>

#include "util/util.h"

#define ERROR_TEXT_MAX 512

struct log {
	memtug_log_fn fn;
	void *arg;
	enum memtug_log_level level;
};

/* Sets this thread's error text, followed by what @cause means unless it is 0. */
void error_set(int cause, const char *format, ...) printf_like(2, 3) __attribute__((__cold__));

/* Sets the error text and yields @err. The arguments may include memtug_last_error(). */
#define fail(err, ...) (error_set(0, __VA_ARGS__), (err))

static inline int fail_null(const char *what)
{
	return fail(-EINVAL, "the %s is null", what);
}

/* What a negative errno means. Unlike strerror(), safe in any thread. */
const char *error_name(int err);

/* For a system call that has just failed: sets the text to "@what: reason", and yields -errno. */
static inline int fail_errno(const char *what)
{
	int cause = errno;
	int err = cause > 0 ? -cause : -EIO;

	error_set(err, "%s", what);
	return err;
}

void log_print(const struct log *log, enum memtug_log_level level, const char *format, ...)
	printf_like(3, 4) __attribute__((__cold__));

#endif

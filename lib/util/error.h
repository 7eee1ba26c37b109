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

/* limit.c: if this process is at a limit that gives @err, adds the limit's name to the text. */
void error_blame_limit(int err) __attribute__((__cold__));

/* The same, after a failure in another library that gave no errno. */
void error_blame_any_limit(void) __attribute__((__cold__));

static force_inline int error_with_limit(int err)
{
	if (err == -ENOMEM || err == -EMFILE || err == -ENFILE)
		error_blame_limit(err);
	return err;
}

/* Sets the error text and yields @err. The arguments may include memtug_last_error(). */
#define fail(err, ...) (error_set(0, __VA_ARGS__), error_with_limit(err))

static inline int fail_null(const char *what)
{
	return fail(-EINVAL, "the %s is null", what);
}

/* Every public call checks this before it starts anything. */
static force_inline int check_timeout(int timeout_ms)
{
	if (likely(timeout_ms >= MEMTUG_FOREVER))
		return 0;
	return fail(-EINVAL, "the time-out of %d ms is negative, and is not MEMTUG_FOREVER",
		    timeout_ms);
}

/* What a negative errno means. Unlike strerror(), safe in any thread. */
const char *error_name(int err);

/* For a system call that has just failed: sets the text to "@what: reason", and yields -errno. */
static inline int fail_errno(const char *what)
{
	int cause = errno;
	int err = cause > 0 ? -cause : -EIO;

	error_set(err, "%s", what);
	return error_with_limit(err);
}

/* limit.c: for a mapping of @size bytes of @what that has just failed with errno. */
void error_set_mmap(uint64_t size, const char *what) __attribute__((__cold__));

/* Yields -ENOMEM, even where mmap() said EAGAIN, which a caller would take for "try again". */
static inline int fail_mmap(uint64_t size, const char *what)
{
	int cause = errno;

	error_set_mmap(size, what);
	return cause > 0 && cause != EAGAIN ? -cause : -ENOMEM;
}

/* For an epoll_ctl() that has just failed. */
static inline int fail_epoll(const char *what)
{
	if (errno == ENOSPC)
		return fail(-ENOSPC, "%s: this user has reached fs.epoll.max_user_watches", what);
	return fail_errno(what);
}

/* limit.c: for a pthread_create() that returned -@err. Yields @err. */
int fail_thread(int err, const char *what) __attribute__((__cold__));

void log_print(const struct log *log, enum memtug_log_level level, const char *format, ...)
	printf_like(3, 4) __attribute__((__cold__));

#endif

// SPDX-License-Identifier: BSD-2-Clause
/* Error text, kept per thread, and logging. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/error.h"

static _Thread_local char last_error[ERROR_TEXT_MAX];

const char *memtug_last_error(void)
{
	return last_error;
}

const char *error_name(int err)
{
	static _Thread_local char unknown[32];

	return strerror_r(-err, unknown, sizeof(unknown));
}

void error_set(int cause, const char *format, ...)
{
	char text[ERROR_TEXT_MAX] = "";
	va_list args;
	size_t used;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	used = strlen(text);
	if (cause)
		snprintf(text + used, sizeof(text) - used, ": %s", error_name(cause));
	memcpy(last_error, text, sizeof(text));
}

void log_print(const struct log *log, enum memtug_log_level level, const char *format, ...)
{
	char text[ERROR_TEXT_MAX];
	va_list args;

	if (!log->fn || level > log->level)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log->fn(level, text, log->arg);
}

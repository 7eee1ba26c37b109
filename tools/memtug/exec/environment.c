// SPDX-License-Identifier: BSD-2-Clause
/* Changing the environment that the command inherits, and printing the changes for --print. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "exec.h"
#include "run/run.h"

static bool printing;

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		run_die("memory");
	va_end(args);
	return text;
}

bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

void random_text(char *text, size_t size)
{
	if (getrandom(text, size, 0) != (ssize_t)size)
		run_die("getrandom");
	for (size_t i = 0; i < size; i++)
		text[i] = "0123456789abcdef"[text[i] & 15];
	text[size - 1] = '\0';
}

void env_start_printing(void)
{
	printing = true;
}

void env_set(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		run_die(name);
	if (!printing)
		return;
	printf("export %s='", name);
	for (; *value; value++)
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	puts("'");
}

bool list_contains(const char *list, const char *item, const char *separators)
{
	while (list && *list) {
		size_t length = strcspn(list, separators);

		if (length == strlen(item) && starts_with(list, item))
			return true;
		list += length + !!list[length];
	}
	return false;
}

static void env_add(const char *name, const char *item, const char *separator, bool first)
{
	const char *old = getenv(name) ?: "";
	char *list;

	if (list_contains(old, item, separator))
		list = format_text("%s", old);
	else
		list = format_text("%s%s%s", first ? item : old, *old ? separator : "",
				   first ? old : item);
	env_set(name, list);
	free(list);
}

void env_prepend(const char *name, const char *item, const char *separator)
{
	env_add(name, item, separator, true);
}

void env_append(const char *name, const char *item, const char *separator)
{
	env_add(name, item, separator, false);
}

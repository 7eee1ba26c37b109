// SPDX-License-Identifier: BSD-2-Clause
/* Sets of CPUs or NUMA nodes. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/ids.h"

int ids_next(const struct id_set *set, int id)
{
	for (; id < IDS_MAX; id++)
		if (ids_have(set, id))
			return id;
	return -1;
}

bool ids_within(const struct id_set *set, const struct id_set *wider)
{
	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		if (set->words[i] & ~wider->words[i])
			return false;
	return true;
}

static bool ids_parse(struct id_set *set, char *text)
{
	do {
		unsigned long first, last;

		if (!isdigit((unsigned char)*text))
			return false;
		first = strtoul(text, &text, 10);
		last = *text == '-' ? strtoul(text + 1, &text, 10) : first;
		if (last >= IDS_MAX)
			return false;
		while (first <= last)
			ids_add(set, first++);
	} while (*text++ == ',');
	return true;
}

void ids_read(struct id_set *set, const char *format, ...)
{
	char path[PATH_MAX], *line = NULL;
	size_t size = 0;
	va_list args;
	FILE *file;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	memset(set, 0, sizeof(*set));
	file = fopen(path, "re");
	if (!file)
		return;
	if (getline(&line, &size, file) > 0 && !ids_parse(set, line))
		memset(set, 0, sizeof(*set));
	free(line);
	fclose(file);
}

// SPDX-License-Identifier: BSD-2-Clause
/* Reading the kernel's small text files. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "procfs.h"

bool read_text(char *text, size_t size, const char *path_format, ...)
{
	size_t length = 0;
	ssize_t got = -1;
	char path[256];
	va_list args;
	int fd;

	va_start(args, path_format);
	vsnprintf(path, sizeof(path), path_format, args);
	va_end(args);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		while ((got = read(fd, text + length, size - 1 - length)) > 0)
			length += got;
		close(fd);
	}
	text[got < 0 ? 0 : length] = '\0';
	return got >= 0;
}

int64_t read_number(const char *path, int64_t fallback)
{
	char text[32];

	return read_text(text, sizeof(text), "%s", path) ? strtoll(text, NULL, 10) : fallback;
}

const char *text_field(const char *text, const char *start)
{
	while (strncmp(text, start, strlen(start)) != 0) {
		text = strchr(text, '\n');
		if (!text)
			return NULL;
		text++;
	}
	return text + strlen(start);
}

uint64_t text_number(const char *text, const char *start)
{
	const char *field = text_field(text, start);

	return field ? strtoull(field, NULL, 10) : 0;
}

void copy_printable(char *to, size_t size, const char *from)
{
	for (; --size && *from && *from != '\n'; from++)
		*to++ = (char)(*from >= ' ' && *from <= '~' ? *from : '?');
	*to = '\0';
}

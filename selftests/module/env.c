// SPDX-License-Identifier: GPL-2.0
/* The environment of a test: its variables, the clock, and small files in /proc and /sys. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "env.h"

void die(const char *format, ...)
{
	int error = errno;
	va_list args;

	va_start(args, format);
	fputs("# ", stderr);
	vfprintf(stderr, format, args);
	fprintf(stderr, " (errno: %s)\n", strerror(error));
	va_end(args);
	abort();
}

size_t page_size(void)
{
	static size_t size;

	if (!size)
		size = sysconf(_SC_PAGESIZE);
	return size;
}

uint64_t env_number(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);
	uint64_t value;
	char *end;

	if (!text || !*text)
		return fallback;
	errno = 0;
	value = strtoull(text, &end, 0);
	if (errno || *end || *text == '-')
		die("%s must be a whole number, not '%s'", name, text);
	return value;
}

bool env_disruptive(void)
{
	return env_number("MEMTUG_TEST_DISRUPTIVE", 0);
}

int env_timeout(void)
{
	return (int)env_number("MEMTUG_TEST_TIMEOUT", 180);
}

unsigned int scaled(unsigned int count)
{
	return count * env_number("MEMTUG_TEST_SCALE", 100) / 100 ?: 1;
}

static char *read_all(int fd)
{
	size_t used = 0, room = 4 * KIB;
	char *text = NULL;

	for (;;) {
		ssize_t got;

		if (!text || used == room - 1) {
			room *= 2;
			text = realloc(text, room);
			if (!text)
				die("realloc");
		}
		got = read(fd, text + used, room - 1 - used);
		if (got < 0) {
			free(text);
			return NULL;
		}
		text[used + got] = '\0';
		if (!got)
			return text;
		used += got;
	}
}

__attribute__((format(printf, 1, 0))) static char *file_vread(const char *format, va_list args)
{
	char path[PATH_MAX];
	char *text;
	int fd;

	vsnprintf(path, sizeof(path), format, args);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	text = read_all(fd);
	close(fd);
	return text;
}

char *file_read(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = file_vread(format, args);
	va_end(args);
	return text;
}

int file_write(const char *path, const char *format, ...)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	char text[PATH_MAX];
	va_list args;
	int ret;

	if (fd < 0)
		return -errno;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	ret = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return ret;
}

static const char *after_key(const char *line, const char *key)
{
	size_t len = strlen(key);

	while (line) {
		if (!strncmp(line, key, len) && line[len] && strchr(": \t", line[len]))
			return line + len + 1;
		line = strchr(line, '\n');
		if (line)
			line++;
	}
	return NULL;
}

long long text_number(const char *text, const char *key)
{
	const char *digits = key ? after_key(text, key) : text;

	return digits ? strtoll(digits, NULL, 10) : -1;
}

long long file_number(const char *key, const char *format, ...)
{
	long long value;
	va_list args;
	char *text;

	va_start(args, format);
	text = file_vread(format, args);
	va_end(args);
	value = text_number(text, key);
	free(text);
	return value;
}

bool text_shows(char *text, uint64_t secret)
{
	char decimal[24], hex[24];
	bool shows;

	if (!text)
		die("cannot read a file that should be searched");
	snprintf(decimal, sizeof(decimal), "%" PRIu64, secret);
	/* The middle digits, which would also show in a page-aligned offset. */
	snprintf(hex, sizeof(hex), "%010" PRIx64, (uint64_t)(secret >> 12 & 0xffffffffff));
	shows = strstr(text, decimal) || strcasestr(text, hex);
	free(text);
	return shows;
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

bool keep_waiting(double start)
{
	usleep(2000);
	return now() - start < env_timeout() / 3.0;
}

// SPDX-License-Identifier: BSD-2-Clause
/* Reads the files of a process in /proc. One that cannot be read counts as empty. */
#include <stdio.h>
#include <stdlib.h>

#include "util/procfs.h"

/* As proc(5) numbers the fields of stat. */
#define STAT_NAME 2
#define STAT_PARENT 4
#define STAT_START_TIME 22

static FILE *procfs_open(pid_t pid, const char *file)
{
	char path[64];

	if (pid == PROCFS_SELF)
		snprintf(path, sizeof(path), "/proc/self/%s", file);
	else
		snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	return fopen(path, "re");
}

static uint64_t procfs_stat_field(pid_t pid, int field)
{
	FILE *file = procfs_open(pid, "stat");
	char text[512], *place;

	if (!file)
		return 0;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	/* The name is in parentheses, and may hold anything. */
	place = strrchr(text, ')');
	for (int i = STAT_NAME; place && i < field; i++)
		place = strchr(place + 1, ' ');
	return place ? strtoull(place, NULL, 10) : 0;
}

pid_t procfs_parent(pid_t pid)
{
	return (pid_t)procfs_stat_field(pid, STAT_PARENT);
}

uint64_t procfs_start_time(pid_t pid)
{
	return procfs_stat_field(pid, STAT_START_TIME);
}

bool procfs_contains(pid_t pid, const char *file, char delimiter, const char *text)
{
	FILE *stream = procfs_open(pid, file);
	char *record = NULL;
	bool found = false;
	size_t size = 0;

	if (!stream)
		return false;
	while (!found && getdelim(&record, &size, delimiter, stream) > 0)
		found = strstr(record, text);
	free(record);
	fclose(stream);
	return found;
}

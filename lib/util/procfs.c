// SPDX-License-Identifier: BSD-2-Clause
/* Reads the files of a process in /proc. One that cannot be read counts as empty. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/procfs.h"

/* As proc(5) numbers the fields of stat. */
#define STAT_NAME 2
#define STAT_PARENT 4
#define STAT_THREADS 20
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

int procfs_threads(pid_t pid)
{
	return (int)procfs_stat_field(pid, STAT_THREADS) ?: -1;
}

static int thread_children(pid_t pid, const char *thread)
{
	char name[32];
	FILE *file;
	int count = 0;

	snprintf(name, sizeof(name), "task/%.10s/children", thread);
	file = procfs_open(pid, name);
	if (!file)
		return -1;
	/* A space follows each pid. */
	for (int letter; (letter = getc(file)) != EOF;)
		count += letter == ' ';
	fclose(file);
	return count;
}

int procfs_children(pid_t pid)
{
	const struct dirent *entry;
	char path[32];
	DIR *threads;
	int count = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	threads = opendir(path);
	if (!threads)
		return -1;
	while (count >= 0 && (entry = readdir(threads))) {
		int more = *entry->d_name == '.' ? 0 : thread_children(pid, entry->d_name);

		count = more < 0 ? more : count + more;
	}
	closedir(threads);
	return count;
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

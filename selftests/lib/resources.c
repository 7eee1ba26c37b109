// SPDX-License-Identifier: GPL-2.0
/* Counts descriptors, mappings and pins through /proc, and runs the leak checker. */
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "resources.h"

static bool heap_unchecked;

long directory_entries(const char *path)
{
	DIR *directory = opendir(path);
	struct dirent *entry;
	long count = 0;

	CHECK(directory);
	while ((entry = readdir(directory)))
		count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
	closedir(directory);
	return count;
}

long proc_number(const char *path, const char *name)
{
	FILE *file = fopen(path, "re");
	size_t length = strlen(name);
	char line[256];
	long value = -1;

	CHECK(file);
	while (value < 0 && fgets(line, sizeof(line), file))
		if (!strncmp(line, name, length) && line[length] == ':')
			value = strtol(line + length + 1, NULL, 10);
	fclose(file);
	CHECK(value >= 0);
	return value;
}

long process_status(const char *name)
{
	return proc_number("/proc/self/status", name);
}

long file_mentions(const char *path, const char *word)
{
	FILE *file = fopen(path, "re");
	char line[512];
	long count = 0;

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, word);
	fclose(file);
	return count;
}

bool is_asleep(pid_t id)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/stat", id);
	return file_mentions(path, ") S ");
}

/*
 * The kernel shows a mapping in pieces where its attributes differ, and those count as one. So do
 * the windows on a job's shared file, which open as the traffic calls for them.
 */
static long count_segments(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t last_end = 0;
	uint64_t next_offset = 0, last_inode = 0, node_inode = 0;
	char line[512];
	long count = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		char *at = line;
		uintptr_t start = strtoull(at, &at, 16), end = strtoull(at + 1, &at, 16);
		uint64_t offset, inode;

		if (!strstr(line, " /memfd:"))
			continue;
		offset = strtoull(strchr(at + 1, ' '), &at, 16);
		inode = strtoull(strchr(at + 1, ' '), NULL, 10);
		count += inode != node_inode &&
			 (inode != last_inode || start != last_end || offset != next_offset);
		if (strstr(line, "memtug-node"))
			node_inode = inode;
		last_inode = inode;
		last_end = end;
		next_offset = offset + (end - start);
	}
	fclose(maps);
	return count;
}

static long count_mappings(void)
{
	static const char maps[] = "/proc/self/maps";

	return count_segments() + file_mentions(maps, " /dev/memtug") +
	       file_mentions(maps, " anon_inode:");
}

long module_count(const char *name)
{
	struct stat device, file;
	char path[64], field[64];
	long sum = 0;

	SYS(stat("/dev/memtug", &device));
	snprintf(field, sizeof(field), "memtug-%s", name);
	for (int fd = 0; fd < 128; fd++) {
		if (fstat(fd, &file) || file.st_rdev != device.st_rdev)
			continue;
		snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
		sum += strcmp(name, "descriptors") ? proc_number(path, field) : 1;
	}
	return sum;
}

struct resources resources_count(void)
{
	return (struct resources){
		.descriptors = directory_entries("/proc/self/fd"),
		.mappings = count_mappings(),
		.pinned_kib = process_status("VmPin"),
	};
}

bool resources_unchanged(const struct resources *before)
{
	struct resources now = resources_count();

	if (!memcmp(&now, before, sizeof(now)))
		return true;
	fprintf(stderr, "# left behind: %ld descriptors, %ld mappings, %ld KiB pinned\n",
		now.descriptors - before->descriptors, now.mappings - before->mappings,
		now.pinned_kib - before->pinned_kib);
	return false;
}

void forgo_heap_check(void)
{
	heap_unchecked = true;
}

/* malloc counts the blocks in a thread's cache as in use, so fill that to the brim each time. */
int64_t heap_in_use(void)
{
	struct mallinfo2 info;

	for (size_t size = 24; size <= 1032; size += 16) {
		void *volatile blocks[16];

		for (int i = 0; i < 16; i++)
			blocks[i] = malloc(size);
		for (int i = 0; i < 16; i++)
			free(blocks[i]);
	}
	info = mallinfo2();
	return (int64_t)(info.uordblks + info.hblkhd);
}

const char *heap_skip_reason(void)
{
	return SANITIZED ? "the sanitizer's malloc keeps no statistics" : NULL;
}

/* The harness leaves by _exit(), so the check that runs at exit never would. */
bool heap_leaks(void)
{
#ifdef __SANITIZE_ADDRESS__
	return !heap_unchecked && __lsan_do_recoverable_leak_check();
#else
	return false;
#endif
}

uint64_t segments_visit(void (*visit)(const char *start, size_t size, const char *mode))
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], mode[5], *start, *end;
	uint64_t total = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "memfd:memtug-"))
			continue;
		if (sscanf(line, "%p-%p %4s", &start, &end, mode) != 3)
			FAIL("Cannot read the mapping %s", line);
		total += end - start;
		if (visit)
			visit(start, end - start, mode);
	}
	fclose(maps);
	return total;
}

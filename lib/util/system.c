// SPDX-License-Identifier: BSD-2-Clause
/* Small services of the kernel that libc wraps badly or not at all. */
#include <link.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "util/error.h"
#include "util/system.h"

#define DEFAULT_OVERFLOW_ID 65534

int random_fill(void *buffer, size_t size)
{
	while (getrandom(buffer, size, 0) < 0)
		if (errno != EINTR)
			return fail_errno("getrandom");
	return 0;
}

bool process_has_exited(int pidfd, pid_t pid)
{
	struct pollfd exit = { .fd = pidfd, .events = POLLIN };
	bool exited;

	if (pidfd < 0 && pid)
		exit.fd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (exit.fd < 0)
		return pid && errno == ESRCH;
	exited = poll(&exit, 1, 0) > 0 && (exit.revents & POLLIN);
	if (pidfd < 0)
		close(exit.fd);
	return exited;
}

/* The first object is the program. */
static int find_interpreter(struct dl_phdr_info *object, size_t size, void *found)
{
	for (int i = 0; i < object->dlpi_phnum; i++)
		*(bool *)found |= object->dlpi_phdr[i].p_type == PT_INTERP;
	return 1;
}

bool program_is_static(void)
{
	bool found = false;

	dl_iterate_phdr(find_interpreter, &found);
	return !found;
}

/* Adds up one column of numbers, over the lines of a /proc file that start with @prefix. */
static uint64_t proc_sum(const char *path, const char *prefix, int column, uint64_t fallback)
{
	FILE *file = fopen(path, "re");
	bool found = false;
	uint64_t sum = 0;
	char line[128];

	if (!file)
		return fallback;
	while (fgets(line, sizeof(line), file)) {
		char *at = line + strlen(prefix);
		uint64_t value = 0;

		if (strncmp(line, prefix, strlen(prefix)) != 0)
			continue;
		for (int i = 0; i <= column; i++)
			value = strtoull(at, &at, 10);
		sum += value;
		found = true;
	}
	fclose(file);
	return found ? sum : fallback;
}

/*
 * Every id that our namespace does not map reads as the overflow id. So that names one user or
 * group only where all ids are mapped.
 */
static bool id_is_certain(uint32_t id, const char *overflow, const char *map)
{
	return id != proc_sum(overflow, "", 0, DEFAULT_OVERFLOW_ID) ||
	       proc_sum(map, "", 2, 0) == UINT32_MAX;
}

bool user_is(uid_t uid, uid_t wanted)
{
	return uid == wanted &&
	       id_is_certain(uid, "/proc/sys/kernel/overflowuid", "/proc/self/uid_map");
}

bool group_is_certain(gid_t gid)
{
	return id_is_certain(gid, "/proc/sys/kernel/overflowgid", "/proc/self/gid_map");
}

uint64_t memory_huge_size(void)
{
	return proc_sum("/proc/meminfo", "Hugepagesize:", 0, 0) * 1024;
}

uint64_t memory_available(void)
{
	uint64_t kib = proc_sum("/proc/meminfo", "MemAvailable:", 0, UINT64_MAX);

	if (kib == UINT64_MAX)
		return UINT64_MAX;
	return (kib + proc_sum("/proc/meminfo", "SwapFree:", 0, 0)) * 1024;
}

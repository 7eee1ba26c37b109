/* SPDX-License-Identifier: GPL-2.0 */
/* What a process holds of the things that the library could leave behind. */
#ifndef SELFTESTS_RESOURCES_H
#define SELFTESTS_RESOURCES_H

#include "check.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

struct resources {
	long descriptors;
	long mappings; /* of a memfd, the module or an io_uring */
	long pinned_kib;
};

struct resources resources_count(void);

/* Whether the process holds just what it did. Reports any difference. */
bool resources_unchanged(const struct resources *before);

/* Calls @visit, unless null, for each mapping of the library's segments. Returns their total size. */
uint64_t segments_visit(void (*visit)(const char *start, size_t size, const char *mode));

static inline uint64_t segments_size(void)
{
	return segments_visit(NULL);
}

/* The bytes that malloc has handed out; and null, or why that cannot be known. */
int64_t heap_in_use(void);
const char *heap_skip_reason(void);

/* Whether the leak checker, in a build that has one, finds lost memory. It reports what. */
bool heap_leaks(void);
void forgo_heap_check(void);

/* The number after "@name:" in a file of /proc, and in /proc/self/status. */
long proc_number(const char *path, const char *name);
long process_status(const char *name);

/* The sum of "memtug-@name" over the fdinfo of this process, or for "descriptors" their number. */
long module_count(const char *name);

/* How many lines of a file hold @word. */
long file_mentions(const char *path, const char *word);

/* Whether a process or a thread is in an interruptible sleep. */
bool is_asleep(pid_t id);

long directory_entries(const char *path);

#endif

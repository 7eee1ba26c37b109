/* SPDX-License-Identifier: BSD-2-Clause */
/* What /proc tells of other processes. A pid here is one of /proc's own pid namespace. */
#ifndef UTIL_PROCFS_H
#define UTIL_PROCFS_H

#include <sys/types.h>

#include "util/util.h"

#define PROCFS_SELF 0

/* Bounds a walk up the ancestors, which the reuse of a pid could turn into a circle. */
#define PROCFS_GENERATIONS_MAX 64

/* 0 if it has none in sight. */
pid_t procfs_parent(pid_t pid);

/* In clock ticks since boot, or 0 if it is not in sight. */
uint64_t procfs_start_time(pid_t pid);

/* How many threads a process has, and how many children; or -1 if that is not in sight. */
int procfs_threads(pid_t pid);
int procfs_children(pid_t pid);

/* Whether a record of /proc/@pid/@file contains @text. Records end in @delimiter. */
bool procfs_contains(pid_t pid, const char *file, char delimiter, const char *text);

#endif

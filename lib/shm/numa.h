/* SPDX-License-Identifier: BSD-2-Clause */
/* NUMA policies for shared memory. A policy belongs to the file, so it holds whoever touches it. */
#ifndef SHM_NUMA_H
#define SHM_NUMA_H

#include <memtug.h>

#include "util/ids.h"
#include "shm/segment.h"

struct numa_policy {
	enum memtug_numa_policy mode;
	struct id_set nodes;
};

/* Checks the user's @options, which may be null, and takes them apart. */
int numa_read_options(const struct memtug_memory_options *options, unsigned int *flags,
		      struct numa_policy *policy);

/* Like segment_populate(), for all of a segment that has no memory yet. */
int numa_back(const struct segment *segment, const struct numa_policy *policy);

#endif

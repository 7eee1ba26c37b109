/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets of CPUs or NUMA nodes, as system calls take them and as sysfs lists them. */
#ifndef UTIL_IDS_H
#define UTIL_IDS_H

#include <limits.h>

#include "util/util.h"

#define IDS_MAX 8192 /* the most CPUs that Linux can be built for */
#define IDS_PER_WORD (sizeof(long) * CHAR_BIT)

struct id_set {
	unsigned long words[IDS_MAX / IDS_PER_WORD];
};

static inline void ids_add(struct id_set *set, unsigned int id)
{
	set->words[id / IDS_PER_WORD] |= 1ul << id % IDS_PER_WORD;
}

static inline bool ids_have(const struct id_set *set, unsigned int id)
{
	return set->words[id / IDS_PER_WORD] >> id % IDS_PER_WORD & 1;
}

/* The lowest member from @id on, or -1. */
int ids_next(const struct id_set *set, int id);

bool ids_within(const struct id_set *set, const struct id_set *wider);

/* Reads a file such as "0-3,8". If it is missing or is no such list, the set is empty. */
void ids_read(struct id_set *set, const char *format, ...) printf_like(2, 3);

#endif

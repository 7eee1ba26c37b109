/* SPDX-License-Identifier: BSD-2-Clause */
/* Where on its machine a member runs, and a fan-in tree that follows the caches and NUMA nodes. */
#ifndef GROUP_TOPOLOGY_H
#define GROUP_TOPOLOGY_H

#include <memtug.h>

#include "util/ids.h"

#define PLACE_SEVERAL (-1)
#define NO_PARENT (-1)

/* A member waits for at most this many children at each of the four levels. */
#define TREE_RADIX 8

/* Finds what all of @cpus share, from the files under @sysfs. What it cannot read is "several". */
struct memtug_place topology_place(const char *sysfs, const struct id_set *cpus);

/*
 * Gives each of @count members of one node a parent with a lower index. Members that share a cache
 * form a subtree, and so do those of a NUMA node and of a package. So just one edge leaves each.
 */
int tree_build(const struct memtug_place *places, int count, int *parents);

/* Whether it is faster for each member to read every other's flag than to go up and down a tree. */
bool tree_flat_is_faster(const struct memtug_place *places, int count);

#endif

// SPDX-License-Identifier: BSD-2-Clause
/* Reading a member's place from sysfs, and building a node's tree from its members' places. */
#include <stdlib.h>

#include "group/topology.h"
#include "util/error.h"

#define CPU_FOLDER "%s/devices/system/cpu/cpu%d"
#define NODE_FOLDER "%s/devices/system/node"
#define CACHES_MAX 8

#define FLAT_ANYWHERE 4 /* members */

enum level {
	LEVEL_CACHE,
	LEVEL_NUMA,
	LEVEL_PACKAGE,
	LEVEL_NODE,
};

/* Packages and caches are named by their lowest CPU. The kernel's own ids are often missing. */
static int name_if_holds(const struct id_set *domain, const struct id_set *cpus)
{
	return ids_within(cpus, domain) ? ids_next(domain, 0) : PLACE_SEVERAL;
}

/* The kernel numbers a CPU's caches from the first level to the last. */
static int cache_of(const char *sysfs, int cpu, const struct id_set *cpus)
{
	struct id_set sharers;

	for (int index = CACHES_MAX - 1; index >= 0; index--) {
		ids_read(&sharers, CPU_FOLDER "/cache/index%d/shared_cpu_list", sysfs, cpu, index);
		if (ids_have(&sharers, cpu))
			return name_if_holds(&sharers, cpus);
	}
	return PLACE_SEVERAL;
}

static int numa_of(const char *sysfs, const struct id_set *cpus)
{
	struct id_set nodes, held;

	ids_read(&nodes, NODE_FOLDER "/online", sysfs);
	for (int node = ids_next(&nodes, 0); node >= 0; node = ids_next(&nodes, node + 1)) {
		ids_read(&held, NODE_FOLDER "/node%d/cpulist", sysfs, node);
		if (ids_within(cpus, &held))
			return node;
	}
	return PLACE_SEVERAL;
}

struct memtug_place topology_place(const char *sysfs, const struct id_set *cpus)
{
	int cpu = ids_next(cpus, 0);
	struct id_set package;

	if (cpu < 0)
		return (struct memtug_place){ 0, PLACE_SEVERAL, PLACE_SEVERAL, PLACE_SEVERAL };
	ids_read(&package, CPU_FOLDER "/topology/core_siblings_list", sysfs, cpu);
	return (struct memtug_place){
		.package = name_if_holds(&package, cpus),
		.numa = numa_of(sysfs, cpus),
		.cache = cache_of(sysfs, cpu, cpus),
	};
}

/* A cache that spans NUMA nodes, as under sub-NUMA clustering, counts as one for each. */
static bool same_domain(const struct memtug_place *a, const struct memtug_place *b,
			enum level level)
{
	return (level > LEVEL_PACKAGE || a->package == b->package) &&
	       (level > LEVEL_NUMA || a->numa == b->numa) &&
	       (level > LEVEL_CACHE || a->cache == b->cache);
}

/* Puts the subtrees that are together with the one at @heads[0] beneath it, breadth first. */
static void tree_attach_level(const struct memtug_place *places, int count, int *parents,
			      int *heads, enum level level)
{
	int attached = 0;

	for (int i = heads[0] + 1; i < count; i++) {
		if (parents[i] == NO_PARENT && same_domain(&places[heads[0]], &places[i], level)) {
			parents[i] = heads[attached / TREE_RADIX];
			heads[++attached] = i;
		}
	}
}

int tree_build(const struct memtug_place *places, int count, int *parents)
{
	int *heads = calloc(count, sizeof(*heads));

	if (!heads)
		return fail(-ENOMEM, "no memory for a tree");
	for (int i = 0; i < count; i++)
		parents[i] = NO_PARENT;
	for (enum level level = LEVEL_CACHE; level <= LEVEL_NODE; level++)
		for (heads[0] = 0; heads[0] < count; heads[0]++)
			if (parents[heads[0]] == NO_PARENT)
				tree_attach_level(places, count, parents, heads, level);
	free(heads);
	return 0;
}

bool tree_flat_is_faster(const struct memtug_place *places, int count)
{
	if (count <= FLAT_ANYWHERE || count > TREE_RADIX)
		return count <= FLAT_ANYWHERE;
	for (int i = 1; i < count; i++)
		if (!same_domain(&places[0], &places[i], LEVEL_CACHE))
			return false;
	return true;
}

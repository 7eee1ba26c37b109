// SPDX-License-Identifier: BSD-2-Clause
/* NUMA policies for shared memory, by the system calls themselves, since libc has no wrappers. */
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "util/abi.h"
#include "util/error.h"
#include "util/system.h"
#include "shm/numa.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static int check_count(const struct memtug_memory_options *options)
{
	uint32_t count = options->node_count;

	if (options->policy > MEMTUG_NUMA_INTERLEAVE)
		return fail(-EINVAL, "NUMA policy %u is unknown", options->policy);
	if (count && !options->nodes)
		return fail_null("list of NUMA nodes");
	if (options->policy <= MEMTUG_NUMA_LOCAL && count)
		return fail(-EINVAL, "the default and local NUMA policies take no nodes");
	if (options->policy == MEMTUG_NUMA_PREFERRED && count != 1)
		return fail(-EINVAL, "a preference names one NUMA node, not %u", count);
	if (options->policy == MEMTUG_NUMA_BIND && !count)
		return fail(-EINVAL, "binding needs at least one NUMA node");
	return 0;
}

/* The kernel would quietly leave out the nodes that are not allowed, so long as one is. */
static int read_nodes(const struct memtug_memory_options *options, struct id_set *nodes)
{
	struct id_set allowed = { 0 };

	if (syscall(SYS_get_mempolicy, NULL, allowed.words, IDS_MAX, NULL, MPOL_F_MEMS_ALLOWED))
		return fail_errno("asking for the NUMA nodes");
	if (options->policy == MEMTUG_NUMA_INTERLEAVE && !options->node_count)
		*nodes = allowed;
	for (uint32_t i = 0; i < options->node_count; i++) {
		int node = options->nodes[i];

		if (node < 0 || node >= IDS_MAX || !ids_have(&allowed, node))
			return fail(-EINVAL, "NUMA node %d has no memory for this process", node);
		ids_add(nodes, node);
	}
	return 0;
}

int numa_read_options(const struct memtug_memory_options *options, unsigned int *flags,
		      struct numa_policy *policy)
{
	struct memtug_memory_options copy;
	int err = abi_read(&copy, sizeof(copy), options,
			   size_through(struct memtug_memory_options, nodes));

	if (!err)
		err = check_count(&copy);
	if (err)
		return err;
	*flags = copy.flags;
	*policy = (struct numa_policy){ .mode = copy.policy };
	return copy.policy ? read_nodes(&copy, &policy->nodes) : 0;
}

/* What a node has free or could reclaim, in KiB; or more than any node has, if it does not say. */
static uint64_t node_room(int node)
{
	static const char *const spare[] = { " MemFree:", "ctive(file):", " SReclaimable:" };
	uint64_t kib = 0;
	char line[128];
	FILE *file;

	snprintf(line, sizeof(line), "/sys/devices/system/node/node%d/meminfo", node);
	file = fopen(line, "re");
	if (!file)
		return UINT64_MAX / IDS_MAX;
	while (fgets(line, sizeof(line), file))
		for (size_t i = 0; i < ARRAY_SIZE(spare); i++)
			if (strstr(line, spare[i]))
				kib += strtoull(strchr(line, ':') + 1, NULL, 10);
	fclose(file);
	return kib;
}

/* Going past what the bound nodes have would end in the OOM killer. */
static int check_room(const struct id_set *nodes, uint64_t size)
{
	uint64_t kib = 0;

	for (int node = ids_next(nodes, 0); node >= 0; node = ids_next(nodes, node + 1))
		kib += node_room(node);
	if (size / 1024 > kib)
		return fail(-ENOMEM, "the NUMA nodes do not have %ju bytes to spare",
			    (uintmax_t)size);
	return 0;
}

int numa_back(const struct segment *segment, const struct numa_policy *policy)
{
	static const int modes[] = {
		[MEMTUG_NUMA_LOCAL] = MPOL_LOCAL,
		[MEMTUG_NUMA_PREFERRED] = MPOL_PREFERRED,
		[MEMTUG_NUMA_BIND] = MPOL_BIND,
		[MEMTUG_NUMA_INTERLEAVE] = MPOL_INTERLEAVE,
	};
	int err;

	if (syscall(SYS_mbind, segment->base, segment->size, modes[policy->mode],
		    policy->nodes.words, IDS_MAX, 0))
		return fail_errno("setting a NUMA policy");
	/* For huge pages the policy stays with the mapping, so fallocate would not see it. */
	if (segment->page > page_size())
		return madvise(segment->base, segment->size, MADV_POPULATE_WRITE) ?
			       fail(-ENOMEM, "the NUMA nodes lack the huge pages") :
			       0;
	err = policy->mode == MEMTUG_NUMA_BIND ? check_room(&policy->nodes, segment->size) : 0;
	return err ? err : segment_populate(segment, 0, segment->size);
}

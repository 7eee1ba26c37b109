// SPDX-License-Identifier: GPL-2.0
/*
 * What an administrator can watch: the node's totals in sysfs, and the tracepoints.
 */
#include <linux/device.h>

#include "account.h"
#include "stats.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

DEFINE_PER_CPU(struct memtug_stats, memtug_node_stats);

u64 memtug_stats_sum(struct memtug_stats __percpu *stats, enum memtug_stat stat)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(stats, cpu)->count[stat]);
	return sum;
}

static struct memtug_usage node_usage(void)
{
	return memtug_usage_read(&memtug_ledger, &memtug_ledger.node);
}

static u64 node_stat(enum memtug_stat stat)
{
	return memtug_stats_sum(&memtug_node_stats, stat);
}

#define TOTAL(name, value)                                                                       \
	static ssize_t name##_show(struct device *dev, struct device_attribute *attr, char *buf) \
	{                                                                                        \
		return sysfs_emit(buf, "%llu\n", value);                                         \
	}                                                                                        \
	static DEVICE_ATTR_RO(name)

TOTAL(regions, node_usage().regions);
TOTAL(mappings, node_usage().mappings);
TOTAL(pinned_bytes, node_usage().pinned_bytes);
TOTAL(copies, node_stat(MEMTUG_STAT_COPIES));
TOTAL(copied_bytes, node_stat(MEMTUG_STAT_COPIED_BYTES));
TOTAL(faults, node_stat(MEMTUG_STAT_FAULTS));
TOTAL(huge_faults, node_stat(MEMTUG_STAT_HUGE_FAULTS));
TOTAL(scratch_faults, node_stat(MEMTUG_STAT_SCRATCH_FAULTS));
TOTAL(offloaded_bytes, node_stat(MEMTUG_STAT_OFFLOADED_BYTES));
TOTAL(offload_errors, node_stat(MEMTUG_STAT_OFFLOAD_ERRORS));

static struct attribute *totals[] = {
	&dev_attr_regions.attr,
	&dev_attr_mappings.attr,
	&dev_attr_pinned_bytes.attr,
	&dev_attr_copies.attr,
	&dev_attr_copied_bytes.attr,
	&dev_attr_faults.attr,
	&dev_attr_huge_faults.attr,
	&dev_attr_scratch_faults.attr,
	&dev_attr_offloaded_bytes.attr,
	&dev_attr_offload_errors.attr,
	NULL,
};

const struct attribute_group memtug_stats_sysfs_group = { .attrs = totals };

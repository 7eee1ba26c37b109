/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Running totals for each descriptor and for the node. They are per-CPU, so that counting shares no
 * cache line; a reader sums them and may miss what is being added.
 */
#ifndef MEMTUG_STATS_H
#define MEMTUG_STATS_H

#include <linux/percpu.h>

struct attribute_group;

enum memtug_stat {
	MEMTUG_STAT_COPIES,
	MEMTUG_STAT_COPIED_BYTES,
	MEMTUG_STAT_FAULTS,
	MEMTUG_STAT_HUGE_FAULTS,
	MEMTUG_STAT_SCRATCH_FAULTS,
	MEMTUG_STAT_OFFLOADED_BYTES,
	MEMTUG_STAT_OFFLOAD_ERRORS,
	MEMTUG_NR_STATS,
};

struct memtug_stats {
	u64 count[MEMTUG_NR_STATS];
};

DECLARE_PER_CPU(struct memtug_stats, memtug_node_stats);
extern const struct attribute_group memtug_stats_sysfs_group;

/* Adds to a descriptor's @stats, and to the node's. */
static inline void memtug_stats_add(struct memtug_stats __percpu *stats, enum memtug_stat stat,
				    u64 amount)
{
	this_cpu_add(stats->count[stat], amount);
	this_cpu_add(memtug_node_stats.count[stat], amount);
}

u64 memtug_stats_sum(struct memtug_stats __percpu *stats, enum memtug_stat stat);

#endif

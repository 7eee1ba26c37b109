/* SPDX-License-Identifier: BSD-2-Clause */
/* What members tell each other as they found a group, and what all then work out alike from it. */
#ifndef GROUP_MEMBERSHIP_H
#define GROUP_MEMBERSHIP_H

#include "group/group.h"

/* Its size and its first two members are the same in every layout. */
struct profile {
	uint16_t oldest_layout;
	uint16_t newest_layout;
	int32_t neighbour; /* the lowest rank that it can share memory with */
	struct memtug_place place;
	uint64_t staging;
	uint64_t map_threshold;
	int32_t first_cpu;
	int32_t cpus;
	uint32_t crowded;
	uint32_t reserved[3];
};

_Static_assert(sizeof(struct profile) == 64, "a profile has no padding");

void roster_profile(const struct memtug_group *group, struct profile *profile);

/* Fills in nodes, seats, the tree and the sizes. On failure, group_free() releases what it made. */
int roster_build(struct memtug_group *group, const struct profile *profiles);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* What members exchange as they bootstrap a group, and what all then work out alike from it. */
#ifndef GROUP_MEMBERSHIP_H
#define GROUP_MEMBERSHIP_H

#include "group/group.h"

struct member_profile {
	struct memtug_place place;
	uint64_t staging_size;
	uint64_t map_threshold;
	int32_t neighbour; /* the lowest rank that it can share memory with */
	int32_t first_cpu;
	int32_t cpus;
	uint8_t oversubscribed;
	uint8_t only_yields; /* its waits have a hook, and seldom sleep */
	uint8_t eager;
	uint8_t trusts_all;
};

_Static_assert(sizeof(struct member_profile) == 48, "a profile has no padding");

void membership_profile(const struct memtug_group *group, struct member_profile *profile);

/* Fills in nodes, local ranks, the tree and the sizes. On failure, group_free() cleans up. */
int membership_build(struct memtug_group *group, const struct member_profile *profiles);

#endif

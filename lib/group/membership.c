// SPDX-License-Identifier: BSD-2-Clause
/* Working out a group's nodes, local ranks and tree from its members' profiles. */
#include <sched.h>
#include <stdlib.h>

#include "group/topology.h"
#include "group/membership.h"

/* Each member maps the staging buffers of its whole node, so a huge node gets smaller ones. */
#define NODE_STAGING_MAX (UINT64_C(64) << 20)
#define STAGING_CAPPED_MAX (UINT64_C(256) << 10) /* the default; more was asked for, and stays */

/* With more members, slots would be short, and their mappings many. */
#define SWAPPING_MAX 64

static bool shares_memory(const struct memtug_group *group, int rank)
{
	const struct memtug_peer *peer = group->members[rank].peer;

	return rank == group->rank || (peer && link_is_local(&peer->link));
}

/* A member that has failed does not count, lest the answer change during the bootstrap. */
static bool trusts_all(const struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++)
		if (group->members[rank].peer && !group->members[rank].peer->link.trusted)
			return false;
	return true;
}

void membership_profile(const struct memtug_group *group, struct member_profile *profile)
{
	const struct config *config = &group->endpoint->config;
	const struct group_attr *attr = &group->attr;
	struct id_set cpus = { 0 };

	sched_getaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus);
	*profile = (struct member_profile){
		.place = attr->place_given ? attr->place : topology_place("/sys", &cpus),
		.staging_size = config->group_buffer_size,
		.map_threshold = config->group_map_threshold,
		.first_cpu = ids_next(&cpus, 0),
		.cpus = CPU_COUNT_S(sizeof(cpus), (cpu_set_t *)&cpus),
		.oversubscribed = attr->oversubscribed,
		.eager = attr->eager,
		.trusts_all = trusts_all(group),
		.only_yields = !!group->endpoint->wait_hook,
	};
	while (!shares_memory(group, profile->neighbour))
		profile->neighbour++;
}

static void agree_on_settings(struct memtug_group *group, const struct member_profile *profiles)
{
	group->staging_size = GROUP_BUFFER_MAX;
	group->eager = true;
	/* Even this member's own profile has come back through others, who may have changed it. */
	group->swaps_slots = group->size > 1 && group->size <= SWAPPING_MAX && trusts_all(group);
	for (int rank = 0; rank < group->size; rank++) {
		const struct member_profile *profile = &profiles[rank];

		group->members[rank].place = profile->place;
		group->staging_size = min_u64(group->staging_size,
					      max_u64(profile->staging_size, GROUP_BUFFER_MIN));
		group->map_threshold = max_u64(group->map_threshold, profile->map_threshold);
		group->eager &= !!profile->eager;
		group->swaps_slots &= !!profile->trusts_all;
	}
}

/*
 * At first @ranks_by_node lists the leaders, and @node_start[n + 1] counts the members of node n.
 */
static void find_nodes(struct memtug_group *group, const struct member_profile *profiles)
{
	for (int rank = 0; rank < group->size; rank++) {
		struct member *member = &group->members[rank];
		int node = group->nodes - 1;

		while (node >= 0 &&
		       (profiles[group->ranks_by_node[node]].neighbour !=
				profiles[rank].neighbour ||
			profiles[group->ranks_by_node[node]].place.node != member->place.node))
			node--;
		if (node < 0) {
			node = group->nodes++;
			group->ranks_by_node[node] = rank;
		}
		member->node = node;
		member->local_rank = group->node_start[node + 1]++;
		group->max_local_size = (int)max_u64(group->max_local_size, member->local_rank + 1);
		group->interleaved |= node != group->nodes - 1;
	}
	for (int node = 0; node < group->nodes; node++)
		group->node_start[node + 1] += group->node_start[node];
	for (int rank = 0; rank < group->size; rank++)
		group->ranks_by_node[group->node_start[group->members[rank].node] +
				     group->members[rank].local_rank] = rank;
}

/* Sets of CPUs are as good as always equal or apart, so the first stands for the set. */
static bool is_oversubscribed(const struct memtug_group *group,
			      const struct member_profile *profiles)
{
	for (int i = 0; i < group->local_size; i++) {
		const struct member_profile *profile = &profiles[node_rank(group, group->node, i)];
		int sharers = 0;

		for (const struct member_profile *other = profiles; other < profiles + group->size;
		     other++)
			sharers += other->neighbour == profile->neighbour &&
				   other->first_cpu == profile->first_cpu;
		if (profile->oversubscribed || sharers > profile->cpus)
			return true;
	}
	return false;
}

/*
 * On shared CPUs each level of a tree costs a turn of the scheduler. Members that sleep would each
 * have to wake all the others without it, but those that only yield lose nothing.
 */
static bool crowd_is_flat(const struct memtug_group *group, const struct member_profile *profiles)
{
	for (int rank = 0; rank < group->size; rank++)
		if (!profiles[rank].only_yields)
			return false;
	return group->oversubscribed;
}

static int fill_locals(struct memtug_group *group, const struct member_profile *profiles,
		       struct memtug_place *places, int *parents)
{
	int err;

	for (int i = 0; i < group->local_size; i++) {
		int rank = node_rank(group, group->node, i);
		struct memtug_peer *peer = group->members[rank].peer;

		if (peer && !shares_memory(group, rank))
			return fail(-EPROTO, "member %d claims to be on this node", rank);
		group->locals[i].rank = rank;
		group->locals[i].link = peer && i != group->local_rank ? &peer->link : NULL;
		places[i] = group->members[rank].place;
	}
	group->oversubscribed = is_oversubscribed(group, profiles);
	group->tree = group->nodes > 1 || !(tree_flat_is_faster(places, group->local_size) ||
					    crowd_is_flat(group, profiles));
	err = tree_build(places, group->local_size, parents);
	for (int i = 0; !err && i < group->local_size; i++) {
		group->locals[i].parent = parents[i];
		if (group->tree ? parents[i] == group->local_rank : i != group->local_rank)
			group->awaited[group->awaited_count++] = i;
	}
	return err;
}

static int build_local_node(struct memtug_group *group, const struct member_profile *profiles)
{
	int count = node_size(group, group->node), err;
	struct memtug_place *places = calloc(count, sizeof(*places));
	int *parents = calloc(count, sizeof(*parents));

	group->locals = calloc(count, sizeof(*group->locals));
	group->awaited = calloc(count, sizeof(*group->awaited));
	group->local_size = group->locals ? count : 0;
	err = places && parents && group->locals && group->awaited ?
		      fill_locals(group, profiles, places, parents) :
		      fail_memory();
	free(places);
	free(parents);
	return err;
}

/* A staging buffer must have room for something from each member, or each pair, of a node. */
static uint64_t min_staging_size(const struct memtug_group *group)
{
	uint64_t max_local_size = group->max_local_size;

	if (group->nodes == 1)
		return max_local_size * CACHE_LINE;
	return max_local_size * max_local_size;
}

int membership_build(struct memtug_group *group, const struct member_profile *profiles)
{
	int err;

	agree_on_settings(group, profiles);
	group->ranks_by_node = calloc(group->size, sizeof(*group->ranks_by_node));
	group->node_start = calloc(group->size + 1, sizeof(*group->node_start));
	group->inputs = calloc(group->size, sizeof(*group->inputs));
	if (!group->ranks_by_node || !group->node_start || !group->inputs)
		return fail_memory();
	find_nodes(group, profiles);
	group->node = group->members[group->rank].node;
	group->local_rank = group->members[group->rank].local_rank;
	if (group->staging_size <= STAGING_CAPPED_MAX)
		group->staging_size = min_u64(group->staging_size,
					      NODE_STAGING_MAX / group->max_local_size);
	group->staging_size = align_up(max_u64(group->staging_size, min_staging_size(group)),
				       GROUP_BUFFER_MIN);
	group->slot_size = align_down(group->staging_size / max_u64(group->size - 1, 1),
				      CACHE_LINE);
	group->eager &= group->nodes == 1;
	group->swaps_slots &= group->nodes == 1;
	group->flag_mask = group->eager ? ARRIVAL_FLAGS - 1 : 1;
	err = build_local_node(group, profiles);
	group_set_thresholds(group);
	return err;
}

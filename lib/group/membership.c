// SPDX-License-Identifier: BSD-2-Clause
/* Working out a group's nodes, seats and tree from its members' profiles. */
#include <sched.h>
#include <stdlib.h>

#include "group/topology.h"
#include "group/membership.h"

static bool shares_memory(const struct memtug_group *group, int rank)
{
	const struct memtug_peer *peer = group->members[rank].peer;

	return rank == group->rank || (peer && link_is_local(&peer->link));
}

void roster_profile(const struct memtug_group *group, struct profile *profile)
{
	const struct config *config = &group->endpoint->config;
	const struct heritage *heritage = &group->heritage;
	struct id_set cpus = { 0 };

	sched_getaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus);
	*profile = (struct profile){
		.oldest_layout = GROUP_LAYOUT_OLDEST,
		.newest_layout = GROUP_LAYOUT_NEWEST,
		.place = heritage->placed ? heritage->place : place_of("/sys", &cpus),
		.staging = config->group_buffer_size,
		.map_threshold = config->group_map_threshold,
		.first_cpu = ids_next(&cpus, 0),
		.cpus = CPU_COUNT_S(sizeof(cpus), (cpu_set_t *)&cpus),
		.crowded = heritage->crowded,
	};
	while (!shares_memory(group, profile->neighbour))
		profile->neighbour++;
}

static int settle_terms(struct memtug_group *group, const struct profile *profiles)
{
	group->staging = GROUP_BUFFER_MAX;
	for (int rank = 0; rank < group->size; rank++) {
		const struct profile *profile = &profiles[rank];

		if (profile->oldest_layout > GROUP_LAYOUT_NEWEST ||
		    profile->newest_layout < GROUP_LAYOUT_OLDEST)
			return fail(-EPROTONOSUPPORT, "member %d speaks group layouts %u to %u",
				    rank, profile->oldest_layout, profile->newest_layout);
		group->members[rank].place = profile->place;
		group->staging = min_u64(group->staging,
					 max_u64(profile->staging, GROUP_BUFFER_MIN));
		group->map_threshold = max_u64(group->map_threshold, profile->map_threshold);
	}
	return 0;
}

/* At first @seated lists the leaders, and @first counts each node's members, one place on. */
static void find_nodes(struct memtug_group *group, const struct profile *profiles)
{
	for (int rank = 0; rank < group->size; rank++) {
		struct member *member = &group->members[rank];
		int node = group->nodes - 1;

		while (node >= 0 &&
		       (profiles[group->seated[node]].neighbour != profiles[rank].neighbour ||
			profiles[group->seated[node]].place.node != member->place.node))
			node--;
		if (node < 0) {
			node = group->nodes++;
			group->seated[node] = rank;
		}
		member->node = node;
		member->seat = group->first[node + 1]++;
		group->widest = (int)max_u64(group->widest, member->seat + 1);
		group->interleaved |= node != group->nodes - 1;
	}
	for (int node = 0; node < group->nodes; node++)
		group->first[node + 1] += group->first[node];
	for (int rank = 0; rank < group->size; rank++)
		group->seated[group->first[group->members[rank].node] + group->members[rank].seat] =
			rank;
}

/* Sets of CPUs are as good as always equal or apart, so the first stands for the set. */
static bool is_crowded(const struct memtug_group *group, const struct profile *profiles)
{
	for (int i = 0; i < group->local_size; i++) {
		const struct profile *profile = &profiles[node_rank(group, group->node, i)];
		int rivals = 0;

		for (const struct profile *other = profiles; other < profiles + group->size;
		     other++)
			rivals += other->neighbour == profile->neighbour &&
				  other->first_cpu == profile->first_cpu;
		if (profile->crowded || rivals > profile->cpus)
			return true;
	}
	return false;
}

static int take_seats(struct memtug_group *group, struct memtug_place *places, int *parents)
{
	int err;

	for (int i = 0; i < group->local_size; i++) {
		int rank = node_rank(group, group->node, i);
		struct memtug_peer *peer = group->members[rank].peer;

		if (peer && !shares_memory(group, rank))
			return fail(-EPROTO, "member %d claims to be on this node", rank);
		group->seats[i].rank = rank;
		group->seats[i].link = peer && i != group->seat ? &peer->link : NULL;
		places[i] = group->members[rank].place;
	}
	group->tree = group->nodes > 1 || !tree_is_needless(places, group->local_size);
	err = tree_build(places, group->local_size, parents);
	for (int i = 0; !err && i < group->local_size; i++) {
		group->seats[i].parent = parents[i];
		if (group->tree ? parents[i] == group->seat : i != group->seat)
			group->awaited[group->awaited_count++] = i;
	}
	return err;
}

static int seat_node(struct memtug_group *group)
{
	int count = node_size(group, group->node), err;
	struct memtug_place *places = calloc(count, sizeof(*places));
	int *parents = calloc(count, sizeof(*parents));

	group->seats = calloc(count, sizeof(*group->seats));
	group->awaited = calloc(count, sizeof(*group->awaited));
	group->local_size = group->seats ? count : 0;
	err = places && parents && group->seats && group->awaited ?
		      take_seats(group, places, parents) :
		      fail_memory();
	free(places);
	free(parents);
	return err;
}

/* An outbox or a result must have room for something from each member, or each pair, of a node. */
static uint64_t least_staging(const struct memtug_group *group)
{
	uint64_t widest = group->widest;

	if (group->nodes == 1)
		return widest * CACHE_LINE;
	return widest * max_u64(widest, group->interleaved ? MEMTUG_WIDTH_MAX : 0);
}

int roster_build(struct memtug_group *group, const struct profile *profiles)
{
	int err = settle_terms(group, profiles);

	if (err)
		return err;
	group->seated = calloc(group->size, sizeof(*group->seated));
	group->first = calloc(group->size + 1, sizeof(*group->first));
	group->inputs = calloc(group->size, sizeof(*group->inputs));
	if (!group->seated || !group->first || !group->inputs)
		return fail_memory();
	find_nodes(group, profiles);
	group->node = group->members[group->rank].node;
	group->seat = group->members[group->rank].seat;
	group->staging = align_up(max_u64(group->staging, least_staging(group)), GROUP_BUFFER_MIN);
	err = seat_node(group);
	group->crowded = !err && is_crowded(group, profiles);
	return err;
}

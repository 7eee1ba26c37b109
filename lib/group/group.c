// SPDX-License-Identifier: BSD-2-Clause
/* A group's handle: its making, its queries and its end. */
#include <stdlib.h>

#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/topology.h"
#include "group/context_id.h"
#include "util/abi.h"

struct memtug_group *group_new(struct groups *groups, int size, uint64_t id,
			       const struct heritage *heritage)
{
	struct memtug_group *group = calloc(1, sizeof(*group));
	struct member *members = calloc(size, sizeof(*members));

	if (!group || !members) {
		free(group);
		free(members);
		error_set(0, "no memory for a group");
		return NULL;
	}
	group->endpoint = groups->endpoint;
	group->groups = groups;
	group->members = members;
	group->size = size;
	group->id = id;
	group->heritage = *heritage;
	group->doom.number = NO_DOOM;
	list_init(&group->calls);
	list_init(&group->in_all);
	list_init(&group->in_busy);
	list_append(&groups->all, &group->in_all);
	return group;
}

void group_enrol(struct memtug_group *group, int rank, struct memtug_peer *peer)
{
	if (peer && link_is_self(&peer->link))
		group->rank = rank;
	if (peer && !peer->link.error)
		group->members[rank].peer = peer;
	else
		group->has_lost = true;
}

void group_forget_peer(struct memtug_group *group, const struct memtug_peer *peer)
{
	for (struct member *member = group->members; member < group->members + group->size;
	     member++) {
		if (member->peer != peer)
			continue;
		member->peer = NULL;
		group->has_lost = true;
		if (group->local_size && member->node == group->node)
			group->seats[member->seat].link = NULL;
	}
}

static bool lineage_lives(struct groups *groups, uint64_t lineage)
{
	list_for_each(node, &groups->all)
		if (container_of(node, struct memtug_group, in_all)->heritage.lineage == lineage)
			return true;
	return false;
}

void group_free(struct memtug_group *group, int err)
{
	group_break(group, fail(err, "the group has been destroyed"), group->rank);
	calls_end(group);
	courier_dismiss(group);
	courier_drop_unreceived(group);
	for (int seat = 0; seat < group->local_size; seat++)
		mapping_release(&group->seats[seat].of_board, group->endpoint, false);
	if (group->board)
		heap_free(&group->endpoint->registry.heap,
			  heap_find(&group->endpoint->registry.heap, group->board, 1));
	list_remove(&group->in_all);
	list_remove(&group->in_busy);
	if (!lineage_lives(group->groups, group->heritage.lineage))
		seeds_forget(&group_context_of(group->groups)->seeds, group->heritage.lineage);
	free(group->seats);
	free(group->awaited);
	free(group->inputs);
	free(group->seated);
	free(group->first);
	free(group->members);
	free(group);
}

void memtug_group_destroy(struct memtug_group *group)
{
	char text[ERROR_TEXT_MAX];

	if (!group || registry_inherited(&group->endpoint->registry))
		return;
	guard_endpoint(group->endpoint);
	/* A program cleans up first and reports after. */
	memcpy(text, memtug_last_error(), sizeof(text));
	group_free(group, -ECONNABORTED);
	error_set(0, "%s", text);
}

int memtug_group_rank(const struct memtug_group *group)
{
	return group ? group->rank : fail_null("group");
}

int memtug_group_size(const struct memtug_group *group)
{
	return group ? group->size : fail_null("group");
}

int memtug_group_status(struct memtug_group *group)
{
	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	if (group->doom.number != NO_DOOM)
		return group_error(group);
	return group_check(group);
}

int memtug_group_set_timeout(struct memtug_group *group, int timeout_ms)
{
	if (!group)
		return fail_null("group");
	if (timeout_ms < 1 && timeout_ms != MEMTUG_FOREVER)
		return fail_timeout(timeout_ms);
	guard_endpoint(group->endpoint);
	group->heritage.timeout_ms = timeout_ms;
	if (!list_empty(&group->calls))
		container_of(group->calls.next, struct call, node)->deadline = 0;
	return 0;
}

int memtug_group_member(const struct memtug_group *group, int rank, struct memtug_member_info *info)
{
	struct memtug_member_info result = { .parent = NO_PARENT };
	const struct member *member;

	if (!group)
		return fail_null("group");
	if (rank < 0 || rank >= group->size)
		return fail_rank(rank, group->size);
	guard_endpoint(group->endpoint);
	member = &group->members[rank];
	result.node = member->node;
	result.peer = member->peer;
	result.place = member->place;
	if (member->node == group->node && member->seat)
		result.parent = group->seats[group->seats[member->seat].parent].rank;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_member_info, reserved));
}

int memtug_group_query(const struct memtug_group *group, struct memtug_group_info *info)
{
	struct memtug_group_info result;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	result = (struct memtug_group_info){
		.flags = (group->tree ? MEMTUG_GROUP_TREE : 0) |
			 (group->crowded ? MEMTUG_GROUP_CROWDED : 0),
		.nodes = group->nodes,
		.local_size = group->local_size,
		.collectives = group->succeeded,
		.mapped = group->mapped,
		.kernels = group->groups->kernels->name,
	};
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_group_info, kernels));
}

// SPDX-License-Identifier: BSD-2-Clause
/* Allocating, querying and destroying a group. */
#include <stdlib.h>

#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/topology.h"
#include "util/abi.h"

struct memtug_group *group_new(struct coll_context *context, int size, uint64_t id,
			       const struct group_attr *attr)
{
	struct memtug_group *group = calloc(1, sizeof(*group));
	struct member *members = calloc(size, sizeof(*members));

	if (!group || !members) {
		free(group);
		free(members);
		error_set(0, "no memory for a group");
		return NULL;
	}
	group->endpoint = context->endpoint;
	group->context = context;
	group->members = members;
	group->size = size;
	group->id = id;
	group->attr = *attr;
	group->ended = (uint64_t)BOOTSTRAP - 1;
	group->abort_number = NOT_ABORTED;
	list_init(&group->tasks);
	list_init(&group->in_all);
	list_init(&group->in_busy);
	list_append(&context->all, &group->in_all);
	return group;
}

struct memtug_group *group_derive(const struct memtug_group *parent, int size, uint64_t id)
{
	struct group_attr attr = parent->attr;

	attr.oversubscribed |= parent->oversubscribed;
	return group_new(parent->context, size, id, &attr);
}

void group_add_member(struct memtug_group *group, int rank, struct memtug_peer *peer)
{
	group->members[rank].id = peer ? peer->link.address.id : 0;
	if (peer && link_is_self(&peer->link))
		group->rank = rank;
	if (peer && !peer->link.error)
		group->members[rank].peer = peer;
	else
		group->has_lost = true;
}

void group_clear_peer(struct memtug_group *group, const struct memtug_peer *peer)
{
	for (struct member *member = group->members; member < group->members + group->size;
	     member++) {
		if (member->peer != peer)
			continue;
		member->peer = NULL;
		group->has_lost = true;
		if (group->local_size && member->node == group->node)
			group->locals[member->local_rank].link = NULL;
	}
}

struct memtug_group *group_find(struct coll_context *context, uint64_t id)
{
	list_for_each(node, &context->all)
		if (container_of(node, struct memtug_group, in_all)->id == id)
			return container_of(node, struct memtug_group, in_all);
	return NULL;
}

int group_rank_of(const struct memtug_group *group, const struct memtug_peer *peer)
{
	for (int rank = 0; rank < group->size; rank++)
		if (group->members[rank].id == peer->link.address.id)
			return rank;
	return -1;
}

int group_check_members(struct memtug_group *group)
{
	if (group->abort_number == BOOTSTRAP)
		return group_error(group);
	for (int rank = 0; group->has_lost && rank < group->size; rank++)
		if (!group->members[rank].peer)
			return group_abort_peer_lost(group, rank,
						     fail(-ECONNRESET, "its connection has ended"));
	return 0;
}

static void release_shared_memory(struct memtug_group *group, struct local_member *local)
{
	struct heap *heap = &group->endpoint->registry.heap;

	mapping_release(&local->ctrl_mapping, group->endpoint, false);
	mapping_release(&local->slots_mapping, group->endpoint, false);
	if (local != &group->locals[group->local_rank])
		return;
	if (group->ctrl)
		heap_free(heap, heap_find(heap, group->ctrl, 1));
	if (local->slots)
		heap_free(heap, heap_find(heap, local->slots, 1));
}

void group_free(struct memtug_group *group, int err)
{
	/* Data may have followed the first abort, and only an abort makes its receiver drop it. */
	if (group->abort_number <= group->ended + 1)
		group_abort_leaders(group);
	group_abort(group, fail(err, "the group has been destroyed"), group->rank);
	tasks_cancel(group);
	p2p_close(group);
	p2p_drop_unreceived(group->endpoint, NULL, group->id);
	shrink_release(group);
	for (int local_rank = 0; local_rank < group->local_size; local_rank++)
		release_shared_memory(group, &group->locals[local_rank]);
	list_remove(&group->in_all);
	list_remove(&group->in_busy);
	free(group->locals);
	free(group->awaited);
	free(group->inputs);
	free(group->ranks_by_node);
	free(group->node_start);
	free(group->members);
	free(group);
}

int group_discard(struct memtug_group *group)
{
	char reason[ERROR_TEXT_MAX];
	int err = group->fault.error;

	memcpy(reason, group->reason, sizeof(reason));
	group_free(group, err);
	return fail(err, "%s", reason);
}

void memtug_group_destroy(struct memtug_group *group)
{
	char text[ERROR_TEXT_MAX];

	if (!group || endpoint_inherited(group->endpoint))
		return;
	guard_own_endpoint(group->endpoint);
	/* A program cleans up first and reports after. */
	memcpy(text, memtug_last_error(), sizeof(text));
	group_free(group, -ECONNABORTED);
	error_set(0, "%s", text);
}

static int check_group(const struct memtug_group *group)
{
	if (!group)
		return fail_null("group");
	return endpoint_inherited(group->endpoint) ? fail_inherited() : 0;
}

int memtug_group_rank(const struct memtug_group *group)
{
	return check_group(group) ?: group->rank;
}

int memtug_group_size(const struct memtug_group *group)
{
	return check_group(group) ?: group->size;
}

int memtug_group_status(struct memtug_group *group)
{
	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	if (group->abort_number != NOT_ABORTED)
		return group_error(group);
	return group_check(group);
}

int memtug_group_set_timeout(struct memtug_group *group, int timeout_ms)
{
	if (!group)
		return fail_null("group");
	if (timeout_ms < 1 && timeout_ms != MEMTUG_FOREVER)
		return fail_timeout(timeout_ms);
	guard_endpoint(group->endpoint, return fail_inherited());
	group->attr.timeout_ms = timeout_ms;
	if (!list_empty(&group->tasks))
		container_of(group->tasks.next, struct coll_task, node)->deadline = 0;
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
	guard_endpoint(group->endpoint, return fail_inherited());
	member = &group->members[rank];
	result.node = member->node;
	result.peer = member->peer;
	result.place = member->place;
	if (member->node == group->node && member->local_rank)
		result.parent = group->locals[group->locals[member->local_rank].parent].rank;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_member_info, reserved));
}

int memtug_group_query(const struct memtug_group *group, struct memtug_group_info *info)
{
	struct memtug_group_info result;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	result = (struct memtug_group_info){
		.flags = (group->tree ? MEMTUG_GROUP_TREE : 0) |
			 (group->oversubscribed ? MEMTUG_GROUP_CROWDED : 0) |
			 (group->eager ? MEMTUG_GROUP_EAGER : 0) |
			 (group->attr.native_float ? MEMTUG_GROUP_NATIVE_FLOAT : 0),
		.nodes = group->nodes,
		.local_size = group->local_size,
		.collectives = group->succeeded,
		.mapped = group->mapped,
		.kernels = group->context->kernels->name,
	};
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_group_info, kernels));
}

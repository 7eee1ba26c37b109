// SPDX-License-Identifier: BSD-2-Clause
/*
 * Zero-copy set-up: before a long collective on one node, mapping the members' user buffers.
 *
 * In one round each member exports what it can of its send buffer and, in an allreduce, its receive
 * buffer. In a second, each says whether it has mapped all that were exported. Unless all have, the
 * mappings are dropped, and everything goes through the staging buffers.
 *
 * Members only ever read through these mappings, so a member that fails can take its buffers back
 * at once. What is read from them after that is of no use, but the round that follows then fails.
 */
#include "coll/task.h"
#include "coll/abort.h"

static uint64_t buffer_length(const struct coll_task *task)
{
	return task_sends_per_rank(task) ? task->block * task->group->size : task->block;
}

static const char *exportable_buffer(const struct coll_task *task, enum side side)
{
	if (side == SIDE_RECEIVE)
		return task_is(task, MEMTUG_ALLREDUCE) ? task->receive : NULL;
	/* In place, an all-to-all writes over blocks that the others have yet to read. */
	if (task_is(task, MEMTUG_ALLTOALL) && task->send == task->receive)
		return NULL;
	return task_sends(task, task->group->rank) ? task->send : NULL;
}

/* A mapping through the module pays only if the next collective on this buffer finds it cached. */
static bool is_mappable(const struct rkey_wire *rkey)
{
	return rkey->arena.inode || ((rkey->flags & RKEY_MAPPABLE) && (rkey->flags & RKEY_CACHED));
}

static struct memtug_region *zcopy_export(const struct coll_task *task, enum side side)
{
	struct memtug_endpoint *endpoint = task->group->endpoint;
	void *buffer = (void *)exportable_buffer(task, side);
	struct memtug_region *region;

	if (!buffer || !group_is_trusted(task->group) ||
	    !config_allows(&endpoint->config, MEMTUG_PATH_MAPPED) ||
	    (!endpoint->device.can_map && !heap_find(&endpoint->registry.heap, buffer, 1)) ||
	    registry_add_buffer(&endpoint->registry, buffer, buffer_length(task), 0, &region))
		return NULL;
	if (is_mappable(&region->key))
		return region;
	registry_remove(region);
	return NULL;
}

/* The arrival flag has a byte for each side, and the staging buffer an rkey. */
static struct rkey_wire *staged_rkeys(const struct memtug_group *group, int local_rank)
{
	return (struct rkey_wire *)staging_buffer(group, local_rank,
						  SIDES * sizeof(struct rkey_wire));
}

static void zcopy_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	char *bytes = staging_buffer(group, group->local_rank, SIDES);

	if (task->step) {
		*bytes = (char)!task->cannot_map;
		return;
	}
	for (enum side side = 0; side < SIDES; side++) {
		task->exported[side] = zcopy_export(task, side);
		bytes[side] = (char)!!task->exported[side];
		if (task->exported[side])
			staged_rkeys(group, group->local_rank)[side] = task->exported[side]->key;
	}
}

static int zcopy_map(struct coll_task *task, int local_rank, enum side side)
{
	struct memtug_group *group = task->group;
	struct zcopy_buffer *zcopy = &group->locals[local_rank].zcopy[side];
	struct rkey_wire rkey;
	int err;

	if (local_rank == group->local_rank) {
		zcopy->buffer = exportable_buffer(task, side);
		return 0;
	}
	if (!config_allows(&group->endpoint->config, MEMTUG_PATH_MAPPED))
		return -EOPNOTSUPP;
	read_once(&rkey, sizeof(rkey), &staged_rkeys(group, local_rank)[side], sizeof(rkey));
	err = mapping_make(&zcopy->mapping, group->members[local_rank].peer, &rkey);
	if (!err && zcopy->mapping.rkey.key.length != buffer_length(task))
		return -EPROTO;
	if (!err)
		zcopy->buffer = mapping_address(&zcopy->mapping);
	return err;
}

static int zcopy_map_all(struct coll_task *task)
{
	for (; task->cursor < task->group->size; task->cursor++) {
		for (enum side side = 0; side < SIDES; side++) {
			int err;

			if (!staging_buffer(task->group, task->cursor, SIDES)[side])
				continue;
			task->mapped = true;
			task->steps = 2;
			err = task->cannot_map ? 0 : zcopy_map(task, task->cursor, side);
			if (err == -EINPROGRESS)
				return err;
			task->cannot_map |= err;
		}
	}
	return 0;
}

static int zcopy_copy_out(struct coll_task *task)
{
	if (!task->step)
		return zcopy_map_all(task);
	for (int local_rank = 0; task->mapped && local_rank < task->group->size; local_rank++)
		if (!*staging_buffer(task->group, local_rank, 1))
			zcopy_release(task);
	return 0;
}

static int zcopy_plan(struct coll_task *task)
{
	task->steps = 1;
	task->needs_cleanup = true;
	return 0;
}

const struct coll_algorithm coll_zcopy_setup = { .plan = zcopy_plan,
						 .copy_in = zcopy_copy_in,
						 .copy_out = zcopy_copy_out };

/* The module puts scratch pages where the owner's have gone. */
static noinline int zcopy_abort(struct memtug_group *group, int rank, int err)
{
	if (group_check(group))
		return group_error(group);
	if (err == -ESTALE)
		return group_abort_peer_lost(group, rank, fail(err, "it is exiting"));
	error_set(0, "part of member %d's buffer is not mapped", rank);
	return group_abort(group, -ECONNABORTED, rank);
}

int zcopy_check(struct coll_task *task)
{
	struct memtug_group *group = task->group;

	/* Past the last round nothing was read, and the owners may well have gone. */
	if (task->algorithm == &coll_zcopy_setup || task->step + 1 == task->steps)
		return 0;
	atomic_thread_fence(memory_order_acquire);
	for (int local_rank = 0; local_rank < group->size; local_rank++) {
		for (enum side side = 0; side < SIDES; side++) {
			const struct mapping *mapping =
				&group->locals[local_rank].zcopy[side].mapping;
			int err = mapping->opened ? map_entry_check(mapping->rkey.map) : 0;

			if (err)
				return zcopy_abort(group, local_rank, err);
		}
	}
	return 0;
}

void zcopy_release(struct coll_task *task)
{
	struct memtug_group *group = task->group;

	for (enum side side = 0; side < SIDES; side++) {
		for (struct local_member *local = group->locals;
		     local < group->locals + group->local_size; local++) {
			mapping_release(&local->zcopy[side].mapping, group->endpoint, local->link);
			local->zcopy[side].buffer = NULL;
		}
		registry_remove(task->exported[side]);
		task->exported[side] = NULL;
	}
	task->mapped = false;
}

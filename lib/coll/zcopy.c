// SPDX-License-Identifier: BSD-2-Clause
/*
 * Zero-copy set-up: before a long collective on one node, mapping the members' user buffers.
 *
 * In the collective's first round each member exports what it can of its send buffer and, in an
 * allreduce, its receive buffer. One that cannot stages its first fragment as usual, so a collective
 * in which nobody can loses no time. Otherwise that round's fragments are ignored, and in a second
 * round each says whether it has mapped all that were exported. Unless all have, the mappings are
 * dropped. The collective then starts again.
 *
 * Members only ever read through these mappings, so a member that fails can take its buffers back
 * at once. What is read from them after that is of no use, but the round that follows then fails.
 */
#include "coll/abort.h"
#include "coll/staging.h"

static bool is_exportable(const struct coll_task *task, enum side side)
{
	if (side == SIDE_RECEIVE)
		return task_is(task, MEMTUG_ALLREDUCE);
	/* In place, an all-to-all writes over blocks that the others have yet to read. */
	return task->extent[side].length &&
	       !(task_is(task, MEMTUG_ALLTOALL) && task_buffers_meet(task));
}

/* A mapping through the module pays only if the next collective on this buffer finds it cached. */
static bool is_mappable(const struct rkey_wire *rkey)
{
	return rkey->arena.inode || ((rkey->flags & RKEY_MAPPABLE) && (rkey->flags & RKEY_CACHED));
}

static struct memtug_region *export_side(const struct coll_task *task, enum side side)
{
	struct memtug_endpoint *endpoint = task->group->endpoint;
	void *buffer = (void *)task->extent[side].start;
	struct memtug_region *region;

	if (!is_exportable(task, side) || !config_allows(&endpoint->config, MEMTUG_PATH_MAPPED) ||
	    (!endpoint->device.can_map && !heap_find(&endpoint->registry.heap, buffer, 1)) ||
	    !group_is_trusted(task->group) ||
	    registry_add_buffer(&endpoint->registry, buffer, task->extent[side].length, 0, &region))
		return NULL;
	if (is_mappable(&region->key))
		return region;
	registry_remove(region);
	return NULL;
}

bool zcopy_export(struct coll_task *task)
{
	struct ctrl_exports *exports = &task->group->ctrl->exports;

	for (enum side side = 0; side < SIDES; side++)
		task->exported[side] = export_side(task, side);
	if (!task->exported[SIDE_SEND] && !task->exported[SIDE_RECEIVE])
		return false;
	task->needs_cleanup = true;
	for (enum side side = 0; side < SIDES; side++)
		exports->rkeys[side] = task->exported[side] ? task->exported[side]->key :
							      (struct rkey_wire){ 0 };
	atomic_store_explicit(&exports->round, task->group->round, memory_order_relaxed);
	return true;
}

static bool has_exported(const struct memtug_group *group, int rank)
{
	return atomic_load_explicit(&group->locals[rank].ctrl->exports.round,
				    memory_order_relaxed) == group->round;
}

bool zcopy_anybody_exported(const struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++)
		if (has_exported(group, rank))
			return true;
	return false;
}

static int map_side(struct coll_task *task, int rank, enum side side)
{
	struct memtug_group *group = task->group;
	struct local_member *local = &group->locals[rank];
	struct rkey_wire rkey;
	int err;

	read_once(&rkey, sizeof(rkey), &local->ctrl->exports.rkeys[side], sizeof(rkey));
	if (!rkey.length)
		return 0;
	if (rank == group->rank) {
		local->zcopy[side].buffer = task->extent[side].start;
		return 0;
	}
	if (!config_allows(&group->endpoint->config, MEMTUG_PATH_MAPPED))
		return -EOPNOTSUPP;
	err = mapping_make(&local->zcopy[side].mapping, group->members[rank].peer, &rkey);
	if (!err)
		local->zcopy[side].buffer = mapping_address(&local->zcopy[side].mapping);
	return err;
}

static int map_all(struct coll_task *task)
{
	for (; !task->cannot_map && task->cursor < task->group->size; task->cursor++) {
		int err = 0;

		if (has_exported(task->group, task->cursor))
			err = map_side(task, task->cursor, SIDE_SEND) ?:
				      map_side(task, task->cursor, SIDE_RECEIVE);
		if (err == -EINPROGRESS)
			return err;
		task->cannot_map = err;
	}
	return 0;
}

static bool deals_blocks(const struct coll_task *task)
{
	return task_sends_per_rank(task) && !task_in(task, KINDS_REDUCING);
}

/* Only a sender knows where its uneven blocks start, so it stages that for each reader. */
static uint64_t *staged_offsets(const struct memtug_group *group, int rank)
{
	return (uint64_t *)staging_area(group, rank, 0);
}

static void zcopy_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	*flag_payload(group, group->rank) = (char)!task->cannot_map;
	for (int rank = 0; task->uneven && deals_blocks(task) && rank < group->size; rank++)
		staged_offsets(group, group->rank)[rank] = task_block(task, SIDE_SEND, rank).offset;
}

/* What this member will read of a mapped buffer. */
static struct span wanted_of(const struct coll_task *task, int rank)
{
	const struct memtug_group *group = task->group;
	struct span span = { 0 };

	if (task_in(task, KINDS_REDUCING))
		span.length = task->total;
	else if (task_receives(task, group->rank))
		span.length = task_block(task, SIDE_RECEIVE, rank).length;
	if (deals_blocks(task) && task->uneven)
		read_once(&span.offset, sizeof(span.offset),
			  &staged_offsets(group, rank)[group->rank], sizeof(span.offset));
	else if (deals_blocks(task))
		span.offset = group->rank * task->block;
	return span;
}

static int find_blocks(const struct coll_task *task, int rank)
{
	for (enum side side = 0; side < SIDES; side++) {
		struct zcopy_buffer *zcopy = &task->group->locals[rank].zcopy[side];
		struct span span;

		if (!zcopy->mapping.opened)
			continue;
		span = wanted_of(task, rank);
		if (!range_within(span.offset, span.length, zcopy->mapping.rkey.key.length))
			return group_abort(task->group,
					   fail(-EPROTO, "member %d has exported too little", rank),
					   rank);
		zcopy->buffer += span.offset;
	}
	return 0;
}

static int zcopy_copy_out(struct coll_task *task)
{
	int err = 0;

	if (!task->step)
		return map_all(task);
	for (int rank = 0; task->mapped && rank < task->group->size; rank++)
		if (!*flag_payload(task->group, rank))
			zcopy_release(task);
	for (int rank = 0; !err && task->mapped && rank < task->group->size; rank++)
		err = find_blocks(task, rank);
	return err;
}

/* It takes over in the first round, once all have arrived. */
static int zcopy_plan(struct coll_task *task)
{
	task->steps = 2;
	task->mapped = true;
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

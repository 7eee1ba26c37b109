// SPDX-License-Identifier: BSD-2-Clause
/*
 * Flat reductions and broadcasts, in which one member handles a whole fragment: every member for
 * itself, or the leader of a tree for all. That takes one round a fragment, so it suits short
 * buffers. It also serves any length across nodes, where everything passes through the leaders
 * anyway.
 */
#include "coll/task.h"

/* The part of the @length bytes at @offset of the total that this member receives. */
struct recv_range {
	uint64_t skip;
	uint64_t length;
	char *to;
};

static force_inline struct recv_range recv_range_of(const struct coll_task *task, uint64_t offset,
						    uint64_t length)
{
	uint64_t first = task_sends_per_rank(task) ? task->group->rank * task->block : 0;
	uint64_t start = max_u64(offset, first),
		 end = min_u64(offset + length, first + task->block);

	if (end <= start || !task_receives(task, task->group->rank))
		return (struct recv_range){ 0 };
	return (struct recv_range){ start - offset, end - start, task->receive + (start - first) };
}

void reduce_into_receive(const struct coll_task *task, unsigned int inputs, uint64_t offset,
			 uint64_t length)
{
	struct recv_range range = recv_range_of(task, offset, length);
	struct reduce_args reduce = task_reduce_args(task, range.to, inputs, range.length);

	for (unsigned int i = 0; range.skip && i < inputs; i++)
		task->group->inputs[i] += range.skip;
	if (range.length)
		reduce_run(task->group->context->kernels, &reduce);
}

static force_inline void list_staged_inputs(const struct memtug_group *group, uint64_t length)
{
	for (int local_rank = 0; local_rank < group->local_size; local_rank++)
		group->inputs[local_rank] = staging_buffer(group, local_rank, length);
}

static const char *root_staging(const struct coll_task *task, uint64_t length)
{
	return staging_buffer(task->group, task->group->members[task->signature.root].local_rank,
			      length);
}

void reduce_flat_node(const struct coll_task *task, void *out, enum memtug_type to)
{
	const struct memtug_group *group = task->group;
	uint64_t length = frag_length(task, task->step, task->total);
	struct reduce_args reduce;

	if (!length)
		return;
	if (task_is(task, MEMTUG_BROADCAST)) {
		if (group->members[task->signature.root].node == group->node)
			memcpy(out, root_staging(task, length), length);
		return;
	}
	list_staged_inputs(group, length);
	reduce = task_reduce_args(task, out, group->local_size, length);
	reduce.to = to;
	if (group->nodes > 1)
		reduce.divisor = 1;
	reduce_run(group->context->kernels, &reduce);
}

static int flat_plan(struct coll_task *task)
{
	/* Between nodes, short floats take the room of floats. */
	uint64_t room = task->group->staging_size >> type_partial_shift(task->signature.type);

	task->frag_size = task->total <= room ? task->total : frag_size_within(task, room);
	task->steps = frag_count(task->total, task->frag_size);
	if (!task->group->tree)
		task_unify_result(task);
	return 0;
}

static void flat_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t length = frag_length(task, task->step, task->total);

	if (task_sends(task, group->rank))
		memcpy(staging_buffer(group, group->local_rank, length),
		       task->send + task->step * task->frag_size, length);
}

static int flat_lead(struct coll_task *task)
{
	uint64_t length = frag_length(task, task->step, task->total);

	if (task->group->nodes > 1)
		return inter_node_tree(task);
	reduce_flat_node(task, result_buffer(task->group, length), task->signature.type);
	return 0;
}

static int flat_copy_out(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t length = frag_length(task, task->step, task->total);
	uint64_t offset = task->step * task->frag_size;
	struct recv_range range;

	if (!group->tree && !task_is(task, MEMTUG_BROADCAST)) {
		list_staged_inputs(group, length);
		/*
		 * The others' reading may have taken this member's staging buffer out of its cache.
		 */
		group->inputs[group->local_rank] = task->send + offset;
		reduce_into_receive(task, group->local_size, offset, length);
		return 0;
	}
	range = recv_range_of(task, offset, length);
	if (range.length)
		memcpy(range.to,
		       (group->tree ? result_buffer(group, length) : root_staging(task, length)) +
			       range.skip,
		       range.length);
	return 0;
}

const struct coll_algorithm coll_reduce_flat = { flat_plan, flat_copy_in, flat_lead,
						 flat_copy_out };

static int rebroadcast_plan(struct coll_task *task)
{
	task->signature.kind = MEMTUG_BROADCAST;
	task->send = task->receive;
	return flat_plan(task);
}

const struct coll_algorithm coll_rebroadcast = { rebroadcast_plan, flat_copy_in, flat_lead,
						 flat_copy_out };

static int sync_plan(struct coll_task *task)
{
	task->frag_size = 0;
	task->steps = 1;
	return 0;
}

const struct coll_algorithm coll_sync = { .plan = sync_plan, .lead = flat_lead };

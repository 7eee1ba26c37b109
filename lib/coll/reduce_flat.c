// SPDX-License-Identifier: BSD-2-Clause
/*
 * Flat reductions and broadcasts, in which one member handles a whole fragment: every member for
 * itself, or the leader of a tree for all. That takes one round a fragment, so it suits short
 * buffers. It also serves any length across nodes, where everything passes through the leaders
 * anyway, and any scan on one node, since each member there wants a different result.
 */
#include "coll/fastpath.h"

/* The part of the @length bytes at @offset of the total that this member receives. */
struct recv_range {
	uint64_t skip;
	uint64_t length;
	char *to;
};

static force_inline struct recv_range recv_range_of(const struct coll_task *task, uint64_t offset,
						    uint64_t length)
{
	struct span own = task_sends_per_rank(task) ?
				  task_block(task, SIDE_SEND, task->group->rank) :
				  (struct span){ 0, task->block };
	uint64_t start = max_u64(offset, own.offset);
	uint64_t end = min_u64(offset + length, own.offset + own.length);

	if (end <= start || !task_receives(task, task->group->rank))
		return (struct recv_range){ 0 };
	return (struct recv_range){ start - offset, end - start,
				    task->receive + (start - own.offset) };
}

void reduce_into_receive(const struct coll_task *task, uint64_t offset, uint64_t length)
{
	const struct memtug_group *group = task->group;
	unsigned int inputs = task_in(task, KINDS_SCANNING) ?
				      group->rank + task_is(task, MEMTUG_SCAN) :
				      group->size;
	struct recv_range range = recv_range_of(task, offset, length);
	struct reduce_args reduce = task_reduce_args(task, range.to, inputs, range.length);

	for (unsigned int i = 0; range.skip && i < inputs; i++)
		group->inputs[i] += range.skip;
	if (range.length)
		reduce_run(group->context->kernels, &reduce);
}

static force_inline char *staged_frag(const struct coll_task *task, int local_rank, uint64_t length)
{
	return task->swaps ? swap_slot(task->group, local_rank, !local_rank) :
			     staging_buffer(task, local_rank, length);
}

static force_inline void list_staged_inputs(const struct coll_task *task, uint64_t length)
{
	for (int local_rank = 0; local_rank < task->group->local_size; local_rank++)
		task->group->inputs[local_rank] = staged_frag(task, local_rank, length);
}

static const char *root_staging(const struct coll_task *task, uint64_t length)
{
	return staging_buffer(task, task->group->members[task->signature.root].local_rank, length);
}

/* Whether a leader produces the result for all. */
static force_inline bool is_led(const struct coll_task *task)
{
	return task->tree && !task->eager && !task_in(task, KINDS_SCANNING);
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
			copy_bytes(out, root_staging(task, length), length);
		return;
	}
	list_staged_inputs(task, length);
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
	task->staged = task->frag_size;
	if (task->tree)
		return 0;
	task->swaps = task->group->swaps_slots && task->group->size == 2 &&
		      task_is(task, MEMTUG_ALLREDUCE) && task->total > FLAG_PAYLOAD;
	task_unify_result(task);
	return 0;
}

static void flat_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t length = frag_length(task, task->step, task->total);

	if (task_is(task, MEMTUG_REDUCE) && group->rank == task->signature.root && !is_led(task))
		return;
	if (task_sends(task, group->rank))
		copy_to_staging(task, staged_frag(task, group->local_rank, length),
				task->send + task->step * task->frag_size, length);
}

static int flat_lead(struct coll_task *task)
{
	uint64_t length = frag_length(task, task->step, task->total);

	if (task->group->nodes > 1)
		return inter_node_tree(task);
	if (is_led(task))
		reduce_flat_node(task, result_buffer(task->group, length), task->signature.type);
	return 0;
}

static int flat_copy_out(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t length = frag_length(task, task->step, task->total);
	uint64_t offset = task->step * task->frag_size;
	struct recv_range range;

	if (!is_led(task) && !task_is(task, MEMTUG_BROADCAST)) {
		list_staged_inputs(task, length);
		/*
		 * The others' reading may have taken this member's staging buffer out of its cache.
		 */
		group->inputs[group->local_rank] = task->send + offset;
		reduce_into_receive(task, offset, length);
		return 0;
	}
	range = recv_range_of(task, offset, length);
	if (range.length)
		copy_bytes(range.to,
			   (is_led(task) ? result_buffer(group, length) :
					   root_staging(task, length)) +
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

static int survey_plan(struct coll_task *task)
{
	uneven_begin_survey(task);
	return flat_plan(task);
}

static int survey_copy_out(struct coll_task *task)
{
	return flat_copy_out(task) ?: uneven_end_survey(task);
}

const struct coll_algorithm coll_survey = { survey_plan, flat_copy_in, flat_lead, survey_copy_out };

static int sync_plan(struct coll_task *task)
{
	task->frag_size = 0;
	task->steps = 1;
	return 0;
}

const struct coll_algorithm coll_sync = { .plan = sync_plan, .lead = flat_lead };

static force_inline int flat_run(struct memtug_group *group, enum memtug_collective_kind kind,
				 const void *send, void *receive, uint64_t count, int type,
				 int reduction, int root)
{
	struct coll_task task;

	if (!fastpath_init(&task, group, kind, send, receive, count, type, reduction, root) ||
	    task.total > group->flat_max[kind] || flat_plan(&task) || !fastpath_begin(&task))
		return coll_run_blocking(group, kind, send, receive, count, type, reduction, root);
	flat_copy_in(&task);
	if (!fastpath_sync(&task))
		return coll_resume(group, kind, send, receive, count, type, reduction, root);
	flat_copy_out(&task);
	return fastpath_end(&task);
}

fastpath_call int memtug_reduce(struct memtug_group *group, const void *send, void *receive,
				uint64_t count, int type, int reduction, int root)
{
	return flat_run(group, MEMTUG_REDUCE, send, receive, count, type, reduction, root);
}

fastpath_call int memtug_allreduce(struct memtug_group *group, const void *send, void *receive,
				   uint64_t count, int type, int reduction)
{
	return flat_run(group, MEMTUG_ALLREDUCE, send, receive, count, type, reduction, 0);
}

fastpath_call int memtug_scan(struct memtug_group *group, const void *send, void *receive,
			      uint64_t count, int type, int reduction)
{
	return flat_run(group, MEMTUG_SCAN, send, receive, count, type, reduction, 0);
}

fastpath_call int memtug_exscan(struct memtug_group *group, const void *send, void *receive,
				uint64_t count, int type, int reduction)
{
	return flat_run(group, MEMTUG_EXSCAN, send, receive, count, type, reduction, 0);
}

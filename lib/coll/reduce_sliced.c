// SPDX-License-Identifier: BSD-2-Clause
/*
 * Long reductions on one node, as a pipelined reduce-scatter and allgather. Each member reduces one
 * slice of everybody's input, a fragment a round.
 *
 * A staging buffer has a slot for each member. The others' slots hold the fragments that they are
 * to reduce, unless they have the send buffer mapped. The owner's slot holds what it reduced in the
 * round before, unless they have its receive buffer mapped. So copying in, reducing and copying out
 * all go on in each round, on fragments that are still in a cache.
 *
 * In place is safe: a fragment of a receive buffer is written only after the one member that reads
 * it as input has done so.
 */
#include "coll/task.h"

/* Copying in, reducing and copying out overlap if a slice has this many fragments of this size. */
#define SLICE_FRAGS 8
#define FRAG_SIZE_MIN (UINT64_C(32) << 10)

struct span {
	uint64_t offset;
	uint64_t length;
};

static uint64_t slice_length(const struct coll_task *task)
{
	uint64_t elements = frag_count(task->signature.count, task->group->size);

	if (task_sends_per_rank(task))
		return task->block;
	return align_up(elements, CACHE_LINE) * task->signature.width;
}

/* Where in the total the fragment lies that @rank reduces in @step. */
static struct span frag_span(const struct coll_task *task, uint64_t slice, int rank, uint64_t step)
{
	uint64_t start = min_u64(rank * slice, task->total);
	uint64_t length = min_u64(slice, task->total - start);

	return (struct span){ start + step * task->frag_size, frag_length(task, step, length) };
}

static char *staging_slot(const struct coll_task *task, int owner, int rank, uint64_t round)
{
	const struct memtug_group *group = task->group;

	return ctrl_area(group, group->locals[owner].ctrl, round & 1) + rank * task->frag_size;
}

static const char *mapped_buffer(const struct coll_task *task, int rank, enum side side)
{
	return task->group->locals[rank].zcopy[side].buffer;
}

static int sliced_plan(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t slice = slice_length(task), room = group->staging_size / group->size;

	if (!group->oversubscribed)
		room = min_u64(room, max_u64(slice / SLICE_FRAGS, FRAG_SIZE_MIN));
	task->frag_size = frag_size_within(task, room);
	/* One more round hands out the last results, and one says that nobody reads buffers now. */
	task->steps = frag_count(slice, task->frag_size) + !task_sends_per_rank(task) +
		      (task->mapped && !task_is(task, MEMTUG_REDUCE));
	if (!task->exported[SIDE_SEND] || !task->exported[SIDE_RECEIVE])
		staging_tune_begin(task);
	return 0;
}

static void sliced_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t slice = slice_length(task);

	for (int rank = 0; !task->exported[SIDE_SEND] && rank < group->size; rank++) {
		struct span span = frag_span(task, slice, rank, task->step);

		if (span.length && rank != group->rank)
			task_stage(task, staging_slot(task, group->rank, rank, group->round),
				   task->send + span.offset, span.length);
	}
}

static void sliced_reduce_frag(const struct coll_task *task, struct span span)
{
	const struct memtug_group *group = task->group;
	char *result = staging_slot(task, group->rank, group->rank, group->round + 1);
	bool wanted = task_receives(task, group->rank);
	struct reduce_args reduce = task_reduce_args(task, result, group->size, span.length);

	for (int rank = 0; rank < group->size; rank++) {
		const char *input = rank == group->rank ? task->send :
							  mapped_buffer(task, rank, SIDE_SEND);

		group->inputs[rank] = input ? input + span.offset :
					      staging_slot(task, rank, group->rank, group->round);
	}
	if (wanted)
		reduce.out = task->receive + (task_sends_per_rank(task) ?
						      task->step * task->frag_size :
						      span.offset);
	reduce_run(group->context->kernels, &reduce);
	if (task_is(task, MEMTUG_ALLREDUCE) && group->size > 1 && !task->exported[SIDE_RECEIVE])
		task_stage(task, result, reduce.out, span.length);
}

static int sliced_copy_out(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t slice = slice_length(task);
	struct span span = frag_span(task, slice, group->rank, task->step);

	if (span.length)
		sliced_reduce_frag(task, span);
	if (!task->step || task_sends_per_rank(task) || !task_receives(task, group->rank))
		return 0;
	/* Each starts with its neighbour, so that they do not all read the same member at once. */
	for (int i = 1; i < group->size; i++) {
		int rank = (group->rank + i) % group->size;
		const char *results = mapped_buffer(task, rank, SIDE_RECEIVE);

		span = frag_span(task, slice, rank, task->step - 1);
		if (span.length)
			memcpy(task->receive + span.offset,
			       results ? results + span.offset :
					 staging_slot(task, rank, rank, group->round),
			       span.length);
	}
	return 0;
}

const struct coll_algorithm coll_reduce_sliced = { .plan = sliced_plan,
						   .copy_in = sliced_copy_in,
						   .copy_out = sliced_copy_out };

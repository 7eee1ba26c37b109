// SPDX-License-Identifier: BSD-2-Clause
/*
 * Long reductions on one node, as a pipelined reduce-scatter and allgather. Each member reduces one
 * slice of everybody's input, a fragment a round.
 *
 * A member stages for each of the others the fragment that it is to reduce, unless they have the
 * send buffer mapped. It also stages what it reduced in the round before, unless they have its
 * receive buffer mapped. So copying in, reducing and copying out all go on in each round, on
 * fragments that are still in a cache.
 *
 * Two members that swap slots write each result over the input that it came from. Its lines then
 * cross twice, where separate buffers would have them cross four times. A slot has two halves, so
 * that one can bring an input while the other brings a result.
 *
 * In place is safe: a fragment of a receive buffer is written only after the one member that reads
 * it as input has done so.
 */
#include "coll/fastpath.h"

static uint64_t slice_length(const struct coll_task *task)
{
	uint64_t elements = frag_count(task->signature.count, task->group->size);

	if (task_sends_per_rank(task))
		return task->block;
	return align_up(elements, CACHE_LINE) * task->signature.width;
}

/* Where in the total the fragment lies that @rank reduces in @step. */
static force_inline struct span frag_span(const struct coll_task *task, int rank, uint64_t step)
{
	uint64_t start = min_u64(rank * task->slice, task->total);

	if (task_sends_per_rank(task))
		return task_frag(task, SIDE_SEND, rank, step);
	return (struct span){ start + step * task->frag_size,
			      frag_length(task, step, min_u64(task->slice, task->total - start)) };
}

static force_inline bool reduces_in_slot(const struct coll_task *task)
{
	return task->swaps && task->group->size == 2 && !task_sends_per_rank(task);
}

static force_inline char *slot_half(const struct memtug_group *group, int from, uint64_t half)
{
	return swap_slot(group, from, !from) + ((group->swaps + half) & 1) * group->slot_size / 2;
}

static force_inline char *staged_input(const struct coll_task *task, int from, int to)
{
	if (task->total <= FLAG_PAYLOAD && task_sends_per_rank(task) && !task->uneven)
		return flag_payload(task->group, from) + to * task->block;
	if (reduces_in_slot(task))
		return slot_half(task->group, from, 0);
	if (task->swaps)
		return swap_slot(task->group, from, to);
	return staging_area(task->group, from, 0) + to * task->frag_size;
}

/* Where a member's result is read in this round, or in the one that is @ahead of it by 1. */
static force_inline char *staged_result(const struct coll_task *task, int rank, uint64_t ahead)
{
	if (!reduces_in_slot(task))
		return staging_area(task->group, rank, ahead) + rank * task->frag_size;
	return ahead ? slot_half(task->group, !rank, 0) : slot_half(task->group, rank, 1);
}

static const char *mapped_buffer(const struct coll_task *task, int rank, enum side side)
{
	return task->group->locals[rank].zcopy[side].buffer;
}

static int sliced_plan(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t room = group->staging_size / group->size;

	if (!group->oversubscribed)
		room = min_u64(room, SWAP_FRAG_MAX);
	task->slice = slice_length(task);
	task->frag_size = frag_size_within(task, room);
	task->swaps = group->swaps_slots && task->frag_size <= group->slot_size &&
		      task->total > FLAG_PAYLOAD;
	/* One more round hands out the last results, and one says that nobody reads buffers now. */
	task->steps = frag_count(task->slice, task->frag_size) + !task_sends_per_rank(task) +
		      (task->mapped && !task_is(task, MEMTUG_REDUCE));
	return 0;
}

static void sliced_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	for (int rank = 0; !task->exported[SIDE_SEND] && rank < group->size; rank++) {
		struct span span = frag_span(task, rank, task->step);

		if (span.length && rank != group->rank)
			copy_to_staging(task, staged_input(task, group->rank, rank),
					task->send + span.offset, span.length);
	}
}

static void sliced_reduce_frag(const struct coll_task *task, struct span span)
{
	const struct memtug_group *group = task->group;
	char *result = staged_result(task, group->rank, 1);
	struct reduce_args reduce = task_reduce_args(task, result, group->size, span.length);
	struct stores_trial trial;
	struct autotune *tuner = NULL;

	for (int rank = 0; rank < group->size; rank++) {
		const char *input = rank == group->rank ? task->send :
							  mapped_buffer(task, rank, SIDE_SEND);

		group->inputs[rank] = input ? input + span.offset :
					      staged_input(task, rank, group->rank);
	}
	if (task_sends_per_rank(task))
		reduce.out = task->receive + task->step * task->frag_size;
	else if (task_receives(task, group->rank))
		reduce.out = task->receive + span.offset;
	if (task_is(task, MEMTUG_ALLREDUCE) && group->size > 1 && !task->exported[SIDE_RECEIVE]) {
		reduce.copy = result;
		tuner = reduces_in_slot(task) ?
				NULL :
				staging_tuner(task->group, STAGING_RESULT, span.length);
	}
	trial = staging_trial(group, tuner, span.length);
	reduce.stream_copy = trial.streaming;
	reduce_run(group->context->kernels, &reduce);
	stores_end(tuner, trial, span.length);
}

static int sliced_copy_out(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	struct span span = frag_span(task, group->rank, task->step);

	if (span.length)
		sliced_reduce_frag(task, span);
	if (!task->step || task_sends_per_rank(task) || !task_receives(task, group->rank))
		return 0;
	/* Each starts with its neighbour, so that they do not all read the same member at once. */
	for (int rank = rank_after(group, group->rank); rank != group->rank;
	     rank = rank_after(group, rank)) {
		const char *results = mapped_buffer(task, rank, SIDE_RECEIVE);

		span = frag_span(task, rank, task->step - 1);
		if (span.length)
			copy_to_receive(task, span.offset,
					results ? results + span.offset :
						  staged_result(task, rank, 0),
					span.length);
	}
	return 0;
}

const struct coll_algorithm coll_reduce_sliced = { .plan = sliced_plan,
						   .copy_in = sliced_copy_in,
						   .copy_out = sliced_copy_out };

fastpath_call int memtug_reduce_scatter(struct memtug_group *group, const void *send, void *receive,
					uint64_t count, int type, int reduction)
{
	struct coll_task task;

	if (!fastpath_init(&task, group, MEMTUG_REDUCE_SCATTER, send, receive, count, type,
			   reduction, 0) ||
	    sliced_plan(&task) || !fastpath_begin(&task))
		return coll_run_blocking(group, MEMTUG_REDUCE_SCATTER, send, receive, count, type,
					 reduction, 0);
	sliced_copy_in(&task);
	if (!fastpath_sync(&task))
		return coll_resume(group, MEMTUG_REDUCE_SCATTER, send, receive, count, type,
				   reduction, 0);
	sliced_copy_out(&task);
	return fastpath_end(&task);
}

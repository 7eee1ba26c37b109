/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast path of a blocking collective that takes one round, in a group with no tree.
 *
 * From when one member sees the last flag until it sets its next, every other member waits. So each
 * public call has its own copy of its algorithm, in which the compiler knows the kind and keeps the
 * task in registers. It does that only while no function that is not inline is given the task.
 *
 * This writes the control block exactly as round.c would, so members may mix the two, and anything
 * unexpected falls back to round.c.
 */
#ifndef COLL_FASTPATH_H
#define COLL_FASTPATH_H

#include "coll/args.h"
#include "coll/flag.h"
#include "coll/staging.h"

#define fastpath_call __attribute__((flatten))

/* These two return false, having changed nothing, if the collective needs coll_run_blocking(). */
static force_inline bool fastpath_init(struct coll_task *task, struct memtug_group *group,
				       unsigned int kind, const void *send, void *receive,
				       uint64_t count, int type, int reduction, int root)
{
	const struct memtug_collective args = even_args(kind, send, receive, count, type, reduction,
							root);

	if (unlikely(!group || group->tree || !endpoint_is_exclusive(group->endpoint) ||
		     group->endpoint->in_callback || group->started != group->ended ||
		     group->abort_number != NOT_ABORTED || task_init(task, group, kind, &args)))
		return false;
	task->signature.history = group->history;
	task->step = 0;
	task->steps = 1;
	task->staged = UINT64_MAX;
	task->swaps = false;
	if (kind == MEMTUG_BARRIER)
		return true;
	return likely(!task_init_blocks(task, count) && task->block &&
		      task->total < group->map_threshold);
}

/* Follows the algorithm's plan. */
static force_inline bool fastpath_begin(struct coll_task *task)
{
	struct memtug_group *group = task->group;

	if (unlikely(task->steps != 1))
		return false;
	task->eager = task_is_eager(task);
	if (task->eager && unlikely(laggards_check_is_due(group)))
		return false;
	round_begin(group);
	staging_advance(task);
	return true;
}

/* memcmp() would load what narrower stores have just written, and so wait for the flag's store. */
static force_inline bool fastpath_signature_differs(const struct signature *theirs,
						    struct signature ours)
{
	return (theirs->count ^ ours.count) | (uint32_t)(theirs->root ^ ours.root) |
	       (theirs->width ^ ours.width) | (theirs->kind ^ ours.kind) |
	       (theirs->type ^ ours.type) | (theirs->reduction ^ ours.reduction) |
	       (theirs->purpose ^ ours.purpose) | (theirs->uneven ^ ours.uneven) |
	       (theirs->history ^ ours.history);
}

static force_inline bool fastpath_has_arrived(const struct memtug_group *group, int rank,
					      struct signature signature)
{
	const struct ctrl_flag *flag = arrival_flag(group, group->locals[rank].ctrl);

	return likely(flag_poll(group, flag, group->round, true) == group->round &&
		      !fastpath_signature_differs(&flag->signature, signature));
}

static force_inline bool fastpath_none_aborted(const struct memtug_group *group)
{
	uint64_t aborts = 0;

	for (int i = 0; i < group->awaited_count; i++)
		aborts |= atomic_load_explicit(&group->locals[group->awaited[i]].ctrl->abort,
					       memory_order_acquire);
	return !aborts;
}

/* Follows the algorithm's copy in. If the round is not complete, go on with coll_resume(). */
static force_inline bool fastpath_sync(const struct coll_task *task)
{
	struct memtug_group *group = task->group;

	flag_set(group, task->signature);
	wake_awaited(group);
	for (int i = 0; i < group->awaited_count; i++) {
		int rank = group->awaited[i];

		if (task->eager && !task_reads(task, group->rank, rank))
			continue;
		if (!fastpath_has_arrived(group, rank, task->signature))
			return false;
		/* It may have staged its next collective too. exchange.c does this for a broadcast. */
		if (task->eager && !task_is(task, MEMTUG_BROADCAST))
			__builtin_prefetch(&group->locals[rank].ctrl->arrival[(group->round + 1) &
									      group->flag_mask]);
	}
	if (!fastpath_none_aborted(group))
		return false;
	if (task->eager)
		round_end_eager(group, task->signature);
	else
		flag_prefetch_next(group);
	return true;
}

static force_inline int fastpath_end(const struct coll_task *task)
{
	struct memtug_group *group = task->group;

	group->ended = ++group->started;
	group_count_success(group);
	prefetch_next_staging(task);
	return 0;
}

#endif

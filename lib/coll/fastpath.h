/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast path of a blocking barrier, broadcast or allreduce whose data fits in an arrival flag,
 * in a group with no tree. It writes the control block exactly as round.c would, so members may mix
 * the two.
 *
 * From when one member sees the last flag until it sets its next, every other member waits. So this
 * builds no task, and stays in registers. Anything unexpected falls back to round.c.
 */
#ifndef COLL_FASTPATH_H
#define COLL_FASTPATH_H

#include "mem/buffer.h"
#include "coll/task.h"
#include "coll/flag.h"

static force_inline bool fastpath_usable(const struct memtug_group *group)
{
	return group && !group->tree && endpoint_is_exclusive(group->endpoint) &&
	       !group->endpoint->in_callback && group->started == group->ended &&
	       group->abort_number == NOT_ABORTED;
}

static force_inline bool fastpath_buffer_fits(const void *buffer, uint64_t length)
{
	return buffer && length - 1 < FLAG_PAYLOAD && (uintptr_t)buffer + length > length;
}

static force_inline const char *fastpath_payload(const struct memtug_group *group, int local_rank)
{
	return group->locals[local_rank].ctrl->arrival[group->round & 1].payload;
}

static force_inline void fastpath_begin(struct memtug_group *group, struct signature signature,
					const void *data, uint64_t length)
{
	round_begin(group);
	copy_short(group->ctrl->arrival[group->round & 1].payload, data, length);
	flag_set(group, signature);
	wake_awaited(group);
}

/* memcmp() would load what narrower stores have just written, and so wait for the flag's store. */
static force_inline bool fastpath_signature_differs(const struct signature *theirs,
						    struct signature ours)
{
	return (theirs->count ^ ours.count) | (uint32_t)(theirs->root ^ ours.root) |
	       (theirs->width ^ ours.width) | (theirs->kind ^ ours.kind) |
	       (theirs->type ^ ours.type) | (theirs->reduction ^ ours.reduction) |
	       (theirs->purpose ^ ours.purpose);
}

/* Returns whether the round is complete. If not, go on with task_resume(). */
static force_inline bool fastpath_wait(const struct memtug_group *group, struct signature signature)
{
	uint64_t round = group->round, aborts = 0;

	for (int i = 0; i < group->awaited_count; i++) {
		const struct ctrl_block *ctrl = group->locals[group->awaited[i]].ctrl;
		const struct ctrl_flag *flag = &ctrl->arrival[round & 1];

		if (unlikely(flag_poll(group, flag, round, true) != round ||
			     fastpath_signature_differs(&flag->signature, signature)))
			return false;
	}
	flag_prefetch_next(group);
	for (int i = 0; i < group->awaited_count; i++)
		aborts |= atomic_load_explicit(&group->locals[group->awaited[i]].ctrl->abort,
					       memory_order_acquire);
	return !aborts;
}

static force_inline int fastpath_end(struct memtug_group *group)
{
	group->ended = ++group->started;
	group_count_success(group);
	return 0;
}

#endif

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
#include "coll/flag.h"
#include "coll/staging.h"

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

static force_inline void fastpath_begin(struct memtug_group *group, struct signature signature,
					const void *data, uint64_t length)
{
	round_begin(group);
	copy_short(arrival_flag(group, group->ctrl)->payload, data, length);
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

/* These two return whether the round is complete. If not, go on with task_resume(). */
static force_inline bool fastpath_wait(const struct memtug_group *group, struct signature signature)
{
	for (int i = 0; i < group->awaited_count; i++)
		if (!fastpath_has_arrived(group, group->awaited[i], signature))
			return false;
	flag_prefetch_next(group);
	return fastpath_none_aborted(group);
}

static force_inline bool fastpath_wait_for_root(struct memtug_group *group,
						struct signature signature)
{
	if (signature.root != group->rank &&
	    !fastpath_has_arrived(group, signature.root, signature))
		return false;
	if (!fastpath_none_aborted(group))
		return false;
	round_end_eager(group, signature);
	return true;
}

static force_inline int fastpath_end(struct memtug_group *group)
{
	group->ended = ++group->started;
	group_count_success(group);
	return 0;
}

#endif

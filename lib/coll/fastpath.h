/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A short cut for a blocking barrier, broadcast or allreduce whose data fits a flag, in a group with
 * no tree. It does on the boards exactly what round.c would, so members may mix the two.
 *
 * From one member's seeing the last flag until it raises its next, every other member waits. So this
 * builds no call, and stays in registers. Whatever it does not expect, it leaves to round.c.
 */
#ifndef COLL_FASTPATH_H
#define COLL_FASTPATH_H

#include "mem/buffer.h"
#include "coll/task.h"
#include "coll/flag.h"

static force_inline bool brief_is_possible(const struct memtug_group *group)
{
	return group && !group->tree && !group->endpoint->lock &&
	       !group->endpoint->in_callback && group->started == group->ended &&
	       group->doom.number == NO_DOOM;
}

static force_inline bool brief_buffer_is_good(const void *buffer, uint64_t length)
{
	return buffer && length - 1 < FLAG_PAYLOAD && (uintptr_t)buffer + length > length;
}

static force_inline const char *brief_payload(const struct memtug_group *group, int seat)
{
	return group->seats[seat].board->raised[group->round & 1].payload;
}

static force_inline void brief_begin(struct memtug_group *group, struct signature signature,
				     const void *data, uint64_t length)
{
	open_round(group);
	copy_short(group->board->raised[group->round & 1].payload, data, length);
	raise_flag(group, signature);
	nudge_awaited(group);
}

/* memcmp() would load what narrower stores have just written, and so wait for the flag's store. */
static force_inline bool brief_differs(const struct signature *theirs, struct signature ours)
{
	return (theirs->count ^ ours.count) | (uint32_t)(theirs->root ^ ours.root) |
	       (theirs->width ^ ours.width) | (theirs->kind ^ ours.kind) |
	       (theirs->type ^ ours.type) | (theirs->reduction ^ ours.reduction) |
	       (theirs->purpose ^ ours.purpose);
}

/* Returns whether the round is complete. If not, go on with call_take_over(). */
static force_inline bool brief_meet(const struct memtug_group *group, struct signature signature)
{
	uint64_t round = group->round, dooms = 0;

	for (int i = 0; i < group->awaited_count; i++) {
		const struct board *board = group->seats[group->awaited[i]].board;
		const struct board_flag *flag = &board->raised[round & 1];

		if (unlikely(poll_flag(flag, round, group->polls) != round ||
			     brief_differs(&flag->signature, signature)))
			return false;
	}
	claim_next_flag(group);
	for (int i = 0; i < group->awaited_count; i++)
		dooms |= atomic_load_explicit(&group->seats[group->awaited[i]].board->doom,
					      memory_order_acquire);
	return !dooms;
}

static force_inline int brief_end(struct memtug_group *group)
{
	group->ended = ++group->started;
	group_count_success(group);
	return 0;
}

#endif

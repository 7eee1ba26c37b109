/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where the members of a node put a round's data for each other, and how it gets there and back.
 * coll/ctrl_block.h says why each place is free when it is next written. Ranks here are local.
 */
#ifndef COLL_STAGING_H
#define COLL_STAGING_H

#include "coll/task.h"
#include "mem/copy.h"

/* Where members swap slots, longer fragments save few rounds, and crowd the cache. */
#define SWAP_FRAG_MAX (UINT64_C(64) << 10)

static force_inline char *ctrl_area(const struct memtug_group *group, int rank, uint64_t area)
{
	return (char *)group->locals[rank].ctrl->areas + area * group->staging_size;
}

/* A member's staging buffer for this round, or for the one that is @ahead of it by 1. */
static force_inline char *staging_area(const struct memtug_group *group, int rank, uint64_t ahead)
{
	return ctrl_area(group, rank, (group->round - group->eager_rounds + ahead) & 1);
}

static force_inline char *flag_payload(const struct memtug_group *group, int rank)
{
	return (char *)arrival_flag(group, group->locals[rank].ctrl)->payload;
}

/* Where a member stages this round's @length bytes. Only the owner may write there. */
static force_inline char *staging_buffer(const struct coll_task *task, int rank, uint64_t length)
{
	const struct memtug_group *group = task->group;

	if (length <= FLAG_PAYLOAD)
		return flag_payload(group, rank);
	if (task->eager)
		return ctrl_area(group, rank, ctrl_areas(group, rank)) +
		       group->round % ARRIVAL_FLAGS * EAGER_MAX;
	return staging_area(group, rank, 0);
}

/* Where this round's result of @length bytes is. Only the leader writes it. */
static inline char *result_buffer(const struct memtug_group *group, uint64_t length)
{
	if (length <= FLAG_PAYLOAD)
		return group->ctrl->release.payload;
	return ctrl_area(group, 0, RESULT_AREA);
}

static force_inline int rank_after(const struct memtug_group *group, int rank)
{
	return rank + 1 < group->size ? rank + 1 : 0;
}

/* Numbers the members other than @rank from 0. */
static force_inline uint64_t index_of_other(int rank, int other)
{
	return other - (other > rank);
}

/* The slot that @from writes in this round, and that @to reads. They swapped it in the last. */
static force_inline char *swap_slot(const struct memtug_group *group, int from, int to)
{
	if (group->swaps & 1)
		return group->locals[to].slots + index_of_other(to, from) * group->slot_size;
	return group->locals[from].slots + index_of_other(from, to) * group->slot_size;
}

static force_inline void copy_to_staging(const struct coll_task *task, void *staged,
					 const void *from, uint64_t length)
{
	if (task->non_temporal)
		copy_streaming(staged, from, length);
	else
		copy_bytes(staged, from, length);
}

/* A copy sees only one fragment, and cannot tell that the whole buffer outgrows the cache. */
static force_inline void copy_to_receive(const struct coll_task *task, uint64_t offset,
					 const void *from, uint64_t length)
{
	if (task->receive + offset == from)
		return;
	if (task->extent[SIDE_RECEIVE].length >= task->group->endpoint->config.streaming_threshold)
		copy_streaming(task->receive + offset, from, length);
	else
		copy_bytes(task->receive + offset, from, length);
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where the members of a node put a round's data for each other, and how it gets there and back.
 * coll/ctrl_block.h says why each place is free when it is next written. Ranks here are local.
 */
#ifndef COLL_STAGING_H
#define COLL_STAGING_H

#include "coll/task.h"
#include "core/send.h"
#include "mem/copy.h"

/* Where members swap slots, longer fragments save few rounds, and crowd the cache. */
#define SWAP_FRAG_MAX (UINT64_C(64) << 10)

#define PREFETCH_MAX 512 /* bytes; more gains nothing */
#define SHORT_COPY (UINT64_C(16) << 10)
#define SHORT_COPY_PERIOD 13 /* a prime, so that no loop of a program always falls between */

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

/*
 * As a round begins. Rounds that need only part of the staging buffers move through them, since a
 * line is cheaper to write once it has left its readers' own caches.
 */
static force_inline void staging_advance(const struct coll_task *task)
{
	struct memtug_group *group = task->group;
	uint64_t *used = &group->staging_used[(group->round - group->eager_rounds) & 1];

	group->swaps += task->swaps;
	group->staged_at = 0;
	if (!task->eager)
		group->reached = group->round;
	if (task->staged <= PREFETCH_MAX || task->staged > group->staging_size || task->swaps ||
	    task->eager)
		return;
	if (*used + task->staged <= group->staging_size)
		group->staged_at = *used;
	*used = group->staged_at + align_up(task->staged, CACHE_LINE);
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
	return staging_area(group, rank, 0) + group->staged_at;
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

/*
 * A staging buffer is in its readers' caches when it is next filled. Between cores that share a cache
 * that costs little. Between others, non-temporal stores are several times as fast. The topology does
 * not tell which it is, since a virtual machine's CPUs move. Null if there is nothing to choose.
 */
static force_inline struct autotune *staging_tuner(struct memtug_group *group, enum staging_use use,
						   uint64_t length)
{
	if (length < STAGING_TUNED_MIN || group->oversubscribed ||
	    group->endpoint->config.streaming_threshold == UINT64_MAX)
		return NULL;
	return &group->stores[use][min_u64((63 - __builtin_clzll(length / STAGING_TUNED_MIN)) / 2,
					   STAGING_TUNED_SIZES - 1)];
}

/* Timing a short copy costs a good part of it, so most rounds just do what has been found best. */
static force_inline struct stores_trial staging_trial(const struct memtug_group *group,
						      struct autotune *tuner, uint64_t length)
{
	if (tuner && (length >= SHORT_COPY || group->round % SHORT_COPY_PERIOD == 0))
		return stores_begin(tuner);
	return (struct stores_trial){ .streaming = tuner && tuner->alternative };
}

static force_inline void copy_to_staging(const struct coll_task *task, void *staged,
					 const void *from, uint64_t length)
{
	struct autotune *tuner = staging_tuner(task->group,
					       task->swaps ? STAGING_SLOT : STAGING_INPUT, length);
	struct stores_trial trial = staging_trial(task->group, tuner, length);

	if (trial.streaming)
		copy_streaming(staged, from, length);
	else
		copy_bytes(staged, from, length);
	stores_end(tuner, trial, length);
}

/*
 * Takes the next staging buffer's lines back from their readers early, on the guess that the next
 * collective is like this one.
 */
static force_inline void prefetch_next_staging(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	if (task->staged <= FLAG_PAYLOAD || task->staged > PREFETCH_MAX || task->swaps ||
	    task->eager || !task->extent[SIDE_SEND].length)
		return;
	for (uint64_t at = 0; at < task->staged; at += CACHE_LINE)
		prefetch_to_write(staging_area(group, group->local_rank, 1) + at);
}

/* A copy sees only one fragment, and cannot tell that the whole buffer outgrows the cache. */
static force_inline void copy_to_receive(const struct coll_task *task, uint64_t offset,
					 const void *from, uint64_t length)
{
	if (task->receive + offset == from)
		return;
	if (task->extent[SIDE_RECEIVE].length >= task->group->streaming_from)
		copy_streaming(task->receive + offset, from, length);
	else
		copy_bytes(task->receive + offset, from, length);
}

#endif

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collectives that only move blocks, on one node: broadcast, gather, allgather, scatter and
 * all-to-all. Each round moves one fragment of every block. A member stages a fragment before it
 * receives the one that replaces it, so an all-to-all may be in place.
 */
#include "coll/fastpath.h"

#define MAPPED_ROUND (UINT64_C(4) << 20) /* bounds what one progress call copies */

/*
 * Readers wait for the first fragment, and each fragment costs a round and a fence, which are worth
 * a copy of about 64 KiB. The sum is least at the geometric mean of that and the block.
 */
static uint64_t pipeline_frag_size(uint64_t block)
{
	return UINT64_C(256) << (64 - __builtin_clzll(block | 4096)) / 2;
}

static bool is_all_mapped(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	for (int rank = 0; task->mapped && rank < group->size; rank++)
		if (task_sends(task, rank) && !group->locals[rank].zcopy[SIDE_SEND].buffer)
			return false;
	return task->mapped;
}

static uint64_t staged_frag_size(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t room = task_sends_per_rank(task) ? group->slot_size : group->staging_size;

	if (group->oversubscribed)
		return room;
	/* Where all members both write and read, nobody sits idle during the first fragment. */
	return min_u64(room, task_in(task, KINDS_ROOTED) ? pipeline_frag_size(task->block) :
							   SWAP_FRAG_MAX);
}

/* A slot has one reader. An eager round does not wait for it, and so cannot swap. */
static force_inline bool suits_slots(const struct coll_task *task)
{
	if (task_is(task, MEMTUG_ALLTOALL))
		return task->staged > FLAG_PAYLOAD;
	if (task->group->size != 2)
		return false;
	if (task_is(task, MEMTUG_BROADCAST))
		return task->staged > (task->group->eager ? EAGER_MAX : PREFETCH_MAX);
	return task_is(task, MEMTUG_ALLGATHER) && task->staged > FLAG_PAYLOAD;
}

static int exchange_plan(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t length = task->block;

	if (is_all_mapped(task)) {
		task->frag_size = MAPPED_ROUND / (task_receives_per_rank(task) ? group->size : 1);
	} else {
		/* Readers of different fragments should not share a line. */
		task->frag_size = min_u64(staged_frag_size(task),
					  length > FLAG_PAYLOAD ? align_up(length, CACHE_LINE) :
								  length);
	}
	task->staged = task->frag_size * (task_sends_per_rank(task) ? group->size - 1 : 1);
	task->swaps = group->swaps_slots && suits_slots(task);
	/* One more round says that nobody reads the inputs now. */
	task->steps = frag_count(length, task->frag_size) + task->mapped;
	return 0;
}

static force_inline char *staged_frag(const struct coll_task *task, int from, int to)
{
	if (task->swaps)
		return swap_slot(task->group, from, to);
	return staging_buffer(task, from, task->staged) +
	       (task_sends_per_rank(task) ? index_of_other(from, to) * task->frag_size : 0);
}

static void exchange_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	int me = group->rank;

	if (task->exported[SIDE_SEND] || !task_sends(task, me) ||
	    (task_is(task, MEMTUG_GATHER) && me == task->signature.root))
		return;
	for (int to = rank_after(group, me); to != me; to = rank_after(group, to)) {
		struct span frag = task_frag(task, SIDE_SEND, to, task->step);

		if (frag.length)
			copy_to_staging(task, staged_frag(task, me, to), task->send + frag.offset,
					frag.length);
		if (!task_sends_per_rank(task))
			break;
	}
}

static force_inline void receive_frag(const struct coll_task *task, int from)
{
	const struct memtug_group *group = task->group;
	struct span frag = task_frag(task, SIDE_RECEIVE, from, task->step);
	const char *source = group->locals[from].zcopy[SIDE_SEND].buffer;

	if (!frag.length)
		return;
	if (from == group->rank)
		source = task->send + task_frag(task, SIDE_SEND, from, task->step).offset;
	else if (source)
		source += task->step * task->frag_size;
	else
		source = staged_frag(task, from, group->rank);
	copy_to_receive(task, frag.offset, source, frag.length);
}

static int exchange_copy_out(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	int from = group->rank;

	if (!task_receives(task, group->rank))
		return 0;
	if (task_in(task, KINDS_FROM_ROOT)) {
		receive_frag(task, task->signature.root);
		return 0;
	}
	/* Each starts with its neighbour, so that they do not all read the same member at once. */
	do {
		from = rank_after(group, from);
		receive_frag(task, from);
	} while (from != group->rank);
	return 0;
}

const struct coll_algorithm coll_exchange = { .plan = exchange_plan,
					      .copy_in = exchange_copy_in,
					      .copy_out = exchange_copy_out };

static force_inline int exchange_run(struct memtug_group *group, enum memtug_collective_kind kind,
				     const void *send, void *receive, uint64_t length, int root)
{
	struct coll_task task;

	if (!fastpath_init(&task, group, kind, send, receive, length, MEMTUG_UINT8, 0, root) ||
	    exchange_plan(&task) || !fastpath_begin(&task))
		return coll_run_blocking(group, kind, send, receive, length, MEMTUG_UINT8, 0, root);
	exchange_copy_in(&task);
	if (!fastpath_sync(&task))
		return coll_resume(group, kind, send, receive, length, MEMTUG_UINT8, 0, root);
	exchange_copy_out(&task);
	/* The root has been free to stage its next broadcast since this member arrived. */
	if (kind == MEMTUG_BROADCAST && root != group->rank)
		__builtin_prefetch(
			&group->locals[root].ctrl->arrival[(group->round + 1) & group->flag_mask]);
	return fastpath_end(&task);
}

fastpath_call int memtug_broadcast(struct memtug_group *group, void *buffer, uint64_t length,
				   int root)
{
	return exchange_run(group, MEMTUG_BROADCAST, buffer, buffer, length, root);
}

fastpath_call int memtug_gather(struct memtug_group *group, const void *send, void *receive,
				uint64_t length, int root)
{
	return exchange_run(group, MEMTUG_GATHER, send, receive, length, root);
}

fastpath_call int memtug_allgather(struct memtug_group *group, const void *send, void *receive,
				   uint64_t length)
{
	return exchange_run(group, MEMTUG_ALLGATHER, send, receive, length, 0);
}

fastpath_call int memtug_scatter(struct memtug_group *group, const void *send, void *receive,
				 uint64_t length, int root)
{
	return exchange_run(group, MEMTUG_SCATTER, send, receive, length, root);
}

fastpath_call int memtug_alltoall(struct memtug_group *group, const void *send, void *receive,
				  uint64_t length)
{
	return exchange_run(group, MEMTUG_ALLTOALL, send, receive, length, 0);
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Pairwise exchange, for collectives that only move blocks across nodes, one fragment at a time.
 *
 * For each fragment, every node pairs once with every node, itself included. The members stage what
 * they have for the partner's members. If the partner is another node, the leaders swap all of that
 * in one message each way. Pairs are mutual, so an all-to-all in place has staged a fragment before
 * it receives the one that replaces it.
 *
 * A leader does not know the lengths of the others' uneven blocks, so each is padded to the longest.
 *
 * A scan, and a user's reduction over nodes whose ranks interleave, also run here, as an allgather
 * and a local reduction of each slice. A slice is whole elements, and is one fragment unless an
 * element from each member of a node would not fit in one message.
 */
#include <stdlib.h>

#include "coll/staging.h"
#include "coll/p2p.h"
#include "coll/abort.h"

#define GATHERED_MAX (UINT64_C(4) << 20)

/* One step, as this member sees it. */
struct pair_step {
	int partner; /* a node */
	uint64_t index; /* of the fragment */
	uint64_t length;
	uint64_t slice_start; /* of a reduction: where in the total this fragment's slice starts */
	uint64_t in_slice; /* and where in that slice the fragment does */
};

static bool is_personalized(const struct coll_task *task)
{
	return task_sends_per_rank(task) && !task->gathered;
}

static uint64_t frags_per_slice(const struct coll_task *task)
{
	return frag_count(task->slice, task->frag_size);
}

static uint64_t slice_length(const struct coll_task *task, const struct pair_step *pair)
{
	return min_u64(task->slice, task->total - pair->slice_start);
}

static struct pair_step pairwise_step(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	struct pair_step pair = {
		.partner = (int)((task->step + group->nodes - group->node) % group->nodes),
		.index = task->step / group->nodes,
	};
	uint64_t frag;

	if (!task->gathered) {
		pair.length = frag_length(task, pair.index, task->block);
		return pair;
	}
	frag = pair.index % frags_per_slice(task);
	pair.slice_start = pair.index / frags_per_slice(task) * task->slice;
	pair.in_slice = frag * task->frag_size;
	pair.length = frag_length(task, frag, slice_length(task, &pair));
	return pair;
}

static bool node_has_root(const struct coll_task *task, int node)
{
	return task->group->members[task->signature.root].node == node;
}

/* How much each member that sends has for the members of @node. */
static uint64_t staged_length(const struct coll_task *task, const struct pair_step *pair, int node)
{
	if (task_in(task, KINDS_TO_ROOT) && !node_has_root(task, node))
		return 0;
	return pair->length * (is_personalized(task) ? node_size(task->group, node) : 1);
}

static uint64_t message_length(const struct coll_task *task, const struct pair_step *pair, int from,
			       int to)
{
	int senders = task_is(task, MEMTUG_SCATTER) ? node_has_root(task, from) :
						      node_size(task->group, from);

	return senders * staged_length(task, pair, to);
}

static int plan_reduction(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	uint64_t frag_max = group->staging_size / group->max_local_size;
	uint64_t room = min_u64(frag_max, GATHERED_MAX / group->size);

	task->slice = min_u64(frag_size_within(task, max_u64(room, task->signature.width)),
			      task->total);
	task->frag_size = min_u64(task->slice, frag_max);
	task->needs_cleanup = true;
	task->gathered = aligned_alloc(CACHE_LINE, align_up(task->slice * group->size, CACHE_LINE));
	if (!task->gathered)
		return group_abort(group, fail(-ENOMEM, "no memory for a reduction"), group->rank);
	task->steps = frag_count(task->total, task->slice) * frags_per_slice(task) * group->nodes;
	task_unify_result(task);
	return 0;
}

static int pairwise_plan(struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	if (task_in(task, KINDS_REDUCING))
		return plan_reduction(task);
	task->frag_size = group->staging_size / group->max_local_size /
			  (is_personalized(task) ? group->max_local_size : 1);
	if (task->frag_size > CACHE_LINE)
		task->frag_size = align_down(task->frag_size, CACHE_LINE);
	task->steps = frag_count(task->block, task->frag_size) * group->nodes;
	return 0;
}

/* Where in the send buffer this step's fragment for @rank lies. */
static struct span frag_for(const struct coll_task *task, const struct pair_step *pair, int rank)
{
	if (task->gathered)
		return (struct span){ pair->slice_start + pair->in_slice, pair->length };
	return task_frag(task, SIDE_SEND, rank, pair->index);
}

static void stage_padded(const struct coll_task *task, const struct pair_step *pair, char *staged,
			 int rank)
{
	struct span frag = frag_for(task, pair, rank);

	if (frag.length)
		copy_bytes(staged, task->send + frag.offset, frag.length);
	memset(staged + frag.length, 0, pair->length - frag.length);
}

static void pairwise_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	struct pair_step pair = pairwise_step(task);
	uint64_t length = staged_length(task, &pair, pair.partner);
	char *staged = staging_buffer(task, group->local_rank, length);

	if (!length || !task_sends(task, group->rank))
		return;
	if (!is_personalized(task)) {
		if (!task_is(task, MEMTUG_GATHER) || group->rank != task->signature.root)
			stage_padded(task, &pair, staged, group->rank);
		return;
	}
	for (int local_rank = 0; local_rank < node_size(group, pair.partner); local_rank++) {
		int rank = node_rank(group, pair.partner, local_rank);

		if (rank != group->rank)
			stage_padded(task, &pair, staged + local_rank * pair.length, rank);
	}
}

static void pairwise_pack(const struct coll_task *task, const struct pair_step *pair)
{
	const struct memtug_group *group = task->group;
	uint64_t length = staged_length(task, pair, pair->partner);
	char *to = leader_msg_buffer(group, LEADER_MSG_OUT)->payload;

	for (int local_rank = 0; local_rank < group->local_size; local_rank++) {
		if (task_sends(task, group->locals[local_rank].rank)) {
			copy_bytes(to, staging_buffer(task, local_rank, length), length);
			to += length;
		}
	}
}

static int pairwise_lead(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	struct pair_step pair = pairwise_step(task);
	uint64_t out, in;
	int err;

	if (pair.partner == group->node)
		return 0;
	out = message_length(task, &pair, group->node, pair.partner);
	in = message_length(task, &pair, pair.partner, group->node);
	if (!out && !in)
		return 0;
	if (!task->cursor)
		pairwise_pack(task, &pair);
	err = inter_node_exchange(task, pair.partner, out, in);
	if (!err)
		copy_bytes(result_buffer(group, in),
			   leader_msg_buffer(group, LEADER_MSG_IN)->payload, in);
	return err;
}

/* Where the fragment is that a member of the partner node has for this one. */
static const char *pairwise_source(const struct coll_task *task, const struct pair_step *pair,
				   int local_rank)
{
	const struct memtug_group *group = task->group;
	uint64_t staged = staged_length(task, pair, group->node);
	uint64_t mine = is_personalized(task) ? group->local_rank * pair->length : 0;

	if (pair->partner != group->node)
		return result_buffer(group,
				     message_length(task, pair, pair->partner, group->node)) +
		       (task_is(task, MEMTUG_SCATTER) ? 0 : local_rank * staged) + mine;
	if (local_rank == group->local_rank)
		return task->send + frag_for(task, pair, group->rank).offset;
	return staging_buffer(task, local_rank, staged) + mine;
}

static void pairwise_receive(const struct coll_task *task, const struct pair_step *pair,
			     int local_rank)
{
	int rank = node_rank(task->group, pair->partner, local_rank);
	struct span frag = task_frag(task, SIDE_RECEIVE, rank, pair->index);

	if (task->gathered)
		copy_bytes(task->gathered + rank * task->slice + pair->in_slice,
			   pairwise_source(task, pair, local_rank), pair->length);
	else if (frag.length && task_sends(task, rank))
		copy_to_receive(task, frag.offset, pairwise_source(task, pair, local_rank),
				frag.length);
}

static int pairwise_copy_out(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	struct pair_step pair = pairwise_step(task);
	int count = node_size(group, pair.partner);

	if (!pair.length || !task_receives(task, group->rank))
		return 0;
	for (int i = 0; i < count; i++)
		pairwise_receive(task, &pair, (group->local_rank + i) % count);
	if (task->gathered && (task->step + 1) % (frags_per_slice(task) * group->nodes) == 0) {
		for (int rank = 0; rank < group->size; rank++)
			group->inputs[rank] = task->gathered + rank * task->slice;
		reduce_into_receive(task, pair.slice_start, slice_length(task, &pair));
	}
	return 0;
}

const struct coll_algorithm coll_pairwise = { pairwise_plan, pairwise_copy_in, pairwise_lead,
					      pairwise_copy_out };

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Pairwise exchange, for collectives that only move blocks, one fragment of each at a time.
 *
 * For each fragment, every node pairs once with every node, itself included. The members stage what
 * they have for the partner's members. If the partner is another node, the leaders swap all of that
 * in one message each way. Pairs are mutual, so an all-to-all in place has staged a fragment before
 * it receives the one that replaces it.
 *
 * A user's reduction over nodes whose ranks interleave also runs here, as an allgather and a local
 * reduction.
 */
#include <stdlib.h>

#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"

#define MAPPED_ROUND (UINT64_C(4) << 20) /* bounds what one progress call copies */
#define GATHERED_MAX (UINT64_C(4) << 20)

/* One step, as this member sees it. */
struct pair_step {
	int partner; /* a node */
	uint64_t offset;
	uint64_t length;
};

static bool is_personalized(const struct coll_task *task)
{
	return task_sends_per_rank(task) && !task->gathered;
}

static uint64_t pairwise_extent(const struct coll_task *task)
{
	return task->gathered ? task->total : task->block;
}

static struct pair_step pairwise_step(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	uint64_t index = task->step / group->nodes;

	return (struct pair_step){
		.partner = (int)((task->step + group->nodes - group->node) % group->nodes),
		.offset = index * task->frag_size,
		.length = frag_length(task, index, pairwise_extent(task)),
	};
}

static bool node_has_root(const struct coll_task *task, int node)
{
	return task->group->members[task->signature.root].node == node;
}

/* How much each member that sends has for the members of @node. */
static uint64_t staged_length(const struct coll_task *task, const struct pair_step *pair, int node)
{
	if ((task_is(task, MEMTUG_GATHER) || task_is(task, MEMTUG_REDUCE)) &&
	    !node_has_root(task, node))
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

static bool is_all_mapped(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	for (int rank = 0; task->mapped && rank < group->size; rank++)
		if (task_sends(task, rank) && !group->locals[rank].zcopy[SIDE_SEND].buffer)
			return false;
	return task->mapped;
}

static int plan_reduction(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	uint64_t room = min_u64(group->staging_size / group->max_local_size,
				GATHERED_MAX / group->size);

	task->frag_size = min_u64(frag_size_within(task, max_u64(room, task->signature.width)),
				  task->total);
	task->needs_cleanup = true;
	task->gathered = aligned_alloc(CACHE_LINE,
				       align_up(task->frag_size * group->size, CACHE_LINE));
	if (!task->gathered)
		return group_abort(group, fail(-ENOMEM, "no memory for a reduction"), group->rank);
	task->steps = frag_count(task->total, task->frag_size) * group->nodes;
	task_unify_result(task);
	return 0;
}

/*
 * Readers wait for the first fragment, and each fragment costs a round, which is worth a copy of
 * about 4 KiB. The sum is least at the geometric mean of that and the block.
 */
static uint64_t pipeline_frag_size(uint64_t block)
{
	return UINT64_C(64) << (64 - __builtin_clzll(block | 4096)) / 2;
}

static int pairwise_plan(struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	if (kind_reduces(task->signature.kind))
		return plan_reduction(task);
	task->frag_size = group->staging_size / (is_personalized(task) ? group->max_local_size : 1);
	if (group->nodes > 1)
		task->frag_size /= group->max_local_size;
	else if (is_all_mapped(task))
		task->frag_size =
			max_u64(task->frag_size,
				MAPPED_ROUND / (task_receives_per_rank(task) ? group->size : 1));
	else if (!group->oversubscribed)
		task->frag_size = min_u64(task->frag_size, pipeline_frag_size(task->block));
	if (task->frag_size > CACHE_LINE)
		task->frag_size = align_down(task->frag_size, CACHE_LINE);
	if (!is_all_mapped(task))
		staging_tune_begin(task);
	/* One more round says that nobody reads the inputs now. */
	task->steps = frag_count(task->block, task->frag_size) * group->nodes + task->mapped;
	return 0;
}

static void pairwise_copy_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	struct pair_step pair = pairwise_step(task);
	uint64_t length = staged_length(task, &pair, pair.partner);
	char *staged = staging_buffer(group, group->local_rank, length);

	if (!length || task->exported[SIDE_SEND] || !task_sends(task, group->rank))
		return;
	if (!is_personalized(task)) {
		if (!task_is(task, MEMTUG_GATHER) || group->rank != task->signature.root)
			task_stage(task, staged, task->send + pair.offset, length);
		return;
	}
	for (int local_rank = 0; local_rank < node_size(group, pair.partner); local_rank++) {
		int rank = node_rank(group, pair.partner, local_rank);

		if (rank != group->rank)
			task_stage(task, staged + local_rank * pair.length,
				   task->send + rank * task->block + pair.offset, pair.length);
	}
}

static void pairwise_pack(const struct coll_task *task, const struct pair_step *pair)
{
	const struct memtug_group *group = task->group;
	uint64_t length = staged_length(task, pair, pair->partner);
	char *to = leader_msg_buffer(group, LEADER_MSG_OUT)->payload;

	for (int local_rank = 0; local_rank < group->local_size; local_rank++) {
		if (task_sends(task, group->locals[local_rank].rank)) {
			memcpy(to, staging_buffer(group, local_rank, length), length);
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
		memcpy(result_buffer(group, in), leader_msg_buffer(group, LEADER_MSG_IN)->payload,
		       in);
	return err;
}

/* Where the fragment is that a member of the partner node has for this one. */
static const char *pairwise_source(const struct coll_task *task, const struct pair_step *pair,
				   int local_rank)
{
	const struct memtug_group *group = task->group;
	uint64_t staged = staged_length(task, pair, group->node);
	uint64_t mine = is_personalized(task) ? group->local_rank * pair->length : 0;
	const char *input;

	if (pair->partner != group->node)
		return result_buffer(group,
				     message_length(task, pair, pair->partner, group->node)) +
		       (task_is(task, MEMTUG_SCATTER) ? 0 : local_rank * staged) + mine;
	input = local_rank == group->local_rank ? task->send :
						  group->locals[local_rank].zcopy[SIDE_SEND].buffer;
	if (input)
		return input + (is_personalized(task) ? group->rank * task->block : 0) +
		       pair->offset;
	return staging_buffer(group, local_rank, staged) + mine;
}

static char *pairwise_destination(const struct coll_task *task, const struct pair_step *pair,
				  int rank)
{
	if (task->gathered)
		return task->gathered + rank * task->frag_size;
	return task->receive + (task_receives_per_rank(task) ? rank * task->block : 0) +
	       pair->offset;
}

static int pairwise_copy_out(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	struct pair_step pair = pairwise_step(task);
	int count = node_size(group, pair.partner);

	if (!pair.length || !task_receives(task, group->rank))
		return 0;
	for (int i = 0; i < count; i++) {
		int local_rank = (group->local_rank + i) % count,
		    rank = node_rank(group, pair.partner, local_rank);
		char *to = pairwise_destination(task, &pair, rank);
		const char *from = task_sends(task, rank) ?
					   pairwise_source(task, &pair, local_rank) :
					   to;

		if (from != to)
			memcpy(to, from, pair.length);
	}
	if (task->gathered && (task->step + 1) % group->nodes == 0) {
		for (int rank = 0; rank < group->size; rank++)
			group->inputs[rank] = pairwise_destination(task, &pair, rank);
		reduce_into_receive(task, group->size, pair.offset, pair.length);
	}
	return 0;
}

const struct coll_algorithm coll_pairwise = { pairwise_plan, pairwise_copy_in, pairwise_lead,
					      pairwise_copy_out };

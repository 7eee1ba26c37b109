// SPDX-License-Identifier: BSD-2-Clause
/* Selecting a task's algorithm, from nothing but what all members of the group know alike. */
#include "coll/flag.h"
#include "coll/task.h"
#include "mem/copy.h"

/* A reduction of up to this much from all members together is not worth dividing among them. */
#define REDUCE_FLAT_MAX (UINT64_C(8) << 10)

/* Two members that swap slots move no more lines in a flat allreduce, and save a round. */
#define REDUCE_FLAT_PAIR_MAX (UINT64_C(16) << 10)

int task_set_algorithm(struct coll_task *task, const struct coll_algorithm *algorithm,
		       const struct coll_algorithm *next_algorithm)
{
	task->algorithm = algorithm;
	task->next_algorithm = next_algorithm;
	task->step = 0;
	task->staged = UINT64_MAX;
	task->swaps = false;
	return algorithm->plan(task);
}

static int select_inter_node(struct coll_task *task)
{
	/* Combining each node's members first would change the order of the operands. */
	bool reorders = task_in(task, KINDS_SCANNING) ||
			(task->signature.reduction == MEMTUG_USER && task->group->interleaved);

	if (task_is(task, MEMTUG_BROADCAST) || (task_in(task, KINDS_REDUCING) && !reorders))
		return task_set_algorithm(task, &coll_reduce_flat, NULL);
	return task_set_algorithm(task, &coll_sync, &coll_pairwise);
}

static uint64_t reduce_flat_max(const struct memtug_group *group, unsigned int kind)
{
	if (kind_in(kind, KINDS_SCANNING))
		return UINT64_MAX;
	if (kind == MEMTUG_ALLREDUCE && group->swaps_slots && group->size == 2)
		return min_u64(REDUCE_FLAT_PAIR_MAX, group->staging_size / 2);
	/* Sliced, it takes only one round too. */
	if (kind == MEMTUG_REDUCE_SCATTER && !group->tree)
		return 0;
	return max_u64(REDUCE_FLAT_MAX / group->size, FLAG_PAYLOAD);
}

void group_set_thresholds(struct memtug_group *group)
{
	uint64_t setting = group->endpoint->config.streaming_threshold;

	group->streaming_from = setting == UINT64_MAX ? setting :
							min_u64(setting, copy_cache_size());
	for (unsigned int kind = 0; kind < EVEN_KINDS; kind++)
		group->flat_max[kind] = reduce_flat_max(group, kind);
}

static bool prefers_flat(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	/* A tree's release carries this much, so no line has more readers than a parent has children. */
	if (!task_in(task, KINDS_REDUCING))
		return task_is(task, MEMTUG_BROADCAST) && group->tree &&
		       task->total <= FLAG_PAYLOAD;
	return task->total <= group->flat_max[task->signature.kind] ||
	       (uint64_t)task->signature.width * group->size > group->staging_size;
}

static int select_by_kind(struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	if (!task->block)
		return task_set_algorithm(task, &coll_sync, NULL);
	if (group->nodes > 1)
		return select_inter_node(task);
	if (prefers_flat(task))
		return task_set_algorithm(task, &coll_reduce_flat, NULL);
	task->may_map = task->total >= group->map_threshold && group->size > 1;
	return task_set_algorithm(
		task, task_in(task, KINDS_REDUCING) ? &coll_reduce_sliced : &coll_exchange, NULL);
}

static const struct coll_algorithm after_survey = { .plan = select_by_kind };

int task_select_algorithm(struct coll_task *task)
{
	int err;

	task->signature.history = task->group->history;
	if (unlikely(task->uneven)) {
		err = task_set_algorithm(task, &coll_survey, NULL);
		task->next_algorithm = &after_survey;
		return err;
	}
	err = select_by_kind(task);
	task->eager = task_is_eager(task);
	return err;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whether a long collective fills its staging buffers through the cache, or with non-temporal
 * stores.
 *
 * A staging buffer is in its readers' caches when it is next filled. Between cores that share a
 * cache that costs little. Between others, taking each line back costs twice as much as going
 * through memory. The topology does not tell which it is, since a virtual machine's CPUs move. So
 * each member times the collectives that it runs anyway. The readers need not know what it chooses.
 */
#include "coll/task.h"

#define TIMED_FROM (UINT64_C(16) << 10)
#define RETRY_PERIOD 32

static struct autotune *task_tuner(const struct coll_task *task)
{
	return autotune_for_size(&task->group->tuners[task->signature.kind], task->total);
}

void staging_tune_begin(struct coll_task *task)
{
	if (task->total < TIMED_FROM || task->group->oversubscribed || task->group->nodes > 1)
		return;
	task->needs_cleanup = true;
	task->non_temporal = autotune_choose(task_tuner(task), RETRY_PERIOD);
	task->timed_from = clock_now();
}

void staging_tune_end(struct coll_task *task)
{
	if (task->timed_from)
		autotune_record(task_tuner(task), task->non_temporal, task->total,
				clock_now() - task->timed_from);
}

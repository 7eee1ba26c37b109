// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whether a collective stages its data through the cache, or with non-temporal stores.
 *
 * A staging buffer is in its readers' caches when it is next filled. Between cores that share a
 * cache that costs little. Between others, taking each line back costs twice as much as going
 * through memory. The topology does not tell which it is, since a virtual machine's CPUs move. So
 * each member times the collectives that it runs anyway. The readers need not know what it chooses.
 *
 * A short collective pays for the one before: that decides where its lines are, and when the others
 * arrive. So each way is kept for a run of collectives, and only the last is timed.
 */
#include "coll/task.h"

#define RETRY_PERIOD 32
#define RUN_LENGTH 6
#define RUN_OF_ONE_FROM (UINT64_C(512) << 10)

static struct staging_tuner *task_tuner(const struct coll_task *task)
{
	uint64_t size = 63 - __builtin_clzll(task->total / STAGING_TUNED_FROM);

	return &task->group->tuners[task->signature.kind][min_u64(size, STAGING_TUNED_SIZES - 1)];
}

void staging_tune_choose(struct coll_task *task)
{
	struct staging_tuner *tuner = task_tuner(task);

	if (task->group->oversubscribed)
		return;
	if (!tuner->left) {
		tuner->non_temporal = autotune_choose(&tuner->costs, RETRY_PERIOD);
		tuner->left = task->total < RUN_OF_ONE_FROM ? RUN_LENGTH : 1;
	}
	task->non_temporal = tuner->non_temporal;
	if (--tuner->left)
		return;
	task->needs_cleanup = true;
	task->timed_from = clock_now();
}

void staging_tune_end(struct coll_task *task)
{
	if (task->timed_from)
		autotune_record(&task_tuner(task)->costs, task->non_temporal, task->total,
				clock_now() - task->timed_from);
}

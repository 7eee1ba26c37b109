// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whether a long collective fills its outboxes through the cache, or with non-temporal stores.
 *
 * An outbox is in its readers' caches when it is next filled. Between cores that share a cache that
 * costs little. Between others, taking each line back costs twice as much as going through memory.
 * The topology does not tell which it is, since a virtual machine's CPUs move. So each member times
 * the collectives that it runs anyway. The readers need not know what it chooses.
 */
#include "coll/task.h"

#define TIMED_FROM (UINT64_C(16) << 10)
#define RETRY_PERIOD 32

static struct autotune *tuner_of(const struct call *call)
{
	return autotune_for_size(&call->group->gauges[call->signature.kind], call->total);
}

void pace_begin(struct call *call)
{
	if (call->total < TIMED_FROM || call->group->crowded || call->group->nodes > 1)
		return;
	call->lengthy = true;
	call->streams = autotune_choose(tuner_of(call), RETRY_PERIOD);
	call->timed_from = clock_now();
}

void pace_end(struct call *call)
{
	if (call->timed_from)
		autotune_record(tuner_of(call), call->streams, call->total,
				clock_now() - call->timed_from);
}

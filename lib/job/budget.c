// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps the shared-memory pools of a node's ranks within job_memory.
 *
 * An endpoint's defaults suit a few ranks. With hundreds, a burst to every peer would have each
 * take all its fast boxes and fragments. Every connection needs its lane, so lanes are deducted
 * from a rank's share first.
 */
#include "core/endpoint.h"
#include "job/join.h"
#include "util/system.h"

#define OTHER_PAGES 4 /* the doorbell, the ends of the pools, and part of the address table */

/* Whatever the share: a box for the busiest peer, and enough fragments to keep a pipeline going. */
#define BOXES_MIN 1
#define BOX_SIZE_MIN (64 << 10)
#define FRAGMENTS_MIN 4

#define BOXES_WANTED 4 /* boxes get smaller before they get fewer than this */

static void budget_shrink_fast_boxes(struct config *config, struct slots *pool, uint64_t bytes)
{
	if (!config_is_default(config, &config->fast_box_size) || pool->made)
		return;
	while (config->fast_box_size > max_u64(bytes / BOXES_WANTED, BOX_SIZE_MIN))
		config->fast_box_size /= 2;
	pool->stride = config->fast_box_size;
}

/* Returns the most that the pool can now take. A cap that the user has chosen stays. */
static uint64_t budget_limit_pool(struct config *config, uint64_t *setting, struct slots *pool,
				  uint64_t bytes, uint32_t min_count)
{
	if (config_is_default(config, setting)) {
		pool->cap = min_u64(pool->cap,
				    max_u64(bytes / pool->stride, max_u64(min_count, pool->made)));
		*setting = pool->cap;
	}
	return pool->cap * pool->stride;
}

void budget_apply(struct memtug_endpoint *endpoint, int local_ranks)
{
	struct config *config = &endpoint->config;
	struct link_host *host = &endpoint->host;
	uint64_t left = config->job_memory / local_ranks;

	guard_endpoint(endpoint);
	left -= min_u64(left, local_ranks * host->lanes.stride + OTHER_PAGES * page_size());
	budget_shrink_fast_boxes(config, &host->boxes, left / 3);
	left -= min_u64(left, budget_limit_pool(config, &config->fast_box_count, &host->boxes,
						left / 3, BOXES_MIN));
	budget_limit_pool(config, &config->max_fragments, &host->fragments, left, FRAGMENTS_MIN);
}

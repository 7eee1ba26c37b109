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

static void budget_shrink_fast_boxes(struct config *config, uint64_t bytes)
{
	if (!config_is_default(config, &config->fast_box_size))
		return;
	while (config->fast_box_size > max_u64(bytes / BOXES_WANTED, BOX_SIZE_MIN))
		config->fast_box_size /= 2;
}

/* Returns the most that the pool can now take. A cap that the user has chosen stays. */
static uint64_t budget_limit_pool(struct config *config, uint64_t *count, uint64_t size,
				  uint64_t bytes, uint32_t min_count)
{
	if (config_is_default(config, count))
		*count = min_u64(*count, max_u64(bytes / size, min_count));
	return *count * size;
}

void budget_apply(struct memtug_endpoint *endpoint, int local_ranks)
{
	struct config *config = &endpoint->config;
	uint64_t left = config->job_memory / local_ranks;

	guard_own_endpoint(endpoint);
	left -= min_u64(left, local_ranks * sizeof(struct lane) + OTHER_PAGES * page_size());
	budget_shrink_fast_boxes(config, left / 3);
	left -= min_u64(left, budget_limit_pool(config, &config->fast_box_count,
						config->fast_box_size, left / 3, BOXES_MIN));
	budget_limit_pool(config, &config->max_fragments, fragment_size(config), left,
			  FRAGMENTS_MIN);
	endpoint->host.fragments.cap = max_u64(config->max_fragments,
					       endpoint->host.fragments.used);
}

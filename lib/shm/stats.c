// SPDX-License-Identifier: BSD-2-Clause
/* An endpoint's counters, on the side that writes them. */

#include "util/release.h"
#include "shm/stats.h"

static struct stats_head *head_of(const struct stats *stats)
{
	return (struct stats_head *)stats->segment.base;
}

int stats_create(struct stats *stats, uint64_t endpoint, uint32_t peers)
{
	uint64_t size = sizeof(struct stats_head);
	struct stats_head *head;
	int err;

	err = slots_init(&stats->rows, &stats->segment, &size, sizeof(struct stats_row), peers + 1);
	if (!err)
		err = segment_create(&stats->segment, STATS_NAME, size, 0);
	if (!err)
		err = slots_get(&stats->rows);
	if (err)
		return err;
	head = head_of(stats);
	head->endpoint = endpoint;
	atomic_store_explicit(&head->rows, 1, memory_order_relaxed);
	atomic_store_explicit(&head->release, RELEASE, memory_order_release);
	return 0;
}

void stats_destroy(struct stats *stats)
{
	segment_destroy(&stats->segment);
	slots_destroy(&stats->rows);
}

struct stats_row *stats_row_get(struct stats *stats, uint64_t peer)
{
	int slot = peer ? slots_get(&stats->rows) : -1;
	struct stats_row *row = slots_address(&stats->rows, slot < 0 ? 0 : slot);

	if (slot < 0)
		return row;
	/* All of it is written, since a monitor reads no page that has yet to be. */
	*row = (struct stats_row){ .peer = peer };
	atomic_store_explicit(&head_of(stats)->rows, stats->rows.made, memory_order_release);
	return row;
}

void stats_row_put(struct stats *stats, struct stats_row *row)
{
	struct stats_row *rest = slots_address(&stats->rows, 0);
	struct stats_head *head = head_of(stats);

	if (row == rest)
		return;
	atomic_fetch_add(&head->sequence, 1);
	atomic_thread_fence(memory_order_release);
	for (int path = 0; path < STATS_PATHS; path++) {
		rest->bytes[path][STATS_IN] += row->bytes[path][STATS_IN];
		rest->bytes[path][STATS_OUT] += row->bytes[path][STATS_OUT];
	}
	*row = (struct stats_row){ 0 };
	atomic_fetch_add(&head->sequence, 1);
	slots_put(&stats->rows, row - rest);
}

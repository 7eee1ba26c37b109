// SPDX-License-Identifier: BSD-2-Clause
/* What a link publishes about itself, away from the paths that move data. */
#include "link/stats.h"

void link_count_open(struct link *link, uint64_t id)
{
	link->row = stats_row_get(&link->host->stats, id);
	link->counted[STATS_IN] = FIRST_POSITION;
	link->counted[STATS_OUT] = FIRST_POSITION;
}

void link_count_rings(struct link *link)
{
	if (link->lane)
		link_count_ring(link, STATS_OUT, link->tx.head);
	if (link->peer_lane && !link->rx_closed)
		link_count_ring(link, STATS_IN, link->rx.tail);
}

uint32_t link_flags(const struct link *link)
{
	return (link->hello_sent && link->hello_received && !link->error ? MEMTUG_PEER_CONNECTED :
									   0) |
	       (link->fast_below ? MEMTUG_PEER_FAST_SEND : 0) |
	       (link->rx_fast ? MEMTUG_PEER_FAST_RECEIVE : 0);
}

void link_host_count(struct link_host *host)
{
	list_for_each(node, &host->all) {
		struct link *link = container_of(node, struct link, all);

		link_count_rings(link);
		link_publish_flags(link);
	}
}

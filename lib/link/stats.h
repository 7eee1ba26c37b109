/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Counting a link's traffic in its row of the endpoint's stats.
 *
 * Cost rule: the fast paths count nothing. The ring's position says how much has passed. It is looked
 * at by the other paths, when credit is returned or taken, and once a second.
 */
#ifndef LINK_STATS_H
#define LINK_STATS_H

#include "link/link.h"

static inline void link_count(struct link *link, int path, enum stats_direction direction,
			      uint64_t bytes)
{
	link->row->bytes[path][direction] += bytes;
}

static inline void link_count_ring(struct link *link, enum stats_direction direction,
				   uint32_t position)
{
	link_count(link, MEMTUG_PATH_COPY, direction,
		   (uint64_t)(position - link->counted[direction]) * RING_CELL);
	link->counted[direction] = position;
}

/* Leaves out the cells of a pad, which carry nothing. */
static inline void link_count_skip(struct link *link, enum stats_direction direction,
				   uint32_t cells)
{
	link->counted[direction] += cells;
}

void link_count_open(struct link *link, uint64_t id);

/* Catches up with both rings, if the link has them. */
void link_count_rings(struct link *link);

/* Once a second: brings every row up to date. */
void link_host_count(struct link_host *host);

/* MEMTUG_PEER_* */
uint32_t link_flags(const struct link *link);

static inline void link_publish_flags(struct link *link)
{
	link->row->flags = link_flags(link);
}

#endif

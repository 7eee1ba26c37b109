/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The file that a job's ranks on one node share. Any change here needs a new release.
 *
 *   header | a head for each rank | a row of lanes for each rank | each rank's pools
 *
 * Row N holds what rank N writes, with a lane for each reader. The pools follow in the order in
 * which their ranks joined, since each rank's settings give their size. Only what is used has memory.
 */
#ifndef LINK_NODE_WIRE_H
#define LINK_NODE_WIRE_H

#include "link/wire.h"
#include "shm/doorbell.h"

struct node_header {
	_Alignas(2 * CACHE_LINE) uint64_t key; /* known to these ranks alone */
	_Atomic uint64_t end; /* where the next pools go */
	_Atomic uint64_t swept; /* the coarse time at which some rank last looked for deaths */
};

/* Each has the shape of a doorbell, with a bit for each rank. */
enum rank_bitmap {
	RANK_BELL, /* the endpoint's doorbell, whose bits for ranks start at BELL_FIRST_LANE */
	RANK_CHANGES, /* a doorbell for ranks that have opened a lane, closed it or gone */
	RANK_WATCHERS, /* those that have had a link to this one */
	RANK_CLOSED, /* those to which this one has closed its lane */
	RANK_REFUSED, /* those of them that it could not serve, for @error */
	RANK_BITMAPS,
};

enum rank_state {
	RANK_JOINING,
	RANK_JOINED, /* @pid and @pid_namespace are set */
	RANK_GONE,
	RANK_ANNOUNCED, /* all its watchers have been told */
};

struct rank_head {
	struct sleep_state sleep;
	_Atomic uint32_t woken; /* the state in which it was last sent a wake-up */
	_Atomic uint32_t state;
	_Atomic uint64_t alive; /* the coarse time at which it last looked at its sockets */
	uint64_t pid_namespace;
	int32_t pid;
	_Atomic int32_t error;

	_Alignas(2 * CACHE_LINE) char bitmaps[];
};

/* Sizes and offsets in bytes. */
struct node_layout {
	uint64_t page;
	uint64_t bitmap;
	uint64_t head;
	uint64_t row;
	uint64_t first_row;
	uint64_t first_pools;
};

static inline uint64_t head_offset(const struct node_layout *layout, int rank)
{
	return sizeof(struct node_header) + rank * layout->head;
}

static inline uint64_t lane_offset(const struct node_layout *layout, int writer, int reader)
{
	return layout->first_row + writer * layout->row + reader * sizeof(struct lane);
}

static inline struct node_layout node_layout(int ranks, uint64_t page)
{
	struct node_layout layout = {
		.page = page,
		.bitmap = align_up(doorbell_size(BELL_FIRST_LANE + ranks), CACHE_LINE),
		.row = align_up(ranks * sizeof(struct lane), page),
	};

	layout.head = align_up(sizeof(struct rank_head) + RANK_BITMAPS * layout.bitmap,
			       _Alignof(struct rank_head));
	layout.first_row = align_up(head_offset(&layout, ranks), page);
	layout.first_pools = lane_offset(&layout, ranks, 0);
	return layout;
}

#endif

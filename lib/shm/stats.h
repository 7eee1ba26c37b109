/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's counters, in a segment that no peer maps. A monitor finds it by its name among the
 * process's descriptors in /proc, so the kernel decides who may look, and it goes with the process.
 *
 * Only the endpoint writes, with plain stores. Nothing here is secret. A monitor reads only
 * its own release. So that it can tell another, the name and the first word must not change.
 */
#ifndef SHM_STATS_H
#define SHM_STATS_H

#include <memtug.h>
#include <stdatomic.h>

#include "shm/slots.h"

#define STATS_NAME "memtug-tally"

/* There is a column for each enum memtug_path, and this one. */
#define STATS_CONDUIT 4
#define STATS_PATHS 5

/* The same as a bool "write". */
enum stats_direction {
	STATS_IN,
	STATS_OUT,
};

/* The rows follow it. The first sums the peers that have no row, and is the only one with no id. */
struct stats_head {
	_Atomic uint32_t release; /* 0 until the rest is there */
	uint64_t endpoint;
	_Atomic uint32_t rows; /* those in use are among the first so many */
	_Atomic uint32_t sequence; /* odd while counts are moving from one row to another */
	uint64_t reserved[5];
};

struct stats_row {
	uint64_t peer;
	uint64_t flags; /* MEMTUG_PEER_* */
	uint64_t bytes[STATS_PATHS][2]; /* by enum stats_direction */
};

_Static_assert(MEMTUG_PATH_COPY + 1 == STATS_CONDUIT, "each path has a column");

struct stats {
	struct segment segment;
	struct slots rows;
};

int stats_create(struct stats *stats, uint64_t endpoint, uint32_t peers);
void stats_destroy(struct stats *stats);

/* Never fails: the first row serves a peer that can have no other. Release with stats_row_put(). */
struct stats_row *stats_row_get(struct stats *stats, uint64_t peer);
void stats_row_put(struct stats *stats, struct stats_row *row);

#endif

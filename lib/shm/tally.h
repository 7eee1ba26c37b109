/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's counters, in a segment that no peer maps. A monitor finds it by its name among the
 * process's descriptors in /proc, so the kernel decides who may look, and it goes with the process.
 *
 * Only the endpoint writes, with plain stores. Nothing here is secret. Monitors and programs come
 * from different releases: a row may grow at its end, and any other change needs a new version.
 */
#ifndef SHM_TALLY_H
#define SHM_TALLY_H

#include <memtug.h>
#include <stdatomic.h>

#include "shm/slots.h"

#define TALLY_NAME "memtug-tally"
#define TALLY_VERSION 1

/* The ways are those of enum memtug_path, and this one. */
#define TALLY_CONDUIT 4
#define TALLY_WAYS 5

/* The same as a bool "write". */
enum tally_direction {
	TALLY_IN,
	TALLY_OUT,
};

/* The rows follow it. The first sums the peers that have no row, and is the only one with no id. */
struct tally_head {
	_Atomic uint32_t version; /* 0 until the rest is there */
	uint32_t row_size;
	uint64_t endpoint;
	_Atomic uint32_t rows; /* those in use are among the first so many */
	_Atomic uint32_t sequence; /* odd while counts are moving from one row to another */
	uint64_t reserved[5];
};

struct tally_row {
	uint64_t peer;
	uint64_t flags; /* MEMTUG_PEER_* */
	uint64_t bytes[TALLY_WAYS][2]; /* by enum tally_direction */
};

_Static_assert(sizeof(struct tally_head) == 64 && sizeof(struct tally_row) == 96, "version 1");
_Static_assert(MEMTUG_PATH_COPY + 1 == TALLY_CONDUIT, "a new path needs a place at the row's end");

struct tally {
	struct segment segment;
	struct slots rows;
};

int tally_create(struct tally *tally, uint64_t endpoint, uint32_t peers);
void tally_destroy(struct tally *tally);

/* Never fails: the first row serves a peer that can have no other. Release with tally_drop(). */
struct tally_row *tally_take(struct tally *tally, uint64_t peer);
void tally_drop(struct tally *tally, struct tally_row *row);

#endif

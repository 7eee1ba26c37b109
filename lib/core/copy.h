/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which kind of store to use for data that a peer will read.
 *
 * A plain store has to take its line from the peer's cache, and the peer has to take it back. Where
 * two CPUs share no cache, that is up to four times slower than going through memory with
 * non-temporal stores. Where they share one, it is faster. Processes move, and a virtual machine hides
 * where they are. So the writer times some of the copies that it makes anyway.
 */
#ifndef CORE_COPY_H
#define CORE_COPY_H

#include "util/util.h"

/* A shorter copy is too quick to time, and gains too little. */
#define STORES_MIN 2048

/* For one peer and one kind of destination. All zeroes knows nothing. */
struct stores {
	uint32_t cost[2]; /* nanoseconds a MiB, indexed by "streaming" */
	uint32_t turns;
	bool streaming;
};

struct stores_trial {
	uint64_t start; /* 0 if this copy is not timed */
	bool streaming;
};

/* These two go around a copy. */
struct stores_trial stores_begin(struct stores *stores);
void stores_end(struct stores *stores, struct stores_trial trial, uint64_t length);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* Another process, which holds a cookie and a writable mapping, and uses them when asked to. */
#ifndef SELFTESTS_MODULE_PEER_H
#define SELFTESTS_MODULE_PEER_H

#include "child.h"

enum access {
	GETS,
	PUTS,
	LOADS,
	STORES
};

struct peer {
	struct child child;
	struct errand *errand;
};

/* Do this before making the memory, which the fork would otherwise share with the peer. */
void peer_start(struct peer *peer);

/* Give the peer a region, of which it maps the first @len bytes. */
void peer_hold(const struct peer *peer, uint64_t cookie, size_t len);

/*
 * Have the peer read or write the bytes of a pattern that belong at @offset. Returns 0, a copy's
 * -errno, the signal that a load or store raised, or -EILSEQ if it read something else.
 */
int peer_does(const struct peer *peer, enum access access, size_t offset, size_t len,
	      uint64_t seed);

/* The same in two halves, for an access that may block. */
void peer_begin(const struct peer *peer, enum access access, size_t offset, size_t len,
		uint64_t seed);
int peer_finish(const struct peer *peer);

#endif

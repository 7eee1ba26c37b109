/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers must run the same release, so nothing that they exchange is negotiated.
 *
 * Whatever first crosses between two processes carries RELEASE, in a place that never moves, and
 * its reader checks that before anything else. A patch level is not a release: it must not change
 * what peers exchange.
 */
#ifndef UTIL_RELEASE_H
#define UTIL_RELEASE_H

#include "util/error.h"

/* Releases are counted from 1, which is memtug 1.0. */
#define RELEASE (MEMTUG_VERSION_MINOR + 1)

_Static_assert(MEMTUG_VERSION_MAJOR == 1 && RELEASE <= UINT8_MAX, "an address has one byte for it");

/*
 * Returns 0 if @release is this one, and otherwise -EPROTONOSUPPORT with an error text that names
 * both. @what is the subject of that text, such as "the address" or "rank 3".
 */
static inline int release_check(uint32_t release, const char *what)
{
	if (release == RELEASE)
		return 0;
	if (!release)
		return fail(-EPROTONOSUPPORT, "%s names no release of memtug", what);
	return fail(-EPROTONOSUPPORT, "%s is from memtug 1.%u, and this is memtug 1.%u: %s", what,
		    release - 1, RELEASE - 1, "both sides must run the same release");
}

#endif

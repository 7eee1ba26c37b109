/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Honest use of the public interface by either side.
 *
 * Each buffer is freed the moment its operation ends, so AddressSanitizer sees any later access.
 */
#ifndef SELFTESTS_TRAFFIC_H
#define SELFTESTS_TRAFFIC_H

#include "pair.h"

/* Makes one call on @side, as the input says. */
void traffic_step(struct side *side);

/* Starts a get, a put or an atomic on @remote. */
void traffic_transfer(struct side *side, struct memtug_remote *remote);

/* The rogue sends a record of any kind, which may name the victim's requests and its region. */
void traffic_forge(void);

/* Ends an input: the rogue goes, and that must end every operation that involved it. */
void traffic_end(void);

#endif

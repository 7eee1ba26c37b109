/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fragments: buffers in the sender's segment for payloads that are too long for a ring.
 *
 * A peer frees them just by returning credit, so it cannot damage the pool. The credits setting
 * caps how many one peer can have, so that a slow one cannot take them all.
 */
#ifndef LINK_FRAGMENT_H
#define LINK_FRAGMENT_H

#include "link/link.h"

/* Returns a slot, or NO_SLOT. */
int fragment_get(struct link *link);

/* Whether a peer that has none could get one. */
bool fragment_available(struct link_host *host);

/* Keeps @slot in use until the peer has read everything written so far. */
void fragment_sent(struct link *link, int slot);

/* Takes back those that the peer's credit covers. */
void fragment_reclaim(struct link *link);

/* Takes back every fragment of a peer that has gone. */
void fragment_release_all(struct link *link);

#endif

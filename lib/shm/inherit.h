/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Giving a forked child its own copy of the segments that hold the program's data.
 *
 * A child would otherwise share them, so that its writes changed its parent's data, and its parent's
 * frees zeroed its own. The copy is made just before the fork, since the parent runs on at once
 * afterwards. A child that is made without fork handlers still shares them.
 */
#ifndef SHM_INHERIT_H
#define SHM_INHERIT_H

#include "shm/segment.h"

/* @segment must stay where it is until it is removed, and its mapping moves under fork_lock(). */
void inherit_add(struct segment *segment);

/* Does nothing unless it was added. */
void inherit_remove(struct segment *segment);

#endif

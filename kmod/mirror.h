/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Faults in a mapping of a live region.
 */
#ifndef MEMTUG_MIRROR_H
#define MEMTUG_MIRROR_H

#include "window.h"

vm_fault_t memtug_mirror_fault(struct memtug_fill *fill, unsigned int flags);
bool memtug_mirror_trylock_owner(const struct memtug_fill *fill);
void memtug_mirror_unlock_owner(const struct memtug_fill *fill);
void memtug_mirror_wait(struct memtug_fill *fill, struct memtug_scan *scan);
struct memtug_span memtug_mirror_ahead(struct memtug_window *window, pgoff_t index);

#endif

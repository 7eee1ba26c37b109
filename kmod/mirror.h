/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Faults in a mapping of a live region.
 */
#ifndef MEMTUG_MIRROR_H
#define MEMTUG_MIRROR_H

#include "window.h"

vm_fault_t memtug_mirror_fault(struct memtug_fill *fill, unsigned int flags);
struct memtug_span memtug_mirror_ahead(struct memtug_window *window, pgoff_t index);

#endif

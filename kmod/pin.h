/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Long-term pins on a region's pages, and the rules for whose pages we may take at all.
 */
#ifndef MEMTUG_PIN_H
#define MEMTUG_PIN_H

#include "region.h"

int memtug_vma_check(const struct vm_area_struct *vma, bool write);
int memtug_gup_error(long result);
int memtug_pin(struct memtug_region *region);
void memtug_unpin(struct memtug_region *region);

#endif

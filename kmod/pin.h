/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Long-term pins on a region's pages, and the rules for whose pages we may take at all.
 */
#ifndef MEMTUG_PIN_H
#define MEMTUG_PIN_H

#include <linux/mm.h>

#include "vec.h"

int memtug_vma_check(const struct vm_area_struct *vma, bool write);
int memtug_gup_error(long result);
int memtug_pin(const struct memtug_vec *vec, bool write, struct page ***pages);
void memtug_unpin(struct mm_struct *mm, const struct memtug_vec *vec, bool write,
		  struct page **pages);

#endif

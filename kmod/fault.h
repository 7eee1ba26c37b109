/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the fault paths of pinned and live windows share.
 */
#ifndef MEMTUG_FAULT_H
#define MEMTUG_FAULT_H

#include "window.h"

struct memtug_fill {
	struct memtug_window *window;
	struct vm_area_struct *vma;
	pgoff_t index; /* the page that was touched */
	struct memtug_span span; /* around it, with no entries, in one page table */
};

int memtug_fill_prepare(struct memtug_fill *fill);
void memtug_fill_pages(const struct memtug_fill *fill, struct page **pages,
		       const unsigned long *writable, unsigned long first);
vm_fault_t memtug_fill_scratch(const struct memtug_fill *fill, int reason);

vm_fault_t memtug_mirror_fault(struct memtug_fill *fill, unsigned int flags);
struct memtug_span memtug_mirror_ahead(struct memtug_window *window, pgoff_t index);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding the pages that a fault in a mapping of a live region can show.
 */
#ifndef MEMTUG_SCAN_H
#define MEMTUG_SCAN_H

#include <linux/bitmap.h>

#include "region.h"
#include "space.h"

#define MEMTUG_SCAN_PAGES 512

/* A scan for the owner's present pages around one address. It holds no reference on them. */
struct memtug_scan {
	struct memtug_region *region;
	unsigned long address;
	bool write; /* the page at @address has to be writable */
	bool may_write; /* the others are wanted writable where they are */
	struct memtug_extent extent; /* in: where to look; out: the run that was found */

	unsigned long base; /* the address that index 0 below stands for */
	struct page **pages; /* room for MEMTUG_SCAN_PAGES */
	DECLARE_BITMAP(writable, MEMTUG_SCAN_PAGES);
	unsigned long huge_pfn; /* the first frame, from memtug_scan_begin_huge() */
	struct memtug_lookup lookup;
};

int memtug_scan_begin(struct memtug_scan *scan);
int memtug_scan_begin_huge(struct memtug_scan *scan);
bool memtug_scan_end(struct memtug_scan *scan);
int memtug_scan_fault_in(struct memtug_scan *scan, struct memtug_extent ahead);
int memtug_scan_fault_in_nowait(struct memtug_scan *scan);

#endif

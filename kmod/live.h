/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding the pages that the owner of a live region has now.
 */
#ifndef MEMTUG_LIVE_H
#define MEMTUG_LIVE_H

#include <linux/bitmap.h>

#include "visit.h"

#define MEMTUG_SURVEY_PAGES 512

/* The owner's present pages around one address. It holds no reference on them. */
struct memtug_survey {
	struct memtug_region *region;
	unsigned long address;
	bool write; /* the page at @address has to be writable */
	bool may_write; /* the others are wanted writable where they are */
	struct memtug_extent extent; /* in: where to look; out: the run that was found */

	unsigned long base; /* the address that index 0 below stands for */
	struct page **pages; /* room for MEMTUG_SURVEY_PAGES */
	DECLARE_BITMAP(writable, MEMTUG_SURVEY_PAGES);
	struct memtug_lookup lookup;
};

long memtug_live_get_pages(struct memtug_region *region, u64 address, unsigned long count,
			   bool write, struct page **pages);
void memtug_live_put_pages(struct memtug_region *region, unsigned long count, bool write,
			   struct page **pages);

int memtug_survey_begin(struct memtug_survey *survey);
bool memtug_survey_end(struct memtug_survey *survey);
int memtug_survey_fault_in(struct memtug_survey *survey, struct memtug_extent ahead);
int memtug_survey_nudge(struct memtug_survey *survey);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding the pages that the owner of a live region has now.
 */
#ifndef MEMTUG_LIVE_H
#define MEMTUG_LIVE_H

#include "region.h"
#include "space.h"

int memtug_live_check_access(struct memtug_region *region, const struct vm_area_struct *vma,
			     bool write);
int memtug_live_fault_in_and_lock(struct memtug_region *region, unsigned long address, bool write);
long memtug_live_look_up_pages(struct memtug_region *region, u64 address, unsigned long count,
			       bool write, struct page **pages);
void memtug_live_unpin_pages(struct memtug_region *region, unsigned long count,
			     struct page **pages);

static __always_inline void memtug_put_pages(struct page **pages, long count)
{
	while (count-- > 0)
		put_page(pages[count]);
}

/*
 * Like memtug_live_look_up_pages(), but tries the cache first. Pages to be written never come from
 * there, as each must be pinned and dirtied.
 */
static __always_inline long memtug_live_get_pages(struct memtug_region *region, u64 address,
						  unsigned long count, bool write,
						  struct page **pages)
{
	long got = 0;

	if (!write && address <= ULONG_MAX)
		got = memtug_tlb_get_pages(&region->space->tlb, address, count, pages);
	if (got && memtug_is_dumpable(&region->dumpable))
		return got;
	memtug_put_pages(pages, got);
	return memtug_live_look_up_pages(region, address, count, write, pages);
}

static __always_inline void memtug_live_put_pages(struct memtug_region *region, unsigned long count,
						  bool write, struct page **pages)
{
	if (write)
		memtug_live_unpin_pages(region, count, pages);
	else
		memtug_put_pages(pages, count);
}

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Long-term pins on a region's pages, and the rules for whose pages we may take at all.
 */
#ifndef MEMTUG_PIN_H
#define MEMTUG_PIN_H

#include <linux/mm.h>

#include "vec.h"

int memtug_vma_check(const struct vm_area_struct *vma, bool write);
bool memtug_pages_are_safe_to_write(struct page **pages, unsigned long count);
int memtug_gup_error(long result);
int memtug_pin(const struct memtug_vec *vec, bool write, struct page ***pages);
void memtug_unpin(struct mm_struct *mm, const struct memtug_vec *vec, bool write,
		  struct page **pages);

/* Is it anonymous memory or a file's? A driver's pages are not, and nor are the zero pages. */
static inline bool memtug_page_is_ordinary(struct page *page)
{
	return READ_ONCE(page_folio(page)->mapping);
}

/*
 * Can a huge entry show @page at @address, if the pages around it follow suit? The huge zero page
 * will not do: a zap takes any entry for it to have a page table deposited.
 */
static inline bool memtug_page_suits_huge_entry(struct page *page, unsigned long address)
{
	return !((page_to_pfn(page) ^ PFN_DOWN(address)) % PTRS_PER_PTE) &&
	       page_size(compound_head(page)) >= PMD_SIZE && memtug_page_is_ordinary(page);
}

/* Are the pages physically consecutive, from frame @pfn on? */
static inline bool memtug_pages_are_consecutive(struct page **pages, unsigned long count,
						unsigned long pfn)
{
	while (count && page_to_pfn(*pages++) == pfn++)
		count--;
	return !count;
}

#endif

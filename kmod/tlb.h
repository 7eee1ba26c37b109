/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A software TLB: a cache of the pages that an address space has mapped readable. Reading it is inline,
 * since every get from a live region does.
 */
#ifndef MEMTUG_TLB_H
#define MEMTUG_TLB_H

#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/swap.h>

#include "change.h"
#include "compat.h"

/* Together they reach 128 MiB of 4 KiB pages, and take at most 264 KiB. */
#define MEMTUG_TLB_BLOCKS 512
#define MEMTUG_TLB_BLOCK_PAGES BITS_PER_LONG
#define MEMTUG_TLB_BLOCK_BYTES (MEMTUG_TLB_BLOCK_PAGES * PAGE_SIZE)

struct memtug_tlb_block {
	unsigned long number; /* its address, in blocks */
	unsigned long valid; /* a bit for each page */
	struct page *pages[MEMTUG_TLB_BLOCK_PAGES];
};

struct memtug_tlb {
	struct mm_struct *mm; /* whose memory cgroup pays for the blocks */
	struct memtug_changes *changes;
	struct memtug_extent last_filled; /* only a hint, so read without the lock */

	spinlock_t lock; /* guards what follows */
	unsigned int nr_blocks;
	struct memtug_tlb_block *blocks[MEMTUG_TLB_BLOCKS];
};

int memtug_tlbs_init(void);
void memtug_tlbs_exit(void);

void memtug_tlb_init(struct memtug_tlb *tlb, struct mm_struct *mm, struct memtug_changes *changes);
void memtug_tlb_destroy(struct memtug_tlb *tlb);
void memtug_tlb_fill(struct memtug_tlb *tlb, struct memtug_lookup *lookup, struct page **pages,
		     long count);
void memtug_tlb_invalidate(struct memtug_tlb *tlb, struct memtug_extent extent);

static inline unsigned int memtug_tlb_index(unsigned long address)
{
	return (address >> PAGE_SHIFT) % MEMTUG_TLB_BLOCK_PAGES;
}

static inline struct page *memtug_tlb_find(const struct memtug_tlb *tlb, unsigned long address)
{
	unsigned long number = address / MEMTUG_TLB_BLOCK_BYTES;
	const struct memtug_tlb_block *block = tlb->blocks[number % MEMTUG_TLB_BLOCKS];

	lockdep_assert_held(&tlb->lock);
	if (!block || block->number != number || !(block->valid & BIT(memtug_tlb_index(address))))
		return NULL;
	return block->pages[memtug_tlb_index(address)];
}

/*
 * Takes references on up to @count pages from @address, and marks them accessed, as
 * get_user_pages() would. Returns how many, which is 0 if the first is not cached.
 */
static __always_inline long memtug_tlb_get_pages(struct memtug_tlb *tlb, unsigned long address,
						 long count, struct page **pages)
{
	long got;

	spin_lock(&tlb->lock);
	for (got = 0; got < count; got++, address += PAGE_SIZE) {
		struct page *found = memtug_tlb_find(tlb, address);
		struct folio *folio;

		if (!found)
			break;
		folio = page_folio(found);
		folio_get(folio);
		folio_mark_accessed(folio);
		flush_dcache_page(found);
		pages[got] = found;
	}
	spin_unlock(&tlb->lock);
	return got;
}

#endif

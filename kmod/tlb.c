// SPDX-License-Identifier: GPL-2.0
/*
 * The cache that spares a get from a live region the owner's mmap lock and page tables. It is
 * direct-mapped, and each entry is a block of consecutive virtual pages.
 *
 * The cache holds no references, so it keeps no page from being freed, moved, merged or reused. A
 * page that it lists is still mapped by the owner, because:
 *
 *  - The MMU notifier calls memtug_change_start() and then memtug_tlb_invalidate(), both before the
 *    page tables change.
 *  - A fill ends its look-up under the cache's lock. So either the change has cut the look-up back,
 *    or the invalidation comes after the fill.
 *
 * Under that lock it is therefore safe to take a reference. The lock is taken in reclaim and by the
 * OOM reaper, so nothing sleeps under it.
 */
#include <linux/slab.h>

#include "account.h"
#include "tlb.h"

static struct kmem_cache *block_cache;

int memtug_tlbs_init(void)
{
	block_cache = KMEM_CACHE(memtug_tlb_block, SLAB_ACCOUNT);
	return block_cache ? 0 : -ENOMEM;
}

void memtug_tlbs_exit(void)
{
	kmem_cache_destroy(block_cache);
}

/* @tlb is zeroed. */
void memtug_tlb_init(struct memtug_tlb *tlb, struct mm_struct *mm, struct memtug_changes *changes)
{
	tlb->mm = mm;
	tlb->changes = changes;
	spin_lock_init(&tlb->lock);
}

void memtug_tlb_destroy(struct memtug_tlb *tlb)
{
	unsigned int i;

	for (i = 0; i < MEMTUG_TLB_BLOCKS; i++) {
		if (tlb->blocks[i])
			kmem_cache_free(block_cache, tlb->blocks[i]);
	}
}

/* A cache is not worth reclaiming for, so this fails where the owner is at its memory limit. */
static struct memtug_tlb_block *tlb_alloc_block(struct memtug_tlb *tlb)
{
	struct mem_cgroup *previous = memtug_memcg_enter(tlb->mm);
	struct memtug_tlb_block *block;

	block = kmem_cache_zalloc(block_cache, GFP_NOWAIT | __GFP_NOWARN);
	memtug_memcg_leave(previous);
	if (block)
		tlb->nr_blocks++;
	return block;
}

/* Returns the block for @address, in place of any other that had its slot, or NULL. */
static struct memtug_tlb_block *tlb_claim_block(struct memtug_tlb *tlb, unsigned long address)
{
	unsigned long number = address / MEMTUG_TLB_BLOCK_BYTES;
	struct memtug_tlb_block **slot = &tlb->blocks[number % MEMTUG_TLB_BLOCKS];

	if (!*slot)
		*slot = tlb_alloc_block(tlb);
	if (*slot && (*slot)->number != number) {
		(*slot)->number = number;
		(*slot)->valid = 0;
	}
	return *slot;
}

/*
 * Ends @lookup, which found @count pages from its address on, and caches those that no change has
 * touched. The caller keeps the address space from being torn down.
 */
void memtug_tlb_fill(struct memtug_tlb *tlb, struct memtug_lookup *lookup, struct page **pages,
		     long count)
{
	unsigned long at = lookup->address, end;
	struct memtug_tlb_block *block;

	spin_lock(&tlb->lock);
	end = min(memtug_lookup_end(tlb->changes, lookup).end, at + (count << PAGE_SHIFT));
	for (; at < end && (block = tlb_claim_block(tlb, at)); at += PAGE_SIZE) {
		block->pages[memtug_tlb_index(at)] = *pages++;
		block->valid |= BIT(memtug_tlb_index(at));
	}
	WRITE_ONCE(tlb->last_filled.start, lookup->address);
	WRITE_ONCE(tlb->last_filled.end, at);
	spin_unlock(&tlb->lock);
}

/* @last is the range's last byte. */
static void block_invalidate(struct memtug_tlb_block *block, unsigned long start,
			     unsigned long last)
{
	unsigned long base = block->number * MEMTUG_TLB_BLOCK_BYTES;

	start = max(start, base);
	last = min(last, base + MEMTUG_TLB_BLOCK_BYTES - 1);
	if (start <= last)
		block->valid &= ~GENMASK(memtug_tlb_index(last), memtug_tlb_index(start));
}

void memtug_tlb_invalidate(struct memtug_tlb *tlb, struct memtug_extent extent)
{
	unsigned long first = extent.start / MEMTUG_TLB_BLOCK_BYTES,
		      last = (extent.end - 1) / MEMTUG_TLB_BLOCK_BYTES, i;

	if (extent.start >= extent.end)
		return;
	/* However long the range, visit each slot only once. */
	last = min(last, first + MEMTUG_TLB_BLOCKS - 1);

	spin_lock(&tlb->lock);
	for (i = first; tlb->nr_blocks && i <= last; i++) {
		struct memtug_tlb_block *block = tlb->blocks[i % MEMTUG_TLB_BLOCKS];

		if (block)
			block_invalidate(block, extent.start, extent.end - 1);
	}
	spin_unlock(&tlb->lock);
}

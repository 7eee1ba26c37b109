// SPDX-License-Identifier: GPL-2.0
/*
 * Faults that show a whole huge page of the owner with one entry in the holder's page middle
 * directory (PMD). Whatever cannot be answered so, errors included, falls back to small entries.
 *
 * A huge entry is inserted and zapped under the window's lock, like a small one. The kernel removes
 * all of it for a zap of any part. It can only go where there is no page table, and the window's
 * table_lock keeps one from being allocated meanwhile.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "client.h"
#include "huge.h"
#include "mirror.h"
#include "pin.h"

#ifdef MEMTUG_HUGE_PFNMAP

#include <linux/userfaultfd_k.h>

static void window_lock_for_pmd(struct memtug_window *window)
{
	mutex_lock(&window->table_lock);
	mutex_lock(&window->lock);
}

static void window_unlock_for_pmd(struct memtug_window *window)
{
	mutex_unlock(&window->lock);
	mutex_unlock(&window->table_lock);
}

/* The VMA's own protection is read-only, so the entry is writable only if that is asked for. */
static vm_fault_t huge_insert_pmd(struct memtug_fill *fill, struct vm_fault *vmf, unsigned long pfn,
				  bool writable)
{
	lockdep_assert_held(&fill->window->table_lock);

	/* Another thread has been first, and the access will find what it put there. */
	if (!pmd_none(pmdp_get(vmf->pmd)))
		return VM_FAULT_NOPAGE;
	memtug_fill_record(fill);
	memtug_stats_add(fill->window->client->stats, MEMTUG_STAT_HUGE_FAULTS, 1);
	fill->window->last_filled = fill->span;
	return vmf_insert_pfn_pmd(vmf, pfn, writable && (fill->vma->vm_flags & VM_WRITE));
}

static vm_fault_t huge_fault_pinned(struct memtug_fill *fill, struct vm_fault *vmf)
{
	struct memtug_window *window = fill->window;
	vm_fault_t ret = VM_FAULT_FALLBACK;
	struct page **pages;

	window_lock_for_pmd(window);
	pages = window->region->pages + window->region_page + fill->span.first;
	if (!window->revoked && memtug_page_suits_huge_entry(*pages, vmf->address & PMD_MASK) &&
	    memtug_pages_are_consecutive(pages, PTRS_PER_PTE, page_to_pfn(*pages)))
		ret = huge_insert_pmd(fill, vmf, page_to_pfn(*pages), true);
	window_unlock_for_pmd(window);
	return ret;
}

/* Ends the scan, and inserts its huge page if no change has touched any of it. */
static vm_fault_t huge_insert_scanned(struct memtug_fill *fill, struct vm_fault *vmf,
				      struct memtug_scan *scan)
{
	struct memtug_window *window = fill->window;
	vm_fault_t ret = VM_FAULT_FALLBACK;

	window_lock_for_pmd(window);
	if (memtug_scan_end(scan) && scan->extent.end - scan->extent.start == PMD_SIZE &&
	    !window->revoked)
		ret = huge_insert_pmd(fill, vmf, scan->huge_pfn, scan->may_write);
	window_unlock_for_pmd(window);
	return ret;
}

/*
 * Falling back allocates a page table, which then stays. So a fault waits once for the owner's lock
 * or page before it does. Waiting more often could lose the same race for ever.
 */
static vm_fault_t huge_mirror(struct memtug_fill *fill, struct vm_fault *vmf,
			      struct memtug_scan *scan)
{
	bool can_wait = fault_flag_allow_retry_first(vmf->flags) &&
			!(vmf->flags & FAULT_FLAG_RETRY_NOWAIT);
	int err = -EAGAIN;

	if (memtug_space_mmget(scan->region->space))
		return VM_FAULT_FALLBACK;
	if (memtug_mirror_trylock_owner(fill)) {
		err = memtug_scan_begin_huge(scan);
		memtug_mirror_unlock_owner(fill);
	}
	if (err == -EAGAIN && can_wait) {
		memtug_mirror_wait(fill, scan);
		return VM_FAULT_RETRY;
	}
	memtug_space_mmput(scan->region->space);
	return err ? VM_FAULT_FALLBACK : huge_insert_scanned(fill, vmf, scan);
}

static vm_fault_t huge_fault_live(struct memtug_fill *fill, struct vm_fault *vmf)
{
	struct memtug_window *window = fill->window;
	struct memtug_scan scan = {
		.region = window->region,
		.address = memtug_window_owner_address(window, fill->index),
		.write = vmf->flags & FAULT_FLAG_WRITE,
		.may_write = window->writable,
		.extent = memtug_window_owner_extent(window, fill->span),
	};
	vm_fault_t ret;

	if (!IS_ALIGNED(scan.extent.start, PMD_SIZE))
		return VM_FAULT_FALLBACK;
	scan.pages = kmalloc_array(MEMTUG_SCAN_PAGES, sizeof(*scan.pages), GFP_KERNEL);
	if (!scan.pages)
		return VM_FAULT_OOM;
	ret = huge_mirror(fill, vmf, &scan);
	kfree(scan.pages);
	return ret;
}

/*
 * Answers a store to a read-only huge entry by removing it, so that the store faults afresh. The
 * core would do so too, but without the window's lock. Then a zap could find no entry, and let the
 * owner's page go, before the core had flushed that entry from the TLBs.
 */
static vm_fault_t huge_fault_read_only(struct memtug_fill *fill)
{
	mutex_lock(&fill->window->lock);
	memtug_window_zap(fill->window, fill->span);
	mutex_unlock(&fill->window->lock);
	return VM_FAULT_NOPAGE;
}

/*
 * A fault under the VMA's lock alone is repeated under the mmap lock when it falls back, before it
 * gets a page table. Some kernels let userfaultfd write-protect any VMA, which allocates tables.
 */
static bool huge_entry_is_allowed(const struct memtug_fill *fill, const struct vm_fault *vmf)
{
	return memtug_has_huge_entries() && fill->span.end - fill->span.first == PTRS_PER_PTE &&
	       !(vmf->flags & FAULT_FLAG_VMA_LOCK) && !userfaultfd_armed(fill->vma);
}

vm_fault_t memtug_huge_fault(struct vm_fault *vmf, unsigned int order)
{
	struct memtug_window *window = vmf->vma->vm_private_data;
	struct memtug_fill fill = {
		.window = window,
		.vma = vmf->vma,
		.index = memtug_window_index(window, vmf->address),
	};

	if (order != PMD_ORDER || fill.vma->vm_start != window->start)
		return VM_FAULT_FALLBACK;
	memtug_fill_set_span(&fill, PMD_SIZE);
	if (pmd_trans_huge(vmf->orig_pmd))
		return huge_fault_read_only(&fill);
	if (!huge_entry_is_allowed(&fill, vmf))
		return VM_FAULT_FALLBACK;
	if (memtug_window_is_live(window))
		return huge_fault_live(&fill, vmf);
	return huge_fault_pinned(&fill, vmf);
}

#endif

// SPDX-License-Identifier: GPL-2.0
/*
 * Page faults in a window. One fault fills as much of its page table as it can.
 *
 * Entries are inserted under the window's lock, which reclaim may take, so the page table is
 * allocated before that. The holder's mmap lock is held from then until the insertion.
 */
#include <linux/mm.h>

#include "client.h"
#include "fault.h"
#include "live.h"
#include "trace.h"

/* Nothing tells us when an owner fills a hole, so the scratch page over it is dropped this soon. */
#define SCRATCH_LIFETIME_MS 20

static pgoff_t index_of(const struct memtug_window *window, unsigned long address)
{
	return (address - window->start) >> PAGE_SHIFT;
}

static int avoid_entry(pte_t *pte, unsigned long address, void *data)
{
	struct memtug_fill *fill = data;
	pgoff_t index = index_of(fill->window, address);

	if (pte_none(ptep_get(pte)))
		return 0;
	if (index < fill->index)
		fill->span.first = max(fill->span.first, index + 1);
	else if (index > fill->index)
		fill->span.end = min(fill->span.end, index);
	return 0;
}

/* Allocates the page table, and finds the run of empty entries in it that is worth filling. */
int memtug_fill_prepare(struct memtug_fill *fill)
{
	struct memtug_window *window = fill->window;
	unsigned long address = memtug_window_address(window, fill->index);
	unsigned long block = min_t(unsigned long, PMD_SIZE, MEMTUG_SURVEY_PAGES << PAGE_SHIFT);
	unsigned long base = round_down(address, block);
	unsigned long start = max(base, window->start);
	unsigned long end = min(base + block, memtug_window_address(window, window->nr_pages));

	fill->span = (struct memtug_span){ index_of(window, start), index_of(window, end) };
	return apply_to_page_range(fill->vma->vm_mm, start, end - start, avoid_entry, fill);
}

static vm_fault_t insert(const struct memtug_fill *fill, pgoff_t index, struct page *page,
			 bool writable)
{
	vm_flags_t flags = fill->vma->vm_flags & ~(writable ? 0 : VM_WRITE);

	return vmf_insert_pfn_prot(fill->vma, memtug_window_address(fill->window, index),
				   page_to_pfn(page), vm_get_page_prot(flags));
}

/* Makes the entries about to be inserted known to whoever zaps. */
static void note_entries(const struct memtug_fill *fill)
{
	struct memtug_window *window = fill->window;

	lockdep_assert_held(&window->lock);
	window->vma = fill->vma;
	window->present = memtug_span_hull(window->present, fill->span);
}

/* Answers an access that cannot succeed for @reason. The caller holds the window's lock. */
vm_fault_t memtug_fill_scratch(const struct memtug_fill *fill, int reason)
{
	struct memtug_window *window = fill->window;
	pgoff_t index, count = window->scratch ? fill->span.end - fill->span.first : 0;

	trace_memtug_fault(window->region->id, fill->index, count, reason);
	if (!count)
		return VM_FAULT_SIGBUS;
	note_entries(fill);
	window->scratched = memtug_span_hull(window->scratched, fill->span);

	/* A fault can learn of the owner's death before the region has ended. */
	if (reason == -ENOENT)
		WRITE_ONCE(window->status->revoked, 1);
	WRITE_ONCE(window->status->faults, window->status->faults + 1);
	/* A thread that reaches the scratch page must then see the new count. */
	smp_wmb();
	for (index = fill->span.first; index < fill->span.end; index++)
		insert(fill, index, window->scratch, true);

	memtug_stats_add(window->client->stats, MEMTUG_STAT_SCRATCH_FAULTS, 1);
	if (reason != -ENOENT)
		queue_delayed_work(memtug_workqueue, &window->scratch_expiry,
				   msecs_to_jiffies(SCRATCH_LIFETIME_MS));
	return VM_FAULT_NOPAGE;
}

/*
 * Fills the span from @pages, starting at element @first. Each is as writable as the VMA, unless the
 * bitmap @writable says otherwise. The caller holds the window's lock.
 */
void memtug_fill_pages(const struct memtug_fill *fill, struct page **pages,
		       const unsigned long *writable, unsigned long first)
{
	struct memtug_window *window = fill->window;
	pgoff_t i, count = fill->span.end - fill->span.first;

	note_entries(fill);
	for (i = 0; i < count; i++)
		insert(fill, fill->span.first + i, pages[first + i],
		       !writable || test_bit(first + i, writable));

	memtug_stats_add(window->client->stats, MEMTUG_STAT_FAULTS, 1);
	trace_memtug_fault(window->region->id, fill->index, count, 0);
}

static vm_fault_t pinned_fault(const struct memtug_fill *fill)
{
	struct memtug_window *window = fill->window;
	vm_fault_t ret = VM_FAULT_NOPAGE;

	mutex_lock(&window->lock);
	if (window->revoked)
		ret = memtug_fill_scratch(fill, -ENOENT);
	else
		memtug_fill_pages(fill, window->region->pages, NULL,
				  window->region_page + fill->span.first);
	mutex_unlock(&window->lock);
	return ret;
}

static vm_fault_t window_fault(struct vm_fault *vmf)
{
	struct memtug_window *window = vmf->vma->vm_private_data;
	struct memtug_fill fill = {
		.window = window,
		.vma = vmf->vma,
		.index = index_of(window, vmf->address),
	};

	/* A refused mremap() that runs out of memory can leave a second VMA, which nobody watches. */
	if (fill.vma->vm_start != window->start)
		return VM_FAULT_SIGBUS;
	/* The status page lasts as long as the VMA, so nobody needs to zap it. */
	if (fill.index == window->nr_pages) {
		if (vmf->flags & FAULT_FLAG_WRITE)
			return VM_FAULT_SIGBUS;
		return insert(&fill, fill.index, virt_to_page(window->status), false);
	}
	if (memtug_fill_prepare(&fill))
		return VM_FAULT_OOM;
	if (memtug_window_is_live(window))
		return memtug_mirror_fault(&fill, vmf->flags);
	return pinned_fault(&fill);
}

/* The core must never make an entry writable. Remove it, and fault as if it had not been there. */
static vm_fault_t window_pfn_mkwrite(struct vm_fault *vmf)
{
	struct memtug_window *window = vmf->vma->vm_private_data;
	pgoff_t index = index_of(window, vmf->address);

	if (vmf->vma->vm_start != window->start || index == window->nr_pages)
		return VM_FAULT_SIGBUS;
	mutex_lock(&window->lock);
	memtug_window_zap(window, memtug_mirror_ahead(window, index));
	mutex_unlock(&window->lock);

	/* After a bare VM_FAULT_RETRY the core would go on to change the entry. */
	return window_fault(vmf) | VM_FAULT_NOPAGE;
}

static int window_may_split(struct vm_area_struct *vma, unsigned long address)
{
	return -EINVAL;
}

static int window_mremap(struct vm_area_struct *vma)
{
	return -EINVAL;
}

const struct vm_operations_struct memtug_window_vm_ops = {
	.fault = window_fault,
	.pfn_mkwrite = window_pfn_mkwrite,
	.may_split = window_may_split,
	.mremap = window_mremap,
};

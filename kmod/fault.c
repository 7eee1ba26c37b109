// SPDX-License-Identifier: GPL-2.0
/*
 * Page faults in a window. One fault fills as much of its page table as it can.
 *
 * Entries are inserted under the window's lock, which reclaim may take, so the page table is
 * allocated before that. The holder's mmap lock is held from then until the insertion.
 */
#include <linux/mm.h>

#include "window.h"

struct fill {
	struct memtug_window *window;
	struct vm_area_struct *vma;
	pgoff_t index; /* the page that was touched */
	struct memtug_span span; /* around it, with no entries, in one page table */
};

static pgoff_t index_of(const struct memtug_window *window, unsigned long address)
{
	return (address - window->start) >> PAGE_SHIFT;
}

static int avoid_entry(pte_t *pte, unsigned long address, void *data)
{
	struct fill *fill = data;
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
static int prepare(struct fill *fill)
{
	struct memtug_window *window = fill->window;
	unsigned long address = memtug_window_address(window, fill->index);
	unsigned long start = max(address & PMD_MASK, window->start);
	unsigned long end = pmd_addr_end(address, memtug_window_address(window, window->nr_pages));

	fill->span = (struct memtug_span){ index_of(window, start), index_of(window, end) };
	return apply_to_page_range(fill->vma->vm_mm, start, end - start, avoid_entry, fill);
}

static vm_fault_t insert(const struct fill *fill, pgoff_t index, struct page *page, bool writable)
{
	vm_flags_t flags = fill->vma->vm_flags & ~(writable ? 0 : VM_WRITE);

	return vmf_insert_pfn_prot(fill->vma, memtug_window_address(fill->window, index),
				   page_to_pfn(page), vm_get_page_prot(flags));
}

/* Makes the entries about to be inserted known to whoever zaps. */
static void note_entries(const struct fill *fill)
{
	struct memtug_window *window = fill->window;

	lockdep_assert_held(&window->lock);
	window->vma = fill->vma;
	window->present = memtug_span_hull(window->present, fill->span);
}

static vm_fault_t fill_scratch(const struct fill *fill)
{
	struct memtug_window *window = fill->window;
	pgoff_t index;

	if (!window->scratch)
		return VM_FAULT_SIGBUS;
	note_entries(fill);
	window->scratched = memtug_span_hull(window->scratched, fill->span);

	WRITE_ONCE(window->status->faults, window->status->faults + 1);
	/* A thread that reaches the scratch page must then see the new count. */
	smp_wmb();
	for (index = fill->span.first; index < fill->span.end; index++)
		insert(fill, index, window->scratch, true);
	return VM_FAULT_NOPAGE;
}

static vm_fault_t fill_pinned(const struct fill *fill)
{
	struct memtug_window *window = fill->window;
	struct page **pages = window->region->pages + window->region_page;
	pgoff_t index;

	note_entries(fill);
	for (index = fill->span.first; index < fill->span.end; index++)
		insert(fill, index, pages[index], true);
	return VM_FAULT_NOPAGE;
}

static vm_fault_t window_fault(struct vm_fault *vmf)
{
	struct memtug_window *window = vmf->vma->vm_private_data;
	struct fill fill = {
		.window = window,
		.vma = vmf->vma,
		.index = index_of(window, vmf->address),
	};
	vm_fault_t ret;

	/* The status page lasts as long as the VMA, so nobody needs to zap it. */
	if (fill.index == window->nr_pages) {
		if (vmf->flags & FAULT_FLAG_WRITE)
			return VM_FAULT_SIGBUS;
		return insert(&fill, fill.index, virt_to_page(window->status), false);
	}
	if (prepare(&fill))
		return VM_FAULT_OOM;

	mutex_lock(&window->lock);
	ret = window->revoked ? fill_scratch(&fill) : fill_pinned(&fill);
	mutex_unlock(&window->lock);
	return ret;
}

/* The core must never make an entry writable. Remove it, and the store faults afresh. */
static vm_fault_t window_pfn_mkwrite(struct vm_fault *vmf)
{
	struct memtug_window *window = vmf->vma->vm_private_data;
	pgoff_t index = index_of(window, vmf->address);

	if (index == window->nr_pages)
		return VM_FAULT_SIGBUS;
	mutex_lock(&window->lock);
	memtug_window_zap(window, memtug_span_page(index));
	mutex_unlock(&window->lock);
	return VM_FAULT_NOPAGE;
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

// SPDX-License-Identifier: GPL-2.0
/*
 * The page table entries of a window, which is one mapping of a region: inserting and zapping them.
 * One fault fills as much of its page table as it can.
 *
 * Entries are inserted under the window's lock, which reclaim may take, so the page table is
 * allocated before that. The holder's mmap lock is held from then until the insertion, so the table
 * stays, and no huge entry can take its place.
 */
#include <linux/mm.h>

#include "client.h"
#include "compat.h"
#include "pin.h"
#include "trace.h"
#include "window.h"

/* Nothing tells us when an owner fills a hole, so the scratch page over it is dropped this soon. */
#define SCRATCH_LIFETIME_MS 20

void memtug_window_zap(struct memtug_window *window, struct memtug_span span)
{
	lockdep_assert_held(&window->lock);

	span = memtug_span_overlap(span, window->present);
	if (memtug_span_is_empty(span))
		return;
	memtug_space_zap(window->holder, window->vma, memtug_window_address(window, span.first),
			 (span.end - span.first) << PAGE_SHIFT);

	if (span.first == window->present.first)
		window->present.first = span.end;
	else if (span.end == window->present.end)
		window->present.end = span.first;
}

static int fill_exclude_present_pte(pte_t *pte, unsigned long address, void *data)
{
	struct memtug_fill *fill = data;
	pgoff_t index = memtug_window_index(fill->window, address);

	if (pte_none(ptep_get(pte)))
		return 0;
	if (index < fill->index)
		fill->span.first = max(fill->span.first, index + 1);
	else if (index > fill->index)
		fill->span.end = min(fill->span.end, index);
	return 0;
}

/* Sets the span to the window's part of the aligned block of @size bytes around the fault. */
void memtug_fill_set_span(struct memtug_fill *fill, unsigned long size)
{
	struct memtug_window *window = fill->window;
	unsigned long base = round_down(memtug_window_address(window, fill->index), size);

	fill->span.first = memtug_window_index(window, max(base, window->start));
	fill->span.end = min(memtug_window_index(window, base + size), window->nr_pages);
}

static int fill_apply(const struct memtug_fill *fill, pte_fn_t fn, void *data)
{
	return apply_to_page_range(fill->vma->vm_mm,
				   memtug_window_address(fill->window, fill->span.first),
				   (fill->span.end - fill->span.first) << PAGE_SHIFT, fn, data);
}

/* Has another thread put an entry there? Only a huge one matters, as it has no page table. */
static bool fill_is_too_late(const struct memtug_fill *fill)
{
#ifdef MEMTUG_HUGE_PFNMAP
	struct follow_pfnmap_args args = {
		.vma = fill->vma,
		.address = memtug_window_address(fill->window, fill->index),
	};

	if (!follow_pfnmap_start(&args)) {
		follow_pfnmap_end(&args);
		return true;
	}
#endif
	return false;
}

/*
 * Allocates the page table, and finds the run of empty entries in it that is worth filling. Fails
 * with -ENOMEM, or with -EEXIST if the access only needs to be tried again.
 */
int memtug_fill_prepare(struct memtug_fill *fill)
{
	int err = -EEXIST;

	memtug_fill_set_span(fill, MEMTUG_FILL_BYTES);
	mutex_lock(&fill->window->table_lock);
	if (!fill_is_too_late(fill))
		err = fill_apply(fill, fill_exclude_present_pte, fill);
	mutex_unlock(&fill->window->table_lock);
	return err;
}

/* Only a writable entry may be dirty, since mprotect() takes that as leave to make it writable. */
static pgprot_t fill_protection(const struct memtug_fill *fill, bool writable)
{
	vm_flags_t flags = fill->vma->vm_flags & ~(writable ? 0 : VM_WRITE);

	return flags & VM_WRITE ? memtug_pgprot_dirty(vm_get_page_prot(flags)) :
				  vm_get_page_prot(flags);
}

static vm_fault_t window_insert_pte(const struct memtug_fill *fill, pgoff_t index,
				    struct page *page, bool writable)
{
	return vmf_insert_pfn_prot(fill->vma, memtug_window_address(fill->window, index),
				   page_to_pfn(page), fill_protection(fill, writable));
}

/* Makes the entries about to be inserted known to whoever zaps. */
static void window_mark_present(const struct memtug_fill *fill)
{
	struct memtug_window *window = fill->window;

	lockdep_assert_held(&window->lock);
	window->vma = fill->vma;
	window->present = memtug_span_hull(window->present, fill->span);
}

/* Counts a fault that shows the owner's pages, and marks its span as one that may need a zap. */
void memtug_fill_record(const struct memtug_fill *fill)
{
	struct memtug_window *window = fill->window;

	window_mark_present(fill);
	memtug_stats_add(window->client->stats, MEMTUG_STAT_FAULTS, 1);
	trace_memtug_fault(window->region->id, fill->index, fill->span.end - fill->span.first, 0);
}

/* Answers an access that cannot succeed for @reason. The caller holds the window's lock. */
vm_fault_t memtug_fill_scratch(const struct memtug_fill *fill, int reason)
{
	struct memtug_window *window = fill->window;
	pgoff_t index, count = window->scratch ? fill->span.end - fill->span.first : 0;

	trace_memtug_fault(window->region->id, fill->index, count, reason);
	if (!count)
		return VM_FAULT_SIGBUS;
	window_mark_present(fill);
	window->scratched = memtug_span_hull(window->scratched, fill->span);

	/* A fault can learn of the owner's death before the region has ended. */
	if (reason == -ENOENT)
		WRITE_ONCE(window->status->revoked, 1);
	WRITE_ONCE(window->status->faults, window->status->faults + 1);
	/* A thread that reaches the scratch page must then see the new count. */
	smp_wmb();
	for (index = fill->span.first; index < fill->span.end; index++)
		window_insert_pte(fill, index, window->scratch, true);

	memtug_stats_add(window->client->stats, MEMTUG_STAT_SCRATCH_FAULTS, 1);
	if (reason != -ENOENT)
		queue_delayed_work(memtug_workqueue, &window->scratch_expiry,
				   msecs_to_jiffies(SCRATCH_LIFETIME_MS));
	return VM_FAULT_NOPAGE;
}

/* The pages that are still to be given entries. */
struct pte_batch {
	struct mm_struct *mm;
	struct page **pages;
	const unsigned long *writable;
	unsigned long next;
	pgprot_t protection[2]; /* read-only, and as writable as the VMA */
};

static bool batch_next_is_writable(const struct pte_batch *batch)
{
	return !batch->writable || test_bit(batch->next, batch->writable);
}

/*
 * On x86, vmf_insert_pfn_prot() searches the resource tree for each page's caching mode, which is
 * nine tenths of its cost. Ordinary memory is write-back, so its entries are set directly. Other
 * architectures do no such search, and do not all export what set_pte_at() needs.
 */
static int batch_set_pte(pte_t *pte, unsigned long address, void *data)
{
	struct pte_batch *batch = data;
	struct page *page = batch->pages[batch->next];
	pgprot_t protection = batch->protection[batch_next_is_writable(batch)];

	if (!memtug_page_is_ordinary(page))
		return -EMEDIUMTYPE;
	if (pte_none(ptep_get(pte)))
		set_pte_at(batch->mm, address, pte,
			   pte_mkspecial(pfn_pte(page_to_pfn(page), protection)));
	batch->next++;
	return 0;
}

/*
 * Fills the span from @pages, starting at element @first. Each is as writable as the VMA, unless the
 * bitmap @writable says otherwise. The caller holds the window's lock.
 */
void memtug_fill_pages(const struct memtug_fill *fill, struct page **pages,
		       const unsigned long *writable, unsigned long first)
{
	struct pte_batch batch = {
		.mm = fill->vma->vm_mm,
		.pages = pages,
		.writable = writable,
		.next = first,
		.protection = { fill_protection(fill, false), fill_protection(fill, true) },
	};
	pgoff_t index;

	memtug_fill_record(fill);
	if (IS_ENABLED(CONFIG_X86))
		fill_apply(fill, batch_set_pte, &batch);
	for (index = fill->span.first + batch.next - first; index < fill->span.end; index++) {
		window_insert_pte(fill, index, pages[batch.next], batch_next_is_writable(&batch));
		batch.next++;
	}
}

/* The status page lasts as long as the VMA, so nobody needs to zap it. */
vm_fault_t memtug_fill_status(const struct memtug_fill *fill)
{
	return window_insert_pte(fill, fill->index, virt_to_page(fill->window->status), false);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The page table entries of a window, which is one mapping of a region: inserting and zapping them.
 * One fault fills as much of its page table as it can.
 *
 * Entries are inserted under the window's lock, which reclaim may take, so the page table is
 * allocated before that. The holder's mmap lock is held from then until the insertion.
 */
#include <linux/mm.h>

#include "client.h"
#include "live.h"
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

/* Allocates the page table, and finds the run of empty entries in it that is worth filling. */
int memtug_fill_prepare(struct memtug_fill *fill)
{
	struct memtug_window *window = fill->window;
	unsigned long address = memtug_window_address(window, fill->index);
	unsigned long block = min_t(unsigned long, PMD_SIZE, MEMTUG_SCAN_PAGES << PAGE_SHIFT);
	unsigned long base = round_down(address, block);
	unsigned long start = max(base, window->start);
	unsigned long end = min(base + block, memtug_window_address(window, window->nr_pages));

	fill->span = (struct memtug_span){ memtug_window_index(window, start),
					   memtug_window_index(window, end) };
	return apply_to_page_range(fill->vma->vm_mm, start, end - start, fill_exclude_present_pte,
				   fill);
}

static vm_fault_t window_insert_pte(const struct memtug_fill *fill, pgoff_t index,
				    struct page *page, bool writable)
{
	vm_flags_t flags = fill->vma->vm_flags & ~(writable ? 0 : VM_WRITE);

	return vmf_insert_pfn_prot(fill->vma, memtug_window_address(fill->window, index),
				   page_to_pfn(page), vm_get_page_prot(flags));
}

/* Makes the entries about to be inserted known to whoever zaps. */
static void window_mark_present(const struct memtug_fill *fill)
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

/*
 * Fills the span from @pages, starting at element @first. Each is as writable as the VMA, unless the
 * bitmap @writable says otherwise. The caller holds the window's lock.
 */
void memtug_fill_pages(const struct memtug_fill *fill, struct page **pages,
		       const unsigned long *writable, unsigned long first)
{
	struct memtug_window *window = fill->window;
	pgoff_t i, count = fill->span.end - fill->span.first;

	window_mark_present(fill);
	for (i = 0; i < count; i++)
		window_insert_pte(fill, fill->span.first + i, pages[first + i],
				  !writable || test_bit(first + i, writable));

	memtug_stats_add(window->client->stats, MEMTUG_STAT_FAULTS, 1);
	trace_memtug_fault(window->region->id, fill->index, count, 0);
}

/* The status page lasts as long as the VMA, so nobody needs to zap it. */
vm_fault_t memtug_fill_status(const struct memtug_fill *fill)
{
	return window_insert_pte(fill, fill->index, virt_to_page(fill->window->status), false);
}

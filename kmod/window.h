/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A window is one mapping of a region in a holder's address space. Positions in it are page indices.
 */
#ifndef MEMTUG_WINDOW_H
#define MEMTUG_WINDOW_H

#include <linux/fs.h>
#include <linux/workqueue.h>

#include "scan.h"

/* The most that one fault gives small entries. */
#define MEMTUG_FILL_BYTES min_t(unsigned long, PMD_SIZE, MEMTUG_SCAN_PAGES << PAGE_SHIFT)

/* The pages from @first up to, but not including, @end. */
struct memtug_span {
	pgoff_t first;
	pgoff_t end;
};

/* The error that a task's fault on a page met after it had dropped the mmap lock. */
struct memtug_fault_error {
	const struct task_struct *task; /* only compared; NULL if there is none */
	pgoff_t index;
	int error;
};

struct memtug_window {
	/* Fixed before the first fault. */
	struct memtug_region *region;
	struct memtug_client *client;
	struct memtug_space *holder;
	struct memtug_charge charge;
	struct memtug_watcher holder_watcher;
	struct address_space mapping; /* anonymous files would otherwise share one */
	unsigned long start; /* in the holder */
	pgoff_t nr_pages; /* not counting the status page, which follows them */
	pgoff_t region_page; /* pinned: where the first page is in the region's array */
	unsigned long owner_start; /* where it is, or was, in the owner */
	struct memtug_watcher owner_watcher; /* live */
	struct delayed_work scratch_expiry; /* live */
	bool writable;
	bool mapped;
	struct page *scratch; /* NULL if faults raise SIGBUS */
	struct memtug_ioc_map_status *status; /* likewise */

	struct memtug_revoker revoker; /* under the region's lock */

	/* Held to allocate a page table, or to insert a huge entry in the place of one. */
	struct mutex table_lock;

	struct mutex lock; /* guards the page table entries, the status and what follows */
	struct vm_area_struct *vma; /* while set, it and its page tables exist */
	struct memtug_span present; /* covers every entry but the status page's */
	struct memtug_span scratched; /* covers every scratch entry */
	struct memtug_span last_filled; /* live */
	struct memtug_fault_error deferred; /* live */
	bool revoked;
};

/* The entries that one fault is about to insert. */
struct memtug_fill {
	struct memtug_window *window;
	struct vm_area_struct *vma;
	pgoff_t index; /* the page that was touched */
	struct memtug_span span; /* around it, with no entries, in one page table */
};

void memtug_window_zap(struct memtug_window *window, struct memtug_span span);

void memtug_fill_set_span(struct memtug_fill *fill, unsigned long size);
int memtug_fill_prepare(struct memtug_fill *fill);
void memtug_fill_pages(const struct memtug_fill *fill, struct page **pages,
		       const unsigned long *writable, unsigned long first);
void memtug_fill_record(const struct memtug_fill *fill);
vm_fault_t memtug_fill_scratch(const struct memtug_fill *fill, int reason);
vm_fault_t memtug_fill_status(const struct memtug_fill *fill);

static inline bool memtug_span_is_empty(struct memtug_span span)
{
	return span.first >= span.end;
}

static inline struct memtug_span memtug_span_page(pgoff_t index)
{
	return (struct memtug_span){ index, index + 1 };
}

static inline struct memtug_span memtug_span_overlap(struct memtug_span a, struct memtug_span b)
{
	return (struct memtug_span){ max(a.first, b.first), min(a.end, b.end) };
}

/* The least span that covers both. @b is not empty. */
static inline struct memtug_span memtug_span_hull(struct memtug_span a, struct memtug_span b)
{
	if (memtug_span_is_empty(a))
		return b;
	return (struct memtug_span){ min(a.first, b.first), max(a.end, b.end) };
}

static inline unsigned long memtug_window_address(const struct memtug_window *window, pgoff_t index)
{
	return window->start + (index << PAGE_SHIFT);
}

static inline pgoff_t memtug_window_index(const struct memtug_window *window, unsigned long address)
{
	return (address - window->start) >> PAGE_SHIFT;
}

static inline bool memtug_window_is_live(const struct memtug_window *window)
{
	return memtug_region_has(window->region, MEMTUG_REGION_LIVE);
}

static inline unsigned long memtug_window_owner_address(const struct memtug_window *window,
							pgoff_t index)
{
	return window->owner_start + (index << PAGE_SHIFT);
}

static inline struct memtug_extent memtug_window_owner_extent(const struct memtug_window *window,
							      struct memtug_span span)
{
	return (struct memtug_extent){ memtug_window_owner_address(window, span.first),
				       memtug_window_owner_address(window, span.end) };
}

/* The pages of a live window that show any of @extent, which overlaps it in the owner. */
static inline struct memtug_span memtug_window_owner_span(const struct memtug_window *window,
							  struct memtug_extent extent)
{
	unsigned long start = max(extent.start, window->owner_start) - window->owner_start;
	unsigned long end = min(extent.end - window->owner_start, window->nr_pages << PAGE_SHIFT);

	return (struct memtug_span){ PFN_DOWN(start), PFN_UP(end) };
}

#endif

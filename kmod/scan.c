// SPDX-License-Identifier: GPL-2.0
/*
 * Scans of an owner's page tables, for faults. A scan keeps no reference on the pages it finds: it
 * is a look-up of change.c, so each change of the owner's page tables cuts it back.
 *
 * A scan begins under memtug_space_mmget() and the owner's mmap lock, and ends under the window's
 * lock. As in live.c, whatever may allocate the owner's page tables is charged to the owner.
 */
#include <linux/hugetlb.h>

#include "compat.h"
#include "live.h"
#include "pin.h"
#include "scan.h"

/* Holds up to @count present pages in @pages. Returns how many, or 0. */
static long scan_hold_pages(struct memtug_scan *scan, unsigned long address, long count,
			    bool writable, struct page **pages)
{
	unsigned int flags = FOLL_NOFAULT | FOLL_NOWAIT | (writable ? FOLL_WRITE : 0);
	long got = memtug_gup_remote(scan->region->space->mm, address, count, flags, pages, NULL);

	return max(got, 0L);
}

/* Records up to @count present pages. Returns how many, or 0. */
static long scan_pages(struct memtug_scan *scan, unsigned long address, long count, bool writable)
{
	unsigned long index = (address - scan->base) >> PAGE_SHIFT;
	long got = scan_hold_pages(scan, address, count, writable, scan->pages + index);

	/* The look-up, not a reference, says whether they are still the owner's. */
	memtug_put_pages(scan->pages + index, got);
	if (writable)
		bitmap_set(scan->writable, index, got);
	else
		bitmap_clear(scan->writable, index, got);
	return got;
}

/* Like scan_pages(), with the most rights that the owner's own entries give. */
static long scan_pages_max_rights(struct memtug_scan *scan, unsigned long address, long count)
{
	if (!scan->may_write)
		return scan_pages(scan, address, count, false);
	return scan_pages(scan, address, count, true) ?: scan_pages(scan, address, 1, false);
}

/* Returns the start of the run of present pages that ends at the scan's address. */
static unsigned long scan_backwards(struct memtug_scan *scan)
{
	unsigned long at = scan->address, start = scan->extent.start;
	long count = (at - start) >> PAGE_SHIFT;

	/* Usually all are there, and one call finds them. */
	if (count && scan_pages(scan, start, count, scan->may_write) == count)
		return start;
	while (at > start && scan_pages_max_rights(scan, at - PAGE_SIZE, 1))
		at -= PAGE_SIZE;
	return at;
}

static void scan_neighbours(struct memtug_scan *scan)
{
	struct memtug_extent *extent = &scan->extent;
	unsigned long at;
	long got = 1;

	for (at = scan->address + PAGE_SIZE; got && at < extent->end; at += got << PAGE_SHIFT)
		got = scan_pages_max_rights(scan, at, (extent->end - at) >> PAGE_SHIFT);
	extent->end = at;
	extent->start = scan_backwards(scan);
}

static struct memtug_extent extent_clamp(struct memtug_extent a, unsigned long start,
					 unsigned long end)
{
	return (struct memtug_extent){ max(a.start, start), min(a.end, end) };
}

/* Linux 6.1 faults hugetlb pages in even when told not to, so ask only for what the access needs. */
static void scan_limit_hugetlb(struct memtug_scan *scan, struct vm_area_struct *vma)
{
	unsigned long size = vma_kernel_pagesize(vma);
	unsigned long start = round_down(scan->address, size);

	scan->extent = extent_clamp(scan->extent, start, start + size);
	if (!scan->write && !(vma->vm_flags & VM_SHARED))
		scan->may_write = false;
}

/* Cuts the extent and the rights down to those of the owner's VMA, and begins the look-up. */
static int scan_begin_lookup(struct memtug_scan *scan)
{
	struct vm_area_struct *vma = vma_lookup(scan->region->space->mm, scan->address);
	struct memtug_changes *changes = &scan->region->space->changes;
	int err = memtug_live_check_access(scan->region, vma, scan->write);

	if (err)
		return err;
	scan->extent = extent_clamp(scan->extent, vma->vm_start, vma->vm_end);
	if (is_vm_hugetlb_page(vma))
		scan_limit_hugetlb(scan, vma);
	scan->base = scan->extent.start;
	scan->may_write &= !!(vma->vm_flags & VM_WRITE);
	bitmap_zero(scan->writable, MEMTUG_SCAN_PAGES);

	memtug_lookup_begin(changes, &scan->lookup, scan->address, scan->extent);
	return 0;
}

/*
 * Finds the run of present pages, without faulting. The caller holds the owner's mmap lock, and
 * after success must end the scan. -EAGAIN says that the page needs faulting in.
 */
int memtug_scan_begin(struct memtug_scan *scan)
{
	int err = scan_begin_lookup(scan);

	if (err)
		return err;
	if (scan->write ? scan_pages(scan, scan->address, 1, true) :
			  scan_pages_max_rights(scan, scan->address, 1)) {
		scan_neighbours(scan);
		return 0;
	}
	memtug_scan_end(scan);
	return -EAGAIN;
}

/* Finds the huge page at the scan's address, and clears @may_write unless that is writable. */
static int scan_find_huge_page(struct memtug_scan *scan)
{
	struct page *page;
	bool huge;

	while (!scan_hold_pages(scan, scan->address, 1, scan->may_write, &page)) {
		if (scan->write || !scan->may_write)
			return -EAGAIN;
		scan->may_write = false;
	}
	huge = memtug_page_suits_huge_entry(page, scan->address);
	scan->huge_pfn = round_down(page_to_pfn(page), PTRS_PER_PTE);
	put_page(page);
	return huge ? 0 : -EXDEV;
}

/* The owner may map a huge page with small entries, and have changed some of them. */
static bool scan_is_all_of_huge_page(struct memtug_scan *scan)
{
	unsigned long done;
	bool same = true;
	long got;

	if (scan->extent.end - scan->extent.start != PMD_SIZE)
		return false;
	for (done = 0; same && done < PTRS_PER_PTE; done += got) {
		got = scan_hold_pages(scan, scan->base + (done << PAGE_SHIFT),
				      min_t(long, PTRS_PER_PTE - done, MEMTUG_SCAN_PAGES),
				      scan->may_write, scan->pages);
		same = got && memtug_pages_are_consecutive(scan->pages, got, scan->huge_pfn + done);
		memtug_put_pages(scan->pages, got);
	}
	return same;
}

/*
 * Like memtug_scan_begin(), for an extent of PMD_SIZE bytes. It fails with -EXDEV unless one huge
 * entry can show all of that, and otherwise sets @huge_pfn, and @may_write for the entry.
 */
int memtug_scan_begin_huge(struct memtug_scan *scan)
{
	int err = scan_begin_lookup(scan);

	if (err)
		return err;
	err = scan_find_huge_page(scan);
	if (!err && !scan_is_all_of_huge_page(scan))
		err = -EXDEV;
	if (err)
		memtug_scan_end(scan);
	return err;
}

/*
 * Drops from the extent what the owner has changed meanwhile, and says whether anything is left.
 * That stays true while the caller holds a lock that its watcher on the owner takes.
 */
bool memtug_scan_end(struct memtug_scan *scan)
{
	struct memtug_extent good = memtug_lookup_end(&scan->region->space->changes, &scan->lookup);

	scan->extent = extent_clamp(scan->extent, good.start, good.end);
	return scan->extent.start < scan->extent.end;
}

/* Faulting ahead is speculative, so it must not wait, nor dirty a file's pages. */
static void fault_in_ahead(struct memtug_scan *scan, struct memtug_extent ahead)
{
	struct mm_struct *mm = scan->region->space->mm;
	struct vm_area_struct *vma = vma_lookup(mm, scan->address);
	struct mem_cgroup *previous = memtug_memcg_enter(mm);
	unsigned int flags = FOLL_NOWAIT;

	if (scan->write && vma_is_anonymous(vma))
		flags |= FOLL_WRITE;
	ahead = extent_clamp(ahead, vma->vm_start, vma->vm_end);
	memtug_gup_remote(mm, ahead.start, (ahead.end - ahead.start) >> PAGE_SHIFT, flags, NULL,
			  NULL);
	memtug_memcg_leave(previous);
}

/*
 * Faults the page in, with as much of @ahead as comes easily, and begins the scan. The caller holds
 * no lock. -EAGAIN says that nothing is wrong, but that the page went again before the scan.
 */
int memtug_scan_fault_in(struct memtug_scan *scan, struct memtug_extent ahead)
{
	struct mm_struct *mm = scan->region->space->mm;
	int err;

	err = memtug_changes_wait(&scan->region->space->changes, scan->address);
	if (!err)
		err = memtug_live_fault_in_and_lock(scan->region, scan->address, scan->write);
	if (err)
		return err;

	/* Breaking copy-on-write is itself a change, so this comes before the look-up begins. */
	fault_in_ahead(scan, ahead);
	err = memtug_scan_begin(scan);
	mmap_read_unlock(mm);
	return err;
}

/* Starts to fault the page in, for a caller that can neither wait nor drop the owner's mmap lock. */
int memtug_scan_fault_in_nowait(struct memtug_scan *scan)
{
	struct mem_cgroup *previous = memtug_memcg_enter(scan->region->space->mm);
	unsigned int flags = FOLL_NOWAIT | (scan->write ? FOLL_WRITE : 0);
	struct page *page;
	long got;

	got = memtug_gup_remote(scan->region->space->mm, scan->address, 1, flags, &page, NULL);
	memtug_memcg_leave(previous);
	memtug_put_pages(&page, got);
	return got < 0 ? memtug_gup_error(got) : -EAGAIN;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Look-ups in another process's address space, for copies and for faults.
 *
 * All run under memtug_space_mmget(), so the address space is not torn down. They check the VMA
 * first, both for an exact error and because GUP logs a backtrace for a hole near a stack. None
 * waits for a page with the owner's mmap lock held, beyond what the owner's own faults do.
 */
#include <linux/hugetlb.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "live.h"
#include "pin.h"

/* Comes after any wait for the owner's mmap lock, since that can be long. */
static int live_check_access(struct memtug_region *region, const struct vm_area_struct *vma,
			     bool write)
{
	if (memtug_region_has_ended(region))
		return -ENOENT;
	if (!memtug_is_dumpable(&region->dumpable))
		return -ECONNREFUSED;
	return memtug_vma_check(vma, write);
}

/*
 * The owner's page tables must be charged to the owner. Were they the holder's, a holder over its
 * memory limit would be put to sleep with the owner's mmap lock held.
 */
static struct mem_cgroup *charge_owner(struct mm_struct *mm)
{
	return set_active_memcg(get_mem_cgroup_from_mm(mm));
}

static void stop_charging_owner(struct mem_cgroup *previous)
{
	mem_cgroup_put(set_active_memcg(previous));
}

static void put_pages(struct page **pages, long count)
{
	while (count-- > 0)
		put_page(pages[count]);
}

/* Pages to be written are pinned. The others are not, as a pin would break copy-on-write. */
static long live_hold_pages(struct mm_struct *mm, unsigned long address, unsigned long count,
			    bool write, struct page **pages, int *locked)
{
	struct mem_cgroup *previous = charge_owner(mm);
	long got;

	if (write)
		got = memtug_pin_remote(mm, address, count, FOLL_WRITE, pages, locked);
	else
		got = memtug_gup_remote(mm, address, count, 0, pages, locked);
	stop_charging_owner(previous);
	return got > 0 ? got : memtug_gup_error(got);
}

static void live_drop_pages(struct page **pages, long count, bool write)
{
	if (write)
		unpin_user_pages(pages, count);
	else
		put_pages(pages, count);
}

/* Returns a count with the mmap lock held, or an error without. -EAGAIN asks for another try. */
static long live_try_hold_pages(struct memtug_region *region, unsigned long address,
				unsigned long count, bool write, struct page **pages)
{
	struct mm_struct *mm = region->space->mm;
	struct vm_area_struct *vma;
	int locked = 1;
	long got;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = vma_lookup(mm, address);
	got = live_check_access(region, vma, write);
	if (!got) {
		count = min(count, (vma->vm_end - address) >> PAGE_SHIFT);
		got = live_hold_pages(mm, address, count, write, pages, &locked);
	}
	if (got > 0 && !locked) {
		live_drop_pages(pages, got, write);
		return -EAGAIN;
	}
	if (got < 0 && locked)
		mmap_read_unlock(mm);
	return got;
}

/*
 * Holds one to @count pages from page-aligned @address. Returns how many, or an error; -EAGAIN after
 * it has had to wait for them.
 *
 * For writing, the owner's mmap lock stays held until memtug_live_put_pages(), so that no store can
 * land after the owner's mprotect() or fork() has returned. The caller must not sleep meanwhile.
 */
long memtug_live_get_pages(struct memtug_region *region, u64 address, unsigned long count,
			   bool write, struct page **pages)
{
	long got;

	if (address > ULONG_MAX)
		return -ENXIO;
	if (memtug_space_mmget(region->space))
		return -ENOENT;
	got = live_try_hold_pages(region, address, count, write, pages);
	if (got > 0 && write)
		return got;
	if (got > 0)
		mmap_read_unlock(region->space->mm);
	memtug_space_mmput(region->space);
	return got;
}

void memtug_live_put_pages(struct memtug_region *region, unsigned long count, bool write,
			   struct page **pages)
{
	if (!write) {
		put_pages(pages, count);
		return;
	}
	mmap_read_unlock(region->space->mm);
	memtug_space_mmput(region->space);
	unpin_user_pages_dirty_lock(pages, count, true);
}

/* Records up to @count present pages. Returns how many, or 0. */
static long scan_pages(struct memtug_scan *scan, unsigned long address, long count, bool writable)
{
	unsigned long index = (address - scan->base) >> PAGE_SHIFT;
	unsigned int flags = FOLL_NOFAULT | FOLL_NOWAIT | (writable ? FOLL_WRITE : 0);
	long got;

	got = memtug_gup_remote(scan->region->space->mm, address, count, flags, scan->pages + index,
				NULL);
	if (got <= 0)
		return 0;
	/* The look-up, not a reference, says whether they are still the owner's. */
	put_pages(scan->pages + index, got);
	if (writable)
		bitmap_set(scan->writable, index, got);
	return got;
}

/* Like scan_pages(), with the most rights that the owner's own entries give. */
static long scan_pages_max_rights(struct memtug_scan *scan, unsigned long address, long count)
{
	if (!scan->may_write)
		return scan_pages(scan, address, count, false);
	return scan_pages(scan, address, count, true) ?: scan_pages(scan, address, 1, false);
}

static void scan_neighbours(struct memtug_scan *scan)
{
	struct memtug_extent *extent = &scan->extent;
	unsigned long at;
	long got = 1;

	for (at = scan->address + PAGE_SIZE; got && at < extent->end; at += got << PAGE_SHIFT)
		got = scan_pages_max_rights(scan, at, (extent->end - at) >> PAGE_SHIFT);
	extent->end = at;

	at = scan->address;
	while (at > extent->start && scan_pages_max_rights(scan, at - PAGE_SIZE, 1))
		at -= PAGE_SIZE;
	extent->start = at;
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

/*
 * Finds the run of present pages, without faulting. The caller holds the owner's mmap lock, and
 * after success must end the scan. -EAGAIN says that the page needs faulting in.
 */
int memtug_scan_begin(struct memtug_scan *scan)
{
	struct vm_area_struct *vma = vma_lookup(scan->region->space->mm, scan->address);
	struct memtug_changes *changes = &scan->region->space->changes;
	int err = live_check_access(scan->region, vma, scan->write);

	if (err)
		return err;
	scan->extent = extent_clamp(scan->extent, vma->vm_start, vma->vm_end);
	if (is_vm_hugetlb_page(vma))
		scan_limit_hugetlb(scan, vma);
	scan->base = scan->extent.start;
	scan->may_write &= !!(vma->vm_flags & VM_WRITE);
	bitmap_zero(scan->writable, MEMTUG_SCAN_PAGES);

	memtug_lookup_begin(changes, &scan->lookup, scan->address, scan->extent);
	if (scan->write ? scan_pages(scan, scan->address, 1, true) :
			  scan_pages_max_rights(scan, scan->address, 1)) {
		scan_neighbours(scan);
		return 0;
	}
	memtug_lookup_end(changes, &scan->lookup);
	return -EAGAIN;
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
	struct mem_cgroup *previous = charge_owner(mm);
	unsigned int flags = FOLL_NOWAIT;

	if (scan->write && vma_is_anonymous(vma))
		flags |= FOLL_WRITE;
	ahead = extent_clamp(ahead, vma->vm_start, vma->vm_end);
	memtug_gup_remote(mm, ahead.start, (ahead.end - ahead.start) >> PAGE_SHIFT, flags, NULL,
			  NULL);
	stop_charging_owner(previous);
}

/*
 * Faults the page in, with as much of @ahead as comes easily, and begins the scan. The caller holds
 * no lock. -EAGAIN says that nothing is wrong, but that the page went again before the scan.
 */
int memtug_scan_fault_in(struct memtug_scan *scan, struct memtug_extent ahead)
{
	struct mm_struct *mm = scan->region->space->mm;
	struct page *page;
	long got;

	got = memtug_changes_wait(&scan->region->space->changes, scan->address);
	if (!got)
		got = live_try_hold_pages(scan->region, scan->address, 1, scan->write, &page);
	if (got < 0)
		return got;
	live_drop_pages(&page, 1, scan->write);

	/* Breaking copy-on-write is itself a change, so this comes before the look-up begins. */
	fault_in_ahead(scan, ahead);
	got = memtug_scan_begin(scan);
	mmap_read_unlock(mm);
	return got;
}

/* Starts to fault the page in, for a caller that can neither wait nor drop the owner's mmap lock. */
int memtug_scan_fault_in_nowait(struct memtug_scan *scan)
{
	struct mem_cgroup *previous = charge_owner(scan->region->space->mm);
	unsigned int flags = FOLL_NOWAIT | (scan->write ? FOLL_WRITE : 0);
	struct page *page;
	long got;

	got = memtug_gup_remote(scan->region->space->mm, scan->address, 1, flags, &page, NULL);
	stop_charging_owner(previous);
	put_pages(&page, got);
	return got < 0 ? memtug_gup_error(got) : -EAGAIN;
}

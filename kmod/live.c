// SPDX-License-Identifier: GPL-2.0
/*
 * Look-ups in another process's address space that hold its pages for a copy. Those that are read
 * are put in the space's cache.
 *
 * All run under memtug_space_mmget(), so the address space is not torn down. They check the VMA
 * first, both for an exact error and because GUP logs a backtrace for a hole near a stack. None
 * waits for a page with the owner's mmap lock held, beyond what the owner's own faults do.
 *
 * Whatever may allocate the owner's page tables is charged to the owner. Were they the holder's, a
 * holder over its memory limit would be put to sleep with the owner's mmap lock held.
 */
#include <linux/hugetlb.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "live.h"
#include "pin.h"

#define MAX_READ_AHEAD_PAGES 32L

/* Comes after any wait for the owner's mmap lock, since that can be long. */
int memtug_live_check_access(struct memtug_region *region, const struct vm_area_struct *vma,
			     bool write)
{
	if (memtug_region_has_ended(region))
		return -ENOENT;
	if (!memtug_is_dumpable(&region->dumpable))
		return -ECONNREFUSED;
	return memtug_vma_check(vma, write);
}

/* Pages to be written are pinned. The others are not, as a pin would break copy-on-write. */
static long live_hold_pages(struct mm_struct *mm, unsigned long address, unsigned long count,
			    bool write, struct page **pages, int *locked)
{
	struct mem_cgroup *previous = memtug_memcg_enter(mm);
	long got;

	if (write)
		got = memtug_pin_remote(mm, address, count, FOLL_WRITE, pages, locked);
	else
		got = memtug_gup_remote(mm, address, count, 0, pages, locked);
	memtug_memcg_leave(previous);
	return got > 0 ? got : memtug_gup_error(got);
}

static void live_drop_pages(struct page **pages, long count, bool write)
{
	if (write)
		unpin_user_pages(pages, count);
	else
		memtug_put_pages(pages, count);
}

/* Holds up to @count pages that are present, and caches them. Returns how many, or 0. */
static long live_cache_pages(struct memtug_space *space, unsigned long address, long count,
			     struct page **pages)
{
	struct memtug_extent extent = { address, address + (count << PAGE_SHIFT) };
	struct memtug_lookup lookup;
	long got;

	memtug_lookup_begin(&space->changes, &lookup, address, extent);
	got = memtug_gup_remote(space->mm, address, count, FOLL_NOFAULT | FOLL_NOWAIT, pages, NULL);
	got = max(got, 0L);
	memtug_tlb_fill(&space->tlb, &lookup, pages, got);
	return got;
}

static noinline_for_stack void live_read_ahead(struct memtug_space *space, unsigned long address,
					       long count)
{
	struct page *pages[MAX_READ_AHEAD_PAGES];

	memtug_put_pages(pages, live_cache_pages(space, address, count, pages));
}

/* Linux 6.1 faults hugetlb pages in even when told not to, so ask only for what the get needs. */
static long live_cache_hugetlb_pages(struct memtug_space *space, unsigned long address, long count,
				     struct page **pages)
{
	struct mem_cgroup *previous = memtug_memcg_enter(space->mm);
	long got = live_cache_pages(space, address, count, pages);

	memtug_memcg_leave(previous);
	return got;
}

/*
 * Like live_cache_pages(). Short gets that follow on from each other also have the next pages
 * cached, twice as many each time, so that they waste no more look-ups than they use.
 */
static long live_hold_present_pages(struct memtug_space *space, struct vm_area_struct *vma,
				    unsigned long address, long count, struct page **pages)
{
	const struct memtug_extent *last = &space->tlb.last_filled;
	unsigned long end = address + (count << PAGE_SHIFT), ahead = 0;
	long got;

	if (is_vm_hugetlb_page(vma))
		return live_cache_hugetlb_pages(space, address, count, pages);
	if (address == READ_ONCE(last->end) && count < MAX_READ_AHEAD_PAGES / 2)
		ahead = min(2 * (address - READ_ONCE(last->start)), vma->vm_end - end);

	got = live_cache_pages(space, address, count, pages);
	if (got == count && ahead)
		live_read_ahead(space, end, min_t(long, PFN_DOWN(ahead), MAX_READ_AHEAD_PAGES));
	return got;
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
	got = memtug_live_check_access(region, vma, write);
	if (!got) {
		count = min(count, (vma->vm_end - address) >> PAGE_SHIFT);
		if (!write)
			got = live_hold_present_pages(region->space, vma, address, count, pages);
		if (!got)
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

/* Returns 0 with the owner's mmap lock held, or an error without. -EAGAIN asks for another try. */
int memtug_live_fault_in_and_lock(struct memtug_region *region, unsigned long address, bool write)
{
	struct page *page;
	long got = live_try_hold_pages(region, address, 1, write, &page);

	if (got < 0)
		return got;
	live_drop_pages(&page, 1, write);
	return 0;
}

/*
 * Holds one to @count pages from page-aligned @address. Returns how many, or an error; -EAGAIN after
 * it has had to wait for them.
 *
 * For writing, the owner's mmap lock stays held until memtug_live_put_pages(), so that no store can
 * land after the owner's mprotect() or fork() has returned. Meanwhile the caller may sleep only for
 * a DMA engine.
 */
long memtug_live_look_up_pages(struct memtug_region *region, u64 address, unsigned long count,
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

void memtug_live_unpin_pages(struct memtug_region *region, unsigned long count, struct page **pages)
{
	mmap_read_unlock(region->space->mm);
	memtug_space_mmput(region->space);
	unpin_user_pages_dirty_lock(pages, count, true);
}

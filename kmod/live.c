// SPDX-License-Identifier: GPL-2.0
/*
 * Look-ups in another process's address space, for copies and for faults.
 *
 * All run during a visit, which keeps the address space from being torn down. They check the VMA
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
static int check_access(struct memtug_region *region, const struct vm_area_struct *vma, bool write)
{
	if (memtug_region_has_ended(region))
		return -ENOENT;
	if (!memtug_mm_is_dumpable(region->space->mm))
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
static long hold_pages(struct mm_struct *mm, unsigned long address, unsigned long count, bool write,
		       struct page **pages, int *locked)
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

static void drop_pages(struct page **pages, long count, bool write)
{
	if (write)
		unpin_user_pages(pages, count);
	else
		put_pages(pages, count);
}

/* Returns a count with the mmap lock held, or an error without. -EAGAIN asks for another try. */
static long try_hold_pages(struct memtug_region *region, unsigned long address, unsigned long count,
			   bool write, struct page **pages)
{
	struct mm_struct *mm = region->space->mm;
	struct vm_area_struct *vma;
	int locked = 1;
	long got;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = vma_lookup(mm, address);
	got = check_access(region, vma, write);
	if (!got) {
		count = min(count, (vma->vm_end - address) >> PAGE_SHIFT);
		got = hold_pages(mm, address, count, write, pages, &locked);
	}
	if (got > 0 && !locked) {
		drop_pages(pages, got, write);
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
	if (memtug_visit_begin(region->space))
		return -ENOENT;
	got = try_hold_pages(region, address, count, write, pages);
	if (got > 0 && write)
		return got;
	if (got > 0)
		mmap_read_unlock(region->space->mm);
	memtug_visit_end(region->space);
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
	memtug_visit_end(region->space);
	unpin_user_pages_dirty_lock(pages, count, true);
}

/* Records up to @count present pages. Returns how many, or 0. */
static long peek(struct memtug_survey *survey, unsigned long address, long count, bool writable)
{
	unsigned long index = (address - survey->base) >> PAGE_SHIFT;
	unsigned int flags = FOLL_NOFAULT | FOLL_NOWAIT | (writable ? FOLL_WRITE : 0);
	long got;

	got = memtug_gup_remote(survey->region->space->mm, address, count, flags,
				survey->pages + index, NULL);
	if (got <= 0)
		return 0;
	/* The look-up, not a reference, says whether they are still the owner's. */
	put_pages(survey->pages + index, got);
	if (writable)
		bitmap_set(survey->writable, index, got);
	return got;
}

/* Like peek(), with the most rights that the owner's own entries give. */
static long peek_best(struct memtug_survey *survey, unsigned long address, long count)
{
	if (!survey->may_write)
		return peek(survey, address, count, false);
	return peek(survey, address, count, true) ?: peek(survey, address, 1, false);
}

static void collect(struct memtug_survey *survey)
{
	struct memtug_extent *extent = &survey->extent;
	unsigned long at;
	long got = 1;

	for (at = survey->address + PAGE_SIZE; got && at < extent->end; at += got << PAGE_SHIFT)
		got = peek_best(survey, at, (extent->end - at) >> PAGE_SHIFT);
	extent->end = at;

	at = survey->address;
	while (at > extent->start && peek_best(survey, at - PAGE_SIZE, 1))
		at -= PAGE_SIZE;
	extent->start = at;
}

static struct memtug_extent within(struct memtug_extent a, unsigned long start, unsigned long end)
{
	return (struct memtug_extent){ max(a.start, start), min(a.end, end) };
}

/* Linux 6.1 faults hugetlb pages in even when told not to, so ask only for what the access needs. */
static void spare_huge_pages(struct memtug_survey *survey, struct vm_area_struct *vma)
{
	unsigned long size = vma_kernel_pagesize(vma);
	unsigned long start = round_down(survey->address, size);

	survey->extent = within(survey->extent, start, start + size);
	if (!survey->write && !(vma->vm_flags & VM_SHARED))
		survey->may_write = false;
}

/*
 * Finds the run of present pages, without faulting. The caller holds the owner's mmap lock, and
 * after success must end the survey. -EAGAIN says that the page needs faulting in.
 */
int memtug_survey_begin(struct memtug_survey *survey)
{
	struct vm_area_struct *vma = vma_lookup(survey->region->space->mm, survey->address);
	struct memtug_changes *changes = &survey->region->space->changes;
	int err = check_access(survey->region, vma, survey->write);

	if (err)
		return err;
	survey->extent = within(survey->extent, vma->vm_start, vma->vm_end);
	if (is_vm_hugetlb_page(vma))
		spare_huge_pages(survey, vma);
	survey->base = survey->extent.start;
	survey->may_write &= !!(vma->vm_flags & VM_WRITE);
	bitmap_zero(survey->writable, MEMTUG_SURVEY_PAGES);

	memtug_lookup_begin(changes, &survey->lookup, survey->address, survey->extent);
	if (survey->write ? peek(survey, survey->address, 1, true) :
			    peek_best(survey, survey->address, 1)) {
		collect(survey);
		return 0;
	}
	memtug_lookup_end(changes, &survey->lookup);
	return -EAGAIN;
}

/*
 * Drops from the extent what the owner has changed meanwhile, and says whether anything is left.
 * That stays true while the caller holds a lock that its watcher on the owner takes.
 */
bool memtug_survey_end(struct memtug_survey *survey)
{
	struct memtug_extent good = memtug_lookup_end(&survey->region->space->changes,
						      &survey->lookup);

	survey->extent = within(survey->extent, good.start, good.end);
	return survey->extent.start < survey->extent.end;
}

/* A guess must not wait, nor dirty a file's pages. */
static void fault_in_ahead(struct memtug_survey *survey, struct memtug_extent ahead)
{
	struct mm_struct *mm = survey->region->space->mm;
	struct vm_area_struct *vma = vma_lookup(mm, survey->address);
	struct mem_cgroup *previous = charge_owner(mm);
	unsigned int flags = FOLL_NOWAIT;

	if (survey->write && vma_is_anonymous(vma))
		flags |= FOLL_WRITE;
	ahead = within(ahead, vma->vm_start, vma->vm_end);
	memtug_gup_remote(mm, ahead.start, (ahead.end - ahead.start) >> PAGE_SHIFT, flags, NULL,
			  NULL);
	stop_charging_owner(previous);
}

/*
 * Faults the page in, with as much of @ahead as comes easily, and begins the survey. The caller holds
 * no lock. -EAGAIN says that nothing is wrong, but that the page has yet to stay.
 */
int memtug_survey_fault_in(struct memtug_survey *survey, struct memtug_extent ahead)
{
	struct mm_struct *mm = survey->region->space->mm;
	struct page *page;
	long got;

	got = memtug_changes_wait(&survey->region->space->changes, survey->address);
	if (!got)
		got = try_hold_pages(survey->region, survey->address, 1, survey->write, &page);
	if (got < 0)
		return got;
	drop_pages(&page, 1, survey->write);

	/* Breaking copy-on-write is itself a change, so this comes before the look-up begins. */
	fault_in_ahead(survey, ahead);
	got = memtug_survey_begin(survey);
	mmap_read_unlock(mm);
	return got;
}

/* Starts to fault the page in, for a caller that can neither wait nor drop the owner's mmap lock. */
int memtug_survey_nudge(struct memtug_survey *survey)
{
	struct mem_cgroup *previous = charge_owner(survey->region->space->mm);
	unsigned int flags = FOLL_NOWAIT | (survey->write ? FOLL_WRITE : 0);
	struct page *page;
	long got;

	got = memtug_gup_remote(survey->region->space->mm, survey->address, 1, flags, &page, NULL);
	stop_charging_owner(previous);
	put_pages(&page, got);
	return got < 0 ? memtug_gup_error(got) : -EAGAIN;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Look-ups in another process's address space, for copies and for faults.
 *
 * All run during a visit, which keeps the address space from being torn down. They check the VMA
 * first, both for an exact error and because GUP logs a backtrace for a hole near a stack. None
 * waits for a page with the owner's mmap lock held, beyond what the owner's own faults do.
 */
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "live.h"
#include "pin.h"

/*
 * All visitors share one reference. Were each to take its own, overlapping visits could keep a dead
 * owner's memory, and its regions, alive for ever. This way they see when theirs is the last.
 */
int memtug_live_visit(struct memtug_space *space)
{
	bool alive;

	spin_lock(&space->lock);
	if (space->visitors)
		alive = atomic_read(&space->mm->mm_users) > 1;
	else
		alive = mmget_not_zero(space->mm);
	space->visitors += alive;
	spin_unlock(&space->lock);

	if (!alive)
		return -ENOENT;
	if (memtug_mm_is_dumpable(space->mm))
		return 0;
	memtug_live_leave(space);
	return -ECONNREFUSED;
}

void memtug_live_leave(struct memtug_space *space)
{
	/* Asynchronous, because a fault must not tear an address space down under its own locks. */
	spin_lock(&space->lock);
	if (!--space->visitors)
		mmput_async(space->mm);
	spin_unlock(&space->lock);
}

static void put_pages(struct page **pages, long count)
{
	while (count-- > 0)
		put_page(pages[count]);
}

/* Returns a count with the mmap lock held, or without it an error, or 0 to be tried again. */
static long try_get_pages(struct mm_struct *mm, unsigned long address, unsigned long count,
			  bool write, struct page **pages)
{
	struct vm_area_struct *vma;
	int locked = 1;
	long got;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = vma_lookup(mm, address);
	got = memtug_vma_check(vma, write);
	if (!got) {
		count = min(count, (vma->vm_end - address) >> PAGE_SHIFT);
		got = memtug_gup_remote(mm, address, count, write ? FOLL_WRITE : 0, pages, &locked);
		if (got <= 0)
			got = memtug_gup_error(got);
	}
	if (got > 0 && locked)
		return got;

	if (locked)
		mmap_read_unlock(mm);
	put_pages(pages, got);
	return min(got, 0L);
}

/*
 * Takes references on one to @count pages from page-aligned @address. Returns how many, or an error.
 *
 * For writing, the owner's mmap lock stays held until memtug_live_put_pages(), so that no store can
 * land after the owner's mprotect() or fork() has returned. The caller must not sleep meanwhile.
 */
long memtug_live_get_pages(struct memtug_space *space, u64 address, unsigned long count, bool write,
			   struct page **pages)
{
	long got;

	if (address > ULONG_MAX)
		return -ENXIO;
	do {
		got = memtug_live_visit(space);
		if (got)
			return got;
		got = try_get_pages(space->mm, address, count, write, pages);
		if (got > 0 && write)
			return got;
		if (got > 0)
			mmap_read_unlock(space->mm);
		memtug_live_leave(space);
	} while (!got);
	return got;
}

void memtug_live_put_pages(struct memtug_space *space, unsigned long count, bool write,
			   struct page **pages)
{
	unsigned long i;

	if (write) {
		mmap_read_unlock(space->mm);
		memtug_live_leave(space);
		for (i = 0; i < count; i++)
			set_page_dirty_lock(pages[i]);
	}
	put_pages(pages, count);
}

/* Records up to @count present pages. Returns how many, or 0. */
static long peek(struct memtug_survey *survey, unsigned long address, long count, bool writable)
{
	unsigned long index = (address - survey->base) >> PAGE_SHIFT;
	unsigned int flags = FOLL_NOFAULT | (writable ? FOLL_WRITE : 0);
	long got;

	got = memtug_gup_remote(survey->space->mm, address, count, flags, survey->pages + index,
				NULL);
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

/*
 * Finds the run of present pages, without faulting. The caller holds the owner's mmap lock, and
 * after success must end the survey. -EAGAIN says that the page needs faulting in.
 */
int memtug_survey_begin(struct memtug_survey *survey)
{
	struct vm_area_struct *vma = vma_lookup(survey->space->mm, survey->address);
	struct memtug_changes *changes = &survey->space->changes;
	int err = memtug_vma_check(vma, survey->write);

	if (err)
		return err;
	survey->extent = within(survey->extent, vma->vm_start, vma->vm_end);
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
	struct memtug_extent good = memtug_lookup_end(&survey->space->changes, &survey->lookup);

	survey->extent = within(survey->extent, good.start, good.end);
	return survey->extent.start < survey->extent.end;
}

/* A guess must not wait, nor dirty a file's pages. */
static void fault_in_ahead(struct memtug_survey *survey, struct memtug_extent ahead)
{
	struct mm_struct *mm = survey->space->mm;
	struct vm_area_struct *vma = vma_lookup(mm, survey->address);
	unsigned int flags = FOLL_NOWAIT;

	if (survey->write && vma_is_anonymous(vma))
		flags |= FOLL_WRITE;
	ahead = within(ahead, vma->vm_start, vma->vm_end);
	memtug_gup_remote(mm, ahead.start, (ahead.end - ahead.start) >> PAGE_SHIFT, flags, NULL,
			  NULL);
}

/*
 * Faults the page in, with as much of @ahead as comes easily, and begins the survey. The caller holds
 * no lock. -EAGAIN says that nothing is wrong, but that the page has yet to stay.
 */
int memtug_survey_fault_in(struct memtug_survey *survey, struct memtug_extent ahead)
{
	struct mm_struct *mm = survey->space->mm;
	struct page *page;
	long got;

	got = memtug_changes_wait(&survey->space->changes, survey->address);
	if (!got)
		got = try_get_pages(mm, survey->address, 1, survey->write, &page);
	if (got <= 0)
		return got ?: -EAGAIN;
	put_page(page);

	/* Breaking copy-on-write is itself a change, so this comes before the look-up begins. */
	fault_in_ahead(survey, ahead);
	got = memtug_survey_begin(survey);
	mmap_read_unlock(mm);
	return got;
}

/* Starts to fault the page in, for a caller that can neither wait nor drop the owner's mmap lock. */
int memtug_survey_nudge(struct memtug_survey *survey)
{
	unsigned int flags = FOLL_NOWAIT | (survey->write ? FOLL_WRITE : 0);
	struct page *page;
	long got;

	got = memtug_gup_remote(survey->space->mm, survey->address, 1, flags, &page, NULL);
	put_pages(&page, got);
	return got < 0 ? memtug_gup_error(got) : -EAGAIN;
}

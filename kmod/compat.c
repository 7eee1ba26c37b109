// SPDX-License-Identifier: GPL-2.0
/*
 * Stand-ins for what older kernels lack, where they are too long for compat.h.
 */
#include <linux/hmm.h>
#include <linux/mmu_notifier.h>

#include "compat.h"

#ifndef MEMTUG_HAVE_FAULT_IN
/* Faults the caller's pages in for writing, and stores nothing. Returns the bytes that are left. */
size_t memtug_fault_in_safe_writeable(const char __user *start, size_t length)
{
	unsigned long at = untagged_addr((unsigned long)start), end = at + length;
	bool unlocked;

	if (mmap_read_lock_killable(current->mm))
		return length;
	while (at < end && !fixup_user_fault(current->mm, at, FAULT_FLAG_WRITE, &unlocked))
		at = (at & PAGE_MASK) + PAGE_SIZE;
	mmap_read_unlock(current->mm);
	return at < end ? end - at : 0;
}
#endif

#ifndef MEMTUG_HAVE_MMPUT_ASYNC
static void mmput_from_work(struct work_struct *work)
{
	mmput(container_of(work, struct mm_struct, async_put_work));
}

/*
 * Drops what the caller has seen to be the last reference. The kernel uses this work item only once
 * none is left, and while this one waits no other can look like the last.
 */
void memtug_queue_mmput(struct workqueue_struct *queue, struct mm_struct *mm)
{
	INIT_WORK(&mm->async_put_work, mmput_from_work);
	queue_work(queue, &mm->async_put_work);
}
#endif

#ifndef MEMTUG_HAVE_FOLL_NOFAULT
#define SNAPSHOT_PAGES 64UL

/* Counts the pages from @start on, up to @count, whose entries have all of @rights. */
static unsigned long count_present(struct mm_struct *mm, unsigned long start, unsigned long count,
				   unsigned long rights)
{
	/* With no fault to make, the walk reads only the mm and an unchanging sequence from this. */
	struct mmu_interval_notifier notifier = { .mm = mm };
	unsigned long pfns[SNAPSHOT_PAGES], done = 0, i;
	struct hmm_range range = { .notifier = &notifier, .hmm_pfns = pfns };

	while (MEMTUG_CAN_SKIP_FAULTS && done < count) {
		unsigned long batch = min(count - done, SNAPSHOT_PAGES);

		range.start = start + (done << PAGE_SHIFT);
		range.end = range.start + (batch << PAGE_SHIFT);
		if (hmm_range_fault(&range))
			break;
		for (i = 0; i < batch; i++, done++) {
			if ((pfns[i] & rights) != rights)
				return done;
		}
	}
	return done;
}

/*
 * Does the work of FOLL_NOFAULT, by lowering @count to the pages that are present. Returns whether
 * there are any. One that goes meanwhile is faulted in after all, which FOLL_NOWAIT keeps short.
 */
bool memtug_limit_gup(struct mm_struct *mm, unsigned long start, unsigned long *count,
		      unsigned int *flags)
{
	if (!(*flags & FOLL_NOFAULT))
		return true;
	*flags = (*flags & ~FOLL_NOFAULT) | FOLL_NOWAIT;
	*count = count_present(mm, start, *count,
			       HMM_PFN_VALID | (*flags & FOLL_WRITE ? HMM_PFN_WRITE : 0));
	return *count;
}
#endif

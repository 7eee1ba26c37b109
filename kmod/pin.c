// SPDX-License-Identifier: GPL-2.0
/*
 * Pinning. Either all of a region's pages are pinned, in the order of its vector, or none is.
 * Pinning runs in the owner before the region is published; unpinning, in whoever ends it.
 */
#include <linux/hugetlb_inline.h>
#include <linux/magic.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "pin.h"

/* Pages handled between chances to reschedule, or to die. */
#define PIN_BATCH 4096UL

/* Does the owner itself have this access to @vma, which may be NULL, and can we share it? */
int memtug_vma_check(const struct vm_area_struct *vma, bool write)
{
	if (!vma || !(vma->vm_flags & VM_READ))
		return -ENXIO;
	if (vma->vm_flags & (VM_IO | VM_PFNMAP))
		return -EMEDIUMTYPE;
	return write && !(vma->vm_flags & VM_WRITE) ? -EROFS : 0;
}

static bool maps_memory_file(struct vm_area_struct *vma)
{
	const struct inode *inode = file_inode(vma->vm_file);

	return is_vm_hugetlb_page(vma) ||
	       (S_ISREG(inode->i_mode) && inode->i_sb->s_magic == TMPFS_MAGIC);
}

/*
 * Private memory is pinned for writing even if holders may only read it. Before Linux 6.2 a read
 * pin can land on the zero page or the page cache, which the owner's next store then replaces.
 */
static unsigned int pin_flags(struct vm_area_struct *vma, bool write)
{
	if (vma->vm_flags & VM_SHARED)
		return write ? FOLL_WRITE : 0;
	if (vma->vm_flags & VM_WRITE)
		return FOLL_WRITE;
	if ((vma->vm_flags & VM_MAYWRITE) && !is_vm_hugetlb_page(vma))
		return FOLL_WRITE | FOLL_FORCE;
	return 0;
}

/* Decides how to pin at @start, and lowers @count to the pages for which that holds. */
static int plan_batch(unsigned long start, bool write, unsigned long *count, unsigned int *flags)
{
	struct vm_area_struct *vma;
	int err;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_lookup(current->mm, start);
	err = memtug_vma_check(vma, write);
	if (!err && write && (vma->vm_flags & VM_SHARED) && !maps_memory_file(vma))
		err = -EMEDIUMTYPE;
	if (!err) {
		*count = min(*count, (vma->vm_end - start) >> PAGE_SHIFT);
		*flags = pin_flags(vma, write);
	}
	mmap_read_unlock(current->mm);
	return err;
}

/*
 * A file system does not expect stores to a page that it has written back. The VMA was checked, but
 * another thread may have replaced it since, and kernels before 6.5 do not refuse such pins.
 */
bool memtug_pages_are_safe_to_write(struct page **pages, unsigned long count)
{
	unsigned long i;

	for (i = 0; i < count; i++) {
		struct folio *folio = page_folio(pages[i]);

		if (!folio_test_anon(folio) && !folio_test_swapbacked(folio) &&
		    !folio_test_hugetlb(folio))
			return false;
	}
	return true;
}

/* Translates the failure of a look-up in a VMA that passed memtug_vma_check(). */
int memtug_gup_error(long result)
{
	if (fatal_signal_pending(current))
		return -EINTR;
	if (result == -ENOMEM || result == -EAGAIN)
		return -ENOMEM;
	return result == -EFAULT || result == -EHWPOISON ? -ENXIO : -EMEDIUMTYPE;
}

/*
 * Before Linux 6.2 a long-term pin waits for an absent page with the mmap lock held, unkillably, and
 * fails where userfaultfd would supply it. So absent pages are first faulted in the ordinary way.
 */
static long pin_pages(unsigned long start, unsigned long count, unsigned int flags,
		      struct page **pages)
{
	long got = memtug_pin_present(start, count, flags | FOLL_LONGTERM, pages);

	if (got > 0)
		return got;
	got = get_user_pages_unlocked(start, count, NULL, flags);
	return got > 0 ? pin_user_pages_fast(start, got, flags | FOLL_LONGTERM, pages) : got;
}

/* Pins from one to @count pages. Returns how many, or an error. */
static long pin_batch(u64 start, unsigned long count, bool write, struct page **pages)
{
	unsigned int flags;
	long pinned;
	int err;

	if (start > ULONG_MAX)
		return -ENXIO;
	err = plan_batch(start, write, &count, &flags);
	if (err)
		return err;

	pinned = pin_pages(start, count, flags, pages);
	if (pinned <= 0)
		return memtug_gup_error(pinned);
	if (write && !memtug_pages_are_safe_to_write(pages, pinned)) {
		unpin_user_pages(pages, pinned);
		return -EMEDIUMTYPE;
	}
	return pinned;
}

/* Advances @pinned, which counts for the whole region, even on failure. */
static int pin_segment(const struct memtug_segment *segment, bool write, struct page **pages,
		       unsigned long *pinned)
{
	unsigned long left = memtug_range_pages(segment->address, segment->length);
	u64 start = round_down(segment->address, PAGE_SIZE);

	while (left) {
		long count = pin_batch(start, min(left, PIN_BATCH), write, pages + *pinned);

		if (count < 0)
			return count;
		*pinned += count;
		left -= count;
		start += (u64)count << PAGE_SHIFT;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

static void release_pages_array(struct page **pages, unsigned long count, bool dirty)
{
	unsigned long done;

	for (done = 0; done < count; done += PIN_BATCH) {
		unpin_user_pages_dirty_lock(pages + done, min(count - done, PIN_BATCH), dirty);
		cond_resched();
	}
	kvfree(pages);
}

/* Pins the caller's pages into a new array. They have been charged, which bounds their number. */
int memtug_pin(const struct memtug_vec *vec, bool write, struct page ***pages)
{
	unsigned long pinned = 0;
	unsigned int i;
	int err = 0;

	*pages = kvmalloc_array(vec->nr_pages, sizeof(**pages), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!*pages)
		return -ENOMEM;

	for (i = 0; i < vec->nr_segments && !err; i++)
		err = pin_segment(&vec->segments[i], write, *pages, &pinned);
	if (err)
		release_pages_array(*pages, pinned, false);
	else
		atomic64_add(pinned, &current->mm->pinned_vm);
	return err;
}

/* Undoes a memtug_pin() that was made in @mm, and frees the array. */
void memtug_unpin(struct mm_struct *mm, const struct memtug_vec *vec, bool write,
		  struct page **pages)
{
	release_pages_array(pages, vec->nr_pages, write);
	atomic64_sub(vec->nr_pages, &mm->pinned_vm);
}

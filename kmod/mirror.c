// SPDX-License-Identifier: GPL-2.0
/*
 * Faults in a window on a live region: copying the owner's page table entries into the holder's.
 *
 * Two processes may map each other, so a fault that holds the holder's mmap lock only ever tries for
 * the owner's. If that fails, or the page is absent, it drops the holder's and holds one lock at a
 * time. It then inserts the entries itself, because a bare retry could lose the same race for ever.
 *
 * An entry is writable only if the owner's was, so copy-on-write and dirty tracking keep working.
 */
#include <linux/file.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "mirror.h"

#define MIN_AHEAD_PAGES 16UL

/* The pages that a holder which is sweeping through the window, either way, will want next. */
struct memtug_span memtug_mirror_ahead(struct memtug_window *window, pgoff_t index)
{
	struct memtug_span last = window->last_filled, ahead = memtug_span_page(index);
	pgoff_t count = clamp_t(pgoff_t, 2 * (last.end - last.first), MIN_AHEAD_PAGES,
				MEMTUG_SCAN_PAGES);

	lockdep_assert_held(&window->lock);
	if (memtug_span_is_empty(last))
		return ahead;
	if (index == last.end)
		ahead.end = index + count;
	else if (index + 1 == last.first)
		ahead.first -= min(index, count - 1);
	return ahead;
}

static void mirror_set_scan_range(struct memtug_scan *scan, const struct memtug_fill *fill)
{
	scan->address = memtug_window_owner_address(fill->window, fill->index);
	scan->extent = memtug_window_owner_extent(fill->window, fill->span);
	scan->may_write = fill->window->writable;
}

/* Ends the scan and inserts what still holds of it. Follows memtug_fill_prepare(). */
static int mirror_insert_ptes(struct memtug_fill *fill, struct memtug_scan *scan)
{
	struct memtug_window *window = fill->window;
	int err = -EAGAIN;

	mutex_lock(&window->lock);
	if (memtug_scan_end(scan) && !window->revoked) {
		fill->span = memtug_span_overlap(fill->span,
						 memtug_window_owner_span(window, scan->extent));
		memtug_fill_pages(fill, scan->pages, scan->writable,
				  (memtug_window_owner_address(window, fill->span.first) -
				   scan->base) >>
					  PAGE_SHIFT);
		window->last_filled = fill->span;
		err = 0;
	}
	mutex_unlock(&window->lock);
	return err;
}

/* The caller holds the holder's mmap lock, which is also the owner's if a process maps itself. */
bool memtug_mirror_trylock_owner(const struct memtug_fill *fill)
{
	struct mm_struct *owner = fill->window->region->space->mm;

	return owner == fill->vma->vm_mm || mmap_read_trylock(owner);
}

void memtug_mirror_unlock_owner(const struct memtug_fill *fill)
{
	struct mm_struct *owner = fill->window->region->space->mm;

	if (owner != fill->vma->vm_mm)
		mmap_read_unlock(owner);
}

/* With the holder's mmap lock held. -EAGAIN says that waiting may help. */
static int mirror_try_nowait(struct memtug_fill *fill, struct memtug_scan *scan, bool can_wait)
{
	int err;

	if (!memtug_mirror_trylock_owner(fill))
		return -EAGAIN;
	mirror_set_scan_range(scan, fill);
	err = memtug_scan_begin(scan);
	if (err == -EAGAIN && !can_wait)
		err = memtug_scan_fault_in_nowait(scan);
	memtug_mirror_unlock_owner(fill);
	return err ?: mirror_insert_ptes(fill, scan);
}

/* With no mmap lock held. The VMA may have gone meanwhile. */
static void mirror_relock_and_insert(struct memtug_fill *fill, struct memtug_scan *scan,
				     struct file *file)
{
	struct mm_struct *holder = fill->window->holder->mm;

	if (mmap_read_lock_killable(holder)) {
		memtug_scan_end(scan);
		return;
	}
	fill->vma = vma_lookup(holder, fill->window->start);
	if (fill->vma && fill->vma->vm_file == file && !memtug_fill_prepare(fill))
		mirror_insert_ptes(fill, scan);
	else
		memtug_scan_end(scan);
	mmap_read_unlock(holder);
}

/*
 * A fault that has dropped the holder's mmap lock can only ask to be retried, so it leaves any error
 * for that retry to report.
 */
static void mirror_defer_error(const struct memtug_fill *fill, int err)
{
	struct memtug_window *window = fill->window;

	mutex_lock(&window->lock);
	if (err != -EAGAIN && err != -EINTR && err)
		window->deferred = (struct memtug_fault_error){ current, fill->index, err };
	else if (window->deferred.task == current)
		window->deferred.task = NULL;
	mutex_unlock(&window->lock);
}

/*
 * Drops the holder's mmap lock, faults the page in, and drops the reference on the owner's mm. After
 * success the scan has begun. The caller holds a reference on the window's file.
 */
static int mirror_unlock_and_fault_in(struct memtug_fill *fill, struct memtug_scan *scan)
{
	struct memtug_window *window = fill->window;
	struct memtug_span ahead;
	int err;

	mmap_read_unlock(window->holder->mm);
	mutex_lock(&window->lock);
	ahead = memtug_span_overlap(memtug_mirror_ahead(window, fill->index), fill->span);
	mutex_unlock(&window->lock);

	err = memtug_scan_fault_in(scan, memtug_window_owner_extent(window, ahead));
	/* The holder can keep its own mmap lock for long, and must not keep the owner alive so. */
	memtug_space_mmput(scan->region->space);
	mirror_defer_error(fill, err);
	return err;
}

static void mirror_wait_and_insert(struct memtug_fill *fill, struct memtug_scan *scan)
{
	struct file *file = get_file(fill->vma->vm_file);

	mirror_set_scan_range(scan, fill);
	if (!mirror_unlock_and_fault_in(fill, scan))
		mirror_relock_and_insert(fill, scan, file);
	fput(file);
}

/*
 * Waits until the owner has the page, for a fault that will then be retried. It drops the holder's
 * mmap lock and the reference on the owner's mm, and allocates no page table.
 */
void memtug_mirror_wait(struct memtug_fill *fill, struct memtug_scan *scan)
{
	struct file *file = get_file(fill->vma->vm_file);

	memtug_fill_set_span(fill, MEMTUG_FILL_BYTES);
	scan->extent = memtug_window_owner_extent(fill->window, memtug_span_page(fill->index));
	if (!mirror_unlock_and_fault_in(fill, scan))
		memtug_scan_end(scan);
	fput(file);
}

/* Returns why the access cannot succeed, if that is known already. */
static int mirror_take_error(const struct memtug_fill *fill, unsigned int flags)
{
	struct memtug_window *window = fill->window;
	struct memtug_fault_error *deferred = &window->deferred;
	int err = 0;

	mutex_lock(&window->lock);
	if (deferred->task == current) {
		if ((flags & FAULT_FLAG_TRIED) && deferred->index == fill->index)
			err = deferred->error;
		deferred->task = NULL;
	}
	if (window->revoked)
		err = -ENOENT;
	mutex_unlock(&window->lock);
	return err;
}

static vm_fault_t mirror_fail_fault(struct memtug_fill *fill, int err)
{
	struct memtug_window *window = fill->window;
	vm_fault_t ret;

	if (err == -ENOMEM)
		return VM_FAULT_OOM;
	/* The pages next to a hole may be real. */
	if (err != -ENOENT)
		fill->span = memtug_span_page(fill->index);
	mutex_lock(&window->lock);
	ret = memtug_fill_scratch(fill, err);
	mutex_unlock(&window->lock);
	return ret;
}

static vm_fault_t mirror_handle_fault(struct memtug_fill *fill, struct memtug_scan *scan,
				      unsigned int flags)
{
	bool can_wait = (flags & FAULT_FLAG_ALLOW_RETRY) && !(flags & FAULT_FLAG_RETRY_NOWAIT);
	int err;

	err = mirror_take_error(fill, flags) ?: memtug_space_mmget(scan->region->space);
	if (err)
		return mirror_fail_fault(fill, err);

	err = mirror_try_nowait(fill, scan, can_wait);
	if (err == -EAGAIN && can_wait) {
		mirror_wait_and_insert(fill, scan);
		return VM_FAULT_RETRY;
	}
	memtug_space_mmput(scan->region->space);

	if (err != -EAGAIN)
		return err ? mirror_fail_fault(fill, err) : VM_FAULT_NOPAGE;
	/* With no entry the access simply faults again. */
	cond_resched();
	return flags & FAULT_FLAG_ALLOW_RETRY ? VM_FAULT_RETRY : VM_FAULT_NOPAGE;
}

/* Follows memtug_fill_prepare(). */
vm_fault_t memtug_mirror_fault(struct memtug_fill *fill, unsigned int flags)
{
	struct memtug_scan scan = {
		.region = fill->window->region,
		.write = flags & FAULT_FLAG_WRITE,
	};
	vm_fault_t ret;

	/* Some kernel callers would fault again and again without looking for signals. */
	if (fatal_signal_pending(current))
		return VM_FAULT_SIGBUS;

	scan.pages = kmalloc_array(MEMTUG_SCAN_PAGES, sizeof(*scan.pages), GFP_KERNEL);
	if (!scan.pages)
		return VM_FAULT_OOM;
	ret = mirror_handle_fault(fill, &scan, flags);
	kfree(scan.pages);
	return ret;
}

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

#include "fault.h"
#include "live.h"

#define MIN_AHEAD_PAGES 16UL

static unsigned long owner_address(const struct memtug_window *window, pgoff_t index)
{
	return window->owner_start + (index << PAGE_SHIFT);
}

static struct memtug_extent to_extent(const struct memtug_window *window, struct memtug_span span)
{
	return (struct memtug_extent){ owner_address(window, span.first),
				       owner_address(window, span.end) };
}

/* The pages that a holder which is sweeping through the window, either way, will want next. */
struct memtug_span memtug_mirror_ahead(struct memtug_window *window, pgoff_t index)
{
	struct memtug_span last = window->last_filled, ahead = memtug_span_page(index);
	pgoff_t count = clamp_t(pgoff_t, 2 * (last.end - last.first), MIN_AHEAD_PAGES,
				MEMTUG_SURVEY_PAGES);

	lockdep_assert_held(&window->lock);
	if (memtug_span_is_empty(last))
		return ahead;
	if (index == last.end)
		ahead.end = index + count;
	else if (index + 1 == last.first)
		ahead.first -= min(index, count - 1);
	return ahead;
}

static void aim(struct memtug_survey *survey, const struct memtug_fill *fill)
{
	survey->address = owner_address(fill->window, fill->index);
	survey->extent = to_extent(fill->window, fill->span);
	survey->may_write = fill->window->writable;
}

/* Ends the survey and inserts what still holds of it. The fill has been prepared. */
static int install(struct memtug_fill *fill, struct memtug_survey *survey)
{
	struct memtug_window *window = fill->window;
	int err = -EAGAIN;

	mutex_lock(&window->lock);
	if (memtug_survey_end(survey) && !window->revoked) {
		fill->span = memtug_span_overlap(fill->span,
						 memtug_window_owner_span(window, survey->extent));
		memtug_fill_pages(fill, survey->pages, survey->writable,
				  (owner_address(window, fill->span.first) - survey->base) >>
					  PAGE_SHIFT);
		window->last_filled = fill->span;
		err = 0;
	}
	mutex_unlock(&window->lock);
	return err;
}

/* With the holder's mmap lock held. -EAGAIN says that waiting may help. */
static int try_quickly(struct memtug_fill *fill, struct memtug_survey *survey, bool can_wait)
{
	struct mm_struct *owner = survey->region->space->mm;
	bool foreign = owner != fill->vma->vm_mm;
	int err;

	if (foreign && !mmap_read_trylock(owner))
		return -EAGAIN;
	aim(survey, fill);
	err = memtug_survey_begin(survey);
	if (err == -EAGAIN && !can_wait)
		err = memtug_survey_nudge(survey);
	if (foreign)
		mmap_read_unlock(owner);
	return err ?: install(fill, survey);
}

/* With no mmap lock held. The VMA may have gone meanwhile. */
static void install_late(struct memtug_fill *fill, struct memtug_survey *survey, struct file *file)
{
	struct mm_struct *holder = fill->window->holder->mm;

	if (mmap_read_lock_killable(holder)) {
		memtug_survey_end(survey);
		return;
	}
	fill->vma = vma_lookup(holder, fill->window->start);
	if (fill->vma && fill->vma->vm_file == file && !memtug_fill_prepare(fill))
		install(fill, survey);
	else
		memtug_survey_end(survey);
	mmap_read_unlock(holder);
}

/*
 * A fault that has dropped the holder's mmap lock can only ask to be retried, so it leaves any error
 * for that retry to report.
 */
static void leave_verdict(const struct memtug_fill *fill, int err)
{
	struct memtug_window *window = fill->window;

	mutex_lock(&window->lock);
	if (err != -EAGAIN && err != -EINTR && err)
		window->verdict = (struct memtug_verdict){ current, fill->index, err };
	else if (window->verdict.task == current)
		window->verdict.task = NULL;
	mutex_unlock(&window->lock);
}

/* Drops the holder's mmap lock, and ends the visit. */
static void wait_and_install(struct memtug_fill *fill, struct memtug_survey *survey)
{
	struct file *file = get_file(fill->vma->vm_file);
	struct memtug_window *window = fill->window;
	struct memtug_span ahead;
	int err;

	mmap_read_unlock(window->holder->mm);
	mutex_lock(&window->lock);
	ahead = memtug_span_overlap(memtug_mirror_ahead(window, fill->index), fill->span);
	mutex_unlock(&window->lock);

	aim(survey, fill);
	err = memtug_survey_fault_in(survey, to_extent(window, ahead));
	/* The holder can keep its own mmap lock for long, and must not keep the owner alive so. */
	memtug_visit_end(survey->region->space);
	leave_verdict(fill, err);
	if (!err)
		install_late(fill, survey, file);
	fput(file);
}

/* Returns why the access cannot succeed, if that is known already. */
static int known_error(const struct memtug_fill *fill, unsigned int flags)
{
	struct memtug_window *window = fill->window;
	struct memtug_verdict *verdict = &window->verdict;
	int err = 0;

	mutex_lock(&window->lock);
	if (verdict->task == current) {
		if ((flags & FAULT_FLAG_TRIED) && verdict->index == fill->index)
			err = verdict->error;
		verdict->task = NULL;
	}
	if (window->revoked)
		err = -ENOENT;
	mutex_unlock(&window->lock);
	return err;
}

static vm_fault_t refuse(struct memtug_fill *fill, int err)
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

static vm_fault_t fault_visiting(struct memtug_fill *fill, struct memtug_survey *survey,
				 unsigned int flags)
{
	bool can_wait = (flags & FAULT_FLAG_ALLOW_RETRY) && !(flags & FAULT_FLAG_RETRY_NOWAIT);
	int err;

	err = known_error(fill, flags) ?: memtug_visit_begin(survey->region->space);
	if (err)
		return refuse(fill, err);

	err = try_quickly(fill, survey, can_wait);
	if (err == -EAGAIN && can_wait) {
		wait_and_install(fill, survey);
		return VM_FAULT_RETRY;
	}
	memtug_visit_end(survey->region->space);

	if (err != -EAGAIN)
		return err ? refuse(fill, err) : VM_FAULT_NOPAGE;
	/* With no entry the access simply faults again. */
	cond_resched();
	return flags & FAULT_FLAG_ALLOW_RETRY ? VM_FAULT_RETRY : VM_FAULT_NOPAGE;
}

/* The fill has been prepared. */
vm_fault_t memtug_mirror_fault(struct memtug_fill *fill, unsigned int flags)
{
	struct memtug_survey survey = {
		.region = fill->window->region,
		.write = flags & FAULT_FLAG_WRITE,
	};
	vm_fault_t ret;

	/* Some kernel callers would fault again and again without looking for signals. */
	if (fatal_signal_pending(current))
		return VM_FAULT_SIGBUS;

	survey.pages = kmalloc_array(MEMTUG_SURVEY_PAGES, sizeof(*survey.pages), GFP_KERNEL);
	if (!survey.pages)
		return VM_FAULT_OOM;
	ret = fault_visiting(fill, &survey, flags);
	kfree(survey.pages);
	return ret;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Holding the pages of a transfer's next bytes while a DMA engine moves them.
 *
 * A step moves a prefix of what is left, and reports no error. Whatever it cannot do is left to the
 * CPU, which faults pages in, waits for them, and finds the exact error.
 *
 * Pages are looked up afresh for each step, the source's first. Unless the destination is a pinned
 * region, its pages are pinned and its mmap lock is held until the engine has finished, so that no
 * store lands after a munmap(), mprotect() or fork() there has returned.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "dma_pool.h"
#include "live.h"
#include "offload.h"
#include "pin.h"

/* While a step finds its pages, a channel can fill up or be given back, and the source change. */
#define STEP_TRIES 3

/* The pages of one side, where they are not a pinned region's. */
struct hold {
	unsigned long count;
	struct page *pages[MEMTUG_DMA_MAX_PAGES];
};

struct memtug_offload_step {
	struct memtug_dma_job job;
	struct hold to;
	struct hold from;
};

/*
 * Holds one to @count of the caller's own pages, as memtug_live_look_up_pages() does an owner's,
 * but subject to the caller's protection keys. GUP would log a hole near a stack, so check first.
 */
static long own_get_pages(u64 address, unsigned long count, bool write, struct page **pages)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	unsigned long start;
	long got;

	if (!access_ok(memtug_user_ptr(address), PAGE_SIZE))
		return -EFAULT;
	start = untagged_addr((unsigned long)address);
	if (mmap_read_lock_killable(mm))
		return -EINTR;
	vma = vma_lookup(mm, start);
	got = memtug_vma_check(vma, write);
	if (got) {
		mmap_read_unlock(mm);
		return got;
	}
	count = min(count, (vma->vm_end - start) >> PAGE_SHIFT);
	if (!write) {
		mmap_read_unlock(mm);
		return get_user_pages_fast(start, count, 0, pages);
	}
	got = memtug_pin_own(start, count, FOLL_WRITE | FOLL_NOWAIT, pages);
	if (got <= 0)
		mmap_read_unlock(mm);
	return got;
}

static void own_put_pages(unsigned long count, bool write, struct page **pages)
{
	if (write) {
		mmap_read_unlock(current->mm);
		unpin_user_pages_dirty_lock(pages, count, true);
		return;
	}
	while (count--)
		put_page(pages[count]);
}

/* Finds up to @length bytes, which lie in the side's current segment. Returns how many. */
static size_t hold_get(struct hold *hold, const struct memtug_side *side, size_t length,
		       struct memtug_dma_buffer *buffer)
{
	u64 address = memtug_cursor_address(&side->cursor), start = round_down(address, PAGE_SIZE);
	unsigned long count = memtug_range_pages(address, length);
	struct memtug_region *region = side->region;
	long got;

	hold->count = 0;
	buffer->offset = offset_in_page(address);
	if (region && (memtug_region_has_ended(region) || memtug_space_is_dead(region->space)))
		return 0;
	if (region && region->pages) {
		buffer->pages = region->pages + memtug_cursor_page(&side->cursor);
		return length;
	}

	/* The cache of pages would end a step at its first miss. */
	if (region)
		got = memtug_live_look_up_pages(region, start, count, side->write, hold->pages);
	else
		got = own_get_pages(start, count, side->write, hold->pages);
	if (got <= 0)
		return 0;
	hold->count = got;
	buffer->pages = hold->pages;
	return min_t(size_t, length, got * PAGE_SIZE - buffer->offset);
}

static void hold_put(struct hold *hold, const struct memtug_side *side)
{
	if (!hold->count)
		return;
	if (side->region)
		memtug_live_put_pages(side->region, hold->count, side->write, hold->pages);
	else
		own_put_pages(hold->count, side->write, hold->pages);
}

/* Fails with -EAGAIN if this step may be tried again, and with another error if none should be. */
static int step_run(struct memtug_offload_step *step, const struct memtug_side *target,
		    const struct memtug_side *source)
{
	struct memtug_dma_copy *copy = &step->job.copy;
	int err = 0;

	step->job.target = target;
	step->job.source = source;
	memtug_source_begin_lookup(source, &step->job.lookup, copy->length);
	copy->length = hold_get(&step->from, source, copy->length, &copy->from);
	if (copy->length >= MEMTUG_OFFLOAD_MIN_BYTES) {
		copy->length = hold_get(&step->to, target, copy->length, &copy->to);
		if (copy->length >= MEMTUG_OFFLOAD_MIN_BYTES &&
		    memtug_pages_are_safe_to_write(step->to.pages, step->to.count))
			err = memtug_dma_queues_run(&step->job);
		hold_put(&step->to, target);
	}
	hold_put(&step->from, source);
	memtug_source_end_lookup(source, &step->job.lookup);
	return copy->failed ? -EIO : err;
}

static int offload_prepare(struct memtug_offload *offload)
{
	int err = memtug_dma_pool_provide() ? memtug_dma_queues_wait() : -ENODEV;

	if (err || offload->step)
		return err;
	offload->step = kmalloc(sizeof(*offload->step), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	return offload->step ? 0 : -ENOMEM;
}

/*
 * Moves the next of the @left bytes, within one segment of each side, and returns how many. After 0
 * the caller has the CPU take a step. The caller holds no lock, and advances the cursors.
 */
size_t memtug_offload_move(struct memtug_offload *offload, const struct memtug_side *target,
			   const struct memtug_side *source, u64 left)
{
	u64 span = min(memtug_cursor_span(&target->cursor), memtug_cursor_span(&source->cursor));
	size_t length = min3(left, span, (u64)MEMTUG_DMA_MAX_BYTES);
	unsigned int tries = STEP_TRIES;
	struct memtug_dma_copy *copy;
	int err;

	if (length < MEMTUG_OFFLOAD_MIN_BYTES)
		return 0;
	do {
		if (offload_prepare(offload)) {
			offload->resume = 0;
			return 0;
		}
		copy = &offload->step->job.copy;
		*copy = (struct memtug_dma_copy){ .length = length };
		err = step_run(offload->step, target, source);
	} while (err == -EAGAIN && --tries);

	if (err && err != -EAGAIN)
		offload->resume = 0;
	else if (!copy->moved)
		offload->resume = left -
				  copy->length; /* do not hold the same pages again in vain */
	offload->bytes += copy->offloaded;
	offload->failed |= copy->failed;
	return copy->moved;
}

void memtug_offload_end(struct memtug_offload *offload)
{
	kfree(offload->step);
}

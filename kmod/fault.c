// SPDX-License-Identifier: GPL-2.0
/*
 * The VMA operations of a window, which is one mapping of a region. A fault on a pinned region is
 * answered here, under the window's lock, and one on a live region in mirror.c. Before either,
 * huge.c is asked for a huge entry.
 */
#include <linux/mm.h>

#include "fault.h"
#include "huge.h"
#include "mirror.h"
#include "window.h"

static vm_fault_t window_fault_pinned(const struct memtug_fill *fill)
{
	struct memtug_window *window = fill->window;
	vm_fault_t ret = VM_FAULT_NOPAGE;

	mutex_lock(&window->lock);
	if (window->revoked)
		ret = memtug_fill_scratch(fill, -ENOENT);
	else
		memtug_fill_pages(fill, window->region->pages, NULL,
				  window->region_page + fill->span.first);
	mutex_unlock(&window->lock);
	return ret;
}

static vm_fault_t window_fault(struct vm_fault *vmf)
{
	struct memtug_window *window = vmf->vma->vm_private_data;
	struct memtug_fill fill = {
		.window = window,
		.vma = vmf->vma,
		.index = memtug_window_index(window, vmf->address),
	};
	int err;

	/* A refused mremap() that runs out of memory can leave a second VMA, which nobody watches. */
	if (fill.vma->vm_start != window->start)
		return VM_FAULT_SIGBUS;
	if (fill.index == window->nr_pages) {
		if (vmf->flags & FAULT_FLAG_WRITE)
			return VM_FAULT_SIGBUS;
		return memtug_fill_status(&fill);
	}
	err = memtug_fill_prepare(&fill);
	if (err)
		return err == -EEXIST ? VM_FAULT_NOPAGE : VM_FAULT_OOM;
	if (memtug_window_is_live(window))
		return memtug_mirror_fault(&fill, vmf->flags);
	return window_fault_pinned(&fill);
}

/* The core must never make an entry writable. Remove it, and fault as if it had not been there. */
static vm_fault_t window_pfn_mkwrite(struct vm_fault *vmf)
{
	struct memtug_window *window = vmf->vma->vm_private_data;
	pgoff_t index = memtug_window_index(window, vmf->address);

	if (vmf->vma->vm_start != window->start || index == window->nr_pages)
		return VM_FAULT_SIGBUS;
	mutex_lock(&window->lock);
	memtug_window_zap(window, memtug_mirror_ahead(window, index));
	mutex_unlock(&window->lock);

	/* After a bare VM_FAULT_RETRY the core would go on to change the entry. */
	return window_fault(vmf) | VM_FAULT_NOPAGE;
}

static int window_may_split(struct vm_area_struct *vma, unsigned long address)
{
	return -EINVAL;
}

static int window_mremap(struct vm_area_struct *vma)
{
	return -EINVAL;
}

const struct vm_operations_struct memtug_window_vm_ops = {
	.fault = window_fault,
#ifdef MEMTUG_HUGE_PFNMAP
	.huge_fault = memtug_huge_fault,
#endif
	.pfn_mkwrite = window_pfn_mkwrite,
	.may_split = window_may_split,
	.mremap = window_mremap,
};

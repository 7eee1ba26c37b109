// SPDX-License-Identifier: GPL-2.0
/*
 * Making, revoking and freeing a window, which is one mapping of a region. fault.c fills it.
 *
 * Each window has an anonymous file, whose one VMA is shared, PFN-mapped and never split, moved or
 * inherited. Its entries hold no page references, so they must be zapped before the pages go.
 *
 * Whoever zaps cannot take the holder's mmap lock, or the holder could block the owner. The
 * window's lock keeps the VMA alive instead: a watcher on the holder takes it, zaps everything and
 * forgets the VMA before the page tables are freed. The VMA's close method would come too late.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "client.h"
#include "compat.h"
#include "fault.h"
#include "map.h"
#include "trace.h"
#include "window.h"

#define MEMTUG_MAP_FLAGS (MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH | MEMTUG_MAP_FIXED)

static unsigned long window_length(const struct memtug_window *window)
{
	return (window->nr_pages + !!window->status) << PAGE_SHIFT;
}

static void holder_changing(struct memtug_watcher *watcher, const struct mmu_notifier_range *range)
{
	struct memtug_window *window = container_of(watcher, struct memtug_window, holder_watcher);

	if (range->event != MMU_NOTIFY_UNMAP && range->event != MMU_NOTIFY_RELEASE)
		return;
	mutex_lock(&window->lock);
	memtug_window_zap(window, window->present);
	window->vma = NULL;
	mutex_unlock(&window->lock);
}

static void owner_changing(struct memtug_watcher *watcher, const struct mmu_notifier_range *range)
{
	struct memtug_window *window = container_of(watcher, struct memtug_window, owner_watcher);
	struct memtug_extent extent = { range->start, range->end };

	mutex_lock(&window->lock);
	memtug_window_zap(window, memtug_window_owner_span(window, extent));
	mutex_unlock(&window->lock);
}

static void window_revoke(struct memtug_revoker *revoker)
{
	struct memtug_window *window = container_of(revoker, struct memtug_window, revoker);

	mutex_lock(&window->lock);
	window->revoked = true;
	if (window->status)
		WRITE_ONCE(window->status->revoked, 1);
	memtug_window_zap(window, window->present);
	mutex_unlock(&window->lock);
}

static void window_clear_scratch(struct memtug_window *window)
{
	mutex_lock(&window->lock);
	memtug_window_zap(window, window->scratched);
	window->scratched = (struct memtug_span){};
	/* A holder that sees the new count must no longer reach the scratch page. */
	smp_wmb();
	WRITE_ONCE(window->status->cleared, window->status->faults);
	mutex_unlock(&window->lock);
}

static void expire_scratch(struct work_struct *work)
{
	window_clear_scratch(container_of(work, struct memtug_window, scratch_expiry.work));
}

/* The caller's own window at @address, or NULL. It lasts while the caller holds its mmap lock. */
static struct memtug_window *window_at(u64 address)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, min_t(u64, address, ULONG_MAX));

	return vma && vma->vm_ops == &memtug_window_vm_ops ? vma->vm_private_data : NULL;
}

int memtug_window_query(struct memtug_ioc_map_query *query)
{
	struct memtug_window *window;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	window = window_at(query->address);
	if (window) {
		query->map_address = window->start;
		query->map_length = window_length(window);
	}
	mmap_read_unlock(current->mm);
	return window ? 0 : -EINVAL;
}

int memtug_window_reset(u64 address)
{
	struct memtug_window *window;
	int err = -EINVAL;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	window = window_at(address);
	if (window && window->status) {
		window_clear_scratch(window);
		err = 0;
	}
	mmap_read_unlock(current->mm);
	return err;
}

/* Copes with a window at any stage of its making. No mm lock is held. */
static void window_free(struct memtug_window *window)
{
	if (memtug_window_is_live(window))
		cancel_delayed_work_sync(&window->scratch_expiry);
	if (window->owner_watcher.changing)
		memtug_space_unwatch(window->region->space, &window->owner_watcher);
	if (window->mapped)
		memtug_space_unwatch(window->holder, &window->holder_watcher);

	mutex_lock(&window->region->lock);
	list_del(&window->revoker.node);
	mutex_unlock(&window->region->lock);

	if (window->scratch)
		__free_page(window->scratch);
	free_page((unsigned long)window->status);
	memtug_uncharge(&memtug_ledger, &window->charge);
	memtug_space_put(window->holder);
	memtug_client_put(window->client);
	memtug_region_put(window->region);
	mutex_destroy(&window->lock);
	mutex_destroy(&window->table_lock);
	kfree(window);
}

static int window_file_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct memtug_window *window = file->private_data;

	/* remap_file_pages() would come back here for a second VMA. */
	if (window->mapped)
		return -EINVAL;
	window->mapped = true;
	window->start = vma->vm_start;

	vm_flags_mod(vma, VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP,
		     VM_EXEC | VM_MAYEXEC | (window->writable ? 0 : VM_MAYWRITE));
	if (memtug_has_huge_entries())
		vm_flags_mod(vma, VM_HUGEPAGE, 0);
	vma->vm_ops = &memtug_window_vm_ops;
	vma->vm_private_data = window;

	window->holder_watcher.changing = holder_changing;
	memtug_space_watch(window->holder, &window->holder_watcher, window->start,
			   window_length(window));
	return 0;
}

static int window_file_release(struct inode *inode, struct file *file)
{
	window_free(file->private_data);
	return 0;
}

static const struct file_operations window_fops = {
	.owner = THIS_MODULE,
	.mmap = window_file_mmap,
	.release = window_file_release,
};

/* Puts the mapping as far into a huge page as its file offset is. */
static const struct file_operations aligned_window_fops = {
	.owner = THIS_MODULE,
	.get_unmapped_area = thp_get_unmapped_area,
	.mmap = window_file_mmap,
	.release = window_file_release,
};

static struct memtug_window *window_alloc(struct memtug_client *client,
					  struct memtug_region *region)
{
	struct memtug_window *window = kzalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);

	if (!window)
		return NULL;
	kref_get(&region->ref);
	window->region = region;
	window->client = memtug_client_get(client);
	INIT_LIST_HEAD(&window->revoker.node);
	window->revoker.revoke = window_revoke;
	INIT_DELAYED_WORK(&window->scratch_expiry, expire_scratch);
	mutex_init(&window->table_lock);
	mutex_init(&window->lock);
	return window;
}

static int place_pinned(struct memtug_window *window, struct memtug_cursor cursor, u64 length)
{
	window->region_page = memtug_cursor_page(&cursor);
	return memtug_cursor_is_seamless(cursor, length) ? 0 : -EXDEV;
}

static int place_live(struct memtug_window *window, struct memtug_cursor cursor, u64 length)
{
	u64 address = memtug_cursor_address(&cursor);

	if (length > memtug_cursor_span(&cursor))
		return -EXDEV;
	if (memtug_range_check(address, length, TASK_SIZE_MAX))
		return -ENXIO;
	return 0;
}

/* Chooses the pages to show, and sets @request->address to the first byte's place in them. */
static int window_place(struct memtug_window *window, struct memtug_ioc_map *request)
{
	const struct memtug_vec *vec = &window->region->vec;
	struct memtug_cursor cursor;
	int err;

	err = memtug_range_check(request->offset, request->length, vec->length);
	if (err)
		return err;
	cursor = memtug_vec_seek(vec, request->offset);
	if (memtug_window_is_live(window))
		err = place_live(window, cursor, request->length);
	else
		err = place_pinned(window, cursor, request->length);
	if (err)
		return err;

	window->owner_start = memtug_cursor_address(&cursor) & PAGE_MASK;
	request->address = offset_in_page(memtug_cursor_address(&cursor));
	window->nr_pages = memtug_range_pages(request->address, request->length);
	window->writable = request->flags & MEMTUG_MAP_WRITE;
	return 0;
}

/* Scratch pages are allocated now, so that a fault cannot fail for want of them. */
static int window_acquire(struct memtug_window *window, bool scratch)
{
	struct memtug_space *holder;
	int err;

	window->charge.amount.mappings = 1;
	window->charge.subtotal = &window->client->usage;
	err = memtug_charge(&memtug_ledger, &window->charge);
	if (err)
		return err;

	holder = memtug_client_get_space(window->client);
	if (IS_ERR(holder))
		return PTR_ERR(holder);
	window->holder = holder;

	if (!scratch)
		return 0;
	window->scratch = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	window->status = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);
	return window->scratch && window->status ? 0 : -ENOMEM;
}

static int watch_owner(struct memtug_window *window)
{
	struct memtug_space *owner = window->region->space;

	window->owner_watcher.changing = owner_changing;
	memtug_space_watch(owner, &window->owner_watcher, window->owner_start,
			   window->nr_pages << PAGE_SHIFT);
	return READ_ONCE(owner->reaped) ? -ENOENT : 0;
}

static int window_attach(struct memtug_window *window)
{
	struct memtug_region *region = window->region;
	int err = -ENOENT;

	if (mutex_lock_killable(&region->lock))
		return -EINTR;
	if (!memtug_region_has_ended(region)) {
		list_add(&window->revoker.node, &region->revokers);
		err = 0;
	}
	mutex_unlock(&region->lock);
	return err;
}

/* The errors of mmap() mean other things here. */
static int mmap_error(int err)
{
	if (err == -EINTR)
		return err;
	return err == -ENOMEM || err == -EAGAIN ? -ENOMEM : -EINVAL;
}

static bool window_spans_huge_page(const struct memtug_window *window)
{
	return memtug_has_huge_entries() &&
	       ALIGN(window->owner_start, PMD_SIZE) + PMD_SIZE <=
		       memtug_window_owner_address(window, window->nr_pages);
}

/* Hands the window to a file, which frees it, whether or not this succeeds. */
static int window_mmap(struct memtug_window *window, struct memtug_ioc_map *request)
{
	unsigned long prot = PROT_READ | (window->writable ? PROT_WRITE : 0);
	unsigned long flags = MAP_SHARED | (request->flags & MEMTUG_MAP_FIXED ? MAP_FIXED : 0);
	bool align = !request->map_address && window_spans_huge_page(window);
	unsigned long start;
	struct file *file;

	file = anon_inode_getfile("[memtug]", align ? &aligned_window_fops : &window_fops, window,
				  O_RDWR);
	if (IS_ERR(file)) {
		window_free(window);
		return -ENOMEM;
	}
	address_space_init_once(&window->mapping);
	window->mapping.host = file_inode(file);
	window->mapping.a_ops = file->f_mapping->a_ops;
	file->f_mapping = &window->mapping;

	start = vm_mmap(file, request->map_address, window_length(window), prot, flags,
			align ? window->owner_start & ~PMD_MASK : 0);
	request->map_address = start;
	request->map_length = window_length(window);
	request->address += start;
	request->status = window->status ? memtug_window_address(window, window->nr_pages) : 0;
	fput(file);
	return IS_ERR_VALUE(start) ? mmap_error(start) : 0;
}

static int map_check_request(const struct memtug_ioc_map *request)
{
	if ((request->flags & ~MEMTUG_MAP_FLAGS) || !request->length)
		return -EINVAL;
	if (offset_in_page(request->map_address) || request->map_address > ULONG_MAX)
		return -EINVAL;
	if (request->flags & MEMTUG_MAP_FIXED)
		return request->map_address && request->map_address < TASK_SIZE ? 0 : -EINVAL;
	return 0;
}

/* Maps a region into the caller, and fills in the rest of @request. */
int memtug_window_map(struct memtug_client *client, struct memtug_ioc_map *request)
{
	u32 write = request->flags & MEMTUG_MAP_WRITE ? MEMTUG_REGION_WRITE : 0;
	struct memtug_region *region;
	struct memtug_window *window;
	int err;

	err = map_check_request(request);
	if (err)
		return err;
	region = memtug_region_get(request->cookie, MEMTUG_REGION_MAP | write);
	if (IS_ERR(region))
		return PTR_ERR(region);
	window = window_alloc(client, region);
	memtug_region_put(region);
	if (!window)
		return -ENOMEM;

	err = window_place(window, request);
	if (!err)
		err = window_acquire(window, request->flags & MEMTUG_MAP_SCRATCH);
	if (!err && memtug_window_is_live(window))
		err = watch_owner(window);
	if (!err)
		err = window_attach(window);
	if (err) {
		window_free(window);
		return err;
	}
	trace_memtug_map(region->id, request->flags, request->offset, request->length);
	return window_mmap(window, request);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * KNEM's regions. KNEM pins without limit, and its clients count on that. So a region is pinned
 * where the module's rules allow, and is otherwise live: the two differ only for an owner that
 * unmaps or protects memory while it is still registered.
 */
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "client.h"
#include "compat.h"
#include "knem_region.h"
#include "pin.h"
#include "region.h"

u32 memtug_knem_ignored_flags(void)
{
	return (KNEM_FLAG_ANY_COPY_MASK & ~KNEM_FLAG_ANY_DMA_MASK) |
	       (READ_ONCE(memtug_allow_grants) ? 0 : KNEM_FLAG_ANY_USER_ACCESS);
}

/* KNEM skips unknown bits, and takes a region with no rights. */
static struct memtug_policy policy_of(const struct knem_cmd_create_region *request)
{
	u32 flags = request->flags & ~memtug_knem_ignored_flags();

	return (struct memtug_policy){
		.flags = (request->protection & PROT_READ ? MEMTUG_REGION_READ : 0) |
			 (request->protection & PROT_WRITE ? MEMTUG_REGION_WRITE : 0) |
			 (flags & KNEM_FLAG_SINGLEUSE ? MEMTUG_REGION_SINGLE_USE : 0) |
			 (flags & KNEM_FLAG_ANY_USER_ACCESS ? MEMTUG_REGION_GRANT_ANYONE : 0),
		.owner = current_euid(),
		.user = INVALID_UID,
		.group = INVALID_GID,
	};
}

static int check_segment(const struct memtug_segment *segment, bool write)
{
	u64 at = segment->address, end = at + segment->length;
	struct vm_area_struct *vma;
	int err = 0;

	if (end > ULONG_MAX)
		return -ENXIO;
	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	while (at < end && !err) {
		vma = vma_lookup(current->mm, at);
		err = memtug_vma_check(vma, write);
		if (!err)
			at = vma->vm_end;
	}
	mmap_read_unlock(current->mm);
	return err;
}

/* Refuses now, as pinning would have, what the first copy would stop at. */
static int check_live(const struct memtug_region *region)
{
	bool write = memtug_region_has(region, MEMTUG_REGION_WRITE);
	unsigned int i;
	int err;

	for (i = 0; i < region->vec.nr_segments; i++) {
		err = check_segment(&region->segments[i], write);
		if (err)
			return err;
		cond_resched();
	}
	return memtug_is_dumpable(&region->dumpable) ? 0 : -ECONNREFUSED;
}

static int try_create(struct memtug_client *client, const struct knem_cmd_create_region *request,
		      u32 kind, u64 __user *cookie)
{
	struct memtug_policy policy = policy_of(request);
	struct memtug_region *region;
	int err;

	policy.flags |= kind;
	region = memtug_region_describe(&policy, request->iovec_array, request->iovec_nr);
	if (IS_ERR(region))
		return PTR_ERR(region);
	err = kind == MEMTUG_REGION_LIVE ? check_live(region) : 0;
	if (!err)
		err = memtug_region_register(region, client);
	if (!err && put_user(region->cookie.value, cookie)) {
		memtug_region_end(region);
		err = -EFAULT;
	}
	memtug_region_put(region);
	return err;
}

/* Registers memory of the caller, and stores its name at @cookie. The errors are the module's. */
int memtug_knem_create(struct memtug_client *client, const struct knem_cmd_create_region *request,
		       u64 __user *cookie)
{
	int err;

	if (request->iovec_nr > MEMTUG_KNEM_MAX_IOV)
		return -EMSGSIZE;
	err = try_create(client, request, 0, cookie);
	if (err == -EDQUOT || err == -ENOSPC || err == -EMEDIUMTYPE)
		err = try_create(client, request, MEMTUG_REGION_LIVE, cookie);
	return err;
}

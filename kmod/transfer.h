/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A copy that has passed its checks.
 */
#ifndef MEMTUG_TRANSFER_H
#define MEMTUG_TRANSFER_H

#include <linux/highmem.h>
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "offload.h"

/* The most that is moved between memtug_region_enter() and memtug_region_leave(). */
#define MEMTUG_CHUNK_PAGES 32
#define MEMTUG_CHUNK_BYTES (MEMTUG_CHUNK_PAGES * PAGE_SIZE)

struct memtug_transfer {
	struct memtug_side remote;
	struct memtug_side local;
	u64 left;
	struct memtug_offload offload;
	bool cancellable;
	bool abandoned; /* another task wants it to stop */
	bool clip; /* where a side has fewer than @left bytes, move those instead of failing */
	bool begun; /* it was not refused, and has spent any single-use region */
};

int memtug_transfer_begin(struct memtug_transfer *transfer);
int memtug_transfer_run(struct memtug_transfer *transfer);

/*
 * Moves bytes within one page, and returns how many. copy_from_user() will not do, as it zeroes what
 * it fails to copy; nor is there a kernel object here for the usercopy hardening to check.
 */
static __always_inline size_t memtug_move_user_bytes(struct page *page, size_t offset,
						     void __user *user, size_t length, bool to_user)
{
	void *kernel;
	size_t left;

	if (!access_ok(user, length))
		return 0;
	kernel = kmap_local_page(page);
	if (to_user) {
		left = raw_copy_to_user(user, kernel + offset, length);
	} else {
		barrier_nospec();
		left = raw_copy_from_user(kernel + offset, user, length);
		flush_dcache_page(page);
	}
	kunmap_local(kernel);
	return length - left;
}

#endif

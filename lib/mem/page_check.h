/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checking that memory is there before this process copies it in the kernel's place.
 *
 * A bad address is then -EFAULT, as from a copy by the kernel, and not a signal, for which the
 * library may install no handler. Each check is a system call unless its pages are remembered. It
 * says nothing of a page that another thread unmaps, or another process truncates, during the copy.
 *
 * Asking about each page costs about as much as copying it. From Linux 6.11 one question covers a whole
 * anonymous mapping, though it shows neither a protection key nor a guard region.
 */
#ifndef MEM_PAGE_CHECK_H
#define MEM_PAGE_CHECK_H

#include "mem/iov_iter.h"

#define MARK_SHIFT 12 /* no page is smaller */

/* How to check in one direction, and what is known already. */
struct page_check {
	bool write;
	int *maps; /* a descriptor of /proc/self/maps, 0 at first; or null, to check each page */
	struct range *found; /* by the last system call; it starts empty */
	/* Unless null, what is known for good: a byte for each 4 KiB, from the one that holds @base. */
	unsigned char *marks;
	uintptr_t base;
};

/* Releases such a descriptor. */
void page_maps_close(int *maps);

/* Marks for a range whose mappings will not change, or null if there is no memory. Use free(). */
unsigned char *page_marks_alloc(uintptr_t start, uint64_t length);

/* These return whether the access would raise no signal. They may fault the pages in. */
bool page_check_range(const struct page_check *check, const char *start, uint64_t length);
bool page_check_blocks(const struct page_check *check, const char *start, uint64_t length,
		       uint64_t count, uint64_t step);

/* Checks up to @bytes of @iter's local buffers. Returns how many that was, or 0 if any is bad. */
uint64_t page_check_iter(const struct page_check *check, struct iov_iter iter, uint64_t bytes);

/* The same with a system call for each page, which Linux before 5.14 always needs. */
bool page_check_each(const char *start, uint64_t length, bool write);

#endif

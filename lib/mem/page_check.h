/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checking that memory is there before this process copies it in the kernel's place.
 *
 * A bad address is then -EFAULT, as from a copy by the kernel, and not a signal, for which the
 * library may install no handler. Each check is a system call unless its pages are remembered. It
 * says nothing of a page that another thread unmaps, or another process truncates, during the copy.
 */
#ifndef MEM_PAGE_CHECK_H
#define MEM_PAGE_CHECK_H

#include "mem/iov_iter.h"

#define MARK_SHIFT 12 /* no page is smaller */

/* What is known of one run of checks in one direction. Start it as all zeroes but for @write. */
struct page_check {
	bool write;
	struct range last; /* the pages of the last system call */
	/* Unless null, what is known for good: a byte for each 4 KiB, from the one that holds @base. */
	unsigned char *marks;
	uintptr_t base;
};

/* Marks for a range whose mappings will not change, or null if there is no memory. Use free(). */
unsigned char *page_marks_alloc(uintptr_t start, uint64_t length);

/* These return whether the access would raise no signal. They fault the pages in. */
bool page_check_range(struct page_check *check, const char *start, uint64_t length);
bool page_check_blocks(struct page_check *check, const char *start, uint64_t length, uint64_t count,
		       uint64_t step);

/* Checks up to @bytes of @iter's local buffers. Returns how many that was, or 0 if any is bad. */
uint64_t page_check_iter(struct iov_iter iter, uint64_t bytes, bool write);

/* For Linux before 5.14, and for tests: the same with a system call for each page. */
bool page_check_each(const char *start, uint64_t length, bool write);

#endif

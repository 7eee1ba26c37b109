// SPDX-License-Identifier: BSD-2-Clause
/* Asking the kernel whether pages can be read or written. */
#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "mem/page_check.h"
#include "util/system.h"

#define MARK_READ 1
#define MARK_WRITE 2 /* which implies the other */

static atomic_bool no_advice; /* the kernel is too old for it */

unsigned char *page_marks_alloc(uintptr_t start, uint64_t length)
{
	return calloc(((start + length - 1) >> MARK_SHIFT) - (start >> MARK_SHIFT) + 1, 1);
}

/* Futex operations that wake nobody: one compares the word, and the other adds 0 to it. */
static bool word_allows(uintptr_t word, bool write)
{
	uint32_t own = 0;
	long result = write ? syscall(SYS_futex, &own, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
				      FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7ff)) :
			      syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &own, 0);

	return result >= 0 || errno != EFAULT;
}

bool page_check_each(const char *start, uint64_t length, bool write)
{
	uintptr_t at = align_down((uintptr_t)start, sizeof(uint32_t));

	for (; at < (uintptr_t)start + length; at = align_down(at, page_size()) + page_size())
		if (!word_allows(at, write))
			return false;
	return true;
}

static bool pages_allow(struct range pages, const char *start, uint64_t length, bool write)
{
	int advice = write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	if (!atomic_load_explicit(&no_advice, memory_order_relaxed)) {
		if (!madvise((void *)pages.start, pages.length, advice))
			return true;
		/* The advice also fails on a device's memory, which takes longer to tell. */
		if (!madvise(NULL, 0, advice))
			return memory_probe((void *)start, length, write) >= 0;
		atomic_store_explicit(&no_advice, true, memory_order_relaxed);
	}
	return page_check_each(start, length, write);
}

static noinline bool check_by_kernel(struct page_check *check, const char *start, uint64_t length)
{
	uint64_t lead = (uintptr_t)start & (page_size() - 1);
	struct range pages = { start - lead, align_up(lead + length, page_size()) };

	if (!pages_allow(pages, start, length, check->write))
		return false;
	check->last = pages;
	return true;
}

static bool check_by_marks(struct page_check *check, const char *start, uint64_t length)
{
	uint64_t first = ((uintptr_t)start >> MARK_SHIFT) - (check->base >> MARK_SHIFT);
	uint64_t last = (((uintptr_t)start + length - 1) >> MARK_SHIFT) -
			(check->base >> MARK_SHIFT);
	unsigned char mark = check->write ? MARK_WRITE : MARK_READ;

	while (first <= last && check->marks[first] >= mark)
		first++;
	if (first <= last && !check_by_kernel(check, start, length))
		return false;
	for (; first <= last; first++)
		check->marks[first] |= mark;
	return true;
}

bool page_check_range(struct page_check *check, const char *start, uint64_t length)
{
	if (check->marks)
		return check_by_marks(check, start, length);
	return range_within((uintptr_t)start - (uintptr_t)check->last.start, length,
			    check->last.length) ||
	       check_by_kernel(check, start, length);
}

bool page_check_blocks(struct page_check *check, const char *start, uint64_t length, uint64_t count,
		       uint64_t step)
{
	/* A wider gap may hold pages that are not there, or very many. */
	if (count == 1 || step < length + (1 << MARK_SHIFT))
		return page_check_range(check, start, (count - 1) * step + length);
	for (uint64_t i = 0; i < count; i++)
		if (!page_check_range(check, start + i * step, length))
			return false;
	return true;
}

uint64_t page_check_iter(struct iov_iter iter, uint64_t bytes, bool write)
{
	struct page_check check = { .write = write };
	uint64_t taken = 0;

	while (taken < bytes && !iov_iter_done(&iter)) {
		struct block_row row;

		taken += iov_iter_take_row(&iter, &row, bytes - taken);
		if (!page_check_blocks(&check, row.first.buffer, row.first.length, row.stride.count,
				       row.stride.local))
			return 0;
	}
	return taken;
}

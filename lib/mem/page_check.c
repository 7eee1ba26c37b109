// SPDX-License-Identifier: BSD-2-Clause
/* Asking the kernel whether pages can be read or written. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "mem/page_check.h"
#include "util/fd.h"
#include "util/memcheck.h"
#include "util/system.h"

#define FEW_PAGES 2 /* for which a call each is faster than the advice */

#define MARK_READ 1
#define MARK_WRITE 2 /* which implies the other */

/* The start of struct procmap_query, which the headers of older systems lack. */
struct vma_query {
	uint64_t size, flags, address;
	uint64_t start, end, rights, page_size, offset, inode;
};

#define VMA_QUERY _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104)
#define VMA_READABLE 1
#define VMA_WRITABLE 2

static atomic_bool no_advice; /* the kernel is too old for it */

unsigned char *page_marks_alloc(uintptr_t start, uint64_t length)
{
	return calloc(((start + length - 1) >> MARK_SHIFT) - (start >> MARK_SHIFT) + 1, 1);
}

/*
 * The cheapest system calls that touch a word and have no effect. One adds 0 to it and wakes nobody.
 * The other reads a signal mask, unless that is null, and only then refuses its first argument.
 */
static bool word_allows(uintptr_t word, bool write)
{
	uint32_t own = 0;
	long result = write ? syscall(SYS_futex, &own, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
				      FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7ff)) :
			      syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t));

	return word && (result >= 0 || errno != EFAULT);
}

bool page_check_each(const char *start, uint64_t length, bool write)
{
	uintptr_t at = align_down((uintptr_t)start, sizeof(uint64_t));

	for (; at < (uintptr_t)start + length; at = align_down(at, page_size()) + page_size())
		if (!word_allows(at, write))
			return false;
	return true;
}

static bool pages_allow(struct range pages, const char *start, uint64_t length, bool write)
{
	int advice = write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	/* Valgrind would complain of those calls. */
	if (pages.length <= FEW_PAGES * page_size() && !memcheck_running())
		return page_check_each(start, length, write);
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

void page_maps_close(int *maps)
{
	if (*maps)
		fd_close(maps);
	*maps = -1;
}

/* Returns the mapping at @address if it allows the access and no file backs it, or an empty range. */
static struct range find_anonymous_mapping(const struct page_check *check, const char *address)
{
	struct vma_query query = { .size = sizeof(query), .address = (uintptr_t)address };

	if (!*check->maps) {
		fd_private_begin();
		*check->maps = fd_private_end(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
	}
	if (*check->maps > 0 && ioctl(*check->maps, VMA_QUERY, &query) && errno != ENOENT)
		page_maps_close(check->maps);
	if (query.inode || !(query.rights & (check->write ? VMA_WRITABLE : VMA_READABLE)))
		return (struct range){ 0 };
	return (struct range){ (const char *)(uintptr_t)query.start, query.end - query.start };
}

static bool range_holds(struct range range, const char *start, uint64_t length)
{
	return range_within((uintptr_t)start - (uintptr_t)range.start, length, range.length);
}

static noinline bool check_by_kernel(const struct page_check *check, const char *start,
				     uint64_t length)
{
	uint64_t lead = (uintptr_t)start & (page_size() - 1);
	struct range pages = { start - lead, align_up(lead + length, page_size()) };
	struct range mapping = { 0 };

	/* One page is quicker to check by itself, but a second check suggests that more will follow. */
	if (check->maps && (pages.length > page_size() || check->found->length) &&
	    !memcheck_running())
		mapping = find_anonymous_mapping(check, start);
	if (range_holds(mapping, start, length))
		pages = mapping;
	else if (!pages_allow(pages, start, length, check->write))
		return false;
	*check->found = pages;
	return true;
}

static bool check_by_marks(const struct page_check *check, const char *start, uint64_t length)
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

bool page_check_range(const struct page_check *check, const char *start, uint64_t length)
{
	if (check->marks)
		return check_by_marks(check, start, length);
	return range_holds(*check->found, start, length) || check_by_kernel(check, start, length);
}

bool page_check_blocks(const struct page_check *check, const char *start, uint64_t length,
		       uint64_t count, uint64_t step)
{
	/* A wider gap may hold pages that are not there, or very many. */
	if (count == 1 || step < length + (1 << MARK_SHIFT))
		return page_check_range(check, start, (count - 1) * step + length);
	for (uint64_t i = 0; i < count; i++)
		if (!page_check_range(check, start + i * step, length))
			return false;
	return true;
}

uint64_t page_check_iter(const struct page_check *check, struct iov_iter iter, uint64_t bytes)
{
	uint64_t taken = 0;

	while (taken < bytes && !iov_iter_done(&iter)) {
		struct block_row row;

		taken += iov_iter_take_row(&iter, &row, bytes - taken);
		if (!page_check_blocks(check, row.first.buffer, row.first.length, row.stride.count,
				       row.stride.local))
			return 0;
	}
	return taken;
}

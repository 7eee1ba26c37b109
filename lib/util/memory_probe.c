// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finding out whether a range of this process's memory can be accessed, without the signal that an
 * access would raise. Each answer holds only until the program changes its mappings.
 */
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "util/error.h"
#include "util/memcheck.h"
#include "util/system.h"

/* Up to this length, faulting a range in costs less than reading the list of mappings. */
#define SHORT_RANGE (UINT64_C(1) << 20)
#define MINCORE_PAGES 1024

static char *page_of(uintptr_t address)
{
	return (char *)(address & ~(page_size() - 1));
}

static bool is_mapped(void *address, uint64_t length)
{
	char *start = page_of((uintptr_t)address);
	int err;

	/* Valgrind takes this for a read, and the first page may start before the program's block. */
	memcheck_silence(true);
	err = msync(start, (char *)address - start + length, MS_ASYNC);
	memcheck_silence(false);
	return !err;
}

/* For kernels before Linux 5.14. cma has to pin the page, and a futex call only reads it. */
static int probe_page_by_reading(char *page)
{
	char byte;

	if (process_vm_readv(getpid(), &(struct iovec){ &byte, 1 }, 1, &(struct iovec){ page, 1 },
			     1, 0) == 1)
		return 0;
	if (errno != EFAULT)
		return 0;
	if (syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, page, 0) && errno == EFAULT)
		return -EFAULT;
	return MEMORY_UNPINNABLE;
}

/* The page's protection allows reading. Returns 0, MEMORY_UNPINNABLE or -EFAULT. */
static int probe_page(char *page)
{
	if (!madvise(page, page_size(), MADV_POPULATE_READ) || errno == ENOMEM)
		return 0;
	if (errno != EINVAL)
		return -EFAULT;
	return madvise(page, 0, MADV_POPULATE_READ) ? probe_page_by_reading(page) :
						      MEMORY_UNPINNABLE;
}

/*
 * Checks the protection of each mapping that meets a range, and the last page that the two share,
 * which shows the kind of memory and a file that is too short. Returns as probe_page(), or -ENOENT
 * if /proc cannot be read.
 */
static int probe_mappings(uintptr_t start, uintptr_t end, bool write)
{
	/* The process's own list is empty once its first thread has exited. */
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	int result = 0, verdict = 0;
	uintptr_t to = 0;
	char *line = NULL;
	size_t size = 0;

	if (!maps)
		return -ENOENT;
	while (verdict >= 0 && to < end && getline(&line, &size, maps) > 0) {
		char *at = line;
		uintptr_t from = strtoull(at, &at, 16);

		to = strtoull(at + 1, &at, 16);
		if (from >= end || to <= start)
			continue;
		if (at[1] != 'r' || (write && at[2] != 'w'))
			verdict = -EFAULT;
		else
			verdict = probe_page(page_of(min_u64(to, end) - 1));
		result = verdict ?: result;
	}
	free(line);
	fclose(maps);
	return result < 0 || to >= end ? result : -ENOENT;
}

static int fail_unmapped(void *address, uint64_t length)
{
	return fail(-EFAULT, "part of the %ju bytes at %p is not mapped", (uintmax_t)length,
		    address);
}

static int fail_forbidden(void *address, uint64_t length, bool write)
{
	return fail(-EFAULT, "part of the %ju bytes at %p cannot be %s", (uintmax_t)length, address,
		    write ? "written" : "read");
}

int memory_probe(void *address, uint64_t length, bool write)
{
	int cause, result, advice = write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	char *start = page_of((uintptr_t)address);

	if (!madvise(start, (char *)address - start + length, advice))
		return 0;
	cause = errno;
	if (!is_mapped(address, length))
		return fail_unmapped(address, length);
	if (cause == ENOMEM)
		return fail(-ENOMEM, "no memory for the %ju bytes at %p", (uintmax_t)length,
			    address);
	if (cause != EINVAL)
		return fail_forbidden(address, length, write);
	/* That is a protection, device memory, or a kernel that lacks the advice. */
	result = probe_mappings((uintptr_t)start, (uintptr_t)address + length, write);
	if (result == -ENOENT && madvise(start, 0, advice))
		return 0;
	return result < 0 ? fail_forbidden(address, length, write) : result;
}

int memory_probe_sparse(void *address, uint64_t length, bool write)
{
	int result;

	if (length <= SHORT_RANGE)
		return memory_probe(address, length, write);
	if (!is_mapped(address, length))
		return fail_unmapped(address, length);
	result = probe_mappings((uintptr_t)address, (uintptr_t)address + length, write);
	if (result == -ENOENT)
		return memory_probe(address, length, write);
	return result < 0 ? fail_forbidden(address, length, write) : result;
}

bool memory_is_resident(void *address, uint64_t length)
{
	char *at = page_of((uintptr_t)address), *end = (char *)address + length;
	unsigned char resident[MINCORE_PAGES];

	while (at < end) {
		uint64_t pages = min_u64((end - at - 1) / page_size() + 1, MINCORE_PAGES);

		if (mincore(at, pages * page_size(), resident))
			return false;
		for (uint64_t i = 0; i < pages; i++)
			if (!(resident[i] & 1))
				return false;
		at += pages * page_size();
	}
	return true;
}

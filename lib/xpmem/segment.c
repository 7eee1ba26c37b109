// SPDX-License-Identifier: BSD-2-Clause
/* XPMEM's segments. Each is a memtug_export_create(), and its id is that export's cookie. */
#include <search.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "process.h"

struct segment {
	uint64_t cookie;
	uintptr_t start;
};

static int compare_segments(const void *left, const void *right)
{
	const struct segment *a = left, *b = right;

	return (a->cookie > b->cookie) - (a->cookie < b->cookie);
}

static struct segment *segment_find(struct xpmem_process *process, xpmem_segid_t segid)
{
	const struct segment key = { .cookie = segid };
	struct segment **node = tfind(&key, &process->segments, compare_segments);

	return node ? *node : NULL;
}

bool segment_is_own(struct xpmem_process *process, xpmem_segid_t segid, uintptr_t *start)
{
	const struct segment *segment = segment_find(process, segid);

	if (segment)
		*start = segment->start;
	return segment;
}

/*
 * No call tells where user space ends. It is at the power of two above the first stack, or on some
 * machines further up, for a program that has asked for memory there.
 */
static bool is_user_address(uint64_t address)
{
	uint64_t stack = getauxval(AT_RANDOM);

	return address < (UINT64_MAX >> __builtin_clzll(stack | 1)) || is_mapped(address);
}

static bool is_valid_range(uintptr_t start, size_t size)
{
	if (size == XPMEM_MAXADDR_SIZE)
		return !start;
	return size && !page_offset(start | size) && size <= UINTPTR_MAX - start &&
	       is_user_address(start + size - 1);
}

static int segment_export(struct xpmem_process *process, struct segment *segment, size_t size,
			  unsigned int mode)
{
	int err;

	/* Root passes any mode, though the module lets it attach only its own segments. */
	if (!geteuid())
		mode |= S_IRUSR | S_IWUSR;
	err = memtug_export_create(process->device, (void *)segment->start,
				   size == XPMEM_MAXADDR_SIZE ? MEMTUG_EXPORT_ALL : size, mode,
				   &segment->cookie);
	if (err)
		return to_xpmem_error(err);
	if (tsearch(segment, &process->segments, compare_segments))
		return 0;
	memtug_export_withdraw(process->device, segment->cookie);
	return -ENOMEM;
}

int64_t segment_make(struct xpmem_process *process, void *address, size_t size, int permit_type,
		     uintptr_t mode)
{
	struct segment *segment;
	int err;

	if (permit_type != XPMEM_PERMIT_MODE || mode > ACCESSPERMS ||
	    !is_valid_range((uintptr_t)address, size))
		return -EINVAL;
	segment = malloc(sizeof(*segment));
	if (!segment)
		return -ENOMEM;
	segment->start = (uintptr_t)address;
	err = segment_export(process, segment, size, mode);
	if (!err)
		return (int64_t)segment->cookie;
	free(segment);
	return err;
}

int segment_remove(struct xpmem_process *process, xpmem_segid_t segid)
{
	struct segment *segment = segment_find(process, segid);

	if (segid <= 0)
		return -EINVAL;
	if (segment) {
		tdelete(segment, &process->segments, compare_segments);
		free(segment);
	}
	return to_xpmem_error(memtug_export_withdraw(process->device, segid));
}

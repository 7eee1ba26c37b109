// SPDX-License-Identifier: BSD-2-Clause
/*
 * Access permits, which an xpmem_apid_t names, and the attachments made under them.
 *
 * A permit is only a record: the module checks the caller again at each attach. The records of
 * attachments never overlap, but one may be stale, since a program can munmap() an attachment
 * itself. So the module is asked before anything is unmapped or refused because of a record.
 */
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "process.h"

/* An id is a process id above a serial number, so that no other process's is ever found here. */
#define SERIAL_BITS 40

struct permit {
	xpmem_apid_t apid;
	xpmem_segid_t segid;
	unsigned int access;
	unsigned int forks; /* if not the process's, this is an ancestor's and its list is void */

	LIST_HEAD(, attachment) attachments;
};

struct attachment {
	uintptr_t start;
	size_t size;

	LIST_ENTRY(attachment) siblings;
};

static int compare_permits(const void *left, const void *right)
{
	const struct permit *a = left, *b = right;

	return (a->apid > b->apid) - (a->apid < b->apid);
}

static int permit_find(struct xpmem_process *process, xpmem_apid_t apid, struct permit **permit)
{
	const struct permit key = { .apid = apid };
	struct permit **node = tfind(&key, &process->permits, compare_permits);

	if (!node)
		return apid <= 0 ? -EINVAL : -ENOENT;
	*permit = *node;
	return (*node)->forks == process->forks ? 0 : -EACCES;
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
	const struct attachment *a = left, *b = right;

	if (a->start < b->start)
		return b->start - a->start >= a->size ? -1 : 0;
	return a->start - b->start >= b->size;
}

static struct attachment *attachment_find(struct xpmem_process *process, uintptr_t start,
					  size_t size)
{
	const struct attachment key = { .start = start, .size = size };
	struct attachment **node = tfind(&key, &process->attachments, compare_ranges);

	return node ? *node : NULL;
}

static void attachment_free_record(struct xpmem_process *process, struct attachment *attachment)
{
	tdelete(attachment, &process->attachments, compare_ranges);
	LIST_REMOVE(attachment, siblings);
	free(attachment);
}

static bool attachment_exists(struct xpmem_process *process, const struct attachment *attachment)
{
	struct memtug_mapping_info info = { .size = sizeof(info) };

	return !memtug_mapping_query(process->device, (void *)attachment->start, &info) &&
	       (uintptr_t)info.start == attachment->start && info.length == attachment->size;
}

/* Returns false if the record was stale. */
static bool attachment_unmap(struct xpmem_process *process, struct attachment *attachment)
{
	bool ended = attachment_exists(process, attachment) &&
		     !memtug_mapping_remove(process->device, (void *)attachment->start);

	attachment_free_record(process, attachment);
	return ended;
}

int64_t permit_get(struct xpmem_process *process, xpmem_segid_t segid, int flags, int permit_type)
{
	struct memtug_export_info info = { .size = sizeof(info) };
	struct permit *permit;
	int err;

	/* XPMEM takes neither flag, too. */
	if (segid <= 0 || (flags && flags != XPMEM_RDONLY && flags != XPMEM_RDWR) ||
	    permit_type != XPMEM_PERMIT_MODE)
		return -EINVAL;
	err = memtug_export_query(process->device, segid, &info);
	if (err)
		return to_xpmem_error(err);
	if (flags == XPMEM_RDWR && !(info.access & MEMTUG_ACCESS_WRITE))
		return -EACCES;

	permit = malloc(sizeof(*permit));
	if (!permit)
		return -ENOMEM;
	*permit = (struct permit){
		.apid = ((int64_t)getpid() << SERIAL_BITS) + (int64_t)++process->permits_given,
		.segid = segid,
		.access = flags == XPMEM_RDONLY ? MEMTUG_ACCESS_READ : info.access,
		.forks = process->forks,
	};
	if (tsearch(permit, &process->permits, compare_permits))
		return permit->apid;
	free(permit);
	return -ENOMEM;
}

int permit_release(struct xpmem_process *process, xpmem_apid_t apid)
{
	struct attachment *attachment, *next;
	struct permit *permit;
	int err = permit_find(process, apid, &permit);

	if (err)
		return err;
	for (attachment = LIST_FIRST(&permit->attachments); attachment; attachment = next) {
		next = LIST_NEXT(attachment, siblings);
		attachment_unmap(process, attachment);
	}
	tdelete(permit, &process->permits, compare_permits);
	free(permit);
	return 0;
}

/* A fixed attachment replaces any memory but another attachment, or what it is to show. */
static bool may_replace(struct xpmem_process *process, const struct permit *permit,
			const struct memtug_mapping_options *options)
{
	const struct attachment target = { .start = (uintptr_t)options->fixed_address,
					   .size = options->length };
	struct attachment source = { .size = options->length }, *old;

	if (segment_is_own(process, permit->segid, &source.start)) {
		source.start += options->offset;
		if (!compare_ranges(&source, &target))
			return false;
	}
	while ((old = attachment_find(process, target.start, target.size))) {
		if (attachment_exists(process, old))
			return false;
		attachment_free_record(process, old);
	}
	return true;
}

static int attachment_record(struct xpmem_process *process, struct permit *permit, uintptr_t start,
			     size_t size)
{
	struct attachment *attachment;

	/* The kernel has just handed out this range, so any record of it is stale. */
	while ((attachment = attachment_find(process, start, size)))
		attachment_free_record(process, attachment);

	attachment = malloc(sizeof(*attachment));
	if (!attachment)
		return -ENOMEM;
	*attachment = (struct attachment){ .start = start, .size = size };
	if (!tsearch(attachment, &process->attachments, compare_ranges)) {
		free(attachment);
		return -ENOMEM;
	}
	LIST_INSERT_HEAD(&permit->attachments, attachment, siblings);
	return 0;
}

/* *@address is null or the fixed address, and receives the result. */
int permit_attach(struct xpmem_process *process, struct xpmem_addr addr, size_t size,
		  void **address)
{
	struct memtug_mapping_options options = {
		.size = sizeof(options),
		.offset = addr.offset,
		.length = size + page_offset(-size),
		.fixed_address = *address,
	};
	struct permit *permit;
	int err;

	if (page_offset((uintptr_t)*address | addr.offset))
		return -EINVAL;
	err = permit_find(process, addr.apid, &permit);
	if (err)
		return err;
	if (addr.offset < 0 || !options.length ||
	    (*address && !may_replace(process, permit, &options)))
		return -EINVAL;

	options.access = permit->access;
	err = memtug_mapping_create(process->device, permit->segid, &options, address);
	if (err)
		return to_xpmem_error(err);
	err = attachment_record(process, permit, (uintptr_t)*address, options.length);
	if (err)
		memtug_mapping_remove(process->device, *address);
	return err;
}

int permit_detach(struct xpmem_process *process, void *address)
{
	struct attachment *attachment = attachment_find(process, (uintptr_t)address, 1);

	if (attachment && attachment_unmap(process, attachment))
		return 0;
	return is_mapped((uintptr_t)address) ? -EINVAL : 0;
}

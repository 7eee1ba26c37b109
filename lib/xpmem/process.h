/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What XPMEM's driver knows about a process and memtug's module does not: which segments are its own,
 * its permits, and which permit each attachment came from.
 *
 * xpmem.c has the one instance and its lock. Everything declared here runs under that lock with the
 * device open, and returns XPMEM's errors as negative numbers.
 */
#ifndef XPMEM_PROCESS_H
#define XPMEM_PROCESS_H

#include <errno.h>
#include <memtug.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "xpmem.h"

struct xpmem_process {
	struct memtug_device *device;
	void *segments; /* these three are trees of <search.h> */
	void *permits;
	void *attachments;
	uint64_t permits_given;
	unsigned int forks; /* between the first user of the library and this process */
};

int64_t segment_make(struct xpmem_process *process, void *address, size_t size, int permit_type,
		     uintptr_t mode);
int segment_remove(struct xpmem_process *process, xpmem_segid_t segid);

/* Whether the segment is this process's own, and if so where it starts. */
bool segment_is_own(struct xpmem_process *process, xpmem_segid_t segid, uintptr_t *start);

int64_t permit_get(struct xpmem_process *process, xpmem_segid_t segid, int flags, int permit_type);
int permit_release(struct xpmem_process *process, xpmem_apid_t apid);
int permit_attach(struct xpmem_process *process, struct xpmem_addr addr, size_t size,
		  void **address);
int permit_detach(struct xpmem_process *process, void *address);

/* Turns 0 or an error of libmemtug into XPMEM's. */
static inline int to_xpmem_error(int err)
{
	switch (err) {
	case -ENODEV:
	case -ESTALE:
		return -ENOENT;
	case -EPERM:
	case -ECONNREFUSED:
		return -EACCES;
	case -ERANGE:
	case -EOVERFLOW:
		return -EINVAL;
	default:
		return err;
	}
}

static inline uintptr_t page_offset(uintptr_t address)
{
	return address & (uintptr_t)(getpagesize() - 1);
}

static inline bool is_mapped(uintptr_t address)
{
	unsigned char resident;

	return !mincore((void *)(address - page_offset(address)), 1, &resident);
}

#endif

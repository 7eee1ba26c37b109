/* SPDX-License-Identifier: GPL-2.0 */
/* A client of libxpmem. These calls return what the library's do, or -errno in place of -1. */
#ifndef SELFTESTS_COMPAT_CLIENT_H
#define SELFTESTS_COMPAT_CLIENT_H

#include <errno.h>
#include <sys/mman.h>
#include <xpmem.h>

#include "device.h"
#include "env.h"
#include "origin.h"

static inline int64_t outcome(int64_t result)
{
	if (result < -1)
		die("a call returned %lld", (long long)result);
	return result == -1 ? -errno : result;
}

static inline int64_t make(const void *mem, size_t size, uintptr_t mode)
{
	return outcome(xpmem_make((void *)mem, size, XPMEM_PERMIT_MODE, (void *)mode));
}

static inline int64_t get(xpmem_segid_t segid, int flags)
{
	return outcome(xpmem_get(segid, flags, XPMEM_PERMIT_MODE, NULL));
}

static inline int64_t try_attach(xpmem_apid_t apid, off_t offset, size_t size, void *at)
{
	void *address = xpmem_attach((struct xpmem_addr){ apid, offset }, size, at);

	return address == (void *)-1 ? -errno : (int64_t)to_u64(address);
}

/* Does not return on failure. */
static inline char *attach(xpmem_apid_t apid, uint64_t offset, size_t size)
{
	int64_t address = try_attach(apid, (off_t)offset, size, NULL);

	if (address < 0)
		die("xpmem_attach");
	return to_pointer(address);
}

static inline bool attaches_at(xpmem_apid_t apid, off_t offset, size_t size, void *at)
{
	return xpmem_attach((struct xpmem_addr){ apid, offset }, size, at) == at;
}

static inline bool is_mapped(void *page)
{
	return !msync(page, PAGE, MS_ASYNC);
}

#endif

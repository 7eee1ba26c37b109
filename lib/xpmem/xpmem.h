/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * XPMEM's interface, as memtug provides it. A process makes a segment of its addresses, and another
 * gets a permit for that segment and attaches parts of it.
 *
 * A call that fails returns -1, or (void *)-1, and sets errno. Without the memtug module every call
 * fails with ENOENT. Any thread may make any call. A forked child inherits no segment, permit or
 * attachment, and may make its own.
 */
#ifndef XPMEM_H
#define XPMEM_H

#include <linux/types.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The names of a segment and of a permit. Both are positive. */
typedef __s64 xpmem_segid_t;
typedef __s64 xpmem_apid_t;

/**
 * struct xpmem_addr - A place in a segment.
 * @apid: A permit for the segment.
 * @offset: From its start; a multiple of the page size.
 */
struct xpmem_addr {
	xpmem_apid_t apid;
	off_t offset;
};

/* The size of a segment at address null that covers everything, so that offsets are addresses. */
#define XPMEM_MAXADDR_SIZE ((size_t)-1)

/* For programs that name it. No call fails with it. */
#define XPMEM_ERRNO_NOPROC 2004

#define XPMEM_RDONLY 1
#define XPMEM_RDWR 2

/* The one type of permit: its value is a mode, as for a file. */
#define XPMEM_PERMIT_MODE 1

/**
 * xpmem_init() - Open the module, which every other call also does.
 *
 * Return: 0 or -1.
 */
int xpmem_init(void);

/**
 * xpmem_version() - Learn whether this process can use XPMEM.
 *
 * Return: The version of XPMEM that this library stands in for, or -1.
 */
int xpmem_version(void);

/**
 * xpmem_make() - Export a range of addresses, whatever they come to hold.
 * @vaddr: Its start, on a page boundary.
 * @size: A multiple of the page size, or XPMEM_MAXADDR_SIZE.
 * @permit_type: XPMEM_PERMIT_MODE.
 * @permit_value: A mode of at most 0777. Only the owner's bits count, unless memtug's export_users
 *                setting says otherwise.
 *
 * Return: The segment's id, which is a secret; or -1 with EINVAL, ENOMEM, or EACCES if the process
 * is not dumpable.
 */
xpmem_segid_t xpmem_make(void *vaddr, size_t size, int permit_type, void *permit_value);

/**
 * xpmem_remove() - End a segment. Touching an attachment of it then raises SIGBUS.
 * @segid: A segment of this process.
 *
 * Return: 0, or -1 with EINVAL, ENOENT, or EACCES if the segment is another process's.
 */
int xpmem_remove(xpmem_segid_t segid);

/**
 * xpmem_get() - Get a permit for a segment.
 * @segid: The segment.
 * @flags: XPMEM_RDONLY or XPMEM_RDWR.
 * @permit_type: XPMEM_PERMIT_MODE.
 * @permit_value: Ignored.
 *
 * Return: The permit's id, or -1 with EINVAL, ENOENT, ENOMEM, or EACCES if the mode forbids it.
 */
xpmem_apid_t xpmem_get(xpmem_segid_t segid, int flags, int permit_type, void *permit_value);

/**
 * xpmem_release() - Give up a permit, and detach all that was attached under it.
 * @apid: The permit.
 *
 * Return: 0, or -1 with EINVAL, ENOENT, or EACCES if the permit is a parent process's.
 */
int xpmem_release(xpmem_apid_t apid);

/**
 * xpmem_attach() - Map part of a segment.
 * @addr: Where the part starts.
 * @size: Its size, which is rounded up to whole pages.
 * @vaddr: Null, or the page at which to map it. That replaces any memory but an attachment, or the
 *         part itself.
 *
 * The attachment follows the owner's mmap() and munmap(). Touching a hole raises SIGBUS.
 *
 * Return: The attachment's address, or (void *)-1 with EINVAL, ENOENT, EACCES or ENOMEM.
 */
void *xpmem_attach(struct xpmem_addr addr, size_t size, void *vaddr);

/**
 * xpmem_detach() - Unmap an attachment.
 * @vaddr: Any address inside it.
 *
 * Return: 0, also if nothing is mapped there; or -1 with EINVAL if other memory is.
 */
int xpmem_detach(void *vaddr);

#ifdef __cplusplus
}
#endif

#endif

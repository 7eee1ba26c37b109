/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The interface of /dev/memtug. This file is the contract: what it does not promise may change.
 */
#ifndef _UAPI_LINUX_MEMTUG_H
#define _UAPI_LINUX_MEMTUG_H

#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * DOC: Model
 *
 * A region is a list of ranges of one address space, its owner. It is addressed by offset, as if
 * the ranges were laid end to end, and named by a cookie: 63 random bits, never zero. Whoever knows
 * the cookie is a holder, and may use it through any descriptor, provided that its effective user
 * is the one that registered the region or one that the region is granted to. Root is no exception.
 *
 * A descriptor carries no rights. A process that inherits one, is sent one or keeps one across
 * exec can register its own memory and use the cookies it knows, and nothing more.
 *
 * A region ends at the first of: MEMTUG_IOC_DEREGISTER; the last close of the descriptor that
 * registered it; the end of the owner's address space, by exit or exec, whoever still has the
 * descriptor; the end of the one copy that a single-use region allows. Each returns the region's
 * charge before it completes.
 *
 * One thing can lag. If the owner exits or execs while a holder is looking up a page of one of its
 * live regions, new copies are refused at once, but mappings are revoked and charges returned only
 * within a few hundredths of a second.
 */

/**
 * DOC: Calls
 *
 * Each command takes a pointer to a struct whose first field is the size of that struct. A struct
 * longer than the module knows is accepted if the excess is zero. Unknown flags are refused, and so
 * is a non-zero value in a field that is reserved or that the flags leave unused. Fields marked
 * "out" are ignored on entry. 32-bit and 64-bit callers use the same layout.
 *
 * A call returns 0, or -1 with errno set. Only a copy can fail having done part of its work.
 *
 * A signal that is handled, or that stops the caller, never makes a call fail or return short. A
 * fatal signal ends it promptly.
 */

/**
 * DOC: Errors
 *
 * Each errno has one meaning. A request with several faults gets any one of their errors.
 *
 * ============ ================================================================================
 * ENOTTY       Unknown command.
 * EINVAL       Malformed request: short struct, unknown or contradictory flags, non-zero unused
 *              field, empty region or mapping, unusable fixed address, unmapped user or group.
 * E2BIG        The struct has non-zero bytes beyond those the module knows, or exceeds a page.
 * EMSGSIZE     An array has more elements than &memtug_ioc_info allows.
 * EOVERFLOW    An address or offset plus a length, or a sum of lengths, exceeds 64 bits.
 * EOPNOTSUPP   The request needs a feature that the module lacks on this kernel.
 * EFAULT       The caller's struct, array or local buffer cannot be read or written.
 * ENOENT       No such region: the cookie is wrong or spent, or the region has ended.
 * EPERM        Not allowed for this caller: not the region's user, not its owner, or a grant
 *              that the administrator forbids.
 * EACCES       The region lacks the right that the request needs.
 * ERANGE       The offset and length reach beyond the region, or beyond the local iovecs.
 * EXDEV        The bytes to map do not lie in one run of pages.
 * ENXIO        The owner has no accessible memory there: a hole, PROT_NONE, past a file's end.
 * EROFS        The owner's memory is read-only there, and the request needs to write it.
 * EMEDIUMTYPE  The owner's memory is of a kind that cannot be shared this way: a device or PFN
 *              mapping (memtug's own included), or, to pin for writing, a shared mapping of a
 *              file outside tmpfs and hugetlbfs.
 * ECONNREFUSED The owner of a live region is not dumpable (see PR_SET_DUMPABLE).
 * EDQUOT       The user's pinned memory would exceed RLIMIT_MEMLOCK.
 * ENOSPC       Pinned memory would exceed the administrator's cap for the user or the node.
 * EMFILE       Regions or mappings would exceed the administrator's cap on their number.
 * ESHUTDOWN    The administrator is draining the module: no new descriptors or regions.
 * ENOMEM       Out of memory or address space.
 * EINTR        Cut short by a fatal signal, or by cancelling an io_uring command.
 * ECANCELED    Not attempted, because an earlier entry of the batch failed.
 * ============ ================================================================================
 */

#define MEMTUG_DEVICE_PATH "/dev/memtug"

/* Changes only if the interface breaks. Additions are announced by feature bits. */
#define MEMTUG_ABI_VERSION 1

#define MEMTUG_IOC_TYPE 0xBD

#define MEMTUG_IOC_INFO _IO(MEMTUG_IOC_TYPE, 0)
#define MEMTUG_IOC_REGISTER _IO(MEMTUG_IOC_TYPE, 1)
#define MEMTUG_IOC_DEREGISTER _IO(MEMTUG_IOC_TYPE, 2)
#define MEMTUG_IOC_QUERY _IO(MEMTUG_IOC_TYPE, 3)
#define MEMTUG_IOC_COPY _IO(MEMTUG_IOC_TYPE, 4)
#define MEMTUG_IOC_BATCH _IO(MEMTUG_IOC_TYPE, 5)
#define MEMTUG_IOC_MAP _IO(MEMTUG_IOC_TYPE, 6)
#define MEMTUG_IOC_MAP_RESET _IO(MEMTUG_IOC_TYPE, 7)
#define MEMTUG_IOC_MAP_QUERY _IO(MEMTUG_IOC_TYPE, 8)

/* Pinned regions, and every form of copy by ioctl. */
#define MEMTUG_FEATURE_PINNED (1ULL << 0)
/* Mappings, with or without scratch pages. */
#define MEMTUG_FEATURE_MAP (1ULL << 1)
/* Live regions, for copies and mappings. */
#define MEMTUG_FEATURE_LIVE (1ULL << 2)
/* Copies as io_uring commands. The caller may still be denied io_uring itself. */
#define MEMTUG_FEATURE_URING (1ULL << 3)
/* Copies take MEMTUG_COPY_DMA. The node may still have no engine. */
#define MEMTUG_FEATURE_DMA (1ULL << 4)

/**
 * struct memtug_ioc_info - argument of MEMTUG_IOC_INFO
 * @size: sizeof(struct memtug_ioc_info)
 * @flags: zero
 * @abi_version: out: MEMTUG_ABI_VERSION of the module
 * @page_size: out: the unit of pinning and mapping
 * @features: out: MEMTUG_FEATURE_* bits
 * @max_iov: out: most iovecs in a region or a copy
 * @max_batch: out: most entries in a batch
 * @max_regions: out: cap on the node's regions
 * @max_pinned_bytes: out: cap on the node's pinned memory
 * @max_user_regions: out: cap on one user's regions
 * @max_user_mappings: out: cap on one user's mappings
 * @max_user_pinned_bytes: out: cap on one user's pinned memory; RLIMIT_MEMLOCK applies as well
 * @user_regions: out: regions that the caller's user has now
 * @user_mappings: out: mappings that the caller's user has now
 * @user_pinned_bytes: out: memory that the caller's user has pinned now, in whole pages
 *
 * Charges go to the real user of the call that makes them. For these caps, everyone inside a user
 * namespace that an ordinary user made counts as that user.
 */
struct memtug_ioc_info {
	__u32 size;
	__u32 flags;
	__u32 abi_version;
	__u32 page_size;
	__aligned_u64 features;
	__u32 max_iov;
	__u32 max_batch;
	__aligned_u64 max_regions;
	__aligned_u64 max_pinned_bytes;
	__aligned_u64 max_user_regions;
	__aligned_u64 max_user_mappings;
	__aligned_u64 max_user_pinned_bytes;
	__aligned_u64 user_regions;
	__aligned_u64 user_mappings;
	__aligned_u64 user_pinned_bytes;
};

/**
 * struct memtug_ioc_iovec - a range of the caller's address space
 * @address: its first byte, at any alignment
 * @length: its size in bytes; an empty range is skipped, whatever its address
 */
struct memtug_ioc_iovec {
	__aligned_u64 address;
	__aligned_u64 length;
};

/* Holders may copy from the region. */
#define MEMTUG_REGION_READ (1U << 0)
/* Holders may copy into the region. */
#define MEMTUG_REGION_WRITE (1U << 1)
/* Holders may map it, and so reach all of every page that it touches. Needs MEMTUG_REGION_READ. */
#define MEMTUG_REGION_MAP (1U << 2)
/* The region allows one copy: see &memtug_ioc_copy. Excludes MEMTUG_REGION_MAP. */
#define MEMTUG_REGION_SINGLE_USE (1U << 3)
/* The cookie also works for the effective user @uid. */
#define MEMTUG_REGION_GRANT_USER (1U << 4)
/* The cookie also works for members of the group @gid. */
#define MEMTUG_REGION_GRANT_GROUP (1U << 5)
/* Pin nothing, and reach whatever the owner has at those addresses at the time of each access. */
#define MEMTUG_REGION_LIVE (1U << 6)
/* The cookie works for every user. */
#define MEMTUG_REGION_GRANT_ANYONE (1U << 7)
/* The grants do not include MEMTUG_REGION_WRITE: only the owner's user has that right. */
#define MEMTUG_REGION_GRANT_READ_ONLY (1U << 8)

/* The length of a live range at address 0 that covers everything, so that offsets are addresses. */
#define MEMTUG_REGION_WHOLE_SPACE (~0ULL)

/**
 * struct memtug_ioc_register - argument of MEMTUG_IOC_REGISTER
 * @size: sizeof(struct memtug_ioc_register)
 * @flags: MEMTUG_REGION_* bits, with at least one of READ and WRITE
 * @iov: address of an array of &struct memtug_ioc_iovec; the ranges may overlap
 * @nr_iov: its number of elements; together they hold at least one byte
 * @uid: with MEMTUG_REGION_GRANT_USER, a user of the caller's user namespace
 * @gid: with MEMTUG_REGION_GRANT_GROUP, a group of the caller's user namespace
 * @reserved: zero
 * @cookie: out: the region's name
 *
 * By default the pages are faulted in and pinned. The region keeps them whatever the owner later
 * unmaps, maps or protects, and they stay the owner's pages across fork. The memory must be
 * readable, and with MEMTUG_REGION_WRITE writable. Each range is charged for every page it touches,
 * even if another range pins the same page. CAP_IPC_LOCK in the initial user namespace lifts
 * RLIMIT_MEMLOCK, but not the caps.
 *
 * With MEMTUG_REGION_LIVE the memory is not looked at, and need not exist. Each access has the
 * rights that both the region and the owner's own mapping then give, protection keys aside, and
 * faults the owner's page in if need be. Where that is not possible, a copy stops with ENXIO, EROFS
 * or EMEDIUMTYPE. While the owner is not dumpable, copies of at least one byte stop with
 * ECONNREFUSED and mappings gain no pages, though they keep those they have.
 */
struct memtug_ioc_register {
	__u32 size;
	__u32 flags;
	__aligned_u64 iov;
	__u32 nr_iov;
	__u32 uid;
	__u32 gid;
	__u32 reserved;
	__aligned_u64 cookie;
};

/**
 * struct memtug_ioc_deregister - argument of MEMTUG_IOC_DEREGISTER
 * @size: sizeof(struct memtug_ioc_deregister)
 * @flags: zero
 * @cookie: the region
 *
 * Any thread of the owning address space may call this, through any descriptor. Everyone else gets
 * EPERM, a forked child included. Copies under way stop with ENOENT and mappings are revoked. This
 * waits for one bounded chunk of each copy and does bounded work for each mapping; it never waits
 * for a holder that is stopped, or stuck in a fault.
 *
 * When the owner gets 0 or ENOENT, no copy and no mapping reaches the pages through this cookie
 * any more, and their charge has been returned.
 */
struct memtug_ioc_deregister {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
};

/**
 * struct memtug_ioc_query - argument of MEMTUG_IOC_QUERY
 * @size: sizeof(struct memtug_ioc_query)
 * @flags: zero
 * @cookie: the region; a query does not spend a single-use cookie
 * @length: out: the region's size in bytes
 * @id: out: a serial number that stands for the region in traces, and is no secret
 * @region_flags: out: the MEMTUG_REGION_* bits it was registered with, less any right that only
 *                the owner's user has and the caller therefore lacks
 * @page_offset: out: where in its page the region's first byte lies
 */
struct memtug_ioc_query {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
	__aligned_u64 length;
	__aligned_u64 id;
	__u32 region_flags;
	__u32 page_offset;
};

/* From the region to the local side. Needs MEMTUG_REGION_READ. */
#define MEMTUG_COPY_GET (1U << 0)
/* From the local side to the region. Needs MEMTUG_REGION_WRITE. */
#define MEMTUG_COPY_PUT (1U << 1)
/* @local is the address of an array of @nr_iov &struct memtug_ioc_iovec. */
#define MEMTUG_COPY_IOVEC (1U << 2)
/* @local is the cookie of a second region, anyone's, which needs the opposite right. */
#define MEMTUG_COPY_REGION (1U << 3)
/* Have a DMA engine move what it can, while the caller sleeps. Needs MEMTUG_FEATURE_DMA. */
#define MEMTUG_COPY_DMA (1U << 4)

/**
 * struct memtug_ioc_copy - argument of MEMTUG_IOC_COPY, and entry of a batch
 * @size: sizeof(struct memtug_ioc_copy)
 * @flags: MEMTUG_COPY_GET or MEMTUG_COPY_PUT, at most one of IOVEC and REGION, and optionally DMA
 * @cookie: the region
 * @offset: where in the region to start
 * @length: bytes to move
 * @local: the address of a buffer of @length bytes, unless @flags says otherwise
 * @local_offset: with IOVEC or REGION, where in the iovecs or the second region to start
 * @nr_iov: with IOVEC, the number of iovecs; they may hold more than the copy needs
 * @result: out: 0, or the negative errno that the call fails with
 * @copied: out: bytes moved; equal to @length if @result is 0
 *
 * @result and @copied are written on failure too, unless the struct itself is inaccessible or has
 * a bad size. If they cannot be written the call fails with EFAULT, though the copy may have run.
 *
 * Flags, cookies, users, rights and bounds are checked first. A copy refused there moves nothing.
 * One that stops later, at a bad page or because a region ended, has moved the first @copied
 * bytes and left the rest of the destination alone. The bytes of a copy become visible in no
 * particular order, and no access is atomic.
 *
 * Live regions: a copy that starts after the owner's munmap(), madvise() or the like has returned
 * never reaches the old pages, and a queued command starts when it runs. One that overlaps such a
 * call may reach either, like process_vm_readv(), but the old ones for one chunk at most. A source
 * that changes while a copy waits for its target, or for a DMA channel, is looked up again.
 *
 * Zero length: the checks are made, an offset may equal the size, no buffer is looked at and no
 * cookie is spent.
 *
 * Overlap: if source and destination share memory the copy succeeds, changes nothing outside the
 * destination, and leaves unspecified bytes in it.
 *
 * Single use: the first copy to pass the checks spends the cookie, even if it then stops short. All
 * others get ENOENT. A refused copy spends nothing, on either side. The region has ended when the
 * copy that spent it returns.
 *
 * DMA: the flag changes who moves the bytes, and no result. The CPU moves whatever no engine can
 * take, or an engine fails at. A fatal signal, and a region that ends, wait until the engine has
 * finished the chunk that it has, or has been stopped.
 */
struct memtug_ioc_copy {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
	__aligned_u64 offset;
	__aligned_u64 length;
	__aligned_u64 local;
	__aligned_u64 local_offset;
	__u32 nr_iov;
	__s32 result;
	__aligned_u64 copied;
};

/* Once an entry has failed, give the rest the result -ECANCELED instead of running them. */
#define MEMTUG_COPY_BATCH_STOP (1U << 0)

/**
 * struct memtug_ioc_batch - argument of MEMTUG_IOC_BATCH
 * @size: sizeof(struct memtug_ioc_batch)
 * @flags: zero or MEMTUG_COPY_BATCH_STOP
 * @entries: address of an array of &struct memtug_ioc_copy
 * @nr_entries: its number of elements; zero succeeds
 * @entry_size: the size of an element; an entry whose own size differs gets -EINVAL
 * @nr_done: out: how many entries, from the first, have had their result written
 * @nr_failed: out: how many of those results are not 0
 *
 * Runs the entries in order, each as MEMTUG_IOC_COPY would, and makes the stores of each visible
 * before those of the next. The call succeeds if every entry did, and otherwise fails with the
 * first failed entry's error. An entry that cannot be read or written ends the batch, and the
 * call fails with EFAULT. @nr_done and @nr_failed are written on failure too, like an entry's
 * result; so @nr_done is less than @nr_entries exactly when the error is about the batch itself.
 */
struct memtug_ioc_batch {
	__u32 size;
	__u32 flags;
	__aligned_u64 entries;
	__u32 nr_entries;
	__u32 entry_size;
	__u32 nr_done;
	__u32 nr_failed;
};

/* Map for writing as well as reading. Needs MEMTUG_REGION_WRITE. */
#define MEMTUG_MAP_WRITE (1U << 0)
/* Where an access would raise SIGBUS, supply a scratch page and count it. */
#define MEMTUG_MAP_SCRATCH (1U << 1)
/* Map at exactly @map_address, replacing what is there, like MAP_FIXED. */
#define MEMTUG_MAP_FIXED (1U << 2)

/**
 * struct memtug_ioc_map - argument of MEMTUG_IOC_MAP
 * @size: sizeof(struct memtug_ioc_map)
 * @flags: MEMTUG_MAP_* bits
 * @cookie: a region with MEMTUG_REGION_MAP
 * @offset: the first byte of the region to map, at any alignment
 * @length: bytes to map, at least one; they may run from one range into the next only in a pinned
 *          region, and only where the first ends and the next starts on a page boundary
 * @map_address: in: zero, or a page-aligned hint or fixed address; out: the start of the mapping
 * @map_length: out: its size: the pages that hold the bytes, then with SCRATCH one status page
 * @address: out: where the byte at @offset is
 * @status: out: with SCRATCH the address of a &struct memtug_ioc_map_status, otherwise zero
 *
 * The mapping lasts until munmap(@map_address, @map_length), and needs no descriptor. It cannot be
 * split, moved, grown, executed or given rights it was not made with. A forked child does not
 * inherit it, a core dump omits it, and the kernel cannot pin it: shared futexes, direct I/O and
 * process_vm_readv() fail on it.
 *
 * When the region ends the mapping is revoked, and touching it raises SIGBUS. With SCRATCH the
 * access goes to a scratch page instead, which belongs to this mapping alone and holds zeroes or
 * whatever was stored through the mapping to any scratch page.
 *
 * A mapping of a live region may cover holes, but not addresses beyond all of user space (ENXIO).
 * It follows each change that the owner makes, by the time the owner's call returns. An access that
 * a copy would stop at raises SIGBUS or gets a scratch page, as above. The kernel does not announce
 * new memory, so such a scratch page stays until MEMTUG_IOC_MAP_RESET, or until it is dropped a
 * few hundredths of a second later. The next access then finds what the owner has put there.
 */
struct memtug_ioc_map {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
	__aligned_u64 offset;
	__aligned_u64 length;
	__aligned_u64 map_address;
	__aligned_u64 map_length;
	__aligned_u64 address;
	__aligned_u64 status;
};

/**
 * struct memtug_ioc_map_status - what a holder reads, with no system call, about its mapping
 * @faults: how many faults have been answered with scratch pages. It rises before such a page can
 *          be reached. One fault may cover many pages, and touching them again is not counted.
 * @cleared: the value that @faults had when the mapping last held no scratch page
 * @revoked: 1 once the region has ended, otherwise 0
 * @reserved: ignore
 *
 * The page is read-only. To learn whether loads, stores or atomics reached the owner's memory::
 *
 *	before = __atomic_load_n(&status->cleared, __ATOMIC_ACQUIRE);
 *	... use the mapping ...
 *	__atomic_thread_fence(__ATOMIC_SEQ_CST);	(ACQUIRE will do after loads alone)
 *	good = __atomic_load_n(&status->faults, __ATOMIC_RELAXED) == before;
 *
 * If good, all of them did. If not, any of them may have met a scratch page, though the page may
 * also have been another thread's, elsewhere in the mapping. Then @revoked says whether the region
 * is gone, and MEMTUG_IOC_COPY on the same bytes gives the exact error.
 */
struct memtug_ioc_map_status {
	__aligned_u64 faults;
	__aligned_u64 cleared;
	__u32 revoked;
	__u32 reserved;
};

/**
 * struct memtug_ioc_map_reset - argument of MEMTUG_IOC_MAP_RESET
 * @size: sizeof(struct memtug_ioc_map_reset)
 * @flags: zero
 * @address: any address inside a mapping that the caller made with SCRATCH, else EINVAL
 *
 * Takes the scratch pages out of the mapping and sets its cleared count to its fault count, so that
 * the next access to each of those pages looks for the owner's memory again.
 */
struct memtug_ioc_map_reset {
	__u32 size;
	__u32 flags;
	__aligned_u64 address;
};

/**
 * struct memtug_ioc_map_query - argument of MEMTUG_IOC_MAP_QUERY
 * @size: sizeof(struct memtug_ioc_map_query)
 * @flags: zero
 * @address: any address inside a mapping that the caller made, revoked or not, else EINVAL
 * @map_address: out: the start of that mapping
 * @map_length: out: its size, as MEMTUG_IOC_MAP gave it
 */
struct memtug_ioc_map_query {
	__u32 size;
	__u32 flags;
	__aligned_u64 address;
	__aligned_u64 map_address;
	__aligned_u64 map_length;
};

/**
 * DOC: Copies through io_uring
 *
 * Submit an IORING_OP_URING_CMD entry of any size whose fd is the device, whose cmd_op is
 * MEMTUG_IOC_COPY (else ENOTTY), whose uring_cmd_flags are zero, and whose user_data is the address
 * of a &struct memtug_ioc_copy. The completion brings that address back, so embed the struct in
 * whatever else belongs to the request. The entry's cmd field is ignored: some kernels read it only
 * after its slot may have been reused.
 *
 * The copy is the ioctl's in every respect. The completion's res is 0 or its negative errno, and the
 * struct's result and count are written before that is posted. The struct, its iovecs and its
 * buffers must stay valid and unchanged until then.
 *
 * A short copy runs during submission, and may wait there for page faults. A long one runs in an
 * io_uring worker, so commands complete in any order unless they are linked. Cancelling a command,
 * or closing the ring, stops a running copy with EINTR at its next chunk. One that had not started
 * completes with io_uring's own ECANCELED, and its struct is not written.
 */

#endif /* _UAPI_LINUX_MEMTUG_H */

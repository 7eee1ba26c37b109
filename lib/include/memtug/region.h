/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that peers may reach. Include <memtug.h>, not this file. */
#ifndef MEMTUG_REGION_H
#define MEMTUG_REGION_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* No key is longer. */
#define MEMTUG_KEY_MAX 256

#define MEMTUG_ACCESS_READ (1u << 0) /* peers may get */
#define MEMTUG_ACCESS_WRITE (1u << 1) /* peers may put */
#define MEMTUG_ACCESS_ON_DEMAND (1u << 8) /* registering neither faults pages in nor checks them */
#define MEMTUG_ACCESS_STABLE (1u << 9) /* no page is unmapped or protected while registered */

/**
 * memtug_region_register() - Let the peers that are given a key get from or put to some memory.
 * @endpoint: The owner.
 * @address: The first byte. Any memory will do. That from memtug_memory_alloc() is the fastest,
 *           and device memory or a pointer to a peer's region takes the copy path.
 * @length: How many bytes, at least 1.
 * @access: MEMTUG_ACCESS_* bits, of which READ or WRITE must be one.
 * @region: Receives the handle. Release it with memtug_region_deregister().
 *
 * This faults in the pages of a region of up to 1 MiB. A longer one may be sparse, and takes memory
 * only where it is used, as does one with ON_DEMAND, which may also have holes and read-only parts.
 * Only the allocator's pages are pinned, by the module, if limits allow. In other memory peers reach
 * what this process has at those addresses at the time. Where it has nothing, their operations fail
 * with -EFAULT. If the module refuses the region, the call still succeeds and peers use other paths.
 *
 * Where this process copies for a peer, it first checks the pages by a system call. So unmapping
 * them is safe, except from another thread in the middle of a progress call. STABLE spares both
 * sides such checks, and makes short and strided transfers faster without the module. A page that
 * goes nonetheless, or a peer's bad buffer, may then be a fault in the process that has it.
 *
 * A peer reaches only these bytes, with these rights, unless it is trusted: a rank of the same job,
 * or any peer under "trust = user". That one may map whole pages, or a whole arena of the allocator.
 *
 * Return: 0, -EINVAL, -EOVERFLOW if the range wraps, -EFAULT if part of it is not mapped or its
 * protection forbids @access, -ENOSPC at max_regions, or -ENOMEM.
 */
MEMTUG_API int memtug_region_register(struct memtug_endpoint *endpoint, void *address,
				      uint64_t length, unsigned int access,
				      struct memtug_region **region);

/**
 * memtug_region_deregister() - Withdraw a region. Its keys give -ESTALE from then on.
 * @region: The region.
 *
 * Once this returns no put or atomic lands, and no get succeeds with what the memory holds next. To
 * that end it waits for a trusted peer that has begun a put by cma or into allocator memory, until
 * the peer goes on or dies. It never waits for any other.
 */
MEMTUG_API void memtug_region_deregister(struct memtug_region *region);

/**
 * memtug_region_key() - Get the bytes that let a peer open a region.
 * @region: The region.
 * @key: Receives them. They are a secret; copy them to the peer by any means.
 * @size: The room at @key. MEMTUG_KEY_MAX is always enough.
 *
 * Return: The key's length, or -ENOBUFS if @size is too small.
 */
MEMTUG_API int memtug_region_key(const struct memtug_region *region, void *key, size_t size);

#define MEMTUG_MEMORY_HUGE (1u << 0) /* reserved huge pages, or failure */
#define MEMTUG_MEMORY_TRY_HUGE (1u << 1) /* huge pages if this process can have any */

/**
 * enum memtug_numa_policy - Which NUMA nodes give an allocation its pages.
 * @MEMTUG_NUMA_DEFAULT: As the calling thread's own policy says.
 * @MEMTUG_NUMA_LOCAL: The calling thread's node while it has room, whatever that policy says.
 * @MEMTUG_NUMA_PREFERRED: The one listed node while it has room.
 * @MEMTUG_NUMA_BIND: The listed nodes only.
 * @MEMTUG_NUMA_INTERLEAVE: The listed nodes in turn, or all that are allowed if none is listed.
 */
enum memtug_numa_policy {
	MEMTUG_NUMA_DEFAULT,
	MEMTUG_NUMA_LOCAL,
	MEMTUG_NUMA_PREFERRED,
	MEMTUG_NUMA_BIND,
	MEMTUG_NUMA_INTERLEAVE,
};

/**
 * struct memtug_memory_options - What kind of memory to allocate.
 * @size: sizeof(struct memtug_memory_options).
 * @flags: At most one MEMTUG_MEMORY_* flag.
 * @policy: A value of &enum memtug_numa_policy.
 * @node_count: How many NUMA nodes are listed.
 * @nodes: Their numbers.
 */
struct memtug_memory_options {
	uint32_t size;
	uint32_t flags;
	uint32_t policy;
	uint32_t node_count;
	const int *nodes;
};

/**
 * memtug_memory_alloc() - Allocate memory that trusted peers can map, with or without the module.
 * @endpoint: The owner.
 * @length: How many bytes, at least 1. It is rounded up to whole pages.
 * @options: Null for the defaults.
 * @address: Receives the address of zeroed, page-aligned memory, which is all there: touching it
 *           cannot fail. fork() copies it. Release it with memtug_memory_free().
 *
 * An allocation with a NUMA policy takes a descriptor of its own.
 *
 * Return: 0; -EINVAL, also for a node that this process cannot use; -ENOMEM, also if the nodes of
 * MEMTUG_NUMA_BIND lack the room; or -EPERM or -ENOSYS where the kernel refuses to set policies.
 */
MEMTUG_API int memtug_memory_alloc(struct memtug_endpoint *endpoint, uint64_t length,
				   const struct memtug_memory_options *options, void **address);

/**
 * memtug_memory_free() - Give allocated memory back to the system.
 * @endpoint: The owner.
 * @address: From memtug_memory_alloc(), or null.
 *
 * Return: 0, -EINVAL if @address is no such allocation, or -EBUSY while a region, a segment or
 * an operation that has not ended uses it.
 */
MEMTUG_API int memtug_memory_free(struct memtug_endpoint *endpoint, void *address);

/**
 * memtug_memory_hold() - Keep an endpoint's memory mapped after its close.
 * @endpoint: The endpoint, which is open. Undo each call with memtug_memory_release().
 *
 * This is for a garbage-collected language, whose arrays may outlive a close. The endpoint closes as
 * usual, but its allocations stay, and memtug_memory_free() still works. The pointers of the remotes
 * that were open stay valid too.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_memory_hold(struct memtug_endpoint *endpoint);

/**
 * memtug_memory_release() - Undo memtug_memory_hold().
 * @endpoint: The endpoint, open or closed. If it is closed, the last release frees what was kept.
 */
MEMTUG_API void memtug_memory_release(struct memtug_endpoint *endpoint);

#ifdef __cplusplus
}
#endif

#endif

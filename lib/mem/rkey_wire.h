/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an owner tells a peer about a region: enough for every path.
 *
 * Any peer may be given a key. Only the cookie in it is a right; the ids of the table and the arena
 * are names, and the owner hands their descriptors to trusted peers alone.
 */
#ifndef MEM_RKEY_WIRE_H
#define MEM_RKEY_WIRE_H

#include "shm/segment.h"
#include "util/system.h"

#define RKEY_MAPPABLE (1u << 0) /* the cookie has the right to map */
#define RKEY_CACHED (1u << 1) /* the cookie is from the rcache, and may come again */
#define RKEY_UNPINNABLE (1u << 2) /* the kernel cannot reach this memory for another process */
#define RKEY_STABLE (1u << 3) /* it has MEMTUG_ACCESS_STABLE */

#define RKEY_TRUSTS_USER (1u << 0) /* the owner trusts all peers on its node, not only ranks */
#define RKEY_WRITERS_FENCE (1u << 1) /* the owner may not call membarrier */

struct rkey_wire {
	uint64_t endpoint; /* the owner's id */
	uint64_t address;
	uint64_t length;

	/* While the region is registered, its slot in the owner's table holds its token. */
	uint64_t token;
	uint64_t table_address;
	struct segment_id table;
	uint32_t slot;

	uint16_t access;
	uint8_t flags; /* the first RKEY_* bits, about the region */
	uint8_t terms; /* the others, about its owner */

	struct segment_id arena; /* if it lies in allocator memory */
	uint64_t arena_offset;

	uint64_t cookie; /* if the module has it */
	int32_t cookie_error; /* otherwise, why not */
	uint32_t cookie_offset; /* where in the module's region this one starts */
};

_Static_assert(sizeof(struct rkey_wire) == 104, "a key has no padding");

static inline bool rkey_is_whole_pages(const struct rkey_wire *key)
{
	return !((key->address | key->length) & (page_size() - 1));
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mappings of other members' memory: control blocks, parts of segments and user buffers.
 *
 * Once made, a mapping is only a reference to an entry of the map cache. It depends on neither the
 * region nor the peer, so the owner can deregister as soon as all have mapped, and a failed peer
 * can be removed.
 */
#ifndef COLL_MAPPING_H
#define COLL_MAPPING_H

#include "core/endpoint.h"

/* All zeroes is none. */
struct mapping {
	struct rkey rkey;
	bool opened;
};

/*
 * Exports allocator memory by its descriptor, whatever the paths setting says. A mapping by the
 * module would not outlast the owner. A block that has an arena to itself is lent to the group's
 * untrusted members too, since it holds nothing else. Release the region with registry_remove().
 */
int mapping_export(const struct memtug_group *group, void *address, uint64_t length, bool write,
		   struct memtug_region **region, struct rkey_wire *rkey);

/*
 * Maps the region of a peer, which is null if it has failed. While this returns -EINPROGRESS, make
 * progress and repeat it. Whatever it returns, release the mapping.
 */
int mapping_make(struct mapping *mapping, struct memtug_peer *peer, const struct rkey_wire *rkey);

static inline char *mapping_address(const struct mapping *mapping)
{
	return mapping->rkey.address;
}

/* Unless it is to be @cached, the memory is unmapped with its last user. */
void mapping_release(struct mapping *mapping, struct memtug_endpoint *endpoint, bool cached);

#endif

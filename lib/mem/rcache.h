/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The registration cache: live regions of the module, kept for the buffers of long messages.
 *
 * A live region follows whatever its addresses hold, so an entry cannot go stale, and nothing has
 * to watch malloc or munmap. Sending from a buffer again gives the receiver the same cookie, and so
 * the mapping that it already has.
 *
 * An entry serves only the very pages and rights that it was made for. Handing out a larger one's
 * cookie would expose addresses that were never sent to the peer.
 */
#ifndef MEM_RCACHE_H
#define MEM_RCACHE_H

#include "mem/device.h"
#include "util/list.h"

struct rcache_entry {
	uint64_t range[2]; /* of whole pages */
	unsigned int access;
	uint64_t cookie;
	uint64_t users;
	uint64_t mappings_made; /* device_mappings_made() before the range was last probed */
	struct list idle;
};

struct rcache {
	const struct device *device;
	void *tree;
	struct list idle; /* oldest first */
	uint64_t idle_count;
	uint64_t idle_max;
};

void rcache_init(struct rcache *rcache, const struct device *device, uint64_t idle_max);

/* Deregisters the oldest of the entries that are not in use, until at most @keep are left. */
void rcache_trim(struct rcache *rcache, uint64_t keep);

/* Each returns an entry to release with rcache_put(), or null. */
struct rcache_entry *rcache_find(struct rcache *rcache, uint64_t address, uint64_t length,
				 unsigned int access);
struct rcache_entry *rcache_create(struct rcache *rcache, uint64_t address, uint64_t length,
				   unsigned int access, unsigned int flags);

void rcache_put(struct rcache *rcache, struct rcache_entry *cached);

/* Ends an entry's cookie now, for all its users. They still have to put it. */
void rcache_revoke(struct rcache *rcache, struct rcache_entry *cached);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The owner's side of regions.
 *
 * Only the module can take memory back from a peer. So that the other paths still notice a region
 * that has gone, each has a slot in a table that peers can read, holding a token that is never
 * used again. Only trusted peers take those paths, or see the table.
 */
#ifndef MEM_REGISTRY_H
#define MEM_REGISTRY_H

#include <unistd.h>

#include "config/config.h"
#include "mem/device.h"
#include "mem/span.h"
#include "mem/heap.h"
#include "mem/rkey_wire.h"
#include "mem/rcache.h"
#include "mem/page_check.h"
#include "shm/hazard.h"
#include "shm/slots.h"
#include "util/fork.h"

/*
 * Set in the token of a user's region, whose other bits are random, since it is all that the copy path
 * asks for. The tokens of buffers only count up, and that path refuses them.
 */
#define USER_TOKEN (UINT64_C(1) << 63)

struct memtug_region {
	struct rkey_wire key;
	struct registry *registry;
	struct block *block; /* if it lies within one of the allocator's */
	struct rcache_entry *cached; /* if its cookie comes from the cache */
	struct list partial_overlap; /* listed if it lies only partly in such a block */
	bool persistent; /* the user keeps it mapped, so a conduit may cache its MR */
	bool indexed;
	bool pages_stay; /* all are known to be there for as long as it is */
	unsigned char *page_marks; /* or which have been found so, if they are stable */
	/* Unless null, says which untrusted endpoints may have the descriptor of its arena. */
	bool (*lent_to)(const void *arg, uint64_t endpoint);
	const void *lent_arg;
};

struct registry {
	const struct config *config;
	const struct device *device;
	uint64_t endpoint;
	pid_t pid;
	unsigned int generation; /* of the process that made it */
	uint8_t terms; /* of every key */
	uint64_t last_token; /* of a buffer */
	uint64_t cookies; /* regions that have one */
	struct rcache rcache;
	struct heap heap;
	struct list partial_overlaps;
	/* Unless null, called before a range that may be in a conduit's MR cache is given up. */
	void (*invalidate)(void *arg, void *start, uint64_t length);
	void *invalidate_arg;
	void *persistent_tree; /* a search tree of persistent regions, of which no two overlap */
	struct segment
		table; /* made with the first region: the tokens, then writers' hazard words */
	struct lifeline *lifeline; /* in the table, if it could be held */
	struct slots slots;
	struct memtug_region **by_slot;
	int maps; /* for checks of pages */
	struct range *found; /* by "write": what those have found, while that holds; or null */
};

void registry_init(struct registry *registry, const struct config *config,
		   const struct device *device, uint64_t endpoint);

/* This leaves the heap, whose memory may outlive the endpoint. */
void registry_destroy(struct registry *registry);

/*
 * Whether this is a forked child, whose clean-up must leave what it shares with its parent alone.
 */
static inline bool registry_inherited(const struct registry *registry)
{
	return !generation_is_current(registry->generation);
}

static inline uint64_t registry_hazard(const struct registry *registry, unsigned int slot)
{
	char *hazards = registry->table.base + registry->table.size - HAZARD_TABLE_SIZE;

	return atomic_load_explicit(hazard_slot_word(hazards, slot), memory_order_acquire);
}

static inline void registry_invalidate(const struct registry *registry, void *start,
				       uint64_t length)
{
	if (registry->invalidate)
		registry->invalidate(registry->invalidate_arg, start, length);
}

/*
 * As memtug_region_register(). With @exact, no holder of the key is trusted with the rest of a page.
 * Release with endpoint_revoke(), and then registry_remove().
 */
int registry_add(struct registry *registry, void *address, uint64_t length, unsigned int access,
		 bool exact, struct memtug_region **result);

#define BUFFER_WRITABLE (1u << 0) /* otherwise peers may only read it */
#define BUFFER_PROBED (1u << 1) /* check its pages, even if the module is not to have them */
#define BUFFER_EXACT \
	(1u << 2) /* for an untrusted peer: a cookie of these bytes, and nothing else */

/* The same for the buffer of a long message, through the registration cache. */
int registry_add_buffer(struct registry *registry, void *address, uint64_t length,
			unsigned int flags, struct memtug_region **result);

void registry_clear_token(const struct memtug_region *region);
void registry_remove(struct memtug_region *region);

/* span.c: a buffer, with the region or allocation that contains it, if any. */
struct mem_span registry_span(const struct registry *registry, void *start, uint64_t length);
struct mem_span region_span(const struct memtug_region *region, void *start, uint64_t length);
void span_add_region(struct memtug_region *region);
void span_remove_region(struct memtug_region *region);

/* As memtug_memory_free(). */
int registry_free_memory(struct registry *registry, void *address);

/* A peer's request on the copy path. Every field is suspect. */
struct region_ref {
	uint64_t token;
	uint64_t offset;
	uint32_t slot;
	uint32_t reserved;
};

/* The region or buffer that has @slot and @token, or null. */
const struct memtug_region *registry_find(const struct registry *registry, uint32_t slot,
					  uint64_t token);

/* Finds @length bytes of a user's region that allow @access. Returns 0, -ESTALE, -EACCES or -ERANGE. */
int registry_resolve(const struct registry *registry, const struct region_ref *ref, uint64_t length,
		     unsigned int access, char **address);

/* For checking the buffers of this process's own operations. @found starts empty. */
static inline struct page_check local_page_check(struct registry *registry, bool write,
						 struct range *found)
{
	return (struct page_check){ .write = write, .maps = &registry->maps, .found = found };
}

/* The same, before this process copies a region's bytes for a peer, which may be @trusted. */
static inline struct page_check region_page_check(struct registry *registry,
						  const struct memtug_region *region,
						  unsigned int access, bool trusted,
						  struct range *found)
{
	bool write = access == MEMTUG_ACCESS_WRITE;

	return (struct page_check){ .write = write,
				    .maps = trusted ? &registry->maps : NULL,
				    .found = registry->found ? &registry->found[write] : found,
				    .marks = region->page_marks,
				    .base = region->key.address };
}

/* As registry_resolve(), for bytes that are about to be copied; or -EFAULT if they are not there. */
int registry_resolve_present(struct registry *registry, const struct region_ref *ref,
			     uint64_t length, unsigned int access, bool trusted, char **address);

/* The descriptor of the table or of an arena, or -1 if the peer of that id may not have it. */
int registry_segment_fd(const struct registry *registry, const struct segment_id *id, uint64_t peer,
			bool trusted);

#endif

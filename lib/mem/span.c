// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which memory a conduit may keep registered: the user's regions, and the allocator's blocks.
 *
 * A region that overlaps another is left out of the index. A buffer in it is then not known to be
 * in a region, which costs only a registration.
 */
#include <search.h>

#include "mem/registry.h"

static int compare_ranges(const void *left, const void *right)
{
	const struct rkey_wire *a = left, *b = right;

	if (a->address + a->length <= b->address)
		return -1;
	return a->address >= b->address + b->length;
}

static void *start_of(const struct memtug_region *region)
{
	return (void *)(uintptr_t)region->key.address;
}

void span_add_region(struct memtug_region *region)
{
	struct rkey_wire **entry = tsearch(&region->key, &region->registry->persistent_tree,
					   compare_ranges);

	region->persistent = true;
	region->indexed = entry && *entry == &region->key;
}

void span_remove_region(struct memtug_region *region)
{
	struct registry *registry = region->registry;

	if (region->indexed)
		tdelete(&region->key, &registry->persistent_tree, compare_ranges);
	if (region->persistent)
		registry_invalidate(registry, start_of(region), region->key.length);
}

struct mem_span region_span(const struct memtug_region *region, void *start, uint64_t length)
{
	return (struct mem_span){ start, length, region->persistent ? start_of(region) : NULL,
				  region->key.length, !region->block };
}

struct mem_span registry_span(const struct registry *registry, void *start, uint64_t length)
{
	const struct rkey_wire wanted = { .address = (uintptr_t)start, .length = length };
	const struct block *block = heap_find(&registry->heap, start, length);
	struct rkey_wire **entry;

	if (block && block_holds(block, wanted.address, length))
		return (struct mem_span){ start, length, block->start, block->length, false };
	entry = tfind(&wanted, &registry->persistent_tree, compare_ranges);
	if (entry && range_within(wanted.address - (*entry)->address, length, (*entry)->length))
		return region_span(container_of(*entry, struct memtug_region, key), start, length);
	return (struct mem_span){ .start = start, .length = length };
}

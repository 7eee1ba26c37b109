/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One end of a copy: a region, or with none the caller's own memory.
 *
 * A copy holds its source's pages while it waits for the target's, and for a DMA channel, and others
 * can make that long. So it keeps a look-up open on a live source, and when the waits are over reads
 * only what the owner has not changed. These functions do nothing for any other source.
 */
#ifndef MEMTUG_SIDE_H
#define MEMTUG_SIDE_H

#include "region.h"
#include "space.h"

struct memtug_side {
	struct memtug_region *region;
	struct memtug_cursor cursor;
	bool write;
};

static inline bool memtug_side_is_live(const struct memtug_side *side)
{
	return side->region && memtug_region_has(side->region, MEMTUG_REGION_LIVE);
}

/* Comes before the pages of the next @length bytes are found. */
static inline void memtug_source_begin_lookup(const struct memtug_side *source,
					      struct memtug_lookup *lookup, size_t length)
{
	unsigned long address = memtug_cursor_address(&source->cursor);
	struct memtug_extent extent = { address & PAGE_MASK, PAGE_ALIGN(address + length) };

	if (memtug_side_is_live(source))
		memtug_lookup_begin(&source->region->space->changes, lookup, extent.start, extent);
}

/* How many of the next @length bytes are still in the pages that were found, and may be read. */
static inline size_t memtug_source_valid_bytes(const struct memtug_side *source,
					       const struct memtug_lookup *lookup, size_t length)
{
	u64 address = memtug_cursor_address(&source->cursor);
	unsigned long end;

	if (!memtug_side_is_live(source))
		return length;
	end = memtug_lookup_peek(&source->region->space->changes, lookup).end;
	if (end <= address || !memtug_is_dumpable(&source->region->dumpable))
		return 0;
	return min_t(u64, length, end - address);
}

static inline void memtug_source_end_lookup(const struct memtug_side *source,
					    struct memtug_lookup *lookup)
{
	if (memtug_side_is_live(source))
		memtug_lookup_end(&source->region->space->changes, lookup);
}

#endif

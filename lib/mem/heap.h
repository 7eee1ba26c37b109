/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The allocator of shareable memory.
 *
 * Blocks are whole pages of an arena, which is a segment that peers may map and write. Small blocks
 * share arenas, to spare descriptors and mappings. Each new one doubles their total, up to a limit,
 * so that addresses grow with use. Only allocated pages take memory. The book-keeping is private, so
 * that nothing a peer writes can damage it.
 */
#ifndef MEM_HEAP_H
#define MEM_HEAP_H

#include "util/list.h"
#include "shm/numa.h"
#include "shm/segment.h"

struct arena {
	struct list node;
	struct segment segment;
	uint64_t used; /* bytes */
	bool shared;
	bool lasting;
	unsigned char taken[]; /* in a shared arena, a flag for each page */
};

struct block {
	char *start;
	uint64_t length;
	struct arena *arena;
	uint64_t regions; /* how many lie in it */
	uint64_t watchers; /* waits for a word in it */
	bool users_own; /* it is from memtug_memory_alloc(), and not part of a group or a segment */
};

struct heap {
	struct list arenas;
	void *blocks; /* a search tree */
};

/* What a block is to be like. With anything set, it has an arena to itself. */
struct block_kind {
	unsigned int flags; /* those of memtug_memory_alloc() */
	const struct numa_policy *policy;
	bool movable;
	bool lasting; /* what peers have mapped keeps its contents after its release */
	bool sealed; /* it is lasting, and peers can only read it */
};

void heap_init(struct heap *heap);
void heap_destroy(struct heap *heap);

int heap_alloc(struct heap *heap, uint64_t length, const struct block_kind *kind, void **address);
void heap_free(struct heap *heap, struct block *block);

/* Moves a movable block that has no region over addresses that the caller has reserved. */
int heap_move(struct heap *heap, struct block *block, void *address);

/* Some block that the range meets, or null. */
struct block *heap_find(const struct heap *heap, void *address, uint64_t length);

static inline bool block_holds(const struct block *block, uint64_t address, uint64_t length)
{
	return range_within(address - (uintptr_t)block->start, length, block->length);
}

/* The descriptor of an arena, or -1. */
int heap_segment_fd(const struct heap *heap, const struct segment_id *id);

#endif

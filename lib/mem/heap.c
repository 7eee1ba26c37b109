// SPDX-License-Identifier: BSD-2-Clause
/* The allocator of shareable memory. */
#include <search.h>
#include <stdlib.h>

#include "util/error.h"
#include "util/system.h"
#include "mem/heap.h"

#define ARENA_MIN (UINT64_C(1) << 20)
#define ARENA_MAX (UINT64_C(64) << 20)
#define SHARED_MAX (ARENA_MAX / 4) /* a longer block has an arena to itself */

/* Blocks never overlap, so a range that meets one is "equal" to it. */
static int compare_blocks(const void *a, const void *b)
{
	const struct block *x = a, *y = b;

	if ((uintptr_t)x->start + x->length <= (uintptr_t)y->start)
		return -1;
	return (uintptr_t)y->start + y->length <= (uintptr_t)x->start;
}

void heap_init(struct heap *heap)
{
	list_init(&heap->arenas);
	heap->blocks = NULL;
}

static int arena_create(struct heap *heap, uint64_t size, unsigned int flags, bool shared,
			struct arena **result)
{
	struct arena *arena = calloc(1, sizeof(*arena) + (shared ? size / page_size() : 0));
	int err;

	if (!arena)
		return fail(-ENOMEM, "no memory for an arena");
	err = segment_create(&arena->segment,
			     flags & SEGMENT_PEERS_WRITE ? "memtug-memory" : "memtug-ctrl", size,
			     flags | SEGMENT_SPARSE);
	if (err) {
		free(arena);
		return err;
	}
	/* While it is lent, only its id keeps it from peers outside the group. */
	random_fill(&arena->segment.id.serial, sizeof(arena->segment.id.serial));
	arena->shared = shared;
	list_init(&arena->node);
	list_append(&heap->arenas, &arena->node);
	*result = arena;
	return 0;
}

/*
 * A peer may keep a view of this memory, so it has to be taken out of the file. Huge pages stay in:
 * a peer that touched the hole might find none free, and get SIGBUS.
 */
static void arena_discard_pages(const struct arena *arena, uint64_t offset, uint64_t length)
{
	if (arena->segment.page == page_size() && !arena->lasting)
		segment_discard(&arena->segment, offset, length);
}

static void arena_destroy(struct arena *arena)
{
	list_remove(&arena->node);
	segment_destroy(&arena->segment);
	free(arena);
}

/* The first of @pages free pages in a row, or null. */
static unsigned char *find_run(struct arena *arena, uint64_t pages)
{
	unsigned char *end = arena->taken + arena->segment.size / page_size();
	unsigned char *run = memchr(arena->taken, 0, end - arena->taken);

	while (run && (uint64_t)(end - run) >= pages) {
		unsigned char *obstacle = memchr(run, 1, pages);

		if (!obstacle)
			return run;
		run = memchr(obstacle, 0, end - obstacle);
	}
	return NULL;
}

static bool place_in(struct arena *arena, struct block *block)
{
	uint64_t pages = block->length / page_size();
	unsigned char *run;

	if (!arena->shared || arena->segment.size - arena->used < block->length)
		return false;
	run = find_run(arena, pages);
	if (!run)
		return false;
	memset(run, 1, pages);
	block->arena = arena;
	block->start = arena->segment.base + (run - arena->taken) * page_size();
	return true;
}

static uint64_t next_arena_size(const struct heap *heap, uint64_t length)
{
	uint64_t total = 0;

	list_for_each(node, &heap->arenas) {
		const struct arena *arena = container_of(node, struct arena, node);

		total += arena->shared && arena->used ? arena->segment.size : 0;
	}
	return min_u64(max_u64(max_u64(total, length), ARENA_MIN), ARENA_MAX);
}

static int block_place(struct heap *heap, struct block *block, const struct block_kind *kind)
{
	bool shared = !kind->flags && !kind->policy && !kind->movable && !kind->lasting &&
		      !kind->sealed && block->length <= SHARED_MAX;
	unsigned int flags = kind->sealed ? 0 : SEGMENT_PEERS_WRITE | SEGMENT_INHERIT;
	int err;

	if (kind->flags)
		flags |= kind->flags == MEMTUG_MEMORY_HUGE ? SEGMENT_HUGE : SEGMENT_TRY_HUGE;
	if (kind->policy)
		flags |= SEGMENT_PLACED_LATER;
	if (shared) {
		list_for_each(node, &heap->arenas)
			if (place_in(container_of(node, struct arena, node), block))
				return 0;
	}
	err = arena_create(heap, shared ? next_arena_size(heap, block->length) : block->length,
			   flags, shared, &block->arena);
	if (!err && !place_in(block->arena, block)) {
		block->start = block->arena->segment.base;
		block->length = block->arena->segment.size;
		block->arena->lasting = kind->lasting || kind->sealed;
	}
	return err;
}

static void heap_trim(struct heap *heap)
{
	list_for_each(node, &heap->arenas) {
		struct arena *arena = container_of(node, struct arena, node);

		if (!arena->used)
			arena_destroy(arena);
	}
}

static void block_unplace(struct heap *heap, const struct block *block)
{
	struct arena *arena = block->arena;
	uint64_t offset = block->start - arena->segment.base;

	/* The last arena to be emptied stays, for the program that allocates and frees in a loop. */
	if (arena->shared && arena->used == block->length) {
		heap_trim(heap);
		arena_discard_pages(arena, 0, arena->segment.size);
	} else {
		arena_discard_pages(arena, offset, block->length);
	}
	arena->used -= block->length;
	if (arena->shared)
		memset(arena->taken + offset / page_size(), 0, block->length / page_size());
	else
		arena_destroy(arena);
}

/* Shared memory is overcommitted: asking for too much would end in the OOM killer. */
static int check_available(uint64_t length)
{
	if (length > SHARED_MAX && length > memory_available())
		return fail(-ENOMEM, "this node does not have %ju bytes to spare",
			    (uintmax_t)length);
	return 0;
}

static int block_populate(struct heap *heap, struct block *block, const struct numa_policy *policy)
{
	const struct segment *segment = &block->arena->segment;
	uint64_t offset = block->start - segment->base;
	int err;

	/* A peer with an old pointer may have written here since the last block was freed. */
	if (block->arena->shared)
		arena_discard_pages(block->arena, offset, block->length);
	err = policy ? numa_back(segment, policy) :
		       segment_populate(segment, offset, block->length);
	if (!err && !tsearch(block, &heap->blocks, compare_blocks))
		err = fail(-ENOMEM, "no memory to record a block");
	return err;
}

static int block_create(struct heap *heap, uint64_t length, const struct block_kind *kind,
			void **address)
{
	unsigned int flags = kind->flags;
	struct block *block;
	int err;

	block = length <= PTRDIFF_MAX ? calloc(1, sizeof(*block)) : NULL;
	if (!block)
		return fail(-ENOMEM, "cannot allocate %ju bytes", (uintmax_t)length);
	block->length = align_up(length, page_size());
	err = flags ? 0 : check_available(block->length);
	err = err ?: block_place(heap, block, kind);
	if (!err) {
		block->arena->used += block->length;
		if (flags && block->arena->segment.page == page_size())
			err = check_available(block->length);
		err = err ?: block_populate(heap, block, kind->policy);
		if (err)
			block_unplace(heap, block);
	}
	if (err) {
		free(block);
		return err;
	}
	*address = block->start;
	return 0;
}

int heap_alloc(struct heap *heap, uint64_t length, const struct block_kind *kind, void **address)
{
	struct block_kind small = *kind;
	int err;

	if (kind->flags && kind->flags != MEMTUG_MEMORY_HUGE &&
	    kind->flags != MEMTUG_MEMORY_TRY_HUGE)
		return fail(-EINVAL, "memory flags %#x are unknown or contradict each other",
			    kind->flags);
	if (!length)
		return fail(-EINVAL, "cannot allocate 0 bytes");
	err = block_create(heap, length, kind, address);
	/* Under a NUMA policy, that there are no huge pages shows only when they are placed. */
	if (err != -ENOMEM || kind->flags != MEMTUG_MEMORY_TRY_HUGE || !kind->policy)
		return err;
	small.flags = 0;
	return block_create(heap, length, &small, address);
}

int heap_move(struct heap *heap, struct block *block, void *address)
{
	struct block moved = *block, **entry;
	int err;

	/* Only adding to the tree can fail, so a stand-in takes the new place first. */
	moved.start = address;
	entry = tsearch(&moved, &heap->blocks, compare_blocks);
	if (!entry)
		return fail(-ENOMEM, "no memory to record a block");
	err = mapping_move(&block->arena->segment.base, block->length, address);
	tdelete(err ? &moved : block, &heap->blocks, compare_blocks);
	if (err)
		return err;
	block->start = address;
	entry = tfind(&moved, &heap->blocks, compare_blocks);
	*entry = block;
	return 0;
}

struct block *heap_find(const struct heap *heap, void *address, uint64_t length)
{
	struct block wanted = { .start = address, .length = length };
	struct block **found = tfind(&wanted, &heap->blocks, compare_blocks);

	return found ? *found : NULL;
}

void heap_free(struct heap *heap, struct block *block)
{
	tdelete(block, &heap->blocks, compare_blocks);
	block_unplace(heap, block);
	free(block);
}

int heap_segment_fd(const struct heap *heap, const struct segment_id *id)
{
	list_for_each(node, &heap->arenas) {
		const struct arena *arena = container_of(node, struct arena, node);

		if (segment_id_equal(&arena->segment.id, id))
			return arena->segment.id.fd;
	}
	return -1;
}

void heap_destroy(struct heap *heap)
{
	tdestroy(heap->blocks, free);
	while (!list_empty(&heap->arenas)) {
		struct arena *arena = container_of(list_pop(&heap->arenas), struct arena, node);

		arena_discard_pages(arena, 0, arena->segment.size);
		arena_destroy(arena);
	}
}

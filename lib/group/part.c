// SPDX-License-Identifier: BSD-2-Clause
/* A member's own part of a segment, and addresses for parts. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "group/part.h"
#include "util/abi.h"
#include "util/system.h"

#define DESCRIPTOR_SHARE 8 /* parts keep at most an eighth of RLIMIT_NOFILE */
#define CONTROL_DEFAULT 4096
#define LENGTH_MAX ((uint64_t)PTRDIFF_MAX / 4)

#define PROPOSAL_GAP (sizeof(void *) > 4 ? UINT64_C(1) << 34 : UINT64_C(1) << 28)

static bool is_alignment(uint64_t value)
{
	return !(value & (value - 1)) && value <= PART_ALIGNMENT_MAX;
}

bool part_layout_is_valid(const struct part_layout *layout)
{
	return layout->size && layout->size <= 2 * LENGTH_MAX + PART_ALIGNMENT_MAX &&
	       !(layout->size % page_size()) && layout->alignment >= page_size() &&
	       is_alignment(layout->alignment) && layout->length <= layout->control_offset &&
	       range_within(layout->control_offset, layout->control_length, layout->size);
}

static void *reserve_range(uint64_t address, uint64_t size)
{
	void *room = mmap((void *)(uintptr_t)address, size, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return room == MAP_FAILED ? NULL : room;
}

void *part_reserve_aligned(const struct part_layout *layout)
{
	char *room = reserve_range(0, layout->size + layout->alignment);
	uint64_t before = -(uintptr_t)room & (layout->alignment - 1);

	if (!room)
		return NULL;
	if (before)
		munmap(room, before);
	munmap(room + before + layout->size, layout->alignment - before);
	return room + before;
}

void *part_reserve_at(const struct part_layout *layout, uint64_t address)
{
	void *room = reserve_range(address, layout->size);

	if (!room || (uintptr_t)room == address)
		return room;
	munmap(room, layout->size);
	return NULL;
}

/* Processes fill their gaps from the top, so a random place in a wide one is probably free in all. */
uint64_t part_propose_ceiling(void)
{
	uint64_t gap = PROPOSAL_GAP, drop = 0;
	void *room;

	while (!(room = reserve_range(0, gap)) && gap > page_size())
		gap /= 2;
	if (room)
		munmap(room, gap);
	random_fill(&drop, sizeof(drop));
	return (uintptr_t)room + gap - drop % gap;
}

int part_move(struct memtug_endpoint *endpoint, struct own_part *part, void *to)
{
	struct heap *heap = &endpoint->registry.heap;
	int err = heap_move(heap, heap_find(heap, part->base, 1), to);

	if (!err)
		part->base = to;
	return err;
}

static int read_layout(uint64_t length, const struct memtug_segment_options *options,
		       struct part_layout *layout)
{
	if (options->flags & ~MEMTUG_SEGMENT_SAME_ADDRESS)
		return fail(-EINVAL, "segment flags %#x are unknown", options->flags);
	if (!is_alignment(options->alignment))
		return fail(-EINVAL, "alignment %ju is not a power of two up to 1 GiB",
			    (uintmax_t)options->alignment);
	if (length > LENGTH_MAX || options->control_length > LENGTH_MAX)
		return fail(-ENOMEM, "the part is more than can be mapped");
	*layout = (struct part_layout){
		.alignment = max_u64(options->alignment, page_size()),
		.length = length,
		.control_offset = align_up(length, page_size()),
		.control_length = options->control_length ?: CONTROL_DEFAULT,
	};
	return 0;
}

static int part_allocate(struct memtug_endpoint *endpoint,
			 const struct memtug_segment_options *options, struct own_part *part)
{
	struct heap *heap = &endpoint->registry.heap;
	struct part_layout *layout = &part->layout;
	struct block_kind kind = { .movable = options->flags || layout->alignment > page_size(),
				   .lasting = true };
	struct numa_policy policy;
	const struct block *block;
	void *base;
	int err = numa_read_options(options->memory, &kind.flags, &policy);

	if (err)
		return err;
	kind.policy = policy.mode ? &policy : NULL;
	err = heap_alloc(heap, layout->control_offset + layout->control_length, &kind, &base);
	if (err)
		return err;
	block = heap_find(heap, base, 1);
	part->base = base;
	layout->size = block->length;
	layout->alignment = max_u64(layout->alignment, block->arena->segment.page);
	return 0;
}

static int part_align(struct memtug_endpoint *endpoint, struct own_part *part)
{
	void *room;
	int err;

	if (!((uintptr_t)part->base & (part->layout.alignment - 1)))
		return 0;
	room = part_reserve_aligned(&part->layout);
	if (!room)
		return fail(-ENOMEM, "no addresses are left for the part");
	err = part_move(endpoint, part, room);
	if (err)
		munmap(room, part->layout.size);
	return err;
}

int part_create(struct memtug_endpoint *endpoint, uint64_t length,
		const struct memtug_segment_options *given, uint32_t *flags,
		struct own_part **result)
{
	struct memtug_segment_options options;
	struct own_part *part;
	int err = abi_read(&options, sizeof(options), given,
			   size_through(struct memtug_segment_options, memory));

	if (err)
		return err;
	*flags = options.flags;
	part = calloc(1, sizeof(*part));
	if (!part)
		return fail(-ENOMEM, "no memory for a segment");
	part->users = 1;
	err = read_layout(length, &options, &part->layout)    ?:
		      part_allocate(endpoint, &options, part) ?:
								part_align(endpoint, part);
	if (err) {
		registry_free_memory(&endpoint->registry, part->base);
		free(part);
		return err;
	}
	*result = part;
	return 0;
}

static struct segment *part_memory(struct memtug_endpoint *endpoint, const struct own_part *part)
{
	return &heap_find(&endpoint->registry.heap, part->base, 1)->arena->segment;
}

void part_limit_descriptors(struct memtug_endpoint *endpoint, const struct own_part *part)
{
	struct rlimit limit;
	uint64_t held = 0;

	list_for_each(node, &endpoint->registry.heap.arenas) {
		const struct arena *arena = container_of(node, struct arena, node);

		held += arena->lasting && arena->segment.id.fd >= 0;
	}
	if (!getrlimit(RLIMIT_NOFILE, &limit) && held > limit.rlim_cur / DESCRIPTOR_SHARE)
		segment_close_fd(part_memory(endpoint, part));
}

int part_check_shareable(struct memtug_endpoint *endpoint, const struct own_part *part)
{
	if (part_memory(endpoint, part)->id.fd >= 0)
		return 0;
	return fail(-EMFILE, "RLIMIT_NOFILE left the segment no descriptor to be shared by");
}

int part_put(struct memtug_endpoint *endpoint, struct own_part *part)
{
	int err;

	if (!part || --part->users)
		return 0;
	err = registry_free_memory(&endpoint->registry, part->base);
	/* A closing endpoint is about to free the regions and the memory anyway. */
	if (err && !endpoint->closed) {
		part->users++;
		return err;
	}
	free(part);
	return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The parts of segments: a member's own, and putting parts at chosen addresses.
 *
 * A part is one block of the allocator: the data area, and then the control area on a page of its
 * own. It has an arena to itself, whose pages the kernel frees when the last member unmaps them. Its
 * mappings are made as usual, and then moved over addresses that were reserved for them.
 */
#ifndef GROUP_PART_H
#define GROUP_PART_H

#include "core/endpoint.h"

#define PART_ALIGNMENT_MAX (UINT64_C(1) << 30)

struct part_layout {
	uint64_t size; /* of the block */
	uint64_t alignment;
	uint64_t length;
	uint64_t control_offset;
	uint64_t control_length;
};

struct own_part {
	struct part_layout layout;
	char *base;
	uint64_t users; /* segments */
};

/* Checks the options @given, which may be null. Release the part with part_put(). */
int part_create(struct memtug_endpoint *endpoint, uint64_t length,
		const struct memtug_segment_options *given, uint32_t *flags,
		struct own_part **result);

/* Returns -EBUSY, and keeps the part, if this is its last user and a region lies in it. */
int part_put(struct memtug_endpoint *endpoint, struct own_part *part);

/*
 * For a new part that all members have mapped. Only later mappings need its descriptor, so this closes
 * that if too many parts have one. Such a part is no longer shareable: that is -EMFILE.
 */
void part_limit_descriptors(struct memtug_endpoint *endpoint, const struct own_part *part);
int part_check_shareable(struct memtug_endpoint *endpoint, const struct own_part *part);

int part_move(struct memtug_endpoint *endpoint, struct own_part *part, void *to);

bool part_layout_is_valid(const struct part_layout *layout);

/* Each reserves addresses for a part, or returns null. Release them with munmap() or a move. */
void *part_reserve_aligned(const struct part_layout *layout);
void *part_reserve_at(const struct part_layout *layout, uint64_t address);

/* Proposes an address below which this process, and probably the others, have room. */
uint64_t part_propose_ceiling(void);

#endif

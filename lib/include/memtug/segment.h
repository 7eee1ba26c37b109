/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that a group's members share. Include <memtug.h>, not this file. */
#ifndef MEMTUG_SEGMENT_H
#define MEMTUG_SEGMENT_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memtug_memory_options;

/* Each part lies at the same address in every member, so pointers into it can be shared. */
#define MEMTUG_SEGMENT_SAME_ADDRESS (1u << 0)

/**
 * struct memtug_segment_options - The shape of a segment.
 * @size: sizeof(struct memtug_segment_options).
 * @flags: MEMTUG_SEGMENT_* bits, the same on every member.
 * @control_length: The length of this member's control area. By default it is 4,096 bytes.
 * @alignment: Of this member's data area, in every member: a power of two, up to 1 GiB. It is never
 *             less than a page.
 * @memory: Huge pages and NUMA policy for this member's part, or null.
 */
struct memtug_segment_options {
	uint32_t size;
	uint32_t flags;
	uint64_t control_length;
	uint64_t alignment;
	const struct memtug_memory_options *memory;
};

/**
 * memtug_segment_create() - Give each member a part, and map all of a node's parts in each member.
 * @group: The group. This is a collective call.
 * @length: The length of this member's data area, which may be 0, and may differ from the others'.
 * @options: Null for the defaults.
 * @segment: Receives the handle. Release it with memtug_segment_destroy().
 *
 * The parts are zeroed, and every member may read and write them all. A member's own part is
 * allocator memory, so collectives and transfers reach it by the mapped path.
 *
 * If any member cannot make its part or map another's, all get that error, nothing stays allocated
 * or mapped, and the group is not broken.
 *
 * Return: 0; -EINVAL; -ENOMEM; -EADDRNOTAVAIL if no address was free in every member; -ETIME after the
 * group's time-out; or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_segment_create(struct memtug_group *group, uint64_t length,
				     const struct memtug_segment_options *options,
				     struct memtug_segment **segment);

/**
 * memtug_segment_share() - Make a segment of parts that the members already have.
 * @group: The group, of the same endpoint as @from. This is a collective call.
 * @from: A segment of any group, whose own part this member brings.
 * @segment: Receives the handle. Release it with memtug_segment_destroy().
 *
 * A part that is already mapped here keeps its mapping and its address. Parts and mappings are
 * counted, and go with the last segment that has them.
 *
 * Return: As memtug_segment_create(), and so -ETIME after the group's time-out; or -EMFILE if @from was
 * made when its member's segments held an eighth of RLIMIT_NOFILE already, and so kept no descriptor.
 */
MEMTUG_API int memtug_segment_share(struct memtug_group *group, struct memtug_segment *from,
				    struct memtug_segment **segment);

/**
 * memtug_segment_destroy() - Release a segment. It does not wait for the other members.
 * @segment: The segment. Closing its endpoint releases it too.
 *
 * A part keeps its contents for as long as any member holds the segment, even if its owner destroys
 * it, closes its endpoint or dies.
 *
 * Return: 0, or -EBUSY while a region lies in this member's part or an operation uses any part.
 */
MEMTUG_API int memtug_segment_destroy(struct memtug_segment *segment);

/**
 * struct memtug_part - One member's part of a segment, as mapped here.
 * @size: sizeof(struct memtug_part).
 * @reserved: Zero.
 * @data: The data area.
 * @length: Its length.
 * @control: The control area, for flags and the like. It starts a page that holds no data.
 * @control_length: Its length.
 */
struct memtug_part {
	uint32_t size;
	uint32_t reserved;
	void *data;
	uint64_t length;
	void *control;
	uint64_t control_length;
};

/**
 * memtug_segment_part() - Find a member's part.
 * @segment: The segment.
 * @rank: The member's rank in the group that made it.
 * @part: Filled in.
 *
 * Return: 0, -EINVAL if there is no such rank, or -EREMOTE if it is on another node.
 */
MEMTUG_API int memtug_segment_part(const struct memtug_segment *segment, int rank,
				   struct memtug_part *part);

#ifdef __cplusplus
}
#endif

#endif

// SPDX-License-Identifier: BSD-2-Clause
/*
 * Segments: every member's part, mapped in every member of its node.
 *
 * Making one is a series of steps. After each the members exchange reports, each of which starts
 * with how that member fared. So all go on, or all stop with the same error.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "coll/task.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/part.h"
#include "util/abi.h"

#define ADDRESS_ATTEMPTS 32

struct report_card {
	int32_t error;
	uint32_t flags;
	uint64_t ceiling; /* its proposal for the next attempt at common addresses */
	struct shape shape;
	struct rkey_wire key;
};

struct part {
	char *base; /* null on another node */
	struct shape shape;
	struct mapping mapping;
	void *room; /* addresses that it has yet to be moved to */
};

struct memtug_segment {
	struct memtug_endpoint *endpoint;
	struct own_part *own;
	struct list node;
	int size;
	struct part parts[];
};

struct assembly {
	struct memtug_group *group;
	enum purpose purpose;
	struct memtug_segment *segment;
	struct report_card mine;
	struct report_card *cards;
	int rank; /* whose part is being mapped */
};

/* Some numbers are no errno, and some would tell the caller that the call goes on. */
static bool is_plausible(int err)
{
	return err < 0 && err >= -EHWPOISON && err != -EINPROGRESS && err != -EAGAIN &&
	       err != -ETIMEDOUT;
}

/* Tells all how this member has fared, and returns the first error of any. */
static int confer(struct assembly *assembly, int err)
{
	char text[ERROR_TEXT_MAX];
	int broken;

	memcpy(text, memtug_last_error(), sizeof(text));
	assembly->mine.error = err;
	broken = group_confer(assembly->group, assembly->purpose, &assembly->mine, assembly->cards,
			      sizeof(assembly->mine));
	if (broken)
		return broken;
	for (int rank = 0; rank < assembly->group->size; rank++) {
		int theirs = assembly->cards[rank].error;

		if (theirs && rank == assembly->group->rank)
			return fail(err, "%s", text);
		if (theirs)
			return fail(is_plausible(theirs) ? theirs : -EPROTO,
				    "member %d could not make or map a part: %s", rank,
				    error_name(theirs));
	}
	return 0;
}

static bool is_near(const struct assembly *assembly, int rank)
{
	return assembly->group->members[rank].node == assembly->group->node;
}

/* All have the same cards, so all come to the same verdict. */
static int read_shapes(struct assembly *assembly)
{
	for (int rank = 0; rank < assembly->group->size; rank++) {
		const struct report_card *card = &assembly->cards[rank];

		if (card->flags != assembly->mine.flags)
			return fail(-EINVAL, "member %d has other segment flags than member %d",
				    rank, assembly->group->rank);
		assembly->segment->parts[rank].shape = card->shape;
	}
	return 0;
}

static void release_rooms(struct memtug_segment *segment)
{
	for (struct part *part = segment->parts; part < segment->parts + segment->size; part++) {
		if (part->room)
			munmap(part->room, part->shape.size);
		part->room = NULL;
	}
}

static int check_shape(const struct assembly *assembly, int rank)
{
	if (shape_is_sound(&assembly->segment->parts[rank].shape))
		return 0;
	return fail(-EPROTO, "member %d's part is misshapen", rank);
}

static int reserve_rooms(struct assembly *assembly, uint64_t ceiling)
{
	for (int rank = assembly->group->size - 1; rank >= 0; rank--) {
		struct part *part = &assembly->segment->parts[rank];

		if (!is_near(assembly, rank))
			continue;
		if (check_shape(assembly, rank))
			return -EPROTO;
		ceiling = align_down(ceiling - part->shape.size, part->shape.alignment);
		part->room = reserve_at(&part->shape, ceiling);
		if (!part->room)
			return fail(-EADDRNOTAVAIL, "no addresses are free in every member");
	}
	return 0;
}

/* The members take turns to propose. */
static int agree_on_addresses(struct assembly *assembly)
{
	int err = -EADDRNOTAVAIL;

	for (int i = 0; i < ADDRESS_ATTEMPTS && err == -EADDRNOTAVAIL; i++) {
		release_rooms(assembly->segment);
		assembly->mine.ceiling = propose_ceiling();
		err = confer(assembly,
			     reserve_rooms(assembly,
					   assembly->cards[i % assembly->group->size].ceiling));
	}
	return err;
}

static int offer(struct assembly *assembly, struct memtug_region **region)
{
	struct memtug_segment *segment = assembly->segment;
	struct part *part = &segment->parts[assembly->group->rank];
	int err = part->room ? part_move(segment->endpoint, segment->own, part->room) : 0;

	if (err)
		return err;
	part->room = NULL;
	part->base = segment->own->base;
	return mapping_offer(segment->endpoint, part->base, part->shape.size, true, region,
			     &assembly->mine.key);
}

static int try_to_map(const struct assembly *assembly)
{
	return mapping_make(&assembly->segment->parts[assembly->rank].mapping,
			    assembly->group->members[assembly->rank].peer,
			    &assembly->cards[assembly->rank].key);
}

static bool mapping_over(const void *assembly)
{
	return try_to_map(assembly) != -EINPROGRESS;
}

/* A window that others use has been put in its place before, and must stay there. */
static int put_in_place(struct part *part, int rank)
{
	struct map_entry *window = part->mapping.rkey.map;
	int err;

	part->base = mapping_address(&part->mapping);
	if (!part->room && (window->users > 1 || !((uintptr_t)part->base % part->shape.alignment)))
		return 0;
	if (window->users > 1 || window->view.base != part->base ||
	    window->view.size != part->shape.size)
		return fail(-EPROTO, "member %d's part cannot be moved", rank);
	if (!part->room)
		part->room = reserve_aligned(&part->shape);
	if (!part->room)
		return fail(-ENOMEM, "no addresses are left for member %d's part", rank);
	err = mapping_move(&window->view.base, window->view.size, part->room);
	if (!err) {
		part->base = part->room;
		part->room = NULL;
	}
	return err;
}

static int map_part(struct assembly *assembly)
{
	struct memtug_group *group = assembly->group;
	struct part *part = &assembly->segment->parts[assembly->rank];
	const struct rkey_wire *key = &assembly->cards[assembly->rank].key;
	int err = check_shape(assembly, assembly->rank);

	if (err)
		return err;
	if (key->length != part->shape.size || !key->arena.inode || key->flags ||
	    !(key->access & MEMTUG_ACCESS_WRITE))
		return fail(-EPROTO, "member %d's key does not fit its part", assembly->rank);
	if (!mapping_over(assembly))
		groups_wait(group, group->heritage.timeout_ms, mapping_over, assembly);
	err = try_to_map(assembly);
	if (err == -EINPROGRESS)
		return group_break(
			group, fail(-ETIME, "waited too long for member %d's part", assembly->rank),
			assembly->rank);
	return err ? err : put_in_place(part, assembly->rank);
}

static int map_parts(struct assembly *assembly)
{
	int err = 0;

	for (assembly->rank = 0; !err && assembly->rank < assembly->group->size; assembly->rank++)
		if (assembly->rank != assembly->group->rank && is_near(assembly, assembly->rank))
			err = map_part(assembly);
	return err;
}

/* @err is how the making of this member's own part went. */
static int assemble(struct assembly *assembly, int err)
{
	struct memtug_region *region = NULL;

	if (!err)
		assembly->mine.shape = assembly->segment->own->shape;
	if (assembly->mine.flags & MEMTUG_SEGMENT_SAME_ADDRESS)
		assembly->mine.ceiling = propose_ceiling();
	err = confer(assembly, err) ?: read_shapes(assembly);
	if (!err && (assembly->mine.flags & MEMTUG_SEGMENT_SAME_ADDRESS))
		err = agree_on_addresses(assembly);
	if (!err)
		err = confer(assembly, offer(assembly, &region));
	if (!err)
		err = confer(assembly, map_parts(assembly));
	registry_remove(region);
	return err;
}

static int destroy(struct memtug_segment *segment)
{
	int err = part_put(segment->endpoint, segment->own);

	if (err)
		return err;
	release_rooms(segment);
	for (int rank = 0; rank < segment->size; rank++)
		mapping_release(&segment->parts[rank].mapping, segment->endpoint, false);
	list_remove(&segment->node);
	free(segment);
	return 0;
}

/* If this fails, the member cannot even report that it has, so it breaks the group. */
static int begin(struct assembly *assembly, struct memtug_segment **result)
{
	struct memtug_group *group = assembly->group;
	struct memtug_segment *segment;

	if (endpoint_in_callback(group->endpoint))
		return fail_in_callback();
	if (!result)
		return group_refuse(group, fail_null("result pointer"));
	segment = calloc(1, sizeof(*segment) + group->size * sizeof(struct part));
	assembly->cards = calloc(group->size, sizeof(*assembly->cards));
	if (!segment || !assembly->cards) {
		free(segment);
		free(assembly->cards);
		return group_refuse(group, fail(-ENOMEM, "no memory for a segment"));
	}
	segment->endpoint = group->endpoint;
	segment->size = group->size;
	list_init(&segment->node);
	list_append(&group_context_of(group->groups)->segments, &segment->node);
	assembly->segment = segment;
	return 0;
}

static int finish(struct assembly *assembly, int err, struct memtug_segment **result)
{
	err = assemble(assembly, err);
	free(assembly->cards);
	if (err)
		destroy(assembly->segment);
	else
		*result = assembly->segment;
	return err;
}

int memtug_segment_create(struct memtug_group *group, uint64_t length,
			  const struct memtug_segment_options *options,
			  struct memtug_segment **result)
{
	struct assembly assembly = { .group = group, .purpose = PURPOSE_SEGMENT };
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	err = begin(&assembly, result);
	if (err)
		return err;
	err = part_create(group->endpoint, length, options, &assembly.mine.flags,
			  &assembly.segment->own);
	return finish(&assembly, err, result);
}

int memtug_segment_share(struct memtug_group *group, struct memtug_segment *from,
			 struct memtug_segment **result)
{
	struct assembly assembly = { .group = group, .purpose = PURPOSE_SHARE };
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	err = begin(&assembly, result);
	if (err)
		return err;
	if (!from || from->endpoint != group->endpoint)
		return finish(&assembly,
			      fail(-EINVAL, "the segment is not of the group's endpoint"), result);
	assembly.segment->own = from->own;
	from->own->users++;
	return finish(&assembly, 0, result);
}

int memtug_segment_destroy(struct memtug_segment *segment)
{
	if (!segment || registry_inherited(&segment->endpoint->registry))
		return 0;
	guard_endpoint(segment->endpoint);
	return destroy(segment);
}

void segments_close(struct groups *groups)
{
	list_for_each(node, &group_context_of(groups)->segments)
		destroy(container_of(node, struct memtug_segment, node));
}

int memtug_segment_part(const struct memtug_segment *segment, int rank, struct memtug_part *info)
{
	struct memtug_part result = { 0 };
	const struct part *part;

	if (!segment)
		return fail_null("segment");
	if (rank < 0 || rank >= segment->size)
		return fail_rank(rank, segment->size);
	part = &segment->parts[rank];
	if (!part->base)
		return fail(-EREMOTE, "member %d is on another node", rank);
	result.data = part->base;
	result.length = part->shape.length;
	result.control = part->base + part->shape.control_offset;
	result.control_length = part->shape.control_length;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_part, control_length));
}

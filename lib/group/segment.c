// SPDX-License-Identifier: BSD-2-Clause
/*
 * Segments: every member's part, mapped in every member of its node.
 *
 * Creating one is a series of steps. After each, an allgather tells every member how the others
 * fared. So all go on, or all stop with the same error.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "coll/task.h"
#include "coll/abort.h"
#include "core/memory.h"
#include "group/group.h"
#include "group/part.h"
#include "util/abi.h"

#define ADDRESS_ATTEMPTS 32

struct part_status {
	int32_t error;
	uint32_t flags;
	uint64_t ceiling; /* its proposal for the next attempt at common addresses */
	struct part_layout layout;
	struct rkey_wire rkey;
};

struct part {
	char *base; /* null on another node */
	struct part_layout layout;
	struct mapping mapping;
	void *reserved; /* addresses that it has yet to be moved to */
};

struct memtug_segment {
	struct memtug_endpoint *endpoint;
	struct own_part *own;
	struct list node;
	int size;
	struct part parts[];
};

struct segment_setup {
	struct memtug_group *group;
	enum coll_purpose purpose;
	struct memtug_segment *segment;
	struct part_status mine;
	struct part_status *all;
	int rank; /* whose part is being mapped */
};

/* Some numbers are no errno, and some would tell the caller that the call goes on. */
static bool is_final_errno(int err)
{
	return err < 0 && err >= -EHWPOISON && err != -EINPROGRESS && err != -EAGAIN &&
	       err != -ETIMEDOUT;
}

/* Tells all how this member has fared, and returns the first error of any. */
static int setup_exchange_status(struct segment_setup *setup, int err)
{
	char text[ERROR_TEXT_MAX];
	int aborted;

	memcpy(text, memtug_last_error(), sizeof(text));
	setup->mine.error = err;
	aborted = coll_internal_allgather(setup->group, setup->purpose, &setup->mine, setup->all,
					  sizeof(setup->mine));
	if (aborted)
		return aborted;
	for (int rank = 0; rank < setup->group->size; rank++) {
		int theirs = setup->all[rank].error;

		if (theirs && rank == setup->group->rank)
			return fail(err, "%s", text);
		if (theirs)
			return fail(is_final_errno(theirs) ? theirs : -EPROTO,
				    "member %d could not make or map a part: %s", rank,
				    error_name(theirs));
	}
	return 0;
}

static bool is_on_this_node(const struct segment_setup *setup, int rank)
{
	return setup->group->members[rank].node == setup->group->node;
}

/* All have the same table, so all come to the same verdict. */
static int read_layouts(struct segment_setup *setup)
{
	for (int rank = 0; rank < setup->group->size; rank++) {
		const struct part_status *status = &setup->all[rank];

		if (status->flags != setup->mine.flags)
			return fail(-EINVAL, "member %d has other segment flags than member %d",
				    rank, setup->group->rank);
		setup->segment->parts[rank].layout = status->layout;
	}
	return 0;
}

static void release_reservations(struct memtug_segment *segment)
{
	for (struct part *part = segment->parts; part < segment->parts + segment->size; part++) {
		if (part->reserved)
			munmap(part->reserved, part->layout.size);
		part->reserved = NULL;
	}
}

static int check_layout(const struct segment_setup *setup, int rank)
{
	if (part_layout_is_valid(&setup->segment->parts[rank].layout))
		return 0;
	return fail(-EPROTO, "member %d's part is malformed", rank);
}

static int reserve_addresses(struct segment_setup *setup, uint64_t ceiling)
{
	for (int rank = setup->group->size - 1; rank >= 0; rank--) {
		struct part *part = &setup->segment->parts[rank];

		if (!is_on_this_node(setup, rank))
			continue;
		if (check_layout(setup, rank))
			return -EPROTO;
		ceiling = align_down(ceiling - part->layout.size, part->layout.alignment);
		part->reserved = part_reserve_at(&part->layout, ceiling);
		if (!part->reserved)
			return fail(-EADDRNOTAVAIL, "no addresses are free in every member");
	}
	return 0;
}

/* The members take turns to propose. */
static int agree_on_addresses(struct segment_setup *setup)
{
	int err = -EADDRNOTAVAIL;

	for (int i = 0; i < ADDRESS_ATTEMPTS && err == -EADDRNOTAVAIL; i++) {
		release_reservations(setup->segment);
		setup->mine.ceiling = part_propose_ceiling();
		err = setup_exchange_status(
			setup,
			reserve_addresses(setup, setup->all[i % setup->group->size].ceiling));
	}
	return err;
}

static int export_own_part(struct segment_setup *setup, struct memtug_region **region)
{
	struct memtug_segment *segment = setup->segment;
	struct part *part = &segment->parts[setup->group->rank];
	int err = part->reserved ? part_move(segment->endpoint, segment->own, part->reserved) : 0;

	if (err)
		return err;
	part->reserved = NULL;
	part->base = segment->own->base;
	return mapping_export(setup->group, part->base, part->layout.size, true, region,
			      &setup->mine.rkey);
}

static int try_to_map(const struct segment_setup *setup)
{
	return mapping_make(&setup->segment->parts[setup->rank].mapping,
			    setup->group->members[setup->rank].peer, &setup->all[setup->rank].rkey);
}

static bool mapping_done(const void *arg)
{
	const struct segment_setup *setup = arg;

	return try_to_map(setup) != -EINPROGRESS || group_check(setup->group);
}

/* A mapping that has other users was put in its place before, and must stay there. */
static int put_in_place(struct part *part, int rank)
{
	struct map_entry *entry = part->mapping.rkey.map;
	int err;

	part->base = mapping_address(&part->mapping);
	if (!part->reserved &&
	    (entry->users > 1 || !((uintptr_t)part->base % part->layout.alignment)))
		return 0;
	if (entry->users > 1 || entry->view.base != part->base ||
	    entry->view.size != part->layout.size)
		return fail(-EPROTO, "member %d's part cannot be moved", rank);
	if (!part->reserved)
		part->reserved = part_reserve_aligned(&part->layout);
	if (!part->reserved)
		return fail(-ENOMEM, "no addresses are left for member %d's part", rank);
	err = mapping_move(&entry->view.base, entry->view.size, part->reserved);
	if (!err) {
		part->base = part->reserved;
		part->reserved = NULL;
	}
	return err;
}

static int map_part(struct segment_setup *setup)
{
	struct memtug_group *group = setup->group;
	struct part *part = &setup->segment->parts[setup->rank];
	const struct rkey_wire *rkey = &setup->all[setup->rank].rkey;
	int err = check_layout(setup, setup->rank), waited = 0;

	if (err)
		return err;
	if (rkey->length != part->layout.size || !rkey->arena.inode || rkey->flags ||
	    !(rkey->access & MEMTUG_ACCESS_WRITE))
		return fail(-EPROTO, "member %d's rkey does not fit its part", setup->rank);
	if (!mapping_done(setup))
		waited = group_wait(group, group->attr.timeout_ms, mapping_done, setup);
	err = try_to_map(setup);
	if (err == -EINPROGRESS)
		return group_check(group) ?: group_abort_wait(group, waited, setup->rank);
	return err ? err : put_in_place(part, setup->rank);
}

static int map_parts(struct segment_setup *setup)
{
	int err = 0;

	for (setup->rank = 0; !err && setup->rank < setup->group->size; setup->rank++)
		if (setup->rank != setup->group->rank && is_on_this_node(setup, setup->rank))
			err = map_part(setup);
	return err;
}

/* @err is how the making of this member's own part went. */
static int setup_run(struct segment_setup *setup, int err)
{
	struct memtug_region *region = NULL;

	if (!err)
		setup->mine.layout = setup->segment->own->layout;
	if (setup->mine.flags & MEMTUG_SEGMENT_SAME_ADDRESS)
		setup->mine.ceiling = part_propose_ceiling();
	err = setup_exchange_status(setup, err) ?: read_layouts(setup);
	if (!err && (setup->mine.flags & MEMTUG_SEGMENT_SAME_ADDRESS))
		err = agree_on_addresses(setup);
	if (!err)
		err = setup_exchange_status(setup, export_own_part(setup, &region));
	if (!err)
		err = setup_exchange_status(setup, map_parts(setup));
	registry_remove(region);
	if (!err && setup->purpose == PURPOSE_SEGMENT)
		part_limit_descriptors(setup->group->endpoint, setup->segment->own);
	return err;
}

static int segment_free(struct memtug_segment *segment)
{
	int err = part_put(segment->endpoint, segment->own);

	if (err)
		return err;
	release_reservations(segment);
	for (int rank = 0; rank < segment->size; rank++)
		mapping_release(&segment->parts[rank].mapping, segment->endpoint, false);
	list_remove(&segment->node);
	free(segment);
	return 0;
}

/* If this fails, the member cannot even report that it has, so it aborts the group. */
static int setup_begin(struct segment_setup *setup, struct memtug_segment **result)
{
	struct memtug_group *group = setup->group;
	struct memtug_segment *segment;

	if (endpoint_in_callback(group->endpoint))
		return fail_in_callback();
	if (!result)
		return group_fail_start(group, fail_null("result pointer"));
	segment = calloc(1, sizeof(*segment) + group->size * sizeof(struct part));
	setup->all = calloc(group->size, sizeof(*setup->all));
	if (!segment || !setup->all) {
		free(segment);
		free(setup->all);
		return group_fail_start(group, fail(-ENOMEM, "no memory for a segment"));
	}
	segment->endpoint = group->endpoint;
	segment->size = group->size;
	list_init(&segment->node);
	list_append(&group_context_of(group->context)->segments, &segment->node);
	setup->segment = segment;
	return 0;
}

static int setup_finish(struct segment_setup *setup, int err, struct memtug_segment **result)
{
	err = setup_run(setup, err);
	free(setup->all);
	if (err)
		segment_free(setup->segment);
	else
		*result = setup->segment;
	return err;
}

int memtug_segment_create(struct memtug_group *group, uint64_t length,
			  const struct memtug_segment_options *options,
			  struct memtug_segment **result)
{
	struct segment_setup setup = { .group = group, .purpose = PURPOSE_SEGMENT };
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	err = setup_begin(&setup, result);
	if (err)
		return err;
	err = part_create(group->endpoint, length, options, &setup.mine.flags, &setup.segment->own);
	return setup_finish(&setup, err, result);
}

int memtug_segment_share(struct memtug_group *group, struct memtug_segment *from,
			 struct memtug_segment **result)
{
	struct segment_setup setup = { .group = group, .purpose = PURPOSE_SHARE };
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	err = setup_begin(&setup, result);
	if (err)
		return err;
	if (!from || from->endpoint != group->endpoint)
		return setup_finish(&setup,
				    fail(-EINVAL, "the segment is not of the group's endpoint"),
				    result);
	setup.segment->own = from->own;
	from->own->users++;
	return setup_finish(&setup, part_check_shareable(group->endpoint, from->own), result);
}

/* A part that another segment shares stays mapped. */
static int check_parts_unused(const struct memtug_segment *segment)
{
	int err = 0;

	for (const struct part *part = segment->parts;
	     !err && part < segment->parts + segment->size; part++) {
		const struct map_entry *map = part->mapping.rkey.map;

		if (part->base && (segment->own->users == 1 || (map && map->users == 1)))
			err = endpoint_check_unused(
				segment->endpoint, (struct range){ part->base, part->layout.size });
	}
	return err;
}

int memtug_segment_destroy(struct memtug_segment *segment)
{
	if (!segment || endpoint_inherited(segment->endpoint))
		return 0;
	guard_own_endpoint(segment->endpoint);
	return check_parts_unused(segment) ?: segment_free(segment);
}

void segments_close(struct coll_context *context)
{
	list_for_each(node, &group_context_of(context)->segments)
		segment_free(container_of(node, struct memtug_segment, node));
}

int memtug_segment_part(const struct memtug_segment *segment, int rank, struct memtug_part *info)
{
	struct memtug_part result = { 0 };
	const struct part *part;

	if (!segment)
		return fail_null("segment");
	if (endpoint_inherited(segment->endpoint))
		return fail_inherited();
	if (rank < 0 || rank >= segment->size)
		return fail_rank(rank, segment->size);
	part = &segment->parts[rank];
	if (!part->base)
		return fail(-EREMOTE, "member %d is on another node", rank);
	result.data = part->base;
	result.length = part->layout.length;
	result.control = part->base + part->layout.control_offset;
	result.control_length = part->layout.control_length;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_part, control_length));
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * A roster holds a header; an index, sorted by endpoint id on closing; the offset of each rank's
 * address; and the addresses, end to end in the order of arrival. There is room for the longest
 * addresses, but only what is used has memory. Any change here needs a new MEETING_FORMAT.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "job/roster.h"

struct entry {
	uint64_t id;
	uint32_t rank;
	uint32_t reserved;
};

struct table {
	_Atomic int32_t status;
	_Atomic int32_t absent;
	_Atomic int32_t lowest_absent;
	uint32_t spans_nodes;
	uint64_t id;
	char reason[232];
	struct entry index[];
};

static uint32_t *offsets(struct table *table, int ranks)
{
	return (uint32_t *)&table->index[ranks];
}

static uint32_t first_address(int ranks)
{
	return sizeof(struct table) + ranks * (sizeof(struct entry) + sizeof(uint32_t));
}

static uint32_t table_size(int ranks)
{
	return first_address(ranks) + ranks * MEMTUG_ADDRESS_MAX;
}

static struct table *table_of(const struct roster *roster)
{
	return (struct table *)roster->view.base;
}

int roster_create(struct roster_writer *writer, struct roster *roster, int ranks)
{
	struct table *table;
	int err;

	*writer = (struct roster_writer){ .ranks = ranks, .end = first_address(ranks) };
	err = segment_create(&writer->segment, "memtug-roster", table_size(ranks), 0);
	if (!err)
		err = segment_back(&writer->segment, 0, writer->end);
	if (!err)
		err = roster_map(roster, writer->segment.id.fd, ranks);
	if (err) {
		roster_writer_destroy(writer);
		return err;
	}
	table = (struct table *)writer->segment.base;
	table->status = -EINPROGRESS;
	table->absent = ranks;
	return 0;
}

void roster_writer_destroy(struct roster_writer *writer)
{
	segment_destroy(&writer->segment);
}

int roster_add(struct roster_writer *writer, int rank, uint64_t id, const void *address,
	       size_t length)
{
	struct table *table = (struct table *)writer->segment.base;
	uint32_t *offset = offsets(table, writer->ranks);
	int lowest = table->lowest_absent;
	int err;

	if (offset[rank])
		return fail(-EINVAL, "two processes say that they are rank %d", rank);
	err = segment_back(&writer->segment, writer->end, length);
	if (err)
		return err;
	memcpy(writer->segment.base + writer->end, address, length);
	offset[rank] = writer->end;
	writer->end += length;
	table->index[rank] = (struct entry){ .id = id, .rank = rank };
	while (lowest < writer->ranks && offset[lowest])
		lowest++;
	table->lowest_absent = lowest;
	table->absent--;
	return 0;
}

void roster_set_spans_nodes(struct roster_writer *writer)
{
	((struct table *)writer->segment.base)->spans_nodes = 1;
}

static int compare_entries(const void *a, const void *b)
{
	uint64_t left = ((const struct entry *)a)->id, right = ((const struct entry *)b)->id;

	return (left > right) - (left < right);
}

void roster_close(struct roster_writer *writer, int err)
{
	struct table *table = (struct table *)writer->segment.base;

	if (err) {
		snprintf(table->reason, sizeof(table->reason), "%s", memtug_last_error());
	} else {
		table->id = table->index[0].id;
		qsort(table->index, writer->ranks, sizeof(struct entry), compare_entries);
	}
	table->status = err;
}

int roster_map(struct roster *roster, int fd, int ranks)
{
	roster->ranks = ranks;
	return view_map(&roster->view, fd, 0, table_size(ranks), VIEW_WHOLE, false);
}

void roster_unmap(struct roster *roster)
{
	view_unmap(&roster->view);
}

int roster_status(const struct roster *roster)
{
	const struct table *table = table_of(roster);
	char reason[sizeof(table->reason)];
	int status = table->status;

	if (!status || status == -EINPROGRESS)
		return status;
	read_once(reason, sizeof(reason), table->reason, sizeof(reason));
	return fail(status < 0 ? status : -EPROTO, "%.*s", (int)sizeof(reason), reason);
}

struct absence roster_absence(const struct roster *roster)
{
	return (struct absence){ table_of(roster)->absent, table_of(roster)->lowest_absent };
}

bool roster_spans_nodes(const struct roster *roster)
{
	return table_of(roster)->spans_nodes;
}

uint64_t roster_id(const struct roster *roster)
{
	return table_of(roster)->id;
}

const void *roster_address(const struct roster *roster, int rank)
{
	uint32_t offset;

	read_once(&offset, sizeof(offset), &offsets(table_of(roster), roster->ranks)[rank],
		  sizeof(offset));
	return roster->view.base + min_u64(offset, table_size(roster->ranks) - MEMTUG_ADDRESS_MAX);
}

int roster_find(const struct roster *roster, uint64_t id)
{
	struct entry entry = { .id = id };
	const struct entry *found = bsearch(&entry, table_of(roster)->index, roster->ranks,
					    sizeof(entry), compare_entries);

	if (!found)
		return -ENOENT;
	read_once(&entry, sizeof(entry), found, sizeof(entry));
	return entry.rank < (uint32_t)roster->ranks ? (int)entry.rank : -ENOENT;
}

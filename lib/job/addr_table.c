// SPDX-License-Identifier: BSD-2-Clause
/*
 * An address table holds a header; an index, sorted by endpoint id at the commit; the offset of
 * each rank's address; and the addresses, end to end in the order they were added. There is room
 * for the longest addresses, but only what is used has memory.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "job/addr_table.h"

struct entry {
	uint64_t id;
	uint32_t rank;
	uint32_t reserved;
};

struct table {
	_Atomic int32_t status;
	_Atomic int32_t missing;
	_Atomic int32_t lowest_missing;
	uint32_t spans_nodes;
	uint64_t id;
	char reason[232];
	struct entry index[];
};

static uint32_t *table_offsets(struct table *table, int ranks)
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

static struct table *table_of(const struct addr_table *addr_table)
{
	return (struct table *)addr_table->view.base;
}

int addr_table_create(struct addr_table_writer *writer, struct addr_table *addr_table, int ranks)
{
	struct table *table;
	int err;

	*writer = (struct addr_table_writer){ .ranks = ranks, .end = first_address(ranks) };
	err = segment_create(&writer->segment, "memtug-addr-table", table_size(ranks), 0);
	if (!err)
		err = segment_populate(&writer->segment, 0, writer->end);
	if (!err)
		err = addr_table_map(addr_table, writer->segment.id.fd, ranks);
	if (err) {
		addr_table_writer_destroy(writer);
		return err;
	}
	table = (struct table *)writer->segment.base;
	table->status = -EINPROGRESS;
	table->missing = ranks;
	return 0;
}

void addr_table_writer_destroy(struct addr_table_writer *writer)
{
	segment_destroy(&writer->segment);
}

int addr_table_add(struct addr_table_writer *writer, int rank, uint64_t id, const void *address,
		   size_t length)
{
	struct table *table = (struct table *)writer->segment.base;
	uint32_t *offset = table_offsets(table, writer->ranks);
	int lowest = table->lowest_missing;
	int err;

	if (offset[rank])
		return fail(-EINVAL, "two processes say that they are rank %d", rank);
	err = segment_populate(&writer->segment, writer->end, length);
	if (err)
		return err;
	memcpy(writer->segment.base + writer->end, address, length);
	offset[rank] = writer->end;
	writer->end += length;
	table->index[rank] = (struct entry){ .id = id, .rank = rank };
	while (lowest < writer->ranks && offset[lowest])
		lowest++;
	table->lowest_missing = lowest;
	table->missing--;
	return 0;
}

void addr_table_set_spans_nodes(struct addr_table_writer *writer)
{
	((struct table *)writer->segment.base)->spans_nodes = 1;
}

static int compare_entries(const void *a, const void *b)
{
	uint64_t left = ((const struct entry *)a)->id, right = ((const struct entry *)b)->id;

	return (left > right) - (left < right);
}

void addr_table_commit(struct addr_table_writer *writer, int err)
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

int addr_table_map(struct addr_table *addr_table, int fd, int ranks)
{
	addr_table->ranks = ranks;
	return view_map(&addr_table->view, fd, 0, table_size(ranks), VIEW_WHOLE, false);
}

void addr_table_unmap(struct addr_table *addr_table)
{
	view_unmap(&addr_table->view);
}

int addr_table_status(const struct addr_table *addr_table)
{
	const struct table *table = table_of(addr_table);
	char reason[sizeof(table->reason)];
	int status = table->status;

	if (!status || status == -EINPROGRESS)
		return status;
	read_once(reason, sizeof(reason), table->reason, sizeof(reason));
	return fail(status < 0 ? status : -EPROTO, "%.*s", (int)sizeof(reason), reason);
}

struct missing_ranks addr_table_missing(const struct addr_table *addr_table)
{
	return (struct missing_ranks){ table_of(addr_table)->missing,
				       table_of(addr_table)->lowest_missing };
}

bool addr_table_spans_nodes(const struct addr_table *addr_table)
{
	return table_of(addr_table)->spans_nodes;
}

uint64_t addr_table_job_id(const struct addr_table *addr_table)
{
	return table_of(addr_table)->id;
}

const void *addr_table_get(const struct addr_table *addr_table, int rank)
{
	uint32_t offset;

	read_once(&offset, sizeof(offset),
		  &table_offsets(table_of(addr_table), addr_table->ranks)[rank], sizeof(offset));
	return addr_table->view.base +
	       min_u64(offset, table_size(addr_table->ranks) - MEMTUG_ADDRESS_MAX);
}

int addr_table_find(const struct addr_table *addr_table, uint64_t id)
{
	struct entry entry = { .id = id };
	const struct entry *found = bsearch(&entry, table_of(addr_table)->index, addr_table->ranks,
					    sizeof(entry), compare_entries);

	if (!found)
		return -ENOENT;
	read_once(&entry, sizeof(entry), found, sizeof(entry));
	return entry.rank < (uint32_t)addr_table->ranks ? (int)entry.rank : -ENOENT;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The address table: every rank's address, in a segment that one process writes and any number map.
 *
 * The writer may be another rank, so readers check each value that they take from it. Until the
 * table is committed, only its status and its missing ranks may be read; after that it is constant.
 */
#ifndef JOB_ADDR_TABLE_H
#define JOB_ADDR_TABLE_H

#include "util/error.h"
#include "shm/segment.h"

struct addr_table {
	struct view view;
	int ranks;
};

struct addr_table_writer {
	struct segment segment;
	int ranks;
	uint32_t end; /* where the next address goes */
};

/* The ranks that have not been added yet. */
struct missing_ranks {
	int count;
	int lowest;
};

/* Also maps the new table as @addr_table. The writer may be destroyed at any time after that. */
int addr_table_create(struct addr_table_writer *writer, struct addr_table *addr_table, int ranks);
void addr_table_writer_destroy(struct addr_table_writer *writer);

/* @id is that of the rank's endpoint. Returns -EINVAL if the rank has been added before. */
int addr_table_add(struct addr_table_writer *writer, int rank, uint64_t id, const void *address,
		   size_t length);

/* Rank 0's note to the others that the ranks are not all on one node. */
void addr_table_set_spans_nodes(struct addr_table_writer *writer);
bool addr_table_spans_nodes(const struct addr_table *addr_table);

/* With 0, once every rank has been added; or with an error, which memtug_last_error() explains. */
void addr_table_commit(struct addr_table_writer *writer, int err);

int addr_table_map(struct addr_table *addr_table, int fd, int ranks);
void addr_table_unmap(struct addr_table *addr_table);

/* What the table was committed with, and its error text; or -EINPROGRESS. */
int addr_table_status(const struct addr_table *addr_table);
struct missing_ranks addr_table_missing(const struct addr_table *addr_table);

/* The id of rank 0's endpoint. */
uint64_t addr_table_job_id(const struct addr_table *addr_table);

/* At least MEMTUG_ADDRESS_MAX bytes, which start with the address unless the writer is corrupt. */
const void *addr_table_get(const struct addr_table *addr_table, int rank);

/* The rank whose endpoint has @id, or -ENOENT. */
int addr_table_find(const struct addr_table *addr_table, uint64_t id);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The addresses of a job's ranks, in a segment that one process writes and any number map.
 *
 * The writer may be another rank, so readers check each value that they take from it. Until the
 * roster is closed, only its header may be read.
 */
#ifndef JOB_ROSTER_H
#define JOB_ROSTER_H

#include "util/error.h"
#include "shm/segment.h"

struct roster {
	struct view view;
	int ranks;
};

struct roster_writer {
	struct segment segment;
	int ranks;
	uint32_t end; /* where the next address goes */
};

/* Who has yet to come. */
struct absence {
	int count;
	int lowest;
};

/* Also maps the new roster as @roster. The writer may be destroyed at any time after that. */
int roster_create(struct roster_writer *writer, struct roster *roster, int ranks);
void roster_writer_destroy(struct roster_writer *writer);

/* @id is that of the rank's endpoint. Returns -EINVAL if the rank has been added before. */
int roster_add(struct roster_writer *writer, int rank, uint64_t id, const void *address,
	       size_t length);

/* A meeting's note that the ranks are not all on one node. */
void roster_set_spans_nodes(struct roster_writer *writer);
bool roster_spans_nodes(const struct roster *roster);

/* With 0, once every rank has been added; or with an error, which memtug_last_error() explains. */
void roster_close(struct roster_writer *writer, int err);

int roster_map(struct roster *roster, int fd, int ranks);
void roster_unmap(struct roster *roster);

/* What the roster was closed with, and its text; or -EINPROGRESS. */
int roster_status(const struct roster *roster);
struct absence roster_absence(const struct roster *roster);

/* The id of rank 0's endpoint. */
uint64_t roster_id(const struct roster *roster);

/* At least MEMTUG_ADDRESS_MAX bytes, which start with the address unless the writer is corrupt. */
const void *roster_address(const struct roster *roster, int rank);

/* The rank whose endpoint has @id, or -ENOENT. */
int roster_find(const struct roster *roster, uint64_t id);

#endif

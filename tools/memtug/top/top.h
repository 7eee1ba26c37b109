/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of memtug top share: one look at every process that uses memtug. */
#ifndef TOP_H
#define TOP_H

#include <sys/types.h>

#include "cli.h"

/* The paths, and then the conduits. */
#define PATH_COUNT 5

/* Bytes, so far and since the sample before. */
struct amount {
	uint64_t total;
	uint64_t recent;
};

struct flows {
	struct amount in[PATH_COUNT];
	struct amount out[PATH_COUNT];
};

/* A connection, or with no @id the endpoint's former ones. */
struct connection {
	uint64_t endpoint;
	uint64_t id;
	uint32_t flags;
	pid_t pid; /* 0 unless it is in the sample */
	struct flows flows;
};

/* The module's own figures, for the node or for a process's descriptors. */
struct module_use {
	bool present;
	uint64_t regions;
	uint64_t mappings;
	uint64_t pinned;
	struct amount copied;
};

/* A name that a process listens on, publishes or subscribes to. */
struct process_name {
	const char *role;
	char text[MEMTUG_NAME_MAX + 1];
};

struct process {
	pid_t pid;
	uid_t uid;
	uint64_t start_time; /* tells it from an earlier one with its pid */
	char user[33];
	char command[16];
	char cgroup[256];
	uint64_t pinned;
	bool overflowing; /* it has too many counters to read */
	struct module_use module;
	struct flows flows;
	unsigned int endpoints;
	unsigned int peers;
	size_t count;
	struct connection *connections; /* by endpoint, then id */
	size_t name_count;
	struct process_name *names;
};

struct sample {
	uint64_t ns;
	double seconds; /* since the sample before */
	struct module_use module;
	unsigned int hidden; /* processes that may not be looked at */
	size_t count;
	struct process *processes; /* by pid */
};

/* Of all processes if @only is 0. Returns 0, or why that one cannot be read. Exits without /proc. */
int sample_take(struct sample *sample, pid_t only);
void sample_free(struct sample *sample);

/* Fills in what is recent, each process's sums, and the pids of peers. */
void sample_compare(struct sample *sample, const struct sample *before);

/* For qsort() and bsearch(). */
int connection_order(const void *a, const void *b);

/* Whether the connection is worth showing: many handles are never used. */
bool connection_is_live(const struct connection *connection);

/* calloc() that exits on failure. */
void *allocate_or_exit(size_t count, size_t size);

/* With @screen it draws over the last one, and cuts itself to the terminal's size. */
void print_sample(const struct sample *sample, bool peers, bool screen);
void print_sample_json(const struct sample *sample);

#endif

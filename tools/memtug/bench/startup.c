// SPDX-License-Identifier: BSD-2-Clause
/*
 * The start-up test: every rank opens the library and exchanges a message with every other. Its one
 * sample runs from the last rank's start, which leaves the launcher out, until the last is done.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

struct life {
	struct usage born;
	struct usage connected;
};

/* The number after "@name:" in a file of /proc, or 0. */
static int64_t proc_value(const char *path, const char *name)
{
	FILE *file = fopen(path, "re");
	size_t length = strlen(name);
	int64_t value = 0;
	char line[256];

	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, name, length) && line[length] == ':')
			value = strtoll(line + length + 1, NULL, 10);
	fclose(file);
	return value;
}

struct usage usage_now(void)
{
	struct usage usage = { .ns = now_ns() };

	usage.private_kib = proc_value("/proc/self/status", "RssAnon") +
			    proc_value("/proc/self/status", "VmPTE");
	usage.shared_kib = proc_value("/proc/meminfo", "Shmem");
	return usage;
}

static void all_to_all(struct rank *rank)
{
	unsigned int ranks = rank->plan->ranks;
	uint64_t *words = rank_calloc(rank, ranks, sizeof(*words));

	words[rank->id] = rank->id + 1;
	for (unsigned int step = 1; step < ranks; step++) {
		unsigned int other = (rank->id + step) % ranks;

		rank->transport->start_receive(rank, other, &words[other], sizeof(*words));
		rank->transport->start_send(rank, other, &words[rank->id], sizeof(*words));
	}
	rank->transport->finish(rank);
	for (unsigned int id = 0; id < ranks; id++)
		if (words[id] != id + 1)
			rank_fail(rank, STATUS_FAILED, "rank %u's message was damaged", id);
	free(words);
}

static void add_up(const struct rank *rank, struct series *series)
{
	int64_t private = 0, shared_before = INT64_MAX, shared_after = 0;
	uint64_t start = 0, end = 0;
	double ranks = rank->plan->ranks;

	for (unsigned int id = 0; id < rank->plan->ranks; id++) {
		const struct life *life = rank_published(rank, id);

		start = MAX(start, life->born.ns);
		end = MAX(end, life->connected.ns);
		private += life->connected.private_kib - life->born.private_kib;
		shared_before = MIN(shared_before, life->born.shared_kib);
		shared_after = MAX(shared_after, life->connected.shared_kib);
	}
	series->ns[0] = (double)(end - start);
	series->extras[0] = (struct extra){ "private_kib", (double)private / ranks };
	series->extras[1] = (struct extra){ "shared_kib",
					    (double)(shared_after - shared_before) / ranks };
}

void measure_startup(const struct test *test, struct series *series)
{
	struct rank *rank = series->buffers.rank;
	struct life life = { .born = rank->at_start };

	all_to_all(rank);
	life.connected = usage_now();
	rank_publish(rank, &life, sizeof(life));
	rank_barrier(rank, WAIT_PROGRESS);
	add_up(rank, series);
}

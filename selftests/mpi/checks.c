// SPDX-License-Identifier: GPL-2.0
/* Usage: checks [--multiple | --session] GROUP.... Rank 0 prints "passed GROUP" for each. */
#include <dirent.h>
#include <stdio.h>

#include "checks.h"

#define GUARD_BYTE 0xa5

int rank, ranks, left, right;

_Noreturn void fail(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: rank %d: expected %s\n", file, line, rank, what);
	MPI_Abort(WORLD, 1);
	abort();
}

int count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

int scaled(int count, int least)
{
	long result = count * strtol(getenv("MEMTUG_TEST_SCALE") ?: "100", NULL, 10) / 100;

	return result > least ? (int)result : least;
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	CHECK(memory);
	return memory;
}

static uint64_t word_at(size_t offset, int seed)
{
	return (offset + 1 + ((uint64_t)seed << 32)) * UINT64_C(0x9e3779b97f4a7c15) ^ (seed + 1);
}

void fill(void *buffer, size_t length, int seed)
{
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = word_at(at, seed);

		memcpy((char *)buffer + at, &word, sizeof(word));
	}
	memset((char *)buffer + length, GUARD_BYTE, GUARD);
}

void erase(void *buffer, size_t length)
{
	memset(buffer, GUARD_BYTE, length + GUARD);
}

bool holds(const void *buffer, size_t length, int seed)
{
	const unsigned char *bytes = buffer;
	size_t at = 0;
	uint64_t word;

	for (; word = word_at(at, seed), at + sizeof(word) <= length; at += sizeof(word))
		if (memcmp(bytes + at, &word, sizeof(word)))
			return false;
	for (size_t i = 0; i < GUARD; i++)
		if (bytes[length + i] != GUARD_BYTE)
			return false;
	return !memcmp(bytes + at, &word, length - at);
}

int count_of(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	return count;
}

static const struct {
	const char *name;
	void (*run)(void);
} groups[] = {
	{ "reached", check_reached },
	{ "descriptors", check_descriptors },
	{ "rare_polls", check_rare_polls },
	{ "bursts", check_bursts },
	{ "probed_receives", check_probed_receives },
	{ "sizes", check_sizes },
	{ "order", check_order },
	{ "wildcards", check_wildcards },
	{ "probes", check_probes },
	{ "cancellation", check_cancellation },
	{ "truncation", check_truncation },
	{ "synchronous", check_synchronous },
	{ "floods", check_floods },
	{ "modes", check_modes },
	{ "buffering", check_buffering },
	{ "fork", check_fork },
	{ "datatypes", check_datatypes },
	{ "communicators", check_communicators },
	{ "leftovers", check_leftovers },
	{ "spawn", check_spawn },
	{ "ports", check_ports },
	{ "sessions", check_sessions },
	{ "collectives", check_collectives },
	{ "collective_layouts", check_collective_layouts },
	{ "reductions", check_reductions },
	{ "collective_progress", check_collective_progress },
	{ "collective_errors", check_collective_errors },
	{ "collective_threads", check_collective_threads },
	{ "many_communicators", check_many_communicators },
	{ "windows", check_windows },
	{ "atomics", check_atomics },
	{ "passive", check_passive },
	{ "thread_messages", check_thread_messages },
	{ "thread_wildcards", check_thread_wildcards },
	{ "window-datatypes", check_window_datatypes },
	{ "window-operations", check_window_operations },
	{ "window-epochs", check_window_epochs },
	{ "window-errors", check_window_errors },
	{ "window-contention", check_window_contention },
	{ "window-threads", check_window_threads },
	{ "window-memory", check_window_memory },
	{ "window-resources", check_window_resources },
	{ "busy-target", check_busy_target },
	{ "threads", check_threads },
};

static void run(const char *name)
{
	size_t i = 0;

	while (strcmp(groups[i].name, name))
		CHECK(++i < sizeof(groups) / sizeof(*groups));
	groups[i].run();
	MPI_Barrier(WORLD);
	if (!rank)
		printf("passed %s\n", name);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	bool multiple = argc > 1 && !strcmp(argv[1], "--multiple");
	bool session = argc > 1 && !strcmp(argv[1], "--session");
	int wanted = multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, level;

	if (session)
		session_open();
	MPI_Init_thread(&argc, &argv, wanted, &level);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	CHECK(level >= wanted && (ranks >= 2 || argc == 1));
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	for (int i = 1 + multiple + session; i < argc; i++)
		run(argv[i]);
	MPI_Finalize();
	if (session)
		session_close();
	return 0;
}

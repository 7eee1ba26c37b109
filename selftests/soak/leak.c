// SPDX-License-Identifier: GPL-2.0
/* Descriptors, mappings, pins and memory in a rank; files and the module's objects on the node. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "resources.h"
#include "leak.h"

#define FD_LIMIT 1024
/* What malloc and the thread library keep once a thread has run. */
#define HEAP_SLACK_KIB 16

/* What an endpoint with the default settings may keep for later use, however long it has run. */
static const struct usage allowance = {
	.descriptors = 15, /* as Documentation/limits.md promises */
	.mappings = 12,
	.heap_kib = 1024,
	.shared_kib = 20 * 1024, /* every fragment and fast box */
};

static const char *const module_totals[] = { "regions", "mappings", "pinned_bytes" };

static struct usage baseline;
static long totals_before[COUNT_OF(module_totals)], shm_files_before;

static long memfd_kib(void)
{
	struct stat status;
	long sum = 0;

	for (int fd = STDERR_FILENO + 1; fd < FD_LIMIT; fd++)
		if (fcntl(fd, F_GET_SEALS) >= 0 && !fstat(fd, &status))
			sum += status.st_blocks / 2;
	return sum;
}

static struct usage usage_since(const struct usage *before)
{
	struct resources resources = resources_count();

	return (struct usage){
		.descriptors = resources.descriptors - before->descriptors,
		.mappings = resources.mappings - before->mappings,
		.pinned_kib = resources.pinned_kib - before->pinned_kib,
		.heap_kib = SANITIZED ? 0 : heap_in_use() / (long)KIB - before->heap_kib,
		.shared_kib = memfd_kib() - before->shared_kib,
	};
}

void leak_baseline(void)
{
	baseline = usage_since(&(struct usage){});
}

static bool is_within(const struct usage *limit, struct usage *held)
{
	*held = usage_since(&baseline);
	return held->descriptors <= limit->descriptors && held->mappings <= limit->mappings &&
	       held->pinned_kib <= limit->pinned_kib && held->heap_kib <= limit->heap_kib &&
	       held->shared_kib <= limit->shared_kib;
}

static void report(const struct usage *held, uint32_t id, const char *when)
{
	FAIL("instance %u: leak: %s it holds %ld descriptors, %ld mappings, %ld KiB pinned, "
	     "%ld KiB of heap and %ld KiB shared",
	     id, when, held->descriptors, held->mappings, held->pinned_kib, held->heap_kib,
	     held->shared_kib);
}

void leak_check_open(struct memtug_endpoint *endpoint, uint32_t id)
{
	int64_t give_up = now_ms() + state->patience_ms / 2;

	/* Housekeeping gives spare buffers back. */
	while (!is_within(&allowance, &state->usage)) {
		if (now_ms() > give_up)
			report(&state->usage, id, "with no peer or region left");
		memtug_endpoint_wait(endpoint, 100);
	}
}

void leak_check_closed(uint32_t id)
{
	struct usage held, allowed = { .heap_kib = HEAP_SLACK_KIB };

	if (!is_within(&allowed, &held))
		report(&held, id, "after closing");
	if (heap_leaks())
		FAIL("instance %u: leak: memory that nothing points to", id);
}

/* Elsewhere other programs may change the node's totals. */
static bool node_is_ours(void)
{
	return getenv("MEMTUG_TEST_DISRUPTIVE");
}

static long module_total(const char *name)
{
	char path[64], line[32] = "0";
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/misc/memtug/%s", name);
	file = fopen(path, "re");
	CHECK(file ? !!fgets(line, sizeof(line), file) : access("/dev/memtug", F_OK));
	if (file)
		fclose(file);
	return strtol(line, NULL, 10);
}

void leak_node_baseline(void)
{
	for (size_t i = 0; i < COUNT_OF(module_totals); i++)
		totals_before[i] = module_total(module_totals[i]);
	shm_files_before = directory_entries("/dev/shm");
}

/* A killed process leaves its socket in a directory, for the next endpoint to remove. */
static void sweep_sockets(void)
{
	const char *settings[2] = { text("socket_dir=%s", state->socket_dir), NULL };
	struct memtug_options options = {
		.size = sizeof(options),
		.settings = settings,
		.settings_file = "",
	};
	struct memtug_endpoint *endpoint;

	MUST(memtug_endpoint_open(&options, &endpoint));
	MUST(memtug_endpoint_close(endpoint));
}

void leak_check_node(const char *directory)
{
	int64_t give_up = now_ms() + state->patience_ms;

	sweep_sockets();
	if (directory_entries(directory))
		FAIL("leak: %ld files are left in %s", directory_entries(directory), directory);
	if (!node_is_ours())
		return;
	if (directory_entries("/dev/shm") > shm_files_before)
		FAIL("leak: files are left in /dev/shm");
	/* The kernel releases files and rings a little after their process has gone. */
	for (size_t i = 0; i < COUNT_OF(module_totals); i++)
		while (module_total(module_totals[i]) != totals_before[i]) {
			if (now_ms() > give_up)
				FAIL("leak: the module's %s went from %ld to %ld", module_totals[i],
				     totals_before[i], module_total(module_totals[i]));
			usleep(10000);
		}
}

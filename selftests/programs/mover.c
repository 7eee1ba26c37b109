// SPDX-License-Identifier: GPL-2.0
/*
 * A job of two for the tests of memtug top. Rank 1 registers REGION_SIZE of private memory. For each
 * line "get N" or "put N" on its input, rank 0 moves all of that N times, and then prints the line.
 * Each rank first prints its rank and its pid, and both leave at the end of the input.
 */
#include <err.h>
#include <memtug.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REGION_SIZE (1 << 20)
#define PATIENCE_MS 600000

static _Alignas(65536) char data[REGION_SIZE];
static struct memtug_endpoint *endpoint;
static struct memtug_peer *other;

static int must(int result)
{
	if (result < 0)
		errx(1, "%s: %s", strerror(-result), memtug_last_error());
	return result;
}

/* Gives "memtug top" a pin to show. Only the allocator's memory is pinned. */
static void pin_memory(void)
{
	struct memtug_region *region;
	void *memory;

	must(memtug_memory_alloc(endpoint, REGION_SIZE, NULL, &memory));
	must(memtug_region_register(endpoint, memory, REGION_SIZE, MEMTUG_ACCESS_READ, &region));
}

static void own(void)
{
	struct memtug_region *region;
	char key[MEMTUG_KEY_MAX];
	int length;

	pin_memory();
	must(memtug_region_register(endpoint, data, sizeof(data),
				    MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	length = must(memtug_region_key(region, key, sizeof(key)));
	must(memtug_tag_send_wait(other, 0, key, length, NULL, PATIENCE_MS, NULL));
	printf("1 %d\n", getpid());
	must(memtug_tag_receive_wait(endpoint, other, 0, 0, NULL, 0, NULL, PATIENCE_MS, NULL));
}

/* It makes progress meanwhile, so that the owner's hello is read. */
static bool next_line(char *line, int size)
{
	while (!poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0))
		memtug_endpoint_wait(endpoint, 20);
	return fgets(line, size, stdin);
}

static void visit(void)
{
	char key[MEMTUG_KEY_MAX], line[64];
	struct memtug_remote *remote;

	must(memtug_tag_receive_wait(endpoint, other, 0, 0, key, sizeof(key), NULL, PATIENCE_MS,
				     NULL));
	must(memtug_remote_open(other, key, sizeof(key), &remote));
	printf("0 %d\n", getpid());
	while (next_line(line, sizeof(line))) {
		for (long left = strtol(line + 3, NULL, 10); left > 0; left--) {
			must(*line == 'g' ? memtug_get(remote, 0, data, sizeof(data), NULL, NULL) :
					    memtug_put(remote, 0, data, sizeof(data), NULL, NULL));
			must(memtug_peer_flush(other, PATIENCE_MS));
		}
		fputs(line, stdout);
	}
	must(memtug_tag_send_wait(other, 0, NULL, 0, NULL, PATIENCE_MS, NULL));
}

int main(void)
{
	struct memtug_job *job;

	setlinebuf(stdout);
	setbuf(stdin, NULL);
	must(memtug_job_join(NULL, &job));
	endpoint = memtug_job_endpoint(job);
	must(memtug_job_peer(job, !memtug_job_rank(job), &other));
	if (memtug_job_rank(job))
		own();
	else
		visit();
	return must(memtug_job_leave(job));
}

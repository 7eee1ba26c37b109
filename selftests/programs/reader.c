// SPDX-License-Identifier: GPL-2.0
/*
 * A job of two, for valgrind to watch. Rank 0 branches on fresh memory that rank 1 has filled: by
 * long messages, by a put and by a broadcast.
 */
#include <err.h>
#include <memtug.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH (4 << 20)
#define MESSAGES 4
#define BYTE 7
#define PATIENCE_MS 600000

static struct memtug_endpoint *endpoint;
static struct memtug_peer *other;
static struct memtug_group *group;

static int must(int result)
{
	if (result < 0)
		errx(1, "%s: %s", strerror(-result), memtug_last_error());
	return result;
}

static void check_and_free(char *data)
{
	for (int at = 0; at < LENGTH; at += 4096)
		if (data[at] != BYTE)
			errx(1, "byte %d is wrong", at);
	free(data);
}

static void read_all(void)
{
	struct memtug_region *region;
	char key[MEMTUG_KEY_MAX], *data;
	int length;

	for (int i = 0; i < MESSAGES; i++) {
		data = malloc(LENGTH);
		must(memtug_tag_receive_wait(endpoint, other, 0, 0, data, LENGTH, NULL, PATIENCE_MS,
					     NULL));
		check_and_free(data);
	}

	data = malloc(LENGTH);
	must(memtug_region_register(endpoint, data, LENGTH, MEMTUG_ACCESS_WRITE, &region));
	length = must(memtug_region_key(region, key, sizeof(key)));
	must(memtug_tag_send_wait(other, 0, key, length, NULL, PATIENCE_MS, NULL));
	must(memtug_barrier(group));
	memtug_region_deregister(region);
	check_and_free(data);

	data = malloc(LENGTH);
	must(memtug_broadcast(group, data, LENGTH, 1));
	check_and_free(data);
}

static void write_all(void)
{
	struct memtug_remote *remote;
	char key[MEMTUG_KEY_MAX];
	void *data;

	must(memtug_memory_alloc(endpoint, LENGTH, NULL, &data));
	memset(data, BYTE, LENGTH);
	for (int i = 0; i < MESSAGES; i++)
		must(memtug_tag_send_wait(other, 0, data, LENGTH, NULL, PATIENCE_MS, NULL));

	must(memtug_tag_receive_wait(endpoint, other, 0, 0, key, sizeof(key), NULL, PATIENCE_MS,
				     NULL));
	must(memtug_remote_open(other, key, sizeof(key), &remote));
	must(memtug_put(remote, 0, data, LENGTH, NULL, NULL));
	must(memtug_peer_flush(other, PATIENCE_MS));
	must(memtug_barrier(group));

	must(memtug_broadcast(group, data, LENGTH, 1));
}

int main(void)
{
	struct memtug_job *job;

	must(memtug_job_join(NULL, &job));
	endpoint = memtug_job_endpoint(job);
	must(memtug_job_peer(job, !memtug_job_rank(job), &other));
	must(memtug_group_create(job, NULL, 0, NULL, &group));
	if (memtug_job_rank(job))
		write_all();
	else
		read_all();
	must(memtug_barrier(group));
	return must(memtug_job_leave(job));
}

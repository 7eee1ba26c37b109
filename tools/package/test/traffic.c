// SPDX-License-Identifier: BSD-2-Clause
/*
 * Checked traffic for the test of an upgrade under load. Usage: traffic ROUNDS_FILE STOP_FILE
 *
 * In each round every rank sends the next a message, and lets it get and put a short-lived region.
 * The data depends on the rank, the round and the offset. Rank 0 adds a byte to ROUNDS_FILE after
 * each round, and ends the job once STOP_FILE exists. A wrong byte or a failed call ends it too.
 */
#include <err.h>
#include <fcntl.h>
#include <memtug.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORDS_MAX (1 << 17)

enum kind {
	MESSAGE,
	GET,
	PUT,
	KEY,
	DONE,
	STOP
};

static uint64_t out[WORDS_MAX], in[WORDS_MAX], offered[WORDS_MAX], round_number;
static struct memtug_peer *next, *previous;
static struct memtug_endpoint *endpoint;
static int rank, next_rank, previous_rank;

static int check(int result)
{
	if (result < 0)
		errx(1, "rank %d, round %ju: %s", rank, round_number, memtug_last_error());
	return result;
}

static uint64_t word(enum kind kind, int from, size_t index)
{
	return (round_number << 32 | (uint64_t)from << 24 | (uint64_t)kind << 20 | index) *
	       0x9e3779b97f4a7c15;
}

static void fill(uint64_t *data, size_t words, enum kind kind)
{
	for (size_t i = 0; i < words; i++)
		data[i] = word(kind, rank, i);
}

static void verify(const uint64_t *data, size_t words, enum kind kind, int from)
{
	for (size_t i = 0; i < words; i++)
		if (data[i] != word(kind, from, i))
			errx(1, "rank %d, round %ju: word %zu of transfer %d is wrong", rank,
			     round_number, i, kind);
}

/* Even ranks send first and odd ones receive first, so that long messages cannot deadlock. */
static void pass(struct memtug_peer *to, struct memtug_peer *from, enum kind kind, const void *data,
		 void *buffer, size_t length)
{
	for (int turn = 0; turn < 2; turn++)
		if (turn == rank % 2)
			check(memtug_tag_send_wait(to, kind, data, length, NULL, MEMTUG_FOREVER,
						   NULL));
		else
			check(memtug_tag_receive_wait(endpoint, from, kind, 0, buffer, length, NULL,
						      MEMTUG_FOREVER, NULL));
}

static void send_message(size_t words)
{
	fill(out, words, MESSAGE);
	pass(next, previous, MESSAGE, out, in, words * sizeof(*out));
	verify(in, words, MESSAGE, previous_rank);
}

static void get_and_put(size_t words)
{
	char own_key[MEMTUG_KEY_MAX] = {}, key[MEMTUG_KEY_MAX], done = 0;
	size_t length = words * sizeof(*out);
	struct memtug_remote *remote;
	struct memtug_region *region;

	fill(offered, words, GET);
	check(memtug_region_register(endpoint, offered, length,
				     MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	check(memtug_region_key(region, own_key, sizeof(own_key)));
	pass(next, previous, KEY, own_key, key, sizeof(key));

	check(memtug_remote_open(previous, key, sizeof(key), &remote));
	check(memtug_get(remote, 0, in, length, NULL, NULL));
	check(memtug_peer_flush(previous, MEMTUG_FOREVER));
	verify(in, words, GET, previous_rank);
	fill(out, words, PUT);
	check(memtug_put(remote, 0, out, length, NULL, NULL));
	check(memtug_peer_flush(previous, MEMTUG_FOREVER));
	memtug_remote_close(remote);

	pass(previous, next, DONE, "", &done, 1);
	memtug_region_deregister(region);
	verify(offered, words, PUT, next_rank);
}

/* Rank 0 decides, and the word goes round the ring. */
static bool told_to_stop(const char *file)
{
	bool stop = !access(file, F_OK);

	if (rank)
		check(memtug_tag_receive_wait(endpoint, previous, STOP, 0, &stop, sizeof(stop),
					      NULL, MEMTUG_FOREVER, NULL));
	if (next_rank)
		check(memtug_tag_send_wait(next, STOP, &stop, sizeof(stop), NULL, MEMTUG_FOREVER,
					   NULL));
	return stop;
}

int main(int argc, char **argv)
{
	static const size_t sizes[] = { WORDS_MAX, 1, 40000, 500, 9001 };
	struct memtug_job *job;
	int rounds, size;

	if (argc != 3)
		errx(2, "name the file that counts rounds, and the one that stops them");
	rounds = open(argv[1], O_WRONLY | O_APPEND);
	if (rounds < 0)
		err(1, "%s", argv[1]);
	check(memtug_job_join(NULL, &job));
	endpoint = memtug_job_endpoint(job);
	rank = memtug_job_rank(job);
	size = memtug_job_size(job);
	if (size < 2)
		errx(2, "this needs two ranks or more");
	next_rank = (rank + 1) % size;
	previous_rank = (rank + size - 1) % size;
	check(memtug_job_peer(job, next_rank, &next));
	check(memtug_job_peer(job, previous_rank, &previous));
	do {
		size_t words = sizes[round_number++ % (sizeof(sizes) / sizeof(*sizes))];

		send_message(words);
		get_and_put(words);
		if (!rank && write(rounds, ".", 1) != 1)
			err(1, "%s", argv[1]);
	} while (!told_to_stop(argv[2]));
	printf("rank %d checked %ju rounds\n", rank, round_number);
	return check(memtug_job_leave(job));
}

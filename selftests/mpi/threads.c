// SPDX-License-Identifier: GPL-2.0
/* MPI_THREAD_MULTIPLE: threads send and receive at once, each with its own tag and its own slot. */
#include <pthread.h>
#include <stdatomic.h>

#include "checks.h"

#define THREADS 3
#define LONGEST (300 * KIB)
#define SLOT (KIB + GUARD)

static MPI_Win window = MPI_WIN_NULL;

/* One at a time: Open MPI 4.1.4 counts an operation too late for another thread's flush. */
static void put_and_get(char *out, char *in, int slot, int seed)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	fill(out, KIB, seed);
	pthread_mutex_lock(&lock);
	MPI_Put(out, SLOT, MPI_BYTE, right, slot * SLOT, SLOT, MPI_BYTE, window);
	MPI_Win_flush(right, window);
	MPI_Get(in, SLOT, MPI_BYTE, right, slot * SLOT, SLOT, MPI_BYTE, window);
	MPI_Win_flush(right, window);
	pthread_mutex_unlock(&lock);
	CHECK(holds(in, KIB, seed));
}

static void *talk(void *arg)
{
	char *out = allocate(LONGEST + GUARD), *in = allocate(LONGEST + GUARD);
	int tag = (int)(intptr_t)arg, rounds = scaled(120, 20);
	MPI_Status status;

	for (int i = 0; i < rounds; i++) {
		int length = LONGEST >> (i + 5 * tag) % 20, seed = i * THREADS + tag;

		fill(out, length, seed);
		erase(in, length);
		MPI_Sendrecv(out, length, MPI_BYTE, right, tag, in, LONGEST, MPI_BYTE,
			     i % 2 ? left : MPI_ANY_SOURCE, tag, WORLD, &status);
		CHECK(count_of(&status) == length && holds(in, length, seed));
		if (window != MPI_WIN_NULL)
			put_and_get(out, in, tag, seed);
	}
	free(out);
	free(in);
	return NULL;
}

static void run_threads(void *(*function)(void *))
{
	pthread_t threads[THREADS];
	int level;

	MPI_Query_thread(&level);
	CHECK(level == MPI_THREAD_MULTIPLE);
	for (intptr_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, function, (void *)i));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

void check_thread_messages(void)
{
	run_threads(talk);
}

static atomic_int *arrivals; /* of each number, from all ranks */

static void *send_to_all_and_take_any(void *arg)
{
	int rounds = scaled(400, 100), got;

	for (int i = 0; i < rounds * ranks; i++) {
		int number = i / ranks;

		MPI_Sendrecv(&number, 1, MPI_INT, (rank + i) % ranks, 0, &got, 1, MPI_INT,
			     MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
		CHECK(got >= 0 && got < rounds);
		arrivals[got]++;
	}
	return NULL;
}

/* Any message suits any thread's receive, and must reach exactly one. */
void check_thread_wildcards(void)
{
	int rounds = scaled(400, 100);

	arrivals = allocate(rounds * sizeof(*arrivals));
	run_threads(send_to_all_and_take_any);
	for (int i = 0; i < rounds; i++)
		CHECK(arrivals[i] == THREADS * ranks);
	free(arrivals);
}

void check_threads(void)
{
	char *memory = allocate(THREADS * SLOT);

	MPI_Win_create(memory, THREADS * SLOT, 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_lock_all(0, window);
	check_thread_messages();
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	free(memory);
}

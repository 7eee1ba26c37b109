// SPDX-License-Identifier: GPL-2.0
/* Epochs, locks and errors of one-sided operations, and their atomicity among ranks and threads. */
#include <pthread.h>
#include <unistd.h>

#include "window.h"

#define EPOCH_CELLS 5000

static MPI_Group group_of(int member)
{
	MPI_Group world, group;

	MPI_Comm_group(WORLD, &world);
	MPI_Group_incl(world, 1, &member, &group);
	MPI_Group_free(&world);
	return group;
}

/* The direction changes, and so do the groups. A put may not land before its target has posted. */
static void post_and_start(struct window window, int round)
{
	int from = round / 4 % 2 ? right : left, to = round / 4 % 2 ? left : right, done = 0;
	int assertion = round % 3 ? 0 : MPI_MODE_NOCHECK, *cell = (int *)window.memory;
	MPI_Group origins = group_of(from), targets = group_of(to);
	int value = round * ranks + rank;

	*cell = -1;
	MPI_Win_post(origins, assertion, window.handle);
	if (assertion)
		MPI_Barrier(WORLD);
	MPI_Win_start(targets, assertion, window.handle);
	MPI_Accumulate(&value, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_REPLACE, window.handle);
	MPI_Put(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window.handle);
	MPI_Win_complete(window.handle);
	while (round % 2 && !done)
		MPI_Win_test(window.handle, &done);
	if (!done)
		MPI_Win_wait(window.handle);
	CHECK(*cell == round * ranks + from);
	MPI_Group_free(&origins);
	MPI_Group_free(&targets);
}

static void use_requests(struct window window)
{
	int values[2] = { rank, ~rank }, got[2], fetched;
	MPI_Request requests[3];

	MPI_Barrier(WORLD);
	MPI_Win_lock_all(0, window.handle);
	MPI_Rput(values, 2, MPI_INT, right, 0, 2, MPI_INT, window.handle, &requests[0]);
	MPI_Rput(NULL, 0, MPI_INT, right, 0, 0, MPI_INT, window.handle, &requests[1]);
	MPI_Raccumulate(values, 1, MPI_INT, right, 2, 1, MPI_INT, MPI_REPLACE, window.handle,
			&requests[2]);
	MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
	MPI_Win_flush_all(window.handle);
	MPI_Rget(got, 2, MPI_INT, right, 0, 2, MPI_INT, window.handle, &requests[0]);
	MPI_Rget_accumulate(NULL, 0, MPI_INT, &fetched, 1, MPI_INT, right, 2, 1, MPI_INT, MPI_NO_OP,
			    window.handle, &requests[1]);
	MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	CHECK(got[0] == rank && got[1] == ~rank && fetched == rank);
	MPI_Win_unlock_all(window.handle);
}

/* Neither a flush nor a fence may wait for a message, and both must keep messages moving. */
static void mix_with_messages(struct window window)
{
	char *sent = allocate(MIB), *received = allocate(MIB);
	MPI_Request request;

	MPI_Issend(sent, MIB, MPI_BYTE, right, 0, WORLD, &request);
	MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window.handle);
	MPI_Put(&rank, 1, MPI_INT, right, 3, 1, MPI_INT, window.handle);
	MPI_Win_unlock(right, window.handle);
	MPI_Barrier(WORLD);
	MPI_Recv(received, MIB, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);

	if (rank == 1)
		MPI_Irecv(received, MIB, MPI_BYTE, 0, 0, WORLD, &request);
	if (rank == 0)
		MPI_Ssend(sent, MIB, MPI_BYTE, 1, 0, WORLD);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	free(sent);
	free(received);
}

/* Writers keep two cells equal, which readers under either kind of shared lock must find so. */
static void read_and_write(struct window window, int round)
{
	int cells[2] = { round + rank, round + rank }, kind = (round + rank) % 3;

	if (kind)
		MPI_Win_lock(kind == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window.handle);
	else
		MPI_Win_lock_all(0, window.handle);
	for (int i = 0; i < 2; i++) {
		if (kind == 1)
			MPI_Put(&cells[i], 1, MPI_INT, 0, 4 + i, 1, MPI_INT, window.handle);
		else
			MPI_Get(&cells[i], 1, MPI_INT, 0, 4 + i, 1, MPI_INT, window.handle);
		MPI_Win_flush(0, window.handle);
		if (round % 16 == i)
			usleep(1);
	}
	if (kind)
		MPI_Win_unlock(0, window.handle);
	else
		MPI_Win_unlock_all(window.handle);
	CHECK(cells[0] == cells[1]);
}

/* MPI forbids this, but it works on Open MPI, and programs do it. */
static void put_from_one_variable(struct window window)
{
	const int *cells = (const int *)window.memory;

	MPI_Win_fence(0, window.handle);
	for (int i = 0; i < EPOCH_CELLS; i++)
		MPI_Put(&i, 1, MPI_INT, right, i, 1, MPI_INT, window.handle);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
	for (int i = 0; i < EPOCH_CELLS; i++)
		CHECK(cells[i] == i);
}

static void run_epochs(struct window window)
{
	for (int round = 0; round < scaled(48, 12); round++)
		post_and_start(window, round);
	use_requests(window);
	mix_with_messages(window);
	for (int round = 0; round < scaled(600, 30); round++)
		read_and_write(window, round);
	MPI_Barrier(WORLD);
	put_from_one_variable(window);
}

void check_window_epochs(void)
{
	on_each_flavor(EPOCH_CELLS * sizeof(int), sizeof(int), run_epochs);
}

static int class_of(int error)
{
	MPI_Error_class(error, &error);
	return error;
}

/* Rank n has 8 units of n + 1 bytes. */
static void make_errors(struct window window)
{
	MPI_Win handle = window.handle;
	int unit = right + 1, *attribute, found;
	char bytes[256] = { 7 };

	MPI_Win_get_attr(handle, MPI_WIN_DISP_UNIT, &attribute, &found);
	CHECK(found && *attribute == rank + 1);
	MPI_Win_set_errhandler(handle, MPI_ERRORS_RETURN);
	CHECK(class_of(MPI_Put(bytes, 1, MPI_BYTE, right, 0, 1, MPI_BYTE, handle)) ==
	      MPI_ERR_RMA_SYNC);
	CHECK(class_of(MPI_Win_unlock(right, handle)) == MPI_ERR_RMA_SYNC);
	CHECK(class_of(MPI_Win_flush(right, handle)) == MPI_ERR_RMA_SYNC);
	CHECK(class_of(MPI_Win_wait(handle)) == MPI_ERR_RMA_SYNC);
	MPI_Win_fence(0, handle);
	CHECK(!MPI_Put(bytes, unit, MPI_BYTE, right, 7, unit, MPI_BYTE, handle));
	CHECK(class_of(MPI_Put(bytes, unit + 1, MPI_BYTE, right, 7, unit + 1, MPI_BYTE, handle)) ==
	      MPI_ERR_RMA_RANGE);
	CHECK(class_of(MPI_Get(bytes, 1, MPI_BYTE, right, PTRDIFF_MAX, 1, MPI_BYTE, handle)) ==
	      MPI_ERR_RMA_RANGE);
	CHECK(class_of(MPI_Accumulate(bytes, 1, MPI_BYTE, right, 8, 1, MPI_BYTE, MPI_BOR,
				      handle)) == MPI_ERR_RMA_RANGE);
	CHECK(!MPI_Win_fence(MPI_MODE_NOSUCCEED, handle));
	CHECK(window.memory[7 * (size_t)(rank + 1)] == 7);
}

void check_window_errors(void)
{
	on_each_flavor(8 * (size_t)(rank + 1), rank + 1, make_errors);
}

#define CELLS 1100 /* more than fit in a short message */
#define THREADS 3

/* Each round adds 4 to the first cell of every rank, by calls that may be made in different ways. */
static void *add_in_every_way(void *arg)
{
	static const int64_t ones[CELLS] = { [0] = 1, [CELLS - 1] = 1 };
	MPI_Win handle = *(MPI_Win *)arg;

	for (int i = 0; i < scaled(200, 10) * ranks; i++) {
		int64_t seen, expected, more;
		int target = i % ranks;

		MPI_Accumulate(ones, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, MPI_SUM, handle);
		MPI_Accumulate(ones, CELLS, MPI_INT64_T, target, 0, CELLS, MPI_INT64_T, MPI_SUM,
			       handle);
		MPI_Fetch_and_op(ones, &seen, MPI_INT64_T, target, 0, MPI_SUM, handle);
		MPI_Win_flush(target, handle);
		do {
			expected = seen;
			more = expected + 1;
			MPI_Compare_and_swap(&more, &expected, &seen, MPI_INT64_T, target, 0,
					     handle);
			MPI_Win_flush(target, handle);
		} while (seen != expected);
		/* The others then have to do without this rank for a while. */
		if (i % 64 == rank)
			usleep(100);
	}
	return NULL;
}

static void contend(struct window window, int threads)
{
	int64_t *cells = (int64_t *)window.memory,
		rounds = (int64_t)scaled(200, 10) * ranks * threads;
	pthread_t others[THREADS];

	MPI_Win_lock_all(0, window.handle);
	for (int i = 1; i < threads; i++)
		CHECK(!pthread_create(&others[i], NULL, add_in_every_way, &window.handle));
	add_in_every_way(&window.handle);
	for (int i = 1; i < threads; i++)
		pthread_join(others[i], NULL);
	MPI_Barrier(WORLD);
	MPI_Win_sync(window.handle);
	CHECK(cells[0] == 4 * rounds && cells[CELLS - 1] == rounds);
	MPI_Win_unlock_all(window.handle);
}

static void contend_alone(struct window window)
{
	contend(window, 1);
}

static void contend_in_threads(struct window window)
{
	contend(window, THREADS);
}

void check_window_contention(void)
{
	on_each_flavor(CELLS * sizeof(int64_t), 1, contend_alone);
}

void check_window_threads(void)
{
	on_each_flavor(CELLS * sizeof(int64_t), 1, contend_in_threads);
}

// SPDX-License-Identifier: GPL-2.0
/* What a rank finds in its own process, and what it needs of the time between its calls. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "checks.h"

static bool maps_show(const char *text)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	char line[4096];

	CHECK(maps);
	while (!found && fgets(line, sizeof(line), maps))
		found = strstr(line, text);
	fclose(maps);
	return found;
}

/* The summary hears only the ranks of one node, so this is how a test knows about the others. */
void check_reached(void)
{
	CHECK(!strcmp(getenv("MEMTUG_TEST_WORDS") ?: "", "it's a=b $c"));
	for (int i = 0; i < 100; i++)
		MPI_Barrier(WORLD);
	CHECK(maps_show("/memfd:memtug") || maps_show("/memtug/pmpi-"));
}

/* On one node, a rank holds no more descriptors for having talked to every other. */
void check_descriptors(void)
{
	int before = count_descriptors(), value;

	for (int step = 1; step < ranks; step++) {
		int from = (rank + ranks - step) % ranks;

		MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % ranks, 0, &value, 1, MPI_INT, from,
			     0, WORLD, MPI_STATUS_IGNORE);
		CHECK(value == from);
	}
	CHECK(count_descriptors() == before);
}

/* Ranks 0 and 1 take turns, through memory that MPI does not look at. Returns the turns of this one. */
static int test_in_turns(MPI_Request *request, atomic_int *turn)
{
	int done = 0, calls = 0;

	for (; !done; calls++) {
		while (*turn == !rank)
			sched_yield();
		MPI_Test(request, &done, MPI_STATUS_IGNORE);
		if (*turn == rank)
			*turn = done ? -1 : !rank;
	}
	return calls;
}

/* A program that overlaps a long message with its work gets it within a few calls of MPI_Test. */
void check_rare_polls(void)
{
	const int length = 64 * MIB;
	char *buffer = allocate(length + GUARD);
	MPI_Request request;
	atomic_int *turn;
	MPI_Win window;

	MPI_Win_allocate_shared(rank ? 0 : sizeof(*turn), 1, MPI_INFO_NULL, WORLD, &turn, &window);
	MPI_Win_shared_query(window, 0, &(MPI_Aint){ 0 }, &(int){ 0 }, &turn);
	if (!rank) {
		*turn = 0;
		fill(buffer, length, 1);
	} else if (rank == 1) {
		erase(buffer, length);
	}
	MPI_Barrier(WORLD);
	if (!rank)
		MPI_Isend(buffer, length, MPI_BYTE, 1, 0, WORLD, &request);
	else if (rank == 1)
		MPI_Irecv(buffer, length, MPI_BYTE, 0, 0, WORLD, &request);
	CHECK(rank > 1 || (test_in_turns(&request, turn) <= 20 && holds(buffer, length, 1)));
	MPI_Win_free(&window);
	free(buffer);
}

static atomic_int signals;

static void count_signal(int number)
{
	signals++;
}

/* Between ranks 0 and 1, who may then signal each other. Real-time signals are never merged. */
static pid_t exchange_pids(void)
{
	int own = getpid(), other;

	signal(SIGRTMIN, count_signal);
	MPI_Sendrecv(&own, 1, MPI_INT, !rank, 0, &other, 1, MPI_INT, !rank, 0, WORLD,
		     MPI_STATUS_IGNORE);
	return other;
}

static void await_signal(void)
{
	for (int ms = 0; !signals; ms++) {
		CHECK(ms < 10000);
		usleep(1000);
	}
	signals--;
}

/* Each of ranks 0 and 1 is outside MPI for as long as the other is inside. */
static void pass_burst(int sender, pid_t other, int count, int length, bool blocking)
{
	MPI_Request *sends = allocate(count * sizeof(MPI_Request));
	char *data = allocate((size_t)count * (length + GUARD)), *at = data;

	if (rank != sender)
		await_signal();
	for (int i = 0; i < count; i++, at += length + GUARD) {
		sends[i] = MPI_REQUEST_NULL;
		fill(at, length, rank == sender ? i : -1);
		if (rank != sender)
			MPI_Recv(at, length, MPI_BYTE, sender, 0, WORLD, MPI_STATUS_IGNORE);
		else if (blocking)
			MPI_Send(at, length, MPI_BYTE, !rank, 0, WORLD);
		else
			MPI_Isend(at, length, MPI_BYTE, !rank, 0, WORLD, &sends[i]);
		CHECK(holds(at, length, i));
	}
	CHECK(!kill(other, SIGRTMIN));
	if (rank == sender)
		await_signal();
	MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
	/* Each takes what is left of the other's acknowledgements. */
	if (!blocking)
		MPI_Sendrecv(NULL, 0, MPI_BYTE, !rank, 0, NULL, 0, MPI_BYTE, !rank, 0, WORLD,
			     MPI_STATUS_IGNORE);
	free(sends);
	free(data);
}

/* Open MPI needs only one side at a time for some 125 messages. Run this first, while ranks are quiet. */
void check_bursts(void)
{
	pid_t other;

	if (rank > 1)
		return;
	other = exchange_pids();
	pass_burst(0, other, 12, 200, true);
	pass_burst(1, other, 120, 4000, false);
	pass_burst(0, other, 80, 20 * KIB, false);
}

/* A send ends once its message has been probed for and given a receive, with no further call. */
static void receive_and_leave(pid_t other, int length, bool matched_probe)
{
	char *data = allocate(length + GUARD);
	MPI_Message message;
	MPI_Request request;

	fill(data, length, rank);
	if (!rank) {
		MPI_Ssend(data, length, MPI_BYTE, 1, 0, WORLD);
		CHECK(!kill(other, SIGRTMIN));
	} else if (matched_probe) {
		MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
		MPI_Imrecv(data, length, MPI_BYTE, &message, &request);
	} else {
		MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
		MPI_Irecv(data, length, MPI_BYTE, 0, 0, WORLD, &request);
	}
	if (rank) {
		await_signal();
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
	CHECK(holds(data, length, 0));
	free(data);
}

void check_probed_receives(void)
{
	for (int i = 0; i < 4 && rank < 2; i++)
		receive_and_leave(exchange_pids(), i < 2 ? 8 : 4 * MIB, i % 2);
}

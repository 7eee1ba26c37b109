// SPDX-License-Identifier: GPL-2.0
/* Collectives among the rest of MPI: its progress, its errors, threads, and many communicators. */
#include <pthread.h>
#include <stdio.h>

#include "checks.h"

#define THREADS 3

static void check_sum(MPI_Comm comm, int salt)
{
	int self, size, sum;

	MPI_Comm_rank(comm, &self);
	MPI_Comm_size(comm, &size);
	MPI_Allreduce(&(int){ self + salt }, &sum, 1, MPI_INT, MPI_SUM, comm);
	CHECK(sum == size * (size - 1) / 2 + size * salt);
}

/* No MPI moves so long a message with gaps unless both ends make progress. */
static void send_during(void (*collectives)(MPI_Request *receive))
{
	char *buffer = allocate(MIB);
	MPI_Request request = MPI_REQUEST_NULL;
	MPI_Datatype spaced;

	MPI_Type_vector(MIB / 16, 8, 16, MPI_BYTE, &spaced);
	MPI_Type_commit(&spaced);
	if (rank == 0)
		MPI_Isend(buffer, 1, spaced, 1, 0, WORLD, &request);
	else if (rank == 1)
		MPI_Irecv(buffer, 1, spaced, 0, 0, WORLD, &request);
	collectives(rank == 1 ? &request : &(MPI_Request){ MPI_REQUEST_NULL });
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Type_free(&spaced);
	free(buffer);
}

static void one_long_barrier(MPI_Request *receive)
{
	MPI_Wait(receive, MPI_STATUS_IGNORE);
	MPI_Barrier(WORLD);
}

/* The root of a broadcast seldom waits, so only a call that does not wait can make its progress. */
static void many_short_calls(MPI_Request *receive)
{
	for (int done = 0; !done;) {
		MPI_Test(receive, &done, MPI_STATUS_IGNORE);
		MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MIN, WORLD);
	}
}

static void nonblocking_meets_blocking(void)
{
	MPI_Request request;
	int sum;

	MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
	if (rank == 1)
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	check_sum(WORLD, 0);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(sum == ranks * (ranks - 1) / 2);
}

/* MPI does not promise this, but every MPI allows it, and programs rely on it. */
static void root_runs_ahead(MPI_Comm comm)
{
	int value = rank;

	if (rank == 1)
		MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
	MPI_Bcast(&value, 1, MPI_INT, 0, comm);
	if (rank == 0)
		MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
	CHECK(!value);
}

void check_collective_progress(void)
{
	root_runs_ahead(WORLD);
	warm_up(WORLD);
	send_during(one_long_barrier);
	send_during(many_short_calls);
	nonblocking_meets_blocking();
	for (int i = 0; i < 70; i++)
		root_runs_ahead(WORLD);
}

static int errors, last_code;

static void count_error(MPI_Comm *comm, int *code, ...)
{
	errors++;
	last_code = *code;
}

static int class_of(int code)
{
	int class;

	MPI_Error_class(code, &class);
	return class;
}

#define CHECK_FAILS(class, call)                                      \
	do {                                                          \
		errors = 0;                                           \
		call;                                                 \
		CHECK(errors == 1 && class_of(last_code) == (class)); \
	} while (0)

static void make_bad_calls(MPI_Comm comm, bool on_all)
{
	int in[64] = { 0 }, out[64];
	MPI_Datatype uncommitted;

	MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
	CHECK_FAILS(MPI_ERR_COUNT, MPI_Alltoall(in, -1, MPI_INT, out, -1, MPI_INT, comm));
	CHECK_FAILS(MPI_ERR_TYPE, MPI_Allgather(in, 1, MPI_DATATYPE_NULL, out, 1, MPI_INT, comm));
	errors = 0;
	if (on_all)
		MPI_Allgather(in, 1, uncommitted, out, 2, MPI_INT, comm);
	CHECK(!on_all || (errors && class_of(last_code) == MPI_ERR_TYPE));
	CHECK_FAILS(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_BXOR, comm));
	CHECK_FAILS(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_INT, MPI_MINLOC, comm));
	CHECK_FAILS(MPI_ERR_ROOT, MPI_Gather(in, 1, MPI_INT, out, 1, MPI_INT, ranks, comm));
#ifdef MPICH
	CHECK_FAILS(MPI_ERR_BUFFER, MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, comm));
#endif
	MPI_Type_free(&uncommitted);
}

/* This breaks MPI's rules, but MPICH's own test suite does it. */
static void gather_into_one_block(MPI_Comm comm)
{
	int *counts = allocate(ranks * sizeof(int)), *offsets = allocate(ranks * sizeof(int));
	char *out = allocate(16 * KIB), *in = memset(allocate(16 * KIB), 1, 16 * KIB);

	for (int i = 0; i < ranks; i++)
		counts[i] = 16 * KIB;
	errors = 0;
	MPI_Allgatherv(out, 16 * KIB, MPI_CHAR, in, counts, offsets, MPI_CHAR, comm);
	CHECK(!errors && !memcmp(in, out, 16 * KIB));
	free(counts);
	free(offsets);
	free(out);
	free(in);
}

/* These break MPI's rules, but Open MPI runs them. */
static void make_sloppy_calls(MPI_Comm comm)
{
#ifdef OPEN_MPI
	char text[100] = "";
	int all[64] = { 1 };

	MPI_Allreduce(all, all, 1, MPI_INT, MPI_SUM, comm);
	CHECK(*all == ranks);
	all[rank] = rank;
	MPI_Allgather(&all[rank], 1, MPI_INT, all, 1, MPI_INT, comm);
	CHECK(all[right] == right);
	MPI_Bcast(rank ? text : strcpy(text, "short"), rank ? sizeof(text) : 80, MPI_CHAR, 0, comm);
	CHECK(!strcmp(text, "short"));
#endif
}

void check_collective_errors(void)
{
	MPI_Errhandler handler;
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Comm_create_errhandler(count_error, &handler);
	MPI_Comm_set_errhandler(comm, handler);
	for (int turn = 0; turn < 2; turn++) {
		/* A call that fails on one rank alone must not put the ranks out of step. */
		if (turn || !rank)
			make_bad_calls(comm, turn);
		make_sloppy_calls(comm);
		gather_into_one_block(comm);
		warm_up(comm);
		check_sum(comm, turn);
	}
	MPI_Errhandler_free(&handler);
	MPI_Comm_free(&comm);
}

static void *sum_in_thread(void *arg)
{
	MPI_Comm *comm = arg;

	warm_up(*comm);
	for (int i = 0; i < scaled(500, 100); i++)
		check_sum(*comm, i);
	MPI_Comm_free(comm);
	return NULL;
}

void check_collective_threads(void)
{
	pthread_t threads[THREADS];
	MPI_Comm comms[THREADS];

	for (int i = 0; i < THREADS; i++)
		MPI_Comm_dup(WORLD, &comms[i]);
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, sum_in_thread, &comms[i]));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void use_an_intercommunicator(void)
{
	MPI_Comm half, inter;
	int sum;

	MPI_Comm_split(WORLD, !rank, 0, &half);
	MPI_Intercomm_create(half, 0, WORLD, !rank, 0, &inter);
	for (int i = 0; i < 100; i++) {
		MPI_Allreduce(&(int){ 1 }, &sum, 1, MPI_INT, MPI_SUM, inter);
		CHECK(sum == (rank ? 1 : ranks - 1));
	}
	MPI_Comm_free(&inter);
	MPI_Comm_free(&half);
}

/* Every communicator here has enough traffic for a vote, and the first few for a group. */
void check_many_communicators(void)
{
	int before, count = scaled(100, 20);
	MPI_Comm *comms = allocate(count * sizeof(MPI_Comm));
	char *data = allocate(MIB);

	use_an_intercommunicator();
	warm_up(WORLD);
	before = count_descriptors();
	for (int i = 0; i < count; i++) {
		MPI_Comm_dup(WORLD, &comms[i]);
		MPI_Allreduce(MPI_IN_PLACE, data, MIB, MPI_BYTE, MPI_BOR, comms[i]);
	}
	CHECK(count_descriptors() < before + 80);
	for (int i = 0; i < count; i++) {
		check_sum(comms[i], i);
		MPI_Comm_free(&comms[i]);
	}
	for (int i = 0; i < count; i++) {
		MPI_Comm_split(WORLD, rank == i % ranks, -rank, comms);
		check_sum(*comms, i);
		MPI_Comm_free(comms);
	}
	CHECK(count_descriptors() <= before + 2);
	free(data);
	free(comms);
}

// SPDX-License-Identifier: GPL-2.0
/* The modes of sending, and what programs count on beyond the standard. Each rank sends to its right. */
#include <sys/wait.h>
#include <unistd.h>

#include "checks.h"

static const int lengths[] = { 0, 8, 3000, 20 * KIB, 600 * KIB };
#define LENGTHS ((int)(sizeof(lengths) / sizeof(*lengths)))
#define LONGEST (600 * KIB + GUARD)

static void receive(char *in, int length, int tag, int seed)
{
	MPI_Status status;

	erase(in, length);
	MPI_Recv(in, length, MPI_BYTE, left, tag, WORLD, &status);
	CHECK(count_of(&status) == length && holds(in, length, seed));
}

/* The attached buffer has room for one message, and the source is free at once. */
static void send_buffered(char *out, char *in, int length)
{
	int room = length + MPI_BSEND_OVERHEAD;
	void *attached = allocate(room);

	MPI_Buffer_attach(attached, room);
	for (int i = 0; i < 3; i++) {
		fill(out, length, i);
		MPI_Bsend(out, length, MPI_BYTE, right, 0, WORLD);
		erase(out, length);
		receive(in, length, 0, i);
		MPI_Sendrecv(NULL, 0, MPI_BYTE, left, 1, NULL, 0, MPI_BYTE, right, 1, WORLD,
			     MPI_STATUS_IGNORE);
	}
	MPI_Buffer_detach(&attached, &room);
	free(attached);
}

static void send_to_matched_probe(char *out, char *in, int length)
{
	MPI_Message message;
	MPI_Request request;

	fill(out, length, rank);
	erase(in, length);
	MPI_Issend(out, length, MPI_BYTE, right, 0, WORLD, &request);
	MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, MPI_STATUS_IGNORE);
	MPI_Mrecv(in, length, MPI_BYTE, &message, MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(holds(in, length, left));
}

static void send_persistent(char *out, char *in, int length)
{
	MPI_Request receiving, sends[3];
	MPI_Status status;

	MPI_Recv_init(in, length, MPI_BYTE, MPI_ANY_SOURCE, 2, WORLD, &receiving);
	MPI_Send_init(out, length, MPI_BYTE, right, 2, WORLD, &sends[0]);
	MPI_Ssend_init(out, length, MPI_BYTE, right, 2, WORLD, &sends[1]);
	MPI_Rsend_init(out, length, MPI_BYTE, right, 2, WORLD, &sends[2]);
	for (int i = 0; i < 6; i++) {
		fill(out, length, i);
		erase(in, length);
		MPI_Start(&receiving);
		MPI_Barrier(WORLD);
		MPI_Start(&sends[i % 3]);
		MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
		MPI_Wait(&receiving, &status);
		CHECK(status.MPI_SOURCE == left && holds(in, length, i));
	}
	MPI_Request_free(&receiving);
	for (int i = 0; i < 3; i++)
		MPI_Request_free(&sends[i]);
}

/* The request and its communicator are both freed while the message is under way. */
static void send_and_forget(char *out, char *in, int length)
{
	MPI_Request request, receiving;
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	fill(out, length, rank);
	erase(in, length);
	MPI_Issend(out, length, MPI_BYTE, right, 0, comm, &request);
	MPI_Request_free(&request);
	MPI_Irecv(in, length, MPI_BYTE, left, 0, comm, &receiving);
	MPI_Comm_free(&comm);
	MPI_Wait(&receiving, MPI_STATUS_IGNORE);
	CHECK(holds(in, length, left));
	MPI_Barrier(WORLD);
}

void check_modes(void)
{
	char *out = allocate(LONGEST), *in = allocate(LONGEST);

	for (int i = 0; i < LENGTHS; i++) {
		send_buffered(out, in, lengths[i]);
		send_to_matched_probe(out, in, lengths[i]);
		send_persistent(out, in, lengths[i]);
		send_and_forget(out, in, lengths[i]);
	}
	free(out);
	free(in);
}

/* Open MPI keeps any number of short messages, so every rank may send them all before it receives. */
void check_buffering(void)
{
	enum {
		LENGTH = 4000,
		TO_SELF = 900
	};
	int count = scaled(6000, 600);
	char out[LENGTH + GUARD], in[LENGTH + GUARD];

	for (int i = 0; i < count; i++) {
		fill(out, LENGTH, i);
		MPI_Send(out, LENGTH, MPI_BYTE, right, 0, WORLD);
	}
	fill(out, TO_SELF, 0);
	MPI_Send(out, TO_SELF, MPI_BYTE, rank, 1, WORLD);
	for (int i = 0; i < count; i++)
		receive(in, LENGTH, 0, i);
	erase(in, TO_SELF);
	MPI_Recv(in, TO_SELF, MPI_BYTE, rank, 1, WORLD, MPI_STATUS_IGNORE);
	CHECK(holds(in, TO_SELF, 0));
}

/* A child that exits in the ordinary way takes nothing of the rank's with it. */
void check_fork(void)
{
	char *out = allocate(LONGEST), *in = allocate(LONGEST);
	MPI_Request request;
	int status;
	pid_t child;

	fill(out, LONGEST - GUARD, rank);
	MPI_Isend(out, LONGEST - GUARD, MPI_BYTE, right, 0, WORLD, &request);
	child = fork();
	if (!child)
		exit(!holds(out, LONGEST - GUARD, rank));
	CHECK(waitpid(child, &status, 0) == child && !status);
	receive(in, LONGEST - GUARD, 0, left);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	free(out);
	free(in);
}

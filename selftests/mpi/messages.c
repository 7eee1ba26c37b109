// SPDX-License-Identifier: GPL-2.0
/* Point-to-point messages. Each rank sends to its right. */
#include "checks.h"

enum {
	DATA,
	READY
};

/* One of each way to travel: in the ring, in a fragment, and fetched from the sender. */
static const int lengths[] = { 0, 8, 700, 20 * KIB, 600 * KIB };
#define LENGTHS ((int)(sizeof(lengths) / sizeof(*lengths)))
#define LONGEST (600 * KIB + GUARD)

/* When this returns, all that the left rank sent before its own call has arrived. */
static void hear_left(void)
{
	MPI_Sendrecv(NULL, 0, MPI_BYTE, right, READY, NULL, 0, MPI_BYTE, left, READY, WORLD,
		     MPI_STATUS_IGNORE);
}

static void hear_right(void)
{
	MPI_Sendrecv(NULL, 0, MPI_BYTE, left, READY, NULL, 0, MPI_BYTE, right, READY, WORLD,
		     MPI_STATUS_IGNORE);
}

static void pass_both_ways(char *out, char *in, int length)
{
	MPI_Request request;
	MPI_Status status;

	fill(out, length, length + rank);
	erase(in, length);
	MPI_Irecv(in, length, MPI_BYTE, left, DATA, WORLD, &request);
	hear_right();
	MPI_Send(out, length, MPI_BYTE, right, DATA, WORLD);
	MPI_Wait(&request, &status);
	CHECK(count_of(&status) == length && holds(in, length, length + left));

	fill(out, length, ~length - rank);
	MPI_Isend(out, length, MPI_BYTE, right, DATA, WORLD, &request);
	hear_left();
	MPI_Recv(in, length + GUARD, MPI_BYTE, left, DATA, WORLD, &status);
	CHECK(count_of(&status) == length && holds(in, length, ~length - left));
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Every threshold is a power of two, less a header or not. Both buffers are misaligned. */
void check_sizes(void)
{
	int longest = scaled(8 * MIB, MIB);
	char *out = allocate(longest + 4 * GUARD), *in = allocate(longest + 4 * GUARD);

	for (int length = 0; length < 72; length++)
		pass_both_ways(out + 1, in + 3, length);
	for (int power = 128; power <= longest; power *= 2) {
		for (int header = 8; header <= 32 && power <= 64 * KIB; header += 8) {
			pass_both_ways(out, in, power - header);
			pass_both_ways(out, in, power - header + 1);
		}
		for (int length = power - 1; length <= power + 1; length++)
			pass_both_ways(out + 1, in + 3, length);
	}
	free(out);
	free(in);
}

/* A short message must not overtake a long one. Every other receive is posted in advance. */
void check_order(void)
{
	enum {
		COUNT = 4 * LENGTHS
	};
	char *out = allocate(COUNT * LONGEST), *in = allocate(COUNT * LONGEST);
	MPI_Request requests[2 * COUNT];
	MPI_Status statuses[2 * COUNT];

	for (int i = 0; i < COUNT; i++) {
		int length = lengths[i * 3 % LENGTHS];

		erase(in + i * LONGEST, length);
		fill(out + i * LONGEST, length, i);
		if (i < COUNT / 2)
			MPI_Irecv(in + i * LONGEST, LONGEST, MPI_BYTE, left, DATA, WORLD,
				  &requests[i]);
		MPI_Isend(out + i * LONGEST, length, MPI_BYTE, right, DATA, WORLD,
			  &requests[COUNT + i]);
	}
	hear_left();
	for (int i = COUNT / 2; i < COUNT; i++)
		MPI_Irecv(in + i * LONGEST, LONGEST, MPI_BYTE, left, DATA, WORLD, &requests[i]);
	MPI_Waitall(2 * COUNT, requests, statuses);
	for (int i = 0; i < COUNT; i++) {
		CHECK(count_of(&statuses[i]) == lengths[i * 3 % LENGTHS]);
		CHECK(holds(in + i * LONGEST, lengths[i * 3 % LENGTHS], i));
	}
	free(out);
	free(in);
}

/* Every rank sends to every rank, itself too, while a decoy waits on another communicator. */
void check_wildcards(void)
{
	char *out = allocate(LENGTHS * LONGEST), *in = allocate(LONGEST);
	MPI_Request *sends = allocate(ranks * LENGTHS * sizeof(MPI_Request)), decoy;
	int *next = allocate(ranks * sizeof(int)), seen;
	MPI_Comm other, own;
	MPI_Status status;

	MPI_Comm_dup(WORLD, &other);
	MPI_Comm_dup(WORLD, &own);
	MPI_Isend(&rank, 1, MPI_INT, right, 0, other, &decoy);
	for (int tag = 0; tag < LENGTHS; tag++) {
		fill(out + tag * LONGEST, lengths[tag], rank);
		for (int to = 0; to < ranks; to++)
			MPI_Isend(out + tag * LONGEST, lengths[tag], MPI_BYTE, to, tag, own,
				  &sends[tag * ranks + to]);
	}
	for (int i = 0; i < ranks * LENGTHS; i++) {
		erase(in, LONGEST - GUARD);
		MPI_Recv(in, LONGEST, MPI_BYTE, i < 2 ? left : MPI_ANY_SOURCE,
			 i == 2 ? 0 : MPI_ANY_TAG, own, &status);
		CHECK(i >= 2 || status.MPI_SOURCE == left);
		CHECK(status.MPI_TAG == next[status.MPI_SOURCE]++);
		CHECK(count_of(&status) == lengths[status.MPI_TAG]);
		CHECK(holds(in, lengths[status.MPI_TAG], status.MPI_SOURCE));
	}
	MPI_Recv(&seen, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, other, MPI_STATUS_IGNORE);
	CHECK(seen == left);
	MPI_Wait(&decoy, MPI_STATUS_IGNORE);
	MPI_Waitall(ranks * LENGTHS, sends, MPI_STATUSES_IGNORE);
	MPI_Comm_free(&other);
	MPI_Comm_free(&own);
	free(out);
	free(in);
	free(sends);
	free(next);
}

/* The first of two messages is claimed, so a receive takes the second. */
static void probe_two(char *out, char *in, int length)
{
	MPI_Request sends[2];
	MPI_Message message;
	MPI_Status status;
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, DATA, WORLD, &found, &status);
	CHECK(!found);
	MPI_Barrier(WORLD);
	for (int i = 0; i < 2; i++) {
		fill(out + i * LONGEST, length, i);
		MPI_Isend(out + i * LONGEST, length, MPI_BYTE, right, DATA, WORLD, &sends[i]);
	}
	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
	CHECK(status.MPI_SOURCE == left && status.MPI_TAG == DATA && count_of(&status) == length);
	MPI_Mprobe(left, DATA, WORLD, &message, &status);
	CHECK(count_of(&status) == length);
	erase(in, length);
	MPI_Recv(in, length, MPI_BYTE, left, DATA, WORLD, &status);
	CHECK(holds(in, length, 1));
	MPI_Mrecv(in, length, MPI_BYTE, &message, &status);
	CHECK(status.MPI_SOURCE == left && count_of(&status) == length && holds(in, length, 0));
	MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
}

void check_probes(void)
{
	char *out = allocate(2 * LONGEST), *in = allocate(LONGEST);

	for (int i = 0; i < LENGTHS; i++)
		probe_two(out, in, lengths[i]);
	free(out);
	free(in);
}

static bool cancel(MPI_Request *request)
{
	MPI_Status status;
	int cancelled;

	MPI_Cancel(request);
	MPI_Wait(request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	return cancelled;
}

void check_cancellation(void)
{
	int values[3] = { -1, -1, -1 };
	MPI_Request requests[3];

	for (int i = 0; i < 3; i++)
		MPI_Irecv(&values[i], 1, MPI_INT, i ? left : MPI_ANY_SOURCE, DATA, WORLD,
			  &requests[i]);
	CHECK(cancel(&requests[0]));
	MPI_Barrier(WORLD);
	MPI_Send(&rank, 1, MPI_INT, right, DATA, WORLD);
	hear_left();
	CHECK(!cancel(&requests[1]));
	CHECK(cancel(&requests[2]));
	CHECK(values[0] == -1 && values[1] == left && values[2] == -1);
}

void check_truncation(void)
{
	char *out = allocate(LONGEST), *in = allocate(LONGEST);
	MPI_Request request;
	int class;

	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	for (int i = 1; i < LENGTHS; i++) {
		fill(out, lengths[i], i);
		erase(in, lengths[i]);
		MPI_Isend(out, lengths[i], MPI_BYTE, right, DATA, WORLD, &request);
		MPI_Error_class(MPI_Recv(in, lengths[i] / 2, MPI_BYTE, left, DATA, WORLD,
					 MPI_STATUS_IGNORE),
				&class);
		CHECK(class == MPI_ERR_TRUNCATE && holds(in, lengths[i] / 2, i));
		CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
	}
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
	free(out);
	free(in);
}

void check_synchronous(void)
{
	char *out = allocate(LONGEST), *in = allocate(LONGEST);
	MPI_Request request;
	int done;

	for (int i = 0; i < LENGTHS; i++) {
		fill(out, lengths[i], i);
		erase(in, lengths[i]);
		MPI_Issend(out, lengths[i], MPI_BYTE, right, DATA, WORLD, &request);
		MPI_Barrier(WORLD);
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
		CHECK(!done);
		MPI_Barrier(WORLD);
		MPI_Recv(in, lengths[i], MPI_BYTE, left, DATA, WORLD, MPI_STATUS_IGNORE);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		CHECK(holds(in, lengths[i], i));
	}
	free(out);
	free(in);
}

/*
 * Many more messages than a completion queue's size or the receiver's limit, received last first.
 * The blocking send behind them must get through, since its receive is posted.
 */
void check_floods(void)
{
	enum {
		LENGTH = 1000,
		STRIDE = LENGTH + GUARD
	};
	int count = scaled(5000, 500);
	MPI_Request *sends = allocate(count * sizeof(MPI_Request));
	char *out = allocate((size_t)count * STRIDE), in[STRIDE];

	for (int i = 0; i < count; i++) {
		fill(out + i * STRIDE, LENGTH, i);
		MPI_Isend(out + i * STRIDE, LENGTH, MPI_BYTE, right, READY + 1 + i, WORLD,
			  &sends[i]);
	}
	hear_left();
	for (int i = count; i--;) {
		erase(in, LENGTH);
		MPI_Recv(in, LENGTH, MPI_BYTE, left, READY + 1 + i, WORLD, MPI_STATUS_IGNORE);
		CHECK(holds(in, LENGTH, i));
	}
	MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
	free(sends);
	free(out);
}

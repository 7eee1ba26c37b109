// SPDX-License-Identifier: GPL-2.0
/* Open MPI's collectives, which it builds from the provider's messages. */
#include "checks.h"

static void broadcast(MPI_Comm comm, int size, int length)
{
	char *buffer = allocate(length + GUARD);
	int self, root = length % size;

	MPI_Comm_rank(comm, &self);
	if (self == root)
		fill(buffer, length, root);
	else
		erase(buffer, length);
	MPI_Bcast(buffer, length, MPI_BYTE, root, comm);
	CHECK(holds(buffer, length, root));
	free(buffer);
}

static void reduce(MPI_Comm comm, int size, int count)
{
	long *mine = allocate(count * sizeof(long)), *sums = allocate(count * sizeof(long));
	MPI_Request request;
	int self;

	MPI_Comm_rank(comm, &self);
	for (int i = 0; i < count; i++)
		mine[i] = (long)(i + 1) * (self + 1);
	MPI_Allreduce(mine, sums, count, MPI_LONG, MPI_SUM, comm);
	for (int i = 0; i < count; i++)
		CHECK(sums[i] == (long)(i + 1) * size * (size + 1) / 2);
	MPI_Iallreduce(mine, sums, count, MPI_LONG, MPI_MAX, comm, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	for (int i = 0; i < count; i++)
		CHECK(sums[i] == (long)(i + 1) * size);
	free(mine);
	free(sums);
}

/* The guards travel with the blocks. */
static void exchange(MPI_Comm comm, int size, int length)
{
	int block = length + GUARD, self;
	char *out = allocate((size_t)size * block), *in = allocate((size_t)size * block);

	MPI_Comm_rank(comm, &self);
	for (int to = 0; to < size; to++)
		fill(out + to * block, length, self * size + to);
	MPI_Alltoall(out, block, MPI_BYTE, in, block, MPI_BYTE, comm);
	for (int from = 0; from < size; from++)
		CHECK(holds(in + from * block, length, from * size + self));
	MPI_Allgather(out, block, MPI_BYTE, in, block, MPI_BYTE, comm);
	for (int from = 0; from < size; from++)
		CHECK(holds(in + from * block, length, from * size));
	free(out);
	free(in);
}

static void run_on(MPI_Comm comm)
{
	int size;

	MPI_Comm_size(comm, &size);
	for (int length = 1; length <= scaled(MIB, 64 * KIB); length = 7 * length + 2) {
		broadcast(comm, size, length);
		reduce(comm, size, length / 8 + 1);
		exchange(comm, size, length);
	}
}

void check_collectives(void)
{
	MPI_Comm reversed_half;

	run_on(WORLD);
	MPI_Comm_split(WORLD, rank % 2, -rank, &reversed_half);
	run_on(reversed_half);
	MPI_Comm_free(&reversed_half);
}

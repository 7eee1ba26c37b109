// SPDX-License-Identifier: BSD-2-Clause
/*
 * mpirun -n N bench-mpi TEST[,TEST...] [--ranks N] [OPTION...]
 *
 * The tests of memtug bench by MPI, on one machine. MPI's errors are fatal by default, so no result is
 * checked. Its own kind of memory is that of MPI_Win_allocate().
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/bench.h"
#include "bench/ctrl_block.h"

/* MPICH's MPI_STATUSES_IGNORE is the address 1, which GCC takes for an array with no room. */
#if defined(MPICH) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

#define TAG 1
#define TAG_UNUSED 2

struct port {
	MPI_Comm measuring;
	MPI_Win buffers;
	MPI_Datatype vector;
	uint64_t vector_block; /* the size that @vector was made for */
	int started;
	MPI_Request requests[];
};

static void open_port(struct rank *rank, const char *const *settings)
{
	const struct plan *plan = rank->plan;
	struct port *port = rank_calloc(rank, 1,
					sizeof(*port) + STARTED_MAX(rank) * sizeof(MPI_Request));

	port->vector = MPI_DATATYPE_NULL;
	port->measuring = MPI_COMM_WORLD;
	if (plan->measuring < plan->ranks)
		MPI_Comm_split(MPI_COMM_WORLD, rank->id < plan->measuring, 0, &port->measuring);
	rank->port = port;
}

static void close_port(struct rank *rank)
{
	if (rank->port->vector != MPI_DATATYPE_NULL)
		MPI_Type_free(&rank->port->vector);
	free(rank->port);
}

static void poll_mpi(struct rank *rank)
{
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, TAG_UNUSED, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
	rank_idle(rank);
}

static void *alloc_memory(struct rank *rank, uint64_t length)
{
	void *memory;

	MPI_Win_allocate((MPI_Aint)length, 1, MPI_INFO_NULL, rank->port->measuring, &memory,
			 &rank->port->buffers);
	return memory;
}

static void free_memory(struct rank *rank, void *memory)
{
	MPI_Win_free(&rank->port->buffers);
}

static void send_message(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	MPI_Send(data, size, MPI_BYTE, to, TAG, MPI_COMM_WORLD);
}

static void receive_message(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	MPI_Recv(data, size, MPI_BYTE, from, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void start_send(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	struct port *port = rank->port;

	MPI_Isend(data, size, MPI_BYTE, to, TAG, MPI_COMM_WORLD, &port->requests[port->started++]);
}

static void start_receive(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	struct port *port = rank->port;

	MPI_Irecv(data, size, MPI_BYTE, from, TAG, MPI_COMM_WORLD,
		  &port->requests[port->started++]);
}

static void wait_all(struct rank *rank)
{
	MPI_Waitall(rank->port->started, rank->port->requests, MPI_STATUSES_IGNORE);
	rank->port->started = 0;
}

static void register_region(const struct buffers *buffers)
{
	struct port *port = buffers->rank->port;

	if (buffers->memory == MEMORY_MALLOC)
		MPI_Win_create(buffers->start[0], (MPI_Aint)buffers->length, 1, MPI_INFO_NULL,
			       port->measuring, &port->buffers);
	MPI_Win_lock_all(MPI_MODE_NOCHECK, port->buffers);
}

static void deregister_region(const struct buffers *buffers)
{
	struct port *port = buffers->rank->port;

	MPI_Win_unlock_all(port->buffers);
	if (buffers->memory == MEMORY_MALLOC)
		MPI_Win_free(&port->buffers);
}

static void start_get(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	MPI_Get(data, size, MPI_BYTE, OWNER, offset, size, MPI_BYTE, rank->port->buffers);
}

static void start_put(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	MPI_Put(data, size, MPI_BYTE, OWNER, offset, size, MPI_BYTE, rank->port->buffers);
}

static void start_increment(struct rank *rank, uint64_t *old, uint64_t offset)
{
	static const uint64_t one = 1;

	MPI_Fetch_and_op(&one, old, MPI_UINT64_T, OWNER, offset, MPI_SUM, rank->port->buffers);
}

static void flush_region(struct rank *rank)
{
	MPI_Win_flush(OWNER, rank->port->buffers);
}

/* It is made once for each size, in the warm-up. */
static MPI_Datatype vector_type(struct port *port, const struct blocks *blocks)
{
	if (port->vector != MPI_DATATYPE_NULL) {
		if (port->vector_block == blocks->size)
			return port->vector;
		MPI_Type_free(&port->vector);
	}
	MPI_Type_vector(blocks->count, blocks->size, blocks->stride, MPI_BYTE, &port->vector);
	MPI_Type_commit(&port->vector);
	port->vector_block = blocks->size;
	return port->vector;
}

static void send_strided(struct rank *rank, unsigned int to, void *data,
			 const struct blocks *blocks)
{
	MPI_Send(data, 1, vector_type(rank->port, blocks), to, TAG, MPI_COMM_WORLD);
}

static void receive_strided(struct rank *rank, unsigned int from, void *data,
			    const struct blocks *blocks)
{
	MPI_Recv(data, 1, vector_type(rank->port, blocks), from, TAG, MPI_COMM_WORLD,
		 MPI_STATUS_IGNORE);
}

static void put_strided(struct rank *rank, void *data, uint64_t offset, const struct blocks *blocks)
{
	MPI_Datatype vector = vector_type(rank->port, blocks);

	MPI_Put(data, 1, vector, OWNER, offset, 1, vector, rank->port->buffers);
}

static void run_barrier(struct rank *rank)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

static void run_bcast(struct rank *rank, unsigned int root, void *data, uint64_t size)
{
	MPI_Bcast(data, size, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void run_allreduce(struct rank *rank, const void *out, void *in, uint64_t size)
{
	MPI_Allreduce(out, in, size / sizeof(double), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void run_reduce_scatter(struct rank *rank, const void *out, void *in, uint64_t size)
{
	MPI_Reduce_scatter_block(out, in, size / sizeof(double), MPI_DOUBLE, MPI_SUM,
				 MPI_COMM_WORLD);
}

static void run_allgather(struct rank *rank, const void *out, void *in, uint64_t size)
{
	MPI_Allgather(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
}

static void run_alltoall(struct rank *rank, const void *out, void *in, uint64_t size)
{
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
}

static _Noreturn void give_up(const char *doing)
{
	complain("cannot %s: %s", doing, strerror(errno));
	exit(STATUS_FAILED);
}

/* The first rank's memfd, which the others open through /proc, so that no file can be left. */
static struct ctrl_block *share_ctrl_block(const struct rank *rank)
{
	size_t size = ctrl_block_size(rank->plan->ranks);
	struct ctrl_block *ctrl;
	char path[64];
	int fd = -1;

	if (!rank->id) {
		fd = memfd_create("ctrl_block", MFD_CLOEXEC);
		if (fd < 0 || ftruncate(fd, (off_t)size))
			give_up("make the control block");
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	}
	MPI_Bcast(path, sizeof(path), MPI_CHAR, 0, MPI_COMM_WORLD);
	if (rank->id)
		fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		give_up("open the control block of rank 0, which must be on this node");
	ctrl = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ctrl == MAP_FAILED)
		give_up("map the control block");
	return ctrl;
}

/* Undoes mpirun's binding, so that the ranks are placed as those of memtug bench are. */
static void pool_cpus(void)
{
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		give_up("list the CPUs");
	MPI_Allreduce(MPI_IN_PLACE, &cpus, sizeof(cpus), MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		give_up("use the job's CPUs");
}

static void check_sizes(struct bench *bench)
{
	for (unsigned int i = 0; i < bench->size_count; i++)
		if (bench->sizes[i] > INT_MAX / 2)
			bad_usage("", "--size: MPI's counts allow at most %d", INT_MAX / 2);
}

static enum status run_ranks(const struct plan *plan)
{
	struct rank rank = { .plan = plan, .at_start = usage_now() };
	int id, ranks;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &id);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != (int)plan->ranks)
		bad_usage("", "--ranks is %u, but mpirun started %d", plan->ranks, ranks);
	rank.id = id;
	rank.ctrl = share_ctrl_block(&rank);
	pool_cpus();
	rank_bind(&rank);
	rank_main(&rank);
	MPI_Finalize();
	return STATUS_OK;
}

const struct transport peer_transport = {
	.name = "MPI",
	.prepare = check_sizes,
	.run = run_ranks,
	.open = open_port,
	.close = close_port,
	.progress = poll_mpi,
	.allocate = alloc_memory,
	.release = free_memory,
	.send = send_message,
	.receive = receive_message,
	.start_send = start_send,
	.start_receive = start_receive,
	.finish = wait_all,
	.send_strided = send_strided,
	.receive_strided = receive_strided,
	.put_strided = put_strided,
	.register_region = register_region,
	.deregister_region = deregister_region,
	.get = start_get,
	.put = start_put,
	.fetch_increment = start_increment,
	.flush = flush_region,
	.barrier = run_barrier,
	.bcast = run_bcast,
	.allreduce = run_allreduce,
	.reduce_scatter = run_reduce_scatter,
	.allgather = run_allgather,
	.alltoall = run_alltoall,
};

// SPDX-License-Identifier: BSD-2-Clause
/*
 * mpirun -n N bench-mpi TEST[,TEST...] [--ranks N] [OPTION...]
 *
 * The tests of memtug bench by MPI, on one node. MPI's errors are fatal by default, so no result is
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

#define TAG 1
#define TAG_UNUSED 2

struct port {
	MPI_Comm measuring;
	MPI_Win window;
	int started;
	MPI_Request requests[];
};

static void open_port(struct rank *rank)
{
	const struct plan *plan = rank->plan;
	struct port *port = rank_calloc(rank, 1,
					sizeof(*port) + STARTED_MAX(rank) * sizeof(MPI_Request));

	port->measuring = MPI_COMM_WORLD;
	if (plan->measuring < plan->ranks)
		MPI_Comm_split(MPI_COMM_WORLD, rank->id < plan->measuring, 0, &port->measuring);
	rank->port = port;
}

static void close_port(struct rank *rank)
{
	free(rank->port);
}

static void progress(struct rank *rank)
{
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, TAG_UNUSED, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
	rank_idle(rank);
}

static void *allocate(struct rank *rank, uint64_t length)
{
	void *memory;

	MPI_Win_allocate((MPI_Aint)length, 1, MPI_INFO_NULL, rank->port->measuring, &memory,
			 &rank->port->window);
	return memory;
}

static void release(struct rank *rank, void *memory)
{
	MPI_Win_free(&rank->port->window);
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

static void finish(struct rank *rank)
{
	MPI_Waitall(rank->port->started, rank->port->requests, MPI_STATUSES_IGNORE);
	rank->port->started = 0;
}

static int expose(struct window *window)
{
	struct port *port = window->rank->port;

	if (window->memory == MEMORY_MALLOC)
		MPI_Win_create(window->data, (MPI_Aint)window->stride, 1, MPI_INFO_NULL,
			       port->measuring, &port->window);
	MPI_Win_lock_all(MPI_MODE_NOCHECK, port->window);
	return 0;
}

static void withdraw(struct window *window)
{
	struct port *port = window->rank->port;

	MPI_Win_unlock_all(port->window);
	if (window->memory == MEMORY_MALLOC)
		MPI_Win_free(&port->window);
}

static void operate(struct window *window, enum operation operation)
{
	static const uint64_t one = 1;
	MPI_Win win = window->rank->port->window;
	int size = window->size;

	if (operation == GET)
		MPI_Get(window->data, size, MPI_BYTE, OWNER, 0, size, MPI_BYTE, win);
	else if (operation == PUT)
		MPI_Put(window->data, size, MPI_BYTE, OWNER, 0, size, MPI_BYTE, win);
	else
		MPI_Fetch_and_op(&one, window->data, MPI_UINT64_T, OWNER, 0, MPI_SUM, win);
	MPI_Win_flush(OWNER, win);
}

static void barrier(struct rank *rank)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

static void bcast(struct rank *rank, unsigned int root, void *data, uint64_t size)
{
	MPI_Bcast(data, size, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void allreduce(struct rank *rank, const double *in, double *sum, uint64_t count)
{
	MPI_Allreduce(in, sum, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static _Noreturn void give_up(const char *doing)
{
	complain("cannot %s: %s", doing, strerror(errno));
	exit(STATUS_FAILED);
}

/* The first rank's memfd, which the others open through /proc, so that no file can be left. */
static struct board *share_board(const struct rank *rank)
{
	size_t size = board_size(rank->plan->ranks);
	struct board *board;
	char path[64];
	int fd = -1;

	if (!rank->id) {
		fd = memfd_create("board", MFD_CLOEXEC);
		if (fd < 0 || ftruncate(fd, (off_t)size))
			give_up("make the board");
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	}
	MPI_Bcast(path, sizeof(path), MPI_CHAR, 0, MPI_COMM_WORLD);
	if (rank->id)
		fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		give_up("open the first rank's board, which must be on this node");
	board = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (board == MAP_FAILED)
		give_up("map the board");
	return board;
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

static enum status run(struct bench *bench)
{
	struct rank rank = { .plan = &bench->plan, .at_birth = usage_now() };
	int id, ranks;

	for (unsigned int i = 0; i < bench->size_count; i++)
		if (bench->sizes[i] > INT_MAX)
			bad_usage("", "--size: MPI counts no further than %d", INT_MAX);
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &id);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != (int)bench->plan.ranks)
		bad_usage("", "--ranks is %u, but mpirun started %d", bench->plan.ranks, ranks);
	rank.id = id;
	rank.board = share_board(&rank);
	pool_cpus();
	rank_place(&rank);
	rank_live(&rank);
	MPI_Finalize();
	return STATUS_OK;
}

const struct transport transport = {
	.run = run,
	.open = open_port,
	.close = close_port,
	.progress = progress,
	.allocate = allocate,
	.release = release,
	.send = send_message,
	.receive = receive_message,
	.start_send = start_send,
	.start_receive = start_receive,
	.finish = finish,
	.expose = expose,
	.withdraw = withdraw,
	.operate = operate,
	.barrier = barrier,
	.bcast = bcast,
	.allreduce = allreduce,
};

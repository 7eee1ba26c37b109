// SPDX-License-Identifier: GPL-2.0
/* Messages on communicators of every kind, and with processes of another job. */
#include <unistd.h>

#include "checks.h"

/* Each rank sends its number to every peer, with the highest tag, and takes theirs in any order. */
static void greet_all(MPI_Comm comm)
{
	int inter, me, peers, got, found, *highest;
	MPI_Request *sends;
	MPI_Status status;

	MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &highest, &found);
	MPI_Comm_test_inter(comm, &inter);
	MPI_Comm_rank(comm, &me);
	(inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
	sends = allocate(peers * sizeof(MPI_Request));
	for (int to = 0; to < peers; to++)
		MPI_Issend(&me, 1, MPI_INT, to, *highest, comm, &sends[to]);
	for (int i = 0; i < peers; i++) {
		MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
		CHECK(got == status.MPI_SOURCE && status.MPI_TAG == *highest);
	}
	MPI_Waitall(peers, sends, MPI_STATUSES_IGNORE);
	MPI_Barrier(comm);
	free(sends);
}

static void greet_and_free(MPI_Comm comm)
{
	greet_all(comm);
	MPI_Comm_free(&comm);
}

/* The MPI's own messages for a collective are not for MPI_ANY_TAG. */
static void collective_passes_wildcard(void)
{
	MPI_Request receiving, gathering;
	int got = -1, *all = allocate(ranks * sizeof(int));

	MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receiving);
	MPI_Iallgather(&rank, 1, MPI_INT, all, 1, MPI_INT, WORLD, &gathering);
	MPI_Wait(&gathering, MPI_STATUS_IGNORE);
	MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD);
	MPI_Wait(&receiving, MPI_STATUS_IGNORE);
	CHECK(got == left && all[left] == left);
	free(all);
}

void check_communicators(void)
{
	MPI_Comm half, inter, comm;

	collective_passes_wildcard();
	MPI_Comm_split(WORLD, 0, -rank, &comm);
	greet_and_free(comm);
	MPI_Comm_split(WORLD, rank % 2, rank, &half);
	MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter);
	MPI_Intercomm_merge(inter, !(rank % 2), &comm);
	greet_and_free(comm);
	greet_and_free(inter);
	greet_and_free(half);
	MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
	greet_and_free(comm);
}

/* Open MPI drops what a freed communicator had not received, and gives its context id to the next. */
void check_leftovers(void)
{
	MPI_Request forgotten;

	/* It is still posted in MPI_Finalize, when its source goes. */
	MPI_Irecv(NULL, 0, MPI_BYTE, left, 32000, WORLD, &forgotten);
	MPI_Request_free(&forgotten);
	for (int i = 0; i < 3; i++) {
		MPI_Comm comm;

		MPI_Comm_dup(WORLD, &comm);
		greet_all(comm);
		MPI_Send(NULL, 0, MPI_BYTE, right, 0, comm);
		MPI_Probe(left, 0, comm, MPI_STATUS_IGNORE);
		MPI_Comm_free(&comm);
	}
}

/* Enough for memtug to take the collectives, if it will. */
static void count_members(MPI_Comm comm)
{
	int size, sum = 1;

	warm_up(comm);
	MPI_Comm_size(comm, &size);
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
	CHECK(sum == size);
}

/* The children run this too. The merged communicator has peers both in the job and outside it. */
void check_spawn(void)
{
	char program[4096] = "", group[] = "spawn";
	MPI_Comm inter, merged;
	bool child;

	MPI_Comm_get_parent(&inter);
	child = inter != MPI_COMM_NULL;
	CHECK(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
	if (!child)
		MPI_Comm_spawn(program, (char *[]){ group, NULL }, 3, MPI_INFO_NULL, 0, WORLD,
			       &inter, MPI_ERRCODES_IGNORE);
	greet_all(inter);
	MPI_Intercomm_merge(inter, child, &merged);
	count_members(merged);
	count_members(WORLD);
	greet_and_free(merged);
	greet_all(WORLD);
	MPI_Comm_disconnect(&inter);
}

/* The odd ranks connect to the even ones, who are of the same job all the same. */
void check_ports(void)
{
	char port[MPI_MAX_PORT_NAME] = "";
	MPI_Comm half, inter, merged;

	MPI_Comm_split(WORLD, rank % 2, rank, &half);
	if (!rank)
		MPI_Open_port(MPI_INFO_NULL, port);
	MPI_Bcast(port, sizeof(port), MPI_CHAR, 0, WORLD);
	(rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &inter);
	greet_all(inter);
	MPI_Intercomm_merge(inter, rank % 2, &merged);
	count_members(merged);
	greet_and_free(merged);
	MPI_Comm_disconnect(&inter);
	if (!rank)
		MPI_Close_port(port);
	MPI_Comm_free(&half);
}

#ifdef MPI_SESSION_NULL
static MPI_Session session;
static MPI_Comm session_comm;

void session_open(void)
{
	MPI_Group all;

	MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
	MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
	MPI_Comm_create_from_group(all, "checks", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
				   &session_comm);
	MPI_Group_free(&all);
	count_members(session_comm);
}

void session_close(void)
{
	count_members(session_comm);
	MPI_Comm_free(&session_comm);
	MPI_Session_finalize(&session);
}
#else
void session_open(void)
{
	fail(__FILE__, __LINE__, "an MPI with sessions");
}

void session_close(void)
{
}
#endif

void check_sessions(void)
{
	session_open();
	count_members(WORLD);
	session_close();
}

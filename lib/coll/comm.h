/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Groups, as the files of this layer share them.
 *
 * A group's members have ranks. Those of this node also have seats, in the same order; seat 0 leads,
 * and alone talks to other nodes. In a group of one node, seats are ranks.
 * Collectives are numbered from 1, and run one at a time.
 *
 * The endpoint's guard covers everything here.
 */
#ifndef COLL_COMM_H
#define COLL_COMM_H

#include "core/endpoint.h"
#include "coll/ctrl_block.h"
#include "coll/reduce_ops.h"
#include "coll/mapping.h"

#define NO_DOOM UINT64_MAX

/* Why a group is broken. Leaders send this to each other as it is. */
struct doom {
	uint64_t group; /* its id */
	uint64_t number; /* the first collective that fails, or NO_DOOM */
	int32_t error;
	int32_t culprit; /* a rank */
};

/* All that an endpoint keeps for this layer. */
struct groups {
	struct endpoint_client client;
	struct memtug_endpoint *endpoint;
	const struct kernels *kernels;
	struct list all;
	struct list busy; /* groups that have collectives under way */
	bool listening; /* for dooms from other nodes */
};

struct member {
	struct memtug_peer *peer; /* null once it has failed */
	struct memtug_place place;
	int node;
	int seat; /* on that node */
};

enum side {
	SIDE_SEND,
	SIDE_RECEIVE,
	SIDES,
};

/* A member's buffer, while a collective has it mapped. */
struct loan {
	const char *buffer;
	struct mapping mapping;
};

struct seat {
	const struct board *board;
	struct link *link; /* null once it has failed, and for this member */
	int rank;
	int parent; /* a seat */
	struct mapping of_board;
	struct loan loans[SIDES];
};

/* What a new group gets from its options, or from the group that it is made from. */
struct heritage {
	struct memtug_place place;
	bool placed; /* by the user */
	bool crowded; /* whatever its own members make of that */
	int timeout_ms;
	uint64_t lineage; /* the id of the group that it is, or was shrunk from */
};

struct memtug_group {
	struct memtug_endpoint *endpoint;
	struct board *board;
	struct seat *seats;
	int *awaited; /* the seats whose flags this member reads: its children, or all others */
	int awaited_count;
	int seat;
	int local_size;
	int rank;
	int size;
	int nodes;
	bool tree;
	bool crowded;
	int polls; /* of the flags, before a blocking call turns to progress and sleep */
	uint64_t round;
	uint64_t started;
	uint64_t ended;
	uint64_t staging; /* the size of an outbox */
	uint64_t map_threshold;
	struct list calls;
	struct doom doom;
	const char **inputs; /* room for a fold's, one for each member */

	struct groups *groups;
	struct member *members;
	int node;
	int *seated; /* all ranks, by node and then by seat */
	int *first; /* where each node starts in that, and where the last ends */
	int widest; /* the most members that a node has */
	bool interleaved; /* some node's ranks are not consecutive */
	bool has_lost; /* some member's peer has failed */
	struct courier *courier;
	uint64_t splits;
	uint64_t id;
	struct heritage heritage;
	uint64_t mapped; /* collectives */
	uint64_t succeeded;
	struct list in_all;
	struct list in_busy;
	struct autotune_by_size gauges[MEMTUG_ALLTOALL + 1];
	char reason[ERROR_TEXT_MAX]; /* for @doom */
};

static inline int node_size(const struct memtug_group *group, int node)
{
	return group->first[node + 1] - group->first[node];
}

static inline int node_rank(const struct memtug_group *group, int node, int seat)
{
	return group->seated[group->first[node] + seat];
}

/* queue.c: the endpoint's progress hook. Advances every group that has collectives queued. */
int coll_progress(struct endpoint_client *client);

/* queue.c: has progress move the group's calls on, for as long as it has any. */
void groups_add_busy(struct memtug_group *group);

/* queue.c: as endpoint_wait(), but with no spinning if the group is crowded. */
void groups_wait(const struct memtug_group *group, int timeout_ms, bool (*over)(const void *arg),
		 const void *arg);

#endif

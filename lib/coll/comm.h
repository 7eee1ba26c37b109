/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The communicator: the state of a group, on which its collectives run. lib/group fills it in.
 *
 * Members on one node also have local ranks, in rank order. Local rank 0 is the node's leader, and
 * alone talks to other nodes. In a group of one node, local ranks equal ranks. Collectives are
 * numbered from 1, and run one at a time.
 *
 * The endpoint's lock covers everything here.
 */
#ifndef COLL_COMM_H
#define COLL_COMM_H

#include "core/endpoint.h"
#include "coll/ctrl_block.h"
#include "coll/kind.h"
#include "coll/reduce_ops.h"
#include "coll/mapping.h"

#define NOT_ABORTED UINT64_MAX

/* The number of a group's bootstrap, which comes before its first collective. */
#define BOOTSTRAP 0

/* Why a call has failed for all members. Notices carry this as it is. */
struct fault {
	int32_t error;
	int32_t rank; /* the member at fault, or -1 */
	int32_t cause; /* an errno that says more than @error, or 0 */
};

/* What an endpoint keeps for the collectives of all its groups. */
struct coll_context {
	struct endpoint_client client;
	struct memtug_endpoint *endpoint;
	const struct reduce_kernels *kernels; /* null if this CPU cannot run those of the setting */
	struct list all;
	struct list busy; /* groups that have collectives under way */
	struct list outgoing; /* notices */
	struct outgoing *spare; /* so that a lack of memory can be reported */
	bool disagreed; /* a call has failed with -EBADE since a group was last joined */
};

struct member {
	struct memtug_peer *peer; /* null once it has failed */
	uint64_t id; /* its endpoint's */
	bool gone; /* it will take no part in a shrink */
	struct memtug_place place;
	int node;
	int local_rank; /* on that node */
};

/* A member's user buffer, while a zero-copy collective has it mapped. */
struct zcopy_buffer {
	const char *buffer; /* where what this member reads of it starts */
	struct mapping mapping;
};

struct local_member {
	const struct ctrl_block *ctrl;
	char *slots; /* one for each other member; see coll/ctrl_block.h */
	struct link *link; /* null once it has failed, and for this member */
	int rank;
	int parent; /* a local rank */
	struct mapping ctrl_mapping;
	struct mapping slots_mapping;
	struct zcopy_buffer zcopy[SIDES];
};

/* The attributes that a group gets from its options, or inherits from its parent group. */
struct group_attr {
	struct memtug_place place;
	bool place_given;
	bool eager;
	bool native_float;
	bool oversubscribed; /* even if its own members have CPUs enough */
	int timeout_ms;
};

/* See group/shrink.c. Shrinks are numbered from 1. */
struct shrink_state {
	uint64_t number; /* the last that was started */
	uint64_t ended;
	uint64_t failed; /* the last that another member has given up */
	struct fault fault; /* why it has */
	bool expelled; /* the others go on without this member */
};

/* Copies to staging buffers are tuned for each power of four from this length. */
#define STAGING_TUNED_MIN UINT64_C(1024)
#define STAGING_TUNED_SIZES 4

/* What else the cost of a store there depends on. */
enum staging_use {
	STAGING_INPUT,
	STAGING_SLOT,
	STAGING_RESULT, /* it is written as it is reduced */
	STAGING_USES,
};

struct memtug_group {
	struct memtug_endpoint *endpoint;
	struct ctrl_block *ctrl;
	struct local_member *locals;
	int *awaited; /* local ranks whose flags this one reads: children, or all others */
	int awaited_count;
	int local_rank;
	int local_size;
	int rank;
	int size;
	int nodes;
	bool tree;
	bool oversubscribed;
	bool eager;
	bool swaps_slots;
	uint32_t flag_mask; /* one less than the arrival flags in use */
	uint32_t history; /* for signatures */
	uint64_t round;
	uint64_t eager_rounds;
	uint64_t reached; /* a round at which all have arrived, by the time that the next begins */
	uint64_t staging_used[2]; /* where the last round in each staging buffer ended */
	uint64_t staged_at; /* where this round starts in its staging buffer */
	uint64_t swaps; /* rounds that have used the slots */
	uint64_t started;
	uint64_t ended; /* BOOTSTRAP - 1 until the bootstrap is over */
	uint64_t staging_size; /* of one staging buffer */
	uint64_t slot_size; /* that, divided among the node's other members */
	uint64_t map_threshold;
	uint64_t streaming_from; /* a receive buffer this long is written past the cache */
	uint64_t flat_max[EVEN_KINDS]; /* the longest total that is reduced flat, on one node */
	struct list tasks;
	uint64_t abort_number; /* the first collective that fails, or NOT_ABORTED */
	const char **inputs; /* scratch for a reduction's inputs, one for each member */

	struct coll_context *context;
	struct member *members;
	int node;
	int *ranks_by_node; /* all ranks, by node and then by local rank */
	int *node_start; /* each node's first index in that, and then the end */
	int max_local_size; /* the most members that a node has */
	bool interleaved; /* some node's ranks are not consecutive */
	bool has_lost; /* some member's peer has failed */
	struct p2p *p2p;
	uint64_t splits;
	uint64_t id;
	uint64_t tag; /* these three are for a group that is made from a list */
	uint64_t list_hash;
	bool joining; /* until then @id names only this member's call */
	uint64_t blocked_since; /* by clock_coarse(), while a caller waits to join or for a task */
	struct shrink_state shrink;
	struct group_attr attr;
	uint64_t mapped; /* collectives that were zero-copy */
	uint64_t succeeded;
	struct list in_all;
	struct list in_busy;
	struct autotune stores[STAGING_USES][STAGING_TUNED_SIZES];
	struct fault fault; /* why it was aborted */
	char reason[ERROR_TEXT_MAX]; /* the same in words */
};

static inline bool group_is_bootstrapping(const struct memtug_group *group)
{
	return group->ended + 1 == BOOTSTRAP;
}

/* How many areas of staging_size bytes a member's control block has. */
static inline uint64_t ctrl_areas(const struct memtug_group *group, int local_rank)
{
	return RESULT_AREA + (group->tree && !local_rank);
}

static force_inline struct ctrl_flag *arrival_flag(const struct memtug_group *group,
						   const struct ctrl_block *ctrl)
{
	return (struct ctrl_flag *)&ctrl->arrival[group->round & group->flag_mask];
}

static inline int node_size(const struct memtug_group *group, int node)
{
	return group->node_start[node + 1] - group->node_start[node];
}

static inline int node_rank(const struct memtug_group *group, int node, int local_rank)
{
	return group->ranks_by_node[group->node_start[node] + local_rank];
}

/* The spin policy would find this out too, but only after it had spun for a while. */
static inline void group_report_oversubscription(const struct memtug_group *group)
{
	if (group->oversubscribed)
		spin_set_oversubscribed(&group->endpoint->host.spin, true);
}

/* select.c: for a group whose members, tree and sizes are known. */
void group_set_thresholds(struct memtug_group *group);

/* progress.c: the endpoint's progress hook. Advances every group that has collectives queued. */
int coll_progress(struct endpoint_client *client);

/* progress.c: has progress advance the group's tasks, for as long as it has any. */
void group_set_busy(struct memtug_group *group);

/*
 * progress.c: endpoint_wait(), which first tells the spin policy of oversubscription. With @undo it is
 * a cancellation point, and that does what the rest of the public call would after -EINTR.
 */
int group_wait_cancellable(const struct memtug_group *group, int timeout_ms,
			   bool (*over)(const void *arg), void (*undo)(const void *arg),
			   const void *arg);

static inline int group_wait(const struct memtug_group *group, int timeout_ms,
			     bool (*over)(const void *arg), const void *arg)
{
	return group_wait_cancellable(group, timeout_ms, over, NULL, arg);
}

#endif

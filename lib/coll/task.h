/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tasks, which are collectives under way, and the algorithms that divide one into rounds.
 *
 * Every member selects the same algorithm and takes as many rounds, since it goes only by the
 * signature and by what the members agreed when they created the group. Each round compares
 * signatures before anybody reads a staging buffer. The endpoint's lock covers a task.
 */
#ifndef COLL_TASK_H
#define COLL_TASK_H

#include "coll/comm.h"

/* Keeps the library's own collectives from passing for the user's. */
enum coll_purpose {
	PURPOSE_USER,
	PURPOSE_SPLIT,
	PURPOSE_SEGMENT,
	PURPOSE_SHARE,
	PURPOSE_SURVEY,
};

enum round_phase {
	PHASE_NEW,
	PHASE_COPY_IN,
	PHASE_FAN_IN,
	PHASE_LEAD,
	PHASE_FAN_OUT,
	PHASE_AWAIT_SENDERS, /* in an eager round, in place of the three before */
	PHASE_COPY_OUT,
};

struct span {
	uint64_t offset;
	uint64_t length;
};

/* Sums over all blocks, of what the sender has less what the receiver expects. They may wrap. */
struct length_survey {
	uint64_t longest;
	uint64_t surplus;
	uint64_t by_pair; /* each times the number of its pair of ranks */
	uint64_t by_weight; /* each times a hash of that number */
};

/* See coll/uneven.c. */
struct uneven {
	struct length_survey survey;
	struct signature signature; /* these two are the task's own, during the survey */
	memtug_combine_fn combine;
	struct span blocks[]; /* for each side, and then for each rank */
};

struct coll_task;

/*
 * Only @plan is required. Those that return int give 0; -EINPROGRESS, to be called again; or the
 * group's error, having aborted it.
 */
struct coll_algorithm {
	/* Sets the task's @steps and @frag_size, and may set its @staged and @swaps. */
	int (*plan)(struct coll_task *task);
	void (*copy_in)(struct coll_task *task); /* fills this member's staging buffer */
	int (*lead)(struct coll_task *task); /* at a tree's leader: produces the result */
	int (*copy_out)(struct coll_task *task); /* reads the staging buffers or the result */
};

struct coll_task {
	struct signature signature;
	struct memtug_group *group; /* null if that has gone */
	const char *send;
	char *receive;
	struct range extent[SIDES]; /* of those two, or empty if this member has no use for one */
	struct uneven *uneven; /* or null */
	uint64_t block; /* the count, in bytes; of an uneven task, the longest */
	uint64_t total; /* what a reduction or a broadcast takes from each member */
	memtug_combine_fn combine;
	void *combine_arg;

	const struct coll_algorithm *algorithm;
	const struct coll_algorithm *next_algorithm;
	uint64_t step;
	uint64_t steps;
	uint64_t frag_size; /* bytes of a block, or of the total, that a step moves */
	uint64_t slice; /* what a member reduces of the total; in coll_pairwise, at a time */
	uint64_t staged; /* the most that a member stages in a step */
	enum round_phase phase;
	bool tree; /* as the group has it; the fast path knows this at compile time */
	bool swaps; /* its rounds use the slots */
	bool eager; /* it is one eager round */
	bool may_map; /* this is the first round of a task that could be zero-copy */
	bool may_spin; /* poll a flag that is not yet set, before returning -EINPROGRESS */
	int cursor; /* how far the phase has got; 0 as it starts */
	bool needs_cleanup; /* @uneven, or the members from here to @gathered, may be set */
	bool mapped; /* some user buffers are read through mappings */
	bool cannot_map;
	struct memtug_region *exported[SIDES];
	char *gathered; /* every member's slice, for a reduction that needs them all */

	uint64_t deadline; /* for this round; 0 until it has had to wait */
	int status;
	struct memtug_request *request;
	struct list node;
};

extern const struct coll_algorithm coll_sync; /* one round, which moves nothing */
extern const struct coll_algorithm coll_reduce_flat;
extern const struct coll_algorithm coll_rebroadcast; /* gives all the result of rank 0 */
extern const struct coll_algorithm coll_reduce_sliced;
extern const struct coll_algorithm coll_survey; /* of the lengths of uneven blocks */
extern const struct coll_algorithm coll_exchange;
extern const struct coll_algorithm coll_pairwise;
extern const struct coll_algorithm coll_zcopy_setup;

#define TASK_MORE 1

/* round.c: runs up to one round. Returns TASK_MORE, -EINPROGRESS, or the task's final status. */
int task_step(struct coll_task *task);

/* select.c: these call the algorithm's plan. */
int task_select_algorithm(struct coll_task *task);
int task_set_algorithm(struct coll_task *task, const struct coll_algorithm *algorithm,
		       const struct coll_algorithm *next_algorithm);

/* round.c: for a task of one round, whose arrival flag the fast path has set already. */
void task_skip_copy_in(struct coll_task *task);

/* round.c: the rank that the task is waiting for. */
int task_awaited_rank(const struct coll_task *task);

/* queue.c */
int task_run(struct coll_task *task);
int task_resume(struct coll_task *task); /* finishes what the fast path began */
int task_start(const struct coll_task *model, const struct memtug_op *op,
	       struct memtug_request **request);

/* queue.c: advances the group's oldest task, and returns whether it did anything. */
bool tasks_progress(struct memtug_group *group);

/* queue.c: when the oldest task times out, or UINT64_MAX. */
uint64_t tasks_deadline(const struct memtug_group *group);

/* queue.c: whether a buffer of any task of the group meets the range. */
bool tasks_use_memory(const struct memtug_group *group, struct range range);

/* queue.c: the rank that the oldest task is waiting for, or -1. */
int tasks_awaited_rank(const struct memtug_group *group);

/* queue.c: ends every task of an aborted group at once, with the group's error. */
void tasks_fail(struct memtug_group *group);

/* queue.c: cancels every task of a group that is about to be freed. */
void tasks_cancel(struct memtug_group *group);

static inline void group_count_success(struct memtug_group *group)
{
	atomic_store_explicit(&group->ctrl->finished, group->ended, memory_order_release);
	group->succeeded++;
}

/* collective.c: a collective has failed before it could start, so the others must not wait. */
void group_abort_unstarted(struct memtug_group *group, int err);

static inline int group_fail_start(struct memtug_group *group, int err)
{
	if (err != -EAGAIN)
		group_abort_unstarted(group, err);
	return err;
}

/* collective.c: these check the arguments, and wait for the end. */
int coll_run_blocking(struct memtug_group *group, unsigned int kind, const void *send,
		      void *receive, uint64_t count, int type, int reduction, int root);
int coll_resume(struct memtug_group *group, unsigned int kind, const void *send, void *receive,
		uint64_t count, int type, int reduction, int root);

/* collective.c: a blocking allgather for the library's own use. */
int coll_internal_allgather(struct memtug_group *group, enum coll_purpose purpose, const void *mine,
			    void *all, uint64_t length);

/* signature.c */
#define SIGNATURE_TEXT_MAX 128
void signature_describe(const struct signature *signature, char text[SIGNATURE_TEXT_MAX]);

/* uneven.c: reads the blocks, and sets the lengths of the extents. Free @uneven even on failure. */
int uneven_init(struct coll_task *task, const struct memtug_collective *args);
int uneven_check_overlap(const struct coll_task *task);

/* uneven.c: these turn the task into an allreduce of its survey, and back. */
void uneven_begin_survey(struct coll_task *task);
int uneven_end_survey(struct coll_task *task);

/* zcopy.c: for a task's first round. They return whether this member, or any, has exported. */
bool zcopy_export(struct coll_task *task);
bool zcopy_anybody_exported(const struct memtug_group *group);

/* zcopy.c: fails if a mapped buffer lost its pages while it was read. */
int zcopy_check(struct coll_task *task);
void zcopy_release(struct coll_task *task);

/* inter_node.c: the leader's part in a step of coll_reduce_flat, across nodes. */
int inter_node_tree(struct coll_task *task);

/* inter_node.c: sends @out bytes to another node's leader, and receives @in. */
int inter_node_exchange(struct coll_task *task, int node, uint64_t out, uint64_t in);

/* reduce_flat.c: reduces this node's staging buffers into @out, or copies the root's there. */
void reduce_flat_node(const struct coll_task *task, void *out, enum memtug_type to);

/*
 * reduce_flat.c: group->inputs hold the @length bytes at @offset of the total. Reduces the part of
 * them that this member receives.
 */
void reduce_into_receive(const struct coll_task *task, uint64_t offset, uint64_t length);

static inline bool task_is(const struct coll_task *task, enum memtug_collective_kind kind)
{
	return task->signature.kind == kind;
}

static inline bool task_in(const struct coll_task *task, unsigned int kinds)
{
	return kinds >> task->signature.kind & 1;
}

/*
 * For an algorithm in which each member reduces for itself. A user's function need not give the same
 * bits in every process, so then one member's result is taken.
 */
static inline void task_unify_result(struct coll_task *task)
{
	if (unlikely(task->signature.reduction == MEMTUG_USER) && task_is(task, MEMTUG_ALLREDUCE))
		task->next_algorithm = &coll_rebroadcast;
}

static inline bool task_sends(const struct coll_task *task, int rank)
{
	return !task_in(task, KINDS_FROM_ROOT) || rank == task->signature.root;
}

/* Rank 0 receives nothing from an exclusive scan, whose signature has 0 for its root. */
static inline bool task_receives(const struct coll_task *task, int rank)
{
	if (task_in(task, KINDS_TO_ROOT))
		return rank == task->signature.root;
	return !task_in(task, KIND(BROADCAST) | KIND(EXSCAN)) || rank != task->signature.root;
}

/* Whether the members on this node may all map more than the group's own memory. */
static inline bool group_is_trusted(const struct memtug_group *group)
{
	for (int local_rank = 0; local_rank < group->local_size; local_rank++)
		if (group->locals[local_rank].link && !group->locals[local_rank].link->trusted)
			return false;
	return true;
}

static inline bool task_sends_per_rank(const struct coll_task *task)
{
	return task_in(task, KINDS_SENDING_PER_RANK);
}

static inline bool task_receives_per_rank(const struct coll_task *task)
{
	return task_in(task, KINDS_RECEIVING_PER_RANK);
}

static inline bool task_buffers_meet(const struct coll_task *task)
{
	const struct range *receive = &task->extent[SIDE_RECEIVE];

	return task->extent[SIDE_SEND].length &&
	       range_meets(task->extent[SIDE_SEND], receive->start, receive->length);
}

/* Where the block for, or from, @rank lies in this member's buffer. */
static force_inline struct span task_block(const struct coll_task *task, enum side side, int rank)
{
	bool per_rank = side == SIDE_SEND ? task_sends_per_rank(task) :
					    task_receives_per_rank(task);

	if (unlikely(task->uneven))
		return task->uneven->blocks[(size_t)side * task->group->size + rank];
	return (struct span){ per_rank ? rank * task->block : 0, task->block };
}

/* Describes the task's reduction of @length bytes from each of group->inputs. */
static inline struct reduce_args task_reduce_args(const struct coll_task *task, void *out,
						  unsigned int inputs, uint64_t length)
{
	return (struct reduce_args){
		.out = out,
		.in = task->group->inputs,
		.inputs = inputs,
		.count = length == task->block ? task->signature.count :
						 length / task->signature.width,
		.from = task->signature.type,
		.to = task->signature.type,
		.reduction = task->signature.reduction,
		.native = task->group->attr.native_float,
		.width = task->signature.width,
		.combine = task->combine,
		.arg = task->combine_arg,
	};
}

static inline uint64_t frag_count(uint64_t length, uint64_t frag_size)
{
	return length <= frag_size ? 1 : (length - 1) / frag_size + 1;
}

/* The length of fragment @index of @length bytes. Past the end it is 0. */
static inline uint64_t frag_length(const struct coll_task *task, uint64_t index, uint64_t length)
{
	return min_u64(task->frag_size, length - min_u64(length, index * task->frag_size));
}

/* The most of @room that holds whole elements and, if it can, whole cache lines. */
static inline uint64_t frag_size_within(const struct coll_task *task, uint64_t room)
{
	uint64_t unit = (uint64_t)task->signature.width * CACHE_LINE;

	return room - room % (room >= unit ? unit : task->signature.width);
}

/* Fragment @index of that block. */
static force_inline struct span task_frag(const struct coll_task *task, enum side side, int rank,
					  uint64_t index)
{
	struct span block = task_block(task, side, rank);

	return (struct span){ block.offset + index * task->frag_size,
			      frag_length(task, index, block.length) };
}

#endif

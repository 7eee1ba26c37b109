/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Calls: collectives under way, and the methods that turn one into rounds.
 *
 * Every member picks the same methods and takes as many rounds, since it goes by nothing but the
 * signature and what the members agreed when they made the group. Each round compares signatures
 * before anybody reads an outbox.
 */
#ifndef COLL_TASK_H
#define COLL_TASK_H

#include "mem/copy.h"
#include "coll/comm.h"

/* Keeps the library's own collectives from passing for the user's. */
enum purpose {
	PURPOSE_USER,
	PURPOSE_SPLIT,
	PURPOSE_SEGMENT,
	PURPOSE_SHARE,
};

enum phase {
	PHASE_NEW,
	PHASE_GIVE,
	PHASE_GATHER,
	PHASE_LEAD,
	PHASE_RELEASE,
	PHASE_TAKE,
};

struct call;

/*
 * Only @plan is needed. The others return 0; -EINPROGRESS, to be called again; or the group's error,
 * having broken it.
 */
struct method {
	int (*plan)(struct call *call); /* sets @steps and @piece */
	void (*give)(struct call *call); /* fills the outbox */
	int (*lead)(struct call *call); /* at the top of a tree: makes the result */
	int (*take)(struct call *call); /* reads outboxes or the result */
};

struct call {
	struct signature signature;
	struct memtug_group *group; /* null if that has gone */
	const char *send;
	char *receive;
	uint64_t block; /* in bytes: the count's worth */
	uint64_t total; /* what a reduction or a broadcast takes from each member */
	memtug_combine_fn combine;
	void *combine_arg;

	const struct method *method;
	const struct method *then;
	uint64_t step;
	uint64_t steps;
	uint64_t piece; /* how many bytes of a block or of the total a step moves */
	enum phase phase;
	int polls; /* how often to look again at a flag that is not yet raised */
	int cursor; /* how far the phase has got; 0 as it starts */
	bool lengthy; /* it may have set some of these, up to @gathered */
	bool mapped; /* some buffers are read in place */
	bool cannot_map;
	bool streams;
	uint64_t timed_from;
	struct memtug_region *offered[SIDES];
	char *gathered; /* every member's piece, for a reduction that has to see them all */

	uint64_t deadline; /* for this round; 0 until it has had to wait */
	int status;
	struct memtug_request *request;
	struct list node;
};

extern const struct method method_agree; /* one round, which moves nothing */
extern const struct method method_whole;
extern const struct method method_slices;
extern const struct method method_exchange;
extern const struct method method_offer;

#define CALL_MORE 1

/* round.c: does up to one round. Returns CALL_MORE, -EINPROGRESS, or how the call has ended. */
int call_step(struct call *call);

/* round.c: for a call of one round, whose flag is up already. */
void call_skip_give(struct call *call);

/* round.c: the rank that the call is waiting for. */
int call_laggard(const struct call *call);

/* queue.c */
int call_run(struct call *call);
int call_take_over(struct call *call); /* from brief.h */
int call_start(const struct call *model, const struct memtug_op *op,
	       struct memtug_request **request);

/* queue.c: moves the group's oldest call on, and returns whether it did anything. */
bool calls_progress(struct memtug_group *group);

/* queue.c: when that call's time is up, or UINT64_MAX. */
uint64_t calls_deadline(const struct memtug_group *group);

/* queue.c: cancels every call of a group that is about to be freed. */
void calls_end(struct memtug_group *group);

static inline void group_count_success(struct memtug_group *group)
{
	atomic_store_explicit(&group->board->finished, group->ended, memory_order_release);
	group->succeeded++;
}

/* collective.c: a call has failed before it could start, so the others must not wait for it. */
void group_stand_down(struct memtug_group *group, int err);

static inline int group_refuse(struct memtug_group *group, int err)
{
	if (err != -EAGAIN)
		group_stand_down(group, err);
	return err;
}

/* collective.c: an allgather of the library's own. */
int group_confer(struct memtug_group *group, enum purpose purpose, const void *mine, void *all,
		 uint64_t length);

/* signature.c: checks the user's arguments, and fills in a new call. */
int call_init(struct call *call, struct memtug_group *group, const struct memtug_collective *args);

#define SIGNATURE_TEXT_MAX 128
void signature_describe(const struct signature *signature, char text[SIGNATURE_TEXT_MAX]);

/* offer.c: whether what has been read through mappings was the real thing. */
int offers_check(struct call *call);
void offers_release(struct call *call);

/* pace.c: around a collective that fills outboxes with call_stage(). */
void pace_begin(struct call *call);
void pace_end(struct call *call);

static inline void call_stage(const struct call *call, void *outbox, const void *from,
			      uint64_t length)
{
	if (call->streams)
		copy_streaming(outbox, from, length);
	else
		memcpy(outbox, from, length);
}

/* leaders.c: the leader's part in a step of method_whole, when there are several nodes. */
int leaders_relay(struct call *call);

/* leaders.c: sends @out bytes to another node's leader, and receives @in. */
int leaders_swap(struct call *call, int node, uint64_t out, uint64_t in);

/* whole.c: combines this node's outboxes, or finds the root's. */
void whole_collect(const struct call *call, void *out, enum memtug_type to);

/* whole.c: the fold of this member's share of the @length bytes at @offset of the total. */
void fold_wanted(const struct call *call, unsigned int inputs, uint64_t offset, uint64_t length);

static inline bool call_is(const struct call *call, enum memtug_collective_kind kind)
{
	return call->signature.kind == kind;
}

static inline bool kind_reduces(unsigned int kind)
{
	return kind == MEMTUG_REDUCE || kind == MEMTUG_ALLREDUCE || kind == MEMTUG_REDUCE_SCATTER;
}

static inline bool call_sends(const struct call *call, int rank)
{
	return (!call_is(call, MEMTUG_BROADCAST) && !call_is(call, MEMTUG_SCATTER)) ||
	       rank == call->signature.root;
}

static inline bool call_receives(const struct call *call, int rank)
{
	if (call_is(call, MEMTUG_REDUCE) || call_is(call, MEMTUG_GATHER))
		return rank == call->signature.root;
	return !call_is(call, MEMTUG_BROADCAST) || rank != call->signature.root;
}

/* Whether the send buffer has a block for each member, and whether the receive buffer has. */
static inline bool call_deals(const struct call *call)
{
	return call_is(call, MEMTUG_SCATTER) || call_is(call, MEMTUG_ALLTOALL) ||
	       call_is(call, MEMTUG_REDUCE_SCATTER);
}

static inline bool call_collects(const struct call *call)
{
	return call_is(call, MEMTUG_GATHER) || call_is(call, MEMTUG_ALLGATHER) ||
	       call_is(call, MEMTUG_ALLTOALL);
}

/* A fold of the call's kind, of @length bytes from each of group->inputs. */
static inline struct fold call_fold(const struct call *call, void *out, unsigned int inputs,
				    uint64_t length)
{
	return (struct fold){
		.out = out,
		.in = call->group->inputs,
		.inputs = inputs,
		.count = length == call->block ? call->signature.count :
						 length / call->signature.width,
		.from = call->signature.type,
		.to = call->signature.type,
		.reduction = call->signature.reduction,
		.width = call->signature.width,
		.combine = call->combine,
		.arg = call->combine_arg,
	};
}

static inline uint64_t pieces_in(uint64_t length, uint64_t piece)
{
	return length <= piece ? 1 : (length - 1) / piece + 1;
}

/* How long piece @index of @length bytes is. Past the end it is empty. */
static inline uint64_t piece_length(const struct call *call, uint64_t index, uint64_t length)
{
	return min_u64(call->piece, length - min_u64(length, index * call->piece));
}

/* The most of @room that holds whole elements and, if it can, whole cache lines. */
static inline uint64_t piece_within(const struct call *call, uint64_t room)
{
	uint64_t unit = (uint64_t)call->signature.width * CACHE_LINE;

	return room - room % (room >= unit ? unit : call->signature.width);
}

static inline char *board_area(const struct memtug_group *group, const struct board *board,
			       uint64_t area)
{
	return (char *)board->areas + area * group->staging;
}

/* Where a seat has the @length bytes of this round's outbox. Only its own is a member's to write. */
static inline char *outbox_of(const struct memtug_group *group, int seat, uint64_t length)
{
	const struct board *board = group->seats[seat].board;

	if (length <= FLAG_PAYLOAD)
		return (char *)board->raised[group->round & 1].payload;
	return board_area(group, board, group->round & 1);
}

/* Where this round's result of @length bytes is. Only the leader writes it. */
static inline char *result_of(const struct memtug_group *group, uint64_t length)
{
	if (length <= FLAG_PAYLOAD)
		return group->board->release.payload;
	return board_area(group, group->seats[0].board, RESULT_AREA);
}

#endif

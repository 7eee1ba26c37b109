// SPDX-License-Identifier: BSD-2-Clause
/*
 * Long reductions on one node. Each member combines one slice of everybody's input, a piece a round.
 *
 * An outbox has a place for each member. The others' places hold the pieces that they are to
 * combine, unless they can read those where they lie. The member's own place holds what it combined
 * in the round before, unless they can read that in its receive buffer. So copying in, combining and copying out all go on in each round, on pieces
 * that are still in a cache.
 *
 * In place is safe: a piece of a receive buffer is written only after the one member that reads it
 * as input has done so.
 */
#include "coll/task.h"

/* Copying in, combining and copying out overlap if a slice has this many pieces, of this much. */
#define PIECES 8
#define PIECE_LEAST (UINT64_C(32) << 10)

struct span {
	uint64_t offset;
	uint64_t length;
};

static uint64_t slice_length(const struct call *call)
{
	uint64_t elements = pieces_in(call->signature.count, call->group->size);

	if (call_deals(call))
		return call->block;
	return align_up(elements, CACHE_LINE) * call->signature.width;
}

/* Where in the total the piece that @rank combines in @step lies. */
static struct span span_of(const struct call *call, uint64_t slice, int rank, uint64_t step)
{
	uint64_t start = min_u64(rank * slice, call->total);
	uint64_t length = min_u64(slice, call->total - start);

	return (struct span){ start + step * call->piece, piece_length(call, step, length) };
}

static char *place_in(const struct call *call, int owner, int rank, uint64_t round)
{
	const struct memtug_group *group = call->group;

	return board_area(group, group->seats[owner].board, round & 1) + rank * call->piece;
}

static const char *loan_of(const struct call *call, int rank, enum side side)
{
	return call->group->seats[rank].loans[side].buffer;
}

static int plan(struct call *call)
{
	const struct memtug_group *group = call->group;
	uint64_t slice = slice_length(call), room = group->staging / group->size;

	if (!group->crowded)
		room = min_u64(room, max_u64(slice / PIECES, PIECE_LEAST));
	call->piece = piece_within(call, room);
	/* One more round hands out the last results, and one says that nobody reads buffers now. */
	call->steps = pieces_in(slice, call->piece) + !call_deals(call) +
		      (call->mapped && !call_is(call, MEMTUG_REDUCE));
	if (!call->offered[SIDE_SEND] || !call->offered[SIDE_RECEIVE])
		pace_begin(call);
	return 0;
}

static void give(struct call *call)
{
	const struct memtug_group *group = call->group;
	uint64_t slice = slice_length(call);

	for (int rank = 0; !call->offered[SIDE_SEND] && rank < group->size; rank++) {
		struct span span = span_of(call, slice, rank, call->step);

		if (span.length && rank != group->rank)
			call_stage(call, place_in(call, group->rank, rank, group->round),
				   call->send + span.offset, span.length);
	}
}

static void combine(const struct call *call, struct span span)
{
	const struct memtug_group *group = call->group;
	char *result = place_in(call, group->rank, group->rank, group->round + 1);
	bool wanted = call_receives(call, group->rank);
	struct fold fold = call_fold(call, result, group->size, span.length);

	for (int rank = 0; rank < group->size; rank++) {
		const char *input = rank == group->rank ? call->send :
							  loan_of(call, rank, SIDE_SEND);

		group->inputs[rank] = input ? input + span.offset :
					      place_in(call, rank, group->rank, group->round);
	}
	if (wanted)
		fold.out = call->receive +
			   (call_deals(call) ? call->step * call->piece : span.offset);
	fold_run(group->groups->kernels, &fold);
	if (call_is(call, MEMTUG_ALLREDUCE) && group->size > 1 && !call->offered[SIDE_RECEIVE])
		call_stage(call, result, fold.out, span.length);
}

static int take(struct call *call)
{
	const struct memtug_group *group = call->group;
	uint64_t slice = slice_length(call);
	struct span span = span_of(call, slice, group->rank, call->step);

	if (span.length)
		combine(call, span);
	if (!call->step || call_deals(call) || !call_receives(call, group->rank))
		return 0;
	/* Each starts with its neighbour, so that they do not all read the same board at once. */
	for (int i = 1; i < group->size; i++) {
		int rank = (group->rank + i) % group->size;
		const char *results = loan_of(call, rank, SIDE_RECEIVE);

		span = span_of(call, slice, rank, call->step - 1);
		if (span.length)
			memcpy(call->receive + span.offset,
			       results ? results + span.offset :
					 place_in(call, rank, rank, group->round),
			       span.length);
	}
	return 0;
}

const struct method method_slices = { .plan = plan, .give = give, .take = take };

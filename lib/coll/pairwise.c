// SPDX-License-Identifier: BSD-2-Clause
/*
 * Collectives that only move blocks, a piece of each at a time.
 *
 * For each piece, every node pairs once with every node, itself included. The members put what they
 * have for the partner's members in their outboxes. If the partner is another node, the leaders swap
 * all of that in one message each way. Pairs are mutual, so an all-to-all in place has given a piece
 * before it takes the one that replaces it.
 *
 * A user's reduction over nodes whose ranks interleave also runs here, as an allgather and a fold.
 */
#include <stdlib.h>

#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"

#define MAPPED_ROUND (UINT64_C(4) << 20) /* bounds what one progress call copies */
#define GATHERED_MAX (UINT64_C(4) << 20)

/* One step, as this member sees it. */
struct turn {
	int partner; /* a node */
	uint64_t offset;
	uint64_t length;
};

static bool is_personal(const struct call *call)
{
	return call_deals(call) && !call->gathered;
}

static uint64_t extent(const struct call *call)
{
	return call->gathered ? call->total : call->block;
}

static struct turn turn_of(const struct call *call)
{
	const struct memtug_group *group = call->group;
	uint64_t index = call->step / group->nodes;

	return (struct turn){
		.partner = (int)((call->step + group->nodes - group->node) % group->nodes),
		.offset = index * call->piece,
		.length = piece_length(call, index, extent(call)),
	};
}

static bool node_has_root(const struct call *call, int node)
{
	return call->group->members[call->signature.root].node == node;
}

/* How much each member that sends has for the members of @node. */
static uint64_t bundle_length(const struct call *call, const struct turn *turn, int node)
{
	if ((call_is(call, MEMTUG_GATHER) || call_is(call, MEMTUG_REDUCE)) &&
	    !node_has_root(call, node))
		return 0;
	return turn->length * (is_personal(call) ? node_size(call->group, node) : 1);
}

static uint64_t message_length(const struct call *call, const struct turn *turn, int from, int to)
{
	int senders = call_is(call, MEMTUG_SCATTER) ? node_has_root(call, from) :
						      node_size(call->group, from);

	return senders * bundle_length(call, turn, to);
}

static bool is_all_mapped(const struct call *call)
{
	const struct memtug_group *group = call->group;

	for (int rank = 0; call->mapped && rank < group->size; rank++)
		if (call_sends(call, rank) && !group->seats[rank].loans[SIDE_SEND].buffer)
			return false;
	return call->mapped;
}

static int plan_reduction(struct call *call)
{
	struct memtug_group *group = call->group;
	uint64_t room = min_u64(group->staging / group->widest, GATHERED_MAX / group->size);

	call->piece = min_u64(piece_within(call, max_u64(room, call->signature.width)),
			      call->total);
	call->lengthy = true;
	call->gathered = aligned_alloc(CACHE_LINE, align_up(call->piece * group->size, CACHE_LINE));
	if (!call->gathered)
		return group_break(group, fail(-ENOMEM, "no memory for a reduction"), group->rank);
	call->steps = pieces_in(call->total, call->piece) * group->nodes;
	return 0;
}

/*
 * Readers wait for the first piece, and each piece costs a round, which is worth a copy of about
 * 4 KiB. The sum is least at the geometric mean of that and the block.
 */
static uint64_t pipeline_piece(uint64_t block)
{
	return UINT64_C(64) << (64 - __builtin_clzll(block | 4096)) / 2;
}

static int plan(struct call *call)
{
	const struct memtug_group *group = call->group;

	if (kind_reduces(call->signature.kind))
		return plan_reduction(call);
	call->piece = group->staging / (is_personal(call) ? group->widest : 1);
	if (group->nodes > 1)
		call->piece /= group->widest;
	else if (is_all_mapped(call))
		call->piece = max_u64(call->piece,
				      MAPPED_ROUND / (call_collects(call) ? group->size : 1));
	else if (!group->crowded)
		call->piece = min_u64(call->piece, pipeline_piece(call->block));
	if (call->piece > CACHE_LINE)
		call->piece = align_down(call->piece, CACHE_LINE);
	if (!is_all_mapped(call))
		pace_begin(call);
	/* One more round says that nobody reads the inputs now. */
	call->steps = pieces_in(call->block, call->piece) * group->nodes + call->mapped;
	return 0;
}

static void give(struct call *call)
{
	const struct memtug_group *group = call->group;
	struct turn turn = turn_of(call);
	uint64_t length = bundle_length(call, &turn, turn.partner);
	char *outbox = outbox_of(group, group->seat, length);

	if (!length || call->offered[SIDE_SEND] || !call_sends(call, group->rank))
		return;
	if (!is_personal(call)) {
		if (!call_is(call, MEMTUG_GATHER) || group->rank != call->signature.root)
			call_stage(call, outbox, call->send + turn.offset, length);
		return;
	}
	for (int seat = 0; seat < node_size(group, turn.partner); seat++) {
		int rank = node_rank(group, turn.partner, seat);

		if (rank != group->rank)
			call_stage(call, outbox + seat * turn.length,
				   call->send + rank * call->block + turn.offset, turn.length);
	}
}

static void pack(const struct call *call, const struct turn *turn)
{
	const struct memtug_group *group = call->group;
	uint64_t length = bundle_length(call, turn, turn->partner);
	char *to = courier_letter(group, LETTER_OUT)->payload;

	for (int seat = 0; seat < group->local_size; seat++) {
		if (call_sends(call, group->seats[seat].rank)) {
			memcpy(to, outbox_of(group, seat, length), length);
			to += length;
		}
	}
}

static int lead(struct call *call)
{
	const struct memtug_group *group = call->group;
	struct turn turn = turn_of(call);
	uint64_t out, in;
	int err;

	if (turn.partner == group->node)
		return 0;
	out = message_length(call, &turn, group->node, turn.partner);
	in = message_length(call, &turn, turn.partner, group->node);
	if (!out && !in)
		return 0;
	if (!call->cursor)
		pack(call, &turn);
	err = leaders_swap(call, turn.partner, out, in);
	if (!err)
		memcpy(result_of(group, in), courier_letter(group, LETTER_IN)->payload, in);
	return err;
}

/* Where the piece is that a member of the partner has for this one. */
static const char *source_of(const struct call *call, const struct turn *turn, int seat)
{
	const struct memtug_group *group = call->group;
	uint64_t bundle = bundle_length(call, turn, group->node);
	uint64_t mine = is_personal(call) ? group->seat * turn->length : 0;
	const char *input;

	if (turn->partner != group->node)
		return result_of(group, message_length(call, turn, turn->partner, group->node)) +
		       (call_is(call, MEMTUG_SCATTER) ? 0 : seat * bundle) + mine;
	input = seat == group->seat ? call->send : group->seats[seat].loans[SIDE_SEND].buffer;
	if (input)
		return input + (is_personal(call) ? group->rank * call->block : 0) + turn->offset;
	return outbox_of(group, seat, bundle) + mine;
}

static char *destination_of(const struct call *call, const struct turn *turn, int rank)
{
	if (call->gathered)
		return call->gathered + rank * call->piece;
	return call->receive + (call_collects(call) ? rank * call->block : 0) + turn->offset;
}

static int take(struct call *call)
{
	const struct memtug_group *group = call->group;
	struct turn turn = turn_of(call);
	int count = node_size(group, turn.partner);

	if (!turn.length || !call_receives(call, group->rank))
		return 0;
	for (int i = 0; i < count; i++) {
		int seat = (group->seat + i) % count, rank = node_rank(group, turn.partner, seat);
		char *to = destination_of(call, &turn, rank);
		const char *from = call_sends(call, rank) ? source_of(call, &turn, seat) : to;

		if (from != to)
			memcpy(to, from, turn.length);
	}
	if (call->gathered && (call->step + 1) % group->nodes == 0) {
		for (int rank = 0; rank < group->size; rank++)
			group->inputs[rank] = destination_of(call, &turn, rank);
		fold_wanted(call, group->size, turn.offset, turn.length);
	}
	return 0;
}

const struct method method_exchange = { plan, give, lead, take };

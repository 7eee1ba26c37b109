// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reductions and broadcasts in which one member handles a whole piece: every member for itself, or
 * the leader of a tree for all. That takes one round a piece, so it suits short buffers. It also
 * serves any length across nodes, where everything passes through the leaders anyway.
 */
#include "coll/task.h"

/* The part of the @length bytes at @offset of the total that this member receives. */
struct share {
	uint64_t skip;
	uint64_t length;
	char *to;
};

static force_inline struct share share_of(const struct call *call, uint64_t offset, uint64_t length)
{
	uint64_t first = call_deals(call) ? call->group->rank * call->block : 0;
	uint64_t start = max_u64(offset, first),
		 end = min_u64(offset + length, first + call->block);

	if (end <= start || !call_receives(call, call->group->rank))
		return (struct share){ 0 };
	return (struct share){ start - offset, end - start, call->receive + (start - first) };
}

void fold_wanted(const struct call *call, unsigned int inputs, uint64_t offset, uint64_t length)
{
	struct share share = share_of(call, offset, length);
	struct fold fold = call_fold(call, share.to, inputs, share.length);

	for (unsigned int i = 0; share.skip && i < inputs; i++)
		call->group->inputs[i] += share.skip;
	if (share.length)
		fold_run(call->group->groups->kernels, &fold);
}

static force_inline void list_outboxes(const struct memtug_group *group, uint64_t length)
{
	for (int seat = 0; seat < group->local_size; seat++)
		group->inputs[seat] = outbox_of(group, seat, length);
}

static const char *root_outbox(const struct call *call, uint64_t length)
{
	return outbox_of(call->group, call->group->members[call->signature.root].seat, length);
}

void whole_collect(const struct call *call, void *out, enum memtug_type to)
{
	const struct memtug_group *group = call->group;
	uint64_t length = piece_length(call, call->step, call->total);
	struct fold fold;

	if (!length)
		return;
	if (call_is(call, MEMTUG_BROADCAST)) {
		if (group->members[call->signature.root].node == group->node)
			memcpy(out, root_outbox(call, length), length);
		return;
	}
	list_outboxes(group, length);
	fold = call_fold(call, out, group->local_size, length);
	fold.to = to;
	fold_run(group->groups->kernels, &fold);
}

static int plan(struct call *call)
{
	/* Between nodes, 16-bit floats take twice the room. */
	uint64_t room = call->group->staging >> type_is_short_float(call->signature.type);

	call->piece = call->total <= room ? call->total : piece_within(call, room);
	call->steps = pieces_in(call->total, call->piece);
	return 0;
}

static void give(struct call *call)
{
	const struct memtug_group *group = call->group;
	uint64_t length = piece_length(call, call->step, call->total);

	if (call_sends(call, group->rank))
		memcpy(outbox_of(group, group->seat, length), call->send + call->step * call->piece,
		       length);
}

static int lead(struct call *call)
{
	uint64_t length = piece_length(call, call->step, call->total);

	if (call->group->nodes > 1)
		return leaders_relay(call);
	whole_collect(call, result_of(call->group, length), call->signature.type);
	return 0;
}

static int take(struct call *call)
{
	const struct memtug_group *group = call->group;
	uint64_t length = piece_length(call, call->step, call->total);
	uint64_t offset = call->step * call->piece;
	struct share share;

	if (!group->tree && !call_is(call, MEMTUG_BROADCAST)) {
		list_outboxes(group, length);
		/* The others' reading may have taken this member's own outbox out of its cache. */
		group->inputs[group->seat] = call->send + offset;
		fold_wanted(call, group->local_size, offset, length);
		return 0;
	}
	share = share_of(call, offset, length);
	if (share.length)
		memcpy(share.to,
		       (group->tree ? result_of(group, length) : root_outbox(call, length)) +
			       share.skip,
		       share.length);
	return 0;
}

const struct method method_whole = { plan, give, lead, take };

static int plan_nothing(struct call *call)
{
	call->piece = 0;
	call->steps = 1;
	return 0;
}

const struct method method_agree = { .plan = plan_nothing, .lead = lead };

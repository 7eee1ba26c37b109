// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the leaders of nodes send each other in the middle of a round.
 *
 * Reductions and broadcasts go up and down a binomial tree. A subtree is a run of consecutive nodes,
 * and children are taken in order, so the operands keep theirs. The result is made once, at the top.
 * Every letter starts with the signature, and every collective with one trip through this tree, so
 * members that disagree still meet.
 */
#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"

static int post(struct call *call, int node, enum letter_box box, uint64_t length)
{
	struct memtug_group *group = call->group;
	struct letter *letter = courier_letter(group, box);

	letter->signature = call->signature;
	return courier_send(group, node_rank(group, node, 0), letter, sizeof(*letter) + length);
}

static int expect(struct call *call, int node)
{
	struct memtug_group *group = call->group;

	return courier_receive(group, node_rank(group, node, 0), courier_letter(group, LETTER_IN),
			       sizeof(struct letter) + group->staging);
}

static int open_letter(struct call *call, int node, uint64_t length)
{
	struct memtug_group *group = call->group;
	const struct letter *letter = courier_letter(group, LETTER_IN);
	int rank = node_rank(group, node, 0);

	if (courier_received(group->courier) >= sizeof(*letter) &&
	    memcmp(&letter->signature, &call->signature, sizeof(call->signature)))
		return group_disagree(group, rank, &letter->signature, &call->signature);
	return courier_check_length(group, rank, sizeof(*letter) + length);
}

/* The receive comes first, so that the other leader cannot finish and go before it is posted. */
static int ask(struct call *call, int node, uint64_t length)
{
	int err = expect(call, node);

	return err ? err : post(call, node, LETTER_OUT, length);
}

int leaders_swap(struct call *call, int node, uint64_t out, uint64_t in)
{
	int err = call->cursor ? 0 : ask(call, node, out);

	call->cursor = 1;
	if (!err)
		err = courier_poll(call->group);
	return err ? err : open_letter(call, node, in);
}

/* What is passed up the tree. 16-bit floats are rounded only at its top. */
static enum memtug_type partial_type(const struct call *call)
{
	if (type_is_short_float(call->signature.type) && call->signature.reduction != MEMTUG_USER)
		return MEMTUG_FLOAT;
	return call->signature.type;
}

static bool has_root_beneath(const struct call *call, int node)
{
	int root = call->group->members[call->signature.root].node;

	return root >= node && root < binomial_end(node, call->group->nodes);
}

static uint64_t length_from(const struct call *call, int node)
{
	uint64_t length = piece_length(call, call->step, call->total);

	if (call_is(call, MEMTUG_BROADCAST))
		return has_root_beneath(call, node) ? length : 0;
	return partial_type(call) == call->signature.type ? length : 2 * length;
}

static uint64_t length_to(const struct call *call, int node)
{
	if (call_is(call, MEMTUG_BROADCAST) ?
		    has_root_beneath(call, node) :
		    call_is(call, MEMTUG_REDUCE) && !has_root_beneath(call, node))
		return 0;
	return piece_length(call, call->step, call->total);
}

/* Folds the outgoing letter, and with two @inputs the incoming one, into the outgoing one. */
static void fold_letters(const struct call *call, unsigned int inputs, enum memtug_type to)
{
	const struct memtug_group *group = call->group;
	char *out = courier_letter(group, LETTER_OUT)->payload;
	struct fold fold = call_fold(call, out, inputs,
				     piece_length(call, call->step, call->total));

	group->inputs[0] = out;
	group->inputs[1] = courier_letter(group, LETTER_IN)->payload;
	fold.from = partial_type(call);
	fold.to = to;
	fold_run(group->groups->kernels, &fold);
}

static int hear_child(struct call *call, int child)
{
	const struct memtug_group *group = call->group;
	uint64_t length = length_from(call, child);
	int err = open_letter(call, child, length);

	if (err || !length)
		return err;
	if (call_is(call, MEMTUG_BROADCAST))
		memcpy(courier_letter(group, LETTER_OUT)->payload,
		       courier_letter(group, LETTER_IN)->payload, length);
	else
		fold_letters(call, 2, partial_type(call));
	return 0;
}

static int turn_round(struct call *call)
{
	int node = call->group->node;

	if (node)
		return ask(call, binomial_parent(node), length_from(call, node));
	if (call->piece && !call_is(call, MEMTUG_BROADCAST) &&
	    partial_type(call) != call->signature.type)
		fold_letters(call, 1, call->signature.type);
	return 0;
}

static int tell_children(struct call *call, int children)
{
	const struct memtug_group *group = call->group;
	uint64_t length = piece_length(call, call->step, call->total);
	enum letter_box box = group->node && length_to(call, group->node) ? LETTER_IN : LETTER_OUT;
	int err = 0;

	if (group->node)
		err = open_letter(call, binomial_parent(group->node), length_to(call, group->node));
	/* The last has the most beneath it. */
	while (!err && children--) {
		int child = binomial_child(group->node, children);

		err = post(call, child, box, length_to(call, child));
	}
	if (!err)
		memcpy(result_of(group, length), courier_letter(group, box)->payload, length);
	return err;
}

/* Each hop starts when the messages of the one before have ended. */
static int hop(struct call *call, int index, int children)
{
	const struct memtug_group *group = call->group;
	int err = 0;

	if (index > children)
		return tell_children(call, children);
	if (index)
		err = hear_child(call, binomial_child(group->node, index - 1));
	else
		whole_collect(call, courier_letter(group, LETTER_OUT)->payload, partial_type(call));
	if (err)
		return err;
	return index < children ? expect(call, binomial_child(group->node, index)) :
				  turn_round(call);
}

int leaders_relay(struct call *call)
{
	int children = binomial_children(call->group->node, call->group->nodes);

	for (;;) {
		int err = courier_poll(call->group);

		if (err || call->cursor > children + 1)
			return err;
		err = hop(call, call->cursor++, children);
		if (err)
			return err;
	}
}

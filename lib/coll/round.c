// SPDX-License-Identifier: BSD-2-Clause
/*
 * One round of a collective: the flag protocol that board.h describes.
 *
 * Cost rule: a round on one node takes no lock, fence, atomic read-modify-write, allocation or
 * system call, once the members are busy enough not to sleep.
 */
#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"
#include "coll/flag.h"

/* A reduction of up to this much from all members together is not worth dividing among them. */
#define WHOLE_MAX (UINT64_C(8) << 10)

static force_inline int look_at(struct call *call, int seat, const struct board_flag *flag)
{
	struct memtug_group *group = call->group;
	uint64_t wanted = group->round, round = poll_flag(flag, wanted, call->polls);
	int rank = group->seats[seat].rank;

	if (round == wanted)
		return 0;
	if (likely(round < wanted))
		return -EINPROGRESS;
	return group_break(group, fail(-EPROTO, "member %d has raised a flag too early", rank),
			   rank);
}

static force_inline int gather(struct call *call)
{
	struct memtug_group *group = call->group;

	for (; call->cursor < group->awaited_count; call->cursor++) {
		int seat = group->awaited[call->cursor];
		const struct board_flag *flag = &group->seats[seat].board->raised[group->round & 1];
		struct signature theirs;
		int err = look_at(call, seat, flag);

		if (err)
			return err;
		read_once(&theirs, sizeof(theirs), &flag->signature, sizeof(theirs));
		if (unlikely(memcmp(&theirs, &call->signature, sizeof(theirs))))
			return group_disagree(group, group->seats[seat].rank, &theirs,
					      &call->signature);
	}
	return 0;
}

static force_inline void enter(struct call *call, enum phase phase)
{
	call->phase = phase;
	call->cursor = 0;
}

static void release_children(struct call *call)
{
	struct memtug_group *group = call->group;

	atomic_store_explicit(&group->board->release.round, group->round, memory_order_release);
	nudge_awaited(group);
	enter(call, PHASE_TAKE);
}

static int await_release(struct call *call)
{
	struct memtug_group *group = call->group;
	int parent = group->seats[group->seat].parent;
	const struct board_flag *flag = &group->seats[parent].board->release;
	int err = look_at(call, parent, flag);

	if (!err)
		read_once(group->board->release.payload, FLAG_PAYLOAD, flag->payload, FLAG_PAYLOAD);
	return err;
}

/* From a member's own flag until it knows that all have raised theirs. */
static noinline int meet_by_tree(struct call *call)
{
	struct memtug_group *group = call->group;
	int err = 0;

	if (call->phase == PHASE_GATHER) {
		err = gather(call);
		if (!err && !group->seat)
			err = group_read_dooms(group);
		if (err)
			return err;
		enter(call, group->seat ? PHASE_RELEASE : PHASE_LEAD);
		if (group->seat) {
			raise_flag(group, call->signature);
			nudge(group, group->seats[group->seat].parent);
		}
	}
	if (call->phase == PHASE_RELEASE)
		err = await_release(call);
	else if (call->method->lead)
		err = call->method->lead(call);
	if (!err)
		release_children(call);
	return err;
}

/* A member that has given up leaves its flag raised, so the flags alone do not make a round. */
static force_inline int meet_directly(struct call *call)
{
	int err = gather(call);

	if (err)
		return err;
	claim_next_flag(call->group);
	err = group_read_dooms(call->group);
	if (!err)
		enter(call, PHASE_TAKE);
	return err;
}

static int use(struct call *call, const struct method *method, const struct method *then)
{
	call->method = method;
	call->then = then;
	call->step = 0;
	return method->plan(call);
}

static int choose_for_nodes(struct call *call)
{
	/* Combining each node's members first would change the order of the operands. */
	bool reorders = call->signature.reduction == MEMTUG_USER && call->group->interleaved;

	if (call_is(call, MEMTUG_BROADCAST) || (kind_reduces(call->signature.kind) && !reorders))
		return use(call, &method_whole, NULL);
	return use(call, &method_agree, &method_exchange);
}

static force_inline int choose(struct call *call)
{
	const struct memtug_group *group = call->group;
	const struct method *method = &method_exchange;

	if (!call->block)
		return use(call, &method_agree, NULL);
	if (group->nodes > 1)
		return choose_for_nodes(call);
	if (kind_reduces(call->signature.kind)) {
		if (call->total <= FLAG_PAYLOAD || call->total <= WHOLE_MAX / group->size ||
		    call->signature.width > group->staging / group->size)
			return use(call, &method_whole, NULL);
		method = &method_slices;
	} else if (call_is(call, MEMTUG_BROADCAST) && call->total <= FLAG_PAYLOAD) {
		return use(call, &method_whole, NULL);
	}
	if (call->total >= group->map_threshold && group->size > 1)
		return use(call, &method_offer, method);
	return use(call, method, NULL);
}

static force_inline int give(struct call *call)
{
	struct memtug_group *group = call->group;
	int err = 0;

	if (unlikely(group->doom.number <= group->ended + 1))
		return group_error(group);
	if (call->phase == PHASE_NEW)
		err = choose(call);
	if (err)
		return err;
	open_round(group);
	if (call->method->give)
		call->method->give(call);
	if (!group->tree) {
		raise_flag(group, call->signature);
		nudge_awaited(group);
	}
	enter(call, PHASE_GATHER);
	return 0;
}

static force_inline int take(struct call *call)
{
	int err = call->method->take ? call->method->take(call) : 0;

	if (!err && call->mapped)
		err = offers_check(call);
	if (err)
		return err;
	call->deadline = 0;
	enter(call, PHASE_GIVE);
	if (++call->step < call->steps)
		return CALL_MORE;
	if (!call->then)
		return 0;
	err = use(call, call->then, NULL);
	return err ? err : CALL_MORE;
}

int call_step(struct call *call)
{
	int err = call->phase <= PHASE_GIVE ? give(call) : 0;

	if (!err && call->phase != PHASE_TAKE)
		err = call->group->tree ? meet_by_tree(call) : meet_directly(call);
	return err ? err : take(call);
}

void call_skip_give(struct call *call)
{
	choose(call);
	enter(call, PHASE_GATHER);
}

int call_laggard(const struct call *call)
{
	const struct memtug_group *group = call->group;

	switch (call->phase) {
	case PHASE_GATHER:
		return group->seats[group->awaited[call->cursor]].rank;
	case PHASE_LEAD:
		return courier_laggard(group->courier);
	case PHASE_RELEASE:
		return group->seats[group->seats[group->seat].parent].rank;
	default:
		return group->seats[call->cursor].rank;
	}
}

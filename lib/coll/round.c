// SPDX-License-Identifier: BSD-2-Clause
/*
 * One round of a collective: copy in, set the arrival flag, wait for the others, copy out.
 *
 * Cost rule: a round on one node takes no lock, fence, atomic read-modify-write, allocation or
 * system call, once the members are busy enough not to sleep.
 */
#include "coll/staging.h"
#include "coll/p2p.h"
#include "coll/abort.h"
#include "coll/flag.h"

static force_inline int round_poll_flag(struct coll_task *task, int local_rank,
					const struct ctrl_flag *flag)
{
	struct memtug_group *group = task->group;
	uint64_t wanted = group->round, round = flag_poll(group, flag, wanted, task->may_spin);
	int rank = group->locals[local_rank].rank;

	if (round == wanted)
		return 0;
	if (likely(round < wanted))
		return -EINPROGRESS;
	return group_abort(group, fail(-EPROTO, "member %d has set a flag too early", rank), rank);
}

static force_inline int round_await_arrival(struct coll_task *task, int local_rank)
{
	struct memtug_group *group = task->group;
	const struct ctrl_flag *flag = arrival_flag(group, group->locals[local_rank].ctrl);
	struct signature theirs;
	int err = round_poll_flag(task, local_rank, flag);

	if (err)
		return err;
	read_once(&theirs, sizeof(theirs), &flag->signature, sizeof(theirs));
	if (unlikely(memcmp(&theirs, &task->signature, sizeof(theirs))))
		return group_abort_mismatch(group, group->locals[local_rank].rank, &theirs,
					    &task->signature);
	return 0;
}

static force_inline int round_fan_in(struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	for (; task->cursor < group->awaited_count; task->cursor++) {
		int err = round_await_arrival(task, group->awaited[task->cursor]);

		if (err)
			return err;
	}
	return 0;
}

static force_inline void task_set_phase(struct coll_task *task, enum round_phase phase)
{
	task->phase = phase;
	task->cursor = 0;
}

static void round_fan_out(struct coll_task *task)
{
	struct memtug_group *group = task->group;

	atomic_store_explicit(&group->ctrl->release.round, group->round, memory_order_release);
	wake_awaited(group);
	task_set_phase(task, PHASE_COPY_OUT);
}

static int round_await_release(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	int parent = group->locals[group->local_rank].parent;
	const struct ctrl_flag *flag = &group->locals[parent].ctrl->release;
	int err = round_poll_flag(task, parent, flag);

	if (!err)
		read_once(group->ctrl->release.payload, FLAG_PAYLOAD, flag->payload, FLAG_PAYLOAD);
	/* A parent that wrongly takes this round for an eager one never releases it, so compare. */
	if (err == -EINPROGRESS && group->eager && !task->may_spin)
		return round_await_arrival(task, parent) ?: -EINPROGRESS;
	return err;
}

/* Fan-in, the leader's work, and fan-out. Returns 0 once all members have arrived. */
static noinline int round_sync_tree(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	int err = 0;

	if (task->phase == PHASE_FAN_IN) {
		err = round_fan_in(task);
		if (!err && !group->local_rank)
			err = group_poll_aborts(group);
		if (err)
			return err;
		task_set_phase(task, group->local_rank ? PHASE_FAN_OUT : PHASE_LEAD);
		if (group->local_rank) {
			flag_set(group, task->signature);
			wake_member(group, group->locals[group->local_rank].parent);
		}
	}
	if (task->phase == PHASE_FAN_OUT)
		err = round_await_release(task);
	else if (task->algorithm->lead)
		err = task->algorithm->lead(task);
	if (!err)
		round_fan_out(task);
	return err;
}

/* A member that has aborted leaves its flag set, so the flags alone do not complete a round. */
static force_inline int round_sync_flat(struct coll_task *task)
{
	int err = round_fan_in(task);

	if (err)
		return err;
	flag_prefetch_next(task->group);
	err = group_poll_aborts(task->group);
	if (!err)
		task_set_phase(task, PHASE_COPY_OUT);
	return err;
}

static noinline int round_sync_eager(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	int err;

	for (; task_receives(task, group->rank) && task->cursor < group->size; task->cursor++) {
		if (task->cursor == group->rank || !task_reads(task, group->rank, task->cursor))
			continue;
		err = round_await_arrival(task, task->cursor);
		if (err)
			return err;
	}
	err = group_poll_aborts(group);
	if (err)
		return err;
	round_end_eager(group, task->signature);
	task_set_phase(task, PHASE_COPY_OUT);
	return 0;
}

/*
 * Waits until all have arrived a period before the next round, and compares their signatures of then.
 * They cannot reuse those flags before this member has arrived at the next round.
 */
static noinline int round_await_laggards(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	uint64_t wanted = group->reached + EAGER_PERIOD, index = wanted & group->flag_mask;
	const struct signature *ours = &group->ctrl->arrival[index].signature;

	for (task->cursor = 0; task->cursor < group->size; task->cursor++) {
		const struct ctrl_flag *flag = &group->locals[task->cursor].ctrl->arrival[index];
		struct signature theirs;

		if (flag_poll(group, flag, wanted, task->may_spin) < wanted)
			return -EINPROGRESS;
		read_once(&theirs, sizeof(theirs), &flag->signature, sizeof(theirs));
		if (memcmp(&theirs, ours, sizeof(theirs)))
			return group_abort_mismatch(group, task->cursor, &theirs, ours);
	}
	group->reached = wanted;
	return 0;
}

/* A member that awaits this flag only because it disagrees finds it when its sleep times out. */
static noinline void wake_receivers(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	bool checked_later = group->round - group->reached == EAGER_PERIOD;
	bool sends = task_sends(task, group->rank);

	for (int rank = 0; (sends || checked_later) && rank < group->size; rank++)
		if (checked_later || task_reads(task, rank, group->rank))
			wake_member(group, rank);
}

static force_inline int round_copy_in(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	int err = 0;

	if (unlikely(group->abort_number <= group->ended + 1))
		return group_error(group);
	if (task->phase == PHASE_NEW)
		err = task_select_algorithm(task);
	if (!err && task->eager && laggards_check_is_due(group))
		err = round_await_laggards(task);
	if (err)
		return err;
	round_begin(group);
	staging_advance(task);
	if (!(task->may_map && zcopy_export(task)) && task->algorithm->copy_in)
		task->algorithm->copy_in(task);
	if (task->eager) {
		flag_set(group, task->signature);
		wake_receivers(task);
	} else if (!group->tree) {
		flag_set(group, task->signature);
		wake_awaited(group);
	}
	task_set_phase(task, task->eager ? PHASE_AWAIT_SENDERS : PHASE_FAN_IN);
	return 0;
}

static force_inline int round_sync(struct coll_task *task)
{
	if (task->eager)
		return round_sync_eager(task);
	return task->group->tree ? round_sync_tree(task) : round_sync_flat(task);
}

static force_inline int round_copy_out(struct coll_task *task)
{
	int err;

	if (task->may_map && zcopy_anybody_exported(task->group))
		task_set_algorithm(task, &coll_zcopy_setup, task->algorithm);
	task->may_map = false;
	err = task->algorithm->copy_out ? task->algorithm->copy_out(task) : 0;
	if (!err && task->mapped)
		err = zcopy_check(task);
	if (err)
		return err;
	task->deadline = 0;
	task_set_phase(task, PHASE_COPY_IN);
	if (++task->step < task->steps)
		return TASK_MORE;
	if (!task->next_algorithm)
		return 0;
	err = task_set_algorithm(task, task->next_algorithm, NULL);
	return err ? err : TASK_MORE;
}

int task_step(struct coll_task *task)
{
	int err = task->phase <= PHASE_COPY_IN ? round_copy_in(task) : 0;

	if (!err && task->phase != PHASE_COPY_OUT)
		err = round_sync(task);
	return err ? err : round_copy_out(task);
}

void task_skip_copy_in(struct coll_task *task)
{
	task_select_algorithm(task);
	task_set_phase(task, task->eager ? PHASE_AWAIT_SENDERS : PHASE_FAN_IN);
}

int task_awaited_rank(const struct coll_task *task)
{
	const struct memtug_group *group = task->group;

	switch (task->phase) {
	case PHASE_FAN_IN:
		return group->locals[group->awaited[task->cursor]].rank;
	case PHASE_LEAD:
		return p2p_awaited_rank(group->p2p);
	case PHASE_FAN_OUT:
		return group->locals[group->locals[group->local_rank].parent].rank;
	default:
		return group->locals[task->cursor].rank;
	}
}

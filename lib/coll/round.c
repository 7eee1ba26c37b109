// SPDX-License-Identifier: BSD-2-Clause
/*
 * One round of a collective: copy in, set the arrival flag, wait for the others, copy out. The
 * first round also selects the algorithm.
 *
 * Cost rule: a round on one node takes no lock, fence, atomic read-modify-write, allocation or
 * system call, once the members are busy enough not to sleep.
 */
#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"
#include "coll/flag.h"

/* A reduction of up to this much from all members together is not worth dividing among them. */
#define REDUCE_FLAT_MAX (UINT64_C(8) << 10)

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

static force_inline int round_fan_in(struct coll_task *task)
{
	struct memtug_group *group = task->group;

	for (; task->cursor < group->awaited_count; task->cursor++) {
		int local_rank = group->awaited[task->cursor];
		const struct ctrl_flag *flag =
			&group->locals[local_rank].ctrl->arrival[group->round & 1];
		struct signature theirs;
		int err = round_poll_flag(task, local_rank, flag);

		if (err)
			return err;
		read_once(&theirs, sizeof(theirs), &flag->signature, sizeof(theirs));
		if (unlikely(memcmp(&theirs, &task->signature, sizeof(theirs))))
			return group_abort_mismatch(group, group->locals[local_rank].rank, &theirs,
						    &task->signature);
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

static int task_set_algorithm(struct coll_task *task, const struct coll_algorithm *algorithm,
			      const struct coll_algorithm *next_algorithm)
{
	task->algorithm = algorithm;
	task->next_algorithm = next_algorithm;
	task->step = 0;
	return algorithm->plan(task);
}

static int select_inter_node(struct coll_task *task)
{
	/* Combining each node's members first would change the order of the operands. */
	bool reorders = task->signature.reduction == MEMTUG_USER && task->group->interleaved;

	if (task_is(task, MEMTUG_BROADCAST) || (kind_reduces(task->signature.kind) && !reorders))
		return task_set_algorithm(task, &coll_reduce_flat, NULL);
	return task_set_algorithm(task, &coll_sync, &coll_pairwise);
}

static force_inline int task_select_algorithm(struct coll_task *task)
{
	const struct memtug_group *group = task->group;
	const struct coll_algorithm *algorithm = &coll_pairwise;

	if (!task->block)
		return task_set_algorithm(task, &coll_sync, NULL);
	if (group->nodes > 1)
		return select_inter_node(task);
	if (kind_reduces(task->signature.kind)) {
		if (task->total <= FLAG_PAYLOAD || task->total <= REDUCE_FLAT_MAX / group->size ||
		    task->signature.width > group->staging_size / group->size)
			return task_set_algorithm(task, &coll_reduce_flat, NULL);
		algorithm = &coll_reduce_sliced;
	} else if (task_is(task, MEMTUG_BROADCAST) && task->total <= FLAG_PAYLOAD) {
		return task_set_algorithm(task, &coll_reduce_flat, NULL);
	}
	if (task->total >= group->map_threshold && group->size > 1)
		return task_set_algorithm(task, &coll_zcopy_setup, algorithm);
	return task_set_algorithm(task, algorithm, NULL);
}

static force_inline int round_copy_in(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	int err = 0;

	if (unlikely(group->abort_number <= group->ended + 1))
		return group_error(group);
	if (task->phase == PHASE_NEW)
		err = task_select_algorithm(task);
	if (err)
		return err;
	round_begin(group);
	if (task->algorithm->copy_in)
		task->algorithm->copy_in(task);
	if (!group->tree) {
		flag_set(group, task->signature);
		wake_awaited(group);
	}
	task_set_phase(task, PHASE_FAN_IN);
	return 0;
}

static force_inline int round_copy_out(struct coll_task *task)
{
	int err = task->algorithm->copy_out ? task->algorithm->copy_out(task) : 0;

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
		err = task->group->tree ? round_sync_tree(task) : round_sync_flat(task);
	return err ? err : round_copy_out(task);
}

void task_skip_copy_in(struct coll_task *task)
{
	task_select_algorithm(task);
	task_set_phase(task, PHASE_FAN_IN);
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

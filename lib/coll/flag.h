/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Setting and polling the arrival flags in control blocks, and waking members that sleep on them.
 */
#ifndef COLL_FLAG_H
#define COLL_FLAG_H

#include "coll/task.h"
#include "link/sleep.h"
#include "util/hash.h"

static force_inline void round_begin(struct memtug_group *group)
{
	group->round++;
	if (unlikely(group->endpoint->host.sleep.state))
		sleep_count_traffic(&group->endpoint->host, 1);
}

static force_inline void wake_member(const struct memtug_group *group, int local_rank)
{
	if (likely(group->locals[local_rank].link))
		link_notify(group->locals[local_rank].link, SLEEP_WATCHING);
}

static force_inline void wake_awaited(const struct memtug_group *group)
{
	for (int i = 0; i < group->awaited_count; i++)
		wake_member(group, group->awaited[i]);
}

static force_inline void flag_set(const struct memtug_group *group, struct signature signature)
{
	struct ctrl_flag *flag = arrival_flag(group, group->ctrl);

	flag->signature = signature;
	atomic_store_explicit(&flag->round, group->round, memory_order_release);
}

/* Returns the flag's round, once that has reached @wanted or after one burst of polls. */
static force_inline uint64_t flag_poll(const struct memtug_group *group,
				       const struct ctrl_flag *flag, uint64_t wanted, bool may_spin)
{
	uint64_t round = atomic_load_explicit(&flag->round, memory_order_acquire);
	unsigned int polls;

	if (round >= wanted || !may_spin)
		return round;
	polls = spin_polls(&group->endpoint->host.spin, SPIN_PAUSED_LOAD);
	while (round < wanted && polls--) {
		cpu_relax();
		round = atomic_load_explicit(&flag->round, memory_order_acquire);
	}
	return round;
}

/* Takes the next round's flag back from its readers now, off the critical path of that round. */
static force_inline void flag_prefetch_next(const struct memtug_group *group)
{
	prefetch_to_write(&group->ctrl->arrival[(group->round + 1) & group->flag_mask]);
}

/* For a task that has been planned. */
static force_inline bool task_is_eager(const struct coll_task *task)
{
	return task_in(task, KINDS_ROOTED | KINDS_SCANNING) && task->group->eager &&
	       task->staged <= EAGER_MAX && task->steps == 1 && !task->may_map;
}

/* Whether member @reader needs the data of another, @sender. */
static force_inline bool task_reads(const struct coll_task *task, int reader, int sender)
{
	return task_receives(task, reader) && task_sends(task, sender) &&
	       (!task_in(task, KINDS_SCANNING) || sender < reader);
}

/* Whether the next round, if it is eager, must first make sure that no member is too far behind. */
static force_inline bool laggards_check_is_due(const struct memtug_group *group)
{
	return group->round + 1 - group->reached >= UINT64_C(2) * EAGER_PERIOD;
}

static force_inline void round_end_eager(struct memtug_group *group, struct signature signature)
{
	uint64_t rest = (uint64_t)signature.root << 40 | (uint64_t)signature.width << 24 |
			signature.kind << 16 | signature.type << 8 | signature.reduction;

	group->history = (uint32_t)hash_mix(hash_mix(group->history, signature.count), rest);
	group->eager_rounds++;
	/* Not the next flag, for which a reader may be polling already. */
	prefetch_to_write(&group->ctrl->arrival[(group->round + 4) & group->flag_mask]);
}

#endif

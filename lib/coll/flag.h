/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of the flag protocol that board.h describes. */
#ifndef COLL_FLAG_H
#define COLL_FLAG_H

#include "coll/comm.h"
#include "link/sleep.h"

static force_inline void open_round(struct memtug_group *group)
{
	group->round++;
	if (unlikely(group->endpoint->host.sleep.state))
		sleep_count_traffic(&group->endpoint->host, 1);
}

static force_inline void nudge(const struct memtug_group *group, int seat)
{
	if (likely(group->seats[seat].link))
		link_notify(group->seats[seat].link, SLEEP_WATCHING);
}

static force_inline void nudge_awaited(const struct memtug_group *group)
{
	for (int i = 0; i < group->awaited_count; i++)
		nudge(group, group->awaited[i]);
}

static force_inline void raise_flag(const struct memtug_group *group, struct signature signature)
{
	struct board_flag *flag = &group->board->raised[group->round & 1];

	flag->signature = signature;
	atomic_store_explicit(&flag->round, group->round, memory_order_release);
}

/* Returns the flag's round, once that has reached @wanted or after @polls more looks. */
static force_inline uint64_t poll_flag(const struct board_flag *flag, uint64_t wanted, int polls)
{
	uint64_t round;

	while ((round = atomic_load_explicit(&flag->round, memory_order_acquire)) < wanted &&
	       polls--)
		cpu_relax();
	return round;
}

/*
 * Stores what the flag holds already. That takes its line back from the readers while this member is
 * busy with other things, and not when it next has something to say.
 */
static force_inline void claim_next_flag(const struct memtug_group *group)
{
	atomic_store_explicit(&group->board->raised[(group->round + 1) & 1].round, group->round - 1,
			      memory_order_release);
}

#endif

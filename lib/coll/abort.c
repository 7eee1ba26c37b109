// SPDX-License-Identifier: BSD-2-Clause
/* Breaking a group, and learning that another member has. */
#include <stdio.h>

#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"
#include "link/sleep.h"

#define DOOM_ERROR_MASK ((1u << DOOM_ERROR_BITS) - 1)

/* Null for an error that is a member's own affair. */
static const char *shared_reason(int err)
{
	switch (err) {
	case -ECONNRESET:
		return "has died, closed its endpoint or been cut off";
	case -ETIME:
		return "has kept another member waiting for too long";
	case -EBADE:
		return "disagrees with another member on the collective";
	case -EPROTO:
		return "has written something that makes no sense";
	case -ECONNABORTED:
		return "has left the group, or had an error of its own";
	default:
		return NULL;
	}
}

struct doom group_public_doom(const struct memtug_group *group)
{
	struct doom doom = group->doom;

	if (!shared_reason(doom.error))
		doom.error = -ECONNABORTED;
	return doom;
}

static void publish(struct memtug_group *group)
{
	struct doom doom = group_public_doom(group);

	atomic_store_explicit(&group->board->culprit, doom.culprit, memory_order_relaxed);
	atomic_store(&group->board->doom, doom.number << DOOM_ERROR_BITS | (uint32_t)-doom.error);
	/* The user is about to get back a buffer that others may be reading. They look here after. */
	atomic_thread_fence(memory_order_seq_cst);
	for (int seat = 0; seat < group->local_size; seat++)
		if (group->seats[seat].link)
			link_notify(group->seats[seat].link, SLEEP_WATCHING);
}

/* A leader passes on even what it hears from another, which may die before it has told all. */
int group_doom(struct memtug_group *group, uint64_t number, int err, int culprit)
{
	if (number >= group->doom.number)
		return group_error(group);
	group->doom = (struct doom){ group->id, number, err, culprit };
	snprintf(group->reason, sizeof(group->reason), "%s", memtug_last_error());
	if (group->board)
		publish(group);
	if (group->nodes > 1 && !group->seat)
		courier_spread_doom(group);
	return group_error(group);
}

int group_lose(struct memtug_group *group, int rank, int err)
{
	error_set(0, "member %d has failed: %s", rank, memtug_last_error());
	return group_break(group, err == -EPROTO ? err : -ECONNRESET, rank);
}

int group_disagree(struct memtug_group *group, int rank, const struct signature *theirs,
		   const struct signature *ours)
{
	char their_text[SIGNATURE_TEXT_MAX], our_text[SIGNATURE_TEXT_MAX];

	signature_describe(theirs, their_text);
	signature_describe(ours, our_text);
	error_set(0, "member %d is in %s, but member %d in %s", rank, their_text, group->rank,
		  our_text);
	return group_break(group, -EBADE, rank);
}

int group_adopt(struct memtug_group *group, const struct doom *doom)
{
	int err = shared_reason(doom->error) ? doom->error : -EPROTO;
	int culprit = doom->culprit >= 0 && doom->culprit < group->size ? doom->culprit : -1;

	error_set(0, "member %d %s", culprit, shared_reason(err));
	return group_doom(group, max_u64(doom->number, 1), err, culprit);
}

static noinline int adopt_board(struct memtug_group *group, const struct board *board,
				uint64_t word)
{
	struct doom doom = {
		.number = word >> DOOM_ERROR_BITS,
		.error = -(int32_t)(word & DOOM_ERROR_MASK),
		.culprit = atomic_load_explicit(&board->culprit, memory_order_relaxed),
	};

	return group_adopt(group, &doom);
}

int group_read_dooms(struct memtug_group *group)
{
	uint64_t number = group->ended + 1;

	if (unlikely(group->doom.number <= number))
		return group_error(group);
	for (int seat = 0; seat < group->local_size; seat++) {
		const struct board *board = group->seats[seat].board;
		uint64_t word = atomic_load_explicit(&board->doom, memory_order_acquire);

		if (unlikely(word) && word >> DOOM_ERROR_BITS <= number)
			return adopt_board(group, board, word);
	}
	return 0;
}

int group_check(struct memtug_group *group)
{
	int err = group_read_dooms(group);

	for (int i = 0; !err && i < group->local_size; i++) {
		const struct seat *seat = &group->seats[i];

		if (!seat->link && i != group->seat &&
		    atomic_load(&seat->board->finished) != group->ended + 1)
			err = group_break(group,
					  fail(-ECONNRESET, "member %d %s", seat->rank,
					       shared_reason(-ECONNRESET)),
					  seat->rank);
	}
	return err;
}

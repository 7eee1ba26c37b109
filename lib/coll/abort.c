// SPDX-License-Identifier: BSD-2-Clause
/* Aborting a group, and learning that another member has. */
#include <stdio.h>

#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"
#include "link/sleep.h"

#define ABORT_ERROR_MASK ((1u << ABORT_ERROR_BITS) - 1)

/* Null for an error that is a member's own affair. */
static const char *abort_reason(int err)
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

struct abort_info group_public_abort(const struct memtug_group *group)
{
	struct abort_info info = group->abort;

	if (!abort_reason(info.error))
		info.error = -ECONNABORTED;
	return info;
}

static void abort_publish(struct memtug_group *group)
{
	struct abort_info info = group_public_abort(group);

	atomic_store_explicit(&group->ctrl->failed_rank, info.failed_rank, memory_order_relaxed);
	atomic_store(&group->ctrl->abort, info.number << ABORT_ERROR_BITS | (uint32_t)-info.error);
	/*
	 * The user is about to get back a buffer that others may be reading. They check for an
	 * abort after reading.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	for (int local_rank = 0; local_rank < group->local_size; local_rank++)
		if (group->locals[local_rank].link)
			link_notify(group->locals[local_rank].link, SLEEP_WATCHING);
}

/* A leader passes on even what it hears from another, which may die before it has told all. */
int group_abort_from(struct memtug_group *group, uint64_t number, int err, int failed_rank)
{
	if (number >= group->abort.number)
		return group_error(group);
	group->abort = (struct abort_info){ group->id, number, err, failed_rank };
	snprintf(group->reason, sizeof(group->reason), "%s", memtug_last_error());
	if (group->ctrl)
		abort_publish(group);
	if (group->nodes > 1 && !group->local_rank)
		p2p_broadcast_abort(group);
	return group_error(group);
}

int group_abort_peer_lost(struct memtug_group *group, int rank, int err)
{
	error_set(0, "member %d has failed: %s", rank, memtug_last_error());
	return group_abort(group, err == -EPROTO ? err : -ECONNRESET, rank);
}

int group_abort_mismatch(struct memtug_group *group, int rank, const struct signature *theirs,
			 const struct signature *ours)
{
	char their_text[SIGNATURE_TEXT_MAX], our_text[SIGNATURE_TEXT_MAX];

	signature_describe(theirs, their_text);
	signature_describe(ours, our_text);
	error_set(0, "member %d is in %s, but member %d in %s", rank, their_text, group->rank,
		  our_text);
	return group_abort(group, -EBADE, rank);
}

int group_apply_abort(struct memtug_group *group, const struct abort_info *info)
{
	int err = abort_reason(info->error) ? info->error : -EPROTO;
	int failed_rank = info->failed_rank >= 0 && info->failed_rank < group->size ?
				  info->failed_rank :
				  -1;

	error_set(0, "member %d %s", failed_rank, abort_reason(err));
	return group_abort_from(group, max_u64(info->number, 1), err, failed_rank);
}

static noinline int abort_from_ctrl_block(struct memtug_group *group, const struct ctrl_block *ctrl,
					  uint64_t word)
{
	struct abort_info info = {
		.number = word >> ABORT_ERROR_BITS,
		.error = -(int32_t)(word & ABORT_ERROR_MASK),
		.failed_rank = atomic_load_explicit(&ctrl->failed_rank, memory_order_relaxed),
	};

	return group_apply_abort(group, &info);
}

int group_poll_aborts(struct memtug_group *group)
{
	uint64_t number = group->ended + 1;

	if (unlikely(group->abort.number <= number))
		return group_error(group);
	for (int local_rank = 0; local_rank < group->local_size; local_rank++) {
		const struct ctrl_block *ctrl = group->locals[local_rank].ctrl;
		uint64_t word = atomic_load_explicit(&ctrl->abort, memory_order_acquire);

		if (unlikely(word) && word >> ABORT_ERROR_BITS <= number)
			return abort_from_ctrl_block(group, ctrl, word);
	}
	return 0;
}

int group_check(struct memtug_group *group)
{
	int err = group_poll_aborts(group);

	for (int i = 0; !err && i < group->local_size; i++) {
		const struct local_member *local = &group->locals[i];

		if (!local->link && i != group->local_rank &&
		    atomic_load(&local->ctrl->finished) != group->ended + 1)
			err = group_abort(group,
					  fail(-ECONNRESET, "member %d %s", local->rank,
					       abort_reason(-ECONNRESET)),
					  local->rank);
	}
	return err;
}

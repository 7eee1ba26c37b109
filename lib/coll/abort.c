// SPDX-License-Identifier: BSD-2-Clause
/* Aborting a group, and learning that another member has. */
#include <stdio.h>

#include "coll/task.h"
#include "coll/notice.h"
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
		return "has left the group";
	default:
		return NULL;
	}
}

struct fault fault_public(struct fault fault)
{
	if (!fault.error || abort_reason(fault.error))
		return fault;
	return (struct fault){ .error = -ECONNABORTED, .rank = fault.rank, .cause = fault.error };
}

static struct fault fault_sanitize(const struct memtug_group *group, const struct fault *fault)
{
	return (struct fault){
		.error = abort_reason(fault->error) ? fault->error : -EPROTO,
		.rank = fault->rank >= 0 && fault->rank < group->size ? fault->rank : -1,
		.cause = fault->cause < 0 && fault->cause >= -EHWPOISON ? fault->cause : 0,
	};
}

int fault_error(const struct memtug_group *group, const struct fault *theirs)
{
	struct fault fault = fault_sanitize(group, theirs);

	if (fault.cause == -EDEADLK)
		return fail(
			fault.error,
			"member %d and another wait for each other: they disagree on a new group's members, their order or its tag, or one is in another call",
			fault.rank);
	if (fault.cause)
		return fail(fault.error, "member %d had an error of its own: %s", fault.rank,
			    error_name(fault.cause));
	return fail(fault.error, "member %d %s", fault.rank, abort_reason(fault.error));
}

void group_send_abort(struct memtug_group *group, int rank)
{
	struct notice notice = { .kind = NOTICE_ABORT,
				 .key = group->id,
				 .number = group->abort_number,
				 .fault = group_public_fault(group) };

	if (rank != group->rank)
		notice_send(group->context, group->members[rank].peer, &notice);
}

void group_abort_leaders(struct memtug_group *group)
{
	for (int node = 0; !group->local_rank && node < group->nodes; node++)
		group_send_abort(group, node_rank(group, node, 0));
}

static void abort_publish(struct memtug_group *group)
{
	struct fault fault = group_public_fault(group);

	atomic_store_explicit(&group->ctrl->failed_rank, fault.rank, memory_order_relaxed);
	atomic_store_explicit(&group->ctrl->cause, fault.cause, memory_order_relaxed);
	atomic_store(&group->ctrl->abort,
		     group->abort_number << ABORT_ERROR_BITS | (uint32_t)-fault.error);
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
static int abort_with(struct memtug_group *group, uint64_t number, struct fault fault)
{
	if (number >= group->abort_number)
		return group_error(group);
	group->abort_number = number;
	group->fault = fault;
	group->context->disagreed |= fault.error == -EBADE;
	snprintf(group->reason, sizeof(group->reason), "%s", memtug_last_error());
	if (group->ctrl)
		abort_publish(group);
	group_abort_leaders(group);
	return group_error(group);
}

int group_abort_from(struct memtug_group *group, uint64_t number, int err, int failed_rank)
{
	return abort_with(group, number, (struct fault){ .error = err, .rank = failed_rank });
}

int group_fail_wait(const struct memtug_group *group, int err, int rank)
{
	if (err == -ETIMEDOUT)
		return fail(-ETIME, "waited %d ms for member %d", group->attr.timeout_ms, rank);
	return fail(err, "while waiting for member %d: %s", rank, error_name(err));
}

int group_abort_wait(struct memtug_group *group, int err, int rank)
{
	return group_abort(group, group_fail_wait(group, err, rank),
			   err == -ETIMEDOUT ? rank : group->rank);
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
	if (theirs->history != ours->history)
		return group_abort(
			group,
			fail(-EBADE,
			     "members %d and %d have disagreed on one of the last %d collectives",
			     rank, group->rank, 3 * EAGER_PERIOD),
			rank);
	error_set(0, "member %d is in %s, but member %d in %s", rank, their_text, group->rank,
		  our_text);
	return group_abort(group, -EBADE, rank);
}

int group_apply_abort(struct memtug_group *group, uint64_t number, const struct fault *fault)
{
	fault_error(group, fault);
	return abort_with(group, number, fault_sanitize(group, fault));
}

static noinline int abort_from_ctrl_block(struct memtug_group *group, const struct ctrl_block *ctrl,
					  uint64_t word)
{
	struct fault fault = {
		.error = -(int32_t)(word & ABORT_ERROR_MASK),
		.rank = atomic_load_explicit(&ctrl->failed_rank, memory_order_relaxed),
		.cause = atomic_load_explicit(&ctrl->cause, memory_order_relaxed),
	};

	return group_apply_abort(group, word >> ABORT_ERROR_BITS, &fault);
}

int group_poll_aborts_by(struct memtug_group *group, uint64_t number)
{
	if (unlikely(group->abort_number <= number))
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
		    atomic_load(&local->ctrl->finished) <= group->ended)
			err = group_abort(group,
					  fail(-ECONNRESET, "member %d %s", local->rank,
					       abort_reason(-ECONNRESET)),
					  local->rank);
	}
	return err;
}

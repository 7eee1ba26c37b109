/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Aborting a group.
 *
 * An abort names the first collective that fails, so a member that leaves or fails after one
 * collective does no harm to a slower one that is still in it. A member publishes its abort in its
 * control block, where the others look whenever they have to wait, and before any round counts as
 * complete. A node's leader also sends it to the other leaders.
 */
#ifndef COLL_ABORT_H
#define COLL_ABORT_H

#include "coll/comm.h"

/*
 * Aborts the group from collective @number on, unless it is aborted by then already. The reason is
 * memtug_last_error(). Returns the group's error.
 */
int group_abort_from(struct memtug_group *group, uint64_t number, int err, int failed_rank);

/* Likewise, from the collective that is under way or comes next. */
static inline int group_abort(struct memtug_group *group, int err, int failed_rank)
{
	return group_abort_from(group, group->ended + 1, err, failed_rank);
}

/* Aborts the group because the connection to a member has failed with @err. */
int group_abort_peer_lost(struct memtug_group *group, int rank, int err);

/* Aborts the group because @rank has signature @theirs where this member has @ours. */
int group_abort_mismatch(struct memtug_group *group, int rank, const struct signature *theirs,
			 const struct signature *ours);

/* For a wait for @rank that has ended with @err: the error to return, and the same with an abort. */
int group_fail_wait(const struct memtug_group *group, int err, int rank);
int group_abort_wait(struct memtug_group *group, int err, int rank);

/* Applies another member's abort, no field of which is trusted. */
int group_apply_abort(struct memtug_group *group, uint64_t number, const struct fault *fault);

/* Returns the error of another member's fault, and puts it into words. */
int fault_error(const struct memtug_group *group, const struct fault *theirs);

/* A fault as others should see it: a local error becomes the cause of -ECONNABORTED. */
struct fault fault_public(struct fault fault);

static inline struct fault group_public_fault(const struct memtug_group *group)
{
	return fault_public(group->fault);
}

/* Sends the group's abort to one member; or, if this member is a leader, to the other leaders. */
void group_send_abort(struct memtug_group *group, int rank);
void group_abort_leaders(struct memtug_group *group);

/* Returns the group's error, if any control block shows that collective @number fails. */
int group_poll_aborts_by(struct memtug_group *group, uint64_t number);

/* Likewise for the current or next collective. */
static inline int group_poll_aborts(struct memtug_group *group)
{
	return group_poll_aborts_by(group, group->ended + 1);
}

/* The same, and also if a member of this node has died before finishing that collective. */
int group_check(struct memtug_group *group);

/* Returns the group's error, and makes its reason the text of memtug_last_error(). */
static inline int group_error(const struct memtug_group *group)
{
	return fail(group->fault.error, "%s", group->reason);
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a group breaks.
 *
 * A doom names the first collective that fails, so a member that leaves, or fails, after one
 * collective does no harm to a slower one that is still in it. A member puts its doom on its board,
 * where the others look whenever they have to wait, and before any round counts as complete. A
 * leader also sends it to the other leaders.
 */
#ifndef COLL_ABORT_H
#define COLL_ABORT_H

#include "coll/comm.h"

/*
 * Breaks the group from collective @number on, unless it is broken by then already. The reason is
 * memtug_last_error(). Returns the group's error.
 */
int group_doom(struct memtug_group *group, uint64_t number, int err, int culprit);

/* Likewise, from the collective that is under way or comes next. */
static inline int group_break(struct memtug_group *group, int err, int culprit)
{
	return group_doom(group, group->ended + 1, err, culprit);
}

/* Breaks the group because the connection to a member has failed with @err. */
int group_lose(struct memtug_group *group, int rank, int err);

/* Breaks the group, since @rank has @theirs where this member has @ours. */
int group_disagree(struct memtug_group *group, int rank, const struct signature *theirs,
		   const struct signature *ours);

/* Takes on another member's doom, in which every field is suspect. */
int group_adopt(struct memtug_group *group, const struct doom *doom);

/* The doom as others should see it. */
struct doom group_public_doom(const struct memtug_group *group);

/* Returns the error of the collective that is under way or comes next, if any board shows one. */
int group_read_dooms(struct memtug_group *group);

/* The same, and also if a member of this node has died before finishing that collective. */
int group_check(struct memtug_group *group);

/* Returns the group's error, and makes its reason the text of memtug_last_error(). */
static inline int group_error(const struct memtug_group *group)
{
	return fail(group->doom.error, "%s", group->reason);
}

#endif

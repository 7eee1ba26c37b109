/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A visit keeps another process's address space from being torn down while it is looked at.
 */
#ifndef MEMTUG_VISIT_H
#define MEMTUG_VISIT_H

#include "space.h"

int memtug_visit_begin(struct memtug_space *space);
void memtug_visit_end(struct memtug_space *space);
void memtug_visit_vigil(struct work_struct *work);

/* Like memtug_space_is_dead(), but takes no lock, and may say yes wrongly as a visit ends. */
static inline bool memtug_space_seems_dead(const struct memtug_space *space)
{
	return READ_ONCE(space->visitors) &&
	       (READ_ONCE(space->dead) || atomic_read(&space->mm->mm_users) <= 1);
}

/* Has the owner gone during a visit, so that its exit did not end its regions? */
static inline bool memtug_space_is_dead(struct memtug_space *space)
{
	bool dead;

	if (likely(!memtug_space_seems_dead(space)))
		return false;
	spin_lock(&space->lock);
	dead = memtug_space_seems_dead(space);
	spin_unlock(&space->lock);
	return dead;
}

#endif

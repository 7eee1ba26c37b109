// SPDX-License-Identifier: GPL-2.0
/*
 * Visits, and seeing an owner's exit through them.
 *
 * A reference on an address space puts off its teardown, and so the notifier that ends its regions.
 * A visitor can wait for a page indefinitely, and overlapping visits could go on for ever. So all
 * visitors share one reference, which shows the owner to be dead when it is the only one left.
 * Copies test for that, and a vigil does so on behalf of mappings and pins.
 */
#include <linux/sched/mm.h>

#include "compat.h"
#include "visit.h"

#define VIGIL_MS 20

static void keep_vigil(struct memtug_space *space)
{
	lockdep_assert_held(&space->lock);
	if (queue_delayed_work(memtug_workqueue, &space->vigil, msecs_to_jiffies(VIGIL_MS)))
		memtug_space_get(space);
}

void memtug_visit_vigil(struct work_struct *work)
{
	struct memtug_space *space = container_of(work, struct memtug_space, vigil.work);
	bool dead;

	spin_lock(&space->lock);
	dead = memtug_space_seems_dead(space);
	if (space->visitors && !dead)
		keep_vigil(space);
	spin_unlock(&space->lock);

	if (dead)
		memtug_region_list_end(&space->regions);
	memtug_space_put(space);
}

/* Fails with -ENOENT if the owner is dead. */
int memtug_visit_begin(struct memtug_space *space)
{
	bool alive;

	spin_lock(&space->lock);
	alive = space->visitors ? !memtug_space_seems_dead(space) : mmget_not_zero(space->mm);
	if (alive) {
		WRITE_ONCE(space->visitors, space->visitors + 1);
		keep_vigil(space);
	}
	spin_unlock(&space->lock);
	return alive ? 0 : -ENOENT;
}

/*
 * The last reference goes asynchronously, because a fault must not tear an address space down under
 * its own locks. That visitor stays counted, so that the space goes on looking dead meanwhile.
 */
void memtug_visit_end(struct memtug_space *space)
{
	spin_lock(&space->lock);
	if (space->visitors > 1 || atomic_add_unless(&space->mm->mm_users, -1, 1)) {
		WRITE_ONCE(space->visitors, space->visitors - 1);
	} else {
		WRITE_ONCE(space->dead, true);
		mmput_async(space->mm);
	}
	spin_unlock(&space->lock);
}

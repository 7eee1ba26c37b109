/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the module keeps about an address space that owns regions or holds mappings.
 */
#ifndef MEMTUG_SPACE_H
#define MEMTUG_SPACE_H

#include <linux/completion.h>
#include <linux/interval_tree.h>
#include <linux/kref.h>
#include <linux/mm_types.h>
#include <linux/mmu_notifier.h>
#include <linux/rwsem.h>
#include <linux/workqueue.h>

#include "change.h"
#include "region_list.h"
#include "tlb.h"

struct memtug_space {
	struct kref ref;
	struct hlist_node node;
	struct mm_struct *mm; /* held by mmgrab() only */
	struct mmu_notifier notifier;
	struct mmu_notifier reaper_notifier;
	atomic_t subscriptions; /* those two, and one for @ref; the last to go frees the space */
	struct {
		struct work_struct work;
		struct completion done;
		int result;
	} subscriber; /* if the caller was interrupted */
	struct memtug_region_list regions;
	struct memtug_changes changes;
	bool reaped; /* the OOM reaper has been here: watchers that come later miss changes */

	struct rw_semaphore watchers_lock;
	struct rb_root_cached watchers;

	spinlock_t lock; /* guards all that follows */
	struct list_head zappers;
	unsigned int nr_mmgets; /* between memtug_space_mmget() and memtug_space_mmput() */
	bool dead; /* those calls had the last reference on @mm, and have dropped it */
	struct delayed_work exit_poll; /* holds a reference while it is queued or running */

	struct memtug_tlb tlb;
};

/* Is told before the page tables of a range change, or go. @changing may sleep but not allocate. */
struct memtug_watcher {
	struct interval_tree_node node;
	void (*changing)(struct memtug_watcher *watcher, const struct mmu_notifier_range *range);
};

extern struct workqueue_struct *memtug_workqueue;

int memtug_spaces_init(void);
void memtug_spaces_exit(void);

struct memtug_space *memtug_space_get_current(void);
void memtug_space_put(struct memtug_space *space);

static inline struct memtug_space *memtug_space_get(struct memtug_space *space)
{
	kref_get(&space->ref);
	return space;
}

int memtug_space_mmget(struct memtug_space *space);
void memtug_space_mmput(struct memtug_space *space);

void memtug_space_watch(struct memtug_space *space, struct memtug_watcher *watcher,
			unsigned long start, unsigned long length);
void memtug_space_unwatch(struct memtug_space *space, struct memtug_watcher *watcher);
void memtug_space_zap(struct memtug_space *space, struct vm_area_struct *vma, unsigned long start,
		      unsigned long length);

/* Like memtug_space_is_dead(), but takes no lock, and may say yes wrongly during an mmput. */
static inline bool memtug_space_seems_dead(const struct memtug_space *space)
{
	return READ_ONCE(space->nr_mmgets) &&
	       (READ_ONCE(space->dead) || atomic_read(&space->mm->mm_users) <= 1);
}

/* Has the owner exited while we held its mm, so that the notifier did not end its regions? */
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

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the module keeps about an address space that owns regions or holds mappings.
 */
#ifndef MEMTUG_SPACE_H
#define MEMTUG_SPACE_H

#include <linux/interval_tree.h>
#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/rwsem.h>
#include <linux/workqueue.h>

#include "change.h"
#include "region.h"

struct memtug_space {
	struct kref ref;
	struct hlist_node node;
	struct mm_struct *mm; /* held by mmgrab() only */
	struct mmu_notifier notifier;
	struct mmu_notifier reaper_notifier;
	atomic_t subscriptions; /* the last one to go frees the space */
	struct memtug_region_list regions;
	struct memtug_changes changes;
	bool reaped; /* the OOM reaper has been here: watchers that come later miss changes */

	struct rw_semaphore watchers_lock;
	struct rb_root_cached watchers;

	spinlock_t lock; /* guards all that follows */
	struct list_head zappers;
	unsigned int visitors;
	bool dead; /* the visitors held the last reference, and have given it up */
	struct delayed_work vigil; /* holds a reference while it is queued or running */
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

void memtug_space_watch(struct memtug_space *space, struct memtug_watcher *watcher,
			unsigned long start, unsigned long length);
void memtug_space_unwatch(struct memtug_space *space, struct memtug_watcher *watcher);
void memtug_space_zap(struct memtug_space *space, struct vm_area_struct *vma, unsigned long start,
		      unsigned long length);

#endif

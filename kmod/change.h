/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which page table changes are under way in an address space, and which look-ups they invalidate.
 */
#ifndef MEMTUG_CHANGE_H
#define MEMTUG_CHANGE_H

#include <linux/list.h>
#include <linux/spinlock.h>
#include <linux/wait.h>

#define MEMTUG_CHANGE_HASH_BITS 6

/* The addresses from @start up to, but not including, @end. */
struct memtug_extent {
	unsigned long start;
	unsigned long end;
};

/* The changes under way whose keys hash alike. */
struct memtug_change_bucket {
	unsigned int count;
	struct memtug_extent hull; /* of all since the count was last 0 */
};

struct memtug_changes {
	spinlock_t lock; /* guards all that follows, and the extent of each look-up */
	unsigned int nr_busy; /* buckets whose count is not 0 */
	struct memtug_change_bucket buckets[1 << MEMTUG_CHANGE_HASH_BITS];
	struct list_head lookups;
	wait_queue_head_t ended;
};

/* Pages around @address that are being read from the page tables. */
struct memtug_lookup {
	struct list_head node;
	unsigned long address;
	struct memtug_extent extent; /* what no change has touched; empty if @address was */
};

void memtug_changes_init(struct memtug_changes *changes);
void memtug_change_start(struct memtug_changes *changes, const void *key,
			 struct memtug_extent extent);
void memtug_change_end(struct memtug_changes *changes, const void *key);
int memtug_changes_wait(struct memtug_changes *changes, unsigned long address);

void memtug_lookup_begin(struct memtug_changes *changes, struct memtug_lookup *lookup,
			 unsigned long address, struct memtug_extent extent);
struct memtug_extent memtug_lookup_peek(struct memtug_changes *changes,
					const struct memtug_lookup *lookup);
struct memtug_extent memtug_lookup_end(struct memtug_changes *changes,
				       struct memtug_lookup *lookup);

#endif

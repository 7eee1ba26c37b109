/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A list of the regions that end together, with a descriptor or with an address space.
 */
#ifndef MEMTUG_REGION_LIST_H
#define MEMTUG_REGION_LIST_H

#include <linux/kref.h>
#include <linux/list.h>
#include <linux/spinlock.h>

struct memtug_region;

struct memtug_region_list {
	spinlock_t lock; /* guards the links */
	struct list_head links;
};

/* Lies inside @region, whose reference count is @ref. */
struct memtug_region_link {
	struct list_head node;
	struct memtug_region_list *list;
	struct memtug_region *region;
	struct kref *ref;
	void (*end_and_put)(struct memtug_region *region); /* sleeps, and removes the link */
};

void memtug_region_list_init(struct memtug_region_list *list);
void memtug_region_list_add(struct memtug_region_list *list, struct memtug_region_link *link);
void memtug_region_list_del(struct memtug_region_link *link);
void memtug_region_list_end(struct memtug_region_list *list);

#endif

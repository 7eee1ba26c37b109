// SPDX-License-Identifier: GPL-2.0
/*
 * Lists of regions. A region that is on a list has at least one reference, and leaves the list only
 * once it has ended. The list's lock is never held while a region is being ended.
 */
#include <linux/sched.h>

#include "region_list.h"

void memtug_region_list_init(struct memtug_region_list *list)
{
	spin_lock_init(&list->lock);
	INIT_LIST_HEAD(&list->links);
}

void memtug_region_list_add(struct memtug_region_list *list, struct memtug_region_link *link)
{
	link->list = list;
	spin_lock(&list->lock);
	list_add_tail(&link->node, &list->links);
	spin_unlock(&list->lock);
}

void memtug_region_list_del(struct memtug_region_link *link)
{
	spin_lock(&link->list->lock);
	list_del(&link->node);
	spin_unlock(&link->list->lock);
}

static struct memtug_region_link *region_list_get_first(struct memtug_region_list *list)
{
	struct memtug_region_link *link;

	spin_lock(&list->lock);
	link = list_first_entry_or_null(&list->links, struct memtug_region_link, node);
	if (link)
		kref_get(link->ref);
	spin_unlock(&list->lock);
	return link;
}

/* Ends every region on @list. Nothing may be adding to it. */
void memtug_region_list_end(struct memtug_region_list *list)
{
	struct memtug_region_link *link;

	while ((link = region_list_get_first(list))) {
		link->end_and_put(link->region);
		cond_resched();
	}
}

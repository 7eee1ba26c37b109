// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps a fault from mapping, and a get from caching, a page that its owner is giving up.
 *
 * A look-up is cut back by each change that was under way when it began, or that starts before it
 * ends. What is left of it was stable throughout.
 *
 * The kernel's interval notifiers do this with one sequence number for a whole range. Then an owner
 * that is busy in one part of a window starves faults in all the rest, and they wait for it
 * unkillably. Here only a change of the very page makes a fault try again. It waits for such a
 * change too, and now and then for two on either side of it that share a bucket.
 */
#include <linux/hash.h>
#include <linux/minmax.h>
#include <linux/mm.h>
#include <linux/sched.h>

#include "change.h"

void memtug_changes_init(struct memtug_changes *changes)
{
	changes->nr_busy = 0;
	memset(changes->buckets, 0, sizeof(changes->buckets));
	spin_lock_init(&changes->lock);
	INIT_LIST_HEAD(&changes->lookups);
	init_waitqueue_head(&changes->ended);
}

static void lookup_exclude(struct memtug_lookup *lookup, struct memtug_extent changed)
{
	struct memtug_extent *extent = &lookup->extent;

	if (changed.start >= changed.end)
		return;
	if (changed.end <= lookup->address)
		extent->start = max(extent->start, PAGE_ALIGN(changed.end));
	else if (changed.start >= lookup->address + PAGE_SIZE)
		extent->end = min(extent->end, changed.start & PAGE_MASK);
	else
		extent->start = extent->end = lookup->address;
}

static void lookup_exclude_all(struct memtug_changes *changes, struct memtug_lookup *lookup)
{
	unsigned int i;

	for (i = 0; changes->nr_busy && i < ARRAY_SIZE(changes->buckets); i++) {
		if (changes->buckets[i].count)
			lookup_exclude(lookup, changes->buckets[i].hull);
	}
}

static struct memtug_change_bucket *bucket_of(struct memtug_changes *changes, const void *key)
{
	return &changes->buckets[hash_ptr(key, MEMTUG_CHANGE_HASH_BITS)];
}

/* The end of the change must come with the same @key. */
void memtug_change_start(struct memtug_changes *changes, const void *key,
			 struct memtug_extent extent)
{
	struct memtug_change_bucket *bucket = bucket_of(changes, key);
	struct memtug_lookup *lookup;

	spin_lock(&changes->lock);
	if (!bucket->count++) {
		bucket->hull = extent;
		changes->nr_busy++;
	}
	bucket->hull.start = min(bucket->hull.start, extent.start);
	bucket->hull.end = max(bucket->hull.end, extent.end);

	list_for_each_entry(lookup, &changes->lookups, node)
		lookup_exclude(lookup, extent);
	spin_unlock(&changes->lock);
}

void memtug_change_end(struct memtug_changes *changes, const void *key)
{
	struct memtug_change_bucket *bucket = bucket_of(changes, key);

	spin_lock(&changes->lock);
	if (bucket->count && !--bucket->count)
		changes->nr_busy--;

	/* A waiter queues itself before it takes the lock to test. */
	if (waitqueue_active(&changes->ended))
		wake_up_all(&changes->ended);
	spin_unlock(&changes->lock);
}

/* @address is page-aligned and inside @extent. */
void memtug_lookup_begin(struct memtug_changes *changes, struct memtug_lookup *lookup,
			 unsigned long address, struct memtug_extent extent)
{
	lookup->address = address;
	lookup->extent = extent;

	spin_lock(&changes->lock);
	lookup_exclude_all(changes, lookup);
	list_add(&lookup->node, &changes->lookups);
	spin_unlock(&changes->lock);
}

/* Like memtug_lookup_end(), but the look-up goes on. */
struct memtug_extent memtug_lookup_peek(struct memtug_changes *changes,
					const struct memtug_lookup *lookup)
{
	struct memtug_extent extent;

	spin_lock(&changes->lock);
	extent = lookup->extent;
	spin_unlock(&changes->lock);
	return extent;
}

/* Returns the part of the look-up that holds good until the next change starts. */
struct memtug_extent memtug_lookup_end(struct memtug_changes *changes, struct memtug_lookup *lookup)
{
	spin_lock(&changes->lock);
	list_del(&lookup->node);
	spin_unlock(&changes->lock);
	return lookup->extent;
}

static bool page_is_stable(struct memtug_changes *changes, unsigned long address)
{
	struct memtug_lookup lookup = {
		.address = address,
		.extent = { address, address + PAGE_SIZE },
	};

	spin_lock(&changes->lock);
	lookup_exclude_all(changes, &lookup);
	spin_unlock(&changes->lock);
	return lookup.extent.start < lookup.extent.end;
}

/* Waits until the page at @address is not being changed. The caller holds no lock. */
int memtug_changes_wait(struct memtug_changes *changes, unsigned long address)
{
	return wait_event_killable(changes->ended, page_is_stable(changes, address)) ? -EINTR : 0;
}

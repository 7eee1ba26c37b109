/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hash table from patterns to queues.
 *
 * Only the oldest entry of each pattern is in a bucket, and the rest hang from it in a ring. So
 * thousands of entries with one pattern do not slow the search for another.
 */
#ifndef MSG_TAG_INDEX_H
#define MSG_TAG_INDEX_H

#include <memtug.h>

#include "util/list.h"

/* What a receive is looking for. The bits of @tag that are in @ignore are 0. */
struct tag_pattern {
	struct memtug_peer *source; /* null for any */
	uint64_t tag;
	uint64_t ignore;
};

struct index_entry {
	struct tag_pattern key;
	struct list same;
	struct index_entry *next; /* in its bucket, if it is the oldest */
	bool oldest;
	void *item;
	struct index_entry *sibling; /* for the item's own use */
};

/* All zeroes is an empty one. */
struct tag_index {
	struct index_entry **buckets;
	uint64_t mask;
	uint64_t keys;
};

/* Returns the new entry, last among those with its key; or null if there is no memory. */
struct index_entry *index_add(struct tag_index *index, const struct tag_pattern *key, void *item);
void index_remove(struct tag_index *index, struct index_entry *entry);

/* The oldest entry with @key, or null. */
struct index_entry *index_find(const struct tag_index *index, const struct tag_pattern *key);

/* It must be empty. */
void index_destroy(struct tag_index *index);

#endif

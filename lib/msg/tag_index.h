/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hash table from patterns to queues.
 *
 * Only the oldest entry of each pattern is in a bucket, and the rest hang from it in a ring. So
 * thousands of entries with one pattern do not slow the search for another.
 */
#ifndef MSG_TAG_INDEX_H
#define MSG_TAG_INDEX_H

#include "core/request.h"

struct entry {
	struct pattern key;
	struct list same;
	struct entry *next; /* in its bucket, if it is the oldest */
	bool oldest;
	void *item;
	struct entry *sibling; /* for the item's own use */
};

/* All zeroes is an empty one. */
struct index {
	struct entry **buckets;
	uint64_t mask;
	uint64_t keys;
};

/* Returns the new entry, last among those with its key; or null if there is no memory. */
struct entry *index_add(struct index *index, const struct pattern *key, void *item);
void index_remove(struct index *index, struct entry *entry);

/* The oldest item with @key, or null. */
void *index_find(const struct index *index, const struct pattern *key);

/* It must be empty. */
void index_destroy(struct index *index);

#endif

// SPDX-License-Identifier: BSD-2-Clause
/* A hash table from patterns to queues. */
#include <stdlib.h>

#include "msg/tag_index.h"

#define FIRST_BUCKETS 64

static uint64_t hash_mix(uint64_t value)
{
	value *= UINT64_C(0x9e3779b97f4a7c15);
	return value ^ value >> 32;
}

static struct index_entry **bucket_of(const struct tag_index *index, const struct tag_pattern *key)
{
	uint64_t hash =
		hash_mix(hash_mix(hash_mix((uintptr_t)key->source ^ key->ignore) ^ key->tag));

	return &index->buckets[hash & index->mask];
}

/* Where the oldest entry with @key is linked, or else the end of its bucket. */
static struct index_entry **link_to(const struct tag_index *index, const struct tag_pattern *key)
{
	struct index_entry **link = bucket_of(index, key);

	while (*link && memcmp(&(*link)->key, key, sizeof(*key)) != 0)
		link = &(*link)->next;
	return link;
}

/* If there is no memory the buckets just get longer. */
static void index_grow(struct tag_index *index)
{
	uint64_t count = index->buckets ? 2 * (index->mask + 1) : FIRST_BUCKETS;
	struct tag_index larger = { calloc(count, sizeof(struct index_entry *)), count - 1,
				    index->keys };

	if (!larger.buckets)
		return;
	for (uint64_t i = 0; index->buckets && i <= index->mask; i++) {
		for (struct index_entry *entry = index->buckets[i], *next; entry; entry = next) {
			struct index_entry **bucket = bucket_of(&larger, &entry->key);

			next = entry->next;
			entry->next = *bucket;
			*bucket = entry;
		}
	}
	free(index->buckets);
	*index = larger;
}

struct index_entry *index_add(struct tag_index *index, const struct tag_pattern *key, void *item)
{
	struct index_entry *entry, **link;

	if (index->keys >= index->mask)
		index_grow(index);
	entry = index->buckets ? malloc(sizeof(*entry)) : NULL;
	if (!entry)
		return NULL;
	link = link_to(index, key);
	*entry = (struct index_entry){ .key = *key, .oldest = !*link, .item = item };
	list_init(&entry->same);
	if (entry->oldest) {
		*link = entry;
		index->keys++;
	} else {
		list_insert(&(*link)->same, &entry->same);
	}
	return entry;
}

void index_remove(struct tag_index *index, struct index_entry *entry)
{
	struct index_entry *successor = container_of(entry->same.next, struct index_entry, same);

	if (entry->oldest && successor == entry) {
		*link_to(index, &entry->key) = entry->next;
		index->keys--;
	} else if (entry->oldest) {
		successor->oldest = true;
		successor->next = entry->next;
		*link_to(index, &entry->key) = successor;
	}
	list_remove(&entry->same);
	free(entry);
}

struct index_entry *index_find(const struct tag_index *index, const struct tag_pattern *key)
{
	return index->keys ? *link_to(index, key) : NULL;
}

void index_destroy(struct tag_index *index)
{
	free(index->buckets);
	*index = (struct tag_index){ 0 };
}

// SPDX-License-Identifier: BSD-2-Clause
/* The counters behind context ids, in one pool for each set of owners. */
#include <search.h>
#include <stdlib.h>

#include "group/group.h"
#include "group/context_id.h"

struct id_counter {
	uint64_t hash; /* first, for context_id_compare() */
	uint64_t uses;
};

struct id_pool {
	struct list node;
	void *counters; /* a search tree */
	int count;
	uint64_t owners[];
};

int context_id_compare(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static struct id_pool *id_pool_get(struct list *pools, const uint64_t *owners, int count)
{
	size_t size = count * sizeof(*owners);
	struct id_pool *pool;

	list_for_each(node, pools) {
		pool = container_of(node, struct id_pool, node);
		if (pool->count == count && !memcmp(pool->owners, owners, size))
			return pool;
	}
	pool = calloc(1, sizeof(*pool) + size);
	if (!pool)
		return NULL;
	pool->count = count;
	memcpy(pool->owners, owners, size);
	list_insert(pools, &pool->node);
	return pool;
}

int context_id_next(struct list *pools, const uint64_t *owners, int count, uint64_t hash,
		    uint64_t *id)
{
	struct id_pool *pool = id_pool_get(pools, owners, count);
	struct id_counter *counter = calloc(1, sizeof(*counter)), **entry = NULL;

	if (pool && counter) {
		counter->hash = hash;
		entry = tsearch(counter, &pool->counters, context_id_compare);
	}
	if (!entry || *entry != counter)
		free(counter);
	if (!entry)
		return fail_memory();
	*id = id_mix(hash, (*entry)->uses++);
	return 0;
}

static void id_pool_free(struct id_pool *pool)
{
	list_remove(&pool->node);
	tdestroy(pool->counters, free);
	free(pool);
}

void context_ids_release(struct list *pools, uint64_t owner)
{
	list_for_each(node, pools) {
		struct id_pool *pool = container_of(node, struct id_pool, node);

		if (bsearch(&owner, pool->owners, pool->count, sizeof(owner), context_id_compare))
			id_pool_free(pool);
	}
}

void context_ids_release_all(struct list *pools)
{
	list_for_each(node, pools)
		id_pool_free(container_of(node, struct id_pool, node));
}

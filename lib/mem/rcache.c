// SPDX-License-Identifier: BSD-2-Clause
/* The registration cache. */
#include <search.h>
#include <stdlib.h>

#include "util/system.h"
#include "mem/rcache.h"

static int compare_ranges(const void *a, const void *b)
{
	const struct rcache_entry *x = a, *y = b;

	if (x->access != y->access)
		return x->access < y->access ? -1 : 1;
	return memcmp(x->range, y->range, sizeof(x->range));
}

static struct rcache_entry for_pages(uint64_t address, uint64_t length, unsigned int access)
{
	return (struct rcache_entry){
		.range = { align_down(address, page_size()),
			   align_up(address + length, page_size()) },
		.access = access,
		.users = 1,
	};
}

void rcache_init(struct rcache *rcache, const struct device *device, uint64_t idle_max)
{
	*rcache = (struct rcache){ .device = device, .idle_max = idle_max };
	list_init(&rcache->idle);
}

static void rcache_evict(struct rcache *rcache, struct rcache_entry *cached)
{
	rcache_revoke(rcache, cached);
	free(cached);
}

void rcache_trim(struct rcache *rcache, uint64_t keep)
{
	for (; rcache->idle_count > keep; rcache->idle_count--)
		rcache_evict(rcache,
			     container_of(list_pop(&rcache->idle), struct rcache_entry, idle));
}

struct rcache_entry *rcache_find(struct rcache *rcache, uint64_t address, uint64_t length,
				 unsigned int access)
{
	struct rcache_entry wanted = for_pages(address, length, access);
	struct rcache_entry **found = tfind(&wanted, &rcache->tree, compare_ranges);

	if (!found)
		return NULL;
	if (!(*found)->users++) {
		list_remove(&(*found)->idle);
		rcache->idle_count--;
	}
	return *found;
}

struct rcache_entry *rcache_create(struct rcache *rcache, uint64_t address, uint64_t length,
				   unsigned int access, unsigned int flags)
{
	struct rcache_entry *cached = malloc(sizeof(*cached));

	if (!cached)
		return NULL;
	*cached = for_pages(address, length, access);
	list_init(&cached->idle);
	if (device_register(rcache->device, cached->range[0], cached->range[1] - cached->range[0],
			    access, flags | DEVICE_LIVE, &cached->cookie)) {
		free(cached);
		return NULL;
	}
	if (tsearch(cached, &rcache->tree, compare_ranges))
		return cached;
	rcache_evict(rcache, cached);
	return NULL;
}

void rcache_revoke(struct rcache *rcache, struct rcache_entry *cached)
{
	if (!cached->cookie)
		return;
	device_deregister(rcache->device, cached->cookie);
	tdelete(cached, &rcache->tree, compare_ranges);
	cached->cookie = 0;
}

void rcache_put(struct rcache *rcache, struct rcache_entry *cached)
{
	if (--cached->users)
		return;
	if (!cached->cookie) {
		free(cached);
		return;
	}
	list_append(&rcache->idle, &cached->idle);
	rcache->idle_count++;
	rcache_trim(rcache, rcache->idle_max);
}

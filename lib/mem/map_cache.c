// SPDX-License-Identifier: BSD-2-Clause
/* The cache of mappings of peers' memory. */
#include <search.h>
#include <stdlib.h>

#include "util/error.h"
#include "util/system.h"
#include "mem/map_cache.h"

#define IDLE_MAX 64

static int compare_names(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct map_name));
}

void map_cache_init(struct map_cache *maps, uint64_t alignment)
{
	*maps = (struct map_cache){ .alignment = alignment };
	list_init(&maps->idle);
	list_init(&maps->kept);
}

static void map_entry_hold(struct map_cache *maps, struct map_entry *map)
{
	if (list_linked(&map->idle))
		maps->idle_count--;
	list_remove(&map->idle);
}

static void map_cache_unlink(struct map_cache *maps, struct map_entry *map)
{
	if (map->listed)
		tdelete(&map->name, &maps->tree, compare_names);
	map->listed = false;
}

static void map_entry_destroy(struct map_cache *maps, struct map_entry *map)
{
	map_entry_hold(maps, map);
	map_cache_unlink(maps, map);
	view_unmap(&map->view);
	device_unmap(&map->mapping);
	free(map);
}

void map_cache_evict_owner(struct map_cache *maps, uint64_t owner)
{
	list_for_each(node, &maps->idle) {
		struct map_entry *map = container_of(node, struct map_entry, idle);

		if (map->name.owner == owner)
			map_entry_destroy(maps, map);
	}
}

void map_cache_evict_module(struct map_cache *maps)
{
	list_for_each(node, &maps->idle) {
		struct map_entry *map = container_of(node, struct map_entry, idle);

		if (map->name.of_module)
			map_entry_destroy(maps, map);
	}
}

/* One that has met a scratch page can vouch for nothing after, so it gets no new users. */
static struct map_entry *map_cache_find(struct map_cache *maps, const struct map_name *name)
{
	struct map_name **found = tfind(name, &maps->tree, compare_names);
	struct map_entry *map = found ? container_of(*found, struct map_entry, name) : NULL;

	if (!map || !map_entry_check(map))
		return map;
	if (map->users)
		map_cache_unlink(maps, map);
	else
		map_entry_destroy(maps, map);
	return NULL;
}

/* Returns the entry of that name with one more user. A new one maps nothing yet. */
static struct map_entry *map_cache_get(struct map_cache *maps, const struct map_name *name)
{
	struct map_entry *map = map_cache_find(maps, name);

	if (!map) {
		map = calloc(1, sizeof(*map));
		if (!map)
			return NULL;
		map->name = *name;
		list_init(&map->idle);
		list_init(&map->kept);
		map->listed = tsearch(&map->name, &maps->tree, compare_names);
	}
	map_entry_hold(maps, map);
	map->users++;
	return map;
}

/* Huge pages stay allocated for as long as anybody maps them, even after their owner frees them. */
static bool worth_keeping(const struct map_entry *map)
{
	if (map->mapping.base)
		return !map_entry_check(map);
	return map->view.base && !map->view.huge;
}

void map_cache_put(struct map_cache *maps, struct map_entry *map)
{
	if (--map->users)
		return;
	if (!worth_keeping(map)) {
		map_entry_destroy(maps, map);
		return;
	}
	list_append(&maps->idle, &map->idle);
	if (++maps->idle_count > IDLE_MAX)
		map_entry_destroy(maps, container_of(maps->idle.next, struct map_entry, idle));
}

void map_cache_keep(struct map_cache *maps, struct map_entry *map)
{
	map->users += !list_linked(&map->kept);
	list_include(&maps->kept, &map->kept);
}

/* It is not left idle, since its owner may have gone and would then never evict it. */
void map_cache_release(struct map_cache *maps, struct map_entry *map)
{
	list_remove(&map->kept);
	if (!--map->users)
		map_entry_destroy(maps, map);
}

int map_cache_get_arena(struct map_cache *maps, const struct rkey_wire *key, int fd,
			struct map_entry **result, char **address)
{
	struct map_name name = {
		.owner = key->endpoint,
		.object = key->arena.inode,
		.start = align_down(key->arena_offset, maps->alignment),
		.end = align_up(key->arena_offset + key->length, maps->alignment),
		.serial = key->arena.serial,
		.writable = !!(key->access & MEMTUG_ACCESS_WRITE),
	};
	struct map_entry *map = map_cache_get(maps, &name);
	int err = 0;

	if (!map)
		return -ENOMEM;
	if (!map->view.base)
		err = fd < 0 ? -ENOENT :
			       view_map(&map->view, fd, key->arena_offset, key->length,
					maps->alignment, name.writable);
	if (!err &&
	    !range_within(key->arena_offset - map->view.offset, key->length, map->view.size))
		err = -EPROTO;
	if (err) {
		map_cache_put(maps, map);
		return err;
	}
	*result = map;
	*address = map->view.base + (key->arena_offset - map->view.offset);
	return 0;
}

int map_cache_get_module(struct map_cache *maps, const struct rkey_wire *key,
			 const struct device *device, struct map_entry **result, char **address)
{
	uint64_t end = key->cookie_offset + key->length;
	struct map_name name = {
		.owner = key->endpoint,
		.object = key->cookie,
		.end = key->flags & RKEY_CACHED ? align_up(end, page_size()) : end,
		.of_module = true,
		.writable = !!(key->access & MEMTUG_ACCESS_WRITE),
	};
	struct map_entry *map = map_cache_get(maps, &name);
	int err = 0;

	if (!map)
		return -ENOMEM;
	if (!map->mapping.base)
		err = device_map(device, key->cookie, name.end, name.writable, &map->mapping);
	if (err) {
		map_cache_put(maps, map);
		return err;
	}
	*result = map;
	*address = map->mapping.data + key->cookie_offset;
	return 0;
}

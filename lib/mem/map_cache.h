/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The mapping cache: counted mappings of peers' memory, of an arena or through the module.
 *
 * Making one costs system calls and then page faults, so regions that lie close together share one,
 * and a few outlive their last user.
 */
#ifndef MEM_MAP_CACHE_H
#define MEM_MAP_CACHE_H

#include "mem/device.h"
#include "util/list.h"
#include "mem/rkey_wire.h"

/* Compared as bytes. */
struct map_name {
	uint64_t owner;
	uint64_t object; /* an arena's inode, or a cookie */
	uint64_t start;
	uint64_t end;
	uint32_t serial;
	uint16_t of_module;
	uint16_t writable;
};

struct map_entry {
	struct map_name name;
	struct view view;
	struct device_mapping mapping;
	uint64_t users;
	bool listed; /* it can be found by name */
	struct list idle;
	struct list kept;
};

struct map_cache {
	void *tree;
	struct list idle; /* oldest first */
	unsigned int idle_count;
	struct list kept; /* entries that have one more user, for an operation's buffer in them */
	uint64_t alignment;
};

void map_cache_init(struct map_cache *maps, uint64_t alignment);

/*
 * Each unmaps the entries that nobody uses: those onto one endpoint, or those through the module.
 */
void map_cache_evict_owner(struct map_cache *maps, uint64_t owner);
void map_cache_evict_module(struct map_cache *maps);

/*
 * Each gives an entry that holds @key's region, and the region's address in it. Release it with
 * map_cache_put(). With @fd at -1, an arena that is not mapped yet is -ENOENT.
 */
int map_cache_get_arena(struct map_cache *maps, const struct rkey_wire *key, int fd,
			struct map_entry **result, char **address);
int map_cache_get_module(struct map_cache *maps, const struct rkey_wire *key,
			 const struct device *device, struct map_entry **result, char **address);

/* As device_mapping_check(). An arena's mapping cannot fail. */
static inline int map_entry_check(const struct map_entry *map)
{
	return map && map->mapping.base ? device_mapping_check(&map->mapping) : 0;
}

/* Whether any access has met a scratch page, whatever has become of the region since. */
static inline bool map_entry_faulted(const struct map_entry *map)
{
	return map && map->mapping.base && device_mapping_faulted(&map->mapping);
}

static inline struct range map_entry_range(const struct map_entry *map)
{
	return map->mapping.base ? (struct range){ map->mapping.base, map->mapping.size } :
				   (struct range){ map->view.base, map->view.size };
}

void map_cache_put(struct map_cache *maps, struct map_entry *map);

/* Keeps an entry that is in use mapped until map_cache_release(), however often it is called. */
void map_cache_keep(struct map_cache *maps, struct map_entry *map);
void map_cache_release(struct map_cache *maps, struct map_entry *map);

#endif

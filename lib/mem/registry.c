// SPDX-License-Identifier: BSD-2-Clause
/* Registering regions, and their keys. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "util/blob.h"
#include "util/memcheck.h"
#include "util/system.h"
#include "mem/registry.h"

#define ACCESS_ALL (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE)
#define ACCESS_HINTS (MEMTUG_ACCESS_ON_DEMAND | MEMTUG_ACCESS_STABLE)

void registry_init(struct registry *registry, const struct config *config,
		   const struct device *device, uint64_t endpoint)
{
	*registry = (struct registry){ .config = config, .device = device, .endpoint = endpoint };
	registry->pid = getpid();
	registry->generation = fork_generation();
	registry->terms = config->trust == TRUST_USER ? RKEY_TRUSTS_USER : 0;
	list_init(&registry->partial_overlaps);
	rcache_init(&registry->rcache, device, config->registration_cache);
	heap_init(&registry->heap);
}

static void destroy_table(struct registry *registry)
{
	if (!registry_inherited(registry))
		lifeline_release(registry->lifeline);
	registry->lifeline = NULL;
	segment_destroy(&registry->table);
	slots_destroy(&registry->slots);
	free(registry->by_slot);
	registry->by_slot = NULL;
}

void registry_destroy(struct registry *registry)
{
	for (uint32_t slot = 0; slot < registry->slots.made; slot++)
		registry_remove(registry->by_slot[slot]);
	rcache_trim(&registry->rcache, 0);
	destroy_table(registry);
	page_maps_close(&registry->maps);
}

static int create_table(struct registry *registry)
{
	uint32_t cap = registry->config->max_regions;
	uint64_t size = 0;
	int err = random_fill(&registry->last_token, sizeof(registry->last_token));

	if (err)
		return err;
	/* Counting up from here never comes to 0, which is an empty slot. */
	registry->last_token >>= 2;
	registry->by_slot = calloc(cap, sizeof(struct memtug_region *));
	if (!registry->by_slot)
		return fail(-ENOMEM, "no memory for the table of regions");
	err = slots_init(&registry->slots, &registry->table, &size, sizeof(uint64_t), cap);
	if (!err)
		err = segment_create(&registry->table, "memtug-regions", size + HAZARD_TABLE_SIZE,
				     SEGMENT_PEERS_WRITE);
	if (!err)
		err = segment_populate(&registry->table, size, page_size());
	if (err)
		destroy_table(registry);
	else
		registry->lifeline = lifeline_hold(registry->table.id.fd,
						   registry->table.size - HAZARD_TABLE_SIZE);
	return err;
}

static int take_slot(struct registry *registry)
{
	int slot = slots_get(&registry->slots);

	if (slot == -ENOSPC)
		return fail(slot, "max_regions (%u) are registered already", registry->slots.cap);
	return slot;
}

/* Sequentially consistent, so that the owner's next writes cannot be seen under the old token. */
static void set_token(const struct registry *registry, uint32_t slot, uint64_t token)
{
	atomic_store((_Atomic uint64_t *)slots_address(&registry->slots, slot), token);
	atomic_thread_fence(memory_order_release);
}

static int check_range(const void *address, uint64_t length, unsigned int access)
{
	if (!(access & ACCESS_ALL) || (access & ~(ACCESS_ALL | ACCESS_HINTS)))
		return fail(-EINVAL, "access %#x has neither READ nor WRITE, or an unknown bit",
			    access);
	if (!length)
		return fail(-EINVAL, "a region cannot be empty");
	if (!address)
		return fail(-EFAULT, "the region's address is null");
	if (length > UINTPTR_MAX - (uintptr_t)address)
		return fail(-EOVERFLOW, "%ju bytes at %p wrap around", (uintmax_t)length, address);
	return 0;
}

static unsigned int module_flags(const struct registry *registry, unsigned int access)
{
	if (registry->device->can_map && (access & MEMTUG_ACCESS_READ) &&
	    config_allows(registry->config, MEMTUG_PATH_MAPPED))
		return DEVICE_MAPPABLE;
	return 0;
}

/* The module serves no live region of a process that is not dumpable. */
static bool live_works(const struct registry *registry)
{
	return registry->device->can_follow && prctl(PR_GET_DUMPABLE) == 1;
}

/* Pinned pages copy fastest, but stop being the owner's if it unmaps, moves or discards them. */
enum pinning {
	PIN_NEVER, /* the program may do any of that */
	PIN_UNLESS_LIVE, /* a message's buffer stays, but one copy does not pay for a pin */
	PIN_FIRST, /* the allocator's pages stay for as long as they have a region */
};

/* The module's refusal is no error, since other paths remain: the key tells peers why. */
static void register_with_module(const struct registry *registry, struct rkey_wire *key,
				 unsigned int flags, enum pinning pinning)
{
	const struct device *device = registry->device;
	bool live = live_works(registry);
	int err = device->can_follow ? -ECONNREFUSED : -EOPNOTSUPP;

	if (pinning == PIN_FIRST || (pinning == PIN_UNLESS_LIVE && !live) || device->fd < 0)
		err = device_register(device, key->address, key->length, key->access, flags,
				      &key->cookie);
	if (err && live)
		err = device_register(device, key->address, key->length, key->access,
				      flags | DEVICE_LIVE, &key->cookie);
	if (!err && flags)
		key->flags |= RKEY_MAPPABLE;
	if (err && device->fd >= 0)
		log_print(&registry->config->log, MEMTUG_LOG_INFO,
			  "the module refused %ju bytes at %#jx: %s", (uintmax_t)key->length,
			  (uintmax_t)key->address, device_explain(err));
	key->cookie_error = err;
}

static void use_rcache_entry(const struct registry *registry, struct memtug_region *region,
			     struct rcache_entry *cached)
{
	region->cached = cached;
	region->key.cookie = cached->cookie;
	region->key.cookie_offset = region->key.address - cached->range[0];
	if (registry->rcache.idle_max)
		region->key.flags |= RKEY_CACHED;
	if (module_flags(registry, region->key.access))
		region->key.flags |= RKEY_MAPPABLE;
}

static void find_heap_block(struct registry *registry, struct memtug_region *region, void *address)
{
	struct rkey_wire *key = &region->key;
	struct block *block = heap_find(&registry->heap, address, key->length);

	list_init(&region->partial_overlap);
	if (block && block_holds(block, key->address, key->length)) {
		region->block = block;
		block->regions++;
		if (block->arena->segment.id.fd < 0)
			return;
		key->arena = block->arena->segment.id;
		key->arena_offset = key->address - (uintptr_t)block->arena->segment.base;
	} else if (block) {
		list_append(&registry->partial_overlaps, &region->partial_overlap);
	}
}

static void region_publish(struct registry *registry, struct memtug_region *region, uint64_t token)
{
	struct rkey_wire *key = &region->key;

	registry->cookies += !!key->cookie;
	key->endpoint = registry->endpoint;
	key->terms = registry->terms;
	key->token = token;
	key->table_address = (uintptr_t)registry->table.base;
	key->table = registry->table.id;
	region->registry = registry;
	registry->by_slot[key->slot] = region;
	set_token(registry, key->slot, key->token);
}

/* Makes a region that has its slot, and is not yet published. */
static int region_create(struct registry *registry, void *address, uint64_t length,
			 unsigned int access, struct memtug_region **result)
{
	struct memtug_region *region;
	int slot = registry->by_slot ? 0 : create_table(registry);

	if (slot < 0)
		return slot;
	region = calloc(1, sizeof(*region));
	if (!region)
		return fail(-ENOMEM, "no memory for a region");
	slot = take_slot(registry);
	if (slot < 0) {
		free(region);
		return slot;
	}
	region->key = (struct rkey_wire){
		.address = (uintptr_t)address,
		.length = length,
		.slot = slot,
		.access = access,
	};
	find_heap_block(registry, region, address);
	*result = region;
	return 0;
}

/* Returns as memory_probe(). On demand, the first page alone tells what kind of memory it is. */
static int probe_region(void *address, uint64_t length, unsigned int access)
{
	if (access & MEMTUG_ACCESS_ON_DEMAND)
		return memory_probe(address, 1, false) == MEMORY_UNPINNABLE ? MEMORY_UNPINNABLE : 0;
	return memory_probe_sparse(address, length, access & MEMTUG_ACCESS_WRITE);
}

static void region_note_stability(struct memtug_region *region, unsigned int access)
{
	bool stable = access & MEMTUG_ACCESS_STABLE;

	region->pages_stay = region->block || (stable && !(access & MEMTUG_ACCESS_ON_DEMAND));
	if (stable && !region->pages_stay)
		region->page_marks = page_marks_alloc(region->key.address, region->key.length);
	if (stable)
		region->key.flags |= RKEY_STABLE;
}

int registry_add(struct registry *registry, void *address, uint64_t length, unsigned int access,
		 bool exact, struct memtug_region **result)
{
	uint64_t token = 0;
	int kind, err = check_range(address, length, access) ?: random_fill(&token, sizeof(token));

	if (err)
		return err;
	kind = probe_region(address, length, access);
	err = kind < 0 ? kind :
			 region_create(registry, address, length, access & ACCESS_ALL, result);
	if (err)
		return err;
	region_note_stability(*result, access);
	if (kind == MEMORY_UNPINNABLE) {
		(*result)->key.flags |= RKEY_UNPINNABLE;
		(*result)->key.cookie_error = -EMEDIUMTYPE;
	} else {
		bool mappable = !exact || rkey_is_whole_pages(&(*result)->key);

		register_with_module(registry, &(*result)->key,
				     mappable ? module_flags(registry, access) : 0,
				     (*result)->block ? PIN_FIRST : PIN_NEVER);
	}
	if (access & MEMTUG_ACCESS_WRITE)
		memcheck_written(address, length);
	region_publish(registry, *result, token | USER_TOKEN);
	span_add_region(*result);
	return 0;
}

/* Returns -EMEDIUMTYPE for memory that only this process can copy. */
static int probe_buffer(const struct registry *registry, void *address, uint64_t length,
			unsigned int flags)
{
	bool wanted = (flags & BUFFER_PROBED) || registry->device->fd >= 0 ||
		      device_mappings_made();
	int err;

	if (!wanted || heap_find(&registry->heap, address, length))
		return 0;
	err = memory_probe(address, length, flags & BUFFER_WRITABLE);
	return err == MEMORY_UNPINNABLE ? -EMEDIUMTYPE : err;
}

/*
 * A buffer that is in the cache, or the allocator's, costs no system call. The cache's is looked at
 * again if a mapping through the module, which no peer can reach, may since have taken its place.
 */
int registry_add_buffer(struct registry *registry, void *address, uint64_t length,
			unsigned int flags, struct memtug_region **result)
{
	unsigned int access = flags & BUFFER_WRITABLE ? ACCESS_ALL : MEMTUG_ACCESS_READ;
	bool exact = flags & BUFFER_EXACT;
	uint64_t mappings_made = device_mappings_made();
	struct rcache_entry *cached = NULL;
	int err = 0;

	if (!exact)
		cached = rcache_find(&registry->rcache, (uintptr_t)address, length, access);
	if (!cached || cached->mappings_made != mappings_made)
		err = probe_buffer(registry, address, length, flags);
	if (!err && !cached && !exact && live_works(registry))
		cached = rcache_create(&registry->rcache, (uintptr_t)address, length, access,
				       module_flags(registry, access));
	if (!err)
		err = region_create(registry, address, length, access, result);
	if (err) {
		if (cached)
			rcache_put(&registry->rcache, cached);
		return err;
	}
	if (cached) {
		cached->mappings_made = mappings_made;
		use_rcache_entry(registry, *result, cached);
	} else {
		register_with_module(registry, &(*result)->key,
				     exact ? 0 : module_flags(registry, access), PIN_UNLESS_LIVE);
	}
	region_publish(registry, *result, ++registry->last_token);
	if (exact)
		(*result)->key.table = (*result)->key.arena = (struct segment_id){ 0 };
	return 0;
}

void registry_clear_token(const struct memtug_region *region)
{
	set_token(region->registry, region->key.slot, 0);
}

void registry_remove(struct memtug_region *region)
{
	struct registry *registry;

	if (!region)
		return;
	registry = region->registry;
	registry_clear_token(region);
	span_remove_region(region);
	if (region->cached)
		rcache_put(&registry->rcache, region->cached);
	else if (region->key.cookie)
		device_deregister(registry->device, region->key.cookie);
	registry->cookies -= !!region->key.cookie;
	if (region->block)
		region->block->regions--;
	list_remove(&region->partial_overlap);
	registry->by_slot[region->key.slot] = NULL;
	slots_put(&registry->slots, region->key.slot);
	free(region->page_marks);
	free(region);
}

static bool block_partly_registered(const struct registry *registry, const struct block *block)
{
	list_for_each(node, &registry->partial_overlaps) {
		const struct rkey_wire *key =
			&container_of(node, struct memtug_region, partial_overlap)->key;

		if (key->address < (uintptr_t)block->start + block->length &&
		    key->address + key->length > (uintptr_t)block->start)
			return true;
	}
	return false;
}

int registry_free_memory(struct registry *registry, void *address)
{
	struct block *block = heap_find(&registry->heap, address, 1);

	if (!address || registry_inherited(registry))
		return 0;
	if (!block || block->start != address)
		return fail(-EINVAL, "%p is not an allocation of this endpoint", address);
	if (block->regions || block_partly_registered(registry, block))
		return fail(-EBUSY, "the allocation at %p still has a region in it", address);
	if (block->watchers)
		return fail(-EBUSY, "a thread waits for a word of the allocation at %p", address);
	registry_invalidate(registry, block->start, block->length);
	heap_free(&registry->heap, block);
	return 0;
}

int memtug_region_key(const struct memtug_region *region, void *key, size_t size)
{
	if (!region)
		return fail_null("region");
	if (registry_inherited(region->registry))
		return fail_inherited();
	return blob_pack(BLOB_KEY, &region->key, sizeof(region->key), key, size);
}

const struct memtug_region *registry_find(const struct registry *registry, uint32_t slot,
					  uint64_t token)
{
	const struct memtug_region *region = slot < registry->slots.made ? registry->by_slot[slot] :
									   NULL;

	return region && region->key.token == token ? region : NULL;
}

int registry_resolve(const struct registry *registry, const struct region_ref *ref, uint64_t length,
		     unsigned int access, char **address)
{
	const struct memtug_region *region = registry_find(registry, ref->slot, ref->token);

	/* A buffer's token can be guessed, so no answer may tell it from one that does not exist. */
	if (!region || !(ref->token & USER_TOKEN))
		return -ESTALE;
	if (!(region->key.access & access))
		return -EACCES;
	if (!range_within(ref->offset, length, region->key.length))
		return -ERANGE;
	*address = (char *)(uintptr_t)(region->key.address + ref->offset);
	return 0;
}

int registry_resolve_present(struct registry *registry, const struct region_ref *ref,
			     uint64_t length, unsigned int access, bool trusted, char **address)
{
	int err = registry_resolve(registry, ref, length, access, address);
	struct range found = { 0 };
	struct page_check check;

	if (err || !length || registry->by_slot[ref->slot]->pages_stay)
		return err;
	check = region_page_check(registry, registry->by_slot[ref->slot], access, trusted, &found);
	return page_check_range(&check, *address, length) ? 0 : -EFAULT;
}

static bool arena_is_lent(const struct registry *registry, const struct segment_id *id,
			  uint64_t peer)
{
	for (uint32_t slot = 0; slot < registry->slots.made; slot++) {
		const struct memtug_region *region = registry->by_slot[slot];

		if (region && region->lent_to && segment_id_equal(&region->key.arena, id) &&
		    region->lent_to(region->lent_arg, peer))
			return true;
	}
	return false;
}

int registry_segment_fd(const struct registry *registry, const struct segment_id *id, uint64_t peer,
			bool trusted)
{
	if (!trusted && !arena_is_lent(registry, id, peer))
		return -1;
	if (trusted && registry->table.base && segment_id_equal(&registry->table.id, id))
		return registry->table.id.fd;
	return heap_segment_fd(&registry->heap, id);
}

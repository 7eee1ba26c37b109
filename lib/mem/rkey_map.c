// SPDX-License-Identifier: BSD-2-Clause
/*
 * Opening a peer's region, and mapping it.
 *
 * Allocator memory is mapped from its arena, which also takes the owner's table of tokens. Both
 * descriptors come through /proc if possible, since that needs nothing of the owner. Otherwise the
 * module maps the region, and failing that the owner is asked. An untrusted peer maps only through
 * the module, but for the arenas that a group lends its members.
 */
#include <unistd.h>

#include "util/memcheck.h"
#include "util/system.h"
#include "mem/rkey.h"

void rkey_owner_init(struct rkey_owner *owner, struct rkey_context *context, uint64_t id,
		     rkey_request_fd_fn request_fd)
{
	*owner = (struct rkey_owner){ .context = context, .id = id, .request_fd = request_fd };
	owner->cma[false] = UNPROBED;
	owner->cma[true] = UNPROBED;
	list_init(&owner->waiting);
}

static bool is_self(const struct rkey_owner *owner)
{
	return owner->id == owner->context->own->endpoint;
}

static int open_owner_segment(const struct rkey_owner *owner, const struct segment_id *id)
{
	return owner->pid ? segment_open_via_proc(owner->pid, id) : -ENOENT;
}

static int map_table(struct rkey_owner *owner, int fd)
{
	if (fd < 0)
		return -ESTALE;
	return view_map(&owner->table, fd, 0, sizeof(uint64_t), VIEW_WHOLE, false);
}

static void find_token(struct rkey *rkey)
{
	struct rkey_owner *owner = rkey->owner;
	const struct segment *own = &owner->context->own->table;
	struct view table = owner->table;

	if (!rkey->trusted)
		return;
	if (is_self(owner))
		table = (struct view){ .base = own->base, .size = own->size };
	if (rkey->key.slot < table.size / sizeof(uint64_t))
		rkey->token = (const _Atomic uint64_t *)table.base + rkey->key.slot;
	else if (table.base || is_self(owner))
		rkey->stale = true;
}

/* Nobody can vouch for a key from a peer, but this endpoint's own it can compare. */
static bool is_own_key(const struct registry *own, const struct rkey_wire *key)
{
	const struct memtug_region *region = registry_find(own, key->slot, key->token);

	return region && (region->key.access & key->access) && key->length <= region->key.length &&
	       key->address == region->key.address;
}

/* A rendezvous has its claims instead. */
static bool needs_hazard(const struct rkey *rkey)
{
	return !rkey->transient && (rkey->key.access & MEMTUG_ACCESS_WRITE);
}

static void claim_hazard_slot(struct rkey_owner *owner)
{
	int fd;

	if (owner->slot.word || owner->table.size <= HAZARD_TABLE_SIZE)
		return;
	/* A child that had the descriptor would keep the slot after this process has died. */
	fork_lock();
	fd = open_owner_segment(owner, &owner->table_id);
	if (fd >= 0)
		hazard_slot_claim(&owner->slot, fd, owner->table.size - HAZARD_TABLE_SIZE);
	fd_close(&fd);
	fork_unlock();
	if (owner->slot.word)
		owner->hazard = owner->slot.word;
}

int rkey_open(struct rkey *rkey, struct rkey_owner *owner, const struct rkey_wire *key,
	      bool transient, bool trusted)
{
	if (!key->length || !key->token || key->length > PTRDIFF_MAX ||
	    !(key->access & (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE)))
		return fail(-EBADMSG, "the key describes no region");
	*rkey = (struct rkey){
		.key = *key,
		.owner = owner,
		.mapped = UNPROBED,
		.device = UNPROBED,
		.stale = is_self(owner) && !is_own_key(owner->context->own, key),
		.transient = transient,
		.trusted = trusted && key->table.inode,
		.hazard = &rkey->unwatched,
	};
	list_init(&rkey->waiting);
	if (owner->remote) {
		rkey->mapped = rkey->device = owner->cma[false] = owner->cma[true] = -EREMOTE;
		return 0;
	}
	if (rkey->trusted && !owner->table_id.inode && !is_self(owner)) {
		int fd = open_owner_segment(owner, &key->table);

		owner->table_id = key->table;
		if (map_table(owner, fd))
			owner->request_fd(owner, &owner->table_id);
		fd_close(&fd);
	}
	if (rkey->trusted && needs_hazard(rkey))
		claim_hazard_slot(owner);
	find_token(rkey);
	return rkey_check(rkey);
}

void rkey_close(struct rkey *rkey)
{
	list_remove(&rkey->waiting);
	if (rkey->map)
		map_cache_put(&rkey->owner->context->maps, rkey->map);
	rkey->map = NULL;
}

static int map_arena(struct rkey *rkey, int fd)
{
	struct rkey_context *context = rkey->owner->context;
	int err;

	if (needs_hazard(rkey) && !rkey->owner->hazard)
		return -ECONNRESET;
	err = map_cache_get_arena(&context->maps, &rkey->key, fd, &rkey->map, &rkey->address);
	if (!err && needs_hazard(rkey)) {
		rkey->hazard = rkey->owner->hazard;
		rkey->fence = context->must_fence || (rkey->key.terms & RKEY_WRITERS_FENCE);
		hazard_arm(rkey->hazard);
	}
	return err;
}

static bool lacks_table(const struct rkey *rkey)
{
	return rkey->trusted && !rkey->token;
}

/* Returns -ENOENT if it takes a descriptor from the owner. */
static int map_arena_unaided(struct rkey *rkey)
{
	int fd, err = lacks_table(rkey) ? -ENOENT : map_arena(rkey, -1);

	if (err != -ENOENT || lacks_table(rkey))
		return err;
	fd = open_owner_segment(rkey->owner, &rkey->key.arena);
	err = map_arena(rkey, fd);
	fd_close(&fd);
	return err;
}

/* Returns -EMEDIUMTYPE if the module has no part to play. */
static int map_by_module(struct rkey *rkey)
{
	struct rkey_context *context = rkey->owner->context;

	if (!(rkey->key.flags & RKEY_MAPPABLE) || !context->device->can_map)
		return -EMEDIUMTYPE;
	if (!rkey->trusted && (rkey->transient || !rkey_is_whole_pages(&rkey->key)))
		return -EMEDIUMTYPE;
	/* valgrind knows nothing of a mapping that an ioctl has made. */
	if (memcheck_running())
		return -ENOEXEC;
	/* A mapping for a single pass costs more than the module's own copy. */
	if (rkey->transient && !(rkey->key.flags & RKEY_CACHED))
		return -EMEDIUMTYPE;
	return map_cache_get_module(&context->maps, &rkey->key, context->device, &rkey->map,
				    &rkey->address);
}

static void request_next_fd(struct rkey_owner *owner)
{
	const struct rkey *first = container_of(owner->waiting.next, struct rkey, waiting);

	if (!list_empty(&owner->waiting))
		owner->request_fd(owner, first->trusted && !owner->table.base ? &owner->table_id :
										&first->key.arena);
}

static void finish_mapping(struct rkey *rkey, int result)
{
	list_remove(&rkey->waiting);
	rkey->mapped = result;
	rkey->by_module = rkey->map && rkey->map->mapping.base;
	if (result == -ESTALE)
		rkey->stale = true;
}

int rkey_map(struct rkey *rkey)
{
	struct rkey_owner *owner = rkey->owner;
	int err;

	if (rkey->mapped != UNPROBED)
		return rkey->mapped;
	if (is_self(owner)) {
		rkey->address = (char *)(uintptr_t)rkey->key.address;
		err = 0;
	} else if (!rkey->key.arena.inode || !(rkey->trusted || rkey->lent)) {
		err = map_by_module(rkey);
	} else {
		err = map_arena_unaided(rkey);
		if (err == -ENOENT)
			err = map_by_module(rkey) ? -EINPROGRESS : 0;
	}
	finish_mapping(rkey, err);
	if (err == -EINPROGRESS) {
		list_append(&owner->waiting, &rkey->waiting);
		request_next_fd(owner);
	}
	return err;
}

static int resume_mapping(struct rkey *rkey, const struct segment_id *id, int fd)
{
	find_token(rkey);
	if (lacks_table(rkey))
		return rkey->owner->table.base ? -ESTALE : -EINPROGRESS;
	if (!segment_id_equal(id, &rkey->key.arena))
		return -EINPROGRESS;
	return fd < 0 ? -ESTALE : map_arena(rkey, fd);
}

void rkey_owner_take_fd(struct rkey_owner *owner, const struct segment_id *id, int fd)
{
	bool is_table = !owner->table.base && segment_id_equal(id, &owner->table_id);
	int table_error = is_table ? map_table(owner, fd) : 0;

	list_for_each(node, &owner->waiting) {
		struct rkey *rkey = container_of(node, struct rkey, waiting);
		int err = table_error ? table_error : resume_mapping(rkey, id, fd);

		if (err != -EINPROGRESS)
			finish_mapping(rkey, err);
	}
	request_next_fd(owner);
}

void rkey_owner_flush(struct rkey_owner *owner)
{
	owner->hazard = NULL;
	hazard_slot_release(&owner->slot);
	list_for_each(node, &owner->waiting)
		finish_mapping(container_of(node, struct rkey, waiting), -ECONNRESET);
	map_cache_evict_owner(&owner->context->maps, owner->id);
}

void rkey_owner_destroy(struct rkey_owner *owner)
{
	rkey_owner_flush(owner);
	view_unmap(&owner->table);
}

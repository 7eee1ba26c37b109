// SPDX-License-Identifier: BSD-2-Clause
/*
 * Opening a peer's region, and mapping it.
 *
 * Allocator memory is mapped from its arena, which also takes the owner's table of tokens. Both
 * descriptors come through /proc if possible, since that needs nothing of the owner. Otherwise the
 * module maps the region, and failing that the owner is asked.
 */
#include <unistd.h>

#include "os/system.h"
#include "region/reach.h"

void owner_init(struct owner *owner, struct holder *holder, uint64_t id, owner_ask_fn ask)
{
	*owner = (struct owner){ .holder = holder, .id = id, .ask = ask };
	owner->cma[false] = UNPROBED;
	owner->cma[true] = UNPROBED;
	list_init(&owner->waiting);
}

static bool is_self(const struct owner *owner)
{
	return owner->id == owner->holder->own->endpoint;
}

static int borrow(const struct owner *owner, const struct segment_id *id)
{
	return owner->pid ? segment_borrow(owner->pid, id) : -ENOENT;
}

static int map_table(struct owner *owner, int fd)
{
	if (fd < 0)
		return -ESTALE;
	return view_map(&owner->table, fd, 0, sizeof(uint64_t), VIEW_WHOLE, false);
}

static void find_token(struct reach *reach)
{
	struct owner *owner = reach->owner;
	const struct segment *own = &owner->holder->own->table;
	struct view table = owner->table;

	if (is_self(owner))
		table = (struct view){ .base = own->base, .size = own->size };
	if (reach->key.slot < table.size / sizeof(uint64_t))
		reach->token = (const _Atomic uint64_t *)table.base + reach->key.slot;
	else if (table.base || is_self(owner))
		reach->stale = true;
}

/* Nobody can vouch for a key from a peer, but this endpoint's own it can compare. */
static bool is_own_key(const struct registry *own, const struct key *key)
{
	struct region_ref ref = { .token = key->token, .slot = key->slot };
	char *address;

	return !registry_resolve(own, &ref, key->length, key->access, &address) &&
	       (uintptr_t)address == key->address;
}

int reach_open(struct reach *reach, struct owner *owner, const struct key *key, bool brief)
{
	if (!key->length || !key->token || !key->table.inode || key->length > PTRDIFF_MAX ||
	    !(key->access & (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE)))
		return fail(-EBADMSG, "the key describes no region");
	*reach = (struct reach){
		.key = *key,
		.owner = owner,
		.mapped = UNPROBED,
		.device = UNPROBED,
		.stale = is_self(owner) && !is_own_key(owner->holder->own, key),
		.brief = brief,
	};
	list_init(&reach->waiting);
	if (owner->far) {
		reach->mapped = reach->device = owner->cma[false] = owner->cma[true] = -EREMOTE;
		return 0;
	}
	if (!owner->table_id.inode && !is_self(owner)) {
		int fd = borrow(owner, &key->table);

		owner->table_id = key->table;
		if (map_table(owner, fd))
			owner->ask(owner, &owner->table_id);
		fd_close(&fd);
	}
	find_token(reach);
	return reach_check(reach);
}

void reach_close(struct reach *reach)
{
	list_remove(&reach->waiting);
	if (reach->window)
		window_put(&reach->owner->holder->windows, reach->window);
	reach->window = NULL;
}

static int map_arena(struct reach *reach, int fd)
{
	return window_of_arena(&reach->owner->holder->windows, &reach->key, fd, &reach->window,
			       &reach->address);
}

/* Returns -ENOENT if it takes a descriptor from the owner. */
static int map_arena_unaided(struct reach *reach)
{
	int fd, err = reach->token ? map_arena(reach, -1) : -ENOENT;

	if (err != -ENOENT || !reach->token)
		return err;
	fd = borrow(reach->owner, &reach->key.arena);
	err = map_arena(reach, fd);
	fd_close(&fd);
	return err;
}

/* Returns -EMEDIUMTYPE if the module has no part to play. */
static int map_by_module(struct reach *reach)
{
	struct holder *holder = reach->owner->holder;

	if (!(reach->key.flags & KEY_MAPPABLE) || !holder->device->can_map)
		return -EMEDIUMTYPE;
	/* A mapping for a single pass costs more than the module's own copy. */
	if (reach->brief && !(reach->key.flags & KEY_LASTING))
		return -EMEDIUMTYPE;
	return window_of_module(&holder->windows, &reach->key, holder->device, &reach->window,
				&reach->address);
}

static void ask_for_next(struct owner *owner)
{
	const struct reach *first = container_of(owner->waiting.next, struct reach, waiting);

	if (!list_empty(&owner->waiting))
		owner->ask(owner, owner->table.base ? &first->key.arena : &owner->table_id);
}

static void settle(struct reach *reach, int result)
{
	list_remove(&reach->waiting);
	reach->mapped = result;
	if (result == -ESTALE)
		reach->stale = true;
}

int reach_map(struct reach *reach)
{
	struct owner *owner = reach->owner;
	int err;

	if (reach->mapped != UNPROBED)
		return reach->mapped;
	if (is_self(owner)) {
		reach->address = (char *)(uintptr_t)reach->key.address;
		err = 0;
	} else if (!reach->key.arena.inode) {
		err = map_by_module(reach);
	} else {
		err = map_arena_unaided(reach);
		if (err == -ENOENT)
			err = map_by_module(reach) ? -EINPROGRESS : 0;
	}
	settle(reach, err);
	if (err == -EINPROGRESS) {
		list_append(&owner->waiting, &reach->waiting);
		ask_for_next(owner);
	}
	return err;
}

static int resume(struct reach *reach, const struct segment_id *id, int fd)
{
	find_token(reach);
	if (!reach->token)
		return -ESTALE;
	if (!segment_id_equal(id, &reach->key.arena))
		return -EINPROGRESS;
	return fd < 0 ? -ESTALE : map_arena(reach, fd);
}

void owner_lent(struct owner *owner, const struct segment_id *id, int fd)
{
	int table_error = owner->table.base ? 0 : map_table(owner, fd);

	list_for_each(node, &owner->waiting) {
		struct reach *reach = container_of(node, struct reach, waiting);
		int err = table_error ? table_error : resume(reach, id, fd);

		if (err != -EINPROGRESS)
			settle(reach, err);
	}
	ask_for_next(owner);
}

void owner_forget(struct owner *owner)
{
	list_for_each(node, &owner->waiting)
		settle(container_of(node, struct reach, waiting), -ECONNRESET);
	windows_forget(&owner->holder->windows, owner->id);
}

void owner_destroy(struct owner *owner)
{
	owner_forget(owner);
	view_unmap(&owner->table);
}

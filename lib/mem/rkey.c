// SPDX-License-Identifier: BSD-2-Clause
/* Choosing a path to a peer's region, moving data by it, and saying why another will not do. */
#include <inttypes.h>
#include <stdio.h>

#include "mem/cma.h"
#include "mem/rkey_mapped.h"

static const char hole_reason[] = "the owner has unmapped part of the region, or is not dumpable";
static const char trust_remedy[] = "for peers of no common job; see the trust setting";

static int fail_stale(struct rkey *rkey)
{
	rkey->stale = true;
	return fail(-ESTALE, "the region has been deregistered, or its owner is exiting");
}

int rkey_check(struct rkey *rkey)
{
	int err = rkey->stale || !rkey_token_good(rkey) ? -ESTALE : map_entry_check(rkey->map);

	if (err == -ENXIO)
		return fail(-EFAULT, "%s", hole_reason);
	return err ? fail_stale(rkey) : 0;
}

static struct cma_target cma_target(const struct rkey *rkey)
{
	return (struct cma_target){
		.pid = rkey->owner->pid,
		.address = rkey->key.address,
		.guard = rkey->key.table_address + rkey->key.slot * sizeof(uint64_t),
		.token = rkey->key.token,
	};
}

/* A probe that is told the region has gone has shown that the path works. */
static int probe_result(struct rkey *rkey, int err)
{
	if (err != -ESTALE)
		return err;
	rkey->stale = true;
	return 0;
}

static noinline int probe_device(struct rkey *rkey)
{
	const struct device *device = rkey->owner->context->device;

	if (device->fd < 0 || !rkey->key.cookie)
		return -ENODEV;
	return rkey->transient ? 0 : probe_result(rkey, device_probe(device, rkey->key.cookie));
}

static noinline int probe_cma(struct rkey *rkey, bool write)
{
	struct cma_target target = cma_target(rkey);

	return target.pid ? probe_result(rkey, cma_probe(&target, write)) : -ESRCH;
}

/* Returns 0 if the path works, as far as anybody knows. */
static force_inline int path_state(struct rkey *rkey, bool write, enum memtug_path path)
{
	switch (path) {
	case MEMTUG_PATH_MAPPED:
		return rkey->mapped == UNPROBED ? rkey_map(rkey) : rkey->mapped;
	case MEMTUG_PATH_DEVICE:
		if (unlikely(rkey->device == UNPROBED))
			rkey->device = probe_device(rkey);
		return rkey->device;
	case MEMTUG_PATH_CMA:
		if (unlikely(!rkey->trusted))
			return -EPERM;
		if (unlikely(rkey->key.flags & RKEY_UNPINNABLE))
			return -EMEDIUMTYPE;
		if (unlikely(rkey->owner->cma[write] == UNPROBED))
			rkey->owner->cma[write] = probe_cma(rkey, write);
		return rkey->owner->cma[write];
	default:
		return 0;
	}
}

static void explain_module(const struct rkey *rkey, int err, char *text, size_t size)
{
	const struct device *device = rkey->owner->context->device;

	if (device->fd < 0)
		snprintf(text, size, "%s%s", device->fd == -ENODEV ? "" : "cannot use the module: ",
			 device_explain(device->fd));
	else if (!rkey->key.cookie)
		snprintf(text, size, "the owner could not use the module: %s",
			 device_explain(rkey->key.cookie_error));
	else
		snprintf(text, size, "the module refused: %s", device_explain(err));
}

static void explain_mapped(const struct rkey *rkey, char *text, size_t size)
{
	const struct rkey_wire *key = &rkey->key;
	char module[ERROR_TEXT_MAX / 2];

	explain_module(rkey, rkey->mapped, module, sizeof(module));
	if (rkey->mapped == -EINPROGRESS)
		snprintf(text, size, "the owner has yet to make progress and hand its memory over");
	else if (rkey->mapped == -ENXIO)
		snprintf(text, size, "%s", hole_reason);
	else if (rkey->mapped == -ENOEXEC)
		snprintf(text, size, "valgrind cannot follow the module's mappings");
	else if (!rkey->trusted && !rkey_is_whole_pages(key))
		snprintf(text, size, "only a region of whole pages is mapped %s", trust_remedy);
	else if (!rkey->trusted && (!key->cookie || rkey->owner->context->device->fd < 0))
		snprintf(text, size, "%s, and nothing else maps %s", module, trust_remedy);
	else if (key->arena.inode && rkey->trusted)
		snprintf(text, size, "mapping the owner's memory failed: %s",
			 error_name(rkey->mapped));
	else if (key->cookie && !(key->flags & RKEY_MAPPABLE))
		snprintf(text, size,
			 "the region is write-only, or the owner's paths leave mapped out");
	else
		snprintf(text, size, "the memory is not from memtug_memory_alloc(); %s", module);
}

/* Whether the copy path serves even if the paths setting leaves it out. */
static bool copy_stands_in(const struct rkey *rkey)
{
	const struct config *config = rkey->owner->context->config;

	return rkey->transient || rkey->owner->remote || (rkey->key.flags & RKEY_UNPINNABLE) ||
	       (!rkey->trusted && (config_allows(config, MEMTUG_PATH_MAPPED) ||
				   config_allows(config, MEMTUG_PATH_CMA)));
}

bool rkey_obstacle(struct rkey *rkey, bool write, enum memtug_path path, char *text, size_t size)
{
	int err;

	if (path == MEMTUG_PATH_COPY && copy_stands_in(rkey))
		return false;
	if (rkey->owner->remote) {
		snprintf(text, size, "the owner is on another node");
		return true;
	}
	if (!config_allows(rkey->owner->context->config, path)) {
		snprintf(text, size, "the paths setting leaves it out");
		return true;
	}
	err = path_state(rkey, write, path);
	if (!err)
		return false;
	if (path == MEMTUG_PATH_MAPPED)
		explain_mapped(rkey, text, size);
	else if (path == MEMTUG_PATH_DEVICE)
		explain_module(rkey, err, text, size);
	else if (!rkey->trusted)
		snprintf(text, size, "it cannot be cut off, and so is not %s", trust_remedy);
	else if (err == -EMEDIUMTYPE)
		snprintf(text, size, "the kernel cannot pin this kind of memory");
	else if (!rkey->owner->pid)
		snprintf(text, size, "the owner is not visible from this pid namespace");
	else
		snprintf(text, size, "process_vm_%sv: %s", write ? "write" : "read",
			 cma_explain(err));
	return true;
}

static noinline int fail_pathless(struct rkey *rkey, bool write)
{
	const struct path_order *order = &rkey->owner->context->config->paths;
	char why[ERROR_TEXT_MAX];

	if (rkey->owner->pid && rkey->owner->cma[write] == -ESRCH)
		return fail_stale(rkey);
	if (rkey->mapped == -ENXIO)
		return fail(-EFAULT, "%s", hole_reason);
	error_set(0, "no path reaches the region");
	for (unsigned int i = 0; i < order->count; i++)
		if (rkey_obstacle(rkey, write, order->path[i], why, sizeof(why)))
			error_set(0, "%s; %s: %s", memtug_last_error(),
				  memtug_path_name(order->path[i]), why);
	return -EOPNOTSUPP;
}

/* It leaves the token of a mapped region to its caller. */
static force_inline int choose_path(struct rkey *rkey, bool write)
{
	const struct path_order *order = &rkey->owner->context->config->paths;
	int path = -EOPNOTSUPP;

	for (unsigned int i = 0; i < order->count; i++) {
		if (!path_state(rkey, write, order->path[i])) {
			path = (int)order->path[i];
			break;
		}
	}
	if (unlikely(rkey->stale || (path != MEMTUG_PATH_MAPPED && !rkey_token_good(rkey))))
		return fail_stale(rkey);
	if (likely(path >= 0 && path != MEMTUG_PATH_COPY))
		return path;
	if (copy_stands_in(rkey))
		path = MEMTUG_PATH_COPY;
	/* The copy path would wait for the owner's progress too, and be slower after it. */
	if (rkey->mapped == -EINPROGRESS && (path < 0 || order->path[0] != MEMTUG_PATH_COPY))
		return MEMTUG_PATH_MAPPED;
	return path < 0 ? fail_pathless(rkey, write) : path;
}

int rkey_path(struct rkey *rkey, bool write)
{
	int path = choose_path(rkey, write);

	return path == MEMTUG_PATH_MAPPED && !rkey_token_good(rkey) ? fail_stale(rkey) : path;
}

bool rkey_has_device(struct rkey *rkey)
{
	return !path_state(rkey, false, MEMTUG_PATH_DEVICE) && !rkey->stale &&
	       rkey_token_good(rkey);
}

static int move_mapped(struct rkey *rkey, bool write, const struct memtug_piece *pieces,
		       unsigned int count)
{
	if (unlikely(!rkey_mapped_begin(rkey, write)))
		return -ESTALE;
	for (const struct memtug_piece *piece = pieces; piece < pieces + count; piece++) {
		char *remote = rkey->address + piece->offset;
		char *to = write ? remote : piece->buffer, *from = write ? piece->buffer : remote;

		if (unlikely(rkey->streaming))
			copy_streaming(to, from, piece->length);
		else
			copy_bytes(to, from, piece->length);
	}
	rkey->mapped_length[write] = rkey->key.length;
	return rkey_mapped_end(rkey, write);
}

static force_inline int move_device(const struct rkey *rkey, bool write,
				    const struct memtug_piece *pieces, unsigned int count)
{
	struct device_target target = rkey_device_target(rkey);
	int err = device_move(rkey->owner->context->device, &target, write, pieces, count);

	/* A cookie from the registration cache outlasts its region. */
	return err || rkey_token_good(rkey) ? err : -ESTALE;
}

/* Reads the guard unless the owner's lifeline will do. */
static force_inline int move_cma_guarded(const struct rkey *rkey, bool write,
					 const struct memtug_piece *pieces, unsigned int count)
{
	struct cma_target target = cma_target(rkey);
	struct rkey_owner *owner = rkey->owner;
	bool guarded = !rkey->token || !owner->lifeline || !lifeline_is_held(owner->lifeline);
	int err = cma_move(&target, write, pieces, count, guarded);

	if (!err && guarded && owner->table.size > HAZARD_TABLE_SIZE)
		owner->lifeline = owner->table.base + owner->table.size - HAZARD_TABLE_SIZE;
	if (err || guarded || write)
		return err;
	atomic_thread_fence(memory_order_acquire);
	return lifeline_is_held(owner->lifeline) ? 0 : cma_check_guard(&target);
}

static force_inline int move_cma(const struct rkey *rkey, bool write,
				 const struct memtug_piece *pieces, unsigned int count)
{
	struct cma_target target = cma_target(rkey);
	int err;

	if (rkey->transient)
		return cma_move(&target, write, pieces, count, true);
	if (!write) {
		err = move_cma_guarded(rkey, false, pieces, count);
		return err || rkey_token_good(rkey) ? err : -ESTALE;
	}
	hazard_enter(rkey->owner->hazard, target.token, true);
	err = rkey_token_good(rkey) ? move_cma_guarded(rkey, true, pieces, count) : -ESTALE;
	hazard_leave(rkey->owner->hazard);
	return err;
}

static noinline void disable_path(struct rkey *rkey, bool write, enum memtug_path path, int err)
{
	char why[ERROR_TEXT_MAX];

	rkey->mapped_length[false] = rkey->mapped_length[true] = rkey->atomic_length = 0;
	if (path == MEMTUG_PATH_MAPPED)
		rkey->mapped = err;
	else if (path == MEMTUG_PATH_DEVICE)
		rkey->device = err;
	else
		rkey->owner->cma[write] = err;
	rkey_obstacle(rkey, write, path, why, sizeof(why));
	log_print(&rkey->owner->context->config->log, MEMTUG_LOG_INFO,
		  "peer %016" PRIx64 ": giving up the %s path: %s", rkey->owner->id,
		  memtug_path_name(path), why);
}

/* A path may fail part of the way through. The next one moves all the pieces again. */
int rkey_move(struct rkey *rkey, bool write, const struct memtug_piece *pieces, unsigned int count)
{
	for (;;) {
		int err, path = choose_path(rkey, write);

		if (path == MEMTUG_PATH_MAPPED)
			err = rkey->mapped ? RKEY_PENDING : move_mapped(rkey, write, pieces, count);
		else if (path == MEMTUG_PATH_DEVICE)
			err = move_device(rkey, write, pieces, count);
		else if (path == MEMTUG_PATH_CMA)
			err = move_cma(rkey, write, pieces, count);
		else
			return path < 0 ? path : RKEY_EMULATE;
		rkey->used = path;
		if (likely(err >= 0))
			return err;
		if (err == -ESTALE)
			return fail_stale(rkey);
		if (err == -EFAULT)
			return fail(err,
				    "the local buffer, or the owner's memory, has a bad address");
		disable_path(rkey, write, path, err);
	}
}

/* A word's alignment is checked by the key's address, which a corrupt owner can make up. */
static bool mapping_is_aligned(const struct rkey *rkey)
{
	return ((uintptr_t)rkey->address ^ rkey->key.address) % sizeof(uint64_t) == 0;
}

/* It leaves the token of a mapped region to its caller. */
static force_inline int choose_atomic_path(struct rkey *rkey)
{
	bool mapped = config_allows(rkey->owner->context->config, MEMTUG_PATH_MAPPED) &&
		      !path_state(rkey, true, MEMTUG_PATH_MAPPED) && mapping_is_aligned(rkey);
	int err = mapped ? map_entry_check(rkey->map) : 0;

	if (unlikely(rkey->stale || (!mapped && !rkey_token_good(rkey)) || err == -ESTALE))
		return fail_stale(rkey);
	if (unlikely(err))
		disable_path(rkey, true, MEMTUG_PATH_MAPPED, err);
	return mapped && !err ? MEMTUG_PATH_MAPPED : MEMTUG_PATH_COPY;
}

int rkey_atomic_path(struct rkey *rkey)
{
	int path = choose_atomic_path(rkey);

	return rkey_token_good(rkey) ? path : fail_stale(rkey);
}

/* Unlike a copy, an atomic that may have missed cannot be made again by another path. */
int rkey_update(struct rkey *rkey, const struct memtug_update *update, void *fetched)
{
	int path = choose_atomic_path(rkey);

	if (unlikely(path != MEMTUG_PATH_MAPPED))
		return path < 0 ? path : RKEY_EMULATE;
	if (unlikely(!rkey_update_mapped(rkey, update, fetched)))
		return fail_stale(rkey);
	if (!rkey->by_module && (rkey->key.access & MEMTUG_ACCESS_READ))
		rkey->atomic_length = rkey->key.length;
	/* An owner that sees the change may deregister at once, so the token proves nothing now. */
	return likely(!map_entry_faulted(rkey->map)) ? 0 : rkey_check(rkey);
}

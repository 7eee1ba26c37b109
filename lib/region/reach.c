// SPDX-License-Identifier: BSD-2-Clause
/* Choosing a path to a peer's region, moving data by it, and saying why another will not do. */
#include <inttypes.h>
#include <stdio.h>

#include "copy/cma.h"
#include "copy/stream.h"
#include "region/reach.h"
#include "region/word.h"

static const char hole_reason[] = "the owner has unmapped part of the region, or is not dumpable";

static int fail_stale(struct reach *reach)
{
	reach->stale = true;
	return fail(-ESTALE, "the region has been deregistered, or its owner is exiting");
}

static force_inline bool token_good(const struct reach *reach)
{
	atomic_thread_fence(memory_order_acquire);
	return !reach->token ||
	       atomic_load_explicit(reach->token, memory_order_acquire) == reach->key.token;
}

int reach_check(struct reach *reach)
{
	int err = reach->stale || !token_good(reach) ? -ESTALE : window_check(reach->window);

	if (err == -ENXIO)
		return fail(-EFAULT, "%s", hole_reason);
	return err ? fail_stale(reach) : 0;
}

static struct cma_target cma_target(const struct reach *reach)
{
	return (struct cma_target){
		.pid = reach->owner->pid,
		.address = reach->key.address,
		.guard = reach->key.table_address + reach->key.slot * sizeof(uint64_t),
		.token = reach->key.token,
	};
}

/* A probe that is told the region has gone has shown that the path works. */
static int probed(struct reach *reach, int err)
{
	if (err != -ESTALE)
		return err;
	reach->stale = true;
	return 0;
}

static noinline int probe_device(struct reach *reach)
{
	const struct device *device = reach->owner->holder->device;

	if (device->fd < 0 || !reach->key.cookie)
		return -ENODEV;
	return reach->brief ? 0 : probed(reach, device_probe(device, reach->key.cookie));
}

static noinline int probe_cma(struct reach *reach, bool write)
{
	struct cma_target target = cma_target(reach);

	return target.pid ? probed(reach, cma_probe(&target, write)) : -ESRCH;
}

/* Returns 0 if the path works, as far as anybody knows. */
static force_inline int path_state(struct reach *reach, bool write, enum memtug_path path)
{
	switch (path) {
	case MEMTUG_PATH_MAPPED:
		return reach->mapped == UNPROBED ? reach_map(reach) : reach->mapped;
	case MEMTUG_PATH_DEVICE:
		if (unlikely(reach->device == UNPROBED))
			reach->device = probe_device(reach);
		return reach->device;
	case MEMTUG_PATH_CMA:
		if (unlikely(reach->key.flags & KEY_UNPINNABLE))
			return -EMEDIUMTYPE;
		if (unlikely(reach->owner->cma[write] == UNPROBED))
			reach->owner->cma[write] = probe_cma(reach, write);
		return reach->owner->cma[write];
	default:
		return 0;
	}
}

static void explain_module(const struct reach *reach, int err, char *text, size_t size)
{
	const struct device *device = reach->owner->holder->device;

	if (device->fd < 0)
		snprintf(text, size, "%s%s", device->fd == -ENODEV ? "" : "cannot use the module: ",
			 device_explain(device->fd));
	else if (!reach->key.cookie)
		snprintf(text, size, "the owner could not use the module: %s",
			 device_explain(reach->key.cookie_error));
	else
		snprintf(text, size, "the module refused: %s", device_explain(err));
}

static void explain_mapped(const struct reach *reach, char *text, size_t size)
{
	const struct key *key = &reach->key;
	char module[ERROR_TEXT_MAX / 2];

	explain_module(reach, reach->mapped, module, sizeof(module));
	if (reach->mapped == -EINPROGRESS)
		snprintf(text, size, "the owner has yet to make progress and hand its memory over");
	else if (reach->mapped == -ENXIO)
		snprintf(text, size, "%s", hole_reason);
	else if (key->arena.inode)
		snprintf(text, size, "mapping the owner's memory failed: %s",
			 error_name(reach->mapped));
	else if (key->cookie && !(key->flags & KEY_MAPPABLE))
		snprintf(text, size,
			 "the region is write-only, or the owner's paths leave mapped out");
	else
		snprintf(text, size, "the memory is not from memtug_memory_alloc(); %s", module);
}

bool reach_obstacle(struct reach *reach, bool write, enum memtug_path path, char *text, size_t size)
{
	int err;

	if (reach->owner->far) {
		snprintf(text, size, "the owner is on another node");
		return path != MEMTUG_PATH_COPY;
	}
	if (!config_allows(reach->owner->holder->config, path)) {
		snprintf(text, size, "the paths setting leaves it out");
		return true;
	}
	err = path_state(reach, write, path);
	if (!err)
		return false;
	if (path == MEMTUG_PATH_MAPPED)
		explain_mapped(reach, text, size);
	else if (path == MEMTUG_PATH_DEVICE)
		explain_module(reach, err, text, size);
	else if (err == -EMEDIUMTYPE)
		snprintf(text, size, "the kernel cannot pin this kind of memory");
	else if (!reach->owner->pid)
		snprintf(text, size, "the owner is not visible from this pid namespace");
	else
		snprintf(text, size, "process_vm_%sv: %s", write ? "write" : "read",
			 cma_explain(err));
	return true;
}

static noinline int fail_pathless(struct reach *reach, bool write)
{
	const struct path_order *order = &reach->owner->holder->config->paths;
	char why[ERROR_TEXT_MAX];

	if (reach->owner->pid && reach->owner->cma[write] == -ESRCH)
		return fail_stale(reach);
	if (reach->mapped == -ENXIO)
		return fail(-EFAULT, "%s", hole_reason);
	error_set(0, "no path reaches the region");
	for (unsigned int i = 0; i < order->count; i++)
		if (reach_obstacle(reach, write, order->path[i], why, sizeof(why)))
			error_set(0, "%s; %s: %s", memtug_last_error(),
				  memtug_path_name(order->path[i]), why);
	return -EOPNOTSUPP;
}

static force_inline int choose(struct reach *reach, bool write)
{
	const struct path_order *order = &reach->owner->holder->config->paths;
	int path = reach->brief || reach->owner->far ? MEMTUG_PATH_COPY : -EOPNOTSUPP;

	for (unsigned int i = 0; i < order->count; i++) {
		if (!path_state(reach, write, order->path[i])) {
			path = (int)order->path[i];
			break;
		}
	}
	if (unlikely(reach->stale || !token_good(reach)))
		return fail_stale(reach);
	if (likely(path >= 0 && path != MEMTUG_PATH_COPY))
		return path;
	/* The copy path would wait for the owner's progress too, and be slower after it. */
	if (reach->mapped == -EINPROGRESS && (path < 0 || order->path[0] != MEMTUG_PATH_COPY))
		return MEMTUG_PATH_MAPPED;
	return path < 0 ? fail_pathless(reach, write) : path;
}

int reach_path(struct reach *reach, bool write)
{
	return choose(reach, write);
}

bool reach_has_device(struct reach *reach)
{
	return !path_state(reach, false, MEMTUG_PATH_DEVICE) && !reach->stale && token_good(reach);
}

static int move_mapped(const struct reach *reach, bool write, const struct memtug_piece *pieces,
		       unsigned int count)
{
	for (const struct memtug_piece *piece = pieces; piece < pieces + count; piece++) {
		char *remote = reach->address + piece->offset;
		char *to = write ? remote : piece->buffer, *from = write ? piece->buffer : remote;

		if (unlikely(reach->streaming))
			copy_streaming(to, from, piece->length);
		else
			memmove(to, from, piece->length);
	}
	/* Stores must have met their pages before the module's count of faults says anything. */
	if (write && reach->window && reach->window->mapping.base)
		atomic_thread_fence(memory_order_seq_cst);
	return token_good(reach) ? window_check(reach->window) : -ESTALE;
}

static force_inline int move_device(const struct reach *reach, bool write,
				    const struct memtug_piece *pieces, unsigned int count)
{
	struct device_target target = reach_device_target(reach);
	int err = device_move(reach->owner->holder->device, &target, write, pieces, count);

	/* A cookie from the registration cache outlasts its region. */
	return err || token_good(reach) ? err : -ESTALE;
}

static noinline int move_cma(const struct reach *reach, bool write,
			     const struct memtug_piece *pieces, unsigned int count)
{
	struct cma_target target = cma_target(reach);

	return cma_move(&target, write, pieces, count);
}

static noinline void demote(struct reach *reach, bool write, enum memtug_path path, int err)
{
	char why[ERROR_TEXT_MAX];

	if (path == MEMTUG_PATH_MAPPED)
		reach->mapped = err;
	else if (path == MEMTUG_PATH_DEVICE)
		reach->device = err;
	else
		reach->owner->cma[write] = err;
	reach_obstacle(reach, write, path, why, sizeof(why));
	log_print(&reach->owner->holder->config->log, MEMTUG_LOG_INFO,
		  "peer %016" PRIx64 ": giving up the %s path: %s", reach->owner->id,
		  memtug_path_name(path), why);
}

/* A path may fail part of the way through. The next one moves all the pieces again. */
int reach_move(struct reach *reach, bool write, const struct memtug_piece *pieces,
	       unsigned int count)
{
	for (;;) {
		int err, path = choose(reach, write);

		if (path == MEMTUG_PATH_MAPPED)
			err = reach->mapped ? REACH_LATER :
					      move_mapped(reach, write, pieces, count);
		else if (path == MEMTUG_PATH_DEVICE)
			err = move_device(reach, write, pieces, count);
		else if (path == MEMTUG_PATH_CMA)
			err = move_cma(reach, write, pieces, count);
		else
			return path < 0 ? path : REACH_BY_COPY;
		reach->used = path;
		if (likely(err >= 0))
			return err;
		if (err == -ESTALE)
			return fail_stale(reach);
		if (err == -EFAULT)
			return fail(err,
				    "the local buffer, or the owner's memory, has a bad address");
		demote(reach, write, path, err);
	}
}

/* A word's alignment is checked by the key's address, which a corrupt owner can make up. */
static bool aligned_as_told(const struct reach *reach)
{
	return ((uintptr_t)reach->address ^ reach->key.address) % sizeof(uint64_t) == 0;
}

int reach_atomic_path(struct reach *reach)
{
	bool mapped = config_allows(reach->owner->holder->config, MEMTUG_PATH_MAPPED) &&
		      !path_state(reach, true, MEMTUG_PATH_MAPPED) && aligned_as_told(reach);
	int err = mapped ? window_check(reach->window) : 0;

	if (unlikely(reach->stale || !token_good(reach) || err == -ESTALE))
		return fail_stale(reach);
	if (unlikely(err))
		demote(reach, true, MEMTUG_PATH_MAPPED, err);
	return mapped && !err ? MEMTUG_PATH_MAPPED : MEMTUG_PATH_COPY;
}

/* Unlike a copy, an atomic that may have missed cannot be made again by another path. */
int reach_update(struct reach *reach, const struct memtug_update *update, void *fetched)
{
	int path = reach_atomic_path(reach);

	if (unlikely(path != MEMTUG_PATH_MAPPED))
		return path < 0 ? path : REACH_BY_COPY;
	word_update(reach->address + update->offset, update, fetched);
	reach->owner->row->bytes[MEMTUG_PATH_MAPPED][TALLY_OUT] += update->width;
	/* An owner that sees the change may deregister at once, so the token proves nothing now. */
	return likely(!window_faulted(reach->window)) ? 0 : reach_check(reach);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Accesses through the mapping of a peer's region, inline. They set no error text. */
#ifndef MEM_RKEY_MAPPED_H
#define MEM_RKEY_MAPPED_H

#include "mem/atomic.h"
#include "mem/copy.h"
#include "mem/rkey.h"

static force_inline bool rkey_token_good(const struct rkey *rkey)
{
	atomic_thread_fence(memory_order_acquire);
	return !rkey->token ||
	       atomic_load_explicit(rkey->token, memory_order_acquire) == rkey->key.token;
}

/* Returns false if the region has gone. Otherwise access it, and call rkey_mapped_end(). */
static force_inline bool rkey_mapped_begin(const struct rkey *rkey, bool write)
{
	if (write)
		hazard_enter(rkey->hazard, rkey->key.token, rkey->fence);
	if (likely(rkey_token_good(rkey)))
		return true;
	if (write)
		hazard_leave(rkey->hazard);
	return false;
}

/* Returns 0 if the accesses reached the region, and otherwise as device_mapping_check(). */
static force_inline int rkey_mapped_end(const struct rkey *rkey, bool write)
{
	if (write)
		hazard_leave(rkey->hazard);
	/* The owner of an arena has waited for a put. */
	if (likely(!rkey->by_module))
		return write || rkey_token_good(rkey) ? 0 : -ESTALE;
	/* Stores must have met their pages before the module's count of faults says anything. */
	if (write)
		atomic_thread_fence(memory_order_seq_cst);
	return rkey_token_good(rkey) ? map_entry_check(rkey->map) : -ESTALE;
}

/* Whether there are such bytes, and rkey_move() has already chosen the mapped path for them. */
static force_inline bool rkey_is_mapped(const struct rkey *rkey, bool write, uint64_t offset,
					uint64_t length)
{
	return offset < rkey->mapped_length[write] &&
	       length - 1 < rkey->mapped_length[write] - offset;
}

/* Moves and counts such bytes. If this returns false, rkey_move() finds out why. */
static force_inline bool rkey_copy_mapped(const struct rkey *rkey, bool write, uint64_t offset,
					  char *buffer, uint64_t length)
{
	char *remote = rkey->address + offset;
	char *to = write ? remote : buffer, *from = write ? buffer : remote;

	if (unlikely(!rkey_mapped_begin(rkey, write)))
		return false;
	if (likely(length == sizeof(uint64_t)))
		memcpy(to, from, sizeof(uint64_t));
	else if (write && length > COPY_SHORT_MAX)
		copy_long_to_peer(to, from, length);
	else
		copy_bytes(to, from, length);
	if (unlikely(rkey_mapped_end(rkey, write)))
		return false;
	rkey->owner->row->bytes[MEMTUG_PATH_MAPPED][write] += length;
	return true;
}

/* Makes and counts a checked atomic, unless the region has gone. */
static force_inline bool rkey_update_mapped(const struct rkey *rkey,
					    const struct memtug_update *update, void *fetched)
{
	if (unlikely(!rkey_mapped_begin(rkey, true)))
		return false;
	rkey->owner->row->bytes[MEMTUG_PATH_MAPPED][STATS_OUT] += update->width;
	word_update(rkey->address + update->offset, update, fetched);
	hazard_leave(rkey->hazard);
	return true;
}

#endif

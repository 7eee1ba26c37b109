/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast path of gets, puts and atomics: on a mapped region, with no options and no request.
 *
 * It decides nothing. It only repeats what the full path has just done for the same remote, and
 * leaves to that path whatever is unusual, every error, and the first operation of each tick.
 *
 * Cost rule: no call but for the coarse clock and a long copy, and no fence on an arena.
 */
#ifndef RMA_FASTPATH_H
#define RMA_FASTPATH_H

#include "mem/rkey_mapped.h"
#include "rma/rma.h"

/* What is left to check once the bytes are known to be mapped and allowed. */
static force_inline bool fastpath_admit(const struct memtug_remote *remote)
{
	return remote->admitted == clock_coarse() &&
	       endpoint_is_exclusive(remote->peer->endpoint) && !remote->peer->link.error &&
	       !remote->peer->fences;
}

/* Returns whether the get or the put is done. */
static force_inline bool fastpath_move(const struct memtug_remote *remote, bool write,
				       uint64_t offset, void *buffer, uint64_t length)
{
	/* No region is longer than PTRDIFF_MAX, so a buffer below that does not wrap. */
	return remote && (intptr_t)buffer > 0 &&
	       rkey_is_mapped(&remote->rkey, write, offset, length) && fastpath_admit(remote) &&
	       rkey_copy_mapped(&remote->rkey, write, offset, buffer, length);
}

/* Returns whether the atomic is done. */
static force_inline bool fastpath_update(const struct memtug_remote *remote,
					 const struct memtug_update *update, void *fetched)
{
	if (!remote || !update ||
	    !range_within(update->offset, update->width, remote->rkey.atomic_length) ||
	    !word_update_valid(update, remote->rkey.key.address + update->offset) ||
	    !fastpath_admit(remote) || !rkey_update_mapped(&remote->rkey, update, fetched))
		return false;
	rma_notify_watcher(&remote->peer->link);
	return true;
}

#endif

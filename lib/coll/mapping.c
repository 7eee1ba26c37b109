// SPDX-License-Identifier: BSD-2-Clause
/* Exporting memory to the other members, and mapping theirs. */
#include "coll/comm.h"

static bool is_member(const void *arg, uint64_t endpoint)
{
	const struct memtug_group *group = arg;

	for (int rank = 0; rank < group->size; rank++)
		if (group->members[rank].peer && group->members[rank].id == endpoint)
			return true;
	return false;
}

int mapping_export(const struct memtug_group *group, void *address, uint64_t length, bool write,
		   struct memtug_region **region, struct rkey_wire *rkey)
{
	/* As a buffer it is neither faulted in nor pinned. An arena's own seals decide on writes. */
	int err = registry_add_buffer(&group->endpoint->registry, address, length, 0, region);

	if (err)
		return err;
	(*region)->lent_to = (*region)->block->arena->shared ? NULL : is_member;
	(*region)->lent_arg = group;
	*rkey = (*region)->key;
	rkey->access |= write ? MEMTUG_ACCESS_WRITE : 0;
	rkey->flags = 0;
	rkey->cookie = 0;
	rkey->cookie_offset = 0;
	return 0;
}

int mapping_make(struct mapping *mapping, struct memtug_peer *peer, const struct rkey_wire *rkey)
{
	int err;

	if (!peer)
		return fail(-ECONNRESET, "the peer has failed");
	if (!mapping->opened) {
		err = peer_open_rkey(peer, &mapping->rkey, rkey, true);
		if (err)
			return err == -EAGAIN ? -EINPROGRESS : peer_map_error(peer, err);
		mapping->opened = true;
		mapping->rkey.lent = true;
	}
	err = rkey_map(&mapping->rkey);
	if (!err || err == -EINPROGRESS)
		return err;
	return peer_map_error(peer, fail(err, "cannot map the peer's memory: %s", error_name(err)));
}

void mapping_release(struct mapping *mapping, struct memtug_endpoint *endpoint, bool cached)
{
	struct map_cache *maps = &endpoint->rkeys.maps;

	if (!mapping->opened)
		return;
	mapping->opened = false;
	list_remove(&mapping->rkey.waiting);
	if (mapping->rkey.map)
		map_cache_put(maps, mapping->rkey.map);
	if (!cached)
		map_cache_evict_owner(maps, mapping->rkey.key.endpoint);
}

// SPDX-License-Identifier: BSD-2-Clause
/* Mappings of what members offer each other. */
#include "coll/mapping.h"

int mapping_offer(struct memtug_endpoint *endpoint, void *address, uint64_t length, bool write,
		  struct memtug_region **region, struct rkey_wire *key)
{
	/* As a buffer it is neither faulted in nor pinned. An arena's own seals decide on writes. */
	int err = registry_add_buffer(&endpoint->registry, address, length, 0, region);

	if (err)
		return err;
	*key = (*region)->key;
	key->access |= write ? MEMTUG_ACCESS_WRITE : 0;
	key->flags = 0;
	key->cookie = 0;
	key->cookie_offset = 0;
	return 0;
}

int mapping_make(struct mapping *mapping, struct memtug_peer *peer, const struct rkey_wire *key)
{
	int err;

	if (!peer)
		return fail(-ECONNRESET, "the peer has failed");
	if (!mapping->opened) {
		err = peer_open_rkey(peer, &mapping->rkey, key, true);
		if (err)
			return err == -EAGAIN ? -EINPROGRESS : peer_map_error(peer, err);
		mapping->opened = true;
	}
	err = rkey_map(&mapping->rkey);
	if (!err || err == -EINPROGRESS)
		return err;
	return peer_map_error(peer, fail(err, "cannot map the peer's memory: %s", error_name(err)));
}

void mapping_release(struct mapping *mapping, struct memtug_endpoint *endpoint, bool cached)
{
	struct map_cache *windows = &endpoint->rkeys.maps;

	if (!mapping->opened)
		return;
	mapping->opened = false;
	list_remove(&mapping->rkey.waiting);
	if (mapping->rkey.map)
		map_cache_put(windows, mapping->rkey.map);
	if (!cached)
		map_cache_forget(windows, mapping->rkey.key.endpoint);
}

// SPDX-License-Identifier: BSD-2-Clause
/* The user's handle on a peer's region. */
#include <stdlib.h>

#include "core/memory.h"
#include "rma/rma.h"
#include "util/blob.h"

/* A region is of use if either of the directions that it allows has a path. */
static int find_a_path(struct rkey *rkey)
{
	int path = -EOPNOTSUPP;

	if (rkey->key.access & MEMTUG_ACCESS_READ)
		path = rkey_path(rkey, false);
	if (path == -EOPNOTSUPP && (rkey->key.access & MEMTUG_ACCESS_WRITE))
		path = rkey_path(rkey, true);
	if (path < 0)
		rkey_close(rkey);
	return path < 0 ? path : 0;
}

int memtug_remote_open(struct memtug_peer *peer, const void *blob, size_t size,
		       struct memtug_remote **result)
{
	struct memtug_remote *remote;
	struct rkey_wire key;
	int err;

	if (!peer || !result)
		return fail_null("peer or the result pointer");
	err = blob_unpack(BLOB_KEY, &key, sizeof(key), blob, size);
	if (err)
		return err;
	guard_endpoint(peer->endpoint, return fail_inherited());
	if (key.cookie && !peer->link.remote)
		endpoint_seek_module(peer->endpoint);
	remote = malloc(sizeof(*remote));
	if (!remote)
		return fail(-ENOMEM, "no memory for a remote");
	err = peer_open_rkey(peer, &remote->rkey, &key, false);
	if (!err)
		err = find_a_path(&remote->rkey);
	if (err) {
		free(remote);
		return peer_map_error(peer, err);
	}
	remote->peer = peer;
	remote->admitted = 0;
	remote->users = 1;
	remote->error = 0;
	remote->pointer_given = false;
	list_init(&remote->node);
	list_append(&rma_peer(peer)->remotes, &remote->node);
	*result = remote;
	return 0;
}

void remote_put(struct memtug_remote *remote)
{
	struct memtug_peer *peer = remote->peer;

	if (--remote->users)
		return;
	rkey_close(&remote->rkey);
	list_remove(&remote->node);
	free(remote);
	if (peer->link.error)
		rkey_owner_flush(&peer->owner);
}

static bool mapping_is_needed(const struct memtug_endpoint *endpoint, const struct map_entry *map)
{
	return (endpoint->closed && endpoint->memory_holds) ||
	       endpoint_uses_memory(endpoint, map_entry_range(map));
}

void remote_close(struct memtug_remote *remote)
{
	struct memtug_endpoint *endpoint = remote->peer->endpoint;
	struct map_entry *map = remote->rkey.map;

	if (remote->pointer_given && map && mapping_is_needed(endpoint, map))
		map_cache_keep(&endpoint->rkeys.maps, map);
	remote_put(remote);
}

void remotes_release_mappings(struct memtug_endpoint *endpoint)
{
	list_for_each(node, &endpoint->rkeys.maps.kept) {
		struct map_entry *map = container_of(node, struct map_entry, kept);

		if (!mapping_is_needed(endpoint, map))
			map_cache_release(&endpoint->rkeys.maps, map);
	}
}

void memtug_remote_close(struct memtug_remote *remote)
{
	if (!remote || endpoint_inherited(remote->peer->endpoint))
		return;
	guard_own_endpoint(remote->peer->endpoint);
	remote_close(remote);
}

uint64_t memtug_remote_length(const struct memtug_remote *remote)
{
	return remote ? remote->rkey.key.length : 0;
}

static int check_direction(const struct memtug_remote *remote, unsigned int access)
{
	if (!remote)
		return fail_null("remote");
	if (access != MEMTUG_ACCESS_READ && access != MEMTUG_ACCESS_WRITE)
		return fail(-EINVAL, "access %#x is not one of READ and WRITE", access);
	return remote_check_right(remote, access == MEMTUG_ACCESS_WRITE);
}

int memtug_remote_path(struct memtug_remote *remote, unsigned int access)
{
	int err = check_direction(remote, access);

	if (err)
		return err;
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	return rkey_path(&remote->rkey, access == MEMTUG_ACCESS_WRITE);
}

char *obstacle_text(void)
{
	static _Thread_local char text[ERROR_TEXT_MAX];

	return text;
}

const char *memtug_remote_obstacle(struct memtug_remote *remote, unsigned int access, int path)
{
	char *text = obstacle_text();

	if (check_direction(remote, access))
		return memtug_last_error();
	if (!memtug_path_name(path))
		return "there is no such path";
	if (endpoint_inherited(remote->peer->endpoint))
		return INHERITED_TEXT;
	guard_own_endpoint(remote->peer->endpoint);
	if (rkey_obstacle(&remote->rkey, access == MEMTUG_ACCESS_WRITE, path, text, ERROR_TEXT_MAX))
		return text;
	return NULL;
}

int memtug_remote_check(struct memtug_remote *remote)
{
	int err;

	if (!remote)
		return fail_null("remote");
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	atomic_thread_fence(memory_order_seq_cst);
	err = rkey_check(&remote->rkey);
	return err ? peer_map_error(remote->peer, err) : link_check(&remote->peer->link);
}

int memtug_remote_pointer(struct memtug_remote *remote, void **address)
{
	int err = check_direction(remote, MEMTUG_ACCESS_READ);
	const char *obstacle;

	if (err)
		return err;
	if (!address)
		return fail_null("result pointer");
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	obstacle = memtug_remote_obstacle(remote, MEMTUG_ACCESS_READ, MEMTUG_PATH_MAPPED);
	err = memtug_remote_check(remote);
	if (err)
		return err;
	if (remote->rkey.mapped == -EINPROGRESS)
		return -EAGAIN;
	if (obstacle)
		return fail(-EOPNOTSUPP, "the region cannot be mapped: %s", obstacle);
	remote->pointer_given = true;
	*address = remote->rkey.address;
	return 0;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * An endpoint's table of connections, and each one's cache of rkeys. Callers hold the domain's
 * lock.
 *
 * A connection lasts as long as its memtug peer: until the endpoint closes, or until the peer has
 * failed and its name is removed.
 */
#include "conn.h"

/* An owner does not say when it closes a region, so the least recently used rkey is evicted. */
#define RKEY_CACHE_MAX 256

struct rkey_entry {
	TAILQ_ENTRY(rkey_entry) link;
	uint64_t key;
	struct memtug_remote *remote;
	size_t length;
	char bytes[];
};

static struct rkey_entry *rkey_cache_find(struct conn *conn, uint64_t key)
{
	struct rkey_entry *entry = TAILQ_FIRST(&conn->rkeys);

	if (likely(entry && entry->key == key))
		return entry;
	while (entry && entry->key != key)
		entry = TAILQ_NEXT(entry, link);
	if (entry) {
		TAILQ_REMOVE(&conn->rkeys, entry, link);
		TAILQ_INSERT_HEAD(&conn->rkeys, entry, link);
	}
	return entry;
}

static void rkey_cache_evict(struct conn *conn, struct rkey_entry *entry)
{
	memtug_remote_close(entry->remote);
	TAILQ_REMOVE(&conn->rkeys, entry, link);
	conn->rkey_count--;
	free(entry);
}

static void rkey_cache_clear(struct conn *conn, bool close)
{
	struct rkey_entry *entry, *next;

	for (entry = TAILQ_FIRST(&conn->rkeys); entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		if (close)
			memtug_remote_close(entry->remote);
		free(entry);
	}
	TAILQ_INIT(&conn->rkeys);
	conn->rkey_count = 0;
}

struct memtug_remote *rkey_cache_lookup(struct conn *conn, uint64_t key)
{
	struct rkey_entry *entry = rkey_cache_find(conn, key);

	return entry ? entry->remote : NULL;
}

void rkey_cache_remove(struct conn *conn, uint64_t key)
{
	struct rkey_entry *entry = rkey_cache_find(conn, key);

	if (entry)
		rkey_cache_evict(conn, entry);
}

static int rkey_cache_insert(struct conn *conn, uint64_t key, const void *bytes, size_t length)
{
	struct rkey_entry *entry = calloc(1, sizeof(*entry) + length);
	int err;

	if (!entry)
		return -FI_ENOMEM;
	entry->key = key;
	entry->length = length;
	memcpy(entry->bytes, bytes, length);
	err = memtug_remote_open(conn->peer, entry->bytes, length, &entry->remote);
	if (err) {
		free(entry);
		return log_failure("cannot open a peer's region", err);
	}
	if (conn->rkey_count == RKEY_CACHE_MAX)
		rkey_cache_evict(conn, TAILQ_LAST(&conn->rkeys, rkey_entries));
	TAILQ_INSERT_HEAD(&conn->rkeys, entry, link);
	conn->rkey_count++;
	return 0;
}

int rkey_cache_update(struct conn *conn, uint64_t key, const void *bytes, size_t length,
		      struct memtug_remote **remote)
{
	struct rkey_entry *entry = rkey_cache_find(conn, key);
	int err = 0;

	if (!entry || entry->length != length || memcmp(entry->bytes, bytes, length)) {
		if (entry)
			rkey_cache_evict(conn, entry);
		err = rkey_cache_insert(conn, key, bytes, length);
	}
	*remote = rkey_cache_lookup(conn, key);
	return err;
}

static int conn_table_grow(struct endpoint *endpoint, fi_addr_t index)
{
	size_t old = endpoint->table_size, size = 2 * index + 16;
	struct conn **table;

	if (index < old)
		return 0;
	table = reallocarray(endpoint->table, size, sizeof(*table));
	if (!table)
		return -FI_ENOMEM;
	memset(table + old, 0, (size - old) * sizeof(*table));
	endpoint->table = table;
	endpoint->table_size = size;
	return 0;
}

static struct conn *conn_get(struct endpoint *endpoint, struct memtug_peer *peer)
{
	struct conn *conn = memtug_peer_context(peer);

	if (conn)
		return conn;
	conn = calloc(1, sizeof(*conn));
	if (!conn)
		return NULL;
	conn->peer = peer;
	TAILQ_INIT(&conn->rkeys);
	TAILQ_INIT(&conn->awaiting_reply);
	LIST_INSERT_HEAD(&endpoint->conns, conn, link);
	memtug_peer_set_context(peer, conn);
	return conn;
}

int conn_av_insert(struct endpoint *endpoint, fi_addr_t index, const void *name)
{
	struct memtug_peer *peer;
	struct conn *conn;
	int err = conn_table_grow(endpoint, index);

	if (err)
		return err;
	err = memtug_peer_add(endpoint->core, name, parameters.name_size, &peer);
	if (err)
		return log_failure("cannot insert a name", err == -EBADMSG ? -FI_EINVAL : err);
	conn = conn_get(endpoint, peer);
	if (!conn)
		return -FI_ENOMEM;
	if (!conn->av_refs++)
		conn->index = index;
	endpoint->table[index] = conn;
	return 0;
}

static bool conn_is_in_use(const struct conn *conn)
{
	struct memtug_peer_info info = { .size = sizeof(info) };

	return !TAILQ_EMPTY(&conn->awaiting_reply) || memtug_peer_query(conn->peer, &info) ||
	       info.pending;
}

void conn_av_remove(struct endpoint *endpoint, fi_addr_t index)
{
	struct conn *conn = index < endpoint->table_size ? endpoint->table[index] : NULL;

	if (!conn)
		return;
	endpoint->table[index] = NULL;
	if (--conn->av_refs) {
		for (conn->index = 0; endpoint->table[conn->index] != conn;)
			conn->index++;
		return;
	}
	conn->index = FI_ADDR_NOTAVAIL;
	rkey_cache_clear(conn, true);
	if (memtug_peer_status(conn->peer) && !conn_is_in_use(conn) &&
	    !memtug_peer_remove(conn->peer)) {
		LIST_REMOVE(conn, link);
		free(conn);
	}
}

void conn_free_all(struct endpoint *endpoint)
{
	struct conn *conn, *next;

	for (conn = LIST_FIRST(&endpoint->conns); conn; conn = next) {
		next = LIST_NEXT(conn, link);
		rkey_cache_clear(conn, false);
		free(conn);
	}
	free(endpoint->table);
}

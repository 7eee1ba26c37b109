/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection: what one endpoint keeps about one peer. It is the memtug peer's context. */
#ifndef PROVIDER_CONN_H
#define PROVIDER_CONN_H

#include "operation.h"

TAILQ_HEAD(rkey_entries, rkey_entry);

struct conn {
	struct memtug_peer *peer;
	unsigned int injects_waiting; /* injected writes that wait for an rkey */
	unsigned int atomics_sent; /* to the owner, and not yet answered */
	fi_addr_t index; /* one of its indices in the address vector, or FI_ADDR_NOTAVAIL */
	unsigned int av_refs;
	unsigned int rkey_count;
	struct rkey_entries rkeys; /* the most recently used first */
	struct operations awaiting_reply; /* in the order of their control requests */

	LIST_ENTRY(conn) link;
};

/* Null if the endpoint is not enabled, or @index names nobody. */
static inline struct conn *conn_at(const struct endpoint *endpoint, fi_addr_t index)
{
	return likely(endpoint->enabled && index < endpoint->table_size) ? endpoint->table[index] :
									   NULL;
}

/* Why conn_at() gave none. */
static inline int conn_error(const struct endpoint *endpoint)
{
	return endpoint->enabled ? -FI_EINVAL : -FI_EOPBADSTATE;
}

static inline fi_addr_t conn_index(const struct memtug_peer *peer)
{
	const struct conn *conn = peer ? memtug_peer_context(peer) : NULL;

	return conn ? conn->index : FI_ADDR_NOTAVAIL;
}

int conn_av_insert(struct endpoint *endpoint, fi_addr_t index, const void *name);
void conn_av_remove(struct endpoint *endpoint, fi_addr_t index);

/* After the memtug endpoint has closed, and taken the peers and remotes with it. */
void conn_free_all(struct endpoint *endpoint);

/* The cached region of the peer's for libfabric's @key, or null. */
struct memtug_remote *rkey_cache_lookup(struct conn *conn, uint64_t key);

/* Opens the rkey in @bytes, and caches it under libfabric's @key. */
int rkey_cache_update(struct conn *conn, uint64_t key, const void *bytes, size_t length,
		      struct memtug_remote **remote);

void rkey_cache_remove(struct conn *conn, uint64_t key);

#endif

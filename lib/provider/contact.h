/* SPDX-License-Identifier: BSD-2-Clause */
/* A contact: what one endpoint keeps about one peer. It is the memtug peer's context. */
#ifndef PROVIDER_CONTACT_H
#define PROVIDER_CONTACT_H

#include "operation.h"

TAILQ_HEAD(known_keys, known_key);

struct contact {
	struct memtug_peer *peer;
	unsigned int stalled; /* injected RMA and atomics among the askers */
	fi_addr_t index; /* one of its places in the table, or FI_ADDR_NOTAVAIL */
	unsigned int places;
	unsigned int key_count;
	struct known_keys keys; /* the last used first */
	struct operations askers; /* those that wait for an answer, oldest first */

	LIST_ENTRY(contact) link;
};

/* Null if the endpoint is not enabled, or @index names nobody. */
static inline struct contact *contact_at(const struct endpoint *endpoint, fi_addr_t index)
{
	return likely(endpoint->enabled && index < endpoint->table_size) ? endpoint->table[index] :
									   NULL;
}

/* Why contact_at() gave none. */
static inline int contact_error(const struct endpoint *endpoint)
{
	return endpoint->enabled ? -FI_EINVAL : -FI_EOPBADSTATE;
}

static inline fi_addr_t contact_index(const struct memtug_peer *peer)
{
	const struct contact *contact = peer ? memtug_peer_context(peer) : NULL;

	return contact ? contact->index : FI_ADDR_NOTAVAIL;
}

int contact_list(struct endpoint *endpoint, fi_addr_t index, const void *name);
void contact_unlist(struct endpoint *endpoint, fi_addr_t index);

/* After the memtug endpoint has closed, and taken the peers and remotes with it. */
void contacts_free(struct endpoint *endpoint);

/* The remote that libfabric's @key stood for when the peer was last asked, or null. */
struct memtug_remote *contact_recall(struct contact *contact, uint64_t key);

/* Opens the memtug key in @bytes, and remembers it under @key. */
int contact_learn(struct contact *contact, uint64_t key, const void *bytes, size_t length,
		  struct memtug_remote **remote);

void contact_forget(struct contact *contact, uint64_t key);

#endif

// SPDX-License-Identifier: BSD-2-Clause
/*
 * An endpoint's table of contacts, and each one's cache of keys.
 *
 * A contact lasts as long as its memtug peer: until the endpoint closes, or until the peer has
 * failed and its name is removed.
 */
#include "contact.h"

/* An owner does not say when it closes a region, so old keys have to be pushed out. */
#define KEYS_MAX 256

struct known_key {
	TAILQ_ENTRY(known_key) link;
	uint64_t key;
	struct memtug_remote *remote;
	size_t length;
	char bytes[];
};

static struct known_key *find(struct contact *contact, uint64_t key)
{
	struct known_key *known = TAILQ_FIRST(&contact->keys);

	if (likely(known && known->key == key))
		return known;
	while (known && known->key != key)
		known = TAILQ_NEXT(known, link);
	if (known) {
		TAILQ_REMOVE(&contact->keys, known, link);
		TAILQ_INSERT_HEAD(&contact->keys, known, link);
	}
	return known;
}

static void drop(struct contact *contact, struct known_key *known)
{
	memtug_remote_close(known->remote);
	TAILQ_REMOVE(&contact->keys, known, link);
	contact->key_count--;
	free(known);
}

static void drop_all(struct contact *contact, bool close)
{
	struct known_key *known, *next;

	for (known = TAILQ_FIRST(&contact->keys); known; known = next) {
		next = TAILQ_NEXT(known, link);
		if (close)
			memtug_remote_close(known->remote);
		free(known);
	}
	TAILQ_INIT(&contact->keys);
	contact->key_count = 0;
}

struct memtug_remote *contact_recall(struct contact *contact, uint64_t key)
{
	struct known_key *known = find(contact, key);

	return known ? known->remote : NULL;
}

void contact_forget(struct contact *contact, uint64_t key)
{
	struct known_key *known = find(contact, key);

	if (known)
		drop(contact, known);
}

static int remember(struct contact *contact, uint64_t key, const void *bytes, size_t length)
{
	struct known_key *known = calloc(1, sizeof(*known) + length);
	int err;

	if (!known)
		return -FI_ENOMEM;
	known->key = key;
	known->length = length;
	memcpy(known->bytes, bytes, length);
	err = memtug_remote_open(contact->peer, known->bytes, length, &known->remote);
	if (err) {
		free(known);
		return log_failure("cannot open a peer's region", err);
	}
	if (contact->key_count == KEYS_MAX)
		drop(contact, TAILQ_LAST(&contact->keys, known_keys));
	TAILQ_INSERT_HEAD(&contact->keys, known, link);
	contact->key_count++;
	return 0;
}

int contact_learn(struct contact *contact, uint64_t key, const void *bytes, size_t length,
		  struct memtug_remote **remote)
{
	struct known_key *known = find(contact, key);
	int err = 0;

	if (!known || known->length != length || memcmp(known->bytes, bytes, length)) {
		if (known)
			drop(contact, known);
		err = remember(contact, key, bytes, length);
	}
	*remote = contact_recall(contact, key);
	return err;
}

static int make_room(struct endpoint *endpoint, fi_addr_t index)
{
	size_t old = endpoint->table_size, size = 2 * index + 16;
	struct contact **table;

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

static struct contact *contact_of(struct endpoint *endpoint, struct memtug_peer *peer)
{
	struct contact *contact = memtug_peer_context(peer);

	if (contact)
		return contact;
	contact = calloc(1, sizeof(*contact));
	if (!contact)
		return NULL;
	contact->peer = peer;
	TAILQ_INIT(&contact->keys);
	TAILQ_INIT(&contact->askers);
	LIST_INSERT_HEAD(&endpoint->contacts, contact, link);
	memtug_peer_set_context(peer, contact);
	return contact;
}

int contact_list(struct endpoint *endpoint, fi_addr_t index, const void *name)
{
	struct memtug_peer *peer;
	struct contact *contact;
	int err = make_room(endpoint, index);

	if (err)
		return err;
	err = memtug_peer_add(endpoint->core, name, parameters.name_size, &peer);
	if (err)
		return log_failure("cannot insert a name", err == -EBADMSG ? -FI_EINVAL : err);
	contact = contact_of(endpoint, peer);
	if (!contact)
		return -FI_ENOMEM;
	if (!contact->places++)
		contact->index = index;
	endpoint->table[index] = contact;
	return 0;
}

static bool is_in_use(const struct contact *contact)
{
	struct memtug_peer_info info = { .size = sizeof(info) };

	return !TAILQ_EMPTY(&contact->askers) || memtug_peer_query(contact->peer, &info) ||
	       info.pending;
}

void contact_unlist(struct endpoint *endpoint, fi_addr_t index)
{
	struct contact *contact = index < endpoint->table_size ? endpoint->table[index] : NULL;

	if (!contact)
		return;
	endpoint->table[index] = NULL;
	if (--contact->places) {
		for (contact->index = 0; endpoint->table[contact->index] != contact;)
			contact->index++;
		return;
	}
	contact->index = FI_ADDR_NOTAVAIL;
	drop_all(contact, true);
	if (memtug_peer_status(contact->peer) && !is_in_use(contact) &&
	    !memtug_peer_remove(contact->peer)) {
		LIST_REMOVE(contact, link);
		free(contact);
	}
}

void contacts_free(struct endpoint *endpoint)
{
	struct contact *contact, *next;

	for (contact = LIST_FIRST(&endpoint->contacts); contact; contact = next) {
		next = LIST_NEXT(contact, link);
		drop_all(contact, false);
		free(contact);
	}
	free(endpoint->table);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Addresses and keys that are damaged but have the right checksum, and the use of those that pass.
 */
#include <stdlib.h>

#include "fabric.h"
#include "util/blob.h"
#include "traffic.h"

/* Returns a copy with no room to spare, so that AddressSanitizer sees a read past its end. */
static void *corrupt_blob(char *blob, size_t room, size_t *size)
{
	struct blob_header header;
	void *copy;

	if (one_in(8))
		damage(blob, sizeof(header));
	if (!one_in(8))
		damage(blob + sizeof(header), *size - sizeof(header));
	if (one_in(8))
		*size = choose(256) % room;
	memcpy(&header, blob, sizeof(header));
	if (one_in(8))
		header.length = *size;
	memcpy(blob, &header, sizeof(header));
	header.checksum = blob_checksum(blob, min_u64(header.length, room));
	memcpy(blob, &header, sizeof(header));
	copy = malloc(*size);
	REQUIRE(copy);
	return memcpy(copy, blob, *size);
}

static void try_text(const void *address, size_t size)
{
	char text[MEMTUG_ADDRESS_TEXT_MAX], parsed[MEMTUG_ADDRESS_MAX];
	int length = memtug_address_format(address, size, text, sizeof(text));

	if (length < 0)
		return;
	size = memtug_address_parse(text, parsed, sizeof(parsed));
	REQUIRE(size <= sizeof(parsed) && !memcmp(parsed, address, size));
	damage(text, length);
	memtug_address_parse(text, parsed, choose(256));
}

static void try_address(void)
{
	char address[MEMTUG_ADDRESS_MAX] = { 0 }, byte = (char)message_byte(1);
	size_t size = memtug_endpoint_address(one_in(4) ? victim.endpoint : rogue.endpoint, address,
					      sizeof(address));
	void *spoilt = corrupt_blob(address, sizeof(address), &size);
	struct memtug_peer *peer;

	try_text(spoilt, size);
	if (!memtug_peer_add(victim.endpoint, spoilt, size, &peer)) {
		memtug_am_try_send(peer, COPYING_ID, &byte, 1);
		pair_tick();
		if (peer != victim.peer && choose(2))
			memtug_peer_remove(peer);
	}
	free(spoilt);
}

static void use_remote(struct memtug_remote *remote)
{
	volatile char *base;

	for (unsigned int count = choose(4); count; count--) {
		traffic_transfer(&victim, remote);
		if (choose(2))
			pair_tick();
	}
	memtug_remote_obstacle(remote, 1 << choose(2), (int)choose(6));
	memtug_remote_atomic_path(remote);
	if (!memtug_remote_pointer(remote, (void **)&base))
		(void)(base[0] + base[memtug_remote_length(remote) - 1]);
	memtug_remote_close(remote);
}

/* A key of the victim's own is the more dangerous, since its address is used as it is. */
static void try_key(struct memtug_peer *self)
{
	bool own = one_in(4);
	char key[MEMTUG_KEY_MAX] = { 0 };
	size_t size = memtug_region_key(own ? victim.region : rogue.region, key, sizeof(key));
	void *spoilt = corrupt_blob(key, sizeof(key), &size);
	struct memtug_remote *remote;

	if (!memtug_remote_open(own ? self : victim.peer, spoilt, size, &remote))
		use_remote(remote);
	free(spoilt);
}

void play(void)
{
	struct link *self;

	fabric_reset();
	pair_open(one_in(4));
	tampered = true;
	REQUIRE(!link_find(&victim.endpoint->host, &victim.endpoint->host.address, &self));
	while (input_left()) {
		if (one_in(4))
			try_address();
		else
			try_key(link_peer(self));
	}
	traffic_end();
}

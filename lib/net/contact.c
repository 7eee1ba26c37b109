// SPDX-License-Identifier: BSD-2-Clause
/* Telling nodes apart, and packing an address and its conduits. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/text.h"
#include "net/contact.h"
#include "util/blob.h"

struct packed_addr {
	uint8_t number;
	uint8_t length;
	uint8_t stored; /* how many bytes of the name follow; the rest are zero */
	uint16_t protocol;
	uint16_t network;
} __attribute__((packed));

#define PLAIN_ADDRESS_MAX 64

struct short_contact {
	uint64_t secret[2];
	uint64_t node;
	uint8_t flags;
	uint8_t conduits[CONDUIT_ADDRS_SIZE];
} __attribute__((packed));

_Static_assert(offsetof(struct short_contact, conduits) == BLOB_SHORT_ADDRESS_MIN,
	       "only conduits are optional");
_Static_assert(sizeof(struct blob_header) + sizeof(struct contact) == MEMTUG_ADDRESS_MAX,
	       "the conduits take all the room that an address has");
_Static_assert(offsetof(struct contact, conduits) == BLOB_ADDRESS_MIN,
	       "only conduits are optional");

/* Containers share the boot id with their host, which is not so of the host's name. */
static uint64_t hash_kernel(void)
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char name[256] = "";

	if (fd < 0 || read(fd, name, sizeof(name)) <= 0)
		gethostname(name, sizeof(name));
	if (fd >= 0)
		close(fd);
	return hash_more(HASH_START, name, strnlen(name, sizeof(name)));
}

static uint64_t hash_file(int directory, const char *path)
{
	struct stat status = { 0 };
	uint64_t hash;

	fstatat(directory, path, &status, AT_EMPTY_PATH);
	hash = hash_more(hash_kernel(), &status.st_dev, sizeof(status.st_dev));
	return hash_more(hash, &status.st_ino, sizeof(status.st_ino));
}

uint64_t contact_netns_id(void)
{
	return hash_file(AT_FDCWD, "/proc/thread-self/ns/net");
}

uint64_t contact_node(const struct config *config, int directory, uint64_t id)
{
	uint64_t node = directory < 0 ? contact_netns_id() : hash_file(directory, "");

	if (!config->node)
		return node;
	if (text_is(config->node, "alone"))
		return id;
	return hash_more(node, config->node, strlen(config->node));
}

bool contact_next(const struct contact *contact, size_t *at, struct conduit_addr *addr)
{
	struct packed_addr packed;
	size_t name = *at + sizeof(packed);

	if (name > CONDUIT_ADDRS_SIZE)
		return false;
	memcpy(&packed, contact->conduits + *at, sizeof(packed));
	if (!packed.number || packed.length > CONDUIT_NAME_MAX || packed.stored > packed.length ||
	    name + packed.stored > CONDUIT_ADDRS_SIZE)
		return false;
	*addr = (struct conduit_addr){
		packed.number, packed.length, packed.protocol, packed.network, {}
	};
	memcpy(addr->name, contact->conduits + name, packed.stored);
	*at = name + packed.stored;
	return true;
}

bool contact_find(const struct contact *contact, uint8_t number, struct conduit_addr *addr)
{
	for (size_t at = 0; contact_next(contact, &at, addr);)
		if (addr->number == number)
			return true;
	return false;
}

static size_t conduits_end(const struct contact *contact)
{
	struct conduit_addr addr;
	size_t at = 0;

	while (contact_next(contact, &at, &addr))
		;
	return at;
}

static uint64_t rotate_left(uint64_t word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int count)
{
	while (count--) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate_left(v[1], 13) ^ v[0];
		v[3] = rotate_left(v[3], 16) ^ v[2];
		v[0] = rotate_left(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate_left(v[1], 17) ^ v[2];
		v[3] = rotate_left(v[3], 21) ^ v[0];
		v[2] = rotate_left(v[2], 32);
	}
}

/* SipHash-2-4 of the empty message, with the secret as its key. */
uint64_t contact_id_of(const uint64_t secret[2])
{
	uint64_t v[4] = { secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
			  secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573 };

	sip_rounds(v, 2);
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

int contact_pack(const struct contact *contact, void *address, size_t size)
{
	size_t conduits = conduits_end(contact);
	struct short_contact packed = {
		{ contact->secret[0], contact->secret[1] }, contact->node, contact->flags, {}
	};

	if (sizeof(struct blob_header) + BLOB_ADDRESS_MIN + conduits <= PLAIN_ADDRESS_MAX ||
	    packed.flags != contact->flags || contact->id != contact_id_of(contact->secret))
		return blob_pack(BLOB_ADDRESS, contact, BLOB_ADDRESS_MIN + conduits, address, size);
	memcpy(packed.conduits, contact->conduits, conduits);
	return blob_pack(BLOB_SHORT_ADDRESS, &packed, BLOB_SHORT_ADDRESS_MIN + conduits, address,
			 size);
}

int contact_unpack(struct contact *contact, const void *address, size_t size)
{
	const size_t kind = offsetof(struct blob_header, kind);
	struct short_contact packed;
	int err;

	if (!address || size <= kind || ((const uint8_t *)address)[kind] != BLOB_SHORT_ADDRESS)
		return blob_unpack(BLOB_ADDRESS, contact, sizeof(*contact), address, size);
	err = blob_unpack(BLOB_SHORT_ADDRESS, &packed, sizeof(packed), address, size);
	if (err)
		return err;
	*contact = (struct contact){
		.secret = { packed.secret[0], packed.secret[1] },
		.flags = packed.flags,
		.node = packed.node,
	};
	contact->id = contact_id_of(contact->secret);
	memcpy(contact->conduits, packed.conduits, sizeof(packed.conduits));
	return 0;
}

int contact_add(struct contact *contact, const struct conduit_addr *addr)
{
	struct packed_addr packed = { addr->number, addr->length, addr->length, addr->protocol,
				      addr->network };
	size_t at = conduits_end(contact);

	while (packed.stored && !addr->name[packed.stored - 1])
		packed.stored--;
	if (at + sizeof(packed) + packed.stored > CONDUIT_ADDRS_SIZE)
		return fail(-ENOSPC, "the address has no room for another conduit");
	memcpy(contact->conduits + at, &packed, sizeof(packed));
	memcpy(contact->conduits + at + sizeof(packed), addr->name, packed.stored);
	return 0;
}

void contact_remove(struct contact *contact, uint8_t number)
{
	struct contact old = *contact;
	struct conduit_addr addr;

	memset(contact->conduits, 0, CONDUIT_ADDRS_SIZE);
	for (size_t at = 0; contact_next(&old, &at, &addr);)
		if (addr.number != number)
			contact_add(contact, &addr);
}

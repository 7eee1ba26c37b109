// SPDX-License-Identifier: BSD-2-Clause
/* Telling nodes apart, and packing the cards of an address. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/text.h"
#include "net/contact.h"
#include "util/blob.h"

struct packed_card {
	uint8_t number;
	uint8_t length;
	uint8_t stored; /* how many bytes of the name follow; the rest are zero */
	uint16_t protocol;
	uint16_t network;
} __attribute__((packed));

_Static_assert(sizeof(struct blob_header) + sizeof(struct contact) == MEMTUG_ADDRESS_MAX,
	       "the cards take all the room that an address has");
_Static_assert(offsetof(struct contact, cards) == BLOB_ADDRESS_MIN, "only conduits are optional");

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

uint64_t contact_place(void)
{
	return hash_file(AT_FDCWD, "/proc/thread-self/ns/net");
}

uint64_t contact_node(const struct config *config, int directory, uint64_t id)
{
	uint64_t node = directory < 0 ? contact_place() : hash_file(directory, "");

	if (!config->node)
		return node;
	if (text_is(config->node, "alone"))
		return id;
	return hash_more(node, config->node, strlen(config->node));
}

bool contact_next(const struct contact *contact, size_t *at, struct net_card *card)
{
	struct packed_card packed;
	size_t name = *at + sizeof(packed);

	if (name > CARDS_SIZE)
		return false;
	memcpy(&packed, contact->cards + *at, sizeof(packed));
	if (!packed.number || packed.length > CARD_NAME_MAX || packed.stored > packed.length ||
	    name + packed.stored > CARDS_SIZE)
		return false;
	*card = (struct net_card){
		packed.number, packed.length, packed.protocol, packed.network, {}
	};
	memcpy(card->name, contact->cards + name, packed.stored);
	*at = name + packed.stored;
	return true;
}

bool contact_find(const struct contact *contact, uint8_t number, struct net_card *card)
{
	for (size_t at = 0; contact_next(contact, &at, card);)
		if (card->number == number)
			return true;
	return false;
}

static size_t cards_end(const struct contact *contact)
{
	struct net_card card;
	size_t at = 0;

	while (contact_next(contact, &at, &card))
		;
	return at;
}

size_t contact_size(const struct contact *contact)
{
	return offsetof(struct contact, cards) + cards_end(contact);
}

int contact_add(struct contact *contact, const struct net_card *card)
{
	struct packed_card packed = { card->number, card->length, card->length, card->protocol,
				      card->network };
	size_t at = cards_end(contact);

	while (packed.stored && !card->name[packed.stored - 1])
		packed.stored--;
	if (at + sizeof(packed) + packed.stored > CARDS_SIZE)
		return fail(-ENOSPC, "the address has no room for another conduit");
	memcpy(contact->cards + at, &packed, sizeof(packed));
	memcpy(contact->cards + at + sizeof(packed), card->name, packed.stored);
	return 0;
}

void contact_remove(struct contact *contact, uint8_t number)
{
	struct contact old = *contact;
	struct net_card card;

	memset(contact->cards, 0, CARDS_SIZE);
	for (size_t at = 0; contact_next(&old, &at, &card);)
		if (card.number != number)
			contact_add(contact, &card);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Contact information: the body of an address.
 *
 * It ends in a card for each open conduit. Cards are packed tightly, since some users of addresses
 * have room for 64 bytes: with one conduit over IPv4, an address takes 63.
 */
#ifndef NET_CONTACT_H
#define NET_CONTACT_H

#include "config/config.h"
#include "util/hash.h"

#define CARDS_SIZE 208
#define CARD_NAME_MAX 128

struct contact {
	uint64_t id;
	uint64_t secret[2];
	uint64_t flags; /* those of struct address in link/wire.h */
	uint64_t node;
	uint8_t cards[CARDS_SIZE]; /* followed by zeroes */
};

/* A card, unpacked. */
struct net_card {
	uint8_t number; /* of the conduit within its endpoint; never 0 */
	uint8_t length; /* of @name */
	uint16_t protocol; /* two conduits can talk if this is equal */
	uint16_t network; /* and are likelier to if this is too */

	_Alignas(8) uint8_t name[CARD_NAME_MAX]; /* from fi_getname() */
};

/* Equal for the processes that have the same loopback interface and abstract sockets. */
uint64_t contact_place(void);

/* @directory is that of socket_dir, or negative. */
uint64_t contact_node(const struct config *config, int directory, uint64_t id);

/* Reads the card at *@at, which starts as 0, and moves on. The cards may be any bytes at all. */
bool contact_next(const struct contact *contact, size_t *at, struct net_card *card);
bool contact_find(const struct contact *contact, uint8_t number, struct net_card *card);

/* How many of its bytes matter. */
size_t contact_size(const struct contact *contact);

int contact_add(struct contact *contact, const struct net_card *card);
void contact_remove(struct contact *contact, uint8_t number);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The body of an endpoint's address: its id, its secret, its node and its conduits.
 *
 * The conduits' addresses are packed tightly, since some users have room for only 64 bytes: with
 * one conduit over IPv4, an address takes 63.
 */
#ifndef NET_CONTACT_H
#define NET_CONTACT_H

#include "config/config.h"
#include "util/hash.h"

#define CONDUIT_ADDRS_SIZE 208
#define CONDUIT_NAME_MAX 128

struct contact {
	uint64_t id;
	uint64_t secret[2];
	uint64_t flags; /* those of struct address in link/wire.h */
	uint64_t node;
	uint8_t conduits[CONDUIT_ADDRS_SIZE]; /* followed by zeroes */
};

/* The address of one conduit, unpacked. */
struct conduit_addr {
	uint8_t number; /* of the conduit within its endpoint; never 0 */
	uint8_t length; /* of @name */
	uint16_t protocol; /* two conduits can talk if this is equal */
	uint16_t network; /* and are likelier to if this is too */

	_Alignas(8) uint8_t name[CONDUIT_NAME_MAX]; /* from fi_getname() */
};

/* Equal for the processes that have the same loopback interface and abstract sockets. */
uint64_t contact_netns_id(void);

/* @directory is that of socket_dir, or negative. */
uint64_t contact_node(const struct config *config, int directory, uint64_t id);

/*
 * Reads the conduit at *@at, which starts as 0, and moves on. @contact may hold any bytes at all.
 */
bool contact_next(const struct contact *contact, size_t *at, struct conduit_addr *addr);
bool contact_find(const struct contact *contact, uint8_t number, struct conduit_addr *addr);

/* How many of its bytes matter. */
size_t contact_size(const struct contact *contact);

int contact_add(struct contact *contact, const struct conduit_addr *addr);
void contact_remove(struct contact *contact, uint8_t number);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The body of an endpoint's address: its id, its secret, its node and its conduits.
 *
 * Some users, such as MPI's names for libfabric's endpoints, have room for only 64 bytes. With one
 * conduit over IPv4 an address takes 63. A longer one is packed without its id, which follows from
 * the secret, and with one byte of flags. That leaves 24 bytes for a conduit's name, less its trailing
 * zeroes, which is enough for IPv6, efa, psm3, cxi and opx.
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

/* The id of the endpoint that has this secret. It gives nothing of the secret away. */
uint64_t contact_id_of(const uint64_t secret[2]);

/* To and from the address that users carry. The first returns its length. */
int contact_pack(const struct contact *contact, void *address, size_t size);
int contact_unpack(struct contact *contact, const void *address, size_t size);

int contact_add(struct contact *contact, const struct conduit_addr *addr);
void contact_remove(struct contact *contact, uint8_t number);

#endif

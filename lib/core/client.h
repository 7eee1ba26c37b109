/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Something above the endpoint that has to hear from its progress, such as a group.
 *
 * Each hook is optional, and runs with the lock held and @in_callback set. It may start operations
 * and end requests, and detach or idle its own client but no other.
 */
#ifndef CORE_CLIENT_H
#define CORE_CLIENT_H

#include "util/list.h"
#include "util/util.h"

struct endpoint_client;
struct memtug_endpoint;
struct memtug_peer;

struct client_ops {
	/* In each progress call while it is busy. Returns how many things it did; 0 allows sleep. */
	int (*progress)(struct endpoint_client *client);
	/* Once a peer, after its operations have ended, and before its handle can be removed. */
	void (*peer_failed)(struct endpoint_client *client, struct memtug_peer *peer);
	/* The user has given the handle up. This one runs outside progress, and may only free. */
	void (*peer_removed)(struct endpoint_client *client, const struct memtug_peer *peer);
	/*
	 * The endpoint is closing, newest client first. Peers have failed with -ECANCELED and their
	 * callbacks have run, but every handle is still there. The client has been detached.
	 */
	void (*close)(struct endpoint_client *client);
	/* Whether its operations may yet touch the range. This one only looks. */
	bool (*uses_memory)(struct endpoint_client *client, struct range range);
};

struct endpoint_client {
	const struct client_ops *ops;
	struct memtug_endpoint *endpoint;
	uint64_t deadline; /* by clock_now(), or 0: no sleep outlasts it while the client is busy */
	struct list all;
	struct list busy;
};

void client_attach(struct endpoint_client *client, struct memtug_endpoint *endpoint,
		   const struct client_ops *ops);
void client_detach(struct endpoint_client *client);

/* While any client is busy, a peer's link_notify() with SLEEP_WATCHING wakes this endpoint. */
void client_set_busy(struct endpoint_client *client, bool busy);

/* For the endpoint itself. */
int clients_progress(struct memtug_endpoint *endpoint);
void clients_peer_failed(struct memtug_peer *peer);
void clients_peer_removed(const struct memtug_peer *peer);
void clients_close(struct memtug_endpoint *endpoint);

#endif

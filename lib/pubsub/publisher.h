/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A publisher: its pool, its name, and a connection and a cursor for each subscriber.
 *
 * It has no thread, and sees to its subscribers within its own calls. Each side listens before it
 * looks for the other, so at least one finds the other, whichever starts first. If both do, the
 * publisher's own connection stands, since it makes those before it accepts any.
 */
#ifndef PUBSUB_PUBLISHER_H
#define PUBSUB_PUBLISHER_H

#include "pubsub/pool.h"
#include "pubsub/port.h"
#include "shm/listener.h"

struct subscription {
	struct list node;
	const struct cursor *cursor;
	uint32_t woken; /* its sleep word when it was last sent a wake-up */
	uint64_t id;
	struct connection *connection;
	struct segment segment;
};

struct memtug_publisher {
	struct port port;
	struct pool pool;
	struct list subscriptions;
	uint32_t subscribers;
	uint32_t awaited; /* how many subscribers a wait is for */
	bool listening;
	bool publishing; /* a new subscriber gets the last sample too */
	uint64_t checked_at; /* when a subscriber's process was last looked at */
	uint64_t accept_after; /* a flood of connections gets only a part of its time */
	struct connections connections;
	struct listener listener;
};

/* subscription.c */

/* Claims the name, and connects to the subscribers that wait for it. */
int subscriptions_open(struct memtug_publisher *publisher, const struct name *name,
		       const struct admission *admission);
void subscriptions_close(struct memtug_publisher *publisher);

/* Takes new subscribers on, and drops those that have gone. */
void subscriptions_serve(struct port *port);

/* Frees the buffers that no subscriber needs. */
void subscriptions_look(struct memtug_publisher *publisher);

static inline struct subscription *subscription_of(struct list *node)
{
	return container_of(node, struct subscription, node);
}

static inline struct memtug_publisher *publisher_of(struct port *port)
{
	return container_of(port, struct memtug_publisher, port);
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a publisher and a subscriber have in common: settings, a poller, and the way that they wait.
 * A port belongs to one thread at a time, and has no lock.
 */
#ifndef PUBSUB_PORT_H
#define PUBSUB_PORT_H

#include "pubsub/wire.h"
#include "shm/name.h"
#include "util/fork.h"
#include "util/signals.h"
#include "util/spin.h"

struct port;

struct port_ops {
	/* Deals with whatever the poller has. */
	void (*serve)(struct port *port);

	/* Its sleep word, or null if it has none now. */
	_Atomic uint32_t *(*sleep_word)(struct port *port);

	int sleep_limit_ms; /* for what wakes nobody */
};

struct port {
	const struct port_ops *ops;
	unsigned int generation; /* of the process that made it */
	bool polled; /* the user has asked for the poller, and may sleep on it */
	bool armed;
	bool stalled; /* the poller stays readable, since descriptors are short */
	uint32_t sleeps;
	uint64_t served_at; /* by clock_now() */
	uint64_t served_tick; /* by clock_coarse() */
	int directory;
	int poller;
	struct spin_policy spin;
	struct signal_filter signals;
};

/* Release with port_destroy(), even after a failure. */
int port_init(struct port *port, const struct port_ops *ops, const struct memtug_options *settings);
void port_destroy(struct port *port);

static inline bool port_is_inherited(const struct port *port)
{
	return !generation_is_current(port->generation);
}

/* The poller reports @fd with @data. */
int port_watch(struct port *port, int fd, void *data);
void port_unwatch(struct port *port, int fd);

void port_serve(struct port *port);

/* The same, but only once a scheduler tick. */
static inline void port_tick(struct port *port)
{
	if (unlikely(clock_coarse() != port->served_tick))
		port_serve(port);
}

/* Serves, and then has the other side make the poller readable. Look for work again after. */
void port_arm_poller(struct port *port);

/*
 * Waits until @is_ready. Returns 0, -ETIMEDOUT or -EINTR. After a time-out, a port whose poller the
 * user has is armed.
 */
int port_wait(struct port *port, bool (*is_ready)(struct port *port), int timeout_ms);

/* Drops some of the wake-ups on a socket. Returns false if it has ended, or has anything else. */
bool wake_drain(int fd);

void wake_send(int fd);

/* After a fence: wakes the other side, unless it is awake or has been woken from this sleep. */
static inline void wake_if_asleep(const _Atomic uint32_t *word, uint32_t *woken, int fd)
{
	uint32_t sleep = atomic_load_explicit(word, memory_order_relaxed);

	if (unlikely(sleep && sleep != *woken)) {
		*woken = sleep;
		wake_send(fd);
	}
}

#endif

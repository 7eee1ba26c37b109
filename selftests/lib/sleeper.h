/* SPDX-License-Identifier: GPL-2.0 */
/* The ways in which a program can sleep until its endpoint has work. */
#ifndef SELFTESTS_SLEEPER_H
#define SELFTESTS_SLEEPER_H

#include "node.h"

enum waiter_kind {
	SLEEP_IN_LIBRARY, /* memtug_endpoint_wait() */
	SLEEP_IN_EPOLL,
	SLEEP_IN_EPOLL_EDGE,
	SLEEP_IN_URING,
};

enum barrier {
	BARRIER_ALLOWED,
	BARRIER_DENIED, /* membarrier(), from before the endpoint opens */
	BARRIER_DENIED_LATE, /* once it is connected, has fast boxes and has slept */
};

struct sleep_mode {
	enum waiter_kind waiter_kind;
	enum barrier barrier;
};

#define SLEEP_VARIANT(name, label, ...)       \
	FIXTURE_VARIANT_ADD(name, label)      \
	{                                     \
		.sleep_mode = { __VA_ARGS__ } \
	}

#define SLEEP_VARIANTS(name)                                                   \
	FIXTURE_VARIANT(name)                                                  \
	{                                                                      \
		struct sleep_mode sleep_mode;                                  \
	};                                                                     \
	SLEEP_VARIANT(name, library, SLEEP_IN_LIBRARY, BARRIER_ALLOWED);       \
	SLEEP_VARIANT(name, epoll, SLEEP_IN_EPOLL, BARRIER_ALLOWED);           \
	SLEEP_VARIANT(name, epoll_edge, SLEEP_IN_EPOLL_EDGE, BARRIER_ALLOWED); \
	SLEEP_VARIANT(name, io_uring, SLEEP_IN_URING, BARRIER_ALLOWED);        \
	SLEEP_VARIANT(name, no_membarrier, SLEEP_IN_EPOLL, BARRIER_DENIED);    \
	SLEEP_VARIANT(name, no_membarrier_later, SLEEP_IN_LIBRARY, BARRIER_DENIED_LATE)

/* Null if it works here, or else why not. */
const char *sleep_mode_skip_reason(const struct sleep_mode *sleep_mode);

/* A child that sleeps in that way, connected to the local node @waker. One to a process. */
struct node *sleeper_spawn(const struct sleep_mode *sleep_mode, const char *settings,
			   struct node *waker);

/* In that child: make progress, or else sleep once, for up to @timeout_ms, and then make it. */
void sleep_once(struct node *sleeper, int timeout_ms);

/* In that child, before it ends. */
void sleeper_rise(struct node *sleeper, void *unused);

#endif

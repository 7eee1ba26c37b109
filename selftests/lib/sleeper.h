/* SPDX-License-Identifier: GPL-2.0 */
/* The ways in which a program can sleep until its endpoint has work. */
#ifndef SELFTESTS_SLEEPER_H
#define SELFTESTS_SLEEPER_H

#include "node.h"

enum bed {
	BED_LIBRARY, /* memtug_endpoint_wait() */
	BED_EPOLL,
	BED_EPOLL_EDGE,
	BED_URING,
};

enum barrier {
	BARRIER_ALLOWED,
	BARRIER_DENIED, /* membarrier(), from before the endpoint opens */
	BARRIER_DENIED_LATE, /* once it is connected, has fast boxes and has slept */
};

struct habit {
	enum bed bed;
	enum barrier barrier;
};

#define HABIT_VARIANT(name, label, ...)  \
	FIXTURE_VARIANT_ADD(name, label) \
	{                                \
		.habit = { __VA_ARGS__ } \
	}

#define HABIT_VARIANTS(name)                                              \
	FIXTURE_VARIANT(name)                                             \
	{                                                                 \
		struct habit habit;                                       \
	};                                                                \
	HABIT_VARIANT(name, library, BED_LIBRARY, BARRIER_ALLOWED);       \
	HABIT_VARIANT(name, epoll, BED_EPOLL, BARRIER_ALLOWED);           \
	HABIT_VARIANT(name, epoll_edge, BED_EPOLL_EDGE, BARRIER_ALLOWED); \
	HABIT_VARIANT(name, io_uring, BED_URING, BARRIER_ALLOWED);        \
	HABIT_VARIANT(name, no_membarrier, BED_EPOLL, BARRIER_DENIED);    \
	HABIT_VARIANT(name, no_membarrier_later, BED_LIBRARY, BARRIER_DENIED_LATE)

/* Null if it works here, or else why not. */
const char *habit_obstacle(const struct habit *habit);

/* A child with the habit, connected to the local node @waker. One to a process. */
struct node *sleeper_spawn(const struct habit *habit, const char *settings, struct node *waker);

/* In that child: make progress, or else sleep once, for up to @timeout_ms, and then make it. */
void sleep_once(struct node *sleeper, int timeout_ms);

/* In that child, before it ends. */
void sleeper_rise(struct node *sleeper, void *unused);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* What every test program includes: the kernel's harness, the support code and two fixtures. */
#ifndef SELFTESTS_HARNESS_H
#define SELFTESTS_HARNESS_H

#include "kselftest_harness.h"

#include "resources.h"
#include "tag_op.h"
#include "end_mode.h"
#include "noise.h"
#include "sandbox.h"
#include "sleeper.h"
#include "stream.h"
#include "target.h"

/* The harness defines each set-up and teardown without one. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* Longer than PATIENCE_MS, since a wait that gives up can say what it waited for. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 300

/* Skip the test if @reason is not null. */
#define SKIP_IF(reason)                          \
	do {                                     \
		const char *why = (reason);      \
		if (why)                         \
			SKIP(return, "%s", why); \
	} while (0)

/* Children die with the test, so one that has already failed need not wait for them. */
#define CHECKED_TEARDOWN(name)                         \
	FIXTURE_TEARDOWN(name)                         \
	{                                              \
		if (_metadata->exit_code == KSFT_PASS) \
			test_end();                    \
		remove_temporary_directory();          \
	}

/* For tests with a sender and a receiver in the test's own process, which are connected. */
#define PAIR_FIXTURE(name)                                       \
	FIXTURE(name)                                            \
	{                                                        \
		struct node *from, *to;                          \
		struct memtug_peer *peer; /* of @to, at @from */ \
	};                                                       \
	FIXTURE_SETUP(name)                                      \
	{                                                        \
		test_begin();                                    \
		self->from = node_open("");                      \
		self->to = node_open("");                        \
		self->peer = connected(self->from, self->to);    \
	}                                                        \
	CHECKED_TEARDOWN(name)

/* For tests that open their own nodes. */
#define PLAIN_FIXTURE(name)   \
	FIXTURE(name){};      \
	FIXTURE_SETUP(name)   \
	{                     \
		test_begin(); \
	}                     \
	CHECKED_TEARDOWN(name)

/* The variants of a fixture that runs on each path between two processes. */
#define ROUTE_VARIANT(name, label, ...)  \
	FIXTURE_VARIANT_ADD(name, label) \
	{                                \
		.route = { __VA_ARGS__ } \
	}

#define ROUTE_VARIANTS(name)                                                                    \
	FIXTURE_VARIANT(name)                                                                   \
	{                                                                                       \
		struct route route;                                                             \
	};                                                                                      \
	ROUTE_VARIANT(name, mapped_allocator, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR, ROUTE_PLAIN); \
	ROUTE_VARIANT(name, mapped_malloc, MEMTUG_PATH_MAPPED, FROM_MALLOC, ROUTE_PLAIN);       \
	ROUTE_VARIANT(name, device, MEMTUG_PATH_DEVICE, FROM_MALLOC, ROUTE_PLAIN);              \
	ROUTE_VARIANT(name, cma, MEMTUG_PATH_CMA, FROM_MALLOC, ROUTE_PLAIN);                    \
	ROUTE_VARIANT(name, copy, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_PLAIN)

/* More of them, for the module's other ways. */
#define MODULE_ROUTE_VARIANTS(name)                                                              \
	ROUTE_VARIANT(name, device_untrusted, MEMTUG_PATH_DEVICE, FROM_MALLOC, ROUTE_UNTRUSTED); \
	ROUTE_VARIANT(name, device_background, MEMTUG_PATH_DEVICE, FROM_MALLOC, ROUTE_BACKGROUND)

/* And those in which the endpoint is its own peer. */
#define OWN_ROUTE_VARIANTS(name)                                                      \
	ROUTE_VARIANT(name, own_mapped, MEMTUG_PATH_MAPPED, FROM_MALLOC, ROUTE_SELF); \
	ROUTE_VARIANT(name, own_copy, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_SELF)

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* A fixture for each provider: this process and a child, which count as two nodes on loopback. */
#ifndef SELFTESTS_CONDUIT_PAIR_H
#define SELFTESTS_CONDUIT_PAIR_H

#include "harness.h"
#include "support.h"

#define PROVIDER_VARIANT(name, label, text) \
	FIXTURE_VARIANT_ADD(name, label)    \
	{                                   \
		.provider = (text)          \
	}

#define PROVIDER_VARIANTS(name)                     \
	FIXTURE_VARIANT(name)                       \
	{                                           \
		const char *provider;               \
	};                                          \
	PROVIDER_VARIANT(name, tcp, "tcp;ofi_rxm"); \
	PROVIDER_VARIANT(name, udp, "udp;ofi_rxd")

#define PROVIDER_FIXTURE(name)                                    \
	FIXTURE(name)                                             \
	{                                                         \
		struct node *a;                                   \
		struct node *b;                                   \
		struct memtug_peer *peer; /* a's handle of b */   \
	};                                                        \
	PROVIDER_VARIANTS(name);                                  \
	FIXTURE_SETUP(name)                                       \
	{                                                         \
		test_begin();                                     \
		SKIP_IF(provider_skip_reason(variant->provider)); \
		self->b = node_fork();                            \
		self->a = node_local();                           \
	}                                                         \
	CHECKED_TEARDOWN(name)

/* Opens both endpoints, each with one conduit and with @settings. They are not connected yet. */
#define START_PAIR(settings)                                       \
	do {                                                       \
		start_alone(self->a, variant->provider, settings); \
		start_alone(self->b, variant->provider, settings); \
		self->peer = peer_of(self->a, self->b);            \
	} while (0)

#endif

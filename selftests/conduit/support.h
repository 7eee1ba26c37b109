/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of conduits share. Nodes that are "alone" reach each other over loopback. */
#ifndef SELFTESTS_CONDUIT_SUPPORT_H
#define SELFTESTS_CONDUIT_SUPPORT_H

#include "node.h"

#define TCP "provider=tcp;ofi_rxm,interface=127.*"
#define UDP "provider=udp;ofi_rxd,interface=127.*"

/* Null if libfabric has @provider, or else why not. */
const char *provider_skip_reason(const char *provider);

/* Whether loading libfabric, before the first test, left a signal handler behind. */
extern bool loading_took_signals;

/* A conduit_timeout_ms that is short, but that live peers can meet on this machine as it is now. */
int short_timeout_ms(void);

/* Opens the node's endpoint as a node of its own, with a conduit on loopback. */
void start_alone(struct node *node, const char *provider, const char *settings);

/* Opens a conduit in the node's process, and brings its address up to date. */
struct memtug_conduit *node_conduit(struct node *node, const char *attributes);
void node_close_conduit(struct node *node, struct memtug_conduit *conduit);

/* Of the node's conduit, or of its best if that is null. */
struct memtug_conduit_info conduit_info(struct node *node, struct memtug_conduit *conduit);

/* The transport of a local node's conduit. */
struct memtug_transport_info transport_of(struct node *node, struct memtug_conduit *conduit);

/* As node_refusal(), and checks that a flush reports the lost message. */
int node_refusal_flushed(struct node *from, struct node *to);

/* Waits for @from's handle of @to to fail, and returns how. */
int node_failure(struct node *from, struct node *to);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Network namespaces that stand for nodes, joined by two networks that can lose packets.
 *
 * Node N has the interfaces net0, 10.77.0.N+1, and net1, 10.77.1.N+1. They are TUN devices, and a
 * child of the test carries the packets between them, so no traffic can leave the test.
 */
#ifndef SELFTESTS_LAN_H
#define SELFTESTS_LAN_H

#include <stdatomic.h>

#include "node.h"

#define LAN_NODES 3
#define LAN_NETWORKS 2

/* It lies in shared memory, and the test may change the first four members at any time. */
struct lan {
	atomic_uint loss; /* packets in a thousand */
	atomic_bool cut_off[LAN_NODES];
	atomic_bool down[LAN_NETWORKS];
	atomic_uint_least64_t limit; /* unless 0, a network that has carried this much is down */
	atomic_uint_least64_t carried[LAN_NETWORKS]; /* bytes */
	atomic_uint_least64_t lost; /* packets, through @loss */
	int namespace[LAN_NODES];
	pid_t carrier;
};

/* Null if a lan can be made here, or else why not. */
const char *lan_skip_reason(void);

/* The caller ends up on the last node. */
struct lan *lan_create(void);
void lan_destroy(struct lan *lan);

/* A child on node @index, with no endpoint yet. */
struct node *lan_fork(struct lan *lan, unsigned int index);

#endif

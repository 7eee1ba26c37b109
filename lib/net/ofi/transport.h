/* SPDX-License-Identifier: BSD-2-Clause */
/* What libfabric offers that a conduit can run on, best first. The list is made once. */
#ifndef NET_OFI_TRANSPORT_H
#define NET_OFI_TRANSPORT_H

#include "config/attributes.h"
#include "net/ofi/library.h"

struct transport {
	struct fi_info *info;
	struct memtug_transport_info about; /* its strings lie in @info and @obstacle */
	unsigned int handicap; /* among those of one kind, lower is better */
	bool is_bridge; /* likelier to lead to containers than to other nodes */
	unsigned int order; /* libfabric's own */
	char obstacle[ERROR_TEXT_MAX / 2];
};

struct transports {
	struct transport *all;
	unsigned int count;
	bool listed;
};

int transports_list(struct transports *transports);
void transports_release(struct transports *transports);

bool transport_matches(const struct transport *transport, const struct attributes *attributes);

/* Whether one of the layers of its provider is in the list @patterns. */
bool transport_uses(const struct transport *transport, const char *patterns);

/* epoll_walk.c: whether /proc shows what an epoll set holds. */
bool epoll_walk_possible(void);

/* mute.c: whether a port is faster for having a descriptor, since only then can it be muted. */
bool mute_needed(const struct transport *transport);

/* hangup.c: whether its reads can be stopped only by breaking their connections, and whether so. */
bool hangup_needed(const struct transport *transport);
bool hangup_possible(const struct transport *transport);

/* nearest.c: fills in @is_bridge, and @about's NUMA node and distance. */
void transport_locate(struct transport *transport);

#endif

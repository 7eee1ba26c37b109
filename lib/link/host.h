/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint's links share: its address, its doorbell, its limits and its sockets.
 *
 * The host never runs the user's code. It puts links on two lists, and the layer above works them
 * off: @active, those that may have records, and @changed, those that have failed.
 */
#ifndef LINK_HOST_H
#define LINK_HOST_H

#include "config/config.h"
#include "link/fragment.h"
#include "link/wire.h"
#include "net/net.h"
#include "util/clock.h"
#include "util/list.h"
#include "util/spin.h"
#include "shm/doorbell.h"
#include "shm/stats.h"

struct connection;
struct link;
struct link_host;
struct link_names;
struct link_node;

struct link_ops {
	/* Allocates a zeroed link, inside the layer above's peer. Only a client has a @caller. */
	struct link *(*create)(struct link_host *host, uint64_t id,
			       const struct connection *caller);
	/* The descriptor of a segment that the peer may map, or -1. It stays the callee's. */
	int (*segment_fd)(struct link *link, const struct segment_id *id);
	/* The reply to link_request_fd(): a descriptor, which stays the caller's, or -1. */
	void (*fd_received)(struct link *link, const struct segment_id *id, int fd);

	/* A client has asked for one of the host's names: whether to answer; and that it has been. */
	int (*check_client)(struct link *link);
	void (*client_arrived)(struct link *link);
};

/* Whether @address is that of one of the ranks of @job. */
typedef bool link_member_fn(const void *job, const struct address *address);

#define SPARE_FDS 3 /* for a connection and the descriptors of its hello */

/* See link/sleep.h. */
struct sleep {
	struct sleep_state *published; /* beside the doorbell */
	uint32_t state;
	uint32_t epoch;
	unsigned int traffic;
	bool membarrier_registered; /* a peer's membarrier reaches this process */
	bool can_barrier;
	bool unfenced; /* peers may have seen a state of 0 since the last membarrier */
	bool signalled;
	int signal_fd;
	int timer;
	int period_ms;
	uint64_t scanned; /* when all lanes were last looked at */
};

struct link_host {
	struct list active;
	struct list changed;
	struct list blocked; /* links on which the user was refused room */
	struct doorbell *bell;
	uint64_t ticked; /* the coarse time of the last look at the sockets */
	uint32_t idle; /* progress calls in a row that found nothing */
	uint32_t awaiting_hello; /* links that wait for a hello */
	uint32_t net_countdown; /* progress calls until the next poll of @net; never 0 */
	uint32_t net_quiet; /* polls in a row that found nothing */
	struct link_node *node; /* null unless the endpoint is a job's: see link/node.h */
	struct net *net; /* null until conduits are asked about */

	struct sleep sleep;
	struct spin_policy spin; /* of every wait on the endpoint */
	bool sockets_stalled; /* a socket is readable, but cannot be served for now */
	const struct config *config;
	const struct link_ops *ops;
	link_member_fn *is_member; /* null until the endpoint has joined a job */
	const void *job;
	struct address address;
	struct contact contact; /* @address, the node and the conduits */
	struct segment bell_segment;
	struct slots lanes; /* a number for each connection on this node */
	uint32_t boxes_used;
	struct fragment_quota fragments;
	struct link **by_lane;
	void *by_id; /* a search tree */
	struct list all;
	struct list fast_box_users; /* links that have a fast box */
	struct list polled; /* links that are polled for want of a doorbell: see link/pair.h */
	struct list unsent; /* links with a packet that the kernel had no room for */
	struct link_names *names; /* null until one is used: see link/named.h */
	struct list pending_accepts; /* accepted sockets whose hello has not come */

	uint32_t scanned; /* the next lane for the slow scan */
	uint32_t checked; /* and for the check that its peer's process lives */
	uint64_t starved_since; /* when descriptors ran out for accepting, or 0 */
	bool refusing; /* they have been out too long, and the spares are in use */
	uint64_t period_start; /* traffic is counted by periods, to find the busy peers */
	int directory;
	int listener;
	int poller;
	int spare[SPARE_FDS];
	struct stats stats;
};

int link_host_init(struct link_host *host, const struct config *config, const struct link_ops *ops);

/* Every link must have been destroyed. */
void link_host_destroy(struct link_host *host);

/* Trusts the ranks of @job from now on. It must last as long as the host. */
void link_host_set_job(struct link_host *host, link_member_fn *is_member, const void *job);

/* Has the poller watch @fd, on behalf of @link or, if that is null, of new connections. */
int link_host_watch(struct link_host *host, int fd, struct link *link);
void link_host_unwatch(struct link_host *host, int fd);

/* Frees a few descriptors for brief use in a process that has run out, and takes them back. */
void link_host_release_spares(struct link_host *host);
int link_host_take_spares(struct link_host *host);

/* Has the next progress call look at up to @lanes lanes, whether or not their bell has rung. */
void link_host_scan(struct link_host *host, uint32_t lanes);

/* These three return how many things happened on the sockets. A look that leaves some is one. */
int link_host_check_sockets(struct link_host *host);
int link_host_tick(struct link_host *host, uint64_t now);
int link_host_drain_doorbell(struct link_host *host);

/* Returns how many things happened on the conduits. */
int link_host_poll_net(struct link_host *host);

/* Brings the two lists up to date, but for what only link_host_tick() finds. */
static force_inline int link_host_poll(struct link_host *host)
{
	int events = 0;

	if (doorbell_rung(host->bell))
		events += link_host_drain_doorbell(host);
	if (unlikely(!--host->net_countdown))
		events += link_host_poll_net(host);
	return events;
}

#define IDLE_CALLS_MAX 8192

/* With nothing else to do, look at the sockets sooner: much sooner during a handshake. */
static force_inline int link_host_idle(struct link_host *host)
{
	if (likely(++host->idle < (host->awaiting_hello ? 64 : IDLE_CALLS_MAX)))
		return 0;
	return link_host_check_sockets(host);
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Links between the ranks of a job on one node. They need no handshake and hold no descriptor.
 *
 * The ranks trust each other, so they share one sparse file, which link/node_wire.h lays out. A rank
 * maps every rank's head, and its own lanes and pools. Of a peer it maps the lane, the fast box and
 * the bank of fragments that serve it, each when first used. Still no two ranks write one ring, so
 * a stopped sender blocks nobody.
 *
 * A lane serves one link. If two ranks connect again after that has ended, they use a socket.
 * Descriptors pass in single packets, each on a connection of its own. Ranks here are local ranks.
 */
#ifndef LINK_NODE_H
#define LINK_NODE_H

#include "link/link.h"
#include "link/node_wire.h"
#include "shm/socket.h"

/* The fragments for some of a rank's peers: few enough for each of those to map them all. */
struct bank {
	struct fragment_quota quota;
	struct fragment_pool pool;
};

/* How to look up the node's ranks in the host's job. A copy would cost each rank memory for all. */
struct node_ops {
	struct address (*address_of)(const void *job, int rank);
	int (*rank_of)(const void *job, const struct address *address); /* or NO_RANK */
};

struct link_node {
	int count;
	int rank;
	const struct node_ops *ops;
	const void *job;
	struct link **links; /* by rank, while their lanes are open */

	int fd; /* of the file */
	int error; /* what rank 0 sent in place of that */
	char reason[ERROR_TEXT_MAX];
	bool joined;
	struct node_layout layout;
	struct segment heads;
	struct segment lanes;
	struct segment pools;
	struct slots boxes;
	struct bank *banks;
	uint32_t bank_count;

	int directory;
	uint64_t name; /* of @wake */
	int wake; /* a datagram socket: readable to end a sleep, and closed by death or exec */
	int sender; /* for waking and probing the others' */
	uint64_t pid_namespace; /* 0 if unknown */
	uint64_t swept; /* when this rank last looked for deaths on behalf of all */
	unsigned int sweeps;
};

/* Before the endpoint's address is given to the other ranks. */
int link_host_prepare_node(struct link_host *host);

/*
 * Shares memory with the node's @count ranks, which all call this after link_host_set_job().
 * It waits for rank 0 until @deadline, by clock_now().
 */
int link_host_join_node(struct link_host *host, const struct node_ops *ops, int count, int rank,
			uint64_t deadline);

/* The rest is for this layer. */
static inline bool node_joined(const struct link_host *host)
{
	return host->node && host->node->joined;
}

static inline struct address node_address(const struct link_node *node, int rank)
{
	return node->ops->address_of(node->job, rank);
}

/* The rank at @address, or NO_RANK. */
static inline int node_rank_of(const struct link_host *host, const struct address *address)
{
	return node_joined(host) ? host->node->ops->rank_of(host->job, address) : NO_RANK;
}

static inline struct node_header *node_header(const struct link_node *node)
{
	return (struct node_header *)node->heads.base;
}

static inline struct rank_head *node_head(const struct link_node *node, int rank)
{
	return (struct rank_head *)(node->heads.base + head_offset(&node->layout, rank));
}

static inline struct doorbell *node_bell(const struct link_node *node, int rank,
					 enum rank_bitmap which)
{
	return (struct doorbell *)(node_head(node, rank)->bitmaps + which * node->layout.bitmap);
}

static inline _Atomic uint64_t *node_word(const struct link_node *node, int rank,
					  enum rank_bitmap which, int bit)
{
	return &node_bell(node, rank, which)->words[bit / 64];
}

static inline bool node_test(const struct link_node *node, int rank, enum rank_bitmap which,
			     int bit)
{
	return atomic_load(node_word(node, rank, which, bit)) >> bit % 64 & 1;
}

static inline void node_set(const struct link_node *node, int rank, enum rank_bitmap which, int bit)
{
	atomic_fetch_or(node_word(node, rank, which, bit), UINT64_C(1) << bit % 64);
}

/* node_join.c */
void node_destroy(struct link_host *host);
void node_take_file(struct link_host *host, const struct packet *packet, struct socket_fds *fds);

/* Sends a packet on a connection of its own. Returns as socket_send(), or another -errno. */
int node_send_packet(struct link_host *host, int rank, const struct packet *packet,
		     const struct socket_fds *fds);

/* node.c: the rank whose unused lane would serve the link, or NO_RANK. */
int node_lane_for(const struct link *link);

/* What a hello to or from @address has as its job_key. */
uint64_t node_key_for(const struct link_host *host, const struct address *address);

/* Whether the sender of a hello may connect by a socket. */
int node_check_hello(const struct link *link, const struct hello *hello);

/* Maps the peer's lane, and points the link at its own memory. */
int node_open(struct link *link);
void node_start(struct link *link);
void node_find_pid(struct link *link);

/* Tells the peer that nothing more will be read; and why, unless @err is 0. */
void node_close(struct link *link, int err);
void node_release(struct link *link);

/* These give the view that holds a record's memory, or fail the link and give an empty one. */
struct view node_map_box(struct link *link, uint64_t offset, uint64_t size);
struct view node_map_fragments(struct link *link);

/* The link that reads @rank's lane, opened if need be; or null. */
struct link *node_link(struct link_host *host, int rank);

/* Takes note if the peer has closed its lane or gone. */
void node_update(struct link *link);

/* Keeps the links up to date with their peers. Returns how many things happened. */
int node_check(struct link_host *host);

/* node_watch.c: wakes @rank, which was seen asleep in @state. */
void node_wake(const struct link_node *node, int rank, uint32_t state);
void node_clear_wake(struct link_host *host);

/* Has @watcher look at the state of @rank. */
void node_notify(const struct link_node *node, int watcher, int rank);

/* Tells all who have a link to @rank that it has gone. */
void node_announce(const struct link_node *node, int rank);

/* Locks this rank's byte of the file, to show that it lives even if its socket is deleted. */
void node_take_rank_lock(const struct link_node *node);

/* Asks the kernel whether @rank is still there, and announces it if not. */
void node_probe(const struct link_node *node, int rank);

/* Probes all that have not shown themselves alive, unless some rank lately has. */
void node_sweep(struct link_node *node);
int node_sleep_limit_ms(const struct link_node *node);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory of a link that has a socket: a segment for each direction, which one side writes and
 * only the other maps. So a peer sees nothing but what was sent to it, and all of it goes with the
 * link. For lib/link only.
 *
 * Whoever can ring a doorbell can wipe it, so only trusted peers are given the endpoint's, and
 * in a job only its ranks.
 *
 * The lane of any other peer is polled. When there are many, those that go quiet are parked: their
 * segment says that the endpoint is asleep, so the peer's next record comes with a wake-up packet.
 */
#ifndef LINK_PAIR_H
#define LINK_PAIR_H

#include "link/link.h"
#include "shm/socket.h"

struct pair {
	struct link *link;
	struct segment segment; /* has a descriptor until the hello is sent */
	struct slots box;
	struct fragment_pool fragments;
	bool shares_bell;
	bool parked;
	uint32_t activity; /* the sum of both positions, at the start of the period */
	struct list polled;
};

/* The flags of a segment that holds rings. */
static inline unsigned int ring_segment_flags(const struct config *config)
{
	if (config->huge_rings == HUGE_NEVER)
		return 0;
	return config->huge_rings == HUGE_TRY ? SEGMENT_TRY_HUGE : SEGMENT_HUGE;
}

/* How much an endpoint would like to be lent. */
uint64_t pair_lent_size(const struct config *config);

/*
 * Makes the segment that the link writes, and points the link at its parts. Unless @lent_fd is -1,
 * the segment is the first @lent_size bytes of that file.
 */
int pair_create(struct link *link, int lent_fd, uint64_t lent_size);
void pair_destroy(struct link *link);

/* Maps what came with the peer's hello. */
int pair_map_peer(struct link *link, const struct socket_fds *fds, uint32_t bell_bit);
void pair_start_reading(struct link *link, uint32_t bell_bit);

/* A link to this endpoint itself reads the segment that it writes. */
static inline struct view pair_peer_view(const struct link *link)
{
	if (link->segment.base)
		return link->segment;
	return (struct view){ .base = link->pair->segment.base, .size = link->pair->segment.size };
}

/* The peer has sent a wake-up: looks at its lane, and goes on doing so if it cannot ring. */
void pair_poll(struct link *link);

/* Shows the endpoint's state to the peers that are polled. */
void pair_publish_state(struct link_host *host);

/* Once a period: parks links that have gone quiet. */
void pair_review_polled(struct link_host *host);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Links to other nodes, whose records go through a channel of the host's net.
 *
 * Such a link has no lane and never a fast box, so writing always takes the slow side of the calls
 * in link/fifo.h. While records wait, its rx shows a cell of a kind that does the same for reading.
 */
#ifndef LINK_REMOTE_H
#define LINK_REMOTE_H

#include "link/fifo.h"
#include "net/net.h"

/* A piece of a stream fills one frame. */
#define REMOTE_PART_MAX (FRAME_MAX - sizeof(struct frame) - sizeof(struct frame_part))

struct remote_link {
	struct contact contact;
	struct channel *channel; /* from first use until the link is released */
	struct net_msg *building;
	const struct net_msg *next_record; /* to read, or null */
	bool throttling; /* as the peer was last told */
	bool unacked; /* its channel was released with records that may not have arrived */
	int error; /* why the peer has gone */
};

/* As link_find(), and decides whether the peer is on another node. */
int link_find_contact(struct link_host *host, const struct contact *contact, struct link **result);

/* Makes the host's net, unless it has one. */
int link_host_need_net(struct link_host *host);

/* Whether all that was sent has arrived or been discarded. On one node it always has. */
static inline bool link_flushed(const struct link *link)
{
	return !link->remote || !link->remote->channel || channel_flushed(link->remote->channel);
}

/* For a link that has failed. Returns true, once, if records may not have arrived. */
bool link_discard_unacked(const struct link *link);

/* Tells every peer on another node that we close. A link whose records did not arrive fails. */
void link_host_disconnect_net(struct link_host *host);

static inline bool link_host_flushed(const struct link_host *host)
{
	return !host->net || net_flushed(host->net);
}

/* Polls the net at the next progress call, and often for a while. */
static inline void link_host_poll_net_soon(struct link_host *host)
{
	host->net_countdown = 1;
	host->net_quiet = 0;
}

/* The last step before a sleep. Returns false if the conduits have work. */
static inline bool link_host_arm_net(const struct link_host *host)
{
	return !host->net || net_arm(host->net);
}

/* As channel_read(). The read's end is called from link_host_poll(). */
bool link_read(struct link *link, struct net_read *read);

/* The rest is for this layer. */
void remote_link_connect(struct link *link);
void remote_link_fail(struct link *link, int err);
void remote_link_release(struct link *link);

void *remote_link_reserve(struct link *link, uint64_t length);
void remote_link_commit(struct link *link, uint8_t kind, uint8_t id, uint64_t length);
void remote_link_abort(struct link *link);
bool remote_link_peek(struct link *link, struct fifo_record *record);
void remote_link_consume(struct link *link);
void remote_link_throttle(struct link *link, bool throttle);

#endif

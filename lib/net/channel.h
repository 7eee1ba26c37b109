/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Nets, channels and routes, as the files of this layer share them.
 *
 * A route joins one conduit of ours to one of the peer's, and has a window of its own each way.
 * Records take it only once the peer has answered on it. The functions here expect the lock held.
 *
 * Times are on the net's clock, which stands still while the process is stopped: so a process that
 * resumes does not find that all its peers have been silent.
 */
#ifndef NET_CHANNEL_H
#define NET_CHANNEL_H

#include <pthread.h>
#include <stdatomic.h>

#include "net/driver.h"
#include "util/clock.h"

#define TICK_NS (20 * NS_PER_MS) /* how often time-outs and late acknowledgements are seen to */

struct net {
	pthread_mutex_t lock;
	int cancel_state; /* of the thread that holds it */
	struct list node; /* among the nets of this process */
	bool exited; /* the process is exiting, and the driver's library may have gone */
	const struct driver *driver;
	struct driver_setup setup;
	struct contact *contact;
	uint64_t job_key;
	uint64_t timeout; /* in ns, as all times here */
	uint64_t clock;
	uint64_t ticked; /* the coarse time at which @clock was last moved on */
	struct list conduits; /* highest priority first */
	uint8_t last_number;

	void *by_id; /* a search tree of channels */
	void *on_hold; /* and one of the ids given to net_hold_peer() */
	struct channel *recent;
	uint32_t epoch; /* for a new channel: how many have ended */
	uint64_t channel_count;
	struct list channels;
	struct list events;
	struct list waiting; /* channels with something that could not be sent yet */
	struct list unacked; /* channels with records that have not been acknowledged */
	struct list reads;
	struct list finished;

	int alarm; /* a timer in the poller */
	bool alarm_set;
	bool armed; /* the layer above may be asleep */
	atomic_bool polled; /* by that layer, since the async thread's last check */
	int async_stop_fd; /* an eventfd, while the async thread runs */
	pthread_t async_thread;
};

enum route_state {
	ROUTE_CONNECTING,
	ROUTE_UP,
	ROUTE_CLOSING, /* one of its conduits is closing, so it carries only what that takes */
};

struct route {
	struct list node;
	struct channel *channel;
	struct memtug_conduit *conduit;
	struct port_address address;
	uint8_t remote_number; /* the peer's number for its conduit */
	enum route_state state;
	uint8_t pending_frame; /* the type of a frame that is due, or 0 */
	bool hello_sent; /* the peer may know of it */
	bool close_acked; /* the peer has said that it is done with it */
	bool no_rma;
	uint64_t created;
	uint64_t last_rx;
	uint64_t last_tx;
	uint64_t blocked; /* the real time since which the provider has had no room, or 0 */
	uint64_t retry;

	uint32_t window; /* the peer's */
	uint32_t spent;
	uint32_t credited;
	uint32_t sent_until; /* the sequence number after the last that it carried */
	uint32_t consumed;
	uint32_t returned;
	uint64_t held; /* the cost of what has come and not been read */
};

struct channel {
	struct contact contact;
	struct net *net;
	void *user;
	struct list routes;
	uint64_t heartbeat;
	uint64_t routed; /* when it was made, or last had a route that was up */
	uint32_t epoch;
	uint32_t peer_epoch;
	/* A peer that connects again gets a new channel, whose events wait until the old is freed. */
	struct channel *older;
	struct channel *newer;
	bool connected;
	bool on_hold; /* we may yet refuse the peer, and have told it to send no record */
	bool admitted; /* the peer takes our records */
	bool disconnected; /* the peer closed its endpoint */
	bool throttled;
	int error;
	char *reason;
	char *send_failure; /* why a frame did not go; the next tick fails the channel for it */

	struct list tx_queue;
	uint32_t next; /* the sequence number to send */
	uint32_t acked;
	uint32_t records_until; /* one past the last record; control messages do not count */
	uint32_t synced_until; /* and after the last that a flush covers */
	uint64_t acked_at;

	struct list reorder_queue; /* what waits for its other parts or for its turn, in order */
	struct list rx_queue;
	uint32_t expected;
	uint32_t ack_sent; /* @expected, as last sent */

	uint32_t rkey_generation; /* of those that we give */
	uint32_t revoked_until; /* the peer has confirmed the end of earlier generations */
	uint32_t peer_rkey_generation;
	bool revoke_ack_due; /* once the reads of earlier generations than that have ended */

	struct list node;
	struct list event;
	struct list waiting;
	struct list unacked;
};

#define conduit_of(entry) container_of(entry, struct memtug_conduit, node)
#define channel_of(entry) container_of(entry, struct channel, node)
#define route_of(entry) container_of(entry, struct route, node)
#define net_msg_of(entry) container_of(entry, struct net_msg, node)

static inline void net_unlock(struct net **net)
{
	int state = (*net)->cancel_state;

	pthread_mutex_unlock(&(*net)->lock);
	pthread_setcancelstate(state, NULL);
}

/* A thread that was cancelled inside a provider would keep the lock, and hang the exit. */
static inline struct net *net_lock(struct net *net)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&net->lock);
	net->cancel_state = state;
	return net;
}

/* Holds the lock to the end of the block. */
#define net_guard(which) \
	struct net *guarded __attribute__((cleanup(net_unlock), unused)) = net_lock(which)

static inline void channel_post_event(struct channel *channel)
{
	if (!channel->older)
		list_include(&channel->net->events, &channel->event);
}

static inline const struct net_msg *channel_next_record(const struct channel *channel)
{
	return list_empty(&channel->rx_queue) ? NULL : net_msg_of(channel->rx_queue.next);
}

static inline uint32_t net_msg_cost(const struct net_msg *msg)
{
	return RECORD_COST + msg->length;
}

/* net.c */
void net_disconnect_locked(struct net *net);

/* exit.c. These do without the net's lock. */
void net_mutex_init(pthread_mutex_t *mutex);
void net_exit_register(struct net *net);
void net_exit_unregister(struct net *net);

/* channel.c. Of several channels to one peer, the first call finds the newest. */
struct channel *channel_find(struct net *net, uint64_t id);
struct channel *channel_create(struct net *net, const struct contact *contact);
bool channel_may_be_refused(const struct channel *channel);
void channel_free(struct channel *channel);
void channel_tick(struct channel *channel);
void net_msg_free_list(struct list *msgs);

/* Both take memtug_last_error() as the reason. Only the second tells the peer. */
void channel_end(struct channel *channel, int err);
void channel_fail(struct channel *channel, int err);

/* route.c */
struct route *route_find(const struct channel *channel, const struct memtug_conduit *conduit,
			 uint8_t remote_number);
struct route *route_create(struct channel *channel, struct memtug_conduit *conduit,
			   const struct conduit_addr *addr);
void route_destroy(struct route *route);
void route_start_close(struct route *route);
bool conduits_reach(const struct net *net, const struct contact *contact);

/* The route for a record, or null if that has yet to answer. It connects as needed. */
struct route *route_choose(struct channel *channel, uint8_t via);

/* outbound.c */
void route_schedule_frame(struct route *route, enum frame_type type);
void route_abort(struct route *route, int err);
void channel_send_ctrl(struct channel *channel, enum ctrl_type ctrl, uint8_t id, const void *data,
		       uint32_t length);

/* Sends what it can, and keeps the channel on the wait list if that is not all. */
void channel_progress_tx(struct channel *channel);

/* read.c */
void reads_progress(struct net *net);
void reads_tick(struct net *net);
void reads_abort(struct net *net, const struct route *route);
void reads_handle_revoke(struct channel *channel);

/* poll.c */
int net_progress(struct net *net);
int net_async_start(struct net *net);
void net_async_stop(struct net *net); /* without the lock */

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's conduits, and a channel through them to each peer on another node: a stream of
 * records each way, in one order however many conduits carry it.
 *
 * The layer above polls for events. Between its polls an async thread may do the same work, so every
 * call here takes the net's lock. That is a leaf: it is held across calls into the driver, and never
 * across a call upwards.
 */
#ifndef NET_NET_H
#define NET_NET_H

#include "mem/span.h"
#include "net/frame.h"
#include "util/list.h"

struct channel;
struct driver;
struct net;
struct net_mr;
struct route;

/* @contact is the endpoint's own. The net adds and removes its conduit addresses. */
int net_create(struct net **result, const struct config *config, const struct driver *driver,
	       struct contact *contact);

/* Disconnects from every peer, and waits until what was sent has arrived or cannot. */
void net_disconnect_all(struct net *net);

/* Every memory registration and read must have been released. */
void net_destroy(struct net *net);

int net_set_job_key(struct net *net, const void *key, size_t size);

/* The bodies of the calls in <memtug/conduit.h>. */
int net_transport(struct net *net, unsigned int index, struct memtug_transport_info *info);
int net_open(struct net *net, const char *text, size_t length, struct memtug_conduit **result);
void net_close(struct memtug_conduit *conduit);
struct memtug_conduit *net_conduit(struct net *net, unsigned int index);
void net_query(struct memtug_conduit *conduit, struct memtug_conduit_info *info);

/* These two read what never changes, and take no lock. */
struct contact *conduit_owner(const struct memtug_conduit *conduit);
uint8_t conduit_number(const struct memtug_conduit *conduit);

#define NET_EVENTS_MAX 64 /* in one poll */

struct channel_event {
	struct channel *channel;
	void *user; /* null if the peer made first contact, until channel_adopt() */
	const struct net_msg
		*record; /* the next to read, or null. It stays until it is consumed. */
	bool connected; /* and the peer takes records */
	bool throttled;
	int error; /* final; nothing more will arrive, and channel_reason() says why */
};

/* What a poll found. */
struct net_events {
	bool busy; /* something has happened or is under way, so poll again soon */
	bool reads_finished; /* call net_finished() */
	unsigned int count;
	struct channel_event channels[NET_EVENTS_MAX]; /* those on which something has changed */
};

void net_poll(struct net *net, struct net_events *events);

/* After net_arm() has returned true, this polls readable when net_poll() has work. */
int net_fd(const struct net *net);
bool net_arm(struct net *net);

/* Finds or makes the channel to @contact, and starts to connect. Release with channel_destroy(). */
int channel_open(struct net *net, const struct contact *contact, void *user,
		 struct channel **result);
void channel_adopt(struct channel *channel, void *user);
void channel_destroy(struct channel *channel);

/* In place of adopting. If it has acknowledged records, it is kept and offered again each tick. */
void channel_refuse(struct channel *channel, int err);

/*
 * Between these calls a new channel from peer *@id is on hold: the peer sends no record until it is
 * adopted. For a peer that would now be refused. *@id must stay in place meanwhile.
 */
void net_hold_peer(struct net *net, const uint64_t *id);
void net_unhold_peer(struct net *net, const uint64_t *id);

/* Whether @contact has connected, or has a protocol in common with a conduit of this net. */
bool net_reaches(struct net *net, const struct contact *contact);

void channel_contact(struct channel *channel, struct contact *contact);
const char *channel_reason(const struct channel *channel);
struct memtug_conduit *channel_conduit(struct channel *channel);

/* Gives up on the peer, with memtug_last_error() as the reason, and tells it so. */
void channel_abort(struct channel *channel, int err);

struct net_msg {
	struct list node;
	struct route *route; /* whose window it takes; null if none yet, or none any more */
	uint32_t sequence;
	uint32_t length;
	uint32_t moved; /* bytes sent, or received */
	uint8_t via; /* the number of the conduit that the sender named, or 0 */
	bool ctrl;
	uint8_t kind;
	uint8_t id;

	_Alignas(8) char data[];
};

/* Room for a record, or null if there is none now. Commit it, or free() it. */
struct net_msg *channel_reserve(struct channel *channel, uint64_t length, uint8_t via);
void channel_commit(struct channel *channel, struct net_msg *msg);

/* Frees the record that an event or the last such call gave. Returns the next, or null. */
const struct net_msg *channel_consume(struct channel *channel);

void channel_throttle(struct channel *channel, bool on);

/* Whether every record sent has arrived or been discarded. If not, these request an ack. */
bool channel_flushed(struct channel *channel);
bool net_flushed(struct net *net);

/* For a channel that has ended. Returns true, once, if records may not have arrived. */
bool channel_discard_unacked(struct channel *channel);

/* Registers @span for the peer to read, or returns null. Release with net_mr_release(). */
struct net_mr *channel_register_mr(struct channel *channel, const struct mem_span *span,
				   uint8_t via, struct net_rkey *rkey);
void net_mr_release(struct net *net, struct net_mr *mr);

/*
 * Whether the peer has confirmed that it reads through @rkey no more. If not, this asks it to, which
 * needs no progress by its program. The other rkeys that it has been given so far end too.
 */
bool channel_revoke_rkey(struct channel *channel, const struct net_rkey *rkey);

/* Drops a range from the MR caches of @arg, a net. It fits struct registry's invalidate. */
void net_mr_invalidate(void *arg, void *enclosing, uint64_t length);

/* One operation that a provider has been given for a read. */
struct net_read_op {
	void *context[8]; /* the provider's */
	struct net_read *read;
};

struct net_read {
	/* The caller's. */
	struct net_rkey rkey;
	struct mem_span span;
	void (*end)(struct net_read *read); /* for whoever takes it from net_finished() */
	int status; /* once finished. After a failure, any of the bytes may have changed. */

	struct list node;
	struct route *route;
	struct net_mr *mr;
	uint64_t moved;
	uint64_t posted; /* the length of the piece that the provider has */
	uint64_t since; /* when it last made progress */

	/* The driver's, for the piece. */
	struct net_read_op ops[2];
	unsigned int ops_pending;
	int ops_status;
};

/* Whether a read could start. It may fail even so. */
bool channel_can_read(struct channel *channel);

/* Starts to read, or returns false. The read then comes out of net_finished(), or is cancelled. */
bool channel_read(struct channel *channel, struct net_read *read);
struct net_read *net_finished(struct net *net);

/* On return nothing writes to its buffer any more. Other reads may fail for it. */
void net_cancel_read(struct net *net, struct net_read *read);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connection to one peer: a stream of records each way, and a socket to set it up and to show
 * when the peer has gone. Ranks of a job need no socket, and no hellos: see link/node.h.
 *
 * A link may write once it has sent its hello, and read once it has received the peer's. Neither
 * waits for the other, so a first message costs no round trip and survives its sender.
 *
 * It ends in one of two ways. If the peer goes, the link is @gone: the layer above reads what is
 * left, then calls link_finish(). If this side gives up, link_fail() stops reading at once. Either
 * way @error is set, and the link is put on the host's changed list. Its lane, box and fragments
 * are reused only when the peer has gone, since until then the peer may still be reading them.
 */
#ifndef LINK_LINK_H
#define LINK_LINK_H

#include "link/host.h"

#define NO_SLOT (-1)
#define NO_RANK (-1)

/* How a reader that is short of memory holds its writer back. A channel has only the first two. */
enum throttle {
	THROTTLE_NONE,
	THROTTLE_PAYLOAD, /* it reads on, but wants no payload that it has not asked for */
	THROTTLE_READING, /* it is about to stop reading */
	THROTTLE_UNWANTED, /* like THROTTLE_PAYLOAD, and it wants no message that it does not wait for */
};

struct link {
	struct ring_writer tx;
	uint32_t fast_below; /* shorter payloads go straight into a fast box; 0 if there is none */
	int error;

	const _Atomic uint32_t *wake_hint; /* while this is 0, the peer needs no waking */
	struct ring_reader rx;
	uint32_t return_at; /* the position at which credit is next returned */
	uint32_t run_rx_tail; /* where rx stood, and */
	uint32_t run_start; /* where tx stood, when the peer was last seen to have written */
	bool rx_fast; /* the peer writes to a fast box, and does not ring */
	bool rx_polled; /* it has no doorbell, and need not send a packet either */
	bool gone;
	uint8_t throttled; /* the peer's enum throttle, as last seen */
	bool trusted; /* it may see more than is meant for it; never true of another node's peer */
	bool foreign; /* it is another user's, or is treated so: only the copy path serves it */
	bool guarded; /* it is a foreign client of this endpoint: see core/server.h */
	uint8_t via; /* the conduit that the next reserve names, or 0 */
	struct lane *lane;
	struct remote_link *remote; /* null unless the peer is on another node: see link/remote.h */
	struct list active;

	struct link_host *host;
	const struct lane *peer_lane;
	struct doorbell *peer_bell;
	uint32_t peer_bell_bit;
	uint32_t credited; /* how far the peer has read, as last seen */
	const struct sleep_state *peer_sleep;
	uint32_t woken; /* the peer's state when it was last sent a wake-up */
	uint64_t hello_polled; /* the coarse time of the last look for its hello */
	struct list blocked;
	uint32_t blocked_at; /* @credited and @throttled when it went on that list */
	uint8_t blocked_throttled;
	bool blocked_starved; /* other peers had every fragment */

	int rank; /* the peer's local rank if the node's file serves the link, or else NO_RANK */
	struct pair *pair; /* otherwise, the memory that it writes: see link/pair.h */
	const struct segment *lane_segment;
	struct slots *boxes;
	struct fragment_pool *pool;
	int lane_slot;
	int box_slot; /* kept after a demotion, until the peer has left the box */
	uint32_t switched; /* the position at which tx last changed rings */
	bool leaving; /* the peer is not yet known to have got there */
	uint32_t traffic; /* on the lane, records this period; in a box, where the period began */
	uint64_t traffic_period;
	unsigned int quiet_periods;
	struct list fast_box_user;

	int fragment_slot; /* of the record being built */
	uint32_t fragments; /* sent and not yet read; they are chained from oldest to newest */
	uint32_t oldest_fragment;
	uint32_t newest_fragment;
	struct list fragment_user;
	int64_t fragment_due; /* bytes of pieces to put in fragments before more go in the box */

	struct stats_row *row; /* see link/stats.h */
	uint32_t counted[2]; /* the positions of rx and tx that it includes */

	struct address address;
	struct named_link *named; /* null unless it was made by name: see link/named.h */
	int socket;
	uint64_t starved_since; /* when a shortage first held up one of its packets, or 0 */
	pid_t pid; /* 0 if the peer is not visible from this pid namespace */
	bool pid_known; /* of a rank, which may not have joined yet */
	bool hello_named; /* ours named its segment, and counts as sent once that has been opened */
	bool opened_due; /* the peer's did, and it has yet to be told */
	bool hello_sent;
	bool hello_received;
	bool rx_closed; /* nothing more will be read */
	bool fd_requested; /* the request for @fd_wanted has been sent */
	struct segment_id fd_wanted;
	struct segment_id fd_to_send;
	struct view
		segment; /* the peer's; of a rank's, just the lane, with the rest in these two */
	struct view box_view;
	struct view fragment_view;
	struct view bell;
	uint64_t probed; /* the coarse time of the last link_check() that asked the kernel */
	char *reason; /* for @error */
	struct list unsent;
	struct list changed;
	struct list all;
};

/* Finds or makes the link to an address. It contacts nobody. */
int link_find(struct link_host *host, const struct address *address, struct link **link);

/* For this layer: a link that no address finds, to the endpoint that calls itself @id. Or null. */
struct link *link_create(struct link_host *host, const struct address *address, uint64_t id,
			 const struct connection *caller);

/* For an endpoint that is closing: ends the link, and releases what it holds. */
void link_close(struct link *link);

/* Closes the link and removes it from its host. The caller frees it. */
void link_destroy(struct link *link);

/* Starts to connect, unless that has been done. Returns link_status(). */
int link_connect(struct link *link);

/*
 * Asks the peer for a segment's descriptor. One request is out at a time, and others meanwhile are
 * dropped.
 */
void link_request_fd(struct link *link, const struct segment_id *id);

/* Gives up on the peer, with memtug_last_error() as the reason. */
void link_fail(struct link *link, int err);

/* The same, logged at @level. The second does not wait for the peer to close its socket. */
void link_give_up(struct link *link, int err, enum memtug_log_level level);
void link_drop(struct link *link, int err, enum memtug_log_level level);

/* For this layer: the peer will write no more. */
void link_mark_gone(struct link *link);

/* Reports a peer that has gone. Unless its records have been @drained, they can still be read. */
void link_finish(struct link *link, bool drained);

/* Releases what a failed link holds, and returns true, if nobody can be using it any more. */
bool link_try_release(struct link *link);

/* Returns @error, and makes its reason the text of memtug_last_error(). */
int link_error(const struct link *link);

/* Why nothing new can be started: link_error(), or that the peer has gone. Otherwise 0. */
int link_status(const struct link *link);

/* Like link_status(), but asks the kernel whether the peer is still there. It reads no record. */
int link_probe(struct link *link);

/* One round of a wait for the peer that makes no progress: sleeps briefly, and looks for its end. */
void link_pause(struct link *link);

/* Like link_probe(), but asks once a scheduler tick. */
static inline int link_check(struct link *link)
{
	uint64_t now = clock_coarse();

	if (likely((link->probed == now || link->host->ticked == now) && !link->error &&
		   !link->gone))
		return 0;
	return link_probe(link);
}

static inline void link_activate(struct link *link)
{
	list_include(&link->host->active, &link->active);
}

static inline bool link_is_local(const struct link *link)
{
	return !link->remote;
}

static inline bool link_is_rank(const struct link *link)
{
	return link->rank != NO_RANK;
}

/* Names the conduit for the next reserve. */
static inline struct link *link_via(struct link *link, uint8_t via)
{
	link->via = via;
	return link;
}

static inline bool link_is_self(const struct link *link)
{
	return link->address.id == link->host->address.id;
}

/* Takes the same time wherever two secrets differ. */
static inline bool secret_equal(const uint64_t a[2], const uint64_t b[2])
{
	return !((a[0] ^ b[0]) | (a[1] ^ b[1]));
}

#endif

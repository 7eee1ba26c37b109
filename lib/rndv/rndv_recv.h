/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The receiver's side of a rendezvous, which rndv/rndv.h describes.
 *
 * Invariant: the owner's @end is called at most once, and only when the sender cannot write to the
 * buffer any more.
 */
#ifndef RNDV_RNDV_RECV_H
#define RNDV_RNDV_RECV_H

#include "rndv/rndv.h"
#include "rndv/rndv_tune.h"

enum rndv_state {
	RNDV_UNMATCHED, /* the sender may still cancel it */
	RNDV_MATCHED, /* it may not, but there is no buffer yet */
	RNDV_STARTED,
	RNDV_COOP,
	RNDV_COOP_FAILED, /* it waits for the sender's last chunk */
	RNDV_RDMA,
	RNDV_PIPELINE_DUE, /* its CTS has yet to go */
	RNDV_PIPELINE,
	RNDV_ENDED,
};

/* The receive is no longer the owner's. -ECANCELED before its start means that the sender cancelled. */
typedef void (*recv_end_fn)(void *owner, int status, enum memtug_path path);

struct rndv_recv {
	struct list node; /* on the peer's list for its state */
	struct list pipeline; /* on the peer's pipelines, while DATA may come */
	struct memtug_peer *peer;
	uint64_t id;
	uint64_t message_length;
	recv_end_fn end;
	void *owner;
	enum rndv_state state;
	int fin_status;
	enum memtug_path path;
	bool indexed; /* by its id, while it is on the unmatched list */
	bool has_rkey;
	bool optional; /* as its RTS says */
	bool rkey_open;
	bool suspect; /* a copy has failed, perhaps on a bad address of the sender's */
	bool streaming;
	bool two_way; /* the sender is likely to have a message to copy too */
	bool overlapped; /* this side had sends under way when the way was chosen */
	uint64_t arrived_in; /* the count of productive progress calls, when its RTS came */
	uint64_t rts_count; /* and had sent so many RTS */

	const struct buffer *buffer;
	struct buffer new_buffer; /* after rndv_recv_redirect() */
	uint64_t length; /* how much is wanted */
	uint64_t back; /* from where on a pipeline has brought it */
	uint64_t front; /* and how much the receiver has copied for itself meanwhile */
	uint64_t chunk;
	struct claims claims;
	struct memtug_region *region; /* of the buffer, if the sender may write to it */
	struct rndv_tuner *tuner; /* the one that chose its way, if it is to be measured */
	uint64_t started; /* the time of that choice */
	enum rndv_way way; /* and the choice */
	uint16_t unasked; /* for the CTS of a pipeline */
	struct net_rkey net_key; /* its conduit is 0 if there is none */
	struct rndv_rdma *rdma;
	struct rkey source[]; /* one, if the RTS had an rkey */
};

extern const struct protocol rndv_recv_protocol;

/* Reads a struct rndv_rts. Undo with rndv_recv_discard(), or else give the result an owner. */
enum rx_status rndv_recv_create(struct memtug_peer *peer, const void *data, uint64_t length,
				struct rndv_recv **result);
void rndv_recv_discard(struct rndv_recv *recv);

static inline void rndv_recv_set_owner(struct rndv_recv *recv, recv_end_fn end, void *owner)
{
	recv->end = end;
	recv->owner = owner;
}

/* From now on the sender cannot cancel it. */
static inline void rndv_recv_match(struct rndv_recv *recv)
{
	if (recv->state == RNDV_UNMATCHED)
		recv->state = RNDV_MATCHED;
}

static inline bool rndv_recv_has_started(const struct rndv_recv *recv)
{
	return recv->state >= RNDV_STARTED;
}

/* Fills as much of @buffer as the message has. It may end within this call. */
void rndv_recv_start(struct rndv_recv *recv, const struct buffer *buffer);

/*
 * For one that has started: from now on only DATA records write to the buffer. Returns false if the
 * sender is in the middle of a chunk. After that, the second sends the rest to another buffer.
 */
bool rndv_recv_pipeline_only(struct rndv_recv *recv);

static inline void rndv_recv_redirect(struct rndv_recv *recv, const struct buffer *buffer)
{
	recv->new_buffer = *buffer;
	recv->buffer = &recv->new_buffer;
}

/* Whether a rendezvous from the peer waits for its records. */
static inline bool rndv_recv_expects_data(const struct memtug_peer *peer)
{
	return !list_empty(&rndv_recv_peer(peer)->pipelines);
}

/* In place of a start: the data's address if it is mapped, and whether it has stayed there. */
const void *rndv_recv_map(struct rndv_recv *recv);
int rndv_recv_check_mapped(struct rndv_recv *recv);

/* Ends one that was never started. The FIN carries @status, and @end is not called. */
void rndv_recv_release(struct rndv_recv *recv, int status);

/* The rest is for this layer. */

/* Copies part of the message through the sender's rkey. Returns what rkey_move() does. */
int rndv_recv_copy(struct rndv_recv *recv, uint64_t offset, uint64_t length);

/* The kernel does not say which side had the bad address. Returns -EFAULT if it was this one. */
int rndv_recv_own_fault(const struct rndv_recv *recv, int err);
void rndv_recv_finish(struct rndv_recv *recv, int status, bool send_fin);

/* Frees one that has ended, once it is on no list. */
void rndv_recv_put(struct rndv_recv *recv);

static inline struct rndv_recv *rndv_recv_of(struct list *node)
{
	return container_of(node, struct rndv_recv, node);
}

/* rndv_recv.c: sends the FINs that had no room. */
void rndv_recv_send_fins(struct rndv_recv_peer *state, int64_t *budget);
bool rndv_recv_open_rkey(struct rndv_recv *recv);
enum rx_status rndv_handle_cancel(struct memtug_peer *peer, const struct ring_record *record);

/* Takes it off the list for its state. */
void rndv_recv_unlist(struct rndv_recv *recv);

/* rndv_select.c: for a CTS or a FIN. */
struct rndv_turn rndv_recv_turn(const struct rndv_recv *recv);

/* rndv_pipeline.c: the first sends the CTS, and returns false if there is no room. */
bool rndv_pipeline_start(struct rndv_recv *recv);
void rndv_pipeline_copy_front(struct memtug_peer *peer, int64_t *budget);
void rndv_pipeline_peer_failed(struct memtug_peer *peer);
enum rx_status rndv_handle_data(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status rndv_handle_data_end(struct memtug_peer *peer, const struct ring_record *record);

/* rndv_rdma.c: the first returns false if RDMA cannot be used. */
bool rndv_rdma_start(struct rndv_recv *recv);
void rndv_rdma_stop(struct rndv_recv *recv);
void rndv_rdma_peer_failed(struct memtug_peer *peer);

#endif

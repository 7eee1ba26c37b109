/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The receiver's side of an offered message, active or tagged. The data moves in one of two ways.
 *
 * Shared: the receiver copies chunks from the front of the sender's buffer, and invites the sender
 * to copy chunks from the back. A sender that is busy elsewhere simply takes none. A peer's fetches
 * do this one at a time, since a lane has one pair of words for claims.
 *
 * Pulled: the sender pushes it through the ring from the front. If it has a key and the sender is
 * silent, the receiver copies from the back meanwhile. Only the receiver writes, so nothing is
 * claimed. A shared copy that fails starts again in this way.
 *
 * From another node it is hauled, by RMA, if the offer has a grant, and otherwise pulled.
 *
 * Invariant: @end is called exactly once, and only when the sender cannot write to the buffer.
 */
#ifndef RNDV_RNDV_RECV_H
#define RNDV_RNDV_RECV_H

#include "mem/buffer.h"
#include "core/endpoint.h"
#include "core/protocol.h"
#include "shm/claim.h"

enum fetch_state {
	FETCH_OFFERED, /* the sender may still withdraw it */
	FETCH_KEPT,
	FETCH_STARTED,
	FETCH_SHARED,
	FETCH_CLOSING, /* the shared copy has failed, and waits for the sender's last chunk */
	FETCH_HAULED,
	FETCH_TO_PULL,
	FETCH_PULLED,
	FETCH_ENDED,
};

struct fetch;

/* The fetch is no longer the owner's. -ECANCELED before its start means that it was withdrawn. */
typedef void (*fetch_end_fn)(void *owner, const struct fetch *fetch, int status);

struct fetch {
	struct list node; /* on the peer's list for its state */
	struct list pull; /* on the peer's pulls while pushes may come */
	struct memtug_peer *peer;
	uint64_t id;
	uint64_t offered;
	fetch_end_fn end;
	void *owner;
	enum fetch_state state;
	int answer; /* for the sender */
	enum memtug_path path;
	bool indexed; /* by its id, while it is on the offered list */
	bool keyed;
	bool reached; /* @source is open */
	bool suspect;
	bool streaming;
	bool exchange; /* an offer of ours was out to the sender when the way was chosen */

	const struct buffer *buffer;
	uint64_t length; /* how much is wanted */
	uint64_t front; /* pushed so far */
	uint64_t back; /* the receiver has copied what lies after this */
	uint64_t chunk;
	struct claims claims;
	struct memtug_region *region; /* of the buffer, if the sender has been invited */
	uint64_t started; /* the time, if it is to be measured */
	struct net_rkey grant; /* its conduit is 0 if there is none */
	struct haul *haul;
	struct rkey source[]; /* one, if it is keyed */
};

/* Reads a struct offer_record. */
enum rx_status fetch_create(struct memtug_peer *peer, const void *data, uint64_t length,
			  struct fetch **result);

static inline void fetch_own(struct fetch *fetch, fetch_end_fn end, void *owner)
{
	fetch->end = end;
	fetch->owner = owner;
}

/* From now on the sender cannot withdraw it. */
void fetch_keep(struct fetch *fetch);

/* Fills as much of @buffer as was offered. It may end within this call. */
void fetch_start(struct fetch *fetch, const struct buffer *buffer);

/* In place of a start: the data's address if it is mapped, and whether it has stayed there. */
const void *fetch_in_place(struct fetch *fetch);
int fetch_check(struct fetch *fetch);

/* Ends a fetch that was never started. The sender is told @answer, and @end is not called. */
void fetch_answer(struct fetch *fetch, int answer);

/* Undoes fetch_create(). */
void fetch_forget(struct fetch *fetch);

/* Moves the peer's fetches on, and returns whether nothing more is to be done for now. */
bool fetches_work(struct memtug_peer *peer, int64_t *budget);

/* Whether the peer, which is given no more chunks, may be writing one. */
bool fetches_in_danger(struct memtug_peer *peer);

/* Ends the fetches of a peer that has failed, except one that is in danger. */
void fetches_cancel(struct memtug_peer *peer);

enum rx_status fetch_take_withdraw(struct memtug_peer *peer, const struct ring_record *record);

/* For the two ways. */
bool fetch_reach(struct fetch *fetch);
int fetch_copy(struct fetch *fetch, uint64_t offset, uint64_t length);
int fetch_blame(const struct fetch *fetch, int err);
void fetch_finish(struct fetch *fetch, int status, bool tell);
void fetch_put(struct fetch *fetch);

/* share.c: the last two return whether the fetch has got any further. */
void share_begin(struct fetch *fetch);
bool share_step(struct fetch *fetch, int64_t *budget);
bool share_close(struct fetch *fetch);

/* pull.c */
bool pull_begin(struct fetch *fetch);
void pull_unaided(struct memtug_peer *peer, int64_t *budget);
enum rx_status pull_take_push(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status pull_take_end(struct memtug_peer *peer, const struct ring_record *record);

/* haul.c: the first returns false if RMA cannot be used. */
bool haul_begin(struct fetch *fetch);
void hauls_cancel(struct memtug_peer *peer);

static inline struct fetch *fetch_of(struct list *node)
{
	return container_of(node, struct fetch, node);
}

#endif

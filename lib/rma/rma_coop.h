/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cooperative gets and puts: on the cma path, an owner that is polling does part of the copying.
 *
 * A system call costs more than a round trip through the ring, and far more for many short blocks.
 * But cma needs nothing of the owner, so the initiator withdraws whatever the owner does not serve
 * promptly, and moves it by cma. The owner reports no errors: it declines, and cma finds the cause.
 *
 *   initiator                      owner
 *      |--------- PROBE ------------>|  is anybody polling?
 *      |--------- GET, rows -------->|
 *      |<-------- DONE, data --------|
 *      |--------- PUT, rows -------->|  claims it, copies from the record
 *      |<-------- DONE --------------|
 *
 * Requests are numbered, and the owner serves one only if it has served all since the last probe. Each
 * side has a word in its lane. The initiator's says that all requests below a number are withdrawn.
 * The owner's has the number that it will serve next, and whether it has claimed that one. Each stores
 * to its word, fences and loads the other's. So the initiator knows whether it has to make a put
 * itself. It waits only for an owner that is in the middle of one, and not if that owner is stopped or
 * asleep: its copy is a revocable one, which stores nothing more once it has left its CPU. A get needs
 * no claim, since the owner writes only to its own ring, and a late reply is dropped.
 *
 * Unless the region is stable, each side checks its pages before it copies: see mem/page_check.h. An
 * owner whose endpoint is shared cannot rely on a check, and declines.
 *
 * Such a transfer is not in the peer's queue, so it waits for no message. It counts as one that has
 * left that queue, and goes back to it if cma stops working.
 */
#ifndef RMA_RMA_COOP_H
#define RMA_RMA_COOP_H

#include "mem/rkey_mapped.h"
#include "rma/wire.h"

#define COOP_DEPTH 16
#define COOP_SHORT_MAX 2048 /* no CPU copies this much faster through the kernel */

#define COOP_ROUND_TRIP_MAX 8192
#define COOP_LONE_MAX 2 /* more transfers since the last flush are taken for a burst */
#define COOP_CALL_COST 1000
#define COOP_PATIENCE_NS 4000

#define COOP_CLAIMED 1 /* in the owner's word, whose other bits are the number */

enum coop_state {
	COOP_ALONE, /* the owner is not known to poll */
	COOP_PROBING,
	COOP_ACTIVE,
	COOP_WITHDRAWING, /* the owner has yet to finish the put that it claimed */
};

/* How a new transfer starts. */
enum coop_plan {
	COOP_PLAN_NONE, /* by one move by cma, of which nothing more need be known */
	COOP_PLAN_GATHER, /* see rma/rma_gather.h */
	COOP_PLAN_MIXED, /* its short pieces take the ring if the owner polls */
	COOP_PLAN_RING, /* and so do its long ones */
	COOP_PLAN_WAIT, /* that, and its call waits for the replies */
};

enum coop_trip {
	COOP_TRIP_DONE,
	COOP_TRIP_UNSENT,
	COOP_TRIP_SENT, /* something else has come first */
	COOP_TRIP_OVERDUE,
};

/* A request that has been sent. */
struct coop_part {
	struct rma_transfer *transfer;
	struct iov_iter iter; /* at its start */
	uint64_t length;
	uint64_t cost;
};

/* When to probe. Costs are as from coop_cost(). */
struct coop_probe {
	uint64_t period; /* the cost to spend between two probes */
	uint64_t spent;
	uint64_t since; /* when that was 0 */
	uint64_t moves; /* by cma, ever */
	uint64_t served; /* parts since the last probe */
	bool repeated; /* the last probe followed one that was answered late */
	bool watchable; /* /proc has shown that it can tell whether the owner is stopped */
};

/* For one size and direction. Both choices are timed from end to end. */
struct coop_tuner {
	struct autotune way; /* the alternative to cma is the ring */
	struct autotune stores; /* to the ring; the alternative is non-temporal */
};

/* Transfers of one size that are being timed, until none is left. */
struct coop_trial {
	struct coop_tuner *tuner; /* null if there are none */
	uint64_t start;
	uint64_t bytes;
	bool by_ring;
	bool write;
};

/* The initiator's state for one peer. */
struct rma_coop {
	struct memtug_peer *peer;
	enum coop_state state;
	bool lone; /* one transfer has been queued since it was idle, and no more */
	bool streaming; /* long pieces go into the ring by non-temporal stores */
	bool started; /* on the head of @queue, of which @cursor is what is left */
	uint32_t sent; /* these two are numbers, and index @parts modulo COOP_DEPTH */
	uint32_t done;
	uint64_t bytes_out; /* in those parts */
	uint64_t deadline; /* of the wait for the oldest part, once that has begun; or 0 */
	struct list queue; /* requests with something left to start */
	unsigned int queued;
	struct rma_transfer *batch; /* the last of them, if more pieces may join it */
	uint64_t batch_bytes;
	struct iov_iter cursor;
	uint64_t checked; /* how many of its next bytes are known to be there */
	struct coop_probe probe;
	struct coop_trial trial;
	struct coop_part parts[COOP_DEPTH];
	struct coop_tuner tuners[2][AUTOTUNE_SIZES]; /* by "write" */
};

/* Whether the choice of path is the library's, and has fallen on cma. */
static force_inline bool rma_coop_suits(const struct memtug_remote *remote, bool write)
{
	return rkey_is_left_with_cma(&remote->rkey, write) &&
	       remote->peer->endpoint->config.paths.automatic && rkey_token_good(&remote->rkey);
}

static inline bool coop_is_idle(const struct rma_coop *coop)
{
	return coop->sent == coop->done && !coop->queued;
}

/* Counts a new transfer of one piece, and returns whether it seems to be one of many. */
static inline bool coop_in_burst(struct rma_coop *coop)
{
	return ++coop->peer->unflushed > COOP_LONE_MAX || !coop_is_idle(coop);
}

/* About how many nanoseconds cma takes for @length bytes, in one piece and @pieces more. */
static inline uint64_t coop_cost(bool write, uint64_t pieces, uint64_t length)
{
	return COOP_CALL_COST + length / 2 + pieces * (write ? 128 : 16);
}

/* How long the owner is given for a request of that cost. */
static inline uint64_t coop_patience(uint64_t cost)
{
	return COOP_PATIENCE_NS + 2 * cost;
}

static inline uint64_t coop_owners_word(const struct rma_coop *coop)
{
	return atomic_load_explicit(&coop->peer->link.peer_lane->served, memory_order_acquire);
}

/* rma_coop.c. Gives the peer its state, or returns null if there is no memory. */
struct rma_coop *rma_coop_create(struct memtug_peer *peer);

/* Moves @iter on by cma, for as long as that is the best way. Returns as transfer_direct(). */
int rma_coop_begin(struct rma_coop *coop, struct rkey *rkey, bool write, struct iov_iter *iter,
		   bool by_ring);

/* Takes the transfer of a live request. rma_coop_issue() or the next progress call starts it. */
void rma_coop_queue(struct rma_coop *coop, struct rma_transfer *transfer);
void rma_coop_issue(struct rma_coop *coop);

/* In place of that, for the transfer whose request rma_coop_round_trip() has sent. */
void rma_coop_adopt(struct rma_coop *coop, struct rma_transfer *transfer);

/* Waits no longer for the owner, and does as rma_coop_drain(). */
void rma_coop_give_up(struct rma_coop *coop);

/* This is a peer_send_fn. */
bool rma_coop_progress(struct memtug_peer *peer, int64_t *budget);

/* Ends every transfer with no progress call, unless the owner is in the middle of a put. */
void rma_coop_drain(struct memtug_peer *peer);

enum rx_status rma_coop_handle_reply(struct memtug_peer *peer, const struct ring_record *record);

/* Ends every transfer of a failed peer, and frees the peer's state. */
void rma_coop_cancel(struct memtug_peer *peer, int err);

/* rma_coop_wait.c: sends a request for a piece, while nothing is under way, and waits briefly. */
enum coop_trip rma_coop_round_trip(struct rma_coop *coop, const struct rkey *rkey, bool write,
				   const struct memtug_piece *piece);

/* The same wait for a longer transfer, which has been issued. */
void rma_coop_await(struct rma_coop *coop);

/* rma_coop_select.c. Goes on without the owner, until a later probe. */
void coop_leave_owner(struct rma_coop *coop);

/* Moves the next slice of @iter by cma, and probes if that is due. Returns as rkey_move_iter(). */
int coop_move_alone(struct rma_coop *coop, struct rkey *rkey, bool write, struct iov_iter *iter,
		    uint64_t *bytes);

/* For a new transfer, whose end a flush alone may report. */
enum coop_plan rma_coop_plan(struct rma_coop *coop, const struct rkey *rkey, bool write,
			     const struct iov_iter *iter, bool only_flush_reports);

/* Whether the next bytes of @iter take the ring, given that its long pieces may, @by_ring. */
bool coop_takes_ring(struct rma_coop *coop, const struct iov_iter *iter, bool by_ring);

void coop_record_trial(struct rma_coop *coop);

static inline void coop_end_trial(struct rma_coop *coop)
{
	if (coop->trial.tuner && coop_is_idle(coop))
		coop_record_trial(coop);
}

/* rma_coop_target.c */
enum rx_status rma_coop_handle(struct memtug_peer *peer, const struct ring_record *record);

#endif

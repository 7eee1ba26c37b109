/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writing records to a peer, for the protocols.
 *
 * A plain store to shared memory has to take its line from the reader's cache, and the reader has to
 * take it back. Where two CPUs share no cache, that is up to four times slower than going through
 * memory with non-temporal stores. Where they share one, it is faster. So long copies are autotuned.
 */
#ifndef CORE_SEND_H
#define CORE_SEND_H

#include "core/endpoint.h"
#include "mem/buffer.h"

/*
 * What one sender may write to one peer in a progress call, in bytes. A record or a batch of copies
 * costs at least STEP_COST, and one that overdraws the budget still goes.
 */
#define BUDGET (INT64_C(512) << 10)
#define STEP_COST 4096

#define PIECE_MIN (UINT64_C(8) << 10) /* a shorter piece of a message is not worth its record */
/* A shorter copy is too quick to time, and gains too little. A first cell is written apart. */
#define TUNED_COPY_MIN (2048 - RING_CELL)

static inline void budget_spend(int64_t *budget, uint64_t bytes)
{
	*budget -= (int64_t)max_u64(bytes, STEP_COST);
}

/* Has progress call each protocol's send(), and step the peer's queue. */
static inline void peer_schedule_send(struct memtug_peer *peer)
{
	list_include(&peer->endpoint->sending, &peer->sending);
}

/* Whether a new record would overtake nothing that the user started before. */
static force_inline bool peer_may_send_now(const struct memtug_peer *peer)
{
	return list_empty(&peer->queue);
}

/* Sends a record of at most FIFO_CONTROL_MAX bytes, if there is room. */
bool peer_send_control(struct memtug_peer *peer, uint8_t kind, uint8_t id, const void *data,
		       uint32_t length);

/* Whether all the pieces of @length bytes, at least one, are likely to find room now. */
bool peer_takes_at_once(struct memtug_peer *peer, uint64_t length);

/*
 * Sends the next piece of the first @length bytes of @buffer, if there is room, and adds to *@sent.
 * Pieces are as long as they can be @in_stream.
 */
bool peer_send_piece(struct memtug_peer *peer, uint8_t kind, const struct buffer *buffer,
		     uint64_t *sent, uint64_t length, bool in_stream, int64_t *budget);

/* The same, but it takes the pieces from the last to the first. */
bool peer_send_piece_backward(struct memtug_peer *peer, uint8_t kind, const struct buffer *buffer,
			      uint64_t *sent, uint64_t length, int64_t *budget);

/* Copies part of @buffer to room that has been reserved on the peer. */
void peer_pack(struct memtug_peer *peer, void *room, const struct buffer *buffer, uint64_t offset,
	       uint64_t length);

static force_inline void peer_copy(struct memtug_peer *peer, void *room, const void *data,
				   uint64_t length)
{
	if (likely(length < TUNED_COPY_MIN))
		copy_bytes(room, data, length);
	else
		peer_pack(peer, room, &(struct buffer){ (char *)data, length, NULL }, 0, length);
}

#define STORES_SAMPLE_PERIOD 8
#define STORES_RETRY_PERIOD 64

/* One copy to memory that a peer will read. */
struct stores_trial {
	uint64_t start; /* 0 if it is not timed */
	bool streaming;
};

/* These two go around the copy. */
static inline struct stores_trial stores_begin(struct autotune *tuner)
{
	uint64_t start = autotune_wants_sample(tuner, STORES_SAMPLE_PERIOD) ? clock_now() : 0;

	return (struct stores_trial){ start, autotune_choose(tuner, STORES_RETRY_PERIOD) };
}

static inline void stores_end(struct autotune *tuner, struct stores_trial trial, uint64_t length)
{
	uint64_t ns;

	if (!trial.start)
		return;
	atomic_thread_fence(memory_order_seq_cst);
	ns = clock_now() - trial.start;
	/* The reader pays for non-temporal stores too, and that is not seen from here. */
	autotune_record(tuner, trial.streaming, length, trial.streaming ? 2 * ns : ns);
}

#endif

// SPDX-License-Identifier: BSD-2-Clause
/* Writing control records, and long data in pieces. */
#include "core/send.h"

bool peer_send_control(struct memtug_peer *peer, uint8_t kind, uint8_t id, const void *data,
		       uint32_t length)
{
	void *room = fifo_reserve_control(&peer->link, length);

	if (!room)
		return false;
	copy_bytes(room, data, length);
	fifo_commit(&peer->link, kind, id, length);
	return true;
}

void peer_pack(struct memtug_peer *peer, void *room, const struct buffer *buffer, uint64_t offset,
	       uint64_t length)
{
	struct autotune *tuner = &peer->record_stores[!!buffer->runs];
	struct stores_trial trial = { 0 };

	if (length >= TUNED_COPY_MIN && !peer->link.remote &&
	    peer->endpoint->config.streaming_threshold != UINT64_MAX)
		trial = stores_begin(tuner);
	buffer_read(buffer, offset, room, length, trial.streaming);
	stores_end(tuner, trial, length);
}

/* The two sides' copies overlap only if there are several pieces, but each piece costs a record. */
static uint64_t piece_size(const struct memtug_peer *peer, uint64_t length)
{
	if (peer->link.remote)
		return length;
	return min_u64(max_u64(align_up(length / 4, CACHE_LINE), PIECE_MIN),
		       peer->endpoint->config.piece_size);
}

bool peer_takes_at_once(struct memtug_peer *peer, uint64_t length)
{
	uint64_t piece = min_u64(piece_size(peer, length), peer->endpoint->config.eager_threshold);

	return fifo_takes_stream(&peer->link, length, (length + piece - 1) / piece);
}

static bool send_piece(struct memtug_peer *peer, uint8_t kind, const struct buffer *buffer,
		       uint64_t *sent, uint64_t length, uint64_t piece, bool backward,
		       int64_t *budget)
{
	uint64_t size = min_u64(length - *sent, piece);
	char *room = fifo_reserve_part(&peer->link, &size);
	uint64_t offset, first;

	if (!room)
		return false;
	offset = backward ? length - *sent - size : *sent;
	/* In a ring, the line that it shares with the header goes last, since the reader polls that. */
	first = min_u64(-(uintptr_t)room % CACHE_LINE,
			buffer->runs || peer->link.remote ? 0 : size);
	if (first)
		fifo_prefetch_end(room, size);
	peer_pack(peer, room + first, buffer, offset + first, size - first);
	buffer_read(buffer, offset, room, first, false);
	fifo_commit(&peer->link, kind, 0, size);
	*sent += size;
	budget_spend(budget, size);
	return true;
}

bool peer_send_piece(struct memtug_peer *peer, uint8_t kind, const struct buffer *buffer,
		     uint64_t *sent, uint64_t length, bool in_stream, int64_t *budget)
{
	return send_piece(peer, kind, buffer, sent, length,
			  piece_size(peer, in_stream ? UINT32_MAX : length), false, budget);
}

bool peer_send_piece_backward(struct memtug_peer *peer, uint8_t kind, const struct buffer *buffer,
			      uint64_t *sent, uint64_t length, int64_t *budget)
{
	return send_piece(peer, kind, buffer, sent, length, piece_size(peer, length), true, budget);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing the records of cooperative transfers, whose reader is spinning on the ring. */
#ifndef RMA_RMA_COOP_RECORD_H
#define RMA_RMA_COOP_RECORD_H

#include "rma/rma_coop.h"

#define COOP_MANY_LINES 256 /* bytes, from which the order of the stores matters */

/* The reader keeps taking the record's first line back, so that is written last. */
static force_inline void coop_fill(char *room, const void *head, size_t head_size, const char *data,
				   uint64_t length, bool streaming)
{
	uint64_t first = length;

	if (length >= COOP_MANY_LINES) {
		first = -(uintptr_t)(room + head_size) % CACHE_LINE;
		if (length >= TUNED_COPY_MIN)
			fifo_prefetch_end(room, head_size + length);
		if (streaming && length >= TUNED_COPY_MIN)
			copy_streaming(room + head_size + first, data + first, length - first);
		else
			copy_long(room + head_size + first, data + first, length - first);
	}
	copy_bytes(room + head_size, data, first);
	memcpy(room, head, head_size);
}

/* Sends the next request, for one piece, if a fast box has room for it at once. */
static force_inline bool coop_send_piece(struct rma_coop *coop, const struct rkey *rkey, bool write,
					 const struct memtug_piece *piece)
{
	struct link *link = &coop->peer->link;
	struct piece_record record = { { rkey->key.token, rkey->key.slot, coop->sent },
				       piece->offset,
				       piece->length,
				       coop->streaming };
	uint64_t length = write ? piece->length : 0;
	char *room = fifo_reserve_fast(link, sizeof(record) + length);

	if (unlikely(!room))
		return false;
	coop_fill(room, &record, sizeof(record), piece->buffer, length, coop->streaming);
	fifo_commit_fast(link, RMA_COOP, write ? COOP_PUT_PIECE : COOP_GET_PIECE,
			 sizeof(record) + length);
	return true;
}

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Many blocks of one region in one record: a struct rows_head, and then rows of evenly spaced blocks.
 * In a put each row is followed by its data, packed. The reply to a get is the data of all its rows.
 */
#ifndef RMA_ROWS_H
#define RMA_ROWS_H

#include "mem/copy_revocable.h"
#include "rma/wire.h"

/* What one record is to take of a transfer, and then what it has taken. */
struct rows_part {
	uint64_t bytes; /* of data */
	uint64_t piece_max; /* a longer piece is left for the next record */
	uint64_t size; /* of the record */
};

static inline struct rows_head rows_head_for(const struct rma_transfer *transfer, uint32_t number)
{
	return (struct rows_head){ transfer->rkey->key.token, transfer->rkey->key.slot, number };
}

/*
 * The initiator. Reserves a record and fills it from @iter, which moves on. The caller commits
 * @part's size. Returns false if there is no room.
 */
bool rows_reserve(struct memtug_peer *peer, const struct rma_transfer *transfer, uint32_t number,
		  struct iov_iter *iter, struct rows_part *part);

/* Scatters the next @length bytes of a reply. */
void rows_unpack(struct iov_iter *iter, const char *data, uint64_t length);

/* The target. How much data a get asks for; 0 if it is malformed, or more than ROWS_GET_MAX. */
uint64_t rows_get_length(const struct ring_record *record);

/*
 * These return what registry_resolve_present() does, or -EPROTO for a record that is malformed. A put
 * with a @revocation may also give -ECANCELED.
 */
int rows_get(struct memtug_peer *peer, const struct ring_record *record, char *to, uint64_t length);
int rows_put(struct memtug_peer *peer, const struct ring_record *record,
	     const struct revocation *revocation);

#endif

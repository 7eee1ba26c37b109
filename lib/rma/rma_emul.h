/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The copy path: gets, puts and atomics as records, which the owner's progress serves.
 *
 * Each side keeps what it has asked, and what it must answer, in rings of ASKS_MAX. So serving a
 * peer takes no request, and cannot be starved by the user's own operations.
 */
#ifndef RMA_RMA_EMUL_H
#define RMA_RMA_EMUL_H

#include "rma/rma_rdma.h"

struct ask {
	struct transfer *transfer;
	char *buffer;
	uint64_t length; /* still to come; 0 for a put, which waits for a status */
	bool bulk;
};

struct answer {
	struct get_record get; /* what is left to send; with length 0, send @status instead */
	int32_t status;
	uint32_t width; /* unless 0, send this much of @fetched instead */
	uint64_t fetched;
	bool grant; /* send one for @get, not its data */
};

/* The counts run freely, and index the rings modulo ASKS_MAX. */
struct relay {
	struct ask asks[ASKS_MAX];
	uint32_t asks_sent;
	uint32_t asks_answered;
	struct answer answers[ASKS_MAX];
	uint32_t answers_due;
	uint32_t answers_sent;
	int put_status; /* of the put that is coming in */
	int last_put_status;
	struct bulk bulk;
};

/* The peer's relay, made on first use; null if there is no memory. */
struct relay *relay_of(struct memtug_peer *peer);

/* The side that asks. */
int relay_issue(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget);

/* Returns 0, RKEY_PENDING if there is no room, or an error. */
int relay_issue_flag(struct memtug_peer *peer, struct transfer *transfer);
enum rx_status relay_take_data(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status relay_take_status(struct memtug_peer *peer, const struct ring_record *record);

/* Gives up on every answer, and frees the relay. */
void relay_cancel(struct memtug_peer *peer, int err);

/* The side that owns the region. relay_answer() returns whether nothing more is due. */
enum rx_status relay_take_get(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status relay_take_put(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status relay_take_atomic(struct memtug_peer *peer, const struct ring_record *record);
bool relay_answer(struct memtug_peer *peer, int64_t *budget);

/* For bulk.c. */
struct get_record relay_next_piece(const struct transfer *transfer);
struct ask *relay_expect(struct relay *relay, struct transfer *transfer, void *buffer,
			 uint64_t length);
struct ask *relay_oldest_ask(struct relay *relay);
enum rx_status relay_owe(struct memtug_peer *peer, const struct answer *answer);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Long gets and puts between nodes: the copy path's questions and answers, with the data by RMA.
 *
 * For a get, the owner grants a piece, the asker reads it, and the owner then says whether the region
 * was there throughout. For a put, the asker grants a piece and the owner reads it. So the owner checks
 * every piece as it does on the copy path, and a key never lets anybody past it.
 *
 * A transfer holds the head of its queue while a piece is out, and so a peer has one each way at a
 * time. A piece that RMA fails to move goes as records, and so does the rest of its transfer.
 */
#ifndef RMA_RMA_RDMA_H
#define RMA_RMA_RDMA_H

#include "core/protocol.h"
#include "rma/transfer.h"
#include "link/remote.h"

struct answer;

/* As an answer's status: no RMA, use records. */
#define BULK_DECLINED (-EAGAIN)

struct bulk {
	struct memtug_peer *peer;

	/* The side that asks. */
	struct transfer *transfer; /* whose piece is out */
	struct pin *source; /* of a put */
	struct net_read get;
	bool getting;

	/* The owner. */
	struct pin *granted;
	struct net_read put;
	struct answer *put_answer; /* while @put runs */
	struct list putting; /* on the endpoint's list meanwhile */
};

/* Whether the transfer's present piece is for bulk_step(). */
bool bulk_suits(const struct memtug_peer *peer, const struct transfer *transfer);

/* Returns whether the transfer has got any further. */
bool bulk_step(struct memtug_peer *peer, struct transfer *transfer);

/* The owner has answered the question of a piece with a status. */
void bulk_answered(struct bulk *bulk, int status);

enum rx_status bulk_take_grant(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status bulk_take_put(struct memtug_peer *peer, const struct ring_record *record);

/* Any further get ends the grant for the last. */
void bulk_end_grant(struct bulk *bulk);

/* Sends the grant that @answer asks for, or finds out that a status is due. False if no room. */
bool bulk_send_grant(struct memtug_peer *peer, struct answer *answer);

/* Stops the puts that are being read into a region. */
void bulk_stop_puts(struct memtug_endpoint *endpoint, const struct memtug_region *region);

void bulk_cancel(struct bulk *bulk, int err);

#endif

/* SPDX-License-Identifier: BSD-2-Clause */
/* One get, put or atomic, on whichever paths it takes. A put may have an atomic to follow it. */
#ifndef RMA_TRANSFER_H
#define RMA_TRANSFER_H

#include "core/endpoint.h"
#include "mem/iov_iter.h"

/* An atomic that has been checked. */
struct flag {
	struct memtug_remote *remote;
	struct memtug_update update;
	void *fetched;
};

/* Makes it through a mapping. Returns what rkey_update() does. */
int flag_apply(struct memtug_peer *peer, const struct flag *flag);

/* How the present piece stands with RMA: see bulk.h. */
enum bulk_state {
	BULK_READY,
	BULK_OUT,
	BULK_MOVED,
	BULK_OFF,
};

struct transfer {
	struct rkey *rkey;
	struct iov_iter iter;
	struct flag flag;
	bool flag_due;
	bool write;
	bool relayed; /* it has come down to the copy path, and stays there */
	bool redo; /* the io_uring could not finish it */
	bool issued; /* there is nothing more to start */
	enum bulk_state bulk;
	uint32_t outstanding; /* parts that were started and have yet to come back */
	int status;
	/* Called once it is issued and nothing is outstanding. */
	void (*end)(struct transfer *transfer);
};

/* Moves @iter on by single-copy paths. Returns 0, or what rkey_move() stopped it with. */
int transfer_direct(struct rkey *rkey, bool write, struct iov_iter *iter, int64_t *budget);

/* Starts as much as it can, and returns whether that was all. Then call transfer_issued(). */
bool transfer_step(struct memtug_peer *peer, struct transfer *transfer, int64_t *budget);

/* Each of these may end the transfer. */
void transfer_issued(struct transfer *transfer);
void transfer_part_back(struct transfer *transfer, int status);

#endif

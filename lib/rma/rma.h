/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Get, put and atomics on a peer's region. A transfer is one of these, and takes one of five ways.
 *
 * Direct: this side copies, through a mapping, the module or cross-memory attach. See mem/rkey.h.
 * Cooperative: the owner stands in for cross-memory attach while it polls. See rma/rma_coop.h.
 * Emulated: the owner copies, in its progress. That is the "copy" path. See rma/rma_emul.h.
 * RDMA: the same between nodes, with long data read through a conduit. See rma/rma_rdma.h.
 * Asynchronous: the module copies while the caller computes. See rma/rma_async.h.
 */
#ifndef RMA_RMA_H
#define RMA_RMA_H

#include "core/request.h"
#include "core/send.h"
#include "mem/iov_iter.h"

#define RMA_PROTOCOL 6

struct rma_endpoint {
	struct list rdma_puts; /* from other nodes, being read into regions */
};

struct rma_peer {
	uint64_t transfers; /* that have a request */
	uint64_t transfers_out; /* of which, those that have left the queue */
	struct rma_emul *emul; /* once it is used */
	struct rma_coop *coop; /* likewise */
	struct list remotes;
};

struct memtug_remote {
	struct rkey rkey;
	struct memtug_peer *peer;
	uint64_t admitted; /* the coarse time at which the peer was last known to be there */
	uint64_t users; /* the handle itself, and queued transfers */
	int error; /* the first since memtug_remote_test() that only a flush would report */
	bool pointer_given;
	struct list node;
};

/* An atomic that has been checked. */
struct rma_atomic {
	struct memtug_remote *remote;
	struct memtug_update update;
	void *fetched;
};

/* How a transfer's present piece stands with RDMA. */
enum rma_rdma_state {
	RDMA_READY,
	RDMA_OUT,
	RDMA_MOVED,
	RDMA_OFF,
};

/* A put may have an atomic to follow it. An atomic alone is a put of nothing. */
struct rma_transfer {
	struct rkey *rkey;
	struct iov_iter iter;
	struct rma_atomic atomic;
	bool atomic_due;
	bool write;
	bool emulated; /* it has come down to that, and stays there */
	bool redo; /* the io_uring or cma could not finish it */
	bool by_ring; /* if it is cooperative: for its long pieces too */
	bool gathered; /* its pieces are separate operations */
	bool issued; /* there is nothing more to start */
	enum rma_rdma_state rdma;
	uint32_t outstanding; /* parts that were started and have yet to end */
	int status;
	/* Called once it is issued and nothing is outstanding. */
	void (*end)(struct rma_transfer *transfer);
};

struct rma_request {
	struct memtug_request request;
	struct rma_transfer transfer;
	struct memtug_remote *remote;
};

extern const struct protocol rma_protocol;

static inline struct rma_endpoint *rma_endpoint(const struct memtug_endpoint *endpoint)
{
	return endpoint->state[RMA_PROTOCOL];
}

static inline struct rma_peer *rma_peer(const struct memtug_peer *peer)
{
	return peer->state[RMA_PROTOCOL];
}

static inline struct rma_request *rma_request(struct memtug_request *request)
{
	return container_of(request, struct rma_request, request);
}

/* remote.c */
void remote_put(struct memtug_remote *remote);

/* Drops the user's handle. A mapping that holds an operation's buffer is kept. */
void remote_close(struct memtug_remote *remote);

/* Releases the kept mappings that no operation uses any more. */
void remotes_release_mappings(struct memtug_endpoint *endpoint);

/* For text that a call hands out: this thread's own, of ERROR_TEXT_MAX bytes. */
char *obstacle_text(void);

static force_inline int remote_check_right(const struct memtug_remote *remote, bool write)
{
	if (likely(remote->rkey.key.access & (write ? MEMTUG_ACCESS_WRITE : MEMTUG_ACCESS_READ)))
		return 0;
	return fail(-EACCES, "the region was not registered for %s", write ? "put" : "get");
}

/* Returns 0 if a transfer may start. */
static force_inline int rma_admit(struct memtug_remote *remote, bool write)
{
	struct link *link = &remote->peer->link;
	int err = remote_check_right(remote, write);

	if (err)
		return err;
	/* A mapped arena outlives its owner, so nothing else would tell a caller that makes no progress. */
	if (!remote->rkey.address)
		return unlikely(link->error) ? link_error(link) : 0;
	err = link_check(link);
	remote->admitted = err ? 0 : max_u64(link->probed, link->host->ticked);
	return err;
}

/* After an atomic through a mapping, which is fence enough before a look at the owner's state. */
static force_inline void rma_notify_watcher(struct link *link)
{
	if (unlikely(!link->peer_sleep || (atomic_load(&link->peer_sleep->state) & SLEEP_WATCHING)))
		link_wake(link, SLEEP_WATCHING);
}

/* rma_request.c */
extern const struct request_type rma_transfer_type;

/* Sets up the transfer of a request that is about to start. @iter has been kept. */
struct rma_transfer *transfer_init(struct memtug_request *request, struct memtug_remote *remote,
				   bool write, const struct iov_iter *iter);

/* Gives the operation a request that holds the transfer. It calls op_fail() itself. */
int transfer_make_request(struct memtug_remote *remote, bool write, struct iov_iter *iter,
			  struct op_ctx *ctx);

/* Queues the rest of @iter, and then @atomic unless it is null. It calls op_fail() itself. */
int rma_queue(struct memtug_remote *remote, bool write, struct iov_iter *iter,
	      const struct rma_atomic *atomic, struct op_ctx *ctx);

/* rma_transfer.c: makes an atomic through a mapping. Returns what rkey_update() does. */
int rma_atomic_apply(struct memtug_peer *peer, const struct rma_atomic *atomic);

/* Moves @iter on by direct copies. Returns 0, or what rkey_move() stopped it with. */
int transfer_direct(struct rkey *rkey, bool write, struct iov_iter *iter, int64_t *budget);

/* Starts as much as it can, and returns whether that was all. Then call transfer_issued(). */
bool transfer_step(struct memtug_peer *peer, struct rma_transfer *transfer, int64_t *budget);

/* Each of these may end the transfer. */
void transfer_issued(struct rma_transfer *transfer);
void transfer_part_done(struct rma_transfer *transfer, int status);

/* rma_run.c: a record_batch_fn, for the records whose handlers copy to or from a region. */
int rma_handle_run(struct memtug_peer *peer, uint8_t id, uint32_t length, int most);

#endif

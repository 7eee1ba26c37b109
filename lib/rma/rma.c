// SPDX-License-Identifier: BSD-2-Clause
/* What get, put and atomics register with the core. */
#include "core/server.h"
#include "rma/rma_async.h"
#include "rma/rma_coop.h"
#include "rma/rma_emul.h"
#include "util/hash.h"

static void rma_init(struct memtug_endpoint *endpoint)
{
	list_init(&rma_endpoint(endpoint)->rdma_puts);
	endpoint->uring.done = rma_async_piece_done;
	endpoint->uring.dma_threshold = endpoint->config.dma_threshold;
}

static void rma_peer_init(struct memtug_peer *peer)
{
	list_init(&rma_peer(peer)->remotes);
}

/* On cma a transfer needs nothing of its owner, and so should not be lost to a close. */
static void rma_closing(struct memtug_endpoint *endpoint)
{
	list_for_each(node, &endpoint->host.all)
		rma_coop_drain(container_of(node, struct memtug_peer, link.all));
}

static bool rma_send(struct memtug_peer *peer, int64_t *budget)
{
	bool replied = !rma_peer(peer)->emul || rma_emul_send_replies(peer, budget);

	return (!rma_peer(peer)->coop || rma_coop_progress(peer, budget)) && replied;
}

static void rma_peer_failed(struct memtug_peer *peer)
{
	rma_coop_cancel(peer, peer->link.error);
	rma_emul_cancel(peer, peer->link.error);
}

static bool rma_peer_in_use(struct memtug_peer *peer)
{
	return !list_empty(&rma_peer(peer)->remotes);
}

/* The transfers that are left are on the io_uring, and cannot end before the kernel lets go. */
static void rma_peer_removed(struct memtug_peer *peer)
{
	while (rma_peer(peer)->transfers)
		uring_wait(&peer->endpoint->uring);
	list_for_each(node, &rma_peer(peer)->remotes)
		remote_close(container_of(node, struct memtug_remote, node));
}

/* Replies that it owes count first, and then those that it has yet to take. */
static uint64_t rma_peer_awaited(struct memtug_peer *peer)
{
	struct rma_emul *emul = rma_peer(peer)->emul;
	const struct emul_request *oldest = rma_emul_oldest(emul);

	if (oldest)
		return hash_mix(hash_mix(0, emul->requests_done), oldest->length / PROGRESS_UNIT) |
		       1;
	if (!emul || emul->replies_sent == emul->replies_due)
		return 0;
	return hash_mix(hash_mix(1, emul->replies_sent),
			emul->replies[emul->replies_sent % EMUL_DEPTH].get.length / PROGRESS_UNIT) |
	       1;
}

const struct protocol rma_protocol = {
	.number = RMA_PROTOCOL,
	.endpoint_size = sizeof(struct rma_endpoint),
	.peer_size = sizeof(struct rma_peer),
	.request_size = sizeof(struct rma_request),
	.records = {
		[RECORD_NUMBER(RMA_GET)] = { .handle = rma_emul_handle_get },
		[RECORD_NUMBER(RMA_PUT)] = { .handle = rma_emul_handle_put,
					     .handle_batch = rma_handle_run },
		[RECORD_NUMBER(RMA_ATOMIC)] = { .handle = rma_emul_handle_atomic,
						.handle_batch = rma_handle_run },
		[RECORD_NUMBER(RMA_DATA)] = { .handle = rma_emul_handle_data },
		[RECORD_NUMBER(RMA_STATUS)] = { .handle = rma_emul_handle_status },
		[RECORD_NUMBER(RMA_RKEY)] = { .handle = rma_rdma_handle_rkey },
		[RECORD_NUMBER(RMA_PUT_RDMA)] = { .handle = rma_rdma_handle_put },
		[RECORD_NUMBER(RMA_COOP)] = { .handle = rma_coop_handle,
					      .handle_batch = rma_handle_run },
	},
	.init = rma_init,
	.housekeeping = remotes_release_mappings,
	.closing = rma_closing,
	.destroy = remotes_release_mappings,
	.peer_init = rma_peer_init,
	.send = rma_send,
	.peer_failed = rma_peer_failed,
	.peer_in_use = rma_peer_in_use,
	.peer_removed = rma_peer_removed,
	.peer_awaited = rma_peer_awaited,
	.blocks_queue = true,
};

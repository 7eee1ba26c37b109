// SPDX-License-Identifier: BSD-2-Clause
/* A rendezvous from another node, by an RDMA read. Any number run at once. One that fails is pipelined. */
#include <stdlib.h>

#include "rndv/rndv_recv.h"
#include "util/memcheck.h"

struct rndv_rdma {
	struct net_read read;
	struct rndv_recv *recv;
};

static void rndv_rdma_free(struct rndv_recv *recv)
{
	free(recv->rdma);
	recv->rdma = NULL;
}

static void rndv_rdma_ended(struct net_read *read)
{
	struct rndv_recv *recv = container_of(read, struct rndv_rdma, read)->recv;
	struct memtug_peer *peer = recv->peer;
	/* A sender that has given the connection up may have reused its buffer during the read. */
	int err = read->status ? rndv_recv_own_fault(recv, -EFAULT) : link_status(&peer->link);
	bool again = read->status && !err;

	if (!read->status)
		memcheck_written(read->span.start, read->span.length);
	rndv_rdma_free(recv);
	if (!again) {
		rndv_recv_finish(recv, err, true);
		return;
	}
	recv->suspect = true;
	recv->state = RNDV_PIPELINE_DUE;
	list_append(&rndv_recv_peer(peer)->started, &recv->node);
	peer_schedule_send(peer);
}

bool rndv_rdma_start(struct rndv_recv *recv)
{
	struct memtug_peer *peer = recv->peer;

	recv->rdma = recv->buffer->runs ? NULL : malloc(sizeof(*recv->rdma));
	if (!recv->rdma)
		return false;
	*recv->rdma = (struct rndv_rdma){
		.read.rkey = recv->net_key,
		.read.span = registry_span(&peer->endpoint->registry, recv->buffer->base,
					   recv->length),
		.read.end = rndv_rdma_ended,
		.recv = recv,
	};
	if (!link_read(&peer->link, &recv->rdma->read)) {
		rndv_rdma_free(recv);
		return false;
	}
	recv->state = RNDV_RDMA;
	list_append(&rndv_recv_peer(peer)->reads, &recv->node);
	return true;
}

void rndv_rdma_stop(struct rndv_recv *recv)
{
	net_cancel_read(recv->peer->link.host->net, &recv->rdma->read);
	rndv_rdma_free(recv);
}

void rndv_rdma_peer_failed(struct memtug_peer *peer)
{
	list_for_each(node, &rndv_recv_peer(peer)->reads) {
		struct rndv_recv *recv = rndv_recv_of(node);

		rndv_rdma_stop(recv);
		rndv_recv_finish(recv, peer->link.error, false);
	}
}

// SPDX-License-Identifier: BSD-2-Clause
/* The requests of transfers that outlast their call, and the fences that order them. */
#include "rma/rma_coop.h"
#include "rma/rma_emul.h"

static const struct request_type fence_type;

/*
 * It goes back ahead of every fence, since all of them came after it. But it must not break into
 * whatever else is at the head of the queue, which may be half sent.
 */
static void transfer_requeue(struct memtug_request *request)
{
	struct memtug_peer *peer = request->peer;
	struct list *before = peer->queue.next;

	if (!list_empty(&peer->queue) && request_of(before)->type != &fence_type)
		before = before->next;
	rma_request(request)->transfer.redo = false;
	rma_request(request)->transfer.issued = false;
	rma_peer(peer)->transfers_out--;
	list_append(before, &request->node);
	peer_schedule_send(peer);
}

static void transfer_report(struct memtug_request *request, int status)
{
	struct memtug_remote *remote = rma_request(request)->remote;

	if (unlikely(status) && !remote->error && !request->counter && !request->held &&
	    !request->done)
		remote->error = status;
	request_end(request, status);
}

static void transfer_end_request(struct rma_transfer *transfer)
{
	struct memtug_request *request =
		&container_of(transfer, struct rma_request, transfer)->request;

	/* With no table of tokens to read, the owner's answer is all that tells. */
	if (transfer->status == -ESTALE &&
	    (!transfer->atomic.remote || &transfer->atomic.remote->rkey == transfer->rkey))
		transfer->rkey->stale = true;
	if (transfer->status || !transfer->redo)
		transfer_report(request, peer_map_error(request->peer, transfer->status));
	else if (request->peer->link.error)
		transfer_report(request, request->peer->link.error);
	else
		transfer_requeue(request);
}

static enum step step_transfer(struct memtug_request *request, int64_t *budget)
{
	if (!transfer_step(request->peer, &rma_request(request)->transfer, budget))
		return STEP_BLOCKED;
	list_remove(&request->node);
	rma_peer(request->peer)->transfers_out++;
	transfer_issued(&rma_request(request)->transfer);
	return STEP_LEFT;
}

static void release_transfer(struct memtug_request *request)
{
	rma_peer(request->peer)->transfers--;
	if (rma_request(request)->transfer.issued)
		rma_peer(request->peer)->transfers_out--;
	iov_iter_release(&rma_request(request)->transfer.iter);
	remote_put(rma_request(request)->remote);
	if (rma_request(request)->transfer.atomic.remote)
		remote_put(rma_request(request)->transfer.atomic.remote);
}

static bool transfer_uses_memory(struct memtug_request *request, struct range range)
{
	const struct rma_transfer *transfer = &rma_request(request)->transfer;

	return iov_iter_meets(transfer->iter, range) ||
	       range_meets(range, transfer->atomic.fetched, transfer->atomic.update.width) ||
	       rma_emul_uses_memory(request->peer, range);
}

const struct request_type rma_transfer_type = {
	.step = step_transfer,
	.release = release_transfer,
	.uses_memory = transfer_uses_memory,
};

struct rma_transfer *transfer_init(struct memtug_request *request, struct memtug_remote *remote,
				   bool write, const struct iov_iter *iter)
{
	struct rma_transfer *transfer = &rma_request(request)->transfer;

	/* One by one, since to clear it all takes a string instruction that is slow to start. */
	transfer->rkey = &remote->rkey;
	transfer->iter = *iter;
	transfer->atomic = (struct rma_atomic){ 0 };
	transfer->write = write;
	transfer->atomic_due = transfer->emulated = transfer->redo = transfer->issued = false;
	transfer->gathered = false;
	transfer->rdma = RDMA_READY;
	transfer->outstanding = 0;
	transfer->status = 0;
	transfer->end = transfer_end_request;
	rma_request(request)->remote = remote;
	remote->users++;
	rma_peer(remote->peer)->transfers++;
	return transfer;
}

int transfer_make_request(struct memtug_remote *remote, bool write, struct iov_iter *iter,
			  struct op_ctx *ctx)
{
	int err = op_need_request(ctx, remote->peer->endpoint);

	if (err)
		return err;
	err = iov_iter_keep(iter);
	if (err)
		return op_fail(ctx, err);
	transfer_init(ctx->request, remote, write, iter);
	return 0;
}

int rma_queue(struct memtug_remote *remote, bool write, struct iov_iter *iter,
	      const struct rma_atomic *atomic, struct op_ctx *ctx)
{
	int err = transfer_make_request(remote, write, iter, ctx);

	if (err)
		return err;
	if (atomic) {
		rma_request(ctx->request)->transfer.atomic = *atomic;
		rma_request(ctx->request)->transfer.atomic_due = true;
		atomic->remote->users++;
	}
	op_queue(ctx, remote->peer, &rma_transfer_type);
	return 0;
}

/* At the head of the queue, every earlier transfer has left it, and no later one has started. */
static enum step step_fence(struct memtug_request *request, int64_t *budget)
{
	if (rma_peer(request->peer)->transfers_out)
		return STEP_BLOCKED;
	atomic_thread_fence(memory_order_seq_cst);
	budget_spend(budget, 0);
	request_end(request, 0);
	return STEP_LEFT;
}

static void release_fence(struct memtug_request *request)
{
	request->peer->fences--;
}

static const struct request_type fence_type = {
	.step = step_fence,
	.release = release_fence,
	.orders_only = true,
};

int memtug_peer_fence(struct memtug_peer *peer)
{
	struct op_ctx ctx = { 0 };
	int err;

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	if (peer->link.error)
		return link_error(&peer->link);
	if (peer->reserved)
		return fail_reserved();
	rma_coop_drain(peer);
	if (!rma_peer(peer)->transfers) {
		atomic_thread_fence(memory_order_seq_cst);
		return 0;
	}
	err = op_need_request(&ctx, peer->endpoint);
	if (err)
		return err;
	peer->fences++;
	op_queue(&ctx, peer, &fence_type);
	return 0;
}

static noinline int remote_take_error(struct memtug_remote *remote)
{
	int err = remote->error;

	remote->error = 0;
	return remote->peer->flush_error == err ? peer_take_flush_error(remote->peer) :
						  status_error(err);
}

int memtug_remote_test(struct memtug_remote *remote)
{
	if (!remote)
		return fail_null("remote");
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	if (remote->users > 1 && !remote->peer->link.error)
		rma_coop_progress(remote->peer, &(int64_t){ BUDGET });
	if (remote->users > 1)
		return -EINPROGRESS;
	remote->peer->unflushed = 0;
	/* A put through a mapping is plain stores, which may still be in this CPU's buffer. */
	if (remote->rkey.address)
		atomic_thread_fence(memory_order_seq_cst);
	return unlikely(remote->error) ? remote_take_error(remote) : 0;
}

// SPDX-License-Identifier: BSD-2-Clause
/*
 * The user's gets, puts and fences.
 *
 * On a single-copy path a transfer runs past any queued messages, and so needs nothing of the owner.
 * Only a fence that is still in the queue holds it back. It runs within its call, unless it is
 * asynchronous, cooperative or gathered.
 *
 * Cost rule: a contiguous transfer that runs within its call takes no allocation, and at most one
 * system call on device, two on cma and none on mapped, apart from a look at the peer once a tick.
 */
#include "mem/cma.h"
#include "rma/fastpath.h"
#include "rma/rma_async.h"
#include "rma/rma_emul.h"
#include "rma/rma_gather.h"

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

static void transfer_end_request(struct rma_transfer *transfer)
{
	struct memtug_request *request =
		&container_of(transfer, struct rma_request, transfer)->request;

	/* With no table of tokens to read, the owner's answer is all that tells. */
	if (transfer->status == -ESTALE &&
	    (!transfer->atomic.remote || &transfer->atomic.remote->rkey == transfer->rkey))
		transfer->rkey->stale = true;
	if (transfer->status || !transfer->redo)
		request_end(request, peer_map_error(request->peer, transfer->status));
	else if (request->peer->link.error)
		request_end(request, request->peer->link.error);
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

static const struct request_type transfer_type = {
	.step = step_transfer,
	.release = release_transfer,
	.uses_memory = transfer_uses_memory,
};

/* @iter has been kept. */
static struct rma_transfer *transfer_init(struct memtug_request *request,
					  struct memtug_remote *remote, bool write,
					  const struct iov_iter *iter)
{
	struct rma_transfer *transfer = &rma_request(request)->transfer;

	/* One by one, since to clear it all takes a string instruction that is slow to start. */
	transfer->rkey = &remote->rkey;
	transfer->iter = *iter;
	transfer->atomic = (struct rma_atomic){ 0 };
	transfer->write = write;
	transfer->atomic_due = transfer->emulated = transfer->redo = transfer->issued = false;
	transfer->rdma = RDMA_READY;
	transfer->outstanding = 0;
	transfer->status = 0;
	transfer->end = transfer_end_request;
	rma_request(request)->remote = remote;
	remote->users++;
	rma_peer(remote->peer)->transfers++;
	return transfer;
}

/* Gives the operation a request that holds the transfer. It calls op_fail() itself. */
static int transfer_make_request(struct memtug_remote *remote, bool write, struct iov_iter *iter,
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
	op_queue(ctx, remote->peer, &transfer_type);
	return 0;
}

static int transfer_start_async(struct memtug_remote *remote, bool write, struct iov_iter *iter,
				struct op_ctx *ctx)
{
	struct memtug_peer *peer = remote->peer;
	int err = transfer_make_request(remote, write, iter, ctx);

	if (err)
		return err;
	op_start(ctx, peer, &transfer_type);
	rma_async_start(peer->endpoint, &rma_request(ctx->request)->transfer);
	rma_peer(peer)->transfers_out++;
	transfer_issued(&rma_request(ctx->request)->transfer);
	/* Those that the user has marked wait for the next progress call, and share its system call. */
	if (!(ctx->flags & MEMTUG_OP_BACKGROUND))
		uring_run(&peer->endpoint->uring);
	return 0;
}

static bool only_flush_reports(const struct op_ctx *ctx)
{
	return !ctx->request && !ctx->counter;
}

/* Ends or queues a transfer that has come as far as it can within its call, with that @result. */
static int transfer_settle(struct memtug_remote *remote, bool write, struct iov_iter *iter,
			   struct op_ctx *ctx, int result)
{
	if (result < 0)
		return op_fail(ctx, peer_map_error(remote->peer, result));
	if (!iov_iter_done(iter))
		return rma_queue(remote, write, iter, NULL, ctx);
	op_complete(ctx, remote->peer);
	return 0;
}

static int transfer_run_direct(struct memtug_remote *remote, bool write, struct iov_iter *iter,
			       struct op_ctx *ctx)
{
	int64_t budget = INT64_MAX;

	return transfer_settle(remote, write, iter, ctx,
			       transfer_direct(&remote->rkey, write, iter, &budget));
}

/* Returns whether the transfer is for transfer_run_coop(). If not, plain cma will do. */
static bool transfer_plan_coop(struct memtug_peer *peer, bool write, const struct iov_iter *iter,
			       const struct op_ctx *ctx, enum coop_plan *plan)
{
	struct rma_coop *coop = peer->fences || iov_iter_done(iter) ? NULL : rma_coop_get(peer);

	if (!coop)
		return false;
	if (only_flush_reports(ctx) && rma_gather_suits(coop, iter))
		*plan = COOP_PLAN_GATHER;
	else
		*plan = rma_coop_plan(coop, write, iter);
	return *plan != COOP_PLAN_NONE;
}

static int transfer_run_coop(struct memtug_remote *remote, bool write, struct iov_iter *iter,
			     struct op_ctx *ctx, enum coop_plan plan)
{
	struct rma_coop *coop = rma_peer(remote->peer)->coop;
	bool by_ring = plan == COOP_PLAN_RING;
	struct rma_transfer *transfer;

	if (plan != COOP_PLAN_GATHER) {
		int result = rma_coop_begin(coop, &remote->rkey, write, iter, by_ring);

		if (result || iov_iter_done(iter))
			return transfer_settle(remote, write, iter, ctx, result);
	}
	if (op_need_request(ctx, remote->peer->endpoint) || iov_iter_keep(iter))
		return transfer_run_direct(remote, write, iter, ctx);
	transfer = transfer_init(ctx->request, remote, write, iter);
	transfer->by_ring = by_ring;
	op_start(ctx, remote->peer, &transfer_type);
	rma_coop_queue(coop, transfer);
	if (plan == COOP_PLAN_GATHER)
		rma_gather_open(coop, transfer);
	else
		rma_coop_issue(coop);
	return 0;
}

static noinline int transfer_run(struct memtug_remote *remote, bool write, struct iov_iter *iter,
				 struct op_ctx *ctx)
{
	if (remote->peer->fences)
		return transfer_settle(remote, write, iter, ctx, 0);
	if (rma_async_suits(remote, write, iter, ctx->flags & MEMTUG_OP_BACKGROUND))
		return transfer_start_async(remote, write, iter, ctx);
	return transfer_run_direct(remote, write, iter, ctx);
}

static int transfer_start(struct memtug_remote *remote, bool write, struct iov_iter *iter,
			  const struct memtug_op *op, struct memtug_request **request)
{
	enum coop_plan plan;
	struct op_ctx ctx;
	int err;

	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	err = rma_admit(remote, write);
	if (!err)
		err = op_begin(&ctx, remote->peer->endpoint, op, request);
	if (err)
		return err;
	if (rma_coop_suits(remote, write) &&
	    transfer_plan_coop(remote->peer, write, iter, &ctx, &plan))
		return transfer_run_coop(remote, write, iter, &ctx, plan);
	return transfer_run(remote, write, iter, &ctx);
}

/* Returns as rkey_move(). */
static force_inline int move_piece(struct rkey *rkey, bool write, const struct memtug_piece *piece)
{
	int result;

	if (rkey_is_mapped(rkey, write, piece->offset, piece->length) &&
	    rkey_copy_mapped(rkey, write, piece->offset, piece->buffer, piece->length))
		return 0;
	result = rkey_move(rkey, write, piece, 1);
	if (likely(!result))
		rkey_count(rkey, write, piece->length);
	return result;
}

static force_inline int start_piece(struct memtug_remote *remote, bool write,
				    const struct memtug_piece *piece, const struct memtug_op *op,
				    struct memtug_request **request)
{
	struct op_ctx ctx;
	struct iov_iter iter;
	int result;

	if (unlikely(!remote))
		return fail_null("remote");
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	result = iov_iter_check_piece(piece, remote->rkey.key.length);
	if (!result)
		result = rma_admit(remote, write);
	if (!result)
		result = op_begin(&ctx, remote->peer->endpoint, op, request);
	if (unlikely(result))
		return result;
	if (rma_coop_suits(remote, write)) {
		enum coop_plan plan;

		if (only_flush_reports(&ctx) && rma_gather_add(remote, write, piece))
			return 0;
		iov_iter_one(&iter, piece);
		if (transfer_plan_coop(remote->peer, write, &iter, &ctx, &plan))
			return transfer_run_coop(remote, write, &iter, &ctx, plan);
	}
	if (likely(piece->length - 1 < MOVE_MAX && !remote->peer->fences &&
		   !(ctx.flags & MEMTUG_OP_BACKGROUND) &&
		   piece->length < remote->peer->endpoint->config.async_threshold)) {
		result = move_piece(&remote->rkey, write, piece);
		if (likely(!result)) {
			op_complete(&ctx, remote->peer);
			return 0;
		}
		if (result < 0)
			return op_fail(&ctx, peer_map_error(remote->peer, result));
	}
	iov_iter_one(&iter, piece);
	return transfer_run(remote, write, &iter, &ctx);
}

/* These two are apart, so that the fast path does not pay for their stack frames. */
static noinline int start_get(struct memtug_remote *remote, uint64_t offset, void *buffer,
			      uint64_t length, const struct memtug_op *op,
			      struct memtug_request **request)
{
	return start_piece(remote, false, &(struct memtug_piece){ buffer, offset, length }, op,
			   request);
}

static noinline int start_put(struct memtug_remote *remote, uint64_t offset, const void *buffer,
			      uint64_t length, const struct memtug_op *op,
			      struct memtug_request **request)
{
	return start_piece(remote, true, &(struct memtug_piece){ (void *)buffer, offset, length },
			   op, request);
}

int memtug_get(struct memtug_remote *remote, uint64_t offset, void *buffer, uint64_t length,
	       const struct memtug_op *op, struct memtug_request **request)
{
	if (op || request)
		return start_get(remote, offset, buffer, length, op, request);
	if (likely(fastpath_move(remote, false, offset, buffer, length)))
		return 0;
	return start_get(remote, offset, buffer, length, NULL, NULL);
}

int memtug_put(struct memtug_remote *remote, uint64_t offset, const void *buffer, uint64_t length,
	       const struct memtug_op *op, struct memtug_request **request)
{
	if (op || request)
		return start_put(remote, offset, buffer, length, op, request);
	if (likely(fastpath_move(remote, true, offset, (void *)buffer, length)))
		return 0;
	return start_put(remote, offset, buffer, length, NULL, NULL);
}

static int start_vector(struct memtug_remote *remote, bool write, const struct memtug_piece *pieces,
			size_t count, const struct memtug_op *op, struct memtug_request **request)
{
	struct iov_iter iter;
	int err;

	if (!remote)
		return fail_null("remote");
	err = iov_iter_vector(&iter, pieces, count, remote->rkey.key.length);
	return err ? err : transfer_start(remote, write, &iter, op, request);
}

int memtug_get_vector(struct memtug_remote *remote, const struct memtug_piece *pieces, size_t count,
		      const struct memtug_op *op, struct memtug_request **request)
{
	return start_vector(remote, false, pieces, count, op, request);
}

int memtug_put_vector(struct memtug_remote *remote, const struct memtug_piece *pieces, size_t count,
		      const struct memtug_op *op, struct memtug_request **request)
{
	return start_vector(remote, true, pieces, count, op, request);
}

static int start_strided(struct memtug_remote *remote, bool write, const struct memtug_piece *block,
			 const struct memtug_stride *strides, size_t count,
			 const struct memtug_op *op, struct memtug_request **request)
{
	struct iov_iter iter;
	int err;

	if (!remote)
		return fail_null("remote");
	err = iov_iter_strided(&iter, block, strides, count, remote->rkey.key.length);
	return err ? err : transfer_start(remote, write, &iter, op, request);
}

int memtug_get_strided(struct memtug_remote *remote, const struct memtug_piece *block,
		       const struct memtug_stride *strides, size_t count,
		       const struct memtug_op *op, struct memtug_request **request)
{
	return start_strided(remote, false, block, strides, count, op, request);
}

int memtug_put_strided(struct memtug_remote *remote, const struct memtug_piece *block,
		       const struct memtug_stride *strides, size_t count,
		       const struct memtug_op *op, struct memtug_request **request)
{
	return start_strided(remote, true, block, strides, count, op, request);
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

static const struct request_type fence_type = { .step = step_fence, .release = release_fence };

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

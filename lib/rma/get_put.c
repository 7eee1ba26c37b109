// SPDX-License-Identifier: BSD-2-Clause
/*
 * The user's gets and puts.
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
#include "rma/rma_gather.h"

static int transfer_start_async(struct memtug_remote *remote, bool write, struct iov_iter *iter,
				struct op_ctx *ctx)
{
	struct memtug_peer *peer = remote->peer;
	int err = transfer_make_request(remote, write, iter, ctx);

	if (err)
		return err;
	op_start(ctx, peer, &rma_transfer_type);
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

/* With COOP_PLAN_NONE, the transfer runs as if the owner could take no part. */
static force_inline enum coop_plan transfer_plan_coop(struct memtug_remote *remote, bool write,
						      const struct iov_iter *iter,
						      const struct op_ctx *ctx)
{
	struct memtug_peer *peer = remote->peer;
	struct rma_coop *coop = rma_peer(peer)->coop ?: rma_coop_create(peer);

	if (!coop || peer->fences || iov_iter_done(iter))
		return COOP_PLAN_NONE;
	return rma_coop_plan(coop, &remote->rkey, write, iter, only_flush_reports(ctx));
}

/* The operation has a request, and @iter has been kept. */
static struct rma_transfer *transfer_queue_coop(struct memtug_remote *remote, bool write,
						const struct iov_iter *iter, struct op_ctx *ctx,
						bool by_ring)
{
	struct rma_transfer *transfer = transfer_init(ctx->request, remote, write, iter);

	transfer->by_ring = by_ring;
	op_start(ctx, remote->peer, &rma_transfer_type);
	rma_coop_queue(rma_peer(remote->peer)->coop, transfer);
	return transfer;
}

/* Returns false if nothing was sent. Once something has been, a request must be there to take. */
static force_inline bool transfer_round_trip(struct memtug_remote *remote, bool write,
					     const struct iov_iter *iter, struct op_ctx *ctx)
{
	struct memtug_peer *peer = remote->peer;
	struct rma_coop *coop = rma_peer(peer)->coop;
	enum coop_trip trip = COOP_TRIP_UNSENT;

	if (iter->piece.length <= COOP_ROUND_TRIP_MAX &&
	    (ctx->request || peer->endpoint->spare_requests))
		trip = rma_coop_round_trip(coop, &remote->rkey, write, &iter->piece);
	if (likely(trip == COOP_TRIP_DONE))
		op_complete(ctx, peer);
	else if (trip != COOP_TRIP_UNSENT && !op_need_request(ctx, peer->endpoint))
		rma_coop_adopt(coop, transfer_queue_coop(remote, write, iter, ctx, true));
	if (trip == COOP_TRIP_OVERDUE)
		rma_coop_give_up(coop);
	return trip != COOP_TRIP_UNSENT;
}

static int transfer_run_coop(struct memtug_remote *remote, bool write, struct iov_iter *iter,
			     struct op_ctx *ctx, enum coop_plan plan)
{
	bool by_ring = plan == COOP_PLAN_RING || plan == COOP_PLAN_WAIT;
	struct rma_coop *coop = rma_peer(remote->peer)->coop;
	struct rma_transfer *transfer;

	if (plan != COOP_PLAN_GATHER) {
		int result = rma_coop_begin(coop, &remote->rkey, write, iter, by_ring);

		if (result || iov_iter_done(iter))
			return transfer_settle(remote, write, iter, ctx, result);
	} else if (coop->batch) {
		/* Nothing can join that one any more, and it would keep its request until a flush. */
		rma_coop_issue(coop);
	}
	if (op_need_request(ctx, remote->peer->endpoint) || iov_iter_keep(iter))
		return transfer_run_direct(remote, write, iter, ctx);
	transfer = transfer_queue_coop(remote, write, iter, ctx, by_ring);
	if (plan == COOP_PLAN_GATHER)
		rma_gather_open(coop, transfer);
	else
		rma_coop_issue(coop);
	if (plan == COOP_PLAN_WAIT)
		rma_coop_await(coop);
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
	enum coop_plan plan = COOP_PLAN_NONE;
	struct op_ctx ctx;
	int err;

	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	err = rma_admit(remote, write);
	if (!err)
		err = op_begin(&ctx, remote->peer->endpoint, op, request);
	if (err)
		return err;
	if (rma_coop_suits(remote, write))
		plan = transfer_plan_coop(remote, write, iter, &ctx);
	if (plan != COOP_PLAN_NONE)
		return transfer_run_coop(remote, write, iter, &ctx, plan);
	return transfer_run(remote, write, iter, &ctx);
}

/* Returns as rkey_move(). */
static force_inline int move_piece(struct rkey *rkey, bool write, const struct memtug_piece *piece)
{
	int result;

	if (piece->buffer && rkey_is_mapped(rkey, write, piece->offset, piece->length) &&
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
		plan = transfer_plan_coop(remote, write, &iter, &ctx);
		if (plan == COOP_PLAN_WAIT && transfer_round_trip(remote, write, &iter, &ctx))
			return 0;
		if (plan != COOP_PLAN_NONE)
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

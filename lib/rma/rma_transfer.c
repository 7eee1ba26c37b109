// SPDX-License-Identifier: BSD-2-Clause
/* Driving one get, put or atomic along the best path that works. */
#include "rma/rma_emul.h"

int transfer_direct(struct rkey *rkey, bool write, struct iov_iter *iter, int64_t *budget)
{
	while (!iov_iter_done(iter) && *budget > 0) {
		uint64_t bytes = *budget;
		int result = rkey_move_iter(rkey, write, iter, &bytes);

		if (result)
			return result;
		budget_spend(budget, bytes);
	}
	return 0;
}

static void transfer_set_status(struct rma_transfer *transfer, int status)
{
	if (!transfer->status)
		transfer->status = status;
}

int rma_atomic_apply(struct memtug_peer *peer, const struct rma_atomic *atomic)
{
	int result = rkey_update(&atomic->remote->rkey, &atomic->update, atomic->fetched);

	if (!result)
		rma_notify_watcher(&peer->link);
	return result;
}

static int transfer_step_data(struct memtug_peer *peer, struct rma_transfer *transfer,
			      int64_t *budget)
{
	int result = RKEY_EMULATE;

	if (!transfer->emulated)
		result = transfer_direct(transfer->rkey, transfer->write, &transfer->iter, budget);
	if (result != RKEY_EMULATE)
		return result;
	transfer->emulated = true;
	return rma_emul_issue(peer, transfer, budget);
}

/* After data that the target has yet to copy, the atomic must go the same way. */
static int transfer_step_atomic(struct memtug_peer *peer, struct rma_transfer *transfer,
				int64_t *budget)
{
	int result = transfer->emulated ? RKEY_EMULATE : rma_atomic_apply(peer, &transfer->atomic);

	if (result == RKEY_EMULATE)
		result = rma_emul_issue_atomic(peer, transfer);
	if (!result) {
		transfer->atomic_due = false;
		budget_spend(budget, 0);
	}
	return result;
}

bool transfer_step(struct memtug_peer *peer, struct rma_transfer *transfer, int64_t *budget)
{
	int result = iov_iter_done(&transfer->iter) ? 0 :
						      transfer_step_data(peer, transfer, budget);

	if (result >= 0 && transfer->atomic_due && !transfer->status &&
	    iov_iter_done(&transfer->iter))
		result = transfer_step_atomic(peer, transfer, budget);
	if (result < 0)
		transfer_set_status(transfer, result);
	return transfer->status || (iov_iter_done(&transfer->iter) && !transfer->atomic_due);
}

static void end_if_over(struct rma_transfer *transfer)
{
	if (transfer->issued && !transfer->outstanding)
		transfer->end(transfer);
}

void transfer_issued(struct rma_transfer *transfer)
{
	transfer->issued = true;
	end_if_over(transfer);
}

void transfer_part_done(struct rma_transfer *transfer, int status)
{
	transfer_set_status(transfer, status);
	transfer->outstanding--;
	end_if_over(transfer);
}
